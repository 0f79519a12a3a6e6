"""The listener of a real attempt: it keeps the transcript and the progress, and puts a tool's requests to people."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict

from plait_host_agent.harnesses.base import DETAIL_LIMIT, Harness
from plait_host_agent.harnesses.listener import Action, Conversation, Decision, Guidance, Request, Stream, Usage
from plait_host_agent.harnesses.streams import ending
from plait_host_agent.running import permissions, prompt
from plait_host_agent.running.progress import Progress
from plait_host_agent.running.redaction import Lines, Redactor
from plait_host_agent.running.steering import Steering
from plait_host_agent.running.transcript import Transcript
from plait_proto.agents import Trouble
from plait_proto.v1 import host_pb2 as pb
from plait_proto.words import counted

_DONE = {
    "read": ("read", "file"),
    "edit": ("edited", "file"),
    "command": ("ran", "command"),
    "other": ("made", "tool call"),
}
_MOST_ASKED = 256 << 10
_MOST_USED = 1e12  # Beyond it a figure is damaged, as are infinity and NaN.


def explained(trouble: Trouble, harness: Harness, host: str) -> str:
    return {
        Trouble.SIGNED_OUT: f"{harness.title} is signed out on {host}: {harness.sign_in} there",
        Trouble.RATE_LIMITED: f"{harness.title} has reached a usage limit on {host}: it goes on when that lifts",
        Trouble.OUT_OF_CREDIT: f"{harness.title} is out of credit on {host}: add credit to its account",
        Trouble.UNREACHABLE: f"{harness.title} gets no answer from its provider: check the network of {host}",
        Trouble.STALLED: f"{harness.title} has been silent for long on {host}: see its logs, then guide or stop it",
    }[trouble]


class Recorder:
    def __init__(
        self,
        transcript: Transcript,
        progress: Progress,
        steering: Steering,
        redact: Redactor,
        policy: permissions.Policy,
        explain: Callable[[Trouble], str],
        note: Callable[[bytes], str],
        read: Callable[[str], bytes],
        remember: Callable[[Conversation], None],
    ) -> None:
        self._read = read
        self._transcript, self._progress, self._steering, self._state = transcript, progress, steering, progress.state
        self.redact, self._policy, self._explain, self._note, self._remember = redact, policy, explain, note, remember
        self._lines: dict[str, Lines] = defaultdict(lambda: Lines(redact))
        self._calls: dict[str, tuple[Action, str]] = {}
        self._done: dict[Action, set[int]] = defaultdict(set)
        self._taken: set[str] = set()
        self._in_prompt: Sequence[Guidance] = ()
        self._asked = 0
        self._limited, self._spells = asyncio.Event(), 0
        self._begun: Conversation | None = None
        # Only once the model has spoken in it: before that, the tool may not have stored the prompt.
        self.conversation: Conversation | None = None
        self.news: list[str] = []  # for its next prompt
        self.heard_at = time.monotonic()
        self.held = 0  # how many of its model calls wait to be cleared

    # Around each run of the harness

    def starting(self) -> Sequence[Guidance]:
        """The guidance that goes into this run's prompt."""
        self._begun, self._in_prompt = self.conversation, self.undelivered()
        self._taken = {guidance.id for guidance in self._in_prompt}
        self._heard(working=False)
        self._set_trouble(None)
        return self._in_prompt

    def prompted(self) -> None:
        in_prompt, self._in_prompt = self._in_prompt, ()
        if self.conversation:
            self.news.clear()
        for guidance in in_prompt:
            self.applied(guidance)

    def undelivered(self) -> list[Guidance]:
        return [
            Guidance(each.id, self.words(each), from_person=not each.note)
            for each in self._steering.order.guidance
            if each.id not in self._state.applied
        ]

    def words(self, guidance: pb.Guidance) -> str:
        text = guidance.text or self._read(guidance.note).decode()
        return prompt.with_attachments(text, list(map(self._read, guidance.attached)))

    def flush(self, *kinds: str) -> None:
        for kind in kinds or list(self._lines):
            if text := self._lines[kind].flush():
                self._transcript.write(kind, text + "\n")

    # The listener

    def stream(self, kind: Stream, text: str) -> None:
        self._heard(working=kind in ("text", "thinking"))
        if kind in ("text", "thinking"):
            self.flush("thinking" if kind == "text" else "text")
        if ready := self._lines[kind].feed(text):
            self._transcript.write(kind, ready)

    def tool(self, id: str, action: Action, title: str) -> None:
        self._heard(working=True)
        self._calls[id] = action, title if action in ("read", "edit") else id
        self._write("tool", title, id=id, action=action)

    def result(self, id: str, text: str, ok: bool) -> None:
        self._heard(working=False)
        self._write("result", text, id=id, ok=ok)
        action, subject = self._calls.pop(id, ("other", id))
        # A command that fails has still been run; an edit that fails has changed nothing.
        if ok or action == "command":
            self._done[action].add(hash(subject))
            verb, noun = _DONE[action]
            self._state.last_action = f"{verb} {counted(len(self._done[action]), noun)}"
            self._progress.changed(urgent=False)

    def notice(self, text: str) -> None:
        self._write("notice", text)

    def began(self, conversation: Conversation, model: str = "") -> None:
        self._begun = conversation
        if self.conversation:
            self._keep_conversation()
        if model and model != self._state.setup.model:
            self._state.setup.model = self.redact(model)[:200]
            self._progress.changed(urgent=False)

    def used(self, usage: Usage) -> None:
        known = {
            name: max(amount, 0) for name, amount in asdict(usage).items() if amount is not None and amount < _MOST_USED
        }
        for name, amount in known.items():
            setattr(self._state.usage, name, getattr(self._state.usage, name) + amount)
        self._transcript.write("usage", "", **known)
        if metered := self._steering.order.metered:
            self._state.calls += 1
        self._progress.changed(urgent=metered)

    @property
    def uncleared(self) -> bool:
        order = self._steering.order
        return order.metered and (order.pause or order.cleared < self._state.calls)

    async def cleared(self) -> None:
        if not self.uncleared:
            return
        self.held += 1
        self._progress.changed(urgent=False)
        try:
            await self._steering.until(lambda: not self.uncleared)
        finally:
            self.held -= 1
            self._heard(working=False)

    def trouble(self, trouble: Trouble) -> None:
        self._set_trouble(trouble)

    async def approve(self, request: Request) -> Decision:
        if self._policy.allows(request):
            return Decision(True)
        like, text = (
            self._policy.like(request),
            " ".join([request.title, *(p for p in request.paths if p != request.title)]),
        )
        reply = await self._put(request.action, pb.AskDetails(like=like), text, request.detail)
        if reply.allow and reply.always:
            permissions.set_allowed(self._policy.rules, [*permissions.allowed(self._policy.rules), like])
        self._state.refused += not reply.allow
        self._write("reply", "Allowed." if reply.allow else f"Denied. {reply.text}".strip())
        return Decision(True) if reply.allow else Decision(False, f"A person denied this. {reply.text}".strip())

    async def ask(self, question: str, options: tuple[str, ...] = ()) -> str:
        details = pb.AskDetails(options=[self.redact(option)[:DETAIL_LIMIT] for option in options[:100]])
        reply = await self._put("question", details, question, "")
        self._write("reply", reply.text)
        return reply.text

    async def guidance(self) -> Guidance:
        found = await self._steering.until(
            lambda: next((g for g in self.undelivered() if g.id not in self._taken), None)
        )
        self._taken.add(found.id)
        return found

    def applied(self, guidance: Guidance) -> None:
        if guidance.id not in self._state.applied:
            self._state.applied.append(guidance.id)
            self._write("guidance" if guidance.from_person else "notice", guidance.text)
            self._progress.changed()

    async def watch_for_stall(self, seconds: float) -> None:
        step = max(seconds / 20, 0.05)
        while True:
            due = time.monotonic() + step
            await asyncio.sleep(step)
            now = time.monotonic()
            # A late waking means that this host was frozen or asleep, and could have heard nothing.
            self.heard_at = min(now, self.heard_at + max(now - due, 0))
            if now - self.heard_at >= seconds and not (self._state.asks or self._state.trouble or self.held):
                self._set_trouble(Trouble.STALLED)

    async def until_limited_for(self, seconds: float) -> None:
        while True:
            await self._limited.wait()
            spell = self._spells
            await asyncio.sleep(seconds)
            if self._limited.is_set() and spell == self._spells:
                return

    async def _put(self, kind: str, details: pb.AskDetails, text: str, detail: str) -> pb.Reply:
        """Put it to a person, and wait for as long as it takes."""
        self._heard(working=True)
        details.text, details.detail = (ending(self.redact(each), _MOST_ASKED) for each in (text, detail))
        self._asked += 1
        ask = pb.Ask(
            id=f"{self._state.attempt_id}-q{self._asked}", kind=kind, note=self._note(details.SerializeToString())
        )
        self._write("question" if kind == "question" else "approval", text)
        self._state.asks.append(ask)
        self._progress.changed()
        try:
            return await self._steering.until(
                lambda: next((r for r in self._steering.order.replies if r.ask_id == ask.id), None)
            )
        finally:
            self._state.asks.remove(ask)
            self._heard(working=False)
            self._progress.changed()

    def _write(self, kind: str, text: str, **more: object) -> None:
        self.flush("thinking", "text")
        self._transcript.write(kind, ending(self.redact(text), DETAIL_LIMIT), **more)

    def _heard(self, working: bool) -> None:
        """`working` is a sign from the model itself."""
        self.heard_at = time.monotonic()
        if working or self._state.trouble == Trouble.STALLED:
            self._set_trouble(None)
        if working:
            self.prompted()
            self._keep_conversation()

    def _keep_conversation(self) -> None:
        if self._begun and self._begun is not self.conversation:
            self.conversation = self._begun
            self._remember(self._begun)

    def _set_trouble(self, trouble: Trouble | None) -> None:
        if (trouble or "") != self._state.trouble:
            self._state.trouble, self._state.reason = trouble or "", self._explain(trouble) if trouble else ""
            self._spells += 1
            self._limited.set() if trouble is Trouble.RATE_LIMITED else self._limited.clear()
            if trouble:
                self.notice(self._state.reason)
            self._progress.changed()
