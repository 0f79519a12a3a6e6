import asyncio
import json
import os
import subprocess
import sys
import time
import uuid
from contextlib import asynccontextmanager, closing
from dataclasses import replace

import psutil
import pytest
from mcp import Client, MCPError, StdioServerParameters

from plait_host_agent.declared import Server
from plait_host_agent.harnesses.base import Task
from plait_host_agent.mcp import asking, gateway, markers, relay, serving
from plait_host_agent.processes import sweep
from tests.rig.listening import Notes
from tests.rig.mcp_server import COMMAND, Web

KEY = "canary-key-0123456789"
LOCAL = Server("sample", COMMAND, {"SAMPLE_TOKEN": KEY, "COLOUR": "ultramarine"}, plain=("COLOUR",))
GREETING = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


@pytest.fixture
def task(tmp_path):
    # Far longer than a socket's address may be.
    copy, temp = tmp_path / "copy", tmp_path / ("deep " * 30) / "temp"
    copy.mkdir()
    temp.mkdir(parents=True)
    return Task(uuid.uuid4().hex, "agent", 1, "", tmp_path / "brief", copy, temp, writer=True)


@pytest.fixture
def notes():
    return Notes()


@pytest.fixture
def web():
    with closing(Web(KEY).start()) as web:
        yield web


def remote(web, key=KEY, **more):
    return Server("sample", url=web.url, headers={"Authorization": f"Bearer {key}"}, **more)


def connect(offered, **options):
    return Client(StdioServerParameters(command=offered.command[0], args=list(offered.command[1:])), **options)


async def call(client, tool, **arguments):
    return (await client.call_tool(tool, arguments)).content[0].text


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


def alive(pids):
    return [pid for pid in pids if psutil.pid_exists(pid) and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE]


