"""Limits, verifiers, rivals and rooms, on simulated hosts."""

import json
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plait_coordinator.rules.model.fleet import Harness
from plait_coordinator.rules.model.limits import Budget, Policy, Routing
from plait_coordinator.rules.model.planning import Supervision
from plait_coordinator.rules.model.room import Message, Room
from plait_coordinator.rules.model.split import Choice
from plait_coordinator.rules.people import commands, steering
from plait_coordinator.rules.people.staffing import Defaults
from plait_coordinator.rules.rounds import bounds, history, rivals, rooms, supervising
from plait_coordinator.rules.rounds.mentions import mentions
from plait_coordinator.rules.shown.attention import attention
from plait_integration.comparing.patterns import matching
from plait_integration.store import Store
from plait_proto import answers
from plait_proto.errors import PlaitError
from plait_proto.v1 import host_pb2 as pb
from tests.rig.simulation import Simulation, spec

TOOLS = [Harness(name=name, ready=name != "out", abilities=["conversation", "model"]) for name in ("out", "one", "two")]


def limited(*agents, **budget):
    sim = Simulation()
    sim.work.budget = Budget.model_validate(budget)
    sim.command(commands.add_agents, agents, Defaults(), sim.fleet)
    return sim.settle()


def waits(sim):
    return [(entry.kind, entry.reason) for entry in attention(sim.view, sim.now)]


def part(name, *after, **more):
    return {"name": name, "responsibility": "implement", "brief": "x", "after": after, **more}


@pytest.mark.parametrize(
    ("agents", "fault"),
    [
        ([part("a", "b"), part("b", "a")], "cycle"),
        ([part(f"a{n}") for n in range(9)], "at most 8"),
        ([part("a")], "agents: give at least 2, not 1"),
        ([part("a"), part("A")], "clash"),
        *(([part("a"), part("b", allowed_paths=[p])], "outside") for p in ("../x", "/etc", "a/../..", "~/x", "C:\\x")),
        *(([part("a"), part("b", **{key: "x"})], "unknown key") for key in ("command", "permission", "limits", "host")),
    ],
)
def test_a_plan_that_is_not_a_safe_split_is_refused_with_its_fault(agents, fault):
    with pytest.raises(PlaitError, match=fault):
        answers.take(pb.Duty(kind="plan"), json.dumps({"agents": agents}))


@pytest.mark.parametrize(
    "form", ["{}", "\ufeff{}\r\n", "So:\r\n```JSON\r\n{}\r\n```\r\nDone.", "```\nls\n```\n```json\n{}\n```"]
)
def test_a_plan_is_found_however_it_is_dressed(form):
    data = json.dumps({"Agents": [part("a", allowed_paths=["./src/", ".github/"]), part("b", "A")]})
    assert "After: a" in answers.take(pb.Duty(kind="plan"), form.format(data))[1]


@given(st.sampled_from(["spec", "plan", "verify", "judge"]), st.text('{}[]":,`agents \n1'))
def test_no_report_does_more_than_get_refused(kind, report):
    with pytest.raises(PlaitError):
        answers.take(pb.Duty(kind=kind), report)


@pytest.mark.parametrize(("met", "checks_fail"), [(False, False), (True, True)])
def test_a_verifier_cannot_accept_against_its_own_findings_or_a_broken_check(met, checks_fail):
    said = json.dumps({"criteria": [{"met": met, "evidence": "x"}], "decision": "accept"})
    with pytest.raises(PlaitError, match="It accepts, although"):
        answers.take(pb.Duty(kind="verify", criteria=["c"], checks_fail=checks_fail), said)


def test_bounds_that_share_a_file_by_gits_own_rules_are_pointed_out(tmp_path):
    store = Store.open(tmp_path)
    paths = [f"{folder}{name}".encode() for folder in ("", "a/", "a/b/", "c/") for name in ("x.py", "x.md", "t_x.py")]
    patterns = ["a/b/", "/a/", "/c", "*.py", "*.md", "a/*.py", "a/**/t_*", "/x.md", "c/x.md", "**/b/x.py", "a/**"]
    files = {pattern: matching(store, [pattern], paths) for pattern in patterns}

    def overlap(one, other, *after):
        return bool(list(bounds.overlaps([spec("p", allowed_paths=[one]), spec("q", *after, allowed_paths=[other])])))

    assert all(overlap(one, other) for one in patterns for other in patterns if set(files[one]) & set(files[other]))
    assert not any([overlap("/a/", "/c"), overlap("*.py", "*.md"), overlap("a/*.py", "a/b/"), overlap("a", "a", "p")])


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("@Ann, and (@bob-2): @ann. **@all**", ["ann", "bob-2", "all"]),
        ("Write to ann@example.com or see https://example.com/@bob", []),
        ("@ann look:\r\n```py\r\n@cache\r\ndef f(): ...\r\n```\r\nand `@property`, \\@bob", ["ann"]),
        ("Text\n\n    @dataclass\n    class A: ...\n\n~~~\n@x", []),
        ("Use @types/node with @app.route and @retry(3)", []),
    ],
)
def test_only_an_at_sign_in_prose_is_a_mention(text, named):
    assert mentions(text) == named


