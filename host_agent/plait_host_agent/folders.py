"""Where a host keeps things. Ids from messages become paths only here, once they are checked."""

from dataclasses import dataclass
from pathlib import Path

from plait_proto.ids import checked


@dataclass(frozen=True)
class Folders:
    root: Path

    @property
    def home(self) -> Path:
        return self.root.parent

    @property
    def config(self) -> Path:
        return self.home / "config.toml"

    @property
    def enrolment(self) -> Path:
        return self.root / "enrolment.json"

    @property
    def consent(self) -> Path:
        return self.root / "consent.json"

    @property
    def journal(self) -> Path:
        return self.root / "journal.db"

    @property
    def keys(self) -> Path:
        return self.root / "keys"

    @property
    def links(self) -> Path:
        return self.root / "links"

    @property
    def packages(self) -> Path:
        return self.root / "packages"

    @property
    def setups(self) -> Path:
        return self.root / "setups"

    @property
    def trials(self) -> Path:
        """Where `plait init` makes its copies."""
        return self.root / "trials"

    def scratch(self, project: str) -> Path:
        """The empty repository of a project that has none of the member's."""
        return self.store(project).with_name("workspace")

    def projects(self) -> list[str]:
        return [store.parent.name for store in self.root.glob("projects/*/store")]

    def store(self, project: str) -> Path:
        return self.root / "projects" / checked(project) / "store"

    def copies(self, project: str) -> Path:
        return self.store(project).with_name("copies")

    def copy_name(self, project: str) -> Path:
        return self.store(project).with_name("name")

    def allowed(self, project: str) -> Path:
        return self.store(project).with_name("allowed.json")

    def work(self, work: str) -> Path:
        return self.root / "works" / checked(work)

    def note(self, work: str, digest: str) -> Path:
        return self.work(work) / "notes" / checked(digest)

    def attachments(self, work: str) -> Path:
        return self.work(work) / "attachments"

    def published(self, work: str) -> Path:
        return self.work(work) / "published"

    def findings(self, work: str) -> Path:
        return self.work(work) / "findings"

    def attempt(self, work: str, attempt: str) -> Path:
        return self.work(work) / checked(attempt)

    def prompt(self, work: str, attempt: str) -> Path:
        return self.attempt(work, attempt) / "prompt"

    def inherited(self, work: str, attempt: str) -> Path:
        """The details of the attempt that this one goes on from."""
        return self.attempt(work, attempt) / "inherited"

    def conversation(self, work: str, attempt: str) -> Path:
        return self.attempt(work, attempt) / "conversation"

    def baseline(self, work: str, copy: str) -> Path:
        """While a person has a copy: the commit of its files when they took it."""
        return self.attempt(work, copy) / "baseline"

    def history(self, work: str, attempt: str) -> Path:
        """The `.git` of an attempt's copy, kept if the agent made commits in it."""
        return self.attempt(work, attempt) / "history.git"
