import subprocess

import pytest

from plait_integration.comparing.compare import Change, Comparer, Extra, Finding
from plait_proto.errors import Kind, PlaitError
from tests.rig.stores import Project, edited, numbered, shared_project

FILES = {
    "a": numbered(),
    "b": numbered(30),
    "picture": b"\0base",
    "crlf": numbered().replace("\n", "\r\n"),
    "lib/one": "one\n",
    "lib/two": "two\n",
    "LOG": "log\n",
    ".gitattributes": "LOG merge=union\n",
    "shop/migrations/0001_initial.py": "initial\n",
    "workspace/pnpm-lock.yaml": "lock\n",
    "workspace/uv.lock": "lock\n",
    "workspace/apart/package-lock.json": "lock\n",
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    yield from shared_project(tmp_path_factory, FILES)


@pytest.fixture
def processes(monkeypatch):
    """The arguments of each process that has been started."""
    started, popen = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda args, **options: started.append(args) or popen(args, **options))
    return started


def commit(project, files, parent=None):
    return project.writer("someone", files, parent).commit


def change(project, files, start=None, base=None):
    base = base or project.base
    return Change(base, start or base, commit(project, files, start or base))


def found(project, first, second, resolutions=(), **extra):
    first, second = (each if isinstance(each, Change) else change(project, each) for each in (first, second))
    return {f.kind: list(f.paths) for f in Comparer(project.store).pair(first, second, Extra(**extra), resolutions)}


def either_way(project, first, second):
    forward = found(project, first, second)
    assert found(project, second, first) == forward
    return forward


def test_an_overlap_is_told_from_a_conflict_and_clears_on_revert(project):
    comparer, first = Comparer(project.store), change(project, {"a": numbered(l3="first")})
    saves = [change(project, {"a": text}) for text in (numbered(l15="second"), numbered(l3="second"), numbered())]
    overlap, conflict = Finding("same_files", ("a",)), Finding("would_conflict", ("a",), {"a": [(3, 7)]})
    assert [comparer.pair(first, save, Extra()) for save in saves] == [[overlap], [overlap, conflict], []]


@pytest.mark.parametrize(
    ("first", "second", "same", "conflicting"),
    [
        ({"a": None, "c": numbered()}, {"a": numbered(l1="1")}, ["a"], []),
        ({"a": None, "x": numbered()}, {"a": None, "y": numbered()}, ["a"], ["a", "x", "y"]),
        ({"Util.py": "1"}, {"util.py": "2"}, ["Util.py", "util.py"], []),
        ({"Docs/x": "1", "other": ""}, {"docs/y": "2"}, ["Docs/x", "docs/y"], []),
        ({"caf\u00e9": "1"}, {"CAFE\u0301": "2"}, ["CAFE\u0301", "caf\u00e9"], []),
        ({"X": "1"}, {"x/in": "2"}, ["X", "x/in"], []),
        ({"x": "1"}, {"x/in": "2"}, ["x", "x/in"], ["x"]),
        ({"docs/x": "1"}, {"docs/y": "2"}, [], []),
        ({"LOG": "log\n1\n"}, {"LOG": "log\n2\n"}, ["LOG"], []),
        ({"picture": b"\0one"}, {"picture": b"\0two"}, ["picture"], ["picture"]),
        ({"crlf": FILES["crlf"].replace("e 2\r", "\r")}, {"crlf": FILES["crlf"].replace("e 9", "")}, ["crlf"], []),
        ({b"-\xff *\n": "1\n"}, {b"-\xff *\n": "2\n"}, ["-\\xff *\n"], ["-\\xff *\n"]),
        ({"lib/one": None, "lib/two": None, "src/one": "one\n"}, {"lib/new": "new"}, [], ["lib/new", "src/new"]),
    ],
)
def test_shared_and_conflicting_files_are_named(project, first, second, same, conflicting):
    expected = {"same_files": same, "would_conflict": conflicting}
    assert either_way(project, first, second) == {kind: paths for kind, paths in expected.items() if paths}


