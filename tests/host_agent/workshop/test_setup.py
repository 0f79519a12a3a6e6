import asyncio
import os

import pytest

from plait_host_agent.workshop import disk
from tests.rig import monorepo
from tests.rig.repos import git, write


def installing(shop):
    """A setup that installs only where nothing is installed yet, and counts how often."""
    install = (
        f'echo >>{shop.outside}/installs; mkdir node_modules; pwd >node_modules/home; ln -s "$PWD" node_modules/self'
    )
    return f"test -d node_modules || {{ {install}; cp source node_modules/source; }}"


def installs(shop):
    return len((shop.outside / "installs").read_text())


async def passes(shop, setup, check="true", settings=(), **order):
    ran = await shop.run({"setup": setup, "checks": [check], **dict(settings)}, **order)
    assert [step.state for step in ran.steps] == ["passed", "passed"], shop.note(ran.item.transcript)
    return shop.note(ran.item.transcript)


async def test_of_eight_copies_one_installs_and_each_gets_folders_that_lead_to_itself(shop):
    shop.base = shop.commit({"source": "one"})
    check = 'test "$(cat node_modules/home)" = "$PWD" -a node_modules/self -ef . && echo mine >node_modules/home'
    await asyncio.gather(*(passes(shop, installing(shop), check) for _ in range(8)))
    assert installs(shop) == 1


async def test_a_change_to_what_setup_reads_installs_anew_and_a_build_is_never_restored(shop):
    shop.base = shop.commit({"source": "one", "app": "one"})
    setup = f"{installing(shop)}; test -d dist || {{ mkdir dist; cp ap? dist; }}"
    settings = {"setup_inputs": ["*.cfg"]}
    await passes(shop, setup, settings=settings)
    await passes(shop, setup, "grep two dist/app", settings, commit=shop.commit({"app": "two"}))
    assert installs(shop) == 1
    for count, path in enumerate(["web/package.json", "a.cfg", "source"], 2):
        await passes(shop, setup, settings=settings, commit=shop.commit({path: "two"}, on=shop.base))
        assert installs(shop) == count


async def test_only_a_copy_of_the_base_fills_the_cache(shop):
    shop.base = shop.commit({"Makefile": "deps:\n\tmkdir -p node_modules\n"})
    agents = shop.commit({"Makefile": "deps:\n\tmkdir -p node_modules/poison\n"})
    await passes(shop, "make deps", commit=agents)
    await passes(shop, "make deps", "test ! -e node_modules/poison")


@pytest.mark.parametrize("setup", ["mkdir node_modules dist", "test -d node_modules || mkdir node_modules dist"])
async def test_a_setup_that_does_not_work_on_top_of_the_cache_runs_without_it(shop, setup):
    logs = [await passes(shop, setup, "test -d dist") for _ in range(3)]
    assert ["restored" in log for log in logs] == [False, True, False]


async def test_a_folder_with_a_binary_that_names_its_copy_is_not_cached(shop):
    for _ in range(2):
        await passes(shop, 'mkdir -p vendor; test -e vendor/a || printf "\\0$PWD" >vendor/a', 'grep -F "$PWD" vendor/a')


async def test_the_cache_keeps_to_its_budget_and_is_pruned(shop):
    shop.folders.config.write_text("[host]\nsetup_cache_gb = 0.00015\n")
    for number in range(3):
        await passes(shop, f"mkdir -p deps; head -c 100000 /dev/zero >deps/{number}")
    assert len(os.listdir(shop.folders.setups)) == 1

    for free, left in (False, 1), (True, 0):
        assert {use.what: use.bytes for use in disk.survey(shop.folders, free)}["setup cache"] > 100_000
        assert len(os.listdir(shop.folders.setups)) == left


@pytest.fixture(scope="module")
def programs():
    """Fetched before `shop` empties the environment, which says where packages come from."""
    return monorepo.programs()


async def test_what_uv_and_pnpm_installed_in_one_copy_uses_the_code_of_the_next(programs, shop, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    for name, program in programs.items():
        (tmp_path / "bin" / name).symlink_to(program)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    shop.base, setup = shop.commit(monorepo.FILES), "pnpm install && cd api && uv sync"
    await passes(shop, setup)
    edited = shop.commit({"packages/prices/index.js": "console.log('js' + 'edit')", "api/src/api.py": "main = print"})

    check = 'api/.venv/bin/api && api/.venv/bin/python -c "import api; assert api.main is print" && cd packages/web'
    log = await passes(shop, setup, f"{check} && node -e 'require(`prices`)'", commit=edited)
    assert "restored" in log and "jsedit" in log and "again" not in log


def test_what_setup_left_stays_out_of_snapshots_until_it_is_changed(shop):
    start = shop.commit({".gitignore": "dist/\nnode_modules/\n", "lock": "1", "edited": "1", "gone": "1"})
    copy = shop.project.copies.take("a", start)
    copy.begin_setup()
    made = ["lock", "edited", "gen/a", "gen/b", ".env", "dist/a", "node_modules/a"]
    write(copy.path, dict.fromkeys(made, "setup") | {"gone": None})
    assert copy.snapshot().commit == start
    copy.end_setup()

    write(copy.path, {"node_modules/.cache": "", "lock": "setup"})
    git(copy.path, "add", "-A")
    snapshot = copy.snapshot()
    assert (snapshot.commit, snapshot.omissions, snapshot.ignored) == (start, [], [])
    assert {omission.path for omission in snapshot.provided} == {"lock", "edited", "gone", "gen/a", "gen/b", ".env"}

    write(copy.path, dict.fromkeys(["edited", "gen/b", ".env", "dist/report"], "agent"))
    snapshot = copy.snapshot()
    assert shop.store.touched(start, snapshot.commit) == {b"edited": "M", b"gen/b": "A"}
    assert [omission.path for omission in snapshot.omissions + snapshot.ignored] == [".env", "dist/"]
