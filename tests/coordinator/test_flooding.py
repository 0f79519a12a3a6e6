"""Hosts that send too much or are cut off, against a coordinator in this process."""

import asyncio
from types import SimpleNamespace

import grpc
import pytest

from plait_coordinator import relay
from plait_coordinator.coordinator import Coordinator
from plait_coordinator.rates import Allowances, Rate
from plait_coordinator.rpc import calls
from plait_coordinator.rpc.listeners import listening
from plait_coordinator.settings import Settings
from plait_proto.errors import PlaitError
from plait_proto.v1 import host_pb2 as pb
from tests.rig.simulated_hosts import SimulatedHost


@pytest.fixture
async def pair(tmp_path):
    core = Coordinator(tmp_path, Settings.load(tmp_path))
    owner = core.access.member(core.access.new_token())
    with core.state.transaction() as transaction:
        loud, calm = (SimulatedHost(core, transaction, owner, name) for name in ("loud", "calm"))
    async with listening(core):
        runs = [asyncio.create_task(host.run()) for host in (loud, calm)]
        await asyncio.gather(loud.connected.wait(), calm.connected.wait())
        yield SimpleNamespace(core=core, loud=loud, calm=calm, loud_run=runs[0])
        for run in runs:
            run.cancel()
        await asyncio.gather(*runs, return_exceptions=True)
        await until(lambda: not core.hosts.connections())
    core.state.database.close()


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


async def test_a_flooding_host_is_made_to_wait_and_no_other_is(pair, monkeypatch):
    monkeypatch.setattr(calls, "STEPS", Rate(0.01, 10))
    for host, count in ((pair.loud, 1000), (pair.calm, 5)):
        for _ in range(count):
            host.report(pb.Report(work_id="unknown", dropped=True))
        await until(lambda host=host: host.acknowledged >= 5)
    assert pair.loud.acknowledged <= 10 and not pair.loud_run.done()


async def test_a_message_that_is_too_large_ends_only_its_own_call(pair):
    pair.loud.report(pb.Report(holds="x" * calls.MAX_MESSAGE))
    with pytest.raises(grpc.aio.AioRpcError) as refused:
        await pair.loud_run
    assert refused.value.code() is grpc.StatusCode.RESOURCE_EXHAUSTED
    pair.calm.report(pb.Report(work_id="unknown", dropped=True))
    await until(lambda: pair.calm.acknowledged)


async def test_a_host_that_dials_again_takes_the_place_of_its_older_call(pair):
    pair.loud.connected.clear()
    again = asyncio.create_task(pair.loud.run())
    with pytest.raises(grpc.aio.AioRpcError) as ended:
        async with asyncio.timeout(60):
            await pair.loud_run
    assert ended.value.code() is grpc.StatusCode.UNAVAILABLE
    await until(pair.loud.connected.is_set)
    assert pair.core.hosts.get(pair.loud.record.id).online
    again.cancel()


async def test_a_host_that_is_stored_as_absent_is_told_to_dial_again(pair):
    pair.core.hosts.disconnected(pair.loud.record.id)  # as by a replica that takes this one for dead
    with pytest.raises(grpc.aio.AioRpcError) as ended:
        async with asyncio.timeout(60):
            await pair.loud_run
    assert ended.value.code() is grpc.StatusCode.UNAVAILABLE


async def test_a_stream_is_read_no_faster_than_its_hosts_rate(monkeypatch):
    async def chunks():
        for size in (1, 4 * calls.PIECE, 1):
            yield pb.UploadRequest(chunk=bytes(size))

    async def sleep(seconds):
        waits.append(round(seconds))

    waits, callers = [], calls.Callers(None)
    monkeypatch.setattr(calls, "PIECES", Rate(1, 1))
    monkeypatch.setattr(callers, "_pieces", Allowances(lambda: 0))
    monkeypatch.setattr("plait_coordinator.rates.asyncio", SimpleNamespace(sleep=sleep))
    assert len([each async for each in callers.paced("loud", chunks())]) == 3
    assert waits == [4, 5]


async def test_a_host_has_only_so_many_tunnels_and_a_closed_one_gives_its_place_back(monkeypatch):
    def pick_up(message):
        answers.append(asyncio.create_task(door.answer("loud", message.query.id, (pb.TunnelRequest(), "pipe"))))

    monkeypatch.setattr(relay, "MAX_TUNNELS", 1)
    door, answers = relay.Relay(), []
    door.connections["loud"] = pick_up
    async with door.tunnel("loud", pb.Query()):
        with monkeypatch.context() as patch, pytest.raises(PlaitError, match="1 connections open"):
            patch.setattr(relay, "PICK_UP_SECONDS", 0.01)
            await door.tunnel("loud", pb.Query()).__aenter__()
    async with door.tunnel("loud", pb.Query()) as pipe:
        assert pipe == "pipe"
    await asyncio.gather(*answers)