def test_a_conflict_that_a_person_resolved_is_not_predicted(project):
    edits = [{"a": numbered(l3=name)} for name in ("one", "two")]
    stopped = project.combine(project.writer("one", edits[0]), project.writer("two", edits[1]))
    resolution = project.resolve(stopped, {"a": numbered(l3="both")})
    assert found(project, *edits, [resolution]) == {"same_files": ["a"]}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("shop/migrations/0002_price.py", "shop/migrations/0002_stock.py"),
        ("alembic/versions/1975ea83b712_account.py", "alembic/versions/ae1027a6acf_column.py"),
        ("api/migrations/versions/1975ea83b712_.py", "api/migrations/versions/2026/ae1027a6acf_.py"),
        ("db/versions/1975ea83b712_a.py", "db/versions/2026_01_02_0000-ae1027a6acf0_b.py"),
        ("db/migrate/20260101000000_a.rb", "db/migrate/20260102000000_b.rb"),
        ("db/animals_migrate/20260101000000_a.rb", "db/animals_migrate/20260102000000_b.rb"),
        ("prisma/migrations/20260101000000_a/migration.sql", "prisma/migrations/20260102000000_b/migration.sql"),
        ("drizzle/0001_a.sql", "drizzle/0001_b.sql"),
        ("drizzle/20260101000000_a/migration.sql", "drizzle/20260102000000_b/migration.sql"),
        ("resources/db/migration/V2.1__a.sql", "resources/db/migration/later/V2_1__b.sql"),
        ("schema/V2__a.sql", "schema/V2__b.sql"),
        ("resources/db/changelog/changes/a.yaml", "resources/db/changelog/db.changelog-2.0.xml"),
        ("migrations/20260101000000_a.js", "migrations/20260102000000_b.ts"),
        ("database/migrations/2026_01_01_000000_a.php", "database/migrations/2026_01_02_000000_b.php"),
        ("priv/repo/migrations/20260101000000_a.exs", "priv/repo/migrations/20260102000000_b.exs"),
        ("Data/Migrations/20260101000000_A.cs", "Data/Migrations/20260102000000_B.Designer.cs"),
        ("db/000002_a.up.sql", "db/000002_b.down.sql"),
    ],
)
def test_migrations_added_to_one_sequence_are_flagged_and_to_two_are_not(project, first, second):
    assert found(project, {first: "1"}, {second: "2"}) == {"migrations": sorted([first, second])}
    assert found(project, {first: "1"}, {f"other/{second}": "2"}) == {}


@pytest.mark.parametrize("name", ["__init__.py", "0001_initial.py", "README.md", "env.py"])
def test_only_a_new_migration_counts(project, name):
    assert found(project, {"shop/migrations/0002_a.py": "1"}, {f"shop/migrations/{name}": "2"}) == {}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("pyproject.toml", "uv.lock"),
        ("api/requirements/dev.txt", "api/setup.py"),
        ("web/package.json", "web/yarn.lock"),
        ("Cargo.toml", "Cargo.lock"),
        ("go.mod", "go.sum"),
        ("shop.gemspec", "Gemfile.lock"),
        ("pom.xml", "pom.xml"),
        ("build.gradle.kts", "gradle/libs.versions.toml"),
        ("App/App.csproj", "App/packages.lock.json"),
        ("Package.swift", "Package.resolved"),
        ("composer.json", "composer.lock"),
    ],
)
def test_changes_to_the_dependencies_of_one_package_are_flagged_and_of_two_are_not(project, first, second):
    assert found(project, {first: "1"}, {second: "2"})["dependencies"] == sorted({first, second})
    assert found(project, {f"one/{first}": "1"}, {f"two/{second}": "2"}) == {}


def test_two_ecosystems_in_one_folder_are_two_packages(project):
    assert found(project, {"package.json": "1"}, {"pyproject.toml": "2"}) == {}


