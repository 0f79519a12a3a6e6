"""A work in words."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from plait import standing
from plait.client import Json
from plait.output import headline, indented, local_time, one_line, table
from plait_proto.words import counted

_MOST_LISTED = 20
_NO_PATHS = "(no host that knows the paths is online)"


def proposal(
    preview: Json, branch: str | None, edits: Sequence[str] = (), included: bool = False, attached: Sequence[str] = ()
) -> str:
    lines = [
        f"Request: {headline(preview['request'])}",
        f"Base:    {preview['base'][:12]}" + (f" ({branch})" if branch else ""),
        f"Keepers: {', '.join(preview['keepers'])}",
    ]
    file = preview["project_file"]
    commands = [
        ("Files", ", ".join(attached)),
        ("Setup", file["setup"]),
        ("Format", file["format"]),
        ("Hooks", file["hooks"] and "your pre-commit hook"),
    ]
    commands += [("Check", check["run"]) for check in file["checks"]]
    lines += [f"{title + ':':9}{one_line(command, 100)}" for title, command in commands if command]
    if edits:
        files = f"{counted(len(edits), 'file')} ({', '.join(map(one_line, edits[:3]))}{', …' if edits[3:] else ''})"
        fate = "included." if included else "left out. To include them, pass --include-uncommitted."
        lines.append(f"Uncommitted edits in {files} are {fate}")
        lines += ["The settings in plait.toml count all the same."] * (not included and "plait.toml" in edits)
    return "\n".join([*lines, "", _split(preview)])


def _split(preview: Json) -> str:
    agents = preview["agents"]
    rows = [
        (a["name"], a["responsibility"], _tool(a), a["permission"], a["host"], ", ".join(a["after"])) for a in agents
    ]
    header, *lines = table(("AGENT", "RESPONSIBILITY", "HARNESS", "PERMISSION", "HOST", "AFTER"), rows).split("\n")
    briefs = [
        f"\n    {headline(a['brief'], 76)}" * bool(a["brief"])
        + f"\n    only in: {one_line(', '.join(a['allowed_paths']), 67)}" * bool(a["allowed_paths"])
        for a in agents
    ]
    notes = [
        billing(a["harness"], a["likely_host"], a["owner"], a["account"]) for a in agents if a["account"] or a["owner"]
    ]
    notes += [
        f"{a['owner']} has to agree before anything runs on {a['likely_host']}." for a in agents if a["needs_consent"]
    ]
    notes += [
        f"If {a['likely_host']} is full or away, " + billing(a["harness"], o["host"], o["owner"], o["account"])
        for a in agents
        for o in a["others"]
        if o["account"] or o["owner"] != preview["driver"]
    ]
    notes += [f"NOT CONFINED on {a['likely_host']}: {a['unconfined']}" for a in agents if a["unconfined"]]
    notes += [f"{a['name']} runs with {a['harness']}: {a['routed']}." for a in agents if a["routed"]]
    notes += map(overlap, preview["overlaps"])
    return "\n".join([header, *map(str.__add__, lines, briefs), "", *dict.fromkeys(notes)]).rstrip()


def overlap(found: Json) -> str:
    pairs = ", ".join(" and ".join(dict.fromkeys(pair)) for pair in found["patterns"][:3])
    where = "neither has any" if pairs == "**" else one_line(pairs, 200)
    return f"The bounds of {' and '.join(found['agents'])} overlap: {where}"


def planning(work: Json) -> str:
    id, stage = work["id"], work["planning"]["stage"]
    ways = [
        f"plait {'approve' if stage == 'spec' else 'run --draft'} {id}",
        f"plait revise {id}",
        f"plait guide {id}/planner TEXT",
    ]
    meanings = (
        "approve it" if stage == "spec" else "approve it, and start its agents",
        "edit it",
        "have the planner change it",
    )
    lines = (f"  {way:{max(map(len, ways))}}  {meaning}" for way, meaning in zip(ways, meanings, strict=True))
    return "\n".join([f"The {stage} waits for you. Nothing has been written.", *lines])


def _progress(work: Json) -> Iterator[str]:
    id = work["id"]
    if work["planning"] and work["planning"]["awaited"]:
        yield f"Read the {work['planning']['stage']} with `plait revisions {id}`. {planning(work)}"
    if (found := work["supervision"]) and found["iteration"]:
        words = {
            "accept": "accepted",
            "iterate": "the verifier asks for another",
            "person": "the verifier calls for you",
        }
        marks = {True: "met", False: "NOT MET", None: "-"}
        lines = (f"  {marks[each['met']]:8}{headline(each['text'], 100)}" for each in found["criteria"])
        yield "\n".join([f"Iteration {found['iteration']}: {words.get(found['decision'], 'not judged yet')}", *lines])
    for contest in (contest for contest in work["contests"] if contest["awaited"]):
        yield f"One of {', '.join(contest['rivals'])} is to be chosen: plait compare {id}"
    for limit in work["reached"]:
        measure = "tokens" if limit["unknown"] else limit["measure"].removesuffix("_usd")
        own = f"plait limits {id} --{'agent-' * (limit['scope'] == 'agent')}{measure} N"
        way = "An admin can raise it: plait policy --set FILE" if limit["by_policy"] else f"To go on: {own}"
        yield f"Paused, as {limit['text']}. Nothing is lost.\n{way}"


def billing(harness: str, host: str, owner: str | None, account: str | None) -> str:
    return f"{harness} on {host} bills{f' {owner}' if owner else ''}" + (f": {account}" if account else "")


def _tool(agent: Json) -> str:
    return " ".join(filter(None, (agent["harness"], agent["model"], agent["effort"])))


def usage(amounts: Json) -> str:
    def amount(names: tuple[str, ...], shown: str) -> str:
        return shown + ("+" if set(names) & set(amounts["partial"]) else "")

    tokens, cost = ("input_tokens", "output_tokens"), amounts["cost_usd"]
    if all(amounts[name] is None for name in tokens):
        return "unknown" if cost is None else amount(("cost_usd",), f"${cost:,.2f}")
    count = amount(tokens, f"{sum(amounts[name] or 0 for name in tokens):,}")
    return f"{count} tokens, " + ("cost unknown" if cost is None else amount(("cost_usd",), f"${cost:,.2f}"))


def attention(entry: Json) -> str:
    name = "/".join(filter(None, (entry["work"], entry["agent"]))) or "hosts"
    if entry["ask"]:
        return _ask(name, entry["ask"])
    reason = indented(indented(entry["reason"] or f"it is {entry['kind']}")).lstrip()
    commands = [choice["command"] for choice in entry["choices"]] or [entry["command"]]
    return "\n  ".join([f"{name} ({entry['kind']}): {reason}", *commands])


def _ask(name: str, ask: Json) -> str:
    text = "(its host is offline, or you may not see code)" if ask["text"] is None else ask["text"]
    said = indented(
        indented(
            "\n".join([text, *(ask["detail"] or "").splitlines()[:_MOST_LISTED], *(f"- {o}" for o in ask["options"])])
        )
    )
    if ask["kind"] == "question":
        return f"{name} asks:\n{said}\n  plait answer {name} TEXT"
    verb = {"command": "run", "other": "use"}.get(ask["kind"], ask["kind"])
    like = f" (`{one_line(ask['like'].partition(' ')[2], 60)}`)" if ask["like"] else ""
    return (
        f"{name} wants to {verb}:\n{said}\n  plait allow {name} --id {ask['id']}\n"
        f"  Add --always for the like{like}. Or refuse: plait deny {name} REASON"
    )


def activity(agent: Json) -> str:
    """What it did last, or what it waits on and why."""
    parts = [agent["reason"] or agent["last_action"]]
    if agent["waiting_on"]:
        names = ", ".join(agent["waiting_on"])
        plain = agent["reason"].startswith(f"{names} ha")
        parts = [f"waits on {names}" + ("" if plain else f": {agent['reason']}")]
    if agent["stale"]:
        parts.insert(0, "stale")
    if agent["counts"] and agent["counts"] != agent["attempt"]:
        parts.append(f"attempt {agent['counts']} counts")
    if agent["resumes_at"]:
        parts.append(f"next try at {datetime.fromisoformat(agent['resumes_at']).astimezone():%a %H:%M}")
    if agent["attempts"] and (missed := agent["attempts"][-1]["missed"]):
        parts.append(f"began without its last edits, which are on {missed}")
    parts += [
        standing.summary(agent["checks"]),
        {"approve": "approves", "changes": "asks for changes"}.get(agent["verdict"]),
    ]
    parts.append(agent["routed"])
    if agent["confined"] is False:
        parts.append("not confined")
    if agent["refused"]:
        parts.append(f"{counted(agent['refused'], 'tool call')} denied")
    return "; ".join(filter(None, parts))


def agents(work: Json) -> str:
    rows = [
        (a["name"], a["status"], a["host"], a["attempt"] or None, activity(a))
        for a in work["agents"]
        if not a["carries"]
    ]
    return table(("AGENT", "STATUS", "HOST", "ATTEMPT", "ACTIVITY"), rows)


def warning(found: Json, qualified: bool = False, brief: bool = False) -> str:
    """`qualified` names each agent with its work."""
    names = [f"{found['work']}/{name}" if qualified and "/" not in name else name for name in found["agents"]]
    who, files = " and ".join(filter(None, (", ".join(names[:-1]), names[-1]))), counted(found["count"], "file")
    title = {
        "same_files": f"{who} change the same {files.removeprefix('1 ')}",
        "same_branch": f"{who} are headed for the same branch",
        "migrations": f"{who} add migrations to the same sequence",
        "dependencies": f"{who} change the same package's dependencies",
        "would_conflict": f"{who} would conflict in {files}",
        "out_of_bounds": f"{who} has changed {files} outside its allowed paths",
        "checks_fail": f"{who} together fail {found['reason']}",
        "unknown": f"{who} could not be checked: {found['reason']}",
    }[found["kind"]]
    paths = [_file(file) for file in found["files"]] if found["files"] else map(one_line, found["paths"] or ())
    if not (lines := list(paths)):
        return f"Warning ({found['kind']}): {title}."
    if brief:
        return f"Warning ({found['kind']}): {title}: {', '.join(lines[:3])}{', …' * (found['count'] > 3)}"
    return f"Warning ({found['kind']}): {title}:\n{_listed(lines, found['count'])}"


def status(work: Json) -> str:
    title = f"Work {work['id']} ({work['status']}), from {work['base'][:12]}: {headline(work['request'])}"
    if work["status"] in ("closed", "discarded"):
        return title
    if work["drives"] is False or work["driver"] != work["author"] or work["offered_to"]:
        title += f"\nDriver: {work['driver']}" + f", offered to {work['offered_to']}" * bool(work["offered_to"])
        title += ". You may not see its code." if work["sees_code"] is False else ""
    notes = [*(note for agent in work["agents"] for note in _notes(work, agent)), *_progress(work)]
    warnings = [warning(each) for each in work["warnings"][:_MOST_LISTED]]
    warnings += [f"and more: plait warnings {work['id']}"] * bool(work["warnings"][_MOST_LISTED:])
    notes += ["\n".join(warnings)] * bool(warnings)
    used = [f"{a['name']}: {usage(a['usage'])}" for a in work["agents"] if a["attempts"] and not a["person"]]
    known = usage(work["usage"]) != "unknown"
    notes += [
        f"Usage: {usage(work['usage'])}" + (f"\n{indented(chr(10).join(used))}" if known and used[1:] else "")
    ] * bool(used)
    text = "\n\n".join([title, agents(work), *notes, result(work)]).strip()
    return text.replace(_NO_PATHS, "(you may not see code)") if work["sees_code"] is False else text


def _files(words: Json) -> str:
    return f" (with {', '.join(each['name'] for each in words['attachments'])})" if words["attachments"] else ""


def _notes(work: Json, agent: Json) -> Iterator[str]:
    name = f"{work['id']}/{agent['name']}"
    yield from (_ask(name, ask) for ask in agent["asks"])
    for proposal in agent["proposals"]:
        yield _proposal(agent, proposal)
    for guidance in agent["guidance"]:
        yield f"Guidance to {agent['name']} ({guidance['state']}): {headline(guidance['text'])}{_files(guidance)}"
    for notice in agent["notices"]:
        about = f"its overlap with {notice['about']}" if notice["about"] else "its changes out of bounds"
        yield f"The observer {'told' if notice['applied'] else 'has a notice for'} {agent['name']} about {about}."
    for asked in agent["asked"]:
        flags = f"--host {asked['host']}" + " --unconfined" * (not asked["confined"])
        yield f"{asked['owner']} can agree to run {agent['name']}: plait consent give {work['id']} {flags}"
    if agent["blocked"] and (agent["reason"] or "").startswith("the project's policy"):
        yield f"To run {agent['name']} as `plait policy` allows: plait stop {name}, then plait start {name} --help"
    elif agent["stranded"] or (agent["blocked"] and not agent["asked"]):
        yield f"To run {agent['name']} elsewhere: plait start {name} --here, or --host NAME"
    if agent["move"] and agent["move"]["state"] == "failed":
        yield f"{agent['name']} did not move to {agent['move']['to']}: {agent['move']['reason']}."
    for edit in agent["edits"]:
        yield f"{edit['person']} edited {counted(edit['files'], 'file')} of {agent['name']}."
    if agent["open_on"]:
        yield f"{agent['name']} is open on {agent['open_on']}. To finish there: plait open {name} --done"
    elif agent["status"] == "paused" and not (agent["resumes_at"] or work["reached"]):
        yield f"{agent['name']} is paused. To go on: plait resume {name}"
    if agent["omitted"]:
        paths = [f"{one_line(entry['path'])}: {entry['why']}" for entry in agent["omissions"] or ()]
        yield (
            f"Left out of the checkpoint of {agent['name']}"
            + f", and kept in its copy on {agent['host']}" * any(a["copy_kept"] for a in agent["attempts"][-1:])
            + ":\n"
            + _listed(paths, agent["omitted"])
        )
    if agent["status"] in ("failed", "lost", "stopped") and not agent["left_out"] and agent["name"] != "integration":
        ending = "failed" if agent["status"] == "failed" else f"was {agent['status']}"
        lines = [f"{agent['name']} {ending}" + (f": {agent['reason']}" if agent["reason"] else ".")]
        lines += [indented("\n".join(agent["error"].splitlines()[-10:]))] if agent["error"] else []
        if agent["status"] == "lost" and (at := agent["attempts"][-1]["checkpointed_at"]):
            lines.append(f"Its last rolling checkpoint is from {local_time(at, seconds=True)}.")
        hint = f"; its output: plait logs {name}" if agent["attempts"] else ""
        yield "\n".join(
            [*lines, f"To go on: plait start {name}{' --here' * (agent['pinned'] and agent['status'] == 'lost')}{hint}"]
        )


def _proposal(agent: Json, proposal: Json) -> str:
    title, id = f"Proposal of {proposal['by']} to {agent['name']}", proposal["id"]
    if proposal["state"] == "proposed":
        ways = f"  plait proposal accept {id} [--text TEXT]\n  plait proposal decline {id} [REASON]"
        return f"{title}{_files(proposal)}, for the driver to decide:\n{indented(indented(proposal['text']))}\n{ways}"
    why = f": {headline(proposal['reason'])}" if proposal["reason"] else ""
    return f"{title} ({proposal['state']} by {proposal['decided_by']}{why}): {headline(proposal['text'])}"


def origin(work: Json) -> str:
    """Whether the machine that split the request can go off."""
    keepers = " or ".join(name for name in work["keepers"] if name != work["origin"])
    return {
        None: f"This machine can go off now: the work goes on with {keepers}.",
        "keeper": "Keep this machine on: no other keeper is online.",
        "agents": "Keep this machine on: agents run on it, or will have to.",
        "sending": f"Keep this machine on until it has sent what it has to {keepers}.",
    }[work["needs_origin"]]


def result(work: Json) -> str:
    outcome, id = work["result"], work["id"]
    if outcome["conflict"]:
        return _conflict(id, outcome, work["can_regenerate"])
    if outcome["failed"]:
        said = f"\n{indented(outcome['error'])}" if outcome["error"] else ""
        return f"Combining failed: {outcome['reason']}.{said}\nTo try again: plait start {id}/integration"
    if outcome["status"] != "combined":
        return "\n".join(filter(None, [indented(standing.checks(outcome["checks"])), *standing.decisions(work)]))
    if not outcome["files"]:
        return "Combined, with no changes."
    lines = [f"Combined {', '.join(outcome['combined'])}: {counted(outcome['files'], 'file')} changed."]
    lines += [indented(standing.checks(outcome["checks"])), *standing.decisions(work), standing.next_step(work)]
    return "\n".join(filter(None, lines))


def conflicted_files(conflict: Json) -> str:
    return _listed(list(map(_file, conflict["files"] or ())), conflict["count"])


def _file(file: Json) -> str:
    spans = ", ".join(f"{first}-{last}" for first, last in file["lines"][:_MOST_LISTED])
    return ": ".join(filter(None, (one_line(file["path"]), f"lines {spans}" if spans else file["kind"])))


def _conflict(id: str, result: Json, can_regenerate: bool) -> str:
    conflict = result["conflict"]
    ways = [
        (f"--skip {conflict['agent']}", "leave it out"),
        (f"--redo {conflict['agent']}", "have it make its change again, on top of the others"),
        ("--order A,B,...", f"combine in another order (now {','.join(result['order'])})"),
        ("--by-hand", "edit the files yourself"),
        *[("--regenerate", "run the project's command for lock files")]
        * (can_regenerate and conflict["in_lock_files"]),
    ]
    width = max(len(flag) for flag, _ in ways)
    return "\n".join(
        [
            f"Conflict: {result['reason']} in {counted(conflict['count'], 'file')}.",
            conflicted_files(conflict),
            *[f"{standing.checks(result['checks'])}. Its output: plait checks {id} --log"] * bool(result["checks"]),
            f"Combined so far: {', '.join(result['combined'])}. Choose a way on:",
            *(f"  plait resolve {id} {flag:{width}}  {meaning}" for flag, meaning in ways),
        ]
    )


def _listed(lines: list[str], count: int) -> str:
    if not lines:
        return f"  {_NO_PATHS}"
    more = count - len(lines[:_MOST_LISTED])
    return indented("\n".join([*lines[:_MOST_LISTED], *([f"and {more:,} more"] if more > 0 else [])]))
