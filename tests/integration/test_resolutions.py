import pytest

from plait_integration.bundles import pack, unpack
from plait_integration.combining.combine import combine
from plait_integration.combining.resolutions import record
from plait_integration.store import Store
from plait_proto.errors import PlaitError
from tests.rig.stores import Entry, numbered, shared_project

FIXTURE = "<<<<<<< combined-so-far\nx\n=======\ny\n>>>>>>> agent-two\n"
OTHER = numbered().upper()


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    files = {"a": numbered(), "b": OTHER, "picture": b"\0base", "lib/one": "one\n", "fixture": FIXTURE + numbered()}
    yield from shared_project(tmp_path_factory, files)


@pytest.fixture(scope="module")
def one(project):
    return project.writer("one", {"a": numbered(l5="Heading\n=======")})


@pytest.fixture(scope="module")
def two(project):
    return project.writer("two", {"a": numbered(l5="two")})


@pytest.fixture(scope="module")
def resolution(project, one, two):
    return project.resolve(project.combine(one, two), {"a": numbered(l5="both"), "b": OTHER + "by hand\n"})


def result(project, *writers, resolutions):
    combined = project.combine(*writers, resolutions=resolutions)
    assert combined.conflict is None
    return project.files(combined.commit)


def test_a_resolution_travels_and_integration_goes_on_with_the_next_writer(project, one, two, resolution, tmp_path):
    three = project.writer("three", {"c": "c"})
    other = Store.open(tmp_path / "other")
    for commit in (resolution, three.commit):
        pack(project.store, commit, [], tmp_path / "bundle")
        unpack(other, tmp_path / "bundle", commit)
    combined = combine(other, project.base, [one, two, three], [resolution])
    assert combined == project.combine(one, two, three, resolutions=[resolution])
    changed = {"a": numbered(l5="both"), "b": OTHER + "by hand\n", "c": "c"}
    assert project.files(combined.commit) == project.files(project.base) | changed


def test_it_is_used_again_when_the_rest_differs_or_the_sides_swap(project, one, resolution):
    early = project.writer("early", {"a": numbered(l1="early"), "b": "early\n" + OTHER})
    again = project.writer("renamed", {"a": numbered(l5="two", l15="again")})
    for order in ((early, one, again), (again, early, one)):
        files = result(project, *order, resolutions=[resolution])
        assert files["a"] == numbered(l1="early", l5="both", l15="again")
        assert files["b"] == f"early\n{OTHER}by hand\n"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"l5": "Heading\n======="}, {"l5": "different"}),
        ({"l5": "Heading\n=======", "l15": "x"}, {"l5": "two", "l15": "y"}),
        ({"l15": "Heading\n======="}, {"l15": "two"}),
    ],
)
def test_a_different_conflict_in_the_same_file_is_not_settled(project, resolution, first, second):
    writers = project.writer("one", {"a": numbered(**first)}), project.writer("two", {"a": numbered(**second)})
    assert project.combine(*writers, resolutions=[resolution]).conflict == project.combine(*writers).conflict


def test_the_person_is_asked_again_when_their_other_edits_no_longer_fit(project, one, two, resolution):
    assert project.combine(project.writer("early", {"b": None}), one, two, resolutions=[resolution]).conflict


def test_a_later_resolution_wins(project, one, two, resolution):
    later = project.resolve(project.combine(one, two), {"a": numbered(l5="later")})
    files = result(project, one, two, resolutions=[resolution, later])
    assert (files["a"], files["b"]) == (numbered(l5="later"), OTHER)


def test_only_the_new_conflict_is_left_to_resolve(project, resolution):
    one = project.writer("one", {"a": numbered(l5="Heading\n======="), "picture": b"\0one"})
    two = project.writer("two", {"a": numbered(l5="two"), "picture": b"\0two"})
    stopped = project.combine(one, two, resolutions=[resolution])
    assert [file.path for file in stopped.conflict.files] == ["picture"]
    second = project.resolve(stopped, {"picture": b"\0both", "a": numbered(l5="both, improved")})
    files = result(project, one, two, resolutions=[resolution, second])
    assert (files["a"], files["picture"]) == (numbered(l5="both, improved"), "\0both")


def test_part_of_a_resolution_is_used_unless_its_other_edits_could_belong_to_the_rest(project):
    one = project.writer("one", {"a": "one\n", "b": "one\n"})
    stopped = project.combine(one, project.writer("two", {"a": "two\n", "b": "two\n"}))
    plain, with_more = (project.resolve(stopped, {"a": "A\n", "b": "B\n"} | more) for more in ({}, {"c": "for b"}))
    again = project.writer("two", {"a": "two\n"})
    files = result(project, one, again, resolutions=[plain])
    assert (files["a"], files["b"]) == ("A\n", "one\n")
    assert project.combine(one, again, resolutions=[with_more]).conflict


