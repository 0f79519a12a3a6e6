"""A conflict that a person has opened in a folder, and then settled in another way."""

import pytest

from plait_coordinator.rules.model.planning import Supervision
from plait_coordinator.rules.people import commands
from plait_coordinator.rules.people.staffing import Defaults
from plait_coordinator.rules.rounds import supervising
from plait_proto.errors import PlaitError
from tests.rig.simulation import Labels, Simulation, spec


class Clashing(Labels):
    def combine(self, order):
        made = super().combine(order)
        if "b" in made.combined:
            made.combined.remove("b")
            made.conflict_agent = "b"
        return made


def opened(supervision=None):
    sim = Simulation(git=Clashing())
    sim.work.supervision = supervision
    sim.command(supervising.staff, [spec("a"), spec("b")], Defaults(), sim.fleet)
    sim.end("a").end("b").command(commands.open_by_hand, "alpha")
    return sim


def test_it_holds_up_the_next_round_only_while_there_is_a_conflict():
    sim = opened()
    hand_off = supervising.hand_off, None, (), Defaults(), "ann", sim.fleet, sim.now
    with pytest.raises(PlaitError, match="files of this round open"):
        sim.command(*hand_off)
    sim.command(commands.leave_out, "b", sim.now)
    sim.settle().command(*hand_off)
    assert len(sim.work.rounds) == 2


def test_it_does_not_keep_a_verifier_from_iterating():
    sim = opened(Supervision())
    sim.command(commands.leave_out, "b", sim.now)
    sim.end("verifier", conclusion={"decision": "iterate", "met": [False]})
    assert len(sim.work.rounds) == 2
