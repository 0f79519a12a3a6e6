"""Running a harness until its agent is done, through pauses, limits, passing failures and late guidance."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from plait_host_agent import processes
from plait_host_agent.awake import Awake
from plait_host_agent.config import HostConfig
from plait_host_agent.declared import Server
from plait_host_agent.harnesses.base import Harness, Outcome, Task
from plait_host_agent.mcp import gateway
from plait_host_agent.running import prompt
from plait_host_agent.running.progress import Progress
from plait_host_agent.running.recorder import Recorder
from plait_host_agent.running.steering import Steering
from plait_proto.agents import Trouble

T = TypeVar("T")
# When a tool does not say when its limit lifts: the first wait, which doubles up to the longest.
_FIRST_WAIT, _LONGEST_WAIT = 30, 1800
_A_MONTH = 31 * 86400  # A tool may name any time, even infinity.
_OWN_WAIT = 8  # that a tool may spend on a limit, where it cannot be paused or resumed
_LAST_STEP = 60  # that a metered tool has to reach its next model call, once a limit is reached


@dataclass
class Turns:
    harness: Harness
    task: Task  # with the whole prompt, for a new conversation
    going_on: str  # the prompt for the conversation that there is
    servers: Sequence[Server]
    config: HostConfig
    recorder: Recorder
    progress: Progress
    steering: Steering
    awake: Awake

    async def run(self) -> Outcome:
        steering, limits, failures = self.steering, 0, 0
        while True:
            await self._rest()
            if steering.stopped:
                return Outcome(False, steering.stopped)
            if self.recorder.uncleared:
                await unless(steering, self.recorder.cleared(), self._steered)
                continue
            before = self.progress.state.last_action
            with self.awake.hold():
                outcome = await self._turn()
            self.going_on = prompt.INTERRUPTED
            if outcome is None:
                continue
            if outcome.forgot and self.recorder.conversation:
                self.recorder.notice("Its conversation was not found, so a new one begins.")
                self.recorder.conversation = None
                continue
            if outcome.finished:
                self.recorder.prompted()
            if self.progress.state.last_action != before:
                limits = failures = 0
            if outcome.trouble is Trouble.RATE_LIMITED:
                # Even a time that the tool names is stretched while limits follow each other with nothing done between.
                limits += 1
                backoff = min((_FIRST_WAIT if outcome.retry_after is None else 1) * 2 ** (limits - 1), _LONGEST_WAIT)
                await self._sit_out(outcome.trouble, min(max(backoff, outcome.retry_after or 0), _A_MONTH))
            elif outcome.trouble is Trouble.UNREACHABLE and failures < len(self.config.retry_seconds):
                await self._sit_out(outcome.trouble, self.config.retry_seconds[failures])
                failures += 1
            elif (
                outcome.finished
                and self.recorder.conversation
                and any(g.from_person for g in self.recorder.undelivered())
            ):
                self.going_on = ""
            else:
                return outcome

    def _steered(self) -> bool:
        return self.steering.order.steer != self.progress.state.steer

    async def _rest(self) -> None:
        """For as long as a person has it paused."""
        steering = self.steering
        while True:
            steer = self.progress.state.steer = steering.order.steer
            self.progress.changed(urgent=bool(steer))
            if steering.stopped or not steering.order.pause:
                return
            await steering.until(lambda: steering.stopped or steering.order.steer != steer)  # noqa: B023

    async def _turn(self) -> Outcome | None:
        """None if it was paused or stopped."""
        recorder, steering, abilities = self.recorder, self.steering, self.harness.abilities
        conversation = recorder.conversation
        applied = [
            recorder.words(each)
            for each in steering.order.guidance
            if each.text and each.id in self.progress.state.applied
        ]
        new = recorder.starting()
        guidance = [*([] if conversation else applied), *(each.text for each in new if each.from_person)]
        news = [*recorder.news, *(each.text for each in new if not each.from_person)]
        text = prompt.extended(self.going_on if conversation else self.task.prompt, news, guidance)
        if not abilities.conversation:
            recorder.prompted()
        ask = recorder.ask if abilities.mcp and not abilities.questions else None
        metered = steering.order.metered

        def lacks_meter() -> bool:
            """A budget was set after it started. A tool's hooks can be given only at its start."""
            return abilities.conversation and steering.order.metered and not metered

        async def converse() -> Outcome:
            async with gateway(self.task, self.servers, ask, recorder) as servers:
                task = replace(self.task, prompt=text, conversation=conversation, servers=servers, metered=metered)
                return await self.harness.run(task, recorder)

        try:
            async with asyncio.TaskGroup() as tasks:
                running = tasks.create_task(converse())
                while not (running.done() or steering.stopped or lacks_meter()):
                    if await self._attend(running, lacks_meter):
                        running.cancel()
                        await asyncio.wait([running])
                        return Outcome(False, trouble=Trouble.RATE_LIMITED) if running.cancelled() else running.result()
                    if (
                        steering.order.limited
                        and steering.order.metered
                        and (abilities.tokens or self.progress.state.calls)
                    ):
                        await self._complete_step(running)
                    if steering.order.pause and not (running.done() or steering.stopped):
                        if abilities.conversation:
                            break
                        await self._freeze()
                running.cancel()
        finally:
            recorder.flush()
        return None if running.cancelled() else running.result()

    async def _attend(self, running: asyncio.Task[Outcome], also: Callable[[], bool]) -> bool:
        """Until the run ends, a person steps in, or `also` holds. True if the tool sleeps through a usage limit."""
        steering = self.steering
        async with asyncio.TaskGroup() as tasks:
            watching = tasks.create_task(self.recorder.watch_for_stall(self.config.stall_seconds))
            asleep = tasks.create_task(self.recorder.until_limited_for(_OWN_WAIT))
            ends: list[asyncio.Task[Any]] = [running, *[asleep] * self.harness.abilities.conversation]
            ended = asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            await unless(steering, ended, lambda: self._steered() or also())
            watching.cancel()
            asleep.cancel()
        if not steering.order.pause and self._steered():
            await self._rest()
        return asleep in ends and not asleep.cancelled()

    async def _complete_step(self, running: asyncio.Task[Outcome]) -> None:
        """A call that was cleared is paid for. So it is counted, its commands run, and a final answer finishes."""
        steering, state = self.steering, self.progress.state
        async with asyncio.TaskGroup() as tasks:
            waits = tasks.create_task(self.progress.until(lambda: self.recorder.held or state.asks or state.trouble))
            ends: list[asyncio.Task[Any]] = [running, waits]
            ended = asyncio.wait(ends, timeout=_LAST_STEP, return_when=asyncio.FIRST_COMPLETED)
            await unless(steering, ended, lambda: not steering.order.limited)
            waits.cancel()

    async def _freeze(self) -> None:
        """Pause for a harness that has no conversation to come back to."""
        await processes.freeze(self.task.marker)
        await self._rest()
        await processes.thaw(self.task.marker)
        self.recorder.heard_at = time.monotonic()

    async def _sit_out(self, trouble: Trouble, seconds: float) -> None:
        """Until it is time to try again, or a person steps in. By the wall clock, which counts a laptop's sleep."""
        steering, progress = self.steering, self.progress
        self.recorder.trouble(trouble)
        until = progress.resumes_at = time.time() + seconds
        progress.changed()
        while (left := until - time.time()) > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(min(left, 60)):
                    await steering.until(lambda: steering.stopped or self._steered())
                    break
        progress.resumes_at = None
        progress.changed()


async def unless(steering: Steering, work: Coroutine[Any, Any, T], also: Callable[[], object] = lambda: False) -> None:
    """Do `work` until it is done, the attempt is stopped, or `also` holds."""
    async with asyncio.TaskGroup() as tasks:
        both = tasks.create_task(work), tasks.create_task(steering.until(lambda: steering.stopped or also()))
        await asyncio.wait(both, return_when=asyncio.FIRST_COMPLETED)
        for task in both:
            task.cancel()
