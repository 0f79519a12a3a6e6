"""What a command acts on: this home, this directory's project, and the work or agent that was named."""

import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

from plait import daemons
from plait.client import Client, Json
from plait.home import Home
from plait.output import one_line
from plait_host_agent.membership import links
from plait_host_agent.membership.enrolment import Enrolment
from plait_integration.checkout import Checkout
from plait_proto.errors import Kind, PlaitError, invalid
from plait_proto.ids import ID, work_of

# Stands for the project of a checkout that has none, and so no works.
UNLINKED = "unlinked"


def segment(typed: str) -> str:
    """What a person typed, as one part of an API path."""
    return quote(typed.strip(), safe="", errors="replace") or "%20"


class Context:
    def __init__(self, host: bool | None = None) -> None:
        """`host` says whether the command needs this machine's host. By default it does, if there is one."""
        self.home = Home.locate()
        self._host = self.home.host.enrolment.exists() if host is None else host

    @cached_property
    def client(self) -> Client:
        return daemons.up(self.home, self._host)

    @cached_property
    def checkout(self) -> Checkout:
        return Checkout.find(Path.cwd())

    @cached_property
    def _marks(self) -> list[str]:
        return self.checkout.marks()  # which walks the whole history

    @cached_property
    def host(self) -> Enrolment:
        if not (self._host and self.client):
            daemons.up(self.home, host=True)
        enrolment = Enrolment.load(self.home.host)
        assert enrolment
        return enrolment

    @cached_property
    def link(self) -> links.Link | None:
        link = links.find(self.home.host, self.checkout.root)
        return link if link and link.fits(self.checkout) else None

    def sign_in_link(self, member: str | None = None) -> Json:
        link: Json = self.client.post("/api/sign-in-links", {"member": member})
        if link["loopback"] and self.home.joined:  # this machine may reach it at a tunnel's port
            link["url"] = f"{self.client.url}/{link['url'].split('/', 3)[3]}"
        return link

    def make_link(self, project: str | None = None) -> Json:
        checkout = self.checkout
        head, marks = checkout.head(), self._marks
        name = one_line(checkout.root.name, 200) or "project"
        found: Json = self.client.post("/api/projects", {"name": name, "marks": marks, "project": project})
        self.link = links.Link(str(checkout.root), found["id"], checkout.object_format, head)
        # Saved first, since the host looks for the checkout as soon as the coordinator tells it of the link.
        links.save(self.home.host, self.link)
        try:
            haves = [] if (checkout.common_dir / "shallow").exists() else [m for m in marks if len(m) == len(head)]
            linked: Json = self.client.call(
                "PUT", f"/api/projects/{found['id']}/hosts/{self.host.id}", {"haves": haves, "marks": marks}
            )
        except BaseException:
            links.forget(self.home.host, self.link)
            raise
        return linked

    def host_named(self, name: str | None) -> Json:
        """Default: this machine's."""
        wanted = name.strip().lower() if name is not None else self.host.id
        hosts: list[Json] = self.client.get("/api/hosts")
        for host in hosts:
            if wanted in (host["id"], host["name"].lower()):
                return host
        hint = f"Choose from: {', '.join(host['name'] for host in hosts)}."
        raise PlaitError(f"There is no host {wanted!r}.", hint, Kind.NOT_FOUND)

    def owns(self, host: Json) -> bool:
        return bool(host["owner"]["id"] == self.client.get("/api/me")["member"]["id"])

    def project(self) -> str | None:
        """This directory's project. Outside any repository, None: commands then look at every project."""
        try:
            link = self.link
        except PlaitError:
            return None
        if link:
            return link.project
        # Another clone, or a linked worktree, of a project that is known already.
        with suppress(PlaitError):
            if found := self.client.post("/api/projects/search", {"marks": self._marks}):
                return str(found[0]["id"])
        return UNLINKED

    def work_id(self, given: str | None) -> str:
        if given is not None:
            if not re.fullmatch(ID, id := given.strip().lower()):
                raise PlaitError(f"There is no work {given!r}.", "List them with `plait works`.", Kind.NOT_FOUND)
            return id
        if newest := self.client.get("/api/works", project=self.project(), limit=1):
            return str(newest[0]["id"])
        raise invalid("There is no work here yet.", 'Start one with `plait run "REQUEST"`.')

    def work(self, given: str | None) -> Json:
        work: Json = self.client.get(f"/api/works/{self.work_id(given)}")
        return work

    def agent(self, given: str) -> Json:
        """By id, as WORK/name, or by its name in the newest work."""
        work_id, slash, name = given.strip().lower().rpartition("/")
        by_id = re.fullmatch(r"w[0-9a-f]{10}-.+", name)
        work = self.work(work_id if slash else work_of(name) if by_id else None)
        agents: list[Json] = work["agents"]
        for agent in agents:
            if name in (agent["id"], agent["name"].lower()):
                return agent
        if by_id and work["round"]["number"] > 1 and not name.endswith("-integration"):
            return dict(self.client.get(f"/api/agents/{segment(name)}"))  # of an earlier round
        # A lone writer's work lists no integration agent, but has a result to open.
        if name.removeprefix(f"{work['id']}-") == "integration":
            return {
                "id": f"{work['id']}-integration",
                "work": work["id"],
                "name": "integration",
                "harness": None,
                "status": None,
            }
        hint = f"It has: {', '.join(agent['name'] for agent in agents)}."
        raise PlaitError(f"The work {work['id']} has no agent {name!r}.", hint, Kind.NOT_FOUND)
