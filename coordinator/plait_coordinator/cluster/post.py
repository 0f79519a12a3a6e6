"""Messages between replicas, through Redis. They are encrypted and never stored, and any loss is noticed."""

import asyncio
import base64
import json
import os
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import structlog
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from plait_coordinator.cluster.roll import Roll
from plait_proto.errors import invalid

if TYPE_CHECKING:
    from redis.asyncio import Redis

_BEAT_SECONDS = 1
_SILENCE = 4
_MOST_WAITING = 10_000
Message = dict[str, Any]
log = structlog.get_logger()


@dataclass
class _Peer:
    sent: int = 0
    received: int = 0
    heard_at: float = field(default_factory=time.monotonic)
    # How often each side has missed something of the other's.
    missed: int = 0
    they_missed: int = 0


class Post:
    """With no Redis it carries nothing, and every other replica is out of touch."""

    def __init__(self, url: str | None, roll: Roll, key: bytes) -> None:
        self._redis, self._roll, self._cipher = (
            _client(url) if url else None,
            roll,
            AESGCM(base64.urlsafe_b64decode(key)),
        )
        self._peers: dict[str, _Peer] = defaultdict(_Peer)
        self._outbox = asyncio.Queue[tuple[str, bytes]](_MOST_WAITING)
        self.takers: dict[str, Callable[[str, Message, bytes], None]] = {"beat": lambda *_: None}
        # Told of a replica with which messages were lost, or may be.
        self.on_loss: list[Callable[[str], None]] = []

    @property
    def others(self) -> set[str]:
        return {*self._roll.others, *self._peers}

    def in_touch(self, to: str) -> bool:
        return bool(self._redis) and time.monotonic() - self._peers[to].heard_at < _SILENCE

    def send(self, to: str, kind: str, data: bytes = b"", **fields: object) -> None:
        peer = self._peers[to]
        peer.sent += 1
        head = {"from": self._roll.me, "to": to, "number": peer.sent, "missed": peer.missed, "kind": kind, **fields}
        nonce, plain = os.urandom(12), b"%b\n%b" % (json.dumps(head).encode(), data)
        if self._redis:
            with suppress(asyncio.QueueFull):
                self._outbox.put_nowait((to, nonce + self._cipher.encrypt(nonce, plain, None)))

    async def run(self) -> None:
        if not (redis := self._redis):
            return await self._keep_in_touch()
        async with redis, asyncio.TaskGroup() as tasks:
            jobs = [*map(tasks.create_task, (self._keep_in_touch(), self._publish(redis), self._subscribe(redis)))]
            try:
                await asyncio.wait(jobs)
            finally:
                # Redis's client can swallow a cancellation, as `asyncio.wait_for` does in Python 3.11.
                while jobs := [job for job in jobs if job.cancel()]:
                    await asyncio.wait(jobs, timeout=0.05)

    async def _keep_in_touch(self) -> None:
        told: set[str] = set()
        while True:
            if (unheard := {other for other in self._roll.others if not self.in_touch(other)}) - told:
                log.warning("another replica is not heard: it has died, or the two do not reach the same Redis")
            told = unheard
            for other in self.others:
                self.send(other, "beat")
                if not self.in_touch(other):
                    self._lose(other)
                    # Its numbers are kept for a while, since a replica that was only frozen goes on from them.
                    if other not in self._roll.others and time.monotonic() - self._peers[other].heard_at > 20:
                        del self._peers[other]
            await asyncio.sleep(_BEAT_SECONDS)

    async def _publish(self, redis: "Redis") -> None:
        from redis import RedisError

        while True:
            batch = [await self._outbox.get(), *(self._outbox.get_nowait() for _ in range(self._outbox.qsize()))]
            pipeline = redis.pipeline(transaction=False)
            for to, sealed in batch:
                pipeline.publish(f"plait:{to}", sealed)
            with suppress(RedisError, OSError):  # the gap in their numbers tells the receivers
                await pipeline.execute()

    async def _subscribe(self, redis: "Redis") -> None:
        from redis import RedisError

        told = False
        while True:
            try:
                async with redis.pubsub() as channel:
                    await channel.subscribe(own := f"plait:{self._roll.me}")
                    # A connection can die with no word, so in a silence it is tried.
                    while message := await channel.get_message(timeout=_SILENCE) or await _tried(redis, channel, own):
                        told = False
                        if message["type"] == "message":
                            self._take(message["data"])
            except (RedisError, OSError) as error:
                if not told:
                    log.warning("Redis does not answer, so replicas poll the database", error=type(error).__name__)
                told = True
                await asyncio.sleep(_BEAT_SECONDS / 2)

    def _take(self, sealed: bytes) -> None:
        try:
            head, _, data = self._cipher.decrypt(sealed[:12], sealed[12:], None).partition(b"\n")
        except (InvalidTag, ValueError):
            return
        message = json.loads(head)
        if message["to"] != self._roll.me:
            return
        peer = self._peers[sender := message["from"]]
        if message["number"] != peer.received + 1:
            self._lose(sender)
        elif message["missed"] != peer.they_missed:
            self._lose(sender, ours=False)
        peer.received, peer.they_missed, peer.heard_at = message["number"], message["missed"], time.monotonic()
        self.takers[message["kind"]](sender, message, data)

    def _lose(self, other: str, ours: bool = True) -> None:
        self._peers[other].missed += ours
        for listener in self.on_loss:
            listener(other)


async def _tried(redis: "Redis", channel: Any, own: str) -> Any:
    await redis.publish(own, b"")
    return await channel.get_message(timeout=_SILENCE)


def _client(url: str) -> "Redis":
    from redis.asyncio import Redis
    from redis.asyncio.retry import Retry
    from redis.backoff import NoBackoff

    try:
        # Never sent twice: a repeat would only look like a loss.
        retry = Retry(NoBackoff(), 0)
        client: Redis = Redis.from_url(url, socket_timeout=_SILENCE * 2, socket_connect_timeout=_SILENCE, retry=retry)
        # This dials nothing, and is the first to read the URL's options.
        client.connection_pool.make_connection()  # type: ignore[no-untyped-call]
    except (ValueError, TypeError):
        raise invalid("That is not a Redis URL.", "Use redis://HOST:PORT, or rediss:// for TLS.") from None
    return client
