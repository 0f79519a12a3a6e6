"""A real coordinator under simulated hosts and dashboards, all of one team, and with a long ledger."""

import asyncio
import gc
import json
import random
import shutil
import sqlite3
import statistics
import tempfile
import time
from contextlib import ExitStack, closing
from itertools import cycle
from pathlib import Path
from types import SimpleNamespace

import psutil
import uvloop

from plait_coordinator.coordinator import Coordinator
from plait_coordinator.rules.model.team import Member, Role
from plait_coordinator.settings import Settings
from plait_coordinator.store.projects import Project
from plait_coordinator.team.access import issue
from plait_proto.ids import new_id
from plait_web.server import allow_many_files
from tests.rig.machines import Machine, agent, eventually
from tests.rig.simulated_dashboards import Connection, Dashboard, pages
from tests.rig.simulated_hosts import HARNESS, SimulatedHost

GOAL_LOAD, GOAL_LEDGER = 5, 1.5
HOSTS, AGENTS_OF_A_HOST, HOSTS_OF_A_MEMBER, HOSTS_OF_A_PROJECT = 1000, 4, 5, 10
# A host reports when a tool call or a model's turn ends, at most once a second for each agent.
REPORT_EVERY, CHANGE_EVERY = 10, 600  # seconds, on average, for each agent
OPEN = "A work", "Agents", "A work", "Works", "Attention"
SECONDS, EVENTS = 30, 1_000_000


def found(machine, count):
    """A team with that many hosts, which have yet to dial."""
    core = Coordinator(machine.home.coordinator, settings := Settings.load(machine.home.coordinator))
    settings.save(machine.home.coordinator)
    team, seats = core.access.member(core.access.new_token()).team, []
    with closing(core.state.database), core.state.transaction() as transaction:
        for number in range(count):
            if number % HOSTS_OF_A_PROJECT == 0:
                transaction.records.add_project(project := Project(id=new_id("p"), name=f"project-{number}"), team)
            if number % HOSTS_OF_A_MEMBER == 0:
                member = Member(id=new_id("m"), team=team, name=f"member-{number}", role=Role.EDITOR)
                transaction.records.add_member(member)
                token = issue(transaction, "token", member)[1]
            host = SimulatedHost(core, transaction, member, f"host-{number}")
            transaction.records.link(project.id, host.record, [])
            seats.append(SimpleNamespace(host=host, member=member.name, token=token, project=project.id))
    return settings.port, seats


async def begin_work(port, seat):
    agents = [agent(f"agent-{n}", "Do a part of it. " * 20, harness=HARNESS) for n in range(AGENTS_OF_A_HOST)]
    new = {"project": seat.project, "host": seat.host.record.id, "base": "b" * 40, "project_file": {}}
    with closing(Connection(port, seat.token)) as api:
        made = await api.call("/api/works", new | {"request": "Build it. " * 50, "team": {"agents": agents}})
    seat.work = json.loads(made)["id"]


async def until(condition):
    async with asyncio.timeout(120):
        while not condition():
            await asyncio.sleep(0.05)


async def keep_reporting(hosts):
    """At random moments, whether or not the coordinator keeps up. Gives when each report was due."""
    agents = [(host, report) for host in hosts for report in host.running.values()]
    chance, due, at = random.Random(8), {}, time.monotonic()
    end = at + SECONDS
    while (at := at + chance.expovariate(len(agents) / REPORT_EVERY)) < end:
        await asyncio.sleep(at - time.monotonic())
        host, report = chance.choice(agents)
        state = report.running
        state.last_action = f"ran {len(due)} commands"
        state.usage.input_tokens += 20_000
        state.usage.output_tokens += 500
        state.usage.cost_usd += 0.03
        if chance.random() < REPORT_EVERY / CHANGE_EVERY:
            state.trouble = "" if state.trouble else "stalled"
        due[state.last_action] = at
        host.report(report)
    return due


