import sqlite3
from contextlib import closing

import pytest

from plait_host_agent.journal import Begun, Journal
from plait_proto.errors import PlaitError
from plait_proto.v1 import host_pb2 as pb


async def test_reports_wait_across_a_restart_until_they_are_acknowledged(tmp_path):
    with closing(Journal(tmp_path / "db")) as journal:
        for item in ("one", "two"):
            journal.report(pb.Report(work_id="w", holds=item))
        journal.acknowledge(1)
    with closing(Journal(tmp_path / "db")) as journal:
        assert [(report.sequence, report.holds) for report in await journal.reports_after(0)] == [(2, "two")]
        journal.acknowledge(2)
        journal.report(pb.Report(work_id="w", holds="three"))
        assert [report.sequence for report in await journal.reports_after(2)] == [3]


def test_an_attempt_is_unended_until_its_end_is_journalled(tmp_path):
    begun = Begun("w-a1-1", "w", "p", 1, True)
    with closing(Journal(tmp_path / "db")) as journal:
        journal.begin(begun)
        assert journal.unended() == [begun]
        journal.report(pb.Report(work_id="w", ended={"attempt_id": begun.id, "copy_kept": True}))
        assert (journal.unended(), journal.state(begun.id)) == ([], "kept")


def test_a_peer_keeps_the_identity_key_that_it_first_had(tmp_path):
    with closing(Journal(tmp_path / "db")) as journal:
        keys = (b"first", b"second", b"first")
        assert [journal.pin(pb.Peer(host_id="beta", identity_key=key)) for key in keys] == [True, False, True]


def test_the_state_of_a_newer_plait_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "db")) as newer:
        newer.execute("PRAGMA user_version=99")
    with pytest.raises(PlaitError, match="newer Plait"):
        Journal(tmp_path / "db")
