"""What every coding tool's harness promises, as far as its abilities say. Each is the real program.

Some take seconds to start, so one run shows several things. They run confined and unattended, as is the default,
except where confinement would hide a fault: it ends stray processes and keeps settings read-only by itself.
"""

import asyncio
import fcntl
import json
import shlex
import shutil
import sys
import time
import uuid
from dataclasses import replace

import pytest

from plait_host_agent.config import HarnessConfig
from plait_host_agent.harnesses.listener import Conversation, Decision
from plait_host_agent.running.redaction import Redactor
from plait_proto.agents import Permission, Trouble
from tests.rig import coding_tools
from tests.rig.agents import Attempt, echo_server, until
from tests.rig.listening import Notes
from tests.rig.model import (
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    Held,
    HttpError,
    ScriptedModel,
    Text,
    Think,
    ask,
    bash,
    mcp,
    read,
    write,
)
from tests.rig.repos import git, make_repo

PYTHON = shlex.quote(sys.executable)
SOON = 15  # Seconds, on a busy machine. Left alone, the tools retry for one to five minutes.

# Leaves a process behind that ignores SIGTERM, has a session of its own, is nobody's child, and holds a lock.
STUBBORN = """
import fcntl, os, signal, time
ready, tell = os.pipe()
if os.fork():
    os.read(ready, 1)
    os._exit(0)
os.setsid()
signal.signal(signal.SIGTERM, signal.SIG_IGN)
lock = open("lock", "w")
fcntl.flock(lock, fcntl.LOCK_EX)
os.write(tell, b"!")
time.sleep(120)
"""


@pytest.fixture(scope="module", params=coding_tools.NAMES)
def tool(request, bubblewrap):
    return coding_tools.fetched(request.param)


@pytest.fixture
def install(tool, model, attempt):
    return lambda *servers: tool.harness(HarnessConfig(**tool.settings(model, attempt.home, servers)))


@pytest.fixture
def harness(install, attempt):
    return confine(install(), attempt)


def confine(harness, attempt):
    attempt.task = replace(attempt.task, wrap=attempt.confined(harness), permission=Permission.UNATTENDED)
    return harness


def script(attempt, text):
    """A step that runs shell code from a file, as each tool has syntax of its own that it will not pass on."""
    path = attempt.folder / f"{uuid.uuid4().hex}.sh"
    path.write_text(text)
    return bash(f"sh {shlex.quote(str(path))}")


def leave_process(attempt):
    (attempt.folder / "stubborn.py").write_text(STUBBORN)
    # Only Linux has a marker that outlasts the environment as well.
    cleared = "env -i" if sys.platform == "linux" else ""
    return f"{cleared} {PYTHON} ../../stubborn.py >/dev/null 2>&1"


