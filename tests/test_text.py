import pytest
from hypothesis import given
from hypothesis import strategies as st

from plait.output import inert, one_line
from plait_proto.errors import PlaitError
from plait_proto.ids import checked, commit_id
from plait_proto.wire import JoinCode


@given(st.builds(JoinCode, st.text(), st.integers(1, 65535), st.text(), st.text()))
def test_a_join_code_survives_being_wrapped_by_a_mail_program(code):
    text = str(code)
    assert JoinCode.parse(f" {text[:20]}\r\n{text[20:]}\n") == code


@given(st.data())
def test_a_join_code_that_is_cut_or_has_a_wrong_character_is_refused_as_such(data):
    text = str(JoinCode("studio.example.net", 7002, "a" * 64, "secret"))
    # The last character has bits to spare.
    at = data.draw(st.integers(len("plait_"), len(text) - 2))
    wrong = data.draw(st.sampled_from("aZ09-_!é").filter(text[at].__ne__))
    for damaged in (text[:at], text[:at] + wrong + text[at + 1 :]):
        with pytest.raises(PlaitError, match="mistyped or cut short"):
            JoinCode.parse(damaged)


@given(st.text())
def test_other_text_is_refused_as_a_join_code(text):
    with pytest.raises(PlaitError, match="not a join code"):
        JoinCode.parse(text)


@pytest.mark.parametrize("text", ["", "..", "a/b", "-x", "a\n", "A", "a" * 81])
def test_no_message_can_choose_a_path_or_an_option(text):
    for check in (checked, commit_id):
        with pytest.raises(PlaitError):
            check(text)


@given(st.text(st.characters(max_codepoint=0x100) | st.sampled_from("\u202e\u2066\udcff")))
def test_no_text_can_steer_a_terminal(text):
    assert all(character.isprintable() or character in "\t\n\xa0\xad" for character in inert(text))
    assert "\n" not in one_line(text)
