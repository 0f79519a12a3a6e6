"""Consent, placement, keepers, rolling checkpoints and Move, on simulated hosts."""

import pytest

from plait_coordinator.rules.hosts import moving
from plait_coordinator.rules.model.fleet import Presence
from plait_coordinator.rules.people import commands, steering
from plait_coordinator.rules.people.staffing import Defaults
from plait_coordinator.rules.shown import views
from plait_coordinator.rules.shown.attention import attention
from plait_proto.consent import Consent, Grant
from plait_proto.errors import PlaitError
from plait_proto.v1 import host_pb2 as pb
from tests.rig.simulation import ANN, BOB, START, Simulation, spec

BOBS = {"owner": BOB.person}


def agreeing(unconfined=False, **grant):
    return {**BOBS, "consent": Consent(grants=[Grant(**grant)], unconfined=unconfined)}


def waiting_for(run):
    return [(entry.kind, entry.member) for entry in attention(run.view, START)]


def hosts_of(run, name):
    return [attempt.host for attempt in run.agent(name).attempts]


@pytest.mark.parametrize(
    ("grant", "runs"),
    [
        ({}, True),
        ({"member": ANN.id}, True),
        ({"member": ANN.id, "project": "p"}, True),
        ({"member": ANN.id, "work": "w"}, True),
        ({"member": "mcat"}, False),
        ({"project": "other"}, False),
        ({"member": ANN.id, "work": "other"}, False),
    ],
)
def test_a_teammates_host_runs_and_keeps_only_what_a_grant_covers(grant, runs):
    run = Simulation(spec("a", host="beta"), beta=agreeing(**grant)).settle()
    assert (run.agent("a").status == "running", "beta" in run.view.keepers) == (runs, runs)
    assert waiting_for(run) == ([] if runs else [("consent", "bob")])
    assert run.view.status == ("running" if runs else "needs_input")


def test_a_host_that_cannot_confine_needs_a_consent_of_its_own_for_that_but_runs_its_owners_work():
    run = Simulation(
        spec("a", host="beta"), spec("b"), alpha={"unconfined": "no"}, beta=agreeing() | {"unconfined": "no"}
    )
    assert run.settle().agent("a").reason == "waits for bob to agree to run it on beta, unconfined"
    assert (run.agent("b").status, run.view.keepers) == ("running", ["alpha"])
    run.fleet["beta"].offer.consent.unconfined = True
    run.advance()
    assert run.settle().agent("a").status == "running"


def test_a_no_for_one_work_holds_against_a_standing_rule_and_comes_back_to_the_driver():
    run = Simulation(spec("a", host="beta"), beta=agreeing()).settle()
    run.work.declined.append("beta")
    run.advance()
    assert (run.settle().agent("a").reason, run.running) == ("bob declined to run it on beta", {})
    assert waiting_for(run) == [("stranded", "ann")]


def test_an_agent_leaves_with_its_files_when_consent_is_withdrawn():
    run = Simulation(spec("first"), spec("a"), slots=1, beta=agreeing()).end("first")
    run.fleet["beta"].offer.consent = Consent()
    run.advance()
    assert (hosts_of(run.settle(), "a"), run.started[-1].resume.item.commit) == (["beta", "alpha"], "a1")


def test_a_work_that_is_handed_over_reaches_the_new_drivers_hosts_only_when_they_take_it():
    run = Simulation(spec("a"), spec("b", host="beta"), beta=BOBS).settle()
    run.command(commands.hand_over, BOB, ANN)
    assert (run.settle().agent("b").attempt, waiting_for(run)[0]) == (0, ("offer", "bob"))
    run.command(commands.hand_over, BOB, BOB)
    assert (hosts_of(run.settle(), "a"), run.view.driver, run.view.author) == (["alpha", "beta"], "bob", "ann")


def test_an_agent_prefers_its_drivers_hosts_and_then_the_one_that_holds_its_inputs():
    hosts = ("alpha", "beta", "gamma", "delta", "own")
    others = {name: agreeing() for name in hosts[1:4]}
    run = Simulation(*map(spec, "abc"), hosts=hosts, slots=1, **others)
    assert [run.agent(name).host for name in "abc"] == ["alpha", "own", "beta"]

    run = Simulation(spec("x"), spec("a", host="gamma"), spec("b", "a"), hosts=hosts[:4], slots=1, **others).settle()
    run.endings()[-1]()
    combine = next(chore for chore in run.chores() if chore.func == run._combine or chore.func == run.command)
    combine()
    assert run.settle().agent("b").host == "gamma"


