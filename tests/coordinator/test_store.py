"""The same tests on SQLite and on PostgreSQL."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, aclosing, closing, suppress
from datetime import timedelta
from types import SimpleNamespace

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from plait_coordinator.desk import Desk
from plait_coordinator.hosts import Hosts
from plait_coordinator.packages import Packages
from plait_coordinator.relay import Relay
from plait_coordinator.rpc.sharing import Shared
from plait_coordinator.rules.hosts import scheduling
from plait_coordinator.rules.model.limits import Policy, Terms
from plait_coordinator.rules.shown.views import view
from plait_coordinator.store import tables
from plait_coordinator.store.database import Database
from plait_coordinator.team.access import Access
from plait_coordinator.team.members import NewInvitation
from plait_coordinator.team.projects import Clone
from plait_coordinator.transactions import State
from plait_coordinator.working.requests import NewWork, StartAgain
from plait_proto.errors import PlaitError
from plait_proto.v1 import host_pb2 as pb
from plait_web.operating.feeds import Feeds
from tests.rig.simulation import START, spec


@pytest.fixture(params=["sqlite", "postgresql"])
def opened(request, tmp_path):
    """Opens the test's database anew, as another process would."""
    url = f"sqlite:///{tmp_path}/db" if request.param == "sqlite" else request.getfixturevalue("postgres_url")

    def connect():
        state = State(
            stack.enter_context(closing(Database(url))), Packages(tmp_path / "packages"), clock=lambda: now[0]
        )
        access, hosts = Access(state), Hosts(state)
        desk = Desk(state.acting(access.member(access.new_token())), hosts, Relay())
        return SimpleNamespace(**vars(desk) | {"state": state, "access": access, "hosts": hosts, "now": now})

    now = [START]
    with ExitStack() as stack:
        yield connect


@pytest.fixture
def core(opened):
    core = opened()
    core.project = core.projects.find_or_create(Clone(name="shop", marks=["a" * 40])).id
    core.alpha = add_host(core, "alpha")
    return core


def invite(core):
    return core.members.invite(NewInvitation())[1]


def add_host(core, name, slots=2):
    host, _ = core.access.enrol(invite(core), name, b"k" * 32)
    with core.state.transaction() as transaction:
        transaction.records.link(core.project, host, [])
    core.me.linked.append(core.project)
    core.hosts.connected((host.id, pb.Offer(max_agents=slots, harnesses=[{"name": "tool", "ready": True}])))
    return host.id


def new(core, *agents, request="x"):
    team = {"agents": agents or [spec("a")]}
    return NewWork(project=core.project, request=request, team=team, base="b" * 40, host=core.alpha)


def finish(core, work, name="a"):
    id = core.works.get(work.id).round.agent(name).attempts[-1].id
    ended = pb.Ended(attempt_id=id, fence=1, finished=True, item={"id": id, "commit": "c" * 40})
    core.hosts.reported(
        (core.alpha, [pb.Report(work_id=work.id, holds="base"), pb.Report(work_id=work.id, ended=ended)])
    )


def statuses(core, works):
    return [view(core.works.get(work.id)).agents[0].status for work in works]


def later(core, **time):
    core.now[0] = START + timedelta(**time)


def together(*calls):
    def outcome(call):
        with suppress(PlaitError):
            return call()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(outcome, calls))


def test_the_migrations_give_the_schema_that_the_code_uses(core):
    with core.state.database.engine.connect() as connection:
        context = MigrationContext.configure(connection)
        assert (compare_metadata(context, tables.metadata), context.get_current_revision()) == ([], tables.REVISION)


def test_a_database_of_a_newer_plait_is_refused(core, opened):
    with core.state.database.engine.begin() as connection:
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '999'"))
    with pytest.raises(PlaitError, match="newer Plait"):
        opened()


def test_a_work_comes_back_whole_with_any_text_in_it(core, opened):
    work = core.works.create(new(core, request="nul \0 é 🧵 '; DROP TABLE works; --"))
    assert opened().works.get(work.id) == work


def test_a_refused_command_stores_neither_state_nor_event(core):
    work = core.works.create(new(core))
    before = core.ledger.page(0, None)
    with pytest.raises(PlaitError):
        core.works.start_again(work.id, "a", StartAgain())
    assert (core.works.get(work.id), core.ledger.page(0, None)) == (work, before)