def test_a_shared_budget_pauses_everyone_and_raising_it_lets_them_go_on():
    sim = limited(spec("a", host="alpha"), spec("b", host="beta"), spec("c", "a"), work={"tokens": 100})
    sim.progress("a", usage={"input_tokens": 60}, calls=1)
    assert (sim.order("a").metered, sim.order("a").cleared, sim.order("a").pause) == (True, 1, False)

    sim.progress("b", usage={"output_tokens": 40}, calls=1)

    assert [(sim.order(name).pause, sim.order(name).cleared) for name in "ab"] == [(True, 0)] * 2
    sim.progress("a", usage={"input_tokens": 60}, calls=1, steer=1)
    sim.progress("b", usage={"output_tokens": 40}, calls=1, steer=1)
    assert (sim.view.status, waits(sim)) == ("paused", [("budget", "the work has reached its limit of 100 tokens")])
    with pytest.raises(PlaitError, match="limit of 100"):
        steering.resume(sim.work, "a")
    sim.command(steering.pause, "b")
    sim.work.budget.work.tokens = 200
    sim.advance()
    assert [sim.order(name).pause for name in "ab"] == [False, True]


def test_a_cost_that_was_not_reported_is_not_taken_for_zero():
    sim = limited(spec("a"), spec("b", "a"), work={"cost_usd": 5}).end("a")
    assert "did not report its cost" in sim.agent("b").reason
    sim.work.budget.work.tokens = 1000
    sim.advance()
    assert sim.agent("b").status == "starting"


def test_a_deadline_pauses_and_a_limit_on_attempts_only_keeps_others_from_starting():
    sim = limited(spec("a"), spec("b"), agent={"minutes": 10}, work={"attempts": 1})
    assert [sim.agent(name).status for name in "ab"] == ["running", "waiting"]
    assert sim.work.deadline == sim.now + timedelta(minutes=10)
    sim.now = sim.work.deadline
    sim.advance()
    assert sim.order("a").pause
    assert [each.measure for each in sim.work.reached] == ["minutes", "attempts"]


def test_a_projects_limit_holds_against_a_works_own_until_the_month_is_over():
    sim = limited(spec("a"), work={"tokens": 10**6})
    sim.work.terms.policy = Policy(project={"tokens": 50})
    sim.progress("a", usage={"input_tokens": 50})
    assert (sim.work.terms.spent.tokens, sim.order("a").pause) == (50, True)
    sim.now = sim.work.deadline
    sim.advance()
    assert (sim.now.month, sim.work.terms.spent.tokens, sim.order("a").pause) == (2, 0, False)


def test_a_policy_refuses_what_it_does_not_allow_and_routes_what_names_nobody():
    sim = Simulation(alpha={"harnesses": TOOLS}, beta={"harnesses": TOOLS})
    rule = Routing(how="fallback", agents=["out", "one", "two"])
    sim.work.terms.policy = Policy(harnesses=["o*", "two"], hosts=["beta"], routing=rule)
    for wrong in (spec("a", host="alpha"), spec("a", harness="tool")):
        with pytest.raises(PlaitError, match="policy allows only"):
            commands.add_agents(sim.work, [wrong], Defaults(), sim.fleet)

    sim.command(commands.add_agents, [spec("a")], Defaults(), sim.fleet)

    assert (sim.agent("a").host, sim.agent("a").routed) == (
        "beta",
        "out is not ready, and one is next in the fallback order",
    )
    sim.settle().progress("a", trouble="rate_limited", resumes_in=600)
    assert (sim.settle().agent("a").harness, sim.agent("a").attempt) == ("two", 2)
    assert sim.agent("a").routed.startswith("one has reached a usage limit")


def supervised(*agents, **options):
    sim = Simulation(**options)
    sim.work.supervision = Supervision()
    sim.command(supervising.staff, agents, Defaults(), sim.fleet)
    return sim


