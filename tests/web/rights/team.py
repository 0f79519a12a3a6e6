"""A running team with one of every kind of caller, and a stranger's beside it."""

import itertools
import json
import re
import sys
from pathlib import Path

from plait_host_agent.membership import joining
from plait_proto.wire import JoinCode, Port
from tests.rig.machines import SCRIPTED, agent, eventually
from tests.rig.repos import git

ROLES = "viewer", "commenter", "editor", "admin"
# Each role with and without sight of code. The driver is an editor. The owner is a viewer, on whose host agents run.
# The operator is an admin. The stranger is the admin of another team.
BLIND = {*ROLES, "operator"}
SIGHTED = {*(f"{role}-code" for role in ROLES), "driver", "owner"}
MEMBERS = BLIND | SIGHTED
ADMINS = {"admin", "admin-code", "operator"}
EDITORS = ADMINS | {"editor", "editor-code", "driver"}
COMMENTERS = EDITORS | {"commenter", "commenter-code"}
DRIVER, OWNER, STRANGER = {"driver"}, {"owner"}, {"stranger"}
ANYONE = MEMBERS | STRANGER
SIGNED_OUT = {"nobody", "revoked", "removed"}

# Every name in the team begins so. All that its agents read and write holds "canary", which nobody types.
OURS = "acme"
ID = re.compile(r"\b[a-z][0-9a-f]{10}\b")
CANARY = "c=can; c=${c}ary; "
_ASKING = str(Path(__file__).parents[2] / "rig/asking_agent.py")
CONFIG = f"{SCRIPTED}[host]\nmax_agents = 64\nmax_previews = 64\n[confinement]\nenabled = false\n" + "".join(
    f'[harnesses.{kind}]\nprotocol = "acp"\ncommand = {json.dumps([sys.executable, "-IS", _ASKING, kind])}\n'
    for kind in ("approval", "question")
)
_PLAN = json.dumps({"agents": [agent(name, "true") for name in "ab"]})
CONFIG += f"[harnesses.planner]\ncommand = {json.dumps(['echo', _PLAN])}\n"


class Team:
    def __init__(self, client, operator, driver, owner):
        self.client, self.tokens = client, {"operator": operator.home.sign_in.token, "nobody": ""}
        self.ids, self.names = set(), (f"{OURS}-{n}" for n in itertools.count())
        self.place, self.authority = {}, operator.home.sign_in.authority
        for caller, machine, role in (("driver", driver, "editor"), ("owner", owner, "viewer")):
            code = self.do("operator", "POST /invitations", member=f"{OURS}-{caller}", role=role)["code"]
            self.place[f"{caller}_host"] = machine.json("host", "join", code, "--name", f"{OURS}-{caller}")["id"]
            self.tokens[caller] = machine.home.sign_in.token
        driver.project({"canary-base": "canary-base\n"}, name=f"{OURS}-project")
        git(driver.folder, "clone", "-q", "--bare", driver.cwd, remote := driver.folder / "remote.git")
        git(driver.cwd, "remote", "add", "origin", remote)
        (driver.folder / ".gitconfig").write_text("[user]\nname = Driver\nemail = driver@example.invalid\n")
        project = driver.json("link")["id"]
        owner.clone(driver.cwd)
        self.place |= {"coordinator": operator.api.url, "project": project, "host": self.place["owner_host"]}
        self.do("owner", f"POST /hosts/{self.place['host']}/consent", agree=True, everyone=True, unconfined=True)
        for caller in sorted((MEMBERS | SIGNED_OUT) - self.tokens.keys()):
            role = caller.removesuffix("-code") if caller in MEMBERS else "admin"
            code = self.do("operator", "POST /invitations", member=f"{OURS}-{caller}", role=role)["code"]
            self.tokens[caller] = self.enrol(code)[1]
            if caller not in BLIND:
                self.do("operator", f"PUT /members/{OURS}-{caller}/code/{project}")
        self.tokens["revoked"] = (spare := self.do("revoked", "POST /tokens", name=OURS))["token"]
        self.do("revoked", f"DELETE /tokens/{spare['id']}")
        self.do("operator", f"DELETE /members/{OURS}-removed")
        code = self.do("operator", "POST /teams", name="other", admin="stranger")["code"]
        self.tokens["stranger"] = self.enrol(code, "theirs")[1]

    def enrol(self, text, name=None):
        """A host that never connects, and its owner's token."""
        code = JoinCode.parse(text)
        found = joining.Found(code.address, code.port - Port.ENROLMENT, self.authority, "")
        return joining.enrol(found, code.secret, name or next(self.names))

    def ask(self, caller, route, body=None):
        """The status and the text. Of a stream, what it has so far."""
        method, path = route.split()
        headers = {"Authorization": f"Bearer {self.tokens[caller]}"} if self.tokens[caller] else {}
        sent = {"content": body} if isinstance(body, str) else {"json": body}
        with self.client.stream(method, f"/api{path}", headers=headers, **sent) as response:
            text, endless = "", response.is_success and ("/live" in path or "follow=true" in path)
            for chunk in response.iter_text():
                text += chunk
                if endless and text.endswith("\n"):
                    break
        if caller in MEMBERS and route != "POST /teams":
            self.ids.update(ID.findall(text))
        return response.status_code, text

    def do(self, caller, route, /, **body):
        status, text = self.ask(caller, route, body or None)
        assert status < 300, text
        return json.loads(text)

    def work(self, *agents, until, **more):
        """The driver's, once its status is `until`. Its agents run on the owner's host."""
        split = {"agents": [{"harness": "scripted", "host": f"{OURS}-owner", **each} for each in agents]}
        id = self.do("driver", "POST /works", project=self.place["project"], request=OURS, team=split, **more)["id"]
        work = self.once(id, lambda work: (work["agents"][0] if until == "running" else work)["status"] == until)
        return {"work": id, "agent": work["agents"][0]["id"], "base": work["base"], "commit": work["result"]["commit"]}

    def once(self, id, condition):
        return eventually(lambda: condition(work := self.do("driver", f"GET /works/{id}")) and work)

    def deeds(self):
        """The newest entry that a person caused in each team's ledger. Hosts add others whenever they like."""
        pages = (self.do(caller, "GET /audit?limit=30") for caller in ("operator", "stranger"))
        return [next((entry for entry in page if entry["actor"] != "observer"), None) for page in pages]