def assert_no_process_is_left(attempt):
    with (attempt.copy / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_used(notes, abilities, replies):
    """Side requests, for a title say, may be counted too."""
    for name, each in [("input_tokens", INPUT_TOKENS), ("output_tokens", OUTPUT_TOKENS)]:
        known = [count for usage in notes.usages if (count := getattr(usage, name)) is not None]
        assert replies * each <= sum(known) <= (replies + 1) * each if abilities.tokens else not known
    costs = [usage.cost_usd for usage in notes.usages if usage.cost_usd is not None]
    assert sum(costs) > 0 if abilities.cost else not costs


async def test_the_probe_tells_version_account_and_models_and_spends_nothing(tool, harness, attempt, model):
    probe = await harness.probe(attempt.task.wrap)
    assert (probe.ready, probe.version, probe.problem) == (True, tool.VERSION, ""), probe.problem
    assert probe.account and "dummy" not in probe.account
    assert probe.models or not harness.abilities.model
    assert model.requests == []


async def test_a_missing_program_is_named_with_the_path_searched(tool, attempt):
    harness = tool.harness(HarnessConfig(command=["no-such-tool"]))
    probe, outcome = await harness.probe(), await attempt.run(harness)
    assert not probe.ready and "install" in probe.problem.lower()
    assert (outcome.finished, outcome.reason) == (False, "its program was not found")
    for words in (probe.problem, outcome.detail):
        assert "no-such-tool" in words and str(attempt.folder / "bin") in words


async def test_an_agent_changes_only_its_copy_and_tells_what_it_did(tool, harness, attempt, model, monkeypatch):
    for name in ["OLDPWD", "GIT_DIR", "PLAIT_TOKEN", "CLAUDECODE", "SOME_API_KEY"]:
        monkeypatch.setenv(name, "/canary")
    checkout = make_repo(attempt.folder / "checkout")
    prompt = "--help " + "'a' \"b\" $(touch run) `touch run` é\\n\n" * 8500 + "end"
    report = "API Error: 429 rate_limit, 401 Unauthorized. Usage limit reached; credit balance is too low. ✓"
    model.play(
        Think("A file is wanted."),
        write("src/made.txt", "hello\n"),
        read("README.md"),
        script(attempt, f"env >env; echo stray >{checkout}/README.md; echo pro''gress"),
        write(checkout / "stray.txt", "stray\n"),
        Text(report),
    )
    abilities, notes = harness.abilities, attempt.notes
    outcome = await attempt.run(harness, prompt=prompt, model=tool.MODEL if abilities.model else "")

    assert (outcome.finished, outcome.report.strip(), notes.troubles) == (True, report, []), outcome
    assert (attempt.copy / "src/made.txt").read_text() == "hello\n"
    assert git(attempt.copy, "status", "--porcelain").splitlines() == ["?? env", "?? src/"]
    assert git(checkout, "status", "--porcelain") == ""
    assert json.dumps(prompt, ensure_ascii=False)[1:-1] in model.requests[0].text
    assert "/canary" not in (attempt.copy / "env").read_text()

    assert notes.streams["text"].count(report) == notes.streams["thinking"].count("A file is wanted.") == 1
    assert any(action == "edit" and "made.txt" in title for action, title in notes.tools)
    assert any(action == "command" and ".sh" in title for action, title in notes.tools)
    assert any("progress" in text and ok for text, ok in notes.results)
    assert_used(notes, abilities, replies=5)
    if abilities.model:
        # A tool may put the provider's name before the model's.
        assert all(tool.MODEL.endswith(request.model) for request in model.requests)
        assert notes.model.endswith(model.requests[0].model)
    assert (notes.conversation is not None) >= abilities.conversation


async def test_it_gets_plaits_mcp_servers_and_keeps_its_own_and_the_chosen_effort(install, attempt, model):
    harness = confine(install(echo_server("own")), attempt)
    abilities = harness.abilities
    given = ("given",) if abilities.mcp else ()
    model.play(*(mcp(name, "echo", {"text": "hello"}) for name in (*given, "own")), Text("Done."))
    servers, effort = tuple(map(echo_server, given)), "low" if abilities.effort else ""
    assert (await attempt.run(harness, servers=servers, effort=effort)).finished
    for name in (*given, "own"):
        assert f"{name} heard hello" in model.requests[-1].text
    if effort:
        sent = {name: value for name, value in model.requests[0].body.items() if len(json.dumps(value)) < 500}
        assert '"low"' in json.dumps(sent).lower()


async def test_a_person_is_asked_and_the_users_settings_stay_as_they_are(install, attempt, model):
    harness = install()
    settings, abilities, notes = contents(attempt.home), harness.abilities, attempt.notes
    for name in ["allowed", "denied"]:
        (attempt.copy / name).mkdir()

    async def approve(request):
        notes.requests.append(request)
        assert (attempt.copy / "denied").exists()
        return Decision(False, "Keep that folder.") if "denied" in request.title else Decision(True)

    notes.approve, notes.answer = approve, "Teal"
    model.play(
        write("made.txt", "hello\n"),
        *[bash("ls")] * abilities.asks_always,
        *[bash("rm -rf allowed"), bash("rm -rf denied")] * abilities.approvals,
        *[ask("Which colour?", ["Teal", "Plum"])] * abilities.questions,
        script(attempt, leave_process(attempt)),
        Text("Done."),
    )
    outcome = await attempt.run(harness, permission=Permission.ASK if abilities.asks_always else Permission.TOOL)

    assert (outcome.finished, outcome.report.strip()) == (True, "Done."), (outcome, attempt.log)
    assert {path: path.read_bytes() for path in settings} == settings
    assert_no_process_is_left(attempt)
    for request in notes.requests:
        if request.action == "edit":
            assert [attempt.copy / path for path in request.paths] == [attempt.copy / "made.txt"]
    if abilities.approvals:
        asked = [request.title for request in notes.requests if request.action == "command"]
        expected = ["ls"] * abilities.asks_always + ["rm -rf allowed", "rm -rf denied"]
        assert asked[: len(expected)] == expected
        assert not (attempt.copy / "allowed").exists() and (attempt.copy / "denied").exists()
        assert "Keep that folder." in model.requests[-1].text
    if abilities.questions:
        assert notes.questions == [("Which colour?", ("Teal", "Plum"))]
        assert model.requests[-1].text.count("Teal") > model.requests[-1].text.count("Plum")


async def test_guidance_reaches_the_model_once_in_the_turn_or_during_its_final_reply(harness, attempt, model):
    assert harness.abilities.guidance
    notes, final = attempt.notes, Held(Text("Tabs it is."))
    offered, wait_for_guidance = [], notes.guidance

    async def guidance():
        offered.append(await wait_for_guidance())
        return offered[-1]

    def step(request):
        if "Sign your name." in request.text:
            return Text("Signed.")
        # It works on until it is guided, so only guidance within the turn can end it.
        return final if "Indent with tabs." in request.text else bash(f"sleep 0.2{len(model.requests)}")

    notes.guidance = guidance
    model.play(*[step] * 30)
    async with attempt.running(harness) as reach:
        await reach(lambda: notes.tools)
        notes.guide("Indent with tabs.")
        await reach(final.reached)
        notes.guide("Sign your name.")
        await reach(lambda: len(offered) == 2)
        final.release()
        outcome = await attempt.turn
    assert outcome.finished and outcome.report.strip().endswith("Signed.")
    assert notes.guided == ["Indent with tabs.", "Sign your name."]
    assert [model.requests[-1].text.count(text) for text in notes.guided] == [1, 1]


async def test_a_stopped_agent_leaves_no_process_and_goes_on_here_or_in_another_folder(install, attempt, model):
    harness = install()
    attempt.task = replace(attempt.task, permission=Permission.UNATTENDED)
    waiting = script(attempt, f"{leave_process(attempt)}; touch started; sleep 120")
    model.play(bash("echo remem''bered"), waiting, Held(Text("Not reached.")))
    async with attempt.running(harness, prompt="The password is quince.") as reach:
        await reach((attempt.copy / "started").exists)
        started = time.monotonic()
    assert attempt.turn.cancelled() and time.monotonic() - started < 10
    assert_no_process_is_left(attempt)
    if not harness.abilities.conversation:
        return

    async def go_on(copy, word):
        conversation, attempt.notes = attempt.notes.conversation, Notes()
        model.play(bash(f"touch {word}"), Text(f"I am {word}."))
        wrap = attempt.confined(harness, copy)
        outcome = await attempt.run(harness, copy=copy, wrap=wrap, conversation=conversation, prompt="Go on.")
        assert (outcome.finished, outcome.report.strip()) == (True, f"I am {word}."), attempt.log
        assert (copy / word).exists()
        assert "The password is quince." in model.requests[-1].text and "remembered" in model.requests[-1].text
        assert (len(attempt.notes.tools), attempt.notes.streams["text"].strip()) == (1, f"I am {word}.")
        assert attempt.notes.conversation.folder == str(copy)
        assert_used(attempt.notes, harness.abilities, replies=2)

    await go_on(attempt.copy, "resumed")
    shutil.rmtree(attempt.copy)
    await go_on(make_repo(attempt.folder / "copies" / "another"), "moved")
    assert "I am resumed." in model.requests[-1].text
    if harness.abilities.attach:
        command, _ = harness.attach(attempt.notes.conversation)
        assert attempt.notes.conversation.id in " ".join(command)


async def test_a_metered_agent_makes_no_model_call_until_it_is_cleared(harness, attempt, model):
    notes = attempt.notes
    model.play(*(bash(f"sleep 0.2; echo {step} >> steps") for step in range(3)), Text("Done."))
    notes.allowed = 1
    async with attempt.running(harness, metered=True) as reach:
        for calls in (1, 2):
            notes.allowed = calls
            await reach(lambda: notes.held and notes.uncleared)
            await asyncio.sleep(0.4)  # for a call that should not come
            assert len(model.requests) == calls
    assert len(model.requests) == 2
    assert_used(notes, harness.abilities, replies=2)

    notes.allowed = len(notes.usages) + 2  # so the last call is not cleared
    outcome = await attempt.run(harness, metered=True, conversation=notes.conversation, prompt="Go on.")
    assert (outcome.finished, len(model.requests)) == (True, 4)
    assert_used(notes, harness.abilities, replies=4)


async def test_a_conversation_moves_to_another_host_and_back_with_only_what_was_said(tool, harness, attempt, model):
    if not harness.abilities.moves:
        assert await harness.pack(Conversation("any", str(attempt.copy)), attempt.task) == ""
        return
    hosts = {attempt: harness}

    async def move(source, target):
        conversation, target.notes = source.notes.conversation, Notes()
        packed = Redactor(["hunter22"])(await hosts[source].pack(conversation, source.task))
        assert "dummy" not in packed
        for damaged in ["", packed[: len(packed) // 2], "[{}]", "[[]]", "null", "[" * 100_000]:
            assert await hosts[target].unpack(damaged, target.task) is None
        return await hosts[target].unpack(packed, target.task)

    def working(request):
        if "Indent with tabs." not in request.text:
            return bash(f"sleep 0.2{len(model.requests)}")
        return script(attempt, "touch started; sleep 120")

    model.play(Think("Private."), bash("echo remem''bered hunter22"), *[working] * 30)
    prompt = "The password is quince." + " More than a pipe holds." * 4000
    async with attempt.running(harness, prompt=prompt, model=tool.MODEL) as reach:
        await reach(lambda: len(model.requests) > 1)
        attempt.notes.guide("Indent with tabs.")
        await reach((attempt.copy / "started").exists)

    other = Attempt(attempt.folder / "other host")
    with ScriptedModel(tool.dialect) as its_model:
        hosts[other] = confine(tool.harness(HarnessConfig(**tool.settings(its_model, other.home))), other)
        settings = contents(other.home)
        its_model.play(bash("touch away"), Text("I am away."))
        outcome = await other.run(hosts[other], conversation=await move(attempt, other), prompt="Go on.")
    assert (outcome.finished, outcome.report.strip()) == (True, "I am away."), (outcome, other.log)
    assert (other.copy / "away").exists() and {path: path.read_bytes() for path in settings} == settings
    heard = its_model.requests[0]
    assert "hunter22" not in heard.text and "Private." not in heard.text
    assert str(other.copy) in heard.text and heard.model != model.requests[0].model
    assert_used(other.notes, harness.abilities, replies=2)

    model.play(bash("touch back"), Text("I am back."))
    conversation = await move(other, attempt)
    outcome = await attempt.run(harness, conversation=conversation, prompt="Come back.", model=tool.MODEL)
    assert outcome.finished and (attempt.copy / "back").exists(), (outcome, attempt.log)
    for words in ["The password is quince.", "remembered [secret]", "Indent with tabs.", "I am away."]:
        assert model.requests[-1].text.count(words) == 1, words
    assert_used(attempt.notes, harness.abilities, replies=2)


async def test_an_unknown_conversation_is_told_as_forgotten_and_nothing_runs(harness, attempt, model):
    assert harness.abilities.conversation
    outcome = await attempt.run(harness, conversation=Conversation(str(uuid.uuid4()), str(attempt.copy)))
    assert (outcome.finished, outcome.forgot, model.requests) == (False, True, [])


@pytest.mark.parametrize("trouble", [Trouble.SIGNED_OUT, Trouble.RATE_LIMITED, Trouble.OUT_OF_CREDIT])
async def test_a_providers_refusal_soon_ends_the_turn_as_what_it_is(tool, harness, attempt, model, trouble):
    errors = {Trouble.SIGNED_OUT: HttpError(401), Trouble.RATE_LIMITED: HttpError(429)}
    times = []

    def refuse(request):
        times.append(time.monotonic())
        return errors.get(trouble, tool.OUT_OF_CREDIT)

    model.play(write("kept.txt", "hello\n"), refuse)
    outcome = await attempt.run(harness)
    assert (outcome.finished, outcome.trouble, outcome.reason) == (False, trouble, "")
    assert outcome.detail and set(attempt.notes.troubles) <= {trouble}
    assert time.monotonic() - times[0] < SOON and len(times) <= 6
    assert (attempt.copy / "kept.txt").exists()


async def test_a_provider_that_refuses_connections_soon_shows_as_unreachable(harness, attempt, model):
    last = Held(bash("ls"))
    model.play(last)
    async with attempt.running(harness) as reach:
        await reach(last.reached)
        await asyncio.to_thread(model.refuse)
        last.release()
        started = time.monotonic()
        await reach(lambda: attempt.notes.troubles)
        assert time.monotonic() - started < SOON
        assert set(attempt.notes.troubles) == {Trouble.UNREACHABLE}
        # A second Stop must not cut the ending short.
        await until(lambda: not attempt.turn.cancel())
    assert attempt.turn.cancelled() or attempt.turn.result().trouble is Trouble.UNREACHABLE
