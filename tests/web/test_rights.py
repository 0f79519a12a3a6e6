"""Every route against every kind of caller. A route that is not in RULES fails: give it a line there."""

import itertools
import json
import re
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import httpx2
import pytest

from plait_host_agent.membership import joining
from plait_proto.wire import JoinCode, Port
from tests.rig.machines import SCRIPTED, agent, eventually, named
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
_ID = re.compile(r"\b[a-z][0-9a-f]{10}\b")
_CANARY = "c=can; c=${c}ary; "
_ASKING = str(Path(__file__).parents[1] / "rig/asking_agent.py")
_CONFIG = f"{SCRIPTED}[host]\nmax_agents = 64\nmax_previews = 64\n[confinement]\nenabled = false\n" + "".join(
    f'[harnesses.{kind}]\nprotocol = "acp"\ncommand = {json.dumps([sys.executable, "-IS", _ASKING, kind])}\n'
    for kind in ("approval", "question")
)
_PLAN = json.dumps({"agents": [agent(name, "true") for name in "ab"]})
_CONFIG += f"[harnesses.planner]\ncommand = {json.dumps(['echo', _PLAN])}\n"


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
            self.ids.update(_ID.findall(text))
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


@pytest.fixture(scope="module")
def team(make_machine, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rights")
    with ExitStack() as stack:
        machines = [stack.enter_context(closing(make_machine(folder / name, _CONFIG))) for name in ("a", "b", "c")]
        stack.enter_context(machines[0].serving())
        client = stack.enter_context(httpx2.Client(base_url=machines[0].api.url, trust_env=False, timeout=60))
        yield Team(client, *machines)


# Scenes: each makes real objects on which a request would succeed, and gives their ids.


def anything(team):
    return {}


def running(team):
    return team.work(agent("a", _CANARY + "echo $c-live; sleep 600"), until="running")


def queued(team):
    scene = team.work(agent("a", "sleep 600"), agent("b", "true", ["a"]), until="running")
    return scene | {"agent": named(team.do("driver", f"GET /works/{scene['work']}"), "b")["id"]}


def handed_over(team):
    team.do("driver", "PUT /works/{work}/driver".format(**(scene := queued(team))), member=f"{OURS}-editor-code")
    team.do("editor-code", f"PUT /works/{scene['work']}/driver", member=f"{OURS}-editor-code")
    return scene


def combined(team):
    return team.work(agent("a", _CANARY + "echo $c-line > $c-path; echo $c-output"), until="combined")


def conflict(team):
    scene = team.work(*(agent(name, _CANARY + f"echo {name} > $c-conflict") for name in "ab"), until="conflict")
    return scene | {"conflict": team.do("driver", f"GET /works/{scene['work']}")["result"]["conflict"]["id"]}


def by_hand(team):
    scene = conflict(team)
    folder = team.do("driver", f"POST /works/{scene['work']}/by-hand", host=team.place["driver_host"])["path"]
    Path(folder, "canary-conflict").write_text("both\n")
    return scene


def opened(team):
    team.do("driver", "POST /agents/{agent}/open".format(**(scene := combined(team))), host=team.place["driver_host"])
    return scene


def check_failed(team):
    file = {"checks": [_CANARY + "echo $c-check; ! ls $c-path"]}
    scene = team.work(agent("a", _CANARY + "touch $c-path"), until="failed", project_file=file)
    return scene | {"run": team.do("driver", f"GET /works/{scene['work']}")["result"]["checks"][0]["run"]}


def commented(team):
    scene = combined(team)
    team.do("driver", f"POST /works/{scene['work']}/comments", text=OURS, at={"path": "canary-path", "line": 1})
    return scene


def applied(team):
    team.do("driver", "POST /works/{work}/applied".format(**(scene := combined(team))), commit=scene["commit"])
    return scene


@cache
def accepted(team):
    scene = combined(team)
    for step in "approval", "acceptance":
        team.do("driver", f"PUT /works/{scene['work']}/{step}", commit=scene["commit"])
    return scene


# These serve again and again.
checked = cache(check_failed)
busy, done, _pausable, _passed_round = cache(running), cache(combined), cache(running), cache(combined)


def paused(team, verb="pause"):
    team.do("driver", f"POST /agents/{_pausable(team)['agent']}/{verb}")
    return _pausable(team)


def resumed(team):
    return paused(team, "resume")


def offered(team):
    team.do("driver", f"PUT /works/{_passed_round(team)['work']}/driver", member=f"{OURS}-editor-code")
    return _passed_round(team)


@cache
def _asking(team, harness):
    return team.work(agent("a", "Ask.", harness=harness, permission="tool"), until="needs_input")


def approval(team, harness="approval"):
    scene = _asking(team, harness)
    team.once(scene["work"], lambda work: work["agents"][0]["asks"])
    return scene


def question(team):
    return approval(team, "question")


def proposal(team):
    proposed = team.do("commenter", f"POST /agents/{busy(team)['agent']}/guide", text=OURS)
    return {"proposal": proposed["proposals"][-1]["id"]}


@cache
def _previewable(team):
    return team.work(agent("a", "true"), until="combined", project_file={"preview": _CANARY + "echo $c; sleep 600"})


def previewed(team):
    """Started by an editor who does not drive the work."""
    scene, host = _previewable(team), {"host": f"{OURS}-owner"}
    return scene | {"preview": team.do("editor-code", f"POST /works/{scene['work']}/previews", **host)["id"]}


def not_previewed(team):
    team.do("driver", "DELETE /previews/{preview}".format(**(scene := previewed(team))))
    return scene


def planned(team):
    body = {"project": team.place["project"], "request": OURS, "harness": "scripted"}
    id = team.do("driver", "POST /works", **body, plan={"planner": {"harness": "planner"}})["id"]
    team.once(id, lambda work: work["planning"]["awaited"])
    return {"work": id}


def rivalled(team):
    rivals = [{"harness": "scripted"}] * 2
    return team.work(agent("a", _CANARY + "echo $c-line > $c-path", rivals=rivals), until="needs_input")


def room(team, script=_CANARY + "echo $c-line | tee $c-path"):
    id = team.do("driver", "POST /rooms", project=team.place["project"], name=next(team.names))["id"]
    team.do("driver", f"POST /rooms/{id}/rounds", text=f"{script} # @scripted", edit=True)
    work = team.once(id, lambda work: work["status"] == "combined")
    return {"work": id, "agent": work["agents"][0]["id"]}


proposed, talked = cache(planned), cache(room)


def suggested(team):
    work = team.do("commenter", "POST /rooms/{work}/rounds".format(**(scene := room(team))), text="true")
    return scene | {"suggestion": work["room"]["suggestions"][0]["id"]}


def member(team):
    return {"member": team.do("operator", "POST /members", name=next(team.names), role="viewer")["name"]}


def token(team):
    return {"token": team.do("owner", "POST /tokens", name=OURS)["id"]}


def persona(team):
    return {"name": team.do("driver", "POST /personas", name=next(team.names))["name"]}


def preset(team):
    name = next(team.names).replace(OURS, "preset")  # the stranger saves one of the same name
    return {"name": team.do("driver", f"PUT /presets/{name}", agents=[agent("a", OURS)])["name"]}


def draft(team):
    return {"draft": team.do("driver", "POST /drafts", project=team.place["project"], request=OURS)["id"]}


@cache
def attachment(team):
    route = f"POST /projects/{team.place['project']}/attachments?name={OURS}"
    return {"attachment": json.loads(team.ask("driver", route, "canary-attached")[1])["id"]}


def webhook(team):
    return {"webhook": team.do("operator", "POST /webhooks", url=f"{team.place['coordinator']}/none")["id"]}


def spare_host(team):
    return {"host": team.enrol(team.do("owner", "POST /invitations")["code"])[0].id}


@dataclass
class Rule:
    """`{names}` in the route and the body are filled in from the scene. Who is not `allowed` gets 403."""

    route: str
    allowed: set[str]
    scene: Callable = anything
    body: dict | None = None
    stranger: int = 404
    otherwise: str = ""  # what those who are allowed are told, where it would take a forge to succeed


WORK = {"project": "{project}", "request": OURS, "team": {"agents": [agent("a", "true", harness="scripted")]}}
HERE, THERE, WORDS = {"host": "{driver_host}"}, {"host": "{owner_host}"}, {"text": OURS}
RESULT, A_LINE = {"commit": "{commit}"}, {"path": "canary-path", "line": 1}
OURS_IT_IS = {"path": "canary-conflict", "take": "ours"}
RULES = [
    Rule("GET /works", ANYONE, done),
    Rule("GET /works?project={project}&before={work}", ANYONE, done),
    Rule("GET /works?q=me", ANYONE, done),
    Rule("POST /works/preview", EDITORS, body=WORK),
    Rule("POST /works", EDITORS & SIGHTED, body=WORK),
    Rule("GET /attention?everyone=true", ANYONE, approval),
    Rule("GET /works/{work}", MEMBERS, done),
    Rule("DELETE /works/{work}?confirm=true", DRIVER, combined),
    Rule("POST /works/{work}/agents", DRIVER, combined, {"team": {"agents": [agent("b", "true", harness="scripted")]}}),
    Rule("GET /works/{work}/diff", SIGHTED, done),
    Rule("POST /works/{work}/deliveries", OWNER, done, THERE),
    Rule("POST /works/{work}/applied", SIGHTED, done, {"commit": "{commit}"}),
    Rule("POST /works/{work}/resolution", DRIVER, conflict, {"skip": "b"}),
    Rule("GET /works/{work}/conflict?path=canary-conflict", SIGHTED, conflict),
    Rule("POST /works/{work}/conflict", DRIVER, conflict, {"conflict": "{conflict}", "files": [OURS_IT_IS]}),
    Rule("POST /works/{work}/by-hand", DRIVER, conflict, HERE),
    Rule("POST /works/{work}/by-hand/done", DRIVER, by_hand, HERE),
    Rule("PUT /works/{work}/driver", DRIVER | ADMINS, done, {"member": f"{OURS}-editor-code"}),
    Rule("DELETE /works/{work}/driver/offer", DRIVER | ADMINS | {"editor-code"}, offered),
    Rule("GET /works/{work}/revisions", MEMBERS, proposed),
    Rule("GET /works/{work}/revisions/diff?old=1&new=1", SIGHTED, proposed),
    Rule("POST /works/{work}/revisions", DRIVER, planned, {"seen": 1, **WORK["team"]}),
    Rule("POST /works/{work}/plan/preview", DRIVER, proposed, {"revision": 1}),
    Rule("POST /works/{work}/plan/approval", DRIVER, planned, {"revision": 1}),
    Rule("GET /works/{work}/rounds", MEMBERS, done),
    Rule("POST /works/{work}/hand-off", DRIVER, combined, {"harness": "scripted", "text": "true"}),
    Rule("POST /works/{work}/judge", DRIVER, rivalled, {"harness": "scripted"}),
    Rule("POST /works/{work}/merge", DRIVER, rivalled, {"harness": "scripted"}),
    Rule("POST /agents/{agent}/choose", DRIVER, rivalled),
    Rule("POST /agents/{agent}/prefer", DRIVER, done, {"attempt": 1}),
    Rule("GET /agents/{agent}/prompt", SIGHTED, done),
    Rule("GET /works/{work}/evidence", SIGHTED, done),
    Rule("GET /works/{work}/evidence/page", SIGHTED, done),
    Rule("GET /works/{work}/limits", MEMBERS, done),
    Rule("PUT /works/{work}/limits", DRIVER, done, {}),
    Rule("GET /projects/{project}/policy", MEMBERS),
    Rule("PUT /projects/{project}/policy", ADMINS, body={}),
    Rule("GET /rooms", ANYONE, talked),
    Rule("POST /rooms", EDITORS & SIGHTED, body={"project": "{project}", "name": "new-{number}"}),
    Rule("POST /hosts/{host}/scratch", DRIVER, lambda team: {"host": team.place["driver_host"]}),
    Rule("POST /rooms/{work}/rounds", COMMENTERS, talked, {"text": "true"}),
    Rule("POST /rooms/{work}/suggestions/{suggestion}", DRIVER, suggested),
    Rule("DELETE /rooms/{work}/suggestions/{suggestion}", DRIVER, suggested),
    Rule("PUT /rooms/{work}/participants/{name}", DRIVER, lambda team: talked(team) | {"name": "scripted"}, {}),
    Rule("DELETE /rooms/{work}/participants/{name}", DRIVER, lambda team: room(team) | {"name": "scripted"}),
    Rule("PUT /rooms/{work}/routing", DRIVER, talked, {"routing": None}),
    Rule("PUT /agents/{agent}/dropped", DRIVER, room),
    Rule("DELETE /agents/{agent}/dropped", DRIVER, talked),
    Rule("POST /rooms/{work}/draft", DRIVER, lambda team: room(team, "echo said")),
    Rule("GET /rooms/{work}/versions", MEMBERS, talked),
    Rule("POST /rooms/{work}/versions", DRIVER, room, {"version": 0}),
    Rule("GET /rooms/{work}/diff?old=0", SIGHTED, talked),
    Rule("GET /rooms/{work}/files", SIGHTED, talked),
    Rule("GET /rooms/{work}/file?path=canary-path", SIGHTED, talked),
    Rule("GET /warnings", ANYONE, conflict),
    Rule("GET /projects/{project}/claims", SIGHTED, done),
    Rule("PUT /works/{work}/observer", DRIVER, done, {"on": True}),
    Rule("POST /agents/{agent}/defer", DRIVER, conflict, {"after": "b"}),
    Rule("GET /works/{work}/changes?hunks=true", SIGHTED, done),
    Rule("GET /works/{work}/read", SIGHTED, done),
    Rule("PATCH /works/{work}/read", SIGHTED, done, {"keys": ["ab"], "read": True}),
    Rule("PUT /works/{work}/looked", SIGHTED, done, {"start": "{base}", "commit": "{commit}"}),
    Rule("POST /works/{work}/comments/send", COMMENTERS, commented, {"numbers": [1]}),
    Rule("POST /agents/{agent}/verdict", EDITORS & SIGHTED, done, {"verdict": "approve"}),
    Rule("GET /runs/{run}/log", SIGHTED, checked),
    Rule("POST /works/{work}/checks", DRIVER, done),
    Rule("POST /works/{work}/fix", DRIVER, check_failed),
    Rule("PUT /works/{work}/approval", EDITORS & SIGHTED, done, RESULT),
    Rule("DELETE /works/{work}/approval", EDITORS & SIGHTED, done),
    Rule("PUT /works/{work}/acceptance", DRIVER, accepted, RESULT),
    Rule("POST /works/{work}/publication/plan", DRIVER, accepted, HERE),
    Rule("PUT /works/{work}/publication", DRIVER, accepted, HERE),
    Rule("GET /works/{work}/publication", SIGHTED, accepted, otherwise="has no pull request"),
    Rule("POST /works/{work}/update", DRIVER, accepted, HERE),
    Rule("POST /works/{work}/close", DRIVER, applied),
    Rule("POST /projects/{project}/issue", DRIVER, body=HERE | {"url": "{coordinator}/none"}, otherwise="issue"),
    Rule("GET /works/{work}/comments", MEMBERS, done),
    Rule("POST /works/{work}/comments", COMMENTERS, done, WORDS),
    Rule("POST /works/{work}/comments", COMMENTERS & SIGHTED, done, WORDS | {"agent": "integration", "at": A_LINE}),
    Rule("POST /proposals/{proposal}/accept", DRIVER, proposal),
    Rule("POST /proposals/{proposal}/decline", DRIVER, proposal),
    Rule("GET /agents", ANYONE, busy),
    Rule("GET /agents?project={project}", ANYONE, busy),
    Rule("GET /agents/{agent}", MEMBERS, done),
    Rule("GET /agents/{agent}/transcript", SIGHTED, done),
    Rule("GET /agents/{agent}/transcript?follow=true", SIGHTED, busy),
    Rule("GET /agents/{agent}/report", SIGHTED, done),
    Rule("GET /agents/{agent}/diff", SIGHTED, done),
    Rule("POST /agents/{agent}/deliveries", DRIVER, done, HERE),
    Rule("POST /agents/{agent}/stop", DRIVER | ADMINS | OWNER, running),
    Rule("POST /agents/{agent}/pause", DRIVER | ADMINS | OWNER, resumed),
    Rule("POST /agents/{agent}/resume", DRIVER | ADMINS | OWNER, paused),
    Rule("POST /agents/{agent}/start", DRIVER, combined),
    Rule("POST /agents/{agent}/start", DRIVER, queued, THERE),
    # The former driver is an editor like any other, who takes a waiting agent onto a host of their own.
    Rule("POST /agents/{agent}/start", {"editor-code", "driver"}, handed_over, HERE),
    Rule("POST /agents/{agent}/move", DRIVER, running, HERE),
    Rule("POST /agents/{agent}/guide", COMMENTERS, busy, WORDS),
    Rule("POST /agents/{agent}/allow", DRIVER | OWNER, approval, {}),
    Rule("POST /agents/{agent}/allow", OWNER, approval, {"always": True}),
    Rule("POST /agents/{agent}/deny", DRIVER | OWNER, approval, {}),
    Rule("POST /agents/{agent}/answer", DRIVER, question, WORDS),
    Rule("POST /agents/{agent}/open", DRIVER, combined, HERE),
    Rule("POST /agents/{agent}/open", set(), done, THERE),
    Rule("DELETE /agents/{agent}/open", DRIVER, opened),
    Rule("POST /agents/{agent}/open/done", DRIVER, opened, HERE | {"person": OURS}),
    Rule("GET /previews", ANYONE, previewed),
    Rule("POST /works/{work}/previews", EDITORS & SIGHTED, not_previewed),
    Rule("POST /works/{work}/previews", SIGHTED, previewed),
    Rule("GET /previews/{preview}", MEMBERS, previewed),
    Rule("GET /previews/{preview}/log", SIGHTED, previewed),
    Rule("POST /previews/{preview}/tickets", SIGHTED, previewed),
    Rule("DELETE /previews/{preview}", DRIVER | ADMINS | OWNER | {"editor-code"}, previewed),
    Rule("GET /events", ANYONE),
    Rule("GET /events?work={work}", MEMBERS, done),
    Rule("GET /events/live", ANYONE),
    Rule("GET /events/live?work={work}", MEMBERS, done),
    Rule("GET /audit", ANYONE),
    Rule("GET /audit?work={work}", MEMBERS, done),
    Rule(f"GET /audit?member={OURS}-driver", MEMBERS),
    Rule("GET /projects", ANYONE),
    Rule("POST /projects/search", ANYONE, done, {"marks": ["{base}"]}),
    Rule("POST /projects", EDITORS | STRANGER, body={"name": "new", "marks": []}),
    Rule("POST /projects", MEMBERS, body={"name": "known", "marks": [], "project": "{project}"}),
    Rule("PUT /projects/{project}/hosts/{host}", OWNER, body={"marks": []}),
    Rule("GET /hosts", ANYONE),
    Rule("POST /hosts/{host}/refresh", OWNER),
    Rule("POST /hosts/{host}/consent", OWNER, body={"agree": True, "everyone": True}),
    Rule("PUT /hosts/{host}/draining", OWNER | ADMINS, spare_host),
    Rule("DELETE /hosts/{host}/draining", OWNER | ADMINS, spare_host),
    Rule("DELETE /hosts/{host}", OWNER | ADMINS, spare_host),
    Rule("GET /personas", ANYONE, persona),
    Rule("POST /personas", EDITORS | STRANGER, body={"name": "new-{number}"}),
    Rule("PUT /personas/{name}", DRIVER | ADMINS, persona, {"model": "other"}),
    Rule("DELETE /personas/{name}", DRIVER | ADMINS, persona),
    Rule("GET /presets", ANYONE, preset),
    Rule("PUT /presets/{name}", DRIVER | ADMINS | STRANGER, preset, WORK["team"]),
    Rule("DELETE /presets/{name}", DRIVER | ADMINS, preset),
    Rule("GET /drafts", ANYONE, draft),
    Rule("POST /drafts", EDITORS, body={"project": "{project}"}),
    Rule("GET /drafts/{draft}", MEMBERS, draft),
    Rule("PUT /drafts/{draft}", EDITORS, draft, {"project": "{project}", "version": 1}),
    Rule("DELETE /drafts/{draft}", EDITORS, draft),
    Rule("POST /projects/{project}/attachments?name=new", COMMENTERS, body=WORDS),
    Rule("GET /attachments/{attachment}", SIGHTED, attachment),
    Rule("GET /webhooks", ADMINS | STRANGER, webhook),
    Rule("POST /webhooks", ADMINS | STRANGER, body={"url": "{coordinator}/none"}),
    Rule("POST /webhooks/{webhook}/test", ADMINS, webhook),
    Rule("DELETE /webhooks/{webhook}", ADMINS, webhook),
    Rule("GET /me", ANYONE),
    Rule("POST /teams", {"operator"}, body={"name": "third", "admin": "first"}, stranger=403),
    Rule("POST /invitations", ANYONE),
    # To the stranger that name is a new member's, who needs a role.
    Rule("POST /invitations", OWNER | ADMINS, body={"member": f"{OURS}-owner"}, stranger=422),
    Rule("POST /invitations", ADMINS | STRANGER, body={"member": "new-{number}", "role": "admin"}),
    Rule("GET /members", ANYONE),
    Rule("POST /members", ADMINS | STRANGER, body={"name": "new-{number}", "role": "viewer"}),
    Rule("PATCH /members/{member}", ADMINS, member, {"role": "editor"}),
    Rule("DELETE /members/{member}", ADMINS, member),
    Rule("PUT /members/{member}/code/{project}", ADMINS, member),
    Rule("DELETE /members/{member}/code/{project}", ADMINS, member),
    Rule("GET /tokens", ANYONE),
    Rule(f"GET /tokens?member={OURS}-owner", OWNER | ADMINS),
    Rule("POST /tokens", ANYONE, body={"name": "mine"}),
    Rule("DELETE /tokens/{token}", OWNER | ADMINS, token),
    Rule("POST /sign-in-links", ANYONE),
    Rule("POST /sign-in-links", OWNER | ADMINS, body={"member": f"{OURS}-owner"}),
]


def filled(text, values):
    return re.sub(r"\{(\w+)\}", lambda found: values[found[1]], text)


def test_every_route_has_a_rule(team):
    paths = team.client.get("/api/openapi.json").json()["paths"]
    routes = {f"{method.upper()} {path.removeprefix('/api')}" for path in paths for method in paths[path]}
    assert routes == {rule.route.partition("?")[0] for rule in RULES}


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.route)
def test_a_route_serves_those_whom_its_rule_allows_and_nobody_else(team, rule):
    scene = rule.scene(team)

    def ask(caller):
        values = team.place | scene | {"number": next(team.names).removeprefix(f"{OURS}-")}
        route, body = filled(rule.route, values), filled(json.dumps(rule.body), values)
        status, text = team.ask(caller, route, json.loads(body))
        assert caller in SIGHTED or "canary" not in text, caller
        if caller not in MEMBERS:
            ours = {*re.findall(rf"{OURS}[\w-]*", text), *team.ids.intersection(_ID.findall(text))}
            assert not [word for word in ours if word not in route + body], caller
        return status, text

    before = team.deeds()
    for caller in sorted((ANYONE | SIGNED_OUT) - rule.allowed):
        status, text = ask(caller)
        assert status == (401 if caller in SIGNED_OUT else rule.stranger if caller in STRANGER else 403), (caller, text)
    assert team.deeds() == before
    for number, caller in enumerate(sorted(rule.allowed)):
        if number and not rule.route.startswith("GET"):
            scene = rule.scene(team)
        status, text = ask(caller)
        assert rule.otherwise in text if rule.otherwise else status < 300, (caller, text)
        assert status != 403, (caller, text)