def test_a_notice_that_had_to_wait_goes_out_once_its_minute_is_over(core):
    core.hosts.offered(
        core.alpha, pb.Offer(max_agents=2, harnesses=[{"name": "tool", "ready": True, "abilities": ["guidance"]}])
    )
    work = core.works.create(new(core))
    agent = work.round.agent("a")
    for count in 1, 2:
        warning = pb.Warning(
            kind="out_of_bounds", agents=[{"id": agent.id, "name": "a"}], count=count, note="n", tell=agent.id
        )
        core.hosts.reported((core.alpha, [pb.Report(work_id=work.id, compared={"term": 1, "warnings": [warning]})]))
    for seconds, told in (59, 1), (60, 2):
        later(core, seconds=seconds)
        core.hosts.send_notices()
        assert len(core.works.get(work.id).round.agent("a").notices) == told


def test_a_double_submit_makes_one_work(core, opened):
    works = together(
        *(lambda other=other: other.works.create(new(core), "key") for other in (core, opened(), opened()))
    )
    assert [work.id for work in works] == [work.id for work in core.works.newest(None, (), None, 10)] * 3
    with pytest.raises(PlaitError, match="another request"):
        core.works.create(new(core, request="y"), "key")


def test_racing_writers_leave_a_ledger_with_no_gap_and_never_overfill_a_host(core, opened):
    works = together(*(lambda other=other: other.works.create(new(core)) for other in [core, opened(), opened()] * 3))
    cursors = [entry.cursor for entry in core.ledger.page(0, None)]
    assert cursors == list(range(1, len(cursors) + 1))
    assert sorted(statuses(core, works)) == ["starting"] * 2 + ["waiting"] * 7


def test_start_again_pressed_twice_at_once_adds_one_attempt(core, opened):
    finish(core, work := core.works.create(new(core)))
    done = together(
        *(lambda other=other: other.works.start_again(work.id, "a", StartAgain()) for other in (core, opened()))
    )
    assert (done.count(None), len(core.works.get(work.id).round.agents[0].attempts)) == (1, 2)


def test_a_join_code_enrols_one_host_and_expires(core, opened):
    secret, stale = invite(core), invite(core)
    calls = [
        lambda other=other, name=name: other.access.enrol(secret, name, b"k")
        for other, name in ((core, "b"), (opened(), "c"))
    ]
    assert together(*calls).count(None) == 1
    later(core, hours=2)
    with pytest.raises(PlaitError, match="expired"):
        core.access.enrol(stale, "d", b"k")


def test_a_freed_slot_goes_to_the_oldest_queued_work(core):
    works = [core.works.create(new(core)) for _ in range(4)]
    finish(core, works[0])
    assert statuses(core, works) == ["finished", "starting", "starting", "waiting"]


def test_works_take_turns_at_a_full_host(core):
    big = core.works.create(new(core, *map(spec, "abcdef")))
    small = core.works.create(new(core, spec("x"), spec("y")))

    def running():
        return [a.name for work in (big, small) for a in view(core.works.get(work.id)).agents if a.status == "starting"]

    seen = [running()]
    for work, name in (big, "a"), (big, "b"), (small, "x"), (small, "y"):
        finish(core, work, name)
        seen.append(running())
    assert seen == [["a", "b"], ["b", "x"], ["c", "x"], ["c", "y"], ["c", "d"]]


def test_a_host_that_comes_back_shares_its_slots_among_the_works_that_waited(core):
    core.hosts.disconnected(core.alpha)
    works = [core.works.create(new(core, spec("a"), spec("b"))) for _ in range(2)]
    core.hosts.connected((core.alpha, pb.Offer(max_agents=2, harnesses=[{"name": "tool", "ready": True}])))
    assert statuses(core, works) == ["starting", "starting"]


def test_hosts_that_come_or_go_together_have_each_work_scheduled_once(core, monkeypatch):
    hosts = [core.alpha, *(add_host(core, f"host-{number}") for number in range(4))]
    works, scheduled, advance = [core.works.create(new(core)).id for _ in range(2)], [], scheduling.advance
    monkeypatch.setattr(scheduling, "advance", lambda work, *rest: scheduled.append(work.id) or advance(work, *rest))
    core.hosts.disconnected(*hosts)
    core.hosts.renew_leases()
    assert scheduled == works
    core.hosts.connected(*((host, pb.Offer()) for host in hosts))
    assert scheduled == works * 2


