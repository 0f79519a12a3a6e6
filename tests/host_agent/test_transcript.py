import asyncio
import json

import pytest

from plait_host_agent.running.transcript import CUT, Transcript


@pytest.fixture
def transcript(tmp_path, monkeypatch):
    monkeypatch.setattr("plait_host_agent.running.transcript.LIMIT", 400)
    transcript = Transcript(tmp_path / "logs" / "transcript")
    yield transcript
    transcript.close()


def texts(lines):
    return [json.loads(line)["text"] for line in lines.splitlines()]


async def rest(follower):
    return b"".join([chunk async for chunk in follower])


async def test_a_follower_gets_what_is_there_and_then_what_comes(transcript):
    transcript.write("text", "one\n")
    follower = transcript.follow()
    assert texts(await anext(follower)) == ["one\n"]
    asyncio.get_running_loop().call_soon(lambda: (transcript.write("text", "twö \udcff"), transcript.close()))
    assert texts(await rest(follower)) == ["twö ?"]


@pytest.mark.parametrize("pieces", [["€" * 7] * 100, ["€" * 700]])
def test_a_full_transcript_keeps_its_end_as_whole_events_and_marks_the_cut(transcript, pieces):
    for piece in [*pieces, "end"]:
        transcript.write("text", piece)
        assert transcript.path.stat().st_size <= 400
    first, *middle, last = texts(transcript.path.read_bytes())
    assert (first, last) == ("Earlier output was cut.", "end")
    assert set(middle) <= set(pieces)


async def test_a_follower_that_keeps_up_misses_nothing_at_a_cut(transcript):
    follower = transcript.follow()
    for number in range(200):
        transcript.write("text", str(number))
        assert texts(await anext(follower)) == [str(number)]
    await follower.aclose()


async def test_a_follower_that_falls_behind_is_told_of_the_gap(transcript):
    transcript.write("text", "start")
    follower = transcript.follow()
    await anext(follower)
    for number in range(200):
        transcript.write("text", str(number))
    transcript.close()
    lines = await rest(follower)
    assert lines == transcript.path.read_bytes()
    assert lines.startswith(CUT)
