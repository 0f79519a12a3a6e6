"""Projects, and the hosts that link them."""

from typing import Annotated

from pydantic import Field

from plait_coordinator.rules.fleet import Fleet
from plait_coordinator.store.records import Project
from plait_coordinator.transactions import State
from plait_proto.documents import Document, suggest
from plait_proto.errors import invalid
from plait_proto.ids import COMMIT, Commit, HostId, ProjectId, new_id


class Marks(Document):
    marks: list[Annotated[str, Field(pattern=COMMIT)]] = Field(
        max_length=1000, description="Commit ids and digests of remote URLs. Clones that share one are one project."
    )


class Clone(Marks):
    name: str = Field(pattern=r"^[^\x00-\x1f]{1,200}$")
    project: str | None = Field(default=None, description="The id or name of a project, instead of a search by marks.")


class Link(Document):
    haves: list[Annotated[Commit, Field(pattern=COMMIT)]] = Field(
        default=[], max_length=1000, description="Commits that the host has, so that bundles for it can be thin."
    )


class Projects:
    def __init__(self, state: State) -> None:
        self._state = state

    def all(self) -> list[Project]:
        with self._state.database.reading() as records:
            return records.projects()

    def fleet(self, project: ProjectId) -> Fleet:
        with self._state.database.reading() as records:
            return records.fleet(records.project(project).id)

    def search(self, clone: Marks) -> list[Project]:
        with self._state.database.reading() as records:
            return [records.project(found)] if (found := records.project_marked(clone.marks)) else []

    def find_or_create(self, clone: Clone) -> Project:
        with self._state.transaction() as transaction:
            records = transaction.records
            if clone.project:
                project = _named(records.projects(), clone.project)
            elif found := records.project_marked(clone.marks):
                project = records.project(found)
            else:
                project = Project(id=ProjectId(new_id("p")), name=clone.name)
                records.add_project(project)
                transaction.record("project.created", project=project.id, name=project.name)
            records.mark(project.id, clone.marks)
            return project

    def link(self, project: ProjectId, host: HostId, link: Link) -> Project:
        with self._state.transaction() as transaction:
            records = transaction.records
            records.link(records.project(project).id, records.host(host).id, link.haves)
            transaction.record("project.linked", project=project, host=host)
            transaction.wake.add(host)
            transaction.revisit("queued", host)
            return records.project(project)


def _named(projects: list[Project], name: str) -> Project:
    found = [project for project in projects if name.lower() in (project.id, project.name.lower())]
    if not found:
        raise invalid(f"There is no project {name[:80]!r}.", suggest(name, (project.name for project in projects)))
    if len(found) > 1:
        raise invalid(f"Several projects are named {name!r}.", f"Give an id: {', '.join(p.id for p in found)}.")
    return found[0]
