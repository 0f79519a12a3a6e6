"""Projects, their marks and their links."""

import hashlib
from collections.abc import Collection, Sequence

import sqlalchemy as sa
from pydantic import BaseModel

from plait_coordinator.rules.model.fleet import Host
from plait_coordinator.rules.model.limits import Terms
from plait_coordinator.store.scope import Scope
from plait_coordinator.store.tables import (
    links,
    marks,
    projects,
)
from plait_proto.documents import suggest
from plait_proto.errors import Kind, PlaitError, invalid
from plait_proto.ids import Commit, HostId, ProjectId, TeamId

_TERMS = sa.select(projects.c.terms).filter_by(id=sa.bindparam("project"))
_SAVE_TERMS = projects.update().filter_by(id=sa.bindparam("project"))


class Project(BaseModel):
    id: ProjectId
    name: str
    hosts: list[HostId] = []


def scratch_mark(host: HostId) -> str:
    """Of the project that holds a host's rooms with no repository."""
    return hashlib.sha256(f"scratch {host}".encode()).hexdigest()


class ProjectRecords(Scope):
    def projects(self, *conditions: sa.ColumnElement[bool]) -> list[Project]:
        linked = sa.and_(links.c.project == projects.c.id, links.c.member.is_not(None))
        query = self._select(projects.c.id, projects.c.name, links.c.host).outerjoin_from(projects, links, linked)
        found: dict[str, Project] = {}
        for project, name, host in self._run(query.where(*conditions).order_by(projects.c.name)):
            found.setdefault(project, Project(id=project, name=name)).hosts.extend([host] if host else [])
        return list(found.values())

    def project(self, name: str) -> Project:
        """By id or name."""
        found = self.projects(projects.c.id == name.replace("\0", ""))
        found = found or [project for project in self.projects() if project.name.lower() == name.lower()]
        if not found:
            hint = suggest(name, (project.name for project in self.projects())) or "Run `plait link` in its checkout."
            raise PlaitError(f"There is no project {name[:80]!r}.", hint, Kind.NOT_FOUND)
        if len(found) > 1:
            raise invalid(f"Several projects are named {name!r}.", f"Give an id: {', '.join(p.id for p in found)}.")
        return found[0]

    def project_marked(self, any_of: Collection[str]) -> ProjectId | None:
        """The project that shares the most marks."""
        query = self._select(projects.c.id).join(marks).where(marks.c.mark.in_(any_of)).group_by(projects.c.id)
        return self._run(query.order_by(sa.func.count().desc(), projects.c.id).limit(1)).scalar()

    def add_project(self, project: Project, team: TeamId) -> None:
        self._insert(projects, [{"id": project.id, "team": team, "name": project.name}])

    def terms(self, project: ProjectId) -> Terms:
        return Terms.model_validate_json(self._run(_TERMS, {"project": project}).scalar() or "{}")

    def save_terms(self, project: ProjectId, terms: Terms) -> None:
        self._run(_SAVE_TERMS, {"project": project, "terms": terms.model_dump_json()})

    def mark(self, project: ProjectId, new: Collection[str]) -> None:
        known = self._column(sa.select(marks.c.mark).where(marks.c.project == project, marks.c.mark.in_(new)))
        self._insert(marks, [{"project": project, "mark": mark} for mark in set(new) - set(known)])

    def link(self, project: ProjectId, host: Host, haves: Sequence[Commit]) -> None:
        self._run(links.delete().filter_by(project=project, host=host.id))
        self._insert(links, [{"project": project, "host": host.id, "member": host.owner.id, "haves": " ".join(haves)}])