async def all_at_once(hosts, process):
    """The coordinator's processor seconds for the hosts' departure, which has just begun, and for their return."""

    async def until_idle(since):
        while await asyncio.to_thread(process.cpu_percent, 1) > 5:
            pass
        return cpu(process) - since

    leaving, before = await until_idle(cpu(process)), cpu(process)
    async with asyncio.TaskGroup() as tasks:
        for host in hosts:
            host.connected.clear()
        running = [tasks.create_task(host.run()) for host in random.Random(8).sample(hosts, len(hosts))]
        await until(lambda: all(host.connected.is_set() for host in hosts))
        returning = await until_idle(before)
        for task in running:
            task.cancel()
    await until_idle(0)  # or gRPC would log each connection that the coordinator's end cuts
    return leaving, returning


async def load(port, seats, process):
    hosts = [seat.host for seat in seats]

    def stored():
        return all(host.acknowledged == host.sent for host in hosts)

    async def cursor():
        with closing(Connection(port, seats[0].token)) as api:
            return json.loads(await api.call("/api/me"))["cursor"]

    async with asyncio.TaskGroup() as tasks:
        running, began = [], time.monotonic()
        for start in range(0, len(hosts), 20):
            running += [tasks.create_task(host.run()) for host in hosts[start : start + 20]]
            await asyncio.gather(*(host.connected.wait() for host in hosts[start : start + 20]))
        dialled, spent = time.monotonic() - began, cpu(process)
        for start in range(0, len(seats), 4):
            await asyncio.gather(*(begin_work(port, seat) for seat in seats[start : start + 4]))
        await until(lambda: sum(len(host.running) for host in hosts) == len(hosts) * AGENTS_OF_A_HOST and stored())
        starting, first, dashboards = cpu(process) - spent, await cursor(), []
        for number, seat in enumerate(seats[::HOSTS_OF_A_MEMBER]):
            paths = pages(seat.project, seat.work)[OPEN[number % len(OPEN)]]
            dashboards.append(dashboard := Dashboard(port, seat.member, seat.token, paths, first))
            running.append(tasks.create_task(dashboard.run()))
            await dashboard.opened.wait()
            dashboard.read_seconds.clear()

        gc.collect()
        gc.disable()  # a pause here would count against the coordinator
        spent, own = cpu(process), time.process_time()
        due = await keep_reporting(hosts)
        spent, own = cpu(process) - spent, time.process_time() - own
        await until(stored)
        last = await cursor()
        await until(lambda: all(dashboard.cursor >= last for dashboard in dashboards))
        gc.enable()
        memory = process.memory_info().rss
        for task in running:
            task.cancel()
    leaving, returning = await all_at_once(hosts, process)

    delays = []
    for dashboard in dashboards:
        seen = {each["data"].get("last_action"): at for at, entries in dashboard.arrivals[::-1] for each in entries}
        delays += [seen[action] - at for action, at in due.items()]  # each report, on each dashboard
    reads = [seconds for dashboard in dashboards for seconds in dashboard.read_seconds]
    return {
        "Hosts": len(hosts),
        "Running agents": sum(len(host.running) for host in hosts),
        "Dashboards": len(dashboards),
        "Reports a second": len(due) / SECONDS,
        "Reads a second": len(reads) / SECONDS,
        "Report to dashboard, median, ms": statistics.median(delays) * 1000,
        P99: statistics.quantiles(delays, n=100)[-1] * 1000,
        "A read, median, ms": statistics.median(reads) * 1000,
        "A read, 99th percentile, ms": statistics.quantiles(reads, n=100, method="inclusive")[-1] * 1000,
        "Coordinator, % of a core": spent / SECONDS * 100,
        "Simulation, % of a core": own / SECONDS * 100,
        "Coordinator's memory, MB": memory / 1e6,
        "Connecting a host, ms": dialled / len(hosts) * 1000,
        "All hosts leave at once, s of a core": leaving,
        "All dial again at once, s of a core": returning,
        "Starting a work, ms of a core": starting / len(hosts) * 1000,
    }


