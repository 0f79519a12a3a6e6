"""Waiting for something to change."""

import asyncio


class Changes:
    """Each `wake` ends the waits that are under way, and no later one."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def wake(self) -> None:
        self._event.set()
        self._event = asyncio.Event()

    async def wait(self) -> None:
        await self._event.wait()
