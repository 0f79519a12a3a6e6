"""Agents here are scripted: shell commands, or real tools on a scripted model."""

import json
import re

import pytest

from tests.rig.machines import SCRIPTED, agent, named
from tests.rig.model import Text, bash
from tests.rig.repos import git

# Each runs the message's code block, with its prompt in $p.
_SPEAKER = ["sh", "-c", """p=$(cat); eval "$(sed -n '/^```/,$p' "$PLAIT_BRIEF_FILE" | grep -v '^```')" """]
CONFIG = SCRIPTED + "".join(f"[harnesses.{name}]\ncommand = {json.dumps(_SPEAKER)}\n" for name in ("ann", "bob"))


@pytest.fixture
def alpha(alpha):
    alpha.configure(CONFIG)
    yield alpha
    alpha.configure(SCRIPTED)


def ask(machine, to, script, *flags, **options):
    return machine.json("ask", f"{to}\n```\n{script}\n```", *flags, **options)


def texts(work):
    return {answer["agent"]: answer["text"].strip() for answer in work["answers"]}


def test_a_round_hears_earlier_answers_but_none_of_its_own_nor_a_dropped_one(alpha):
    heard = 'echo "$p" | grep "^said" | tr "\\n" " "'
    works = alpha.json("works")
    for refused in (("ask", "@typo hi"), ("room", "add", "typo"), ("room", "route", "fan_out", "typo")):
        assert "@typo" in alpha(*refused, expect=2).stderr
    assert alpha.json("works") == works
    first = ask(alpha, "@ann @Bob", f"echo said-$PLAIT_AGENT-$PLAIT_ATTEMPT; {heard}; touch stray")
    assert texts(first) == {"ann": "said-ann-1", "bob": "said-bob-1"}
    assert first["result"]["files"] == 0
    alpha("start", "ann", "--fresh")
    alpha("wait")
    alpha("choose", "ann", "--attempt", "1")
    assert texts(ask(alpha, "@all", f"echo heard $({heard})")) == dict.fromkeys(
        ("ann", "bob"), "heard said-ann-1 said-bob-1"
    )

    alpha("room", "drop", first["answers"][1]["id"])

    git(alpha.cwd, "mv", "app.txt", "moved.txt")
    git(alpha.cwd, "commit", "-qm", "Move on")
    last = ask(alpha, "Nobody is named.", f"test -e moved.txt && {heard}")
    assert (texts(last), named(last, "ann")["routed"]) == (
        {"ann": "said-ann-1"},
        "nobody was named, and it answered last",
    )
    assert "@ann" in alpha("ask", "@an hello", expect=2).stderr
    assert "said-ann-1" in alpha.api.get(f"/api/drafts/{alpha.json('room', 'draft')['id']}")["request"]


def test_two_edits_of_one_line_overwrite_nothing_and_versions_can_be_restored(alpha, beta):
    ask(alpha, "@ann", "echo first > page.html", "--edit")

    work = ask(alpha, "@ann @bob", "echo $PLAIT_AGENT > page.html", "--edit", expect=3)

    assert work["result"]["conflict"]["paths"] == ["page.html"]
    assert alpha("room", "files", "page.html").stdout == "first\n"
    assert "plait resolve" in alpha("ask", "@ann go on", expect=1).stderr
    alpha("resolve", "--skip", "ann")
    assert "-first\n+bob\n" in alpha("room", "diff", "1").stdout
    alpha("room", "restore", "1")
    work = ask(alpha, "@bob", "echo more >> page.html", "--edit")
    assert (work["version"], alpha.files(work)["page.html"]) == (4, "first\nmore")
    alpha("apply")
    assert (alpha.cwd / "page.html").read_text() == "first\nmore\n"


def test_rivals_in_a_split_are_judged_blind_and_only_the_chosen_one_is_built_on(alpha):
    ranking = json.dumps(["sh", "-c", """cat >/dev/null; echo '{"order": ["B", "A"], "reasons": "Shorter."}'"""])
    alpha.configure(f"{CONFIG}[harnesses.judge]\ncommand = {ranking}\n")
    task = "```\necho $PLAIT_AGENT | tr a-z n-za-m > app.txt; echo I am $PLAIT_AGENT\n```"
    team = alpha.folder / "rivals.toml"
    team.write_text(
        f'[[agents]]\nname = "api"\nresponsibility = "implement"\nbrief = {json.dumps(task)}\n'
        'rivals = [{harness = "ann"}, {harness = "bob"}]\n'
        + alpha.team_file([agent("copy", "cp app.txt copy", ["api"], harness="scripted")]).read_text()
    )

    work = alpha.json("run", "Do it", "--team", team, "--yes", expect=3)

    assert (work["warnings"], named(work, "copy")["status"]) == ([], "waiting")
    (contest,) = alpha.json("judge", "--harness", "judge")["contests"]
    assert contest["ranking"] == [contest["letters"]["B"], contest["letters"]["A"]]
    assert not re.search(r"\b(ann|bob)\b", alpha("report", "judge", "--prompt").stdout)
    assert re.search(r"I am api-ann +I am api-bob", alpha("compare").stdout)
    work = alpha.json("choose", "api-bob")
    assert (alpha.files(work)["copy"], work["result"]["combined"]) == ("ncv-obo", ["api-bob", "copy"])
    work = alpha.json("merge", "--harness", "ann")
    assert (alpha.files(work)["copy"], work["result"]["combined"]) == ("zretr", ["merge", "copy"])


def test_real_tools_propose_critique_and_relay_one_page_with_no_repository(equip):
    def script(prompt):
        name, message = re.search(r"You are (\w+), one", prompt)[1], prompt.rpartition("# The message to answer")[2]
        if "Improve" in message:
            return [
                bash(f'echo "<p>{name} after $(cat index.html 2>/dev/null | wc -l)</p>" >> index.html'),
                Text("Done."),
            ]
        return [Text(f"Idea of {name}, who heard {len(re.findall('Idea of', prompt))}.")]

    alpha, _ = equip("claude", "codex", script=script)
    alpha.home.config.write_text(alpha.home.config.read_text().replace(SCRIPTED, ""))
    alpha.cwd = alpha.folder

    assert texts(alpha.json("ask", "@all Propose.")) == {
        name: f"Idea of {name}, who heard 0." for name in ("claude", "codex")
    }
    assert texts(alpha.json("ask", "@codex Criticise.")) == {"codex": "Idea of codex, who heard 2."}
    alpha("room", "add", "editor", "--harness", "claude")
    assert texts(alpha.json("ask", "@editor Sum up.")) == {"editor": "Idea of editor, who heard 3."}
    for name in ("claude", "codex", "editor"):
        alpha("ask", f"@{name} Improve the page.", "--edit")

    assert (
        alpha("room", "files", "index.html").stdout
        == "<p>claude after 0</p>\n<p>codex after 1</p>\n<p>editor after 2</p>\n"
    )
    assert [each["by"] for each in alpha.json("room", "versions")] == [[], ["claude"], ["codex"], ["editor"]]


def test_evidence_of_a_room_with_no_repository_is_rebuilt_anywhere(alpha):
    checkout, alpha.cwd = alpha.cwd, alpha.folder
    work = ask(alpha, "@ann", "echo first > page.html", "--edit", "--room", "page")
    alpha("evidence", work["id"], "-o", path := alpha.folder / "room.evidence")
    for folder in (alpha.folder, checkout):
        assert alpha.json("evidence", "--verify", path, cwd=folder)["rebuilding"] == "rebuilt"
