"""Which branch is this work's to write."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import count

from plait_integration.committing import check_branch_name
from plait_integration.forges.api import hidden
from plait_integration.publishing.history import Logged, log
from plait_integration.publishing.remotes import Remote
from plait_integration.publishing.terms import Request
from plait_integration.store import Store
from plait_proto.errors import PlaitError, refused
from plait_proto.ids import Commit

_ANOTHER = "Choose another branch name."


@dataclass(frozen=True)
class Branch:
    """With a `tip` that is not `recorded`, another host may have pushed this work and not lived to say so."""

    name: str
    tip: Commit | None
    commits: list[Logged]
    recorded: bool = True

    def moved(self) -> PlaitError:
        return refused(
            f"The branch {self.name} has commits that this work did not push. Nothing was overwritten.",
            "Publish to another branch. Or run `plait apply --branch NAME`, and merge the two yourself.",
        )


def choose(
    store: Store,
    remote: Remote,
    tips: dict[str, Commit],
    request: Request,
    target: Commit,
    name: str | None,
    ours: Collection[Commit],
) -> Branch:
    """The branch `name`. Without one, the branch that the work has already, or else a free one."""

    def owned(name: str) -> Branch | None:
        tip = remote.fetch(store, name, tips[name], request.base)
        commits = log(store, tip, [target])
        if tip in ours:
            return Branch(name, tip, commits)
        if not any(commit.id in ours or commit.is_of(request.work) for commit in commits):
            return None
        # Amending or rebasing a commit gives it another committer, or another date.
        last = commits[-1]
        branch = Branch(name, tip, commits, recorded=False)
        if not last.is_of(request.work) or last.author != last.committer:
            raise branch.moved()
        return branch

    if name:
        check_branch_name(store.git, name)
        if name in tips:
            if not (branch := owned(name)):
                raise refused(f"The branch {name} exists already, and this work did not push what is on it.", _ANOTHER)
            return branch
        if other := _blocker(name, tips):
            raise refused(f"Git cannot have a branch {name} beside the branch {other}.", _ANOTHER)
        return Branch(name, None, [])
    slug = _slug(request, remote.secrets)
    # Looked for first, as a name that was taken when the work was last published may be free by now.
    for each in tips:
        if re.fullmatch(rf"plait[/-]{slug}(-\d+)?", each) and (branch := owned(each)):
            return branch
    return Branch(next(each for each in _names(slug, tips) if not _blocker(each, tips)), None, [])


def _slug(request: Request, secrets: set[str]) -> str:
    """The end of the work's id keeps two works with one request apart, even once a branch is deleted."""
    first = hidden(request.request, secrets).strip().partition("\n")[0]
    first = unicodedata.normalize("NFKD", first).encode("ascii", "ignore").decode()
    words = "-".join(re.findall(r"[a-z0-9]+", first.lower())[:5])[:40]
    return f"{words}-{re.sub(r'[^a-z0-9]', '', request.work.lower())[-6:]}".strip("-") or "work"


def _names(slug: str, tips: Collection[str]) -> Iterator[str]:
    name = f"plait-{slug}" if "plait" in map(str.lower, tips) else f"plait/{slug}"
    yield name
    yield from (f"{name}-{number}" for number in count(2))


def _blocker(name: str, tips: Collection[str]) -> str | None:
    """Case is ignored, as it is by some of the file systems that will fetch the branch."""
    mine = f"{name.lower()}/"
    return next((o for o in tips if mine.startswith(f"{o.lower()}/") or f"{o.lower()}/".startswith(mine)), None)