def test_a_report_that_comes_twice_or_for_an_unknown_work_adds_nothing(core):
    finish(core, work := core.works.create(new(core)))
    before = core.ledger.page(0, None)
    finish(core, work)
    core.hosts.reported((core.alpha, [pb.Report(work_id="unknown", dropped=True)]))
    assert core.ledger.page(0, None) == before


def test_attempts_are_lost_only_after_the_lease_and_a_restart_renews_it(core):
    works = [core.works.create(new(core))]
    core.hosts.disconnected(core.alpha)
    later(core, seconds=59)
    core.hosts.check_leases(60)
    later(core, days=3)
    core.hosts.renew_leases()
    core.hosts.check_leases(60)
    assert statuses(core, works) == ["starting"]
    later(core, days=3, seconds=61)
    core.hosts.check_leases(60)
    assert statuses(core, works) == ["lost"]


def test_a_sender_waits_for_a_key_each_key_serves_once_and_packages_go_within_a_day(core, tmp_path):
    beta = add_host(core, "beta")
    core.hosts.disconnected(beta)
    finish(core, work := core.works.create(new(core)))

    def sends():
        return [send for assignment in core.hosts.desired(core.alpha)[0].assignments for send in assignment.sends]

    assert sends() == []
    core.hosts.published(beta, [pb.OneTimeKey(id="one")])
    (send,) = sends()
    package = tmp_path / "packages" / send.label.transfer_id
    stray = package.with_suffix(".0123abcd")  # left by a crash
    for path in (package, stray):
        path.write_bytes(b"sealed")
        os.utime(path, (START.timestamp(),) * 2)
    core.hosts.uploaded(work.id, send.label.transfer_id)
    later(core, hours=23)
    for id in core.hosts.expire():
        core.hosts.revisit(id)
    assert (package.exists(), core.hosts.desired(beta)[0].key_ids) == (True, ["one"])

    later(core, hours=23, minutes=57)
    for id in core.hosts.expire():
        core.hosts.revisit(id)

    assert (package.exists(), stray.exists(), core.hosts.desired(beta)[0].key_ids, sends()) == (False, False, [], [])
    core.hosts.published(beta, [pb.OneTimeKey(id="two"), pb.OneTimeKey(id="three")])
    assert sorted(send.key.id for send in sends()) == ["three", "two"]


def test_works_are_listed_newest_first_by_page_and_status(core):
    ids = [core.works.create(new(core)).id for _ in range(3)]
    core.works.stop(ids[0], "a")
    assert [work.id for work in core.works.newest(core.project, (), ids[2], 5)] == [ids[1], ids[0]]
    assert [work.id for work in core.works.newest(None, ["stopped"], None, 5)] == [ids[0]]


def test_a_clone_finds_its_project_by_any_shared_mark(core):
    assert core.projects.find_or_create(Clone(name="other", marks=["d" * 40, "a" * 40])).id == core.project
    assert core.projects.find_or_create(Clone(name="shop", marks=["e" * 40])).id != core.project


async def test_following_the_ledger_resumes_from_a_cursor_and_wakes_on_a_change(core):
    *_, seen, last = core.ledger.page(0, None)
    feeds, cursor = Feeds(core.state), seen.cursor
    async with (
        aclosing(feeds.follow(last.team, None, cursor)) as one,
        aclosing(feeds.follow(last.team, None, 0)) as two,
    ):
        assert await anext(one) == f"data: {last.model_dump_json()}\nid: {last.cursor}\n\n".encode()
        assert (await anext(two)).count(b"\nid: ") == last.cursor
        waiting = asyncio.ensure_future(anext(one))
        await asyncio.to_thread(core.works.create, new(core))
        assert b'"work.created"' in await waiting
        assert await anext(two) is await waiting


