"""Each makes real objects on which a request would succeed, and gives their ids."""

import json
from functools import cache
from pathlib import Path

from tests.rig.machines import agent, named
from tests.web.rights.team import CANARY, OURS


def anything(team):
    return {}


def running(team):
    return team.work(agent("a", CANARY + "echo $c-live; sleep 600"), until="running")


def queued(team):
    scene = team.work(agent("a", "sleep 600"), agent("b", "true", ["a"]), until="running")
    return scene | {"agent": named(team.do("driver", f"GET /works/{scene['work']}"), "b")["id"]}


def handed_over(team):
    team.do("driver", "PUT /works/{work}/driver".format(**(scene := queued(team))), member=f"{OURS}-editor-code")
    team.do("editor-code", f"PUT /works/{scene['work']}/driver", member=f"{OURS}-editor-code")
    return scene


def combined(team):
    return team.work(agent("a", CANARY + "echo $c-line > $c-path; echo $c-output"), until="combined")


def conflict(team):
    scene = team.work(*(agent(name, CANARY + f"echo {name} > $c-conflict") for name in "ab"), until="conflict")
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
    file = {"checks": [CANARY + "echo $c-check; ! ls $c-path"]}
    scene = team.work(agent("a", CANARY + "touch $c-path"), until="failed", project_file=file)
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
    return team.work(agent("a", "true"), until="combined", project_file={"preview": CANARY + "echo $c; sleep 600"})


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
    return team.work(agent("a", CANARY + "echo $c-line > $c-path", rivals=rivals), until="needs_input")


def room(team, script=CANARY + "echo $c-line | tee $c-path"):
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
