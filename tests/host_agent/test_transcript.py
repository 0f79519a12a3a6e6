import asyncio

import pytest

from plait_host_agent.running.transcript import CUT, Transcript


@pytest.fixture
def transcript(tmp_path, monkeypatch):
    monkeypatch.setattr("plait_host_agent.running.transcript.LIMIT", 200)
    transcript = Transcript(tmp_path / "logs" / "transcript")
    yield transcript
    transcript.close()


async def rest(follower):
    return b"".join([chunk async for chunk in follower]).decode()


async def test_followers_get_what_is_there_and_then_what_comes(transcript):
    transcript.write("one ")
    whole, late = transcript.follow(), transcript.follow(offset=2)
    assert (await anext(whole), await anext(late)) == (b"one ", b"e ")
    waiting = asyncio.gather(rest(whole), rest(late))
    asyncio.get_running_loop().call_soon(lambda: (transcript.write("twö"), transcript.close()))
    assert await waiting == ["twö", "twö"]


async def test_a_transcript_can_be_opened_again_and_read_when_closed(transcript):
    transcript.write("before ")
    transcript.close()
    again = Transcript(transcript.path)
    again.write("after \udcff")
    again.close()
    assert await rest(again.follow()) == "before after ?"


@pytest.mark.parametrize("pieces", [["€" * 7] * 100, ["€" * 700]])
def test_a_full_transcript_keeps_its_end_as_valid_text_and_marks_the_cut(transcript, pieces):
    for piece in [*pieces, "end"]:
        transcript.write(piece)
        assert transcript.path.stat().st_size <= 200
    text = transcript.path.read_text()
    assert text.startswith(CUT + "€" * 30) and text.endswith("€end") and text.count(CUT) == 1


async def test_a_follower_that_keeps_up_misses_nothing_at_a_cut(transcript):
    follower = transcript.follow()
    for number in range(200):
        transcript.write(f"line {number}\n")
        assert await anext(follower) == f"line {number}\n".encode()
    await follower.aclose()


async def test_a_follower_that_falls_behind_is_told_of_the_gap(transcript):
    transcript.write("start\n")
    follower = transcript.follow()
    await anext(follower)
    for number in range(200):
        transcript.write(f"line {number}\n")
    transcript.close()
    text = await rest(follower)
    assert text == transcript.path.read_text() and text.startswith(CUT)
