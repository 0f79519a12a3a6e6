"""What a planner, a verifier, a judge or a merger is asked for, and sending back an answer that is not valid."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from plait_host_agent.harnesses.base import Outcome
from plait_proto import answers
from plait_proto.errors import PlaitError
from plait_proto.v1 import host_pb2 as pb

MAX_TRIES = 3
_FORM = "End your reply with one fenced JSON block in this form, with no other keys:\n\n```json\n{}\n```"
_ASKED = {
    "spec": (
        "A person will approve your spec, and a verifier will judge the result by its criteria, so make each one "
        "something that can be checked in the repository. `impact` is what else the change touches or puts at risk.",
        '{"goals": ["..."], "scope": "what is in and out", "criteria": ["..."], "impact": "...", "breakdown": ["..."]}',
    ),
    "plan": (
        "Plan 2 to 8 agents, as few as will do. Each works in a copy of its own, and starts from the changes of those "
        "that it comes `after`. A responsibility is implement, test, docs, review or research; the last two change "
        "nothing. A brief must stand alone. `allowed_paths` are gitignore patterns, relative to the repository's "
        "root: keep those of agents that run side by side apart.",
        '{"agents": [{"name": "api", "responsibility": "implement", "brief": "...", "allowed_paths": ["src/api/"], '
        '"after": []}]}',
    ),
    "verify": (
        "Your copy holds the combined result. Check it yourself, and do not go by the reports. Give one entry for "
        "each criterion, in order. Decide `accept` only if all are met and no check has been broken; `iterate` if the "
        "writers can put it right, naming those who must (of: {choices}), who are sent your summary; `person` if that "
        "takes a decision that is not theirs.",
        '{"criteria": [{"met": false, "evidence": "..."}], "decision": "iterate", "agents": [], "summary": "..."}',
    ),
    "judge": (
        "Do not do the task. The candidates have each done it, and your copy holds none of their changes. Rank all "
        "of them ({choices}) from the best, by how well they do what was asked.",
        '{"order": ["..."], "reasons": "..."}',
    ),
}
_MERGE = (
    "The candidates have each done this task, and your copy holds none of their changes. Do it once more, taking the "
    "best of each, and end with your whole answer."
)


def instructions(duty: pb.Duty) -> str:
    if duty.kind not in _ASKED:
        return f"# What to answer\n\n{_MERGE}"
    asked, form = _ASKED[duty.kind]
    # Here, and not with the history, which a conversation that goes on is not given again.
    edited = "".join(f"# {each.heading}\n\n{each.text}" for each in duty.findings if duty.kind in ("spec", "plan"))
    return f"{edited}# What to answer\n\n{asked.format(choices=', '.join(duty.choices))}\n\n{_FORM.format(form)}"


def anonymous(report: str, names: Sequence[str]) -> str:
    pattern = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return re.sub(rf"(?i)(?<!\w)(?:{pattern})(?!\w)", "[hidden]", report) if names else report


async def fulfil(duty: pb.Duty, run: Callable[[], Awaitable[Outcome]], send_back: Callable[[str], None]) -> Outcome:
    tries = 0
    while (outcome := await run()).finished and duty.kind in _ASKED:
        try:
            data, words, conclusion = answers.take(duty, outcome.report)
            return replace(outcome, report=words, answer=data, conclusion=conclusion)
        except PlaitError as error:
            if (tries := tries + 1) == MAX_TRIES:
                return Outcome(False, f"its answer was not valid, {tries} times over", str(error), outcome.report)
            send_back(f"Your answer was not valid: {error}\nAnswer again, in full, in the form that was asked for.")
    return outcome
