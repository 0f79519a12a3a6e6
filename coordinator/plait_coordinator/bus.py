"""Wake-ups. They carry nothing: whoever is woken reads the database."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import suppress

LEDGER, CONNECTIONS, CHORES = "ledger", "connections", "chores"


class Bus:
    """A topic is the id of a work, a host or a team, or one of the names above."""

    def __init__(self) -> None:
        self._listeners: dict[str, dict[asyncio.Event, asyncio.AbstractEventLoop]] = {}
        self._lock = threading.Lock()
        self._closed = False
        self.pass_on: Callable[[list[str]], object] | None = None  # to other replicas

    def publish(self, topics: Iterable[str]) -> None:
        """Safe to call from any thread."""
        self.wake(topics := list(topics))
        if topics and (pass_on := self.pass_on):
            pass_on(topics)

    def wake_all(self) -> None:
        """For when a wake-up may have been missed. Chores go by the clock alone."""
        self.wake(self._listeners.keys() - {CHORES})

    def wake(self, topics: Iterable[str]) -> None:
        with self._lock:
            for topic in topics:
                for event, loop in self._listeners.get(topic, {}).items():
                    loop.call_soon_threadsafe(event.set)

    async def changes(self, topic: str, at_least_every: float | None = None) -> AsyncGenerator[None, None]:
        """Yields at once, then after each change, until the bus closes. Changes that come together yield once."""
        event = asyncio.Event()
        with self._lock:
            self._listeners.setdefault(topic, {})[event] = asyncio.get_running_loop()
        try:
            while not self._closed:
                event.clear()
                yield
                with suppress(TimeoutError):
                    async with asyncio.timeout(at_least_every):
                        await event.wait()
        finally:
            with self._lock:
                del self._listeners[topic][event]
                if not self._listeners[topic]:
                    del self._listeners[topic]

    def close(self) -> None:
        self._closed = True
        self.wake(list(self._listeners))
