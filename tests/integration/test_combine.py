import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plait_integration.bundles import pack, unpack
from plait_integration.combining.combine import Combined, ConflictedFile, Writer, combine
from plait_integration.store import Store
from plait_proto.errors import Kind, PlaitError
from tests.rig.repos import git, write
from tests.rig.stores import Entry, numbered, shared_project

FILES = {
    "a": numbered(),
    "b": numbered(30),
    "picture": b"\0base",
    "crlf": numbered().replace("\n", "\r\n"),
    "lib/one": "one\n",
    "LOG": "log\n",
    "deep/er/lock": numbered(),
    ".gitattributes": "LOG merge=union\nb merge=custom conflict-marker-size=3\n",
    "deep/.gitattributes": "lock -merge\n",
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    yield from shared_project(tmp_path_factory, FILES)


def pair(project, first, second):
    return project.combine(project.writer("first", first), project.writer("second", second))


def test_no_writers_give_the_base_and_a_chain_gives_its_last_commit(project):
    one = project.writer("one", {"a": "1"})
    two = project.writer("two", {"a": "2"}, one.commit)
    assert project.combine() == Combined(project.base, [], None, [])
    assert project.combine(one, two) == Combined(two.commit, ["one", "two"], None, [one.commit, two.commit])


def test_writers_that_changed_nothing_are_combined_and_add_nothing(project):
    busy = project.writer("busy", {"a": "1"})
    combined = project.combine(busy, project.writer("idle", {}), Writer("absent", project.base, project.base))
    assert combined.combined == ["busy", "idle", "absent"]
    assert project.files(combined.commit) == project.files(busy.commit)


def test_a_diamond_holds_each_change_once_with_real_merge_parents(project):
    top = project.writer("top", {"LOG": "log\ntop\n"})
    left = project.writer("left", {"a": numbered(l1="left"), "Util.py": "U"}, top.commit)
    right = project.writer("right", {"a": numbered(l9="right"), "util.py": "u"}, top.commit)
    start = project.combine(top, left, right).commit
    assert git(project.store.path, "rev-parse", f"{start}^@").split() == [left.commit, right.commit]
    bottom = project.writer("bottom", {"a": numbered(l1="left again", l9="right again")}, start)
    combined = project.combine(top, project.writer("aside", {"a": numbered(l20="aside")}), left, right, bottom)
    changed = {"LOG": "log\ntop\n", "a": numbered(l1="left again", l9="right again", l20="aside")}
    assert project.files(combined.commit) == project.files(project.base) | changed | {"Util.py": "U", "util.py": "u"}


def test_it_stops_at_the_first_conflict_and_says_who_which_files_and_which_lines(project):
    one = project.writer("one", {"b": numbered(30, l3="one", l20="one")})
    aside = project.writer("aside", {"a": "aside"})
    two = project.writer("the second", {"b": numbered(30, l3="two", l20="two"), "new": "new"})
    combined = project.combine(one, aside, two, project.writer("late", {"a": "late"}))
    conflict = combined.conflict
    assert (combined.commit, combined.combined) == (project.combine(one, aside).commit, ["one", "aside"])
    assert (conflict.agent, conflict.against) == ("the second", ["one"])
    assert conflict.files == [ConflictedFile("b", "text", [(3, 7), (24, 28)])]
    marked = project.files(conflict.commit)
    assert marked["b"].split("\n")[23:28] == [
        "<<<<<<< combined-so-far",
        "one",
        "=======",
        "two",
        ">>>>>>> agent-the-second",
    ]
    assert marked["new"] == "new"


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({"picture": b"\0one"}, {"picture": b"\0two"}, {"picture": "binary"}),
        ({"a": None}, {"a": "edited"}, {"a": "edit against delete"}),
        ({b"-\xff *\n": "1\n"}, {b"-\xff *\n": "2\n"}, {"-\\xff *\n": "text"}),
        ({"x/in": "1"}, {"x": "2"}, {"x~agent-second": "file against folder"}),
        ({"a": None, "x": numbered()}, {"a": None, "y": numbered()}, {"x": "rename", "y": "rename"}),
        ({"a": None}, {"a": None, "y": numbered()}, {"y": "rename against delete"}),
        ({"lib/one": None, "src/one": "one\n"}, {"lib/two": "two\n"}, {"src/two": "renamed folder"}),
        ({"x": Entry("120000", "a")}, {"x": Entry("120000", "b")}, {"x": "symbolic link"}),
        ({"x": Entry("100755", "a")}, {"x": "a"}, {"x": "file type"}),
        ({"deep/er/lock": numbered(l1="1")}, {"deep/er/lock": numbered(l9="2")}, {"deep/er/lock": "binary"}),
    ],
)
def test_each_kind_of_conflict_is_named(project, first, second, expected):
    conflict = pair(project, first, second).conflict
    assert {file.path: file.kind for file in conflict.files} == expected
    assert conflict.against == ["first"]


