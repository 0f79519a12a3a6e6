"""A record in a few lines, the same in a pull request, on the page and in the terminal."""

from plait_proto.evidence.record import Attempt, Record
from plait_proto.words import counted

_DECIDED = {"accept": "accepted it", "iterate": "sent it back", "person": "left it to a person"}


def lines(record: Record) -> list[str]:
    """They hold no words of an agent's, and no cost, since a pull request can be public."""
    work, runs = record.work, [attempt for _, attempt in record.attempts() if not attempt.person]
    tools = ", ".join(dict.fromkeys(filter(None, map(tool, runs))))
    found = [
        f"{counted(len(runs), 'attempt')} in {counted(len(record.rounds), 'round')}{f', by {tools}' * bool(tools)}"
    ]
    found += [
        f"The {r.kind} (revision {r.number}) was approved by {r.approved_by}" for r in record.revisions if r.approved_by
    ]
    if verified := [
        (a.start, a.conclusion) for agent, a in record.attempts() if agent.duty == "verify" and a.conclusion
    ]:
        (judged, last), run = verified[-1], f" in its run {len(verified)}" * (len(verified) > 1)
        decided = _DECIDED.get(last.decision or "", "gave no decision")
        if record.result and record.result.commit == judged:
            found.append(f"The verifier {decided}{run}, with {sum(last.met)} of {len(last.met)} criteria met")
        else:
            found.append("The verifier has judged only an earlier result")
    if result := record.result:
        found.append(f"The result changes {counted(result.files or 0, 'file')}")
    else:
        found.append("There is no combined result")
    if resolved := len({each for made in record.lineage() for each in made.resolutions}):
        found.append(f"{counted(resolved, 'resolution')} of a conflict went into it")
    if people := dict.fromkeys(attempt.person for _, attempt in record.attempts() if attempt.person):
        found.append(f"Edited by hand by {', '.join(people)}")
    if approvers := [each.by for each in work.approvals if not each.outdated]:
        found.append(f"Approved by {', '.join(approvers)}")
    if (accepted := work.acceptance) and not accepted.outdated:
        found.append(f"Accepted by {accepted.by}{', with an override' * bool(accepted.override)}")
    return found + ["It was still under way when this was recorded"] * work.under_way


def tool(attempt: Attempt) -> str:
    used = attempt.tool
    name = " ".join(filter(None, [attempt.harness, used.version if used else None]))
    return f"{name} ({used.model})" if used and used.model else name
