"""Simulated hosts around the coordinator's pure rules. They follow their assignments, in any order."""

from datetime import UTC, datetime
from functools import partial
from itertools import accumulate

from plait_coordinator.rules.hosts import exchange, reports, scheduling
from plait_coordinator.rules.hosts.assignments import assignments
from plait_coordinator.rules.model.fleet import Harness, Host, Offer, Presence
from plait_coordinator.rules.model.split import AgentSpec
from plait_coordinator.rules.model.team import Member
from plait_coordinator.rules.people import commands
from plait_coordinator.rules.people.staffing import Defaults
from plait_coordinator.rules.shown import views
from plait_proto.ids import rolling_id
from plait_proto.project_file import ProjectFile
from plait_proto.v1 import host_pb2 as pb

START = datetime(2030, 1, 1, tzinfo=UTC)
ANN, BOB = (Member(id=f"m{name}", name=name, team="t", role="editor") for name in ("ann", "bob"))
OFFER = Offer(
    max_agents=8, harnesses=[Harness(name="tool", ready=True, abilities=["guidance", "conversation", "model"])]
)


def spec(name, *after, responsibility="implement", **more):
    return AgentSpec(name=name, responsibility=responsibility, brief="x", after=list(after), **more)


class Labels:
    """Stands in for git: a commit is a label that says what went into it."""

    base = "base"

    def checkpoint(self, launch, fence):
        return f"{launch.agent}{fence}"

    def combine(self, order):
        names = [writer.agent for writer in order.writers]
        commit = "+".join(writer.item.commit for writer in order.writers) or self.base
        steps = list(accumulate((writer.item.commit for writer in order.writers), "{}+{}".format))
        return pb.Combined(
            item=pb.Item(id=order.combination_id, commit=commit), combined=names, steps=steps, files=len(names)
        )


