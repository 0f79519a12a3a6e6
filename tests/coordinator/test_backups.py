"""Backups and retention, on SQLite and on PostgreSQL."""

import gzip
from contextlib import closing

import pytest
import sqlalchemy as sa

from plait_coordinator import backups, chores
from plait_coordinator.rules.shown.views import view
from plait_coordinator.settings import Settings
from plait_coordinator.store import dumps, tables
from plait_coordinator.store.database import Database
from plait_proto.errors import PlaitError
from plait_proto.v1 import host_pb2 as pb
from tests.coordinator import test_store
from tests.coordinator.test_store import finish, later, new

opened, core = test_store.opened, test_store.core


@pytest.fixture
def home(core, tmp_path):
    Settings(port=1, database=core.state.database.engine.url.render_as_string(False)).save(tmp_path / "old")
    return tmp_path / "old"


def restore(folder, file):
    header = backups.check(file)
    folder.mkdir(exist_ok=True)
    backups.restore(folder, file, header, None)


def rows(database, *names):
    with database.engine.connect() as connection:
        return [sorted(connection.execute(tables.metadata.tables[name].select()), key=repr) for name in names]


def test_a_backup_is_of_one_instant_and_holds_up_no_writer(core):
    with core.state.database.engine.connect() as connection:
        before = list(dumps.dump(connection))
    with core.state.database.engine.connect() as connection:
        begun = [next(lines := dumps.dump(connection)), next(lines)]
        core.works.create(new(core))
        assert [*begun, *lines] == before


def test_a_restore_keeps_the_team_and_trusts_nothing_that_hosts_may_have_outrun(core, home, tmp_path):
    core.hosts.published(core.alpha, [pb.OneTimeKey(id="one")])
    work = core.works.create(new(core))
    with core.state.database.engine.begin() as connection:
        row = {"id": "f", "team": work.team, "project": work.project, "author": core.me.id, "size": 2, "at": 0.5}
        connection.execute(tables.attachments.insert(), row | {"state": "", "content": b"\0\xff"})
    backups.back_up(home, file := tmp_path / "backup")
    restore(tmp_path / "new", file)

    assert file.stat().st_mode & 0o777 == 0o600
    same = "teams", "members", "secrets", "links", "attachments", "work_words"
    with closing(Database(f"sqlite:///{tmp_path}/new/plait.db")) as database, database.reading() as records:
        assert rows(database, *same) == rows(core.state.database, *same)
        assert (view(records.work(work.id)).agents[0].status, records.desired(core.alpha).key_ids) == ("lost", [])


def test_an_end_that_comes_after_a_restore_still_counts(core):
    work = core.works.create(new(core))
    with core.state.database.engine.begin() as connection:
        backups._catch_up(connection)
    finish(core, work)
    assert view(core.works.get(work.id)).agents[0].status == "finished"


def test_neither_a_database_with_data_nor_a_file_is_overwritten(core, home, tmp_path):
    backups.back_up(home, file := tmp_path / "backup")
    before = rows(core.state.database, *tables.metadata.tables)
    with pytest.raises(PlaitError, match="has data"):
        restore(home, file)
    with pytest.raises(PlaitError, match="exists already"):
        backups.back_up(home, file)
    assert rows(core.state.database, *tables.metadata.tables) == before


def test_a_backup_neither_migrates_a_database_nor_fills_an_empty_one(core, home, tmp_path):
    engine = core.state.database.engine
    for change, said in (
        ("UPDATE alembic_version SET version_num = '0'", "older"),
        ("DROP TABLE alembic_version", "empty"),
    ):
        with engine.begin() as connection:
            connection.exec_driver_sql(change)
        with pytest.raises(PlaitError, match=said):
            backups.back_up(home, tmp_path / "backup")
    assert not sa.inspect(engine).has_table("alembic_version")


@pytest.mark.parametrize("opened", ["sqlite"], indirect=True)
def test_a_damaged_or_newer_file_is_refused_with_nothing_made(home, tmp_path):
    backups.back_up(home, file := tmp_path / "backup")
    text = gzip.decompress(whole := file.read_bytes())
    damaged = [b"", b"plain", whole[:-1], whole[: len(whole) // 2], whole[:99] + bytes([whole[99] ^ 1]) + whole[100:]]
    damaged += map(gzip.compress, [text[:-64], text.replace(b"shop", b"shoe"), text + b"\n", b"[]\n"])
    newer = gzip.compress(text.replace(b'"plait_backup": 1', b'"plait_backup": 2'))
    for content in (*damaged, newer):
        file.write_bytes(content)
        with pytest.raises(PlaitError, match="a newer Plait" if content is newer else "cut short, altered"):
            restore(tmp_path / "new", file)
    assert not (tmp_path / "new").exists()


def test_places_are_remembered_so_that_a_start_in_another_folder_finds_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    kept = Settings(port=1).having(database="sqlite:///a.db", packages="b", redis="redis://c\r\n")
    assert (kept.database, kept.packages, kept.redis) == (f"sqlite:///{tmp_path}/a.db", f"{tmp_path}/b", "redis://c")


async def test_retention_takes_only_works_that_are_long_over_and_gone_from_their_hosts(core):
    old, undropped, open, recent = works = [core.works.create(new(core)) for _ in range(4)]
    for work in works:
        finish(core, work)
    with core.state.database.engine.begin() as connection:
        connection.execute(tables.comments.insert(), {"work": old.id, "number": 1, "state": ""})
    for work, day in ((old, 0), (undropped, 0), (recent, 2)):
        later(core, days=day)
        core.works.discard(work.id)
        if work is not undropped:
            core.hosts.reported((core.alpha, [pb.Report(work_id=work.id, dropped=True)]))

    later(core, days=31)
    await chores.forget(core.state, 30)

    with core.state.database.engine.connect() as connection:
        assert set(connection.scalars(sa.select(tables.works.c.id))) == {undropped.id, open.id, recent.id}
    assert old.id not in str(rows(core.state.database, *tables.metadata.tables))