def test_only_the_attributes_of_the_base_apply(project):
    write(Path.home(), {".config/git/attributes": "* merge=union\n", ".gitconfig": "[merge]\ndefault=union\n"})
    attributes = {".gitattributes": "a merge=union\n"}
    combined = pair(project, {"LOG": "log\none\n", "a": "one\n"} | attributes, {"LOG": "log\ntwo\n", "a": "two\n"})
    assert [file.path for file in combined.conflict.files] == ["a"]
    assert project.files(combined.conflict.commit)["LOG"] == "log\none\ntwo\n"


def test_two_edits_of_a_crlf_file_change_two_lines(project):
    first, second, both = (
        numbered(**lines).replace("\n", "\r\n") for lines in ({"l1": "1"}, {"l9": "2"}, {"l1": "1", "l9": "2"})
    )
    assert project.files(pair(project, {"crlf": first}, {"crlf": second}).commit)["crlf"] == both


def test_a_missing_commit_is_an_error_and_not_a_conflict(project):
    with pytest.raises(PlaitError) as raised:
        project.combine(project.writer("one", {"a": "1"}), Writer("two", project.base, "1" * 40))
    assert raised.value.kind == Kind.NOT_FOUND


def test_combining_and_packing_read_no_older_history(project, tmp_path):
    store = Store.open(tmp_path / "store")
    chain = "".join(f"commit refs/old\ncommitter A <a> {1_700_000_000 + n} +0000\ndata 0\n" for n in range(30))
    store.git.run("fast-import", input=chain.encode())
    base, *_, oldest = store.git.text("rev-list", "refs/old").split()
    (store.path / "objects" / oldest[:2] / oldest[2:]).unlink()
    writers = [Writer(name, base, store.commit(f"{base}^{{tree}}", [base], name)) for name in "abc"]
    assert pack(store, combine(store, base, writers).commit, [base], tmp_path / "bundle")


EDITS = st.dictionaries(
    st.sampled_from(["a", "LOG", "picture", "new", "lib/two"]),
    st.sampled_from([None, numbered(l1="x"), numbered(l1="y"), numbered(l9="z"), "\0"]),
    min_size=1,
    max_size=2,
)


@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(EDITS, st.booleans()), min_size=2, max_size=4))
def test_another_store_makes_the_same_combination(project, plans):
    writers = []
    for edits, depends in plans:
        writers.append(project.writer(f"w{len(writers)}", edits, project.combine(*writers).commit if depends else None))
    with tempfile.TemporaryDirectory() as folder:
        other, bundle = Store.open(Path(folder) / "store"), Path(folder) / "bundle"
        for writer in reversed(writers):
            pack(project.store, writer.commit, [], bundle)
            unpack(other, bundle, writer.commit)
        assert combine(other, project.base, writers) == project.combine(*writers)
