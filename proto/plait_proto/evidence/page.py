"""Evidence as one HTML page. It is built as a tree, so that no text can become markup."""

import base64
import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from plait_proto.evidence import summary
from plait_proto.evidence.file import Evidence
from plait_proto.evidence.record import Agent, Approval, Attempt, Check, Note, Record, Result, Revision, Round, Usage
from plait_proto.words import counted

_STYLE = files(__package__).joinpath("page.css").read_text()
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
POLICY = f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; base-uri 'none'; form-action 'none'"
_MOST_SHOWN = 100_000  # characters of one text
# Control characters but tab and line ends, and those that reorder text.
_ACTIVE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_TONES = {
    **dict.fromkeys(("finished", "passed", "approve", "accept", "approved", "met"), "good"),
    **dict.fromkeys(("failed", "lost", "not met"), "bad"),
    **dict.fromkeys(("stopped", "changes", "iterate", "person", "outdated", "left out", "overridden"), "warn"),
}
Child = Element | str | None


def render(evidence: Evidence, checked: Sequence[str] = ()) -> str:
    """`checked` says what a verification has found."""
    record, work = evidence.record, evidence.record.work
    headline = work.request.strip().partition("\n")[0]
    head = _tag(
        "head",
        Element("meta", charset="utf-8"),
        Element("meta", {"http-equiv": "Content-Security-Policy", "content": POLICY}),
        Element("meta", {"name": "viewport", "content": "width=device-width, initial-scale=1"}),
        _tag("title", f"Evidence of {work.id}"),
        _tag("style", _STYLE),
    )
    signature = _facts(
        ("Signed on", work.signed_on),
        ("Fingerprint", _tag("code", evidence.signer)),
        ("Recorded", _time(work.recorded_at)),
        ("File's SHA-256", _tag("code", evidence.digest)),
    )
    main = _tag(
        "main",
        _tag("p.brand", "Plait evidence"),
        _tag("h1", headline if len(headline) <= 120 else f"{headline[:119]}…"),
        _tag("small", f"{work.id}, begun by {work.author} at ", _time(work.created_at), f", driven by {work.driver}"),
        _card(_list(summary.lines(record)), _overview(record)),
        *_section("Request", _card(_tag("div.words", work.request))),
        *_section("Plan revisions", *map(_revision, record.revisions)),
        *(part for each in record.rounds for part in _round(each, work.criteria)),
        *_section("Approvals", _approvals(work.approvals, work.acceptance)),
        *_section("Decisions", _decisions(record)),
        *_section("Signature", _card(signature, _list(checked))),
        _tag(
            "footer",
            "This page was made from an intact evidence file, but is not signed itself. Check the file with ",
            _tag("code", "plait evidence --verify FILE --signer FINGERPRINT"),
            ", using a fingerprint that you have from the host's owner.",
        ),
    )
    page = Element("html", lang="en")
    page.extend([head, _tag("body", main)])
    return f"<!doctype html>\n{tostring(page, encoding='unicode', method='html')}\n"


def _overview(record: Record) -> Element:
    work, result = record.work, record.result
    snapshot = " (a snapshot of uncommitted edits)" * work.uncommitted
    return _facts(
        ("Base", _tag("span", _tag("code", work.base), snapshot)),
        ("Result", _tag("code", result.commit) if result else None),
        ("Its tree", _tag("code", result.tree) if result and result.tree else None),
        ("Usage", _usage([attempt.usage for _, attempt in record.attempts() if not attempt.person])),
        ("Pull request", work.pull_request),
    )


def _revision(revision: Revision) -> Element:
    title = f"Revision {revision.number}: the {revision.kind} "
    return _card(
        _tag("h3", title, _badge("approved" if revision.approved_by else "not approved")),
        _facts(
            ("Written by", _signed(revision.by, revision.at)),
            ("Approved by", _signed(revision.approved_by, revision.approved_at)),
        ),
        _note("Content", revision.content, data=True),
    )