def test_packages_that_share_a_lock_file_count_as_one(project):
    member = "workspace/apps/a/package.json"
    for other in ("workspace/b/package.json", "workspace/pnpm-lock.yaml"):
        assert found(project, {member: "1"}, {other: "2"}) == {"dependencies": [member, other]}
    assert found(project, {member: "1"}, {"workspace/apart/package.json": "2"}) == {}
    assert found(project, {"workspace/uv.lock": "1"}, {"workspace/docs/requirements.txt": "2"}) == {}


@pytest.mark.parametrize(
    ("pattern", "first", "second"),
    [("steps/", "1/up", "2/up"), ("/*/steps/*", "1/up", "2"), ("*.cql", "1.cql", "2.cql")],
)
def test_a_project_names_sequences_of_its_own(project, pattern, first, second):
    ours, theirs = f"one/steps/{first}", f"one/steps/{second}"
    assert found(project, {ours: ""}, {theirs: ""}, migrations=(pattern,)) == {"migrations": [ours, theirs]}
    assert found(project, {ours: ""}, {f"two/steps/{second}": ""}, migrations=(pattern,)) == {}


def test_a_project_names_manifests_of_its_own(project):
    extra = {"dependencies": ("mix.*",)}
    assert found(project, {"mix.exs": ""}, {"mix.lock": ""}, **extra) == {"dependencies": ["mix.exs", "mix.lock"]}
    assert found(project, {"mix.exs": ""}, {"other/mix.lock": ""}, **extra) == {}


def busy(name):
    """An edit that raises every kind against another."""
    return {"a": numbered(l3=name), "picture": f"\0{name}", "uv.lock": name, f"shop/migrations/0002_{name}.py": name}


def test_what_a_writer_inherited_from_a_dependency_raises_nothing(project):
    dependent = change(project, {"b": "own"}, commit(project, busy("dependency")))
    assert either_way(project, busy("other"), dependent) == {}


def test_rewriting_the_lines_of_a_dependency_is_no_conflict_with_an_edit_between_them(project):
    start = commit(project, {"a": numbered(l5="dependency", l9="dependency")})
    dependent = change(project, {"a": numbered(l5="again", l9="again")}, start)
    assert either_way(project, {"a": numbered(l7="other")}, dependent) == {"same_files": ["a"]}


def test_a_file_is_followed_through_an_inherited_rename(project):
    dependent = change(project, {"c": numbered(l3="own")}, commit(project, {"a": None, "c": numbered()}))
    findings = either_way(project, {"a": numbered(l3="other")}, dependent)
    assert findings == {"same_files": ["c"], "would_conflict": ["c"]}


def test_a_folder_emptied_together_with_an_inherited_change_is_seen_to_be_renamed(project):
    dependent = change(project, {"lib/new": "new"}, commit(project, {"lib/two": None}))
    assert found(project, {"lib/one": None, "src/one": "one\n"}, dependent).keys() == {"would_conflict"}


def test_a_new_file_and_an_inherited_removal_are_seen_to_be_a_rename(project):
    dependent = change(project, {"c": numbered()}, commit(project, {"a": None}))
    assert found(project, dependent, {"a": None}) == {"would_conflict": ["a", "c"]}


def test_what_a_newer_base_changed_raises_nothing(project):
    assert either_way(project, busy("old"), change(project, {"b": "own"}, base=commit(project, busy("main")))) == {}


@pytest.mark.parametrize("since", [{}, busy("since")])
@pytest.mark.parametrize("inherited", [{}, busy("dependency")])
def test_a_change_that_the_other_base_holds_as_a_squashed_commit_raises_nothing(project, inherited, since):
    old = change(project, busy("old"), commit(project, inherited) if inherited else None)
    base = commit(project, since, commit(project, inherited | busy("old"), commit(project, {"b": "before"})))
    assert either_way(project, old, change(project, busy("new"), base=base)) == {}


