"""Random writers, with `combine` and `git check-ignore` as the judges."""

import random
import subprocess

import pytest

from plait_integration.comparing.compare import Change, Comparer, Extra
from tests.rig.repos import make_repo
from tests.rig.stores import Entry, shared_project


def text(name):
    return "".join(f"{name} has a line {number}\n" for number in range(8))


FILES = {name: text(name) for name in ("a", "lib/b", "lib/c", "lib/deep/d", "one/e")} | {
    "picture": b"\0",
    "LOG": "log\n",
    ".gitattributes": "LOG merge=union\n",
}
FOLDERS = ["lib/", "lib/deep/", "one/", "new/", "a/", ""]
SEEDS = range(3)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    yield from shared_project(tmp_path_factory, FILES)


def edits(dice, files):
    """One edit of any kind to these files."""
    path = dice.choice(sorted(files.keys() - {".gitattributes"}) or ["a"])
    content, word = files.get(path, "\n"), dice.choice("xyz")
    new, old, target = dice.choice(FOLDERS) + dice.choice(["n", "b"]), dice.choice(FOLDERS[:3]), dice.choice(FOLDERS)
    lines = content.splitlines(keepends=True)
    lines[dice.randrange(len(lines))] = f"{word}\n"
    inside = [name for name in files if name.startswith(old)]
    return dice.choice(
        [
            *[{path: "".join(lines)}] * 3,
            *[{new: text(word)}] * 2,
            {path: None},
            {path: None, new: content},
            {path: None, new: "".join(lines)},
            dict.fromkeys(inside) | {target + name.removeprefix(old): files[name] for name in inside},
            {path: None, f"{path}/in": word},
            dict.fromkeys(inside) | {old.removesuffix("/"): word},
            {path: Entry("100755", content)},
            {dice.choice([path, new]): Entry("120000", word)},
            {"picture": f"\0{word}"},
            {"LOG": f"log\n{word}\n"},
        ]
    )


def writer(project, dice, name, start=None):
    start = start or project.base
    files = project.files(start)
    # `update-index` lets a file take the place of a folder, and the other way round.
    return project.writer(name, edits(dice, files) | (edits(dice, files) if dice.random() < 0.4 else {}), start)


def predicted(project, comparer, first, second):
    changes = (Change(project.base, each.start, each.commit) for each in (first, second))
    return "would_conflict" in {finding.kind for finding in comparer.pair(*changes, Extra())}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_conflict_is_predicted_exactly_when_combining_the_two_stops(project, seed):
    dice, comparer = random.Random(seed), Comparer(project.store)
    writers = [writer(project, dice, f"w{number}") for number in range(12)]
    for position, second in enumerate(writers):
        for first in writers[:position]:
            # Combining always merges, so this also shows each skipped merge to be needless.
            assert predicted(project, comparer, first, second) == bool(project.combine(first, second).conflict)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_same_holds_for_writers_on_the_two_sides_of_a_diamond(project, seed):
    dice, comparer = random.Random(seed), Comparer(project.store)
    while True:
        top = writer(project, dice, "top")
        left, right = (writer(project, dice, name, top.commit) for name in ("left", "right"))
        bottom = project.combine(top, left, right)
        if not bottom.conflict:
            break
    starts = [project.base, top.commit, left.commit, right.commit, bottom.commit] * 2
    dice.shuffle(starts)
    writers = [writer(project, dice, f"w{number}", start) for number, start in enumerate(starts)]
    needs = {left.commit: [top, left], right.commit: [top, right], top.commit: [top], project.base: []}
    for position, second in enumerate(writers):
        for first in writers[:position]:
            needed = [each for one in (first, second) for each in needs.get(one.start, [top, left, right])]
            inherited = list(dict.fromkeys(needed))
            verdict = predicted(project, comparer, first, second)
            # A conflict with what the other inherited belongs to another pair.
            if not any(project.combine(*inherited, each).conflict for each in (first, second)):
                assert verdict == bool(project.combine(*inherited, first, second).conflict)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_writer_raises_nothing_against_those_whose_base_holds_its_change(project, seed):
    dice, comparer = random.Random(seed), Comparer(project.store)
    for _ in range(6):
        dependency = writer(project, dice, "dependency")
        old = writer(project, dice, "old", dice.choice([project.base, dependency.commit]))
        squashed = project.store.commit(f"{old.commit}^{{tree}}", [project.base], "Squashed")
        base = dice.choice([squashed, writer(project, dice, "since", squashed).commit])
        changes = [
            Change(project.base, old.start, old.commit),
            Change(base, base, writer(project, dice, "new", base).commit),
        ]
        assert comparer.pair(*changes, Extra()) == comparer.pair(*reversed(changes), Extra()) == []


def test_bounds_agree_with_the_same_patterns_in_a_checkout(project, tmp_path):
    names = ["a.py", "lib/a.py", "lib/deep/b.txt", "docs/lib", "Lib/c", "#x", "!y", "sp ace", "*", "é/z", "-d/[e]"]
    parts = ["*", "*.py", "lib", "lib/", "/lib/*", "lib/**", "**/deep", "deep/*.t?t", "[a-c].*", "\\#x", "#x", "\\!y"]
    parts += ["sp ace ", "\\*", "é", "*/", "/*", "-d/\\[e]", "/a.py", ""]
    files = dict.fromkeys(names, "new")
    change = Change(project.base, project.base, project.writer("writer", files).commit)
    dice, comparer, repo = random.Random(0), Comparer(project.store), make_repo(tmp_path / "repo", files)
    for _ in range(60):
        patterns = [dice.choice(["", "", "!"]) + part for part in dice.sample(parts, dice.randint(1, 5))]
        (repo / ".gitignore").write_text("\n".join(patterns))
        check = ["git", "check-ignore", "--no-index", "-z", "--stdin"]
        matched = subprocess.run(check, cwd=repo, input="\0".join(names), capture_output=True, text=True).stdout
        assert comparer.outside(change, patterns) == sorted(set(names) - set(matched.split("\0")))
