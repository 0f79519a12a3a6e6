"""Trouble between agents, seen while they work."""

from contextlib import ExitStack

from tests.rig import coding_tools
from tests.rig.machines import agent, eventually, named
from tests.rig.model import ScriptedModel, Text, bash
from tests.rig.repos import commit

LINES = "".join(f"{number}\n" for number in range(1, 21))


def until(machine, work, *kinds):
    """Its warnings, by kind, once they are these."""

    def reached():
        found = {warning["kind"]: warning for warning in machine.work(work)["warnings"]}
        return found.keys() == set(kinds) and [found]

    return eventually(reached)[0]


def test_two_running_agents_on_two_hosts_get_an_overlap_then_a_conflict_and_it_clears(alpha, beta, gate):
    commit(alpha.cwd, {"app.txt": LINES, "base.txt": "x\n"})
    first, second, third, end = (gate() for _ in range(4))
    steps = f"sed -i s/^20$/b/ app.txt; {first}; sed -i s/^1$/b/ app.txt; {second}; git checkout -q app.txt; {third}"
    work = alpha.start(
        agent("before", "echo 1 >> base.txt"),
        agent("a", f"sed -i s/^1$/a/ app.txt; echo a >> base.txt; {end}", ["before"]),
        agent("b", steps, ["before"], host="beta"),
    )
    overlap = until(alpha, work, "same_files")["same_files"]
    assert (overlap["agents"], overlap["count"], overlap["paths"]) == (["a", "b"], 1, ["app.txt"])
    assert f"app.txt   {work['id']}/a (running), {work['id']}/b (running)" in beta("claims").stdout
    assert alpha.json("attention") == []

    first.open()
    conflict = until(alpha, work, "same_files", "would_conflict")["would_conflict"]
    assert conflict["files"][0]["lines"] == [[1, 5]]
    assert f"plait defer {work['id']}/b a" in alpha("attention").stdout
    assert (
        f"{work['id']}/a and {work['id']}/b would conflict in 1 file:\n  app.txt: lines 1-5" in beta("warnings").stdout
    )

    second.open()
    until(alpha, work)
    assert [named(alpha.work(work), name)["status"] for name in "ab"] == ["running"] * 2
    kinds = [e["kind"] for e in alpha.api.get("/api/events", work=work["id"]) if e["kind"].startswith("warning")]
    assert kinds == ["warning.raised"] * 2 + ["warning.cleared"] * 2
    third.open(), end.open()
    assert alpha.json("wait")["warnings"] == []


def test_writers_that_merge_cleanly_are_still_flagged_by_the_time_that_run_returns(alpha):
    files = {"shop/migrations/0001_initial.py": "", "pyproject.toml": LINES, "uv.lock": LINES, "own.deps": LINES}
    commit(alpha.cwd, files | {"db/steps/1.up": ""})
    rules = '\ufeff[Warnings]\r\nmigrations = ["db/steps/*.up"]\r\n'
    (alpha.cwd / "plait.toml").write_text(rules)
    done = alpha(
        "run", "x", "--yes", "--team",
        alpha.team_file([
            agent("a", "touch shop/migrations/0002_a.py Util.py db/steps/2a.up; echo x >> pyproject.toml"),
            agent("b", "touch shop/migrations/0002_b.py util.py db/steps/2b.up; echo x >> uv.lock"),
        ]),
    )  # fmt: skip
    assert "Warning (migrations): a and b add migrations to the same sequence" in done.stdout
    found = {warning["kind"]: warning["paths"] for warning in alpha.json("status")["warnings"]}
    assert found == {
        "migrations": ["db/steps/2a.up", "db/steps/2b.up", "shop/migrations/0002_a.py", "shop/migrations/0002_b.py"],
        "dependencies": ["pyproject.toml", "uv.lock"],
        "same_files": ["Util.py", "util.py"],
    }


def test_open_works_are_compared_with_each_other_until_one_is_applied_and_inherited_changes_raise_none(alpha):
    commit(alpha.cwd, {"app.txt": LINES})
    one = alpha.run(agent("a", "sed -i s/^1$/a/ app.txt"), flags=("--branch", "topic"))
    two = alpha.run(agent("b", "sed -i s/^1$/b/ app.txt"), flags=("--branch", "Topic"))
    assert [(each["kind"], each["agents"]) for each in two["warnings"]] == [
        (kind, [f"{one['id']}/a", "b"]) for kind in ("would_conflict", "same_branch", "same_files")
    ]
    until(alpha, one, "would_conflict", "same_branch", "same_files")
    assert len(alpha.json("warnings")) == 3
    alpha("discard", two["id"], "--yes")
    until(alpha, one)

    commit(alpha.cwd, {"app.txt": LINES.replace("1", "a", 1)})
    assert alpha.run(agent("c", "sed -i s/^a$/c/ app.txt"))["warnings"] == []
    assert "not a name that git allows" in alpha("run", "x", "--branch", "a..b", "--yes", expect=2).stderr