class Raw:
    """A client that sends whatever it is told to."""

    def __init__(self, process):
        self.process = process

    def send(self, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    async def receive(self):
        return json.loads(await self.process.stdout.readline())

    async def ask(self, method, **params):
        self.send(id=1, method=method, params=params)
        return await self.receive()

    async def greet(self):
        answer = await self.ask("initialize", **GREETING)
        self.send(method="notifications/initialized")
        return answer


@asynccontextmanager
async def raw(offered):
    process = await asyncio.create_subprocess_exec(*offered.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    try:
        yield Raw(process)
    finally:
        process.stdin.close()
        await process.communicate()


async def test_with_nothing_to_serve_it_makes_nothing(task, notes):
    async with gateway(task, [], None, notes) as offered:
        assert offered == ()
        assert list(task.temp.iterdir()) == []


def test_loading_it_and_reading_declarations_imports_nothing_heavy():
    script = """
import sys
import plait_host_agent.declared
assert not {"pydantic", "asyncio"} & set(sys.modules)
import plait_host_agent.mcp
assert not {"mcp", "httpx2"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


async def test_a_command_runs_in_the_copy_with_its_keys_which_the_tool_never_sees(task, notes, monkeypatch):
    monkeypatch.setenv("OTHER_API_KEY", "the-daemons-own")
    async with gateway(task, [LOCAL], None, notes) as (offered,), connect(offered) as client:
        assert KEY not in repr(offered)
        assert await call(client, "variable", name="SAMPLE_TOKEN") == "SAMPLE_TOKEN=[secret]"
        assert await call(client, "variable", name="COLOUR") == "COLOUR=ultramarine"
        assert await call(client, "variable", name="OTHER_API_KEY") == "OTHER_API_KEY=None"
        await call(client, "write", path="made")
        large = "é\n" * 1_000_000
        assert await call(client, "echo", text=large) == large
    assert (task.copy / "made").exists()
    assert (notes.notices, list(task.temp.iterdir())) == ([], [])


@pytest.mark.parametrize("mode", ["legacy", "auto"])
@pytest.mark.parametrize("kind", ["stdio", "http"])
async def test_the_allowlist_holds_for_listing_and_for_calling(task, notes, web, kind, mode):
    server = replace(LOCAL if kind == "stdio" else remote(web), tools=("echo",))
    async with gateway(task, [server], None, notes) as (offered,), connect(offered, mode=mode) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["echo"]
        assert await call(client, "echo", text="hello") == "hello"
        with pytest.raises(MCPError, match="write is not on this host's allowlist"):
            await call(client, "write", path=str(task.copy / "made"))
    assert (notes.notices, list(task.copy.iterdir())) == ([], [])
    assert ("DELETE" in web.methods) == (kind == "http")  # The session was ended.


async def test_no_other_spelling_of_a_call_reaches_the_server(task, notes):
    server = Server("recorder", ("sh", "-c", "cat > seen"), tools=("echo",))
    seen = task.copy / "seen"
    async with gateway(task, [server], None, notes) as (offered,), raw(offered) as client:
        forbidden = {"method": "tools/call", "params": {"name": "write"}}
        client.process.stdin.write(json.dumps([{"id": 1, **forbidden}]).encode() + b"\nnot json\n")
        client.send(**forbidden)
        client.send(id=2, method="ping", Method="tools/call", Params={"name": "write"})
        client.send(id=3, method="tools/call", params={"name": "echo", "Name": "write"})
        await until(lambda: seen.exists() and "echo" in seen.read_text())
    assert "write" not in seen.read_text()


async def test_each_connection_has_a_server_of_its_own_which_ends_with_it_or_with_the_block(task, notes):
    async with gateway(task, [LOCAL], None, notes) as (offered,), connect(offered) as staying:
        async with connect(offered) as leaving:
            left = list(map(int, (await call(leaving, "family")).split()))
            stayed = list(map(int, (await call(staying, "family")).split()))
        await until(lambda: not alive(left))
        await sweep(task.marker)
        assert alive(stayed) == stayed
    assert alive(stayed) == []


async def test_cancelling_the_block_during_a_call_ends_the_server_and_the_bridge(task, notes):
    ready = asyncio.get_running_loop().create_future()

    async def attempt():
        async with gateway(task, [LOCAL], None, notes) as (offered,):
            ready.set_result(offered)
            await asyncio.Event().wait()

    running = asyncio.create_task(attempt())
    async with raw(await ready) as client:
        await client.greet()
        pids = (await client.ask("tools/call", name="family"))["result"]["content"][0]["text"].split()
        assert "progress" in (await client.ask("tools/call", name="forever", _meta={"progressToken": 1}))["method"]
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
        assert alive(map(int, pids)) == []
        assert await client.process.wait() == 0
    assert notes.notices == []


async def test_sweeping_the_markers_ends_a_server(task, notes):
    async with gateway(task, [LOCAL], None, notes) as (offered,), connect(offered) as client:
        pids = list(map(int, (await call(client, "family")).split()))
        for marker in markers(task.marker, [LOCAL]):
            await sweep(marker)
        assert alive(pids) == []


async def test_a_tool_cannot_start_a_server_without_limit(task, notes, monkeypatch):
    monkeypatch.setattr(serving, "CONNECTIONS", 1)
    async with gateway(task, [LOCAL], None, notes) as (offered,), raw(offered) as first:
        assert "result" in await first.greet()
        async with raw(offered) as second:
            assert "already" in (await second.greet())["error"]["message"]


async def test_a_server_that_dies_fails_the_open_call_and_later_ones_with_its_last_words(task, notes):
    async with gateway(task, [LOCAL], None, notes) as (offered,), connect(offered) as client:
        for tool in ("crash", "echo"):
            with pytest.raises(MCPError, match=r"sample failed. It exited with status 3.*giving up on \[secret\]"):
                await call(client, tool)
    assert notes.notices == [
        "The MCP server sample failed. It exited with status 3. Its last output: giving up on [secret]"
    ]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (("no-such-server",), "`no-such-server` is not on the PATH"),
        (("sh", "-c", "echo usage: nothing; exit 2"), "status 2. Its last output: usage: nothing"),
        (("sh", "-c", "head -c 40000000 /dev/zero; echo; sleep 600"), "too large"),
    ],
)
async def test_a_server_that_cannot_start_is_an_error_and_a_notice(task, notes, command, cause):
    async with gateway(task, [Server("broken", command)], None, notes) as (offered,), raw(offered) as client:
        assert cause in (await client.greet())["error"]["message"]
    assert [cause in notice for notice in notes.notices] == [True]


async def test_a_server_that_never_answers_is_given_up_on(task, notes, web, monkeypatch):
    monkeypatch.setattr(relay, "START_SECONDS", 0.2)
    web.frozen = True
    async with gateway(task, [Server("mute", ("sleep", "600")), remote(web)], None, notes) as servers:
        for offered in servers:
            async with raw(offered) as client:
                assert "did not answer within 0.2 seconds" in (await client.greet())["error"]["message"]
    assert len(notes.notices) == 2


async def test_a_server_that_has_answered_may_take_any_time(task, notes, monkeypatch):
    monkeypatch.setattr(asking, "PROGRESS_SECONDS", 0.3)
    monkeypatch.setattr(relay, "START_SECONDS", 1)
    notes.answer = asyncio.get_running_loop().create_future()
    async with gateway(task, [], notes.ask, notes) as (offered,), raw(offered) as client:
        await client.greet()
        client.send(
            id=2,
            method="tools/call",
            params={"name": "ask", "arguments": {"question": "Well?"}, "_meta": {"progressToken": "p"}},
        )
        assert [(await client.receive())["params"]["progress"] for _ in range(4)] == [1, 2, 3, 4]
        notes.answer.set_result("At last")
        while "result" not in (answer := await client.receive()):
            pass
        assert answer["result"]["content"] == [{"type": "text", "text": "At last"}]


async def test_the_faults_of_a_url_are_told_apart(task, notes, web):
    gone = Web().start()
    gone.close()
    servers = {
        "refused the key": remote(web, key="wrong-key-9876543210"),
        "needs a key": Server("keyless", url=web.url),
        "status 404": replace(remote(web), name="astray", url=web.url + "s"),
        "nothing listens there": Server("gone", url=gone.url),
    }
    async with gateway(task, list(servers.values()), None, notes) as offers:
        for cause, offered in zip(servers, offers, strict=True):
            async with raw(offered) as client:
                assert cause in (await client.greet())["error"]["message"]
    assert [cause in notice for cause, notice in zip(servers, notes.notices, strict=True)] == [True] * 4


async def test_a_url_that_goes_away_fails_its_calls_and_works_again_once_it_is_back(task, notes, web):
    async with gateway(task, [remote(web)], None, notes) as (offered,), raw(offered) as client:
        await client.greet()
        await client.ask("tools/call", name="forever", _meta={"progressToken": 1})
        await asyncio.to_thread(web.close)
        assert "error" in await client.receive()
        assert "nothing listens there" in (await client.ask("tools/list"))["error"]["message"]
        assert "nothing listens there" in notes.notices[-1]
        web.start()
        answer = await client.ask("tools/call", name="echo", arguments={"text": f"back with {KEY}"})
        assert answer["result"]["content"][0]["text"] == "back with [secret]"


async def test_the_block_ends_promptly_when_a_url_has_stopped_answering(task, notes, web):
    async with gateway(task, [remote(web)], None, notes) as (offered,), raw(offered) as client:
        await client.greet()
        await client.ask("tools/list")
        web.frozen, started = True, time.monotonic()
    assert time.monotonic() - started < 8


async def test_a_url_on_loopback_skips_the_proxy(task, notes, web, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with closing(Web("another").start()) as proxy:
        monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{proxy.port}")
        async with gateway(task, [remote(web)], None, notes) as (offered,), raw(offered) as client:
            assert "result" in await client.greet()


async def test_ask_puts_a_question_and_returns_the_answer(task, notes):
    notes.answer = "Blue"
    async with gateway(task, [], notes.ask, notes) as (offered,), connect(offered) as client:
        assert offered.name == "plait"
        assert [tool.name for tool in (await client.list_tools()).tools] == ["ask"]
        assert await call(client, "ask", question="Which?", options=["Red", "Blue"]) == "Blue"
        assert await call(client, "ask", question="Sure?") == "Blue"
        for wrong in ({}, {"question": " "}, {"question": "Which?", "options": "Red"}):
            assert (await client.call_tool("ask", wrong)).is_error
    assert notes.questions == [("Which?", ("Red", "Blue")), ("Sure?", ())]


@pytest.mark.parametrize("how", ["cancels", "hangs up"])
async def test_a_question_is_withdrawn_when_the_tool_no_longer_waits(task, notes, how):
    notes.answer = asyncio.get_running_loop().create_future()
    async with gateway(task, [], notes.ask, notes) as (offered,), raw(offered) as client:
        client.send(id=0, method="tools/call", params={"name": "ask", "arguments": {"question": "Well?"}})
        await until(lambda: notes.questions)
        assert (await client.ask("ping"))["result"] == {}
        if how == "cancels":
            client.send(method="notifications/cancelled", params={"requestId": 0})
        else:
            client.process.stdin.close()
        await until(notes.answer.cancelled)