class Simulation:
    def __init__(self, *agents, hosts=("alpha", "beta"), slots=8, git=None, file=None, **changes):
        """All hosts are Ann's. `changes` has, by a host's name, what differs from that."""
        offer = OFFER.model_copy(update={"max_agents": slots})
        usual = {"team": "t", "owner": ANN.person, "presence": Presence.ONLINE, "seen_at": START}
        self.fleet = {
            name: Host(id=name, name=name, identity_key=name.encode().hex(), offer=offer.model_copy(deep=True), **usual)
            for name in hosts
        }
        for name, values in changes.items():
            for key, value in values.items():
                setattr(self.fleet[name].offer if key in Offer.model_fields else self.fleet[name], key, value)
        self.git, self.now = git or Labels(), START
        self.work = commands.create("w", "p", "x", self.git.base, False, ANN, self.fleet[hosts[0]], START)
        if agents:
            commands.add_agents(self.work, agents, Defaults(), self.fleet)
        self.work.project_file = ProjectFile.model_validate(file or {})
        self.fails, self.ran = lambda name, commit: False, []
        self.running = {}  # by attempt: its host, order and launch
        self.started = []
        self.packed, self.rolls, self.findings = {}, 0, []
        self.sent = []
        self.advance()

    def advance(self):
        scheduling.advance(self.work, self.fleet, self.now)
        for transfer in self.work.transfers:
            transfer.key = pb.OneTimeKey(id="k").SerializeToString().hex()

    @property
    def view(self):
        return views.view(self.work)

    def agent(self, name):
        return next(agent for agent in self.view.agents if agent.name == name)

    def command(self, rule, *arguments):
        rule(self.work, *arguments)
        self.advance()

    def presence(self, host, presence):
        self.fleet[host].presence = presence
        self.advance()

    def report(self, host, **body):
        self.sent.append((host, report := pb.Report(work_id="w", **body)))
        self.deliver(host, report)

    def deliver(self, host, report):
        reports.apply(self.work, host, report, self.now)
        self.advance()

    def holds(self, host, needs):
        return all(host in self.work.items[id].holders for id in needs)

    def chores(self):
        """All that online hosts could do next, short of ending an agent that runs."""
        for host, assignment in assignments(self.work, self.fleet).items():
            if not self.fleet[host].online:
                continue
            if assignment.seek_base:
                found = {"holds": "base"} if host == self.work.origin else {"lacks_base": pb.LacksBase()}
                yield partial(self.report, host, **found)
            for order in assignment.attempts:
                if order.stop:
                    yield partial(self._end, host, order, False)
                elif order.attempt_id not in self.running and self.holds(host, order.launch.needs):
                    yield partial(self._start, host, order)
                elif order.attempt_id in self.running and order.pack > self.packed.get(order.attempt_id, 0):
                    yield partial(self._pack, order)
            for order in assignment.combinations:
                if self.holds(host, order.needs):
                    yield partial(self._combine, host, order)
            for order in assignment.runs:
                if self.holds(host, order.needs):
                    yield partial(self._run, host, order)
            if assignment.watch.receipt not in ("", self.work.watch.receipt):
                yield partial(self.compared, *self.findings)
            for transfer in assignment.sends:
                yield partial(self.command, exchange.uploaded, transfer.label.transfer_id, self.now)
            for transfer in assignment.receives:
                yield partial(self.report, host, holds=transfer.label.item.id)

    def endings(self, finished=True):
        return [
            partial(self._end, host, order, finished)
            for host, order in self.running.values()
            if self.fleet[host].online
        ]

    def settle(self):
        while chore := next(self.chores(), None):
            chore()
        return self

    def end(self, name, finished=True, verdict="", **more):
        self.settle()
        host, order = next(entry for entry in self.running.values() if entry[1].launch.agent == name)
        self._end(host, order, finished, verdict, **more)
        return self.settle()

    def _start(self, host, order):
        self.running[order.attempt_id] = host, order
        self.started.append(order.launch)
        self.progress(order.launch.agent)

    def order(self, name):
        """The agent's latest."""
        attempt = self.work.round.agent(name).attempts[-1]
        return next(o for o in assignments(self.work, self.fleet)[attempt.host].attempts if o.attempt_id == attempt.id)

    def progress(self, name, **state):
        host, order = next(entry for entry in reversed(self.running.values()) if entry[1].launch.agent == name)
        self.report(host, running=pb.Running(attempt_id=order.attempt_id, fence=order.fence, setup={}, **state))

    def roll(self, name, packed=0, attempt=None):
        """The agent's files change."""
        host, order = self.running[attempt or self.work.round.agent(name).attempts[-1].id]
        self.rolls += 1
        commit = f"{name}{order.fence}r{self.rolls}" if order.launch.writer else ""
        item = pb.Item(id=rolling_id(order.attempt_id, self.rolls), commit=commit)
        rolled = pb.Rolled(attempt_id=order.attempt_id, fence=order.fence, item=item, number=self.rolls, packed=packed)
        self.report(host, rolled=rolled)

    def watch(self, host=None):
        return assignments(self.work, self.fleet)[host or self.work.watch.host].watch

    def compared(self, *warnings, awaited=()):
        """The host that compares has found these, as (kind, names, count)."""
        self.findings, watch = warnings, self.watch()
        report = pb.Compared(receipt=watch.receipt, term=watch.term, awaited=awaited)
        for kind, names, count in warnings:
            agents = [{"id": self.agent(name).id, "name": name} for name in names]
            tell = {"note": f"note-{kind}-{count}", "tell": agents[-1]["id"]} if kind != "would_conflict" else {}
            report.warnings.add(kind=kind, agents=agents, count=count, **tell)
        self.report(self.work.watch.host, compared=report)
        return self

    def _pack(self, order):
        self.packed[order.attempt_id] = order.pack
        self.roll(self.running[order.attempt_id][1].launch.agent, order.pack, order.attempt_id)

    def _end(self, host, order, finished, verdict="", **more):
        ended = pb.Ended(
            attempt_id=order.attempt_id, fence=order.fence, finished=finished, item={"id": order.attempt_id}, **more
        )
        if (ran := self.running.pop(order.attempt_id, None)) and ran[1].launch.writer:
            ended.item.commit, ended.files = self.git.checkpoint(ran[1].launch, order.fence), 1
        elif verdict:
            ended.verdict, ended.item.report = verdict, "findings"
        self.report(host, ended=ended)

    def _run(self, host, order):
        commit = order.commit or "+".join(writer.item.commit for writer in order.writers)
        checks = order.only or [check.title for check in self.work.project_file.checks]
        names = checks if order.kind == "check" else ["format" if order.kind == "finish" else order.kind]
        steps = [{"name": name, "state": "failed" if self.fails(name, commit) else "passed"} for name in names]
        made = "" if order.kind == "check" or self.fails(names[0], commit) else f"{commit}~"
        self.ran.append((order.kind, commit))
        self.report(
            host, ran=pb.Ran(item={"id": order.run_id, "commit": made, "report": f"log of {commit}"}, steps=steps)
        )

    def _combine(self, host, order):
        self.report(host, combined=self.git.combine(order))
