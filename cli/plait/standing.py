"""How a result stands, in words: its checks, findings, approvals and pull request."""

from collections.abc import Iterator
from contextlib import suppress

from plait.client import Client, Json
from plait.output import indented, one_line
from plait_proto.errors import PlaitError
from plait_proto.words import counted

_REPORT_LINES = 40


def checks(listed: list[Json]) -> str:
    return "\n".join(f"{check['state']:8} {one_line(check['name'], 60)}{_why(check)}" for check in listed)


def summary(listed: list[Json]) -> str:
    """For a writer's row."""
    if failed := [one_line(check["name"], 30) for check in listed if check["state"] == "failed"]:
        return f"fails {', '.join(failed)}"
    return (
        "checking" if any(check["state"] in ("queued", "running") for check in listed) else "checks pass" * bool(listed)
    )


def findings(client: Client, work: Json) -> Iterator[str]:
    """A reader's report is all that it makes."""
    for agent in work["agents"]:
        if (
            agent["status"] == "finished"
            and agent["responsibility"] in ("review", "research")
            and not agent["left_out"]
        ):
            with suppress(PlaitError):
                lines = b"".join(client.stream(f"/api/agents/{agent['id']}/report")).decode().strip().splitlines()
                more = [f"[the rest: plait report {work['id']}/{agent['name']}]"] if lines[_REPORT_LINES:] else []
                if lines:
                    yield f"Report of {agent['name']}:\n" + indented("\n".join(lines[:_REPORT_LINES] + more))


def decisions(work: Json) -> Iterator[str]:
    review, publication = work["review"], work["publication"]
    for agent in work["agents"]:
        for each in agent["verdicts"]:
            earlier = f" (attempt {each['attempt']}; out of date)" * (each["attempt"] != agent["attempt"])
            yield f"{each['by']} on {agent['name']}: {each['verdict'].replace('_', ' ')}{earlier}."
    for verb, each in [*(("Approved", each) for each in review["approvals"]), ("Accepted", review["acceptance"])]:
        if each:
            override = (
                f", overriding {', '.join(each['overridden'])}: {one_line(each['override'], 200)}"
                if each.get("override")
                else ""
            )
            yield f"{verb} by {each['by']}{override}{' (out of date)' * each['outdated']}."
    if publication:
        where = (
            f"{publication['url']} ({publication['state']})"
            if publication["url"]
            else f"the branch {publication['branch']}"
        )
        yield f"Published by {publication['by']}{' before it changed' * publication['outdated']}: {where}"
        if publication["failing"] or publication["comments"]:
            news = (
                f"{counted(publication['failing'], 'failing check')} and {counted(publication['comments'], 'comment')}"
            )
            yield f"It has {news}. Read them with `plait pr {work['id']}`; `plait fix` sends them on."


def next_step(work: Json) -> str:
    review, id = work["review"], work["id"]
    if work["status"] == "published":
        return f"When you have finished with it: plait close {id}"
    if review["acceptance"] and not review["acceptance"]["outdated"]:
        return f"Next: plait publish {id}"
    if review["unready"]:
        return ""
    if work["room"] and work["room"]["scratch"]:
        return f"Read them with `plait room files --room {id}`."
    if review["objections"]:
        log = f" Its output: plait checks {id} --log" * any(c["state"] == "failed" for c in work["result"]["checks"])
        way = f"To send that back to the writers: plait fix {id}.{log}"
        if all(each.endswith(" did not finish") for each in review["objections"]):  # so it has no findings
            way = f"To go on without it: plait resolve {id} --skip {review['objections'][0].split()[0]}"
        return f"It cannot be accepted as it is: {', '.join(review['objections'])}.\n{way}"
    if any(not approval["outdated"] for approval in review["approvals"]):
        return f"Still, {review['lacks']}." if review["lacks"] else f"Next, {work['driver']} can run: plait accept {id}"
    return (
        f"Read it with `plait review {id}`. Then `plait publish {id} --yes`, or `plait apply {id}` for this checkout."
    )


def sent(work: Json) -> str:
    if work["drives"]:
        return f"Sent. Follow it with `plait wait {work['id']}`."
    return f"Proposed to {work['driver']}. `plait status {work['id']}` shows what they decide."


def _why(check: Json) -> str:
    parts = [check["reason"], check["fails_on_base"] and "it fails on the base too"]
    if culprit := check["culprit"]:
        parts.append(f"{culprit} breaks it" if check["alone"] else f"{culprit} passes alone, and breaks it when added")
    return f" ({'; '.join(said)})" if (said := list(filter(None, parts))) else ""