def test_guidance_from_anyone_but_the_driver_is_only_a_proposal(team):
    route = f"POST /agents/{running(team)['agent']}/guide"
    for caller in COMMENTERS - DRIVER:
        assert team.do(caller, route, text=OURS)["guidance"] == []


def test_a_driver_who_has_lost_sight_of_the_code_cannot_have_an_agent_act_on_it(team):
    scene, name = combined(team), f"{OURS}-editor"
    sight = f"/members/{name}/code/{team.place['project']}"
    team.do("operator", f"PUT {sight}")
    team.do("driver", f"PUT /works/{scene['work']}/driver", member=name)
    team.do("editor", f"PUT /works/{scene['work']}/driver", member=name)
    team.do("operator", f"DELETE {sight}")
    more = {"team": {"agents": [agent("b", "true", harness="scripted")]}}
    assert team.ask("editor", f"POST /works/{scene['work']}/agents", more)[0] == 403


def test_no_route_shows_code_to_a_member_who_may_not_see_it(team):
    script = _CANARY + "mkfifo $c-omitted; echo $c-error >&2; exit 1"
    failed = team.work(agent("a", script), until="failed")
    scenes = [failed, done(team), busy(team), conflict(team), approval(team), question(team), commented(team)]
    scenes.append(talked(team))
    reads = [rule.route for rule in RULES if rule.route.startswith("GET")]
    others = team.place | previewed(team) | checked(team) | draft(team) | attachment(team)
    routes = {filled(route, others | scene) for route in reads for scene in scenes}
    routes |= {f"GET /agents/{scenes[3]['work']}-integration{part}" for part in ("", "/transcript", "/report", "/diff")}

    def seen(caller):
        texts = [team.ask(caller, route)[1] for route in sorted(routes)]
        after = 0
        while page := team.do(caller, f"GET /events?after={after}"):
            texts.append(json.dumps(page))
            after = page[-1]["cursor"]
        return set(re.findall(r"canary-?([a-z]*)", "".join(texts)))

    kinds = {
        "line",
        "path",
        "output",
        "command",
        "question",
        "option",
        "omitted",
        "conflict",
        "error",
        "check",
        "attached",
    }
    assert seen("viewer-code") >= kinds
    assert seen("viewer") == seen("admin") == set()