def test_a_verifier_waits_for_the_checks_and_the_next_iteration_starts_from_the_result():
    sim = supervised(spec("a"), spec("b", "a"), spec("c"), file={"checks": ["test"]})
    sim.fails = lambda _, commit: "c1" in commit
    sim.end("a").end("b").end("c")
    assert sim.started[-1].duty.checks_fail
    result = sim.view.result.commit

    sim.end("verifier", conclusion={"decision": "iterate", "met": [False], "picks": ["c", "stranger"]})

    assert [(a.name, a.status) for a in sim.view.agents[:3]] == [
        ("round-1", "finished"),
        ("c", "running"),
        ("verifier", "waiting"),
    ]
    assert (sim.started[-1].start, sim.view.supervision.iteration) == (result, 2)
    sim.end("c").end("verifier", conclusion={"decision": "iterate", "met": [False]})
    assert [(a.name, a.after) for a in sim.view.agents[1:4]] == [
        ("a", ["round-2"]),
        ("b", ["round-2", "a"]),
        ("c", ["round-2"]),
    ]


def test_a_verdict_lasts_only_as_long_as_its_result_and_a_call_for_a_person_starts_nothing():
    sim = supervised(spec("a")).end("a").end("verifier", conclusion={"decision": "accept", "met": [True]})
    assert (sim.view.status, waits(sim)) == ("combined", [("review", "its verifier has accepted it")])
    sim.command(commands.add_agents, [spec("late")], Defaults(), sim.fleet)
    assert sim.view.supervision.decision is None

    sim.end("late").end("verifier", conclusion={"decision": "person", "met": [False]})

    assert (sim.view.status, sim.agent("verifier").attempt, len(sim.work.rounds)) == ("changes_requested", 2, 1)


def test_rivals_are_watched_as_one_task_and_not_combined_until_one_is_chosen():
    sim = Simulation(spec("a", rivals=[{"model": "x"}, {"model": "y"}, {"model": "y"}]), spec("b", "a"))
    sim.end("a-x").end("a-y").end("a-y-2", finished=False)
    assert {each.name: each.contest for each in sim.watch().subjects} == {"a-x": "a", "a-y": "a", "a-y-2": "a", "b": ""}
    assert (sim.view.status, sim.work.round.combinations) == ("needs_input", [])

    sim.command(rivals.choose, "a-y", sim.now)

    assert sim.end("b").view.result.commit == "a-y1+b1"


def test_a_writer_that_waits_for_a_rival_builds_on_whichever_is_chosen():
    sim = Simulation(spec("a", rivals=[{"model": "x"}, {"model": "y"}]), spec("b")).end("a-x").end("a-y").end("b")
    assert [each.agents for each in sim.compared(("would_conflict", ["a-x", "b"], 1)).view.warnings] == [["a-x", "b"]]
    with pytest.raises(PlaitError, match="cannot wait for a rival"):
        commands.defer(sim.work, "a-x", "a-y", sim.now)
    sim.command(commands.defer, "b", "a-x", sim.now)

    sim.command(rivals.choose, "a-y", sim.now)

    assert (sim.view.warnings, sim.settle().started[-1].start) == ([], "a-y1")


def room():
    sim = Simulation(alpha={"harnesses": TOOLS}, beta={"harnesses": TOOLS})
    sim.work.room = Room(name="r")

    def ask(text, at="base", **more):
        """`at` is the checkout's commit."""
        head = pb.Head(commit=at, project_file="{}", item={"id": at, "commit": at} if at != sim.work.base else None)
        message, checkout = Message(text=text, **more), rooms.Checkout("alpha", head)
        sim.command(rooms.ask, message, mentions(text), [], Defaults(), "ann", sim.fleet, sim.now, checkout)
        return sim.settle()

    return sim, ask


def test_a_room_follows_the_checkout_only_while_it_has_no_changes_that_the_checkout_lacks():
    sim, ask = room()

    def start(at, text="@one", **more):
        return ask(text, at, **more).end("one").started[-1].start

    assert [start("base"), start("monday"), start("monday")] == ["base", "monday", "monday"]
    assert start("tuesday", "@one: Cache it for @one", edit=True) == "tuesday"
    assert (start("friday"), sim.work.request) == ("tuesday+one1", "Cache it for @one")
    assert sim.watch().subjects[0].start == "tuesday"
    sim.work.applied_to = sim.work.state_of_writers
    assert start("friday") == "friday"
    assert [each.item.commit for each in rooms.versions(sim.work)] == ["base", "monday", "tuesday+one1", "friday"]


def test_updating_a_room_keeps_its_versions_and_has_nobody_answer_again():
    sim, ask = room()
    ask("@one", "monday", edit=True).end("one")
    before, newer = rooms.versions(sim.work), pb.NewerBase(target="main", item={"id": "u", "commit": "friday"})

    sim.command(rooms.update, newer, sim.fleet["alpha"], "ann", sim.now)

    assert (rooms.versions(sim.settle().work)[:-1], len(sim.started), sim.work.base) == (before, 1, "friday")


