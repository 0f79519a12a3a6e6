"""Titles, bodies and commit messages, in which text from agents and requests can do nothing."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from plait_integration.forges.api import hidden, printable
from plait_integration.git import readable
from plait_integration.publishing.terms import Request, Step
from plait_integration.store import Store
from plait_proto.ids import Commit

# Under GitHub's 65,536 and every forge's 255, with room for the seal and a draft's prefix.
BODY_LIMIT = 60_000
TITLE_LIMIT = 240
TRAILER = "Plait-Work"
_CUT = "\n\n[… cut to fit]"
_SEAL = re.compile(r"(.*)\n\n<!-- plait (\w+) -->", re.S)
_TEMPLATE = re.compile(
    r"(\.(github|gitea|forgejo)/|docs/)?pull_request_template(\.md|\.txt)?|\.gitlab/merge_request_templates/default\.md"
)
# A space of no width goes after each of these. It does not show, and no forge reads past it.
_LIVE = re.compile(
    r"""
      (?<![a-z0-9])@(?=\S)                                   # mentions
    | [#!](?=\d) | \bGH(?=\\?-\d)                            # references, which "fixes" would close
    | /(?=(issues|pulls?|merge_requests|work_items)\\?/)     # the same, as URLs
    | \b(clos|fix|resolv|implement)\w*:?\s+(issues?\s+)?(?=[a-z]\w+\\?-\d)  # the same, in trackers such as Jira
    | ^[ \t]*(?=/)                                           # GitLab's quick actions
    | &(?=\#?\w+;) | <(?=[a-z/!?]) | !(?=\[)                 # entities that spell the above, HTML, images
    | \[(?=(skip|no|ci|actions)[ _-](ci|skip|actions)\]) | \bskip(?=-checks:) | \bco(?=-authored-by:)
    """,
    re.I | re.M | re.X,
)


@dataclass(frozen=True)
class Wording:
    request: Request
    secrets: set[str]

    def title(self) -> str:
        if given := self.given_title():
            return given
        first = next((line for line in self._inert(self.request.request).splitlines() if line.strip()), "")
        return _line(first.lstrip("# "), 72) or f"Work {self.request.work}"

    def given_title(self) -> str | None:
        """A person's own words may mention and close."""
        return _line(self._clean(self.request.title or ""), TITLE_LIMIT) or None

    def body(self, template: str) -> str:
        request = self.request
        if request.body is not None:
            return cut(self._clean(request.body), BODY_LIMIT + 100)
        before = ["## Request", self._quoted(request.request, 10_000)]
        after = [*self._listed("Checks", request.checks), *self._listed("Evidence", request.evidence)]
        after.append(cut(self._clean(template), 15_000))
        room, sections = BODY_LIMIT - len("\n\n".join(before + after)) - 100, {}
        # Shortest first, so that what a short report leaves over goes to the long ones.
        steps = sorted(enumerate(request.steps), key=lambda item: len(item[1].summary))
        for done, (position, step) in enumerate(steps):
            heading = f"### {self.name(step)}\n\n"
            sections[position] = heading + self._quoted(step.summary, room // (len(steps) - done) - len(heading) - 2)
            room -= len(sections[position]) + 2
        parts = [*before, *(["## Changes"] if steps else []), *(sections[at] for at in sorted(sections)), *after]
        text = cut("\n\n".join(part.strip() for part in parts if part.strip()), BODY_LIMIT)
        return f"{text}\n\n<!-- plait {_digest(text)} -->"

    def message(self, subject: str, *steps: Step) -> str:
        named = len(steps) > 1
        reports = [self._inert(f"{step.name}: {step.summary}" if named else step.summary) for step in steps]
        parts = [subject, *(cut(report, 4_000) for report in reports), f"{TRAILER}: {self.request.work}"]
        return "\n\n".join(filter(None, parts)) + "\n"

    def name(self, step: Step) -> str:
        return _line(self._inert(step.name), 80)

    def _clean(self, text: str) -> str:
        return hidden(printable(text), self.secrets).strip()

    def _inert(self, text: str) -> str:
        return _LIVE.sub("\\g<0>\u200b", self._clean(text))

    def _listed(self, heading: str, lines: Sequence[str]) -> list[str]:
        text = "\n".join(f"- {_line(self._inert(line), 300)}" for line in lines)
        return [f"## {heading}", cut(text, 5_000)] if text else []

    def _quoted(self, text: str, limit: int) -> str:
        """A quotation ends any code fence that was left open in it."""
        return cut("\n".join(f"> {line}".rstrip() for line in self._inert(text).splitlines()), limit)


def is_unedited(body: str) -> bool:
    """Whether Plait wrote this body, and nobody has changed it since."""
    sealed = _SEAL.fullmatch(body.replace("\r\n", "\n").strip())
    return bool(sealed and _digest(sealed[1]) == sealed[2])


def template_of(store: Store, base: Commit) -> str:
    places = (".", ".github/", ".gitea/", ".forgejo/", "docs/", ".gitlab/merge_request_templates/")
    for record in store.git.records("ls-tree", "-z", base, "--", *places):
        entry, _, path = readable(record).partition("\t")
        if entry.startswith("100") and _TEMPLATE.fullmatch(path.lower()):
            return store.read([entry.split()[2]])[0].decode(errors="replace")
    return ""


def cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: max(limit - len(_CUT), 0)].rstrip() + _CUT


def _line(text: str, limit: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= limit else f"{line[: limit - 1].rstrip()}…"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
