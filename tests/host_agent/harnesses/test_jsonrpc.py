"""The peer, against `cat`: it is sent what it sends, so it answers its own calls."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from plait_host_agent.harnesses.jsonrpc import INVALID_PARAMS, UNKNOWN_METHOD, ExitedError, Peer, RpcError
from plait_host_agent.harnesses.streams import Tail
from tests.rig.agents import until


@asynccontextmanager
async def talking(attempt, handlers=None, notified=lambda method, params: None, command=("cat",)):
    peer = Peer(attempt.notes, notified, handlers or {})
    env = {"PATH": str(attempt.folder / "bin")}
    async with attempt.task.start(command, env, stdout=peer.receive, stderr=Tail(100)) as child, peer.serving(child):
        yield peer


async def double(params):
    return {"n": params["n"] * 2}


class Waiting:
    """A handler that never answers."""

    reached = withdrawn = False

    async def __call__(self, params):
        self.reached = True
        try:
            await asyncio.Future()
        finally:
            self.withdrawn = True


async def test_notifications_keep_their_order_and_one_of_a_wrong_shape_is_passed_over(attempt):
    seen = []
    async with talking(attempt, {"double": double}, lambda method, params: seen.append(params["n"])) as peer:
        for params in ({"n": 1}, {}, {"n": 2}):
            peer.notify("count", params)
        assert await peer.call("double", {"n": 2}) == {"n": 4}
    assert seen == [1, 2] and "unexpected shape: count" in attempt.log


@pytest.mark.parametrize(("method", "code"), [("triple", UNKNOWN_METHOD), ("double", INVALID_PARAMS)])
async def test_a_request_that_cannot_be_handled_is_answered_with_an_error(attempt, method, code):
    async with talking(attempt, {"double": double}) as peer:
        with pytest.raises(RpcError) as caught:
            await peer.call(method)
    assert caught.value.code == code


async def test_a_waiting_request_holds_up_no_other_and_can_be_withdrawn_with_an_answer(attempt):
    async with talking(attempt, {"wait": (waiting := Waiting()), "double": double}) as peer:
        call = asyncio.create_task(peer.call("wait"))
        await until(lambda: waiting.reached)
        assert await peer.call("double", {"n": 1}) == {"n": 2}
        peer.withdraw(answer={"cancelled": True})
        assert await call == {"cancelled": True} and waiting.withdrawn


async def test_calls_fail_once_the_program_has_exited(attempt):
    async with talking(attempt, command=("sh", "-c", "read -r _; exit 3")) as peer:
        for _ in range(2):
            with pytest.raises(ExitedError) as caught:
                await peer.call("anything")
            assert caught.value.status == 3


async def test_a_fault_in_a_handler_reaches_the_owner(attempt):
    async def broken(params):
        raise OSError("The disk is full.")

    async with talking(attempt, {"write": broken}) as peer:
        with pytest.raises(OSError, match="disk is full"):
            await peer.call("write")


async def test_while_being_cancelled_it_can_still_call_but_waits_only_a_moment(attempt):
    waiting, answers = Waiting(), []

    async def run():
        async with talking(attempt, {"wait": waiting, "double": double}) as peer:
            try:
                await peer.call("wait")
            finally:
                async with peer.parting(30):
                    answers.append(await peer.call("double", {"n": 1}))
                async with peer.parting(0.05):
                    await peer.call("wait")

    running = asyncio.create_task(run())
    await until(lambda: waiting.reached)
    running.cancel()
    await asyncio.wait([running])
    assert running.cancelled() and answers == [{"n": 2}] and waiting.withdrawn
