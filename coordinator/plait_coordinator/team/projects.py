"""Projects, and the hosts that link them."""

import asyncio
import hmac
import os
from contextlib import suppress
from typing import Annotated

from pydantic import Field

from plait_coordinator.relay import Relay
from plait_coordinator.rules.model.fleet import Fleet, Host
from plait_coordinator.rules.model.team import Role
from plait_coordinator.rules.people import rights
from plait_coordinator.store.projects import Project, scratch_mark
from plait_coordinator.transactions import State
from plait_proto.documents import Document
from plait_proto.errors import Kind, PlaitError, forbidden
from plait_proto.ids import COMMIT, Commit, HostId, ProjectId, new_id
from plait_proto.v1 import host_pb2 as pb


class Marks(Document):
    marks: list[Annotated[str, Field(pattern=COMMIT)]] = Field(
        max_length=1000, description="Commit ids and digests of remote URLs. Clones that share one are one project."
    )


class Clone(Marks):
    name: str = Field(pattern=r"^[^\x00-\x1f]{1,200}$")
    project: str | None = Field(default=None, description="The id or name of a project, instead of a search by marks.")


class Link(Marks):
    haves: list[Annotated[Commit, Field(pattern=COMMIT)]] = Field(
        default=[], max_length=1000, description="Commits that the host has, so that bundles for it can be thin."
    )


class Projects:
    def __init__(self, state: State, relay: Relay) -> None:
        self._state, self._me, self._relay = state, state.caller, relay

    def all(self) -> list[Project]:
        with self._state.reading() as records:
            return records.projects()

    def fleet(self, project: ProjectId) -> Fleet:
        with self._state.reading() as records:
            return records.fleet(records.project(project).id)

    def search(self, clone: Marks) -> list[Project]:
        with self._state.reading() as records:
            return [records.project(found)] if (found := records.project_marked(clone.marks)) else []

    def find_or_create(self, clone: Clone) -> Project:
        with self._state.transaction(Role.VIEWER) as transaction:
            records = transaction.records
            if found := clone.project or records.project_marked(clone.marks):
                return records.project(found)
            if not self._me.role.reaches(Role.EDITOR):
                hint = "Check that it is the right repository, and have an editor run `plait link` in a clone first."
                raise forbidden(f"The team has no such project yet, and a {self._me.role} cannot add one.", hint)
            project = Project(id=ProjectId(new_id("p")), name=clone.name)
            records.add_project(project, self._me.team)
            records.mark(project.id, clone.marks)
            transaction.record("project.created", self._me, project=project.name)
            return project

    async def scratch(self, host: Host) -> Project:
        """The project of a host's rooms that have no repository. Its first commit is empty."""
        mark = scratch_mark(host.id)
        project = await asyncio.to_thread(self.find_or_create, Clone(name=f"rooms of {host.name}", marks=[mark]))
        if host.id in project.hosts:
            return project
        await self._relay.read(host.id, pb.Query(project_id=project.id, scratch=True))
        return await self.link(project.id, host, Link(marks=[]))

    async def link(self, project: ProjectId, host: Host, link: Link) -> Project:
        """Linking lets the host's owner see the project's code, so it must be code that they have already."""
        fleet = await asyncio.to_thread(self.fleet, project)
        if proved := bool(fleet) and not self._me.sees_code(project):
            await self._prove(project, host.id, fleet)
        return await asyncio.to_thread(self._link, project, host, link, proved)

    def _link(self, id: ProjectId, host: Host, link: Link, proved: bool) -> Project:
        with self._state.transaction(Role.VIEWER) as transaction:
            records = transaction.records
            project = records.project(id)
            if not (proved or self._me.sees_code(project.id)):
                rights.require_role(self._me, Role.EDITOR)
                if records.fleet(project.id):
                    raise forbidden("Another host has linked the project meanwhile.", "Run `plait link` again.")
            records.link(project.id, host, link.haves)
            records.mark(project.id, link.marks)
            transaction.record("project.linked", host, project=project.name, host=host.name)
            transaction.wake.add(host.id)
            transaction.revisit("unsettled", host.id)
            return records.project(project.id)

    async def _prove(self, project: ProjectId, host: HostId, fleet: Fleet) -> None:
        async def answer(host: HostId, challenge: pb.Challenge) -> pb.Proof:
            return pb.Proof.FromString(await self._relay.read(host, pb.Query(project_id=project, challenge=challenge)))

        allow = f"ask an admin for `plait member allow {self._me.name}`"
        if not (checkers := [id for id in fleet if fleet[id].online]):
            message = "A host that has linked the project must check this checkout first, and none is online."
            raise PlaitError(message, f"Try again when one is, or {allow}.", Kind.UNAVAILABLE)
        for checker in checkers:
            with suppress(PlaitError):  # a host's own words are not for someone who may not see code
                tips = (await self._relay.read(checker, pb.Query(project_id=project, tips=True))).decode().split()
                given = await answer(host, pb.Challenge(nonce=(nonce := os.urandom(32)), commits=tips))
                if given.commit in tips:
                    right = await answer(checker, pb.Challenge(nonce=nonce, commits=[given.commit]))
                    if right.digest and hmac.compare_digest(given.digest, right.digest):
                        return
        message = "This checkout could not show that it has the project's code as it is now."
        raise forbidden(message, f"Run `git fetch` and try again, or {allow}.")