def _round(round: Round, criteria: list[str]) -> list[Element]:
    said = round.text and _card(_tag("small", _signed(round.by, round.at)), _tag("div.words", round.text))
    checks = _table(("Check", "State", "On commit", "Host", "Took"), map(_check, round.checks))
    agents = (_agent(agent, criteria) for agent in round.agents)
    title = f"Round {round.number}: {round.kind.replace('_', '-')}"
    return _section(title, said, *agents, _result(round.result) if round.result else None, checks)


def _agent(agent: Agent, criteria: list[str]) -> Element:
    about = (agent.duty or agent.responsibility) + f", after {', '.join(agent.after)}" * bool(agent.after)
    guidance = (
        _tag(
            "div.attempt",
            _tag("small", "Guidance from ", _signed(each.by, each.at), f", {each.state}"),
            _tag("div.words", each.text),
        )
        for each in agent.guidance
    )
    return _card(
        _tag("h3", f"{agent.name} ", _tag("small", f"{about} "), _badge("left out") if agent.left_out else None),
        _tag("details", _tag("summary", "Brief"), _tag("pre", agent.brief)),
        *guidance,
        *(_attempt(each, criteria) for each in agent.attempts),
        None if agent.attempts else _tag("small", "It has not run."),
    )


def _attempt(attempt: Attempt, criteria: list[str]) -> Element:
    tool, conclusion = attempt.tool, attempt.conclusion
    how = tool and filter(None, [tool.effort, tool.permission, "confined" if tool.confined else "not confined"])
    change = _tag(
        "span", _commit(attempt.start), " → ", _commit(attempt.commit), f", {counted(attempt.files or 0, 'file')}"
    )
    took = f", for {(attempt.ended_at - attempt.started_at).total_seconds():,.0f} s" if attempt.ended_at else None
    findings = [
        _tag("div", _badge("met" if met else "not met"), f" {criteria[n] if n < len(criteria) else n + 1}")
        for n, met in enumerate(conclusion.met if conclusion else ())
    ]
    return _tag(
        "div.attempt",
        _tag("b", f"Attempt {attempt.number} "),
        _badge(attempt.status),
        _facts(
            ("Reason", attempt.reason),
            ("Edited by", attempt.person),
            ("Tool", ", ".join([summary.tool(attempt), *(how or ())])),
            ("Ran", _tag("span", f"on {attempt.host} at ", _time(attempt.started_at), took)),
            ("Commits", attempt.commit and change),
            ("Usage", None if attempt.person else _usage([attempt.usage])),
            ("Verdict", attempt.verdict and _badge(attempt.verdict)),
            ("Decision", _badge(conclusion.decision) if conclusion and conclusion.decision else None),
            ("Criteria", _tag("div", *findings) if findings else None),
            ("Picks", ", ".join(conclusion.picks) if conclusion else None),
        ),
        _note("Prompt", attempt.prompt),
        _note("Report", attempt.report),
        _note("Answer", attempt.answer, data=True),
    )


def _result(result: Result) -> Element:
    resolutions = [part for each in result.resolutions for part in (_commit(each), " ")]
    return _card(
        _tag("h3", "Combined result"),
        _facts(
            ("Writers", " → ".join(writer.name for writer in result.writers) or "none"),
            ("Resolutions", _tag("span", *resolutions) if resolutions else None),
            ("Combined", _tag("span", _commit(result.combined), f", {counted(result.files or 0, 'file')}")),
            ("Formatted", _commit(result.commit) if result.commit != result.combined else None),
        ),
    )


def _check(check: Check) -> list[Child]:
    state = _tag("span", _badge(check.state), _tag("small", f" {check.reason}"))
    return [_tag("code", check.name), state, _commit(check.commit), check.host, f"{check.seconds:,.1f} s"]