def test_a_dropped_rival_is_not_judged_and_later_rounds_are_told_whom_the_judge_meant():
    sim, ask = room()
    sim.command(rooms.seat, "three", Choice(harness="one"), Defaults(), sim.fleet)
    ask("@one @two @three", rivals=True).end("one").end("two").end("three")
    sim.command(rooms.drop, sim.agent("two").id, True, sim.now)

    sim.command(rivals.judge, rooms.RIVALS, Defaults(), sim.fleet)

    sim.end("judge", conclusion={"picks": ["A", "B"]})
    heading = ask("@one").started[-1].history[-1].heading
    assert heading in ("Round 1: judge (A is one, B is three)", "Round 1: judge (A is three, B is one)")


def test_a_rooms_fallback_passes_over_whoever_is_gone_or_forbidden():
    sim, ask = room()
    sim.work.terms.policy = Policy(harnesses=["two"], routing=Routing(how="fallback", agents=["gone", "one", "Two"]))
    assert [agent.name for agent in ask("Hello").work.round.agents] == ["two"]


def test_a_teammates_message_hides_no_settings_from_the_driver():
    sim, _ = room()
    with pytest.raises(PlaitError, match="can set: instructions"):
        rooms.suggest_round(sim.work, Message(text="Hello", settings={"instructions": "x"}), "bob", sim.now)


def test_a_long_history_is_cut_from_its_start_and_says_so():
    sim, ask = room()
    for _ in range(12):
        ask("@one more").end("one", size=10**6)
    ask("@one @two")
    one, two = (launch.history for launch in sim.started[-2:])
    assert (sim.view.round.since, one[0].heading) == (4, "[3 rounds left out here, to keep this short]")
    assert (one, len(sim.work.round.heard)) == (two, history.MAX_BYTES // history.MAX_PASSAGE)


@settings(max_examples=12)
@given(st.lists(st.sampled_from(["talk", "edit", "fail", "restore", "drop"]), max_size=8), st.randoms())
def test_whatever_happens_in_a_room_the_next_round_starts_from_its_latest_version(steps, random):
    sim, ask = room()
    sim.git.checkpoint = lambda launch, _: f"{launch.agent}{len(sim.started)}"
    for step in [*steps, "talk"]:
        before = rooms.versions(sim.work)
        if step == "restore":
            sim.command(rooms.restore, (chosen := random.choice(before)).number, "ann", sim.now)
            assert rooms.version(sim.settle().work, None).item.commit == chosen.item.commit
            continue
        ask("@one @two", edit=step != "talk")
        assert {launch.start for launch in sim.started[-2:]} == {before[-1].item.commit}
        sim.end("one").end("two", finished=step != "fail")
        if step == "fail":
            with pytest.raises(PlaitError, match="two has not finished"):
                ask("@one")
        if step in ("fail", "drop"):
            sim.command(rooms.drop, sim.agent("two").id, True, sim.now)
        after = rooms.versions(sim.settle().work)
        assert (after[: len(before)], len(after)) == (before, len(before) + (step != "talk"))


@pytest.mark.parametrize("failed", [True, False])
def test_a_judge_that_has_not_finished_is_left_out_by_a_choice(failed):
    sim = Simulation(spec("a", rivals=[{"model": "x"}, {"model": "y"}])).end("a-x").end("a-y")
    sim.command(rivals.judge, "a", Defaults(), sim.fleet)
    sim.end("judge", finished=False) if failed else sim.settle()

    sim.command(rivals.choose, "a-y", sim.now)

    assert (sim.settle().view.status, sim.view.review.objections, sim.view.review.unready) == ("combined", [], [])
    sim.command(commands.start_again, "judge", False, sim.now)
    assert sim.settle().agent("judge").status == "running"


def test_an_agent_can_be_added_after_a_step_that_has_rivals():
    sim = Simulation(spec("api", rivals=[{"model": "x"}, {"model": "y"}]))
    sim.command(commands.add_agents, [spec("docs", "API", "api-x")], Defaults(), sim.fleet)
    assert sim.agent("docs").after == ["api-x", "api-y"]


def test_fan_out_is_taken_in_both_spellings():
    assert {Routing(how=how, agents=["one"]).how for how in ("Fan-Out", "fan_out")} == {"fan-out"}


def test_what_stands_for_earlier_files_has_a_plain_name_and_is_not_counted_as_a_writer():
    sim, ask = room()
    ask("@one", "monday", edit=True).end("one")
    ask("@one @two", edit=True).end("one").end("two")
    assert sim.agent("integration").last_action == "combined 2 writers"

    sim.command(rooms.restore, 1, "ann", sim.now)

    assert sim.settle().view.result.combined == ["upstream", "round-1"]
    with pytest.raises(PlaitError, match="Rivals need at least 2 agents"):
        ask("@one", rivals=True)