def test_a_dependent_may_edit_the_resolved_lines(project, one, two, resolution):
    start = project.combine(one, two, resolutions=[resolution]).commit
    dependent = project.writer("dependent", {"a": numbered(l5="polished")}, start)
    files = result(project, project.writer("early", {"c": "c"}), two, one, dependent, resolutions=[resolution])
    assert files["a"] == numbered(l5="polished")


@pytest.mark.parametrize(
    ("first", "second", "by_hand"),
    [
        ({"picture": b"\0one"}, {"picture": b"\0two"}, {}),
        ({"picture": b"\0one"}, {"picture": b"\0two"}, {"picture": b"\0two"}),
        ({"a": None}, {"a": "edited"}, {}),
        ({"a": None}, {"a": "edited"}, {"a": None}),
        ({"a": "1\r\n"}, {"a": "2\r\n"}, {"a": None}),
        ({b'"\xff *\n': "1"}, {b'"\xff *\n': "2"}, {b'"\xff *\n': Entry("100755", "3")}),
        ({"x/in": "1"}, {"x": "2"}, {}),
        ({"x/in": "1"}, {"x": "2"}, {"x~agent-two": None, "x/in": None, "x": "2"}),
        ({"a": None, "x": numbered()}, {"a": None, "y": numbered()}, {"x": None}),
        ({"a": None, "x": numbered(l1="1")}, {"a": numbered(l1="2")}, {"x": numbered(l1="3")}),
        ({"lib/one": None, "src/one": "one\n"}, {"lib/two": "two\n"}, {}),
        ({"x": Entry("120000", "a")}, {"x": "b"}, {}),
    ],
)
def test_every_kind_of_conflict_can_be_resolved_in_either_order(project, first, second, by_hand):
    one, two = project.writer("one", first), project.writer("two", second)
    resolution = project.resolve(project.combine(one, two), by_hand)
    for order in ((one, two), (two, one)):
        combined = project.combine(*order, resolutions=[resolution])
        assert combined.conflict is None
        assert project.store.touched(resolution, combined.commit) == {}


def test_a_file_that_both_renamed_and_edited_can_be_resolved(project):
    writers = [project.writer(name, {"a": None, name: numbered(l1=name)}) for name in ("one", "two")]
    stopped = project.combine(*writers)
    with pytest.raises(PlaitError, match="markers remain in two"):
        project.resolve(stopped, {"one": None})
    resolution = project.resolve(stopped, {"one": None, "two": "both"})
    assert result(project, *writers, resolutions=[resolution]) == project.files(resolution)


def test_a_binary_resolution_does_not_settle_other_contents(project):
    one, two, three = (project.writer(name, {"picture": f"\0{name}"}) for name in ("one", "two", "three"))
    resolution = project.resolve(project.combine(one, two), {})
    assert project.combine(one, three, resolutions=[resolution]).conflict


def test_markers_that_remain_are_refused_by_file(project):
    stopped = project.combine(*(project.writer(name, {"a": f"{name}\n", "b": f"{name}\n"}) for name in ("one", "two")))
    marked = project.files(stopped.conflict.commit)["b"]
    for by_hand, named in [
        ({}, "a, b"),
        ({"a": "done\n", "b": marked.split("\n", 1)[1]}, "b"),
        ({"a": "one\n=======\ntwo\n", "b": "done\n"}, "a"),
        ({"a": "done\n", "b": None, "moved": marked}, "moved"),
    ]:
        with pytest.raises(PlaitError, match=f"markers remain in {named}\\."):
            project.resolve(stopped, by_hand)


def test_a_fixture_that_holds_marker_text_can_be_resolved(project):
    writers = [project.writer(name, {"fixture": FIXTURE + numbered(l9=name)}) for name in ("one", "two")]
    stopped = project.combine(*writers)
    with pytest.raises(PlaitError, match="markers remain in fixture"):
        project.resolve(stopped, {})
    resolution = project.resolve(stopped, {"fixture": FIXTURE + numbered(l9="both")})
    assert result(project, *writers, resolutions=[resolution])["fixture"] == FIXTURE + numbered(l9="both")


def test_only_a_conflict_can_be_resolved(project):
    with pytest.raises(PlaitError, match="is not a conflict"):
        record(project.store, project.base, f"{project.base}^{{tree}}")
