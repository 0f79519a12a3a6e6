"""Every route against every kind of caller. A route that is not in RULES fails: give it a line there."""

import json
import re
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass

import httpx2
import pytest

from tests.rig.machines import agent
from tests.web.rights.scenes import (
    accepted,
    anything,
    applied,
    approval,
    attachment,
    busy,
    by_hand,
    check_failed,
    checked,
    combined,
    commented,
    conflict,
    done,
    draft,
    handed_over,
    member,
    not_previewed,
    offered,
    opened,
    paused,
    persona,
    planned,
    preset,
    previewed,
    proposal,
    proposed,
    question,
    queued,
    resumed,
    rivalled,
    room,
    running,
    spare_host,
    suggested,
    talked,
    token,
    webhook,
)
from tests.web.rights.team import (
    ADMINS,
    ANYONE,
    CANARY,
    COMMENTERS,
    CONFIG,
    DRIVER,
    EDITORS,
    ID,
    MEMBERS,
    OURS,
    OWNER,
    SIGHTED,
    SIGNED_OUT,
    STRANGER,
    Team,
)


@pytest.fixture(scope="module")
def team(make_machine, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rights")
    with ExitStack() as stack:
        machines = [stack.enter_context(closing(make_machine(folder / name, CONFIG))) for name in ("a", "b", "c")]
        stack.enter_context(machines[0].serving())
        client = stack.enter_context(httpx2.Client(base_url=machines[0].api.url, trust_env=False, timeout=60))
        yield Team(client, *machines)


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
            ours = {*re.findall(rf"{OURS}[\w-]*", text), *team.ids.intersection(ID.findall(text))}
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
    script = CANARY + "mkfifo $c-omitted; echo $c-error >&2; exit 1"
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

    kinds = "line path output command question option omitted conflict error check attached"
    assert seen("viewer-code") >= set(kinds.split())
    assert seen("viewer") == seen("admin") == set()