def test_a_change_that_was_squashed_beside_other_edits_of_its_file_raises_nothing(project):
    base = commit(project, {"a": numbered(l3="old", l15="main")})
    new = change(project, {"a": numbered(l3="new", l15="main")}, base=base)
    assert either_way(project, {"a": numbered(l3="old")}, new) == {}


def test_works_with_different_bases_still_raise_what_is_their_own(project):
    new = change(project, busy("new"), base=commit(project, busy("main")))
    findings = either_way(project, busy("old"), new)
    assert findings["same_files"] == findings["would_conflict"] == ["a", "picture", "uv.lock"]
    assert findings["migrations"] == ["shop/migrations/0002_new.py", "shop/migrations/0002_old.py"]
    assert findings["dependencies"] == ["uv.lock"]


def test_a_conflict_with_a_newer_base_is_not_the_pairs(project):
    new = change(project, {"a": numbered(l3="main", l15="new")}, base=commit(project, {"a": numbered(l3="main")}))
    assert either_way(project, {"a": numbered(l3="old")}, new) == {"same_files": ["a"]}


def test_a_missing_commit_is_an_error_until_it_arrives(project):
    comparer, first = Comparer(project.store), change(project, {"a": "first"})
    late = change(project, {"a": "late"})
    file = project.store.path / "objects" / late.commit[:2] / late.commit[2:]
    file.unlink()
    with pytest.raises(PlaitError) as raised:
        comparer.pair(first, late, Extra())
    assert raised.value.kind == Kind.NOT_FOUND
    assert len(comparer.pair(first, change(project, {"a": "late"}), Extra())) == 2


def test_bases_with_no_shared_history_are_an_error_and_not_a_conflict(project):
    stranger = project.store.commit(edited(project.store, project.base, {"b": "other"}), [], "Unrelated")
    with pytest.raises(PlaitError, match="no history that joins"):
        found(project, {"a": "1"}, change(project, {"a": "2"}, base=stranger))


def test_comparing_goes_on_after_the_store_frees_its_trial_commits(tmp_path, project):
    project = Project(tmp_path, FILES)
    first = change(project, {"a": numbered(l3="first")}, commit(project, {"x": "x"}))
    saves = [change(project, {"a": numbered(l3=text)}, commit(project, {"y": "y"})) for text in "12"]
    for number, each in enumerate([first, *saves]):
        project.store.keep(str(number), each.commit)
    comparer = Comparer(project.store)
    before = comparer.pair(first, saves[0], Extra())
    project.store.git.run("prune", "--expire=now")
    assert comparer.pair(first, saves[1], Extra()) == before


def test_each_change_is_read_once_and_only_a_pair_that_could_conflict_is_merged(project, processes):
    apart = [change(project, {f"lib/{n}": "new"}) for n in range(4)] + [
        change(project, {"lib/one": None, "1": "one\n"})
    ]
    rivals = [change(project, {"a": text}) for text in "12"]
    comparer = Comparer(project.store)
    processes.clear()
    assert not any(comparer.pair(one, other, Extra()) for one in apart for other in apart + rivals if one != other)
    assert len(processes) == len(apart + rivals)
    findings = comparer.pair(*rivals, Extra())
    processes.clear()
    assert (comparer.pair(*rivals, Extra()), processes) == (findings, [])


def test_claims_and_bounds_hold_both_names_of_a_rename_and_odd_names(project):
    moved = change(project, {"a": None, "lib/a": numbered(), ":(top)x": "", "lib/key": "", b"lib/\xff *\n": ""})
    comparer = Comparer(project.store)
    assert comparer.paths(moved) == [":(top)x", "a", "lib/\\xff *\n", "lib/a", "lib/key"]
    assert comparer.outside(moved, ["lib/*", "!key"]) == [":(top)x", "a", "lib/key"]
    assert comparer.outside(moved, ["./lib/*", "!./lib/key"]) == [":(top)x", "a", "lib/key"]
    assert comparer.outside(moved, []) == []
