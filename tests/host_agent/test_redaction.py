from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plait_host_agent.running.redaction import MARK, Lines, Redactor, secrets_in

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


@pytest.mark.parametrize(
    ("content", "secrets"),
    [
        ("\ufeffDB_PASS=swordfish # mine\r\nexport API_KEY='two words'\r\n", {"swordfish", "two words"}),
        ("NODE_ENV=development\nURL=http://localhost:3000/api\nMODEL=some-model-4-5\nDB_PASSWORD=postgres", set()),
        ('SORT_KEY=timestamp\nTOKEN_TTL=3600000\n"useToken": false,', set()),
        ("HOOK=https://hooks.invalid/T0/a1b2c3d4e5f6g7", {"invalid/T0/a1b2c3d4e5f6g7"}),
        ('{"db": {"clientSecret": "sword\\"fish", "user": "shopkeeper"}}', {'sword\\"fish'}),
        ("db:\n  password: sword fish\n  host: database\n", {"sword fish"}),
        ("-----BEGIN KEY-----\nMIIEvQ1BADANBgkq+hkiG9w0==\n", {"MIIEvQ1BADANBgkq+hkiG9w0=="}),
        ("SECRET=swordfish\n" * 5000, set()),
    ],
    ids=["env", "ordinary", "literals", "address", "json", "yaml", "pem", "data"],
)
def test_a_local_files_secrets_are_found_and_its_ordinary_settings_are_not(tmp_path, content, secrets):
    (tmp_path / "file").write_bytes(content.encode())
    assert set(secrets_in([tmp_path / "gone", tmp_path / "file"])) == secrets