def test_labels_choose_the_host_and_one_that_no_host_has_is_refused():
    assert Simulation(spec("a", labels=["GPU"]), beta={"labels": ["gpu", "mac"]}).agent("a").host == "beta"
    with pytest.raises(PlaitError, match=r"needs the labels gpus.*Did you mean 'gpu'"):
        Simulation(spec("a", labels=["gpus"]), beta={"labels": ["gpu"]})


def test_a_draining_host_finishes_what_it_runs_and_gets_nothing_new():
    run = Simulation(spec("a"), spec("b", "a"), spec("c", "a", host="alpha")).settle()
    run.fleet["alpha"].draining = True
    run.end("a")
    assert (run.agent("b").host, run.agent("c").reason) == ("beta", "alpha is draining")
    assert run.end("b").view.status == "needs_input"


def test_always_on_hosts_are_preferred_as_keepers_and_one_that_is_gone_is_replaced():
    run = Simulation(spec("a"), hosts=("alpha", "b", "c", "server"), server={"always_on": True}).settle()
    assert run.view.keepers == ["alpha", "server", "b"]
    run.presence("b", Presence.LOST)
    assert run.view.keepers == ["alpha", "server", "c"]


def test_the_preview_says_whose_account_pays_and_who_has_yet_to_agree():
    run = Simulation(spec("a"), spec("b", host="gamma"), hosts=("alpha", "beta", "gamma"), beta=agreeing(), gamma=BOBS)
    run.fleet["beta"].offer.harnesses[0].account = "Bob's plan"
    a, b, _ = views.preview(run.work, run.fleet).agents
    assert (a.owner, [(other.host, other.owner, other.account) for other in a.others]) == (
        None,
        [("beta", "bob", "Bob's plan")],
    )
    assert (b.owner, b.needs_consent) == ("bob", True)


def test_a_work_says_when_the_host_that_it_came_from_can_go_off():
    run = Simulation(spec("a"), spec("b", "a", host="beta"))
    seen = [run.settle().view.needs_origin]
    run.endings()[0]()
    seen += [run.view.needs_origin, run.settle().view.needs_origin]
    run.presence("beta", Presence.OFFLINE)
    assert [*seen, run.view.needs_origin] == ["agents", "sending", None, "keeper"]


def test_an_attempt_that_never_began_on_a_lost_host_goes_to_another_by_itself():
    run = Simulation(spec("a"))
    run.report("beta", holds="base")
    run.presence("alpha", Presence.LOST)
    assert hosts_of(run.end("a"), "a") == ["alpha", "beta"]
    assert run.view.status == "combined"


def test_one_rolling_checkpoint_is_in_flight_and_the_newest_follows_it():
    run = Simulation(spec("a")).settle()
    for _ in range(5):
        run.roll("a")
    assert [run.work.commit(transfer.item) for transfer in run.work.transfers] == ["a1r1"]
    rolling = [item for item in run.settle().work.items.values() if item.rolling_of]
    assert [(item.commit, item.holders) for item in rolling] == [("a1r5", ["alpha", "beta"])]
    assert not any(item.rolling_of for item in run.end("a").work.items.values())


def test_rolling_checkpoints_go_only_to_a_connected_keeper():
    run = Simulation(spec("a")).settle()
    run.presence("beta", Presence.OFFLINE)
    run.roll("a")
    assert run.work.transfers == []


def test_after_a_lost_host_start_again_goes_on_from_the_newest_checkpoint_that_got_away():
    run = Simulation(spec("a")).settle()
    run.roll("a")
    run.settle().roll("a")
    run.presence("alpha", Presence.LOST)
    run.command(commands.start_again, "a", False, START)
    assert (run.settle().started[-1].resume.item.commit, run.agent("a").host) == ("a1r1", "beta")


def test_start_again_says_when_the_newest_edits_are_out_of_reach():
    run = Simulation(spec("a")).settle()
    run.roll("a")
    run.presence("alpha", Presence.LOST)
    run.command(commands.start_again, "a", False, START)
    assert run.settle().agent("a").attempts[-1].missed == "alpha"


def test_files_that_were_given_up_with_fresh_do_not_come_back():
    run = Simulation(spec("a")).end("a", finished=False)
    run.command(commands.start_again, "a", True, START)
    run.settle().presence("alpha", Presence.LOST)
    run.command(commands.start_again, "a", False, START)
    assert (run.settle().agent("a").attempt, run.started[-1].HasField("resume")) == (3, False)


