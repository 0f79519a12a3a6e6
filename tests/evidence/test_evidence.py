"""The file, its page and rebuilding. The sample was written by Plait, of a work that scripted agents did."""

import json
from html.parser import HTMLParser
from pathlib import Path

import pytest
from click.testing import CliRunner
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from plait.commands.evidence import evidence
from plait_integration import rebuilding
from plait_integration.checkout import Checkout
from plait_integration.git import Git
from plait_proto.errors import PlaitError
from plait_proto.evidence import file, page, summary
from plait_proto.evidence.record import Record, Round
from tests.rig.repos import git, make_repo

# People keep such files, so this one is never written again.
SAMPLE = Path(__file__).with_name("format-1.evidence")
SIGNER = "aeee64fa0620bd23b1a03d14456ab8c6"
BASE = b"commit refs/heads/main\ncommitter Test <test@example.invalid> 0 +0000\ndata 0\n"
BASE += b"M 644 inline app.txt\ndata 4\none\n"


def make_base(path):
    git(path.parent, "init", "-q", "-b", "main", path)
    Git.isolated(path).run("fast-import", "--quiet", input=BASE)
    return path


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    return Checkout.find(make_base(tmp_path_factory.mktemp("evidence") / "project"))


@pytest.fixture
def record():
    return file.read(SAMPLE.read_bytes()).record


def verify(monkeypatch, folder, *flags, path=SAMPLE):
    monkeypatch.chdir(folder)
    return CliRunner().invoke(evidence, ["--verify", str(path), *flags], catch_exceptions=False)


def test_a_file_of_the_first_format_opens_and_rebuilds(checkout, monkeypatch):
    done = verify(monkeypatch, checkout.root, "--signer", SIGNER, "--json")

    found = json.loads(done.stdout)
    assert (done.exit_code, found["rebuilt"], found["tree"]) == (0, True, "d76f04b052e8af2119c94ff7b255d8e71b328f9f")


@seed(9)
@settings(max_examples=200, deadline=None)
@given(st.data())
def test_any_changed_lost_or_added_byte_is_found(data):
    content = SAMPLE.read_bytes()
    # The first line and the last are not covered in the way that the others are.
    at = data.draw(
        st.integers(0, len(content) - 1) | st.integers(0, 30) | st.integers(len(content) - 330, len(content) - 1)
    )
    other, more = content[at] ^ data.draw(st.integers(1, 255)), data.draw(st.binary(min_size=1) | st.just(b"\n"))
    head, tail = content[:at], content[at + 1 :]
    for damaged in (head + bytes([other]) + tail, head, head + tail, head + more + content[at:], content + more):
        with pytest.raises(PlaitError, match=r"not intact|is in format"):
            file.read(damaged)


def test_a_line_that_is_dropped_or_moved_is_found():
    first, a, b, *rest = SAMPLE.read_bytes().splitlines(keepends=True)
    for lines in ([first, b, *rest], [first, b, a, *rest], [first, a, b, *rest[:-2], rest[-1]]):
        with pytest.raises(PlaitError, match="hash chain breaks"):
            file.read(b"".join(lines))


def test_a_newer_format_is_refused_as_such():
    with pytest.raises(PlaitError, match=r"in format 2, .* Upgrade Plait"):
        file.read(b'{"plait_evidence":2}\nanything')


def test_a_file_that_was_signed_anew_passes_only_while_its_signer_is_unchecked(record, checkout, monkeypatch, tmp_path):
    record.work.request = "Something else"
    (path := tmp_path / "other").write_bytes(file.sign(record, Ed25519PrivateKey.generate()))

    done = verify(monkeypatch, checkout.root, path=path)

    assert (done.exit_code, "is intact" in done.stdout, "signer is unchecked" in done.stdout) == (0, True, True)
    with pytest.raises(PlaitError, match=f"and not {SIGNER}"):
        verify(monkeypatch, checkout.root, "--signer", SIGNER, path=path)


def test_without_the_base_it_says_what_was_not_checked(monkeypatch, tmp_path):
    outside, unrelated = (verify(monkeypatch, folder) for folder in (tmp_path, make_repo(tmp_path / "unrelated")))

    assert (outside.exit_code, unrelated.exit_code) == (0, 3)
    assert all("is intact" in done.stdout and "was not rebuilt" in done.stdout for done in (outside, unrelated))


@pytest.mark.parametrize(
    ("round", "change", "fault"),
    [
        (1, lambda result: {"writers": result.writers[:1]}, "they give the tree"),
        (1, lambda result: {"resolutions": []}, "conflicts"),
        (2, lambda result: {"writers": result.writers[:1]}, "they give the tree"),
        (2, lambda result: {"commit": result.combined}, "does not have the recorded tree"),
        (2, lambda result: {"combined": "0" * 40}, "the file lacks commit"),
    ],
)
def test_a_result_that_its_writers_do_not_give_is_found_although_it_is_in_the_file(
    record, checkout, round, change, fault
):
    changed = record.rounds[round - 1]
    changed.result = changed.result.model_copy(update=change(changed.result))

    with pytest.raises(PlaitError, match=f"round {round} does not follow .*{fault}"):
        rebuilding.rebuild(record, checkout)


def test_no_text_becomes_markup_on_the_page(record):
    markup = '</pre></title>"><script>alert(1)</script><img src=x>\u202e'

    def marked(value, key=""):
        if isinstance(value, dict):
            return {name: marked(each, name) for name, each in value.items()}
        if isinstance(value, list):
            return [marked(each, key) for each in value]
        ids = "base", "start", "commit", "combined", "resolutions", "tree", "needs", "tip"
        return markup if isinstance(value, str) and key not in ids else value

    html = page.render(file.Evidence(Record.model_validate(marked(record.model_dump())), "signer", "digest"))

    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda *tag: tags.append(tag), texts.append
    parser.feed(html)
    assert not {name for name, _ in tags} & {"script", "img", "a", "link"}
    assert markup.replace("\u202e", "\\u202e") in texts
    assert "\u202e" not in html


def test_a_resolution_that_a_restore_has_undone_is_not_counted(record):
    assert "1 resolution of a conflict went into it" in summary.lines(record)
    base = record.work.base
    record.rounds.append(Round(number=9, kind="restore", result={"writers": [], "combined": base, "commit": base}))
    assert not any("resolution" in line for line in summary.lines(record))
