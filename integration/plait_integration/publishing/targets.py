"""The branch that a work is meant for, as it is now."""

from dataclasses import dataclass
from typing import Self

from plait_integration.combining import clashes
from plait_integration.combining.merging import merging
from plait_integration.git import readable
from plait_integration.publishing.remotes import Branches
from plait_integration.publishing.routes import End
from plait_integration.store import Store
from plait_proto.errors import refused
from plait_proto.ids import Commit


@dataclass(frozen=True)
class Target:
    name: str
    tip: Commit
    base: Commit
    # Commits that the base lacks.
    ahead: int

    @classmethod
    def fetch(
        cls, store: Store, end: End, branches: Branches, base: Commit, chosen: str | None, began_on: str | None
    ) -> Self:
        name = chosen or (began_on if began_on in branches.tips else branches.default)
        if not name or name not in branches.tips:
            lacked = f"branch {name}" if name else "default branch"
            raise refused(f"{end.name} has no {lacked}.", "Push that branch first, or choose another target.")
        store.deepen(end.remote.checkout)
        tip = end.remote.fetch(store, name, branches.tips[name], base)
        if not store.git.succeeds("merge-base", base, tip):
            hint = "Run `git fetch --unshallow`, and try again." if store.shallow() else "Choose another target."
            raise refused(f"The work's base shares no history with {name} of {end.name}.", hint)
        return cls(name, tip, base, int(store.git.text("rev-list", "--count", f"{base}..{tip}")))

    def merged(self, store: Store, tree: str) -> tuple[str, list[str]]:
        """The tree of a merge with a change to the base, and the paths that conflict."""
        if not self.ahead:
            return tree, []
        with merging(store, self.base) as merger:
            merge = merger.commits(self.tip, merger.over([self.base], tree))
        found = [] if merge.clean else clashes.find(store, merge)
        return merge.tree, sorted({readable(path) for clash in found for path in clash.involved})