def test_progress_is_one_small_event_and_anything_more_is_scheduled(core):
    work = core.works.create(new(core))
    attempt = work.round.agent("a").attempts[-1].id

    def told(**more):
        cursor, running = core.ledger.cursor(), pb.Running(attempt_id=attempt, fence=1, setup={"tool": "tool"}, **more)
        core.hosts.reported((core.alpha, [pb.Report(work_id=work.id, running=running)]))
        return [(entry.kind, entry.data.get("last_action")) for entry in core.ledger.page(cursor, None)]

    assert ("agent.running", None) in told()
    for expected in ([("agent.progressed", "ran 1 command")], []):
        assert told(last_action="ran 1 command", usage={"cost_usd": 2}) == expected
    shown, event = view(core.works.get(work.id)).model_dump(), core.ledger.page(0, None)[-1].data
    assert (event["usage"], event["work_usage"]) == (shown["agents"][0]["usage"], shown["usage"])
    assert shown["usage"]["cost_usd"] == 2
    core.works.set_observer(work.id, on := not work.observed)
    assert told(last_action="ran 2 commands") and core.works.get(work.id).observed is on
    ask = pb.Ask(id="q", kind="question", note="n")
    assert ("agent.needs_input", "read 1 file") in told(last_action="read 1 file", asks=[ask])


def test_progress_counts_against_a_limit_that_only_the_project_has(core):
    with core.state.transaction() as transaction:
        transaction.records.save_terms(core.project, Terms(policy=Policy(project={"cost_usd": 1})))
    work = core.works.create(new(core))
    running = {"attempt_id": work.round.agent("a").attempts[-1].id, "fence": 1, "setup": {"tool": "tool"}}
    for calls, cost in (1, 0.5), (2, 2):
        running |= {"calls": calls, "usage": {"cost_usd": cost}}
        core.hosts.reported((core.alpha, [pb.Report(work_id=work.id, running=running)]))
    with core.state.reading() as records:
        assert records.terms(core.project).exhausted == ["cost_usd"]


@pytest.mark.parametrize("rest", [":canary@127.0.0.1:port/x", ":p@canary@/x?host={}", "@/x?host={}&password=canary"])
def test_a_wrong_database_url_is_refused_without_its_password(rest, tmp_path):
    with pytest.raises(PlaitError) as refusal:
        Database(f"postgresql://plait{rest.format(tmp_path)}")
    assert "canary" not in str(refusal.value)


async def test_a_bad_report_fails_only_its_own_host_among_those_that_share_a_transaction(core):
    beta, work = add_host(core, "beta"), core.works.create(new(core))
    bad = pb.Running(attempt_id=work.round.agent("a").attempts[-1].id, fence=1, setup={}, trouble="no such")
    store = Shared(core.hosts.reported).store
    outcomes = await asyncio.gather(
        store((core.alpha, [pb.Report(work_id=work.id, running=bad)])),
        store((beta, [pb.Report(work_id=work.id, holds="base")])),
        return_exceptions=True,
    )
    assert [type(each) for each in outcomes] == [ValueError, type(None)]
    assert core.works.get(work.id).items["base"].holders == [beta]


def test_a_host_that_is_long_gone_costs_other_work_nothing_and_catches_up_when_it_returns(core):
    beta = add_host(core, "beta")
    work = core.works.create(new(core))
    finish(core, work)
    combined = pb.Combined(item={"id": core.works.get(work.id).round.combinations[0].id, "commit": "c" * 40})
    core.hosts.reported((core.alpha, [pb.Report(work_id=work.id, combined=combined)]))
    watch = core.hosts.desired(core.alpha)[0].assignments[0].watch
    compared = pb.Compared(receipt=watch.receipt, term=watch.term)
    core.hosts.reported((core.alpha, [pb.Report(work_id=work.id, compared=compared)]))
    core.hosts.disconnected(beta)
    later(core, days=1)
    core.hosts.check_leases(60)
    with core.state.database.reading() as records:
        assert records.flagged_works("unsettled", None) == []
    assert list(core.works.preview(new(core)).keepers) == [core.alpha]

    core.hosts.connected((beta, pb.Offer()))
    core.hosts.published(beta, [pb.OneTimeKey(id="key")])

    assert core.hosts.desired(core.alpha)[0].assignments[0].sends


def test_only_a_report_about_an_unknown_work_is_passed_over(core, monkeypatch):
    def refuse(*_):
        raise PlaitError("No.")

    work = core.works.create(new(core))
    monkeypatch.setattr(scheduling, "advance", refuse)
    core.hosts.reported((core.alpha, [pb.Report(work_id="w0123456789", holds="base")]))
    core.hosts.revisit("w0123456789")
    with pytest.raises(PlaitError, match="No"):
        core.hosts.reported((core.alpha, [pb.Report(work_id=work.id, holds="base")]))
