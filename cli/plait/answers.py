"""A round's answers in words, one after another or side by side."""

import shutil
import textwrap
from datetime import datetime
from itertools import zip_longest

from plait import screens, standing
from plait.client import Json
from plait.output import indented, inert, table
from plait_proto.words import counted

_LINES, _NARROWEST = 20, 24


def speakers(round: Json) -> list[Json]:
    return [agent for agent in round["agents"] if agent["harness"]]


def heard(round: Json) -> str:
    parts = [f"[They heard nothing of the first {counted(round['since'] - 1, 'round')}.]"] * (round["since"] > 1)
    for agent in speakers(round):
        facts = [
            agent["status"] != "finished" and f"{agent['status']}: {screens.activity(agent)}",
            agent["files"] and f"changed {counted(agent['files'], 'file')}",
            (agent["left_out"] or agent["unheard"]) and "dropped",
            agent["attempt"] > 1 and f"attempt {agent['counts'] or agent['attempt']} of {agent['attempt']}",
            agent["routed"],
        ]
        about = f" ({'; '.join(said)})" if (said := list(filter(None, facts))) else ""
        parts.append(f"@{agent['name']}{about}  [{agent['id']}]\n{indented(_text(agent))}")
    parts += [f"The files are now version {round['version']}."] * bool(round["version"])
    return "\n\n".join(parts)


def contest(round: Json, found: Json) -> str:
    rivals = [agent for agent in round["agents"] if agent["name"] in found["rivals"]]
    width = max(shutil.get_terminal_size().columns // (len(rivals) + 1), _NARROWEST)
    columns = [_column(agent, found, width) for agent in rivals]
    titles = "tool", "status", "rank", "changes", "checks", "time", "usage", "answer"
    lines = [table(("", *(agent["name"] for agent in rivals)), zip_longest(titles, *columns, fillvalue=" "))]
    judges = [a for a in round["agents"] if a["contest"] == found["name"] and a["duty"] == "judge"]
    for judge in judges[-1:]:
        key = ", ".join(f"{letter} is {name}" for letter, name in found["letters"].items())
        lines.append(f"The judge ({key if found['ranking'] else screens.activity(judge)}):\n{indented(_text(judge))}")
    first = next(agent for agent in rivals if agent["name"] == (found["ranking"] or found["rivals"])[0])
    lines.append(
        f"In full: plait report {first['work']}/{first['name']}, or plait diff {first['work']} --agent {first['name']}"
    )
    if not found["winner"]:
        work = first["work"]
        lines[-1] += f"\nNext: plait choose {work}/{first['name']}, plait judge {work} or plait merge {work}"
    return "\n\n".join(lines)


def _column(agent: Json, found: Json, width: int) -> list[str]:
    last = agent["attempts"][(agent["counts"] or 0) - 1] if agent["attempts"] else {}
    span = [datetime.fromisoformat(last[end]) for end in ("started_at", "ended_at") if last.get(end)]
    lines = [part for line in inert(_text(agent)[:10_000]).splitlines() for part in textwrap.wrap(line, width)]
    return [
        " ".join(filter(None, (agent["harness"], agent["model"]))),
        "chosen" if found["winner"] == agent["name"] else agent["status"],
        str(found["ranking"].index(agent["name"]) + 1) if agent["name"] in found["ranking"] else "",
        counted(agent["files"], "file") if agent["files"] is not None else "",
        standing.summary(agent["checks"]),
        f"{(span[1] - span[0]).total_seconds():,.1f} s" if span[1:] else "",
        screens.usage(agent["usage"]),
        *lines[:_LINES],
        *["…"] * bool(lines[_LINES:]),
    ]


def _text(agent: Json) -> str:
    if agent["report"] is None and agent["status"] == "finished":
        return "(No host that holds it is online, or you may not see code.)"
    return "\n".join(filter(None, (agent["report"], agent["error"]))).strip()