P99 = "Report to dashboard, 99th percentile, ms"


def cpu(process):
    return sum(process.cpu_times()[:2])


def lengthen(machine):
    """With copies of what agents reported. They come after all else, so a search from the end must pass them."""
    with closing(sqlite3.connect(machine.home.coordinator / "plait.db")) as database:
        (last,) = database.execute("SELECT cursor FROM head").fetchone()
        real = database.execute("SELECT team, work, entry FROM events WHERE entry LIKE '%agent.progressed%'").fetchall()
        copies = ((cursor, *row) for cursor, row in zip(range(last + 1, EVENTS + 1), cycle(real), strict=False))
        database.executescript("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; PRAGMA cache_size=-500000")
        database.executemany("INSERT INTO events VALUES (?1, ?2, ?3, NULL, json_set(?4, '$.cursor', ?1))", copies)
        database.execute("UPDATE head SET cursor = ?", [EVENTS])
        database.commit()


async def opening(ports, seat, runs):
    """For each page, the seconds that its reads take on each coordinator, by turns."""
    figures = {}
    with ExitStack() as stack:
        apis = [stack.enter_context(closing(Connection(port, seat.token))) for port in ports]
        for name, paths in pages(seat.project, seat.work).items():
            times = [[], []]
            for _ in range(runs * 3):
                for api, its in zip(apis, times, strict=True):
                    began = time.monotonic()
                    replies = {path: await api.call(path) for path in paths}
                    cursor = json.loads(replies["/api/me"])["cursor"]
                    await api.call(f"/api/events?after={cursor - 1}")
                    its.append(time.monotonic() - began)
            figures[name] = [statistics.median(its) for its in times]
    return figures


def under_load(folder, count):
    async def run():
        port, seats = found(machine, count)
        with machine.serving() as server:
            return await load(port, seats, psutil.Process(server.pid)), seats[0]

    machine = Machine(folder)
    return machine, *uvloop.run(run())


def with_a_long_ledger(short, seat, runs):
    long = Machine(short.folder.with_name("long"))
    shutil.copytree(short.home.coordinator, long.home.coordinator, ignore=shutil.ignore_patterns("settings.json"))
    lengthen(long)
    with short.serving() as one, long.serving() as other:
        for server in one, other:  # each first schedules again the works whose hosts have gone
            eventually(lambda server=server: psutil.Process(server.pid).cpu_percent(1) < 5)
        return uvloop.run(opening([Settings.saved(each.home.coordinator).port for each in (short, long)], seat, runs))


def main(runs):
    """Whether the goals are met. A lost event is an error."""
    allow_many_files()
    print(f"\nSimulated hosts and dashboards, for {SECONDS} seconds at each load.\n")
    with tempfile.TemporaryDirectory() as folder:
        _, whole, _ = under_load(Path(folder, "whole"), HOSTS)
        machine, tenth, seat = under_load(Path(folder, "tenth"), HOSTS // 10)
        for name in whole:
            print(f"{name:44}{tenth[name]:10.1f}{whole[name]:10.1f}")
        ratio = whole[P99] / tenth[P99]
        print(f"\nNo event was lost. Ten times the load takes {ratio:.1f} times as long; the goal is {GOAL_LOAD}.")
        print(
            f"\nA page's reads with {EVENTS:,} events, or a few thousand. Milliseconds: medians of {runs * 3}.\n",
            flush=True,
        )
        met = ratio <= GOAL_LOAD
        for name, (short, long) in with_a_long_ledger(machine, seat, runs).items():
            print(f"{name:12}{long * 1000:6.1f} / {short * 1000:.1f} ({long / short:.2f})")
            met &= long <= GOAL_LEDGER * short
    print(f"\nThe goals are {'met' if met else 'missed'}.")
    return met
