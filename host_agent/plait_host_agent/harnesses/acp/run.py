"""One run of an ACP agent: its turns, and what people say and decide during them."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from plait_host_agent.harnesses.acp.calls import Call, Calls
from plait_host_agent.harnesses.acp.faults import EndedError, Fault
from plait_host_agent.harnesses.acp.quirks import News, Quirks, Signal, Stderr
from plait_host_agent.harnesses.acp.session import Session
from plait_host_agent.harnesses.base import DETAIL_LIMIT, OWN_SERVER, REPORT_LIMIT, Outcome, Task, exit_reason, failure
from plait_host_agent.harnesses.jsonrpc import WRONG_SHAPE, ExitedError, RpcError
from plait_host_agent.harnesses.listener import Conversation, Decision, Guidance, Listener, Request, Usage
from plait_host_agent.harnesses.streams import Message, Tail, ending
from plait_host_agent.processes import ProcessError, freeze, thaw
from plait_proto.agents import Trouble

LONG_WAIT = 60.0  # A rate limit that lasts longer is not waited out in the tool.
INTERRUPTED = "Your turn was interrupted for this message. Run again whatever was cut short, if it is still needed."

_STOPS = {
    "max_tokens": "its model ran out of tokens",
    "max_turn_requests": "its tool stopped it after too many steps",
    "refusal": "its model refused",
    "cancelled": "its tool cancelled the turn",
}


@dataclass(frozen=True)
class _Remark:
    """Something that the model has yet to see."""

    text: str
    guidance: Guidance | None = None


class _OutwaitedError(Exception):
    """The tool would give up before the person answers. `wait` gives what to tell the model once they have."""

    def __init__(self, wait: Callable[[], Awaitable[str]]) -> None:
        self.wait = wait


class Run:
    def __init__(self, quirks: Quirks, task: Task, listener: Listener) -> None:
        self._quirks, self._task, self._listener = quirks, task, listener
        self._conversation = task.conversation
        self._totals = dict(task.conversation.state) if task.conversation else {}
        self._calls = Calls(listener, self._call_began)
        self._errors, self._line = Tail(DETAIL_LIMIT), b""
        self._queued: list[_Remark] = []
        self._unsaid = [_Remark(task.prompt)]
        self._prompted: list[_Remark] = []
        self._steered: list[_Remark] = []
        self._approvals: set[asyncio.Task[Decision]] = set()
        self._holding: asyncio.Task[None] | None = None
        self._granted: list[Request] = []  # while the tool was not running, each for one use
        self._prompts: list[asyncio.Task[None]] = []  # of the turn: its own, and those that steer it
        self._answer: Message | RpcError = {}
        self._interrupted = self._spoke = False
        self._fault: Fault | None = None
        self._strikes = 0
        self._report = ""  # the last message, or the text after the last tool call
        self._part: str | None = None  # that message's id

    async def outcome(self) -> Outcome:
        try:
            while True:
                try:
                    return await self._sit()
                except _OutwaitedError as outwaited:
                    self._listener.notice("The tool cannot wait this long, so it starts again when there is an answer.")
                    self._unsaid.insert(0, _Remark(await outwaited.wait()))
                    self._task = replace(self._task, conversation=self._conversation)
        except EndedError as ended:
            return ended.outcome
        except RpcError as error:
            return self._failure(self._quirks.fault(error))
        except ExitedError as error:
            return Outcome(False, f"its tool {exit_reason(error.status or 0)} before it finished", self._errors.text)
        except ProcessError as error:
            return failure(error, self._listener)
        except OSError as error:
            return Outcome(False, "its tool's files could not be reached", str(error))
        except WRONG_SHAPE as error:
            return Outcome(False, "its tool answered in a way that Plait cannot read", repr(error))
        finally:
            for approval in self._approvals:
                approval.cancel()

    async def _sit(self) -> Outcome:
        """The life of one process."""
        task, quirks = self._task, self._quirks
        await quirks.prepare(task)
        handlers = {"session/request_permission": self._permit, "_plait/gate": self._gate}
        self._session = session = Session(task.copy, self._listener, self._notified, handlers)
        self._ended: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()
        args, env = quirks.launch(task)
        command = (*quirks.command, *args, *quirks.config.args)
        started = task.start(command, env, stdout=session.receiver(quirks.sign_in_prompt), stderr=self._read_errors)
        async with started as child, session.peer.serving(child):
            await session.initialize()
            if task.conversation:
                await session.load(task.conversation.id, quirks.servers(task))
            else:
                await session.begin(quirks.servers(task))
            await quirks.choose(session, task, self._listener)
            if task.conversation:
                self._tell_conversation()
            session.peer.start(self._take_guidance())
            while True:
                await self._turn()
                if outcome := self._judge():
                    return outcome

    async def _turn(self) -> None:
        peer = self._session.peer
        await self._listener.cleared()
        self._prompted, self._unsaid = self._unsaid, []
        texts = [INTERRUPTED] * self._interrupted + [remark.text for remark in self._prompted]
        self._interrupted = self._spoke = False
        self._fault, self._report = None, ""
        self._prompts = [peer.start(self._prompt("\n\n".join(texts)))]
        try:
            while waiting := [prompt for prompt in self._prompts if not prompt.done()]:
                if error := await peer.until(waiting[0], self._ended):  # type: ignore[misc]
                    raise error
            for prompt in self._prompts:
                prompt.result()
        except BaseException:
            self._interrupt()
            if self._holding:
                self._holding.cancel()
            async with peer.parting():  # For it to save the conversation.
                await peer.until(self._prompts[0])
            raise
        finally:
            self._calls.close(ok=False)
            self._unsaid[:0], self._queued, self._steered = self._queued + self._steered, [], []
            self._count_tokens()

    async def _prompt(self, text: str) -> None:
        try:
            self._answer = await self._session.prompt(text)
        except RpcError as error:
            self._answer = error

    def _judge(self) -> Outcome | None:
        """How the run ends, or None if there is more to say."""
        if self._interrupted:
            return None
        if isinstance(self._answer, RpcError):
            raise self._answer
        if (stop := self._answer.get("stopReason")) != "end_turn":
            return Outcome(False, _STOPS.get(str(stop), "its tool stopped early"), str(stop), self._report)
        if self._quirks.failed(self._answer):
            return self._failure(Fault(None, self._report or self._errors.text))
        if not self._spoke:
            return Outcome(False, "its model gave no answer", self._errors.text)
        self._confirm(self._prompted)
        return None if self._unsaid else Outcome(True, report=self._report.strip())

    def _failure(self, fault: Fault) -> Outcome:
        """The last error from the provider often says more than the tool's own about giving up."""
        return (fault if fault.trouble else self._fault or fault).outcome()

    def _end(self, error: Exception) -> None:
        if not self._ended.done():
            self._ended.set_result(error)

    # What the agent tells.

    def _notified(self, method: str, params: Message) -> None:
        if news := self._quirks.heard(method, params):
            self._take(news)
        elif method == "session/update" and params["sessionId"] == self._session.id:
            self._update(params["update"])

    def _update(self, update: Message) -> None:
        match update:
            case {"sessionUpdate": "agent_message_chunk", "content": {"text": str(text)}}:
                self._model_spoke()
                self._listener.stream("text", text)
                part = update.get("messageId") or ""
                self._report, self._part = ending(self._report * (part == self._part) + text, REPORT_LIMIT), part
            case {"sessionUpdate": "agent_thought_chunk", "content": {"text": str(text)}}:
                self._model_spoke()
                self._listener.stream("thinking", text)
            case {"sessionUpdate": "tool_call" | "tool_call_update" as kind}:
                if kind == "tool_call":
                    self._model_spoke()
                    self._fault = self._part = None
                    self._confirm(self._prompted)
                self._calls.update(self._quirks.mend(update))
            case {"sessionUpdate": "usage_update", "cost": {"amount": int(cost) | float(cost), "currency": "USD"}}:
                if more := self._growth("cost", cost):
                    self._listener.used(Usage(cost_usd=more))
                    self._tell_conversation()

    def _read_errors(self, data: bytes) -> None:
        self._errors(data)
        *lines, rest = (self._line + (data or b"\n")).split(b"\n")
        self._line = rest[:DETAIL_LIMIT]
        for line in filter(None, lines):
            self._take(self._quirks.logged(line[:DETAIL_LIMIT].decode(errors="replace")))

    def _take(self, news: News) -> None:
        match news:
            case Stderr(line):
                self._listener.stream("stderr", line + "\n")
            case Usage():
                self._listener.used(news)
            case Signal.STEERED if self._quirks.steer:
                # A steering command only queues it for the running call's result, and a cancel drops it.
                self._queued, self._steered = self._queued + self._steered, []
            case Signal.STEERED:
                self._confirm(self._steered)
            case Fault(trouble=trouble) if not self._interrupted:
                self._fault = news
                if trouble:
                    self._listener.trouble(trouble)
                # A first refusal is left to the tool, which may renew its sign-in or get through at once.
                self._strikes += trouble in (Trouble.RATE_LIMITED, Trouble.SIGNED_OUT)
                if trouble is Trouble.OUT_OF_CREDIT or self._strikes > 1 or (news.retry_after or 0) > LONG_WAIT:
                    self._end(EndedError(news.outcome()))

    def _model_spoke(self) -> None:
        self._strikes = 0
        self._confirm(self._queued)
        if not self._spoke:
            self._spoke = True
            # Only now is it sure to be kept: a tool may drop a prompt that was never answered.
            self._tell_conversation()
            if not self._fault:  # Or these may be the tool's own words about it.
                self._confirm(self._prompted)

    def _tell_conversation(self) -> None:
        self._conversation = Conversation(self._session.id, str(self._task.copy), dict(self._totals))
        self._listener.began(self._conversation, self._quirks.model_name(self._session))

    def _count_tokens(self) -> None:
        with suppress(OSError, *WRONG_SHAPE):  # They stay unknown, and the turn goes on as it was going to.
            if total := self._quirks.spent(self._session.id):
                read, written = self._growth("input", total.input_tokens), self._growth("output", total.output_tokens)
                if read or written:
                    self._listener.used(Usage(int(read), int(written)))
                    self._tell_conversation()

    def _growth(self, name: str, total: float | None) -> float:
        before: float = self._totals.get(name, 0)
        self._totals[name] = now = total or before
        return now - before if now >= before else now  # A total that falls has started again from zero.

    # What a budget allows.

    async def _gate(self, _: Message) -> Message:
        await self._listener.cleared()
        return {"cleared": True}

    def _hold(self) -> None:
        """At a tool call, which shows that the model call before it was not the last."""
        if self._task.metered:
            self._count_tokens()
        if self._listener.uncleared and not (self._quirks.gated or self._interrupted or self._holding):
            self._holding = self._session.peer.start(self._stay_frozen())

    async def _stay_frozen(self) -> None:
        try:
            await freeze(self._task.marker)
            await self._listener.cleared()
        finally:
            self._holding = None
            await thaw(self._task.marker)

    # What people say.

    async def _take_guidance(self) -> None:
        while True:
            guidance = await self._listener.guidance()
            label = "Guidance from the person you work for:\n" * guidance.from_person
            self._unsaid.append(_Remark(label + guidance.text, guidance))
            self._steer_soon()

    def _call_began(self, call: Call) -> None:
        self._hold()
        if self._quirks.question_patience and self._server(call) == OWN_SERVER:
            self._session.peer.start(self._watch_question(call))
        if self._quirks.steer is not None:
            self._steer_soon()
        elif self._unsaid and not self._interrupted and not self._approvals:
            self._interrupt()  # Here it costs a step that was chosen without the guidance, and no running command.

    def _steer_soon(self) -> None:
        """Only while a tool call runs. At other times the turn may be about to end, and miss it."""
        running = any(call.told for call in self._calls.open.values())
        if self._unsaid and running and self._quirks.steer is not None and not self._interrupted:
            self._prompts.append(self._session.peer.start(self._steer()))

    async def _steer(self) -> None:
        remarks, self._unsaid = self._unsaid, []
        self._steered += remarks
        if remarks:
            text = f"{self._quirks.steer}" + "\n\n".join(remark.text for remark in remarks)
            # Where a plain prompt steers, it is answered like the turn's own, and may outlast that.
            await (self._session.prompt if self._quirks.steer else self._prompt)(text)

    def _interrupt(self) -> None:
        self._interrupted = True
        self._session.cancel()

    def _confirm(self, remarks: list[_Remark]) -> None:
        for remark in remarks:
            if remark.guidance:
                self._listener.applied(remark.guidance)
        remarks.clear()

    # What people decide.

    async def _permit(self, params: Message) -> Message:
        call = self._calls.asking(self._quirks.mend(params["toolCall"]))
        if self._interrupted:
            return {"outcome": {"outcome": "cancelled"}}
        request = call.request(self._task.copy)
        decision = Decision(True) if self._is_allowed(call, request) else await self._decide(request)
        if decision.allowed:
            call.allowed = request
        else:
            # The protocol has no place for a reason, and some tools take a refusal as the end of the turn.
            self._unsaid.append(_Remark(_denial(request, decision)))
            if self._quirks.interruptible:
                self._interrupted = True
                self._session.peer.notify("session/cancel", {"sessionId": self._session.id})
            else:
                await self._steer()
        # Never "always", which the tool would write into the user's settings.
        kind = "allow_once" if decision.allowed else "reject_once"
        chosen = next((option["optionId"] for option in params["options"] if option["kind"] == kind), None)
        return {"outcome": {"outcome": "cancelled"} if chosen is None else {"outcome": "selected", "optionId": chosen}}

    def _is_allowed(self, call: Call, request: Request) -> bool:
        if _essence(request) in self._granted:
            self._granted.remove(_essence(request))
            return True
        # Two of a tool's rules may ask about one call.
        if call.allowed and _essence(call.allowed) == _essence(request):
            return True
        server = self._server(call)
        return server is not None and not self._task.asks_before(server)

    async def _decide(self, request: Request) -> Decision:
        approval = asyncio.create_task(self._listener.approve(request))
        self._approvals.add(approval)
        approval.add_done_callback(self._approvals.discard)
        outwaited = False
        try:
            await asyncio.wait([approval], timeout=self._quirks.approval_patience)
            if outwaited := not approval.done():
                self._end(_OutwaitedError(partial(self._late_decision, request, approval)))
            return await asyncio.shield(approval)
        finally:
            if not outwaited:
                approval.cancel()

    async def _late_decision(self, request: Request, approval: Awaitable[Decision]) -> str:
        if not (decision := await approval).allowed:
            return _denial(request, decision)
        self._granted.append(_essence(request))
        return f"This was not run, as it had to wait. It is now approved, so run it again unchanged:\n{request.title}"

    async def _watch_question(self, call: Call) -> None:
        await asyncio.sleep(self._quirks.question_patience or 0)
        if any(call is each for each in self._calls.open.values()):
            asked = self._quirks.question(call, self._session.id)
            question, options = str(asked.get("question", call.name)), tuple(map(str, asked.get("options") or ()))
            self._end(_OutwaitedError(partial(self._late_answer, question, options)))

    async def _late_answer(self, question: str, options: tuple[str, ...]) -> str:
        return f"You asked:\n{question}\n\nThe answer:\n{await self._listener.ask(question, options)}"

    def _server(self, call: Call) -> str | None:
        return self._quirks.server(call, [server.name for server in self._task.servers])


def _essence(request: Request) -> Request:
    """Tools word their reasons for asking differently from one time to the next."""
    return replace(request, detail="")


def _denial(request: Request, decision: Decision) -> str:
    reason = f"The reason: {decision.reason}" if decision.reason else "No reason was given."
    return f"The person you work for denied this:\n{request.title}\n{reason}\nGo on with the task without it."
