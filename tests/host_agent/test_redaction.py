from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plait_host_agent.running.redaction import MARK, Lines, Redactor

SECRET = "made up secret 7f3"


@given(st.sampled_from([0, 4090, 8180, 20_000]), st.lists(st.integers(-30, 30)), st.sampled_from(["", "\n"]))
def test_a_secret_is_removed_wherever_the_writes_split_it(before, cuts, end):
    text = f"{'x' * before}{SECRET}, twice: {SECRET}{end}"
    places = [0, *sorted(max(0, before + cut) for cut in cuts), len(text)]
    lines = Lines(Redactor([SECRET]))
    shown = "".join(lines.feed(text[start:stop]) for start, stop in pairwise(places)) + lines.flush()
    assert shown == text.replace(SECRET, MARK)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://me:canary@forge.invalid/a.git", f"https://{MARK}@forge.invalid/a.git"),
        (f"https://{'c' * 20}@forge.invalid", f"https://{MARK}@forge.invalid"),
        (f"key sk-ant-{'c' * 40}.", f"key {MARK}."),
        ("ssh://git@forge.invalid:22/a task-list sk-learn", "ssh://git@forge.invalid:22/a task-list sk-learn"),
        ('{"k": "quo\\"ted-canary"} second-line 1', f'{{"k": "{MARK}"}} {MARK} 1'),
    ],
)
def test_what_has_the_shape_of_a_secret_goes_and_ordinary_text_stays(text, shown):
    assert Redactor(['quo"ted-canary', "first-line\nsecond-line", "1"])(text) == shown