def _approvals(approvals: list[Approval], acceptance: Approval | None) -> Element | None:
    def row(verb: str, each: Approval) -> list[Child]:
        override = each.override and _tag(
            "div", _badge("overridden"), f" {', '.join(each.overridden)}: {each.override}"
        )
        what = _tag(
            "div", f"{verb} ", _commit(each.commit), " ", _badge("outdated") if each.outdated else None, override
        )
        return [_time(each.at), each.by, what]

    rows = [*(row("approved", each) for each in approvals), *([row("accepted", acceptance)] if acceptance else [])]
    return _table(("When", "Who", "What"), rows)


def _decisions(record: Record) -> Element | None:
    rows: list[list[Child]] = []
    for each in record.decisions:
        details = ", ".join(
            f"{key}: {_plain(value)}" for key, value in each.data.items() if value not in (None, "", [])
        )
        verb = re.sub(r"[._]", " ", each.kind.removeprefix("command."))
        rows.append([_time(each.at), each.by, _tag("span", f"{verb} ", _tag("small", details))])
    return _table(("When", "Who", "What"), rows)


def _usage(usages: list[Usage]) -> str:
    def amounts() -> Iterator[str]:
        for name, form in (("input_tokens", "{:,} tokens in"), ("output_tokens", "{:,} out"), ("cost_usd", "${:,.2f}")):
            if known := [amount for usage in usages if (amount := getattr(usage, name)) is not None]:
                yield "at least " * (len(known) < len(usages)) + form.format(sum(known))

    return ", ".join(amounts()) or "not reported"


def _note(title: str, note: Note | None, data: bool = False) -> Element | None:
    if not note:
        return None
    if note.text is None:
        return _tag("p", _tag("small", f"{title}: the signer did not hold it. Its SHA-256 is {note.digest}."))
    body = _tag("pre", note.text)
    with suppress(ValueError, RecursionError):
        body = _data(json.loads(note.text)) if data else body
    return _tag("details", _tag("summary", title), body)


def _data(value: object) -> Element:
    if isinstance(value, dict):
        return _facts(
            *((key.replace("_", " "), _data(each)) for key, each in value.items() if each not in (None, "", []))
        )
    if isinstance(value, list):
        return _tag("ol", *(_tag("li", _data(each)) for each in value))
    return _tag("div.words", _plain(value))


def _plain(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _signed(by: str | None, at: datetime | None) -> Element | None:
    return _tag("span", by, *((" at ", _time(at)) if at else ())) if by else None


def _time(at: datetime) -> Element:
    return _tag("time", f"{at.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC")


def _commit(commit: str | None) -> Element:
    return _tag("code", (commit or "")[:12])


def _badge(word: str) -> Element:
    return _tag(f"span.badge {_TONES.get(word, '')}", word.replace("_", " "))


def _card(*children: Child) -> Element:
    return _tag("div.card", *children)


def _section(title: str, *children: Child) -> list[Element]:
    shown = [child for child in children if isinstance(child, Element)]
    return [_tag("section", _tag("h2", title), *shown)] if shown else []


def _list(lines: Sequence[str]) -> Element | None:
    return _tag("ul", *(_tag("li", line) for line in lines)) if lines else None


def _facts(*facts: tuple[str, Child]) -> Element:
    known = ((name, value) for name, value in facts if value not in (None, ""))
    return _tag("dl", *(part for name, value in known for part in (_tag("dt", name), _tag("dd", value))))


def _table(header: Sequence[str], rows: Iterable[Sequence[Child]]) -> Element | None:
    body = [_tag("tr", *(_tag("td", cell) for cell in row)) for row in rows]
    return _card(_tag("table", _tag("tr", *(_tag("th", name) for name in header)), *body)) if body else None


def _tag(selector: str, *children: Child) -> Element:
    name, _, classes = selector.partition(".")
    element = Element(name, {"class": classes.strip()} if classes else {})
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif child:
            text = _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], child[:_MOST_SHOWN])
            text += "\n[… the rest is in the evidence file]" * (len(child) > _MOST_SHOWN)
            if len(element):
                element[-1].tail = (element[-1].tail or "") + text
            else:
                element.text = (element.text or "") + text
    return element
