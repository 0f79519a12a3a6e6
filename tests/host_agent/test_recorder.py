import asyncio
from contextlib import closing
from types import SimpleNamespace

from plait_host_agent.journal import Begun
from plait_host_agent.running import recorder
from plait_host_agent.running.progress import Progress
from plait_host_agent.running.steering import Steering
from plait_host_agent.running.transcript import Transcript


async def test_time_in_which_the_host_was_frozen_is_not_an_agents_silence(tmp_path, monkeypatch):
    progress, now, freezes = Progress(Begun("a", "w", "p", 1, True)), 0, [3600]

    async def sleep(seconds):
        nonlocal now
        now += seconds + (freezes.pop() if freezes and now > 100 else 0)
        await asyncio.sleep(0)

    with closing(Transcript(tmp_path / "transcript")) as transcript:
        monkeypatch.setattr(recorder, "time", SimpleNamespace(monotonic=lambda: now))
        listener = recorder.Recorder(transcript, progress, Steering(), str, None, str, None, None, None)
        monkeypatch.setattr(recorder, "asyncio", SimpleNamespace(sleep=sleep))
        watching = asyncio.create_task(listener.watch_for_stall(300))
        while not progress.state.trouble:
            await asyncio.sleep(0)
        watching.cancel()
    assert progress.state.trouble == "stalled"
    assert 300 <= now - 3600 < 360