def test_what_only_a_revoked_host_held_fails_those_who_need_it():
    run = Simulation(spec("a", host="beta"), spec("b", "a")).settle()
    run.endings()[0]()
    run.fleet["beta"].revoked = True
    run.presence("beta", Presence.LOST)
    assert "only on beta, which has been revoked" in run.settle().view.result.reason
    run.command(commands.start_again, "a", True, START)
    assert run.agent("a").reason == "the project has no host beta any more"
    run.command(commands.change_settings, "a", Defaults(), run.fleet, run.fleet["alpha"])
    assert run.end("a").end("b").view.status == "combined"


def test_a_doubted_identity_key_stops_the_exchange_until_it_is_confirmed():
    run = Simulation(spec("a", host="beta"), alpha={"doubts": [b"beta".hex()]}).settle()
    assert (run.view.status, run.work.transfers) == ("needs_input", [])
    assert "on alpha, run `plait host trust beta`" in run.agent("a").reason
    run.fleet["alpha"].offer.doubts = []
    run.advance()
    assert run.end("a").view.status == "combined"


def move(run, name="a", to="beta"):
    run.command(moving.begin, name, run.fleet[to])
    return run


def test_an_agent_leaves_only_once_the_other_host_has_all_of_it_and_the_work_never_seems_at_rest():
    run = move(Simulation(spec("a", host="alpha")).settle())
    while chore := next(run.chores(), None):
        packed = run.work.round.agents[0].move.packed
        assert run.view.status == "running"
        assert run.agent("a").attempts[0].status == "running" or "beta" in run.work.items[packed].holders
        chore()
    a = run.agent("a")
    assert (a.move.state, a.host, run.started[-1].resume.item.commit) == ("moved", "beta", "a1r1")
    assert (run.work.round.agents[0].host, run.order("a").pause) == ("beta", False)


def test_a_paused_agent_arrives_paused():
    run = Simulation(spec("a")).settle()
    run.command(steering.pause, "a")
    assert (move(run).settle().agent("a").host, run.order("a").pause) == ("beta", True)


@pytest.mark.parametrize(
    ("beta", "why"),
    [(BOBS, "bob has not agreed"), ({"busy": 8}, "no free slot"), ({"harnesses": []}, "lacks its harness")],
)
def test_a_move_that_cannot_work_is_refused_and_disturbs_nothing(beta, why):
    run = Simulation(spec("a"), beta=beta).settle()
    with pytest.raises(PlaitError, match=why):
        move(run)
    assert run.order("a").steer == 0


@pytest.mark.parametrize("mishap", ["offline", "unpackable"])
def test_a_move_that_fails_on_the_way_leaves_the_same_attempt_running(mishap):
    run = move(Simulation(spec("a")).settle())
    order = run.order("a")
    if mishap == "offline":
        run.presence("beta", Presence.OFFLINE)
    else:
        run.report("alpha", rolled=pb.Rolled(attempt_id=order.attempt_id, fence=1, packed=order.pack, fault="stuck"))
    a = run.agent("a")
    assert (a.move.state, a.attempt, order.pause, run.order("a").pause) == ("failed", 1, True, False)


def test_an_agent_that_is_turned_away_on_arrival_goes_back():
    run = move(Simulation(spec("a", host="alpha")).settle()).settle()
    run.progress("a", trouble="signed_out")
    a = run.end("a", finished=False).agent("a")
    assert (hosts_of(run, "a"), a.status, a.move.state) == (["alpha", "beta", "alpha"], "running", "failed")
    assert run.started[-1].resume.item.commit == "a1r1"


def test_an_agent_that_fails_long_after_its_move_stays_where_it_is_with_what_it_made():
    run = move(Simulation(spec("a")).settle()).settle()
    run.roll("a")
    run.progress("a", trouble="unreachable")
    a = run.end("a", finished=False).agent("a")
    assert (a.status, a.move.state, a.attempts[-1].checkpoint) == ("failed", "moved", "a2")


def test_stop_in_the_middle_of_a_move_stops_the_agent():
    run = move(Simulation(spec("a")).settle())
    run.command(commands.stop, "a", START)
    a = run.settle().agent("a")
    assert (a.status, a.move.state, run.running) == ("stopped", "failed", {})


def test_a_host_whose_disk_is_full_gets_no_agent_check_or_combination_until_it_has_room():
    run = Simulation(spec("a"), spec("b", "a"), spec("c", "a", host="alpha"), file={"checks": ["test"]}).settle()
    run.fleet["alpha"].offer.unable = "alpha is full"
    run.end("a")
    assert (run.agent("b").host, run.agent("c").reason) == ("beta", "alpha is full")
    assert {each.host for each in (*run.work.round.runs, *run.work.round.combinations)} == {"beta"}
    run.fleet["alpha"].offer.unable = ""
    run.advance()
    assert run.end("b").end("c").view.status == "combined"
