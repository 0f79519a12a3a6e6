import random

import pytest

from plait_integration import attributing
from plait_integration.combining.combine import combine
from tests.rig.stores import Project

LINES = [f"line {number}\n" for number in range(120)]


def changes(project, writers, paths=(), since=None):
    done = combine(project.store, project.base, writers)
    parts = list(zip(done.combined, done.steps, strict=True))
    return {file.path: file for file in attributing.changes(project.store, project.base, parts, paths, True, since)}


@pytest.mark.parametrize("seed", range(6))
def test_every_added_or_removed_line_names_the_writer_that_did_it(tmp_path, seed):
    chance, project = random.Random(seed), Project(tmp_path, {"shared": "".join(LINES)})
    spots, writers, removers = chance.sample(range(0, 120, 4), 24), [], {}
    for name in "abcd":
        lines = list(LINES)
        for spot in sorted((spots.pop() for _ in range(6)), reverse=True):
            removed, added = chance.choice([(0, 2), (1, 0), (2, 1), (1, 3)])
            removers |= {line[:-1]: name for line in lines[spot : spot + removed]}
            lines[spot : spot + removed] = [f"{name} at {spot}.{n}\n" for n in range(added)]
        writers.append(project.writer(name, {"shared": "".join(lines)}))
    for hunk in changes(project, writers)["shared"].hunks:
        expected = [{"+": line[1], "-": removers.get(line[1:])}.get(line[0]) for line in hunk.lines]
        assert (hunk.writers, hunk.agents) == (expected, sorted(set(expected) - {None}))


def test_renames_binaries_modes_and_odd_names_are_told_as_they_are(tmp_path):
    project = Project(tmp_path, {"old": "".join(LINES), "gone": "x\n", "link": "a file\n"})
    first = project.writer("a", {"old": "".join(["top\n", *LINES]), "gone": None, 'a b\n"c"': "no end"})
    second = project.writer("b", {"old": None, "new": "".join([*LINES, "end\n"]), "blob": b"\0\1"})
    found = changes(project, [first, second])
    assert {path: (file.status, file.binary, file.agents) for path, file in found.items()} == {
        'a b\n"c"': ("added", False, ["a"]),
        "blob": ("added", True, ["b"]),
        "gone": ("deleted", False, ["a"]),
        "new": ("renamed", False, ["a", "b"]),
    }
    assert [hunk.agents for hunk in found["new"].hunks] == [["a"], ["b"]]
    assert changes(project, [first, second], ["new"]) == {"new": found["new"]}


def test_since_an_earlier_look_only_what_is_new_shows_even_on_another_start(tmp_path):
    project = Project(tmp_path, {"file": "".join(LINES)})
    earlier = project.writer("b", {"file": "".join([*LINES, "seen\n"])})
    other = project.writer("a", {"other": "not b's\n"})
    now = project.writer("b", {"file": "".join(["new\n", *LINES, "seen\n"])}, other.commit)
    since = attributing.carried_over(project.store, earlier.start, earlier.commit, now.start)
    (file,) = attributing.changes(project.store, now.start, [("b", now.commit)], (), True, since)
    assert [line for hunk in file.hunks for line in hunk.lines if line[0] != " "] == ["+new"]


def test_hunks_that_are_alike_have_keys_of_their_own(tmp_path):
    project = Project(tmp_path, {"file": "".join(LINES)})
    writer = project.writer("a", {"file": "".join(["same\n", *LINES, "same\n"])})
    assert len({hunk.key for hunk in changes(project, [writer])["file"].hunks}) == 2