def test_a_work_that_only_became_a_branch_stays_open_until_it_is_applied(alpha):
    one = alpha.run(agent("a", "echo a > new"))
    alpha("apply", "--branch", "t")
    two = alpha.run(agent("b", "echo b > new"), flags=("--branch", "t"))
    assert [each["kind"] for each in two["warnings"]] == ["would_conflict", "same_branch", "same_files"]
    alpha("apply", one["id"])
    alpha("apply", one["id"], "--branch", "u")
    until(alpha, two)


def test_a_combined_result_that_was_committed_by_hand_and_edited_since_raises_nothing(alpha):
    commit(alpha.cwd, {"app.txt": LINES})
    alpha.run(agent("a", "sed -i s/^1$/a/ app.txt"), agent("b", "sed -i s/^20$/b/ app.txt"))
    for first in "a", "main":
        commit(alpha.cwd, {"app.txt": LINES.replace("1", first, 1).replace("20", "b")})
    assert alpha.run(agent("c", "sed -i s/^main$/c/ app.txt"))["warnings"] == []


def test_a_conflict_between_two_works_of_one_driver_is_in_attention_once_with_the_choices_of_both(alpha, gate):
    works = {name: alpha.start(agent(name, f"echo {name} > new; {gate()}")) for name in "ab"}
    for work in works.values():
        until(alpha, work, "same_files", "would_conflict")
    (entry,) = alpha.json("attention")
    pauses = {choice["command"] for choice in entry["choices"] if choice["action"] == "pause"}
    assert pauses == {f"plait pause {work['id']}/{name}" for name, work in works.items()}


def test_when_the_host_that_compares_goes_away_another_takes_over(pair, gate):
    alpha, beta = pair
    held, end = gate(), gate()
    work = alpha.start(
        agent("a", f"echo a > one; {end}", host="beta"), agent("b", f"echo b > one; {held}; rm one; {end}", host="beta")
    )
    until(alpha, work, "same_files", "would_conflict")
    alpha.kill()
    assert eventually(lambda: beta.work(work)["warnings"][0]["paths"]) == ["one"]
    held.open()
    until(beta, work)


def test_a_change_out_of_bounds_is_flagged_at_once_and_again_with_the_result(alpha, gate):
    script = f"cat > prompt.md; mkdir src; touch src/ok.py src/no.txt; {(held := gate())}"
    work = alpha.start(agent("a", script, allowed_paths=["src/*", "!*.txt", "*.md"]))
    assert until(alpha, work, "out_of_bounds")["out_of_bounds"]["paths"] == ["src/no.txt"]
    assert alpha.json("attention")[0]["kind"] == "out_of_bounds"
    held.open()
    assert "outside its allowed paths:\n  src/no.txt" in alpha("wait").stdout
    assert "outside its allowed paths" in alpha("apply").stderr
    assert "Your allowed paths" in (alpha.cwd / "prompt.md").read_text()


def test_claims_that_are_too_many_to_list_are_counted_last(alpha):
    work = alpha.run(agent("a", "seq 1002 | xargs touch"))
    assert alpha("claims").stdout.splitlines()[-1] == f"and 2 more  {work['id']}/a (finished)"


def test_a_deferred_writer_goes_on_top_and_the_conflict_is_gone(alpha, gate):
    work = alpha.start(
        agent("a", f"echo a >> app.txt; {(held := gate())}"),
        agent("b", f"echo b >> app.txt; [ $PLAIT_ATTEMPT = 2 ] || {{ {gate()}; }}"),
    )
    until(alpha, work, "same_files", "would_conflict")
    other = alpha.run(agent("a", "true"))
    assert "of its own work" in alpha("defer", f"{work['id']}/b", f"{other['id']}/a", expect=2).stderr
    alpha("defer", f"{work['id']}/b", "A")
    held.open()
    work = alpha.json("wait", work["id"])
    assert (work["warnings"], alpha.files(work)["app.txt"][-3:]) == ([], "a\nb")


def test_the_observer_tells_a_real_tool_on_another_host_of_an_overlap_and_the_paths_travel_sealed(machine):
    claude = coding_tools.fetched("claude")
    alpha, beta = machine("alpha"), machine("beta")
    with ExitStack() as stack:
        steps = [bash("echo b >> canary-path.txt"), *[bash("sleep 0.2")] * 300]
        model = stack.enter_context(ScriptedModel(claude.dialect, lambda _: steps))
        beta.use((claude, model))
        alpha("up", "--name", "alpha")
        beta.join(alpha)
        beta.clone(alpha.project({"canary-path.txt": LINES}))
        work = alpha.start(agent("a", "sed -i s/^1$/a/ canary-*"), agent("b", "x", harness="claude", host="beta"))
        eventually(lambda: any(notice["applied"] for notice in named(alpha.work(work), "b")["notices"]))
        model.play(Text("Done."))
        work = alpha.json("wait")
    assert "Another agent, a, is changing files" in model.requests[-1].text
    assert (named(work, "b")["attempt"], named(work, "b")["notices"][0]["applied"]) == (1, True)
    assert [(each["kind"], each["data"]["about"]) for each in alpha.json("audit", "--member", "observer")] == [
        ("observer.told", "a")
    ]
    assert not any(b"canary-path" in path.read_bytes() for path in alpha.home.coordinator.rglob("*") if path.is_file())
