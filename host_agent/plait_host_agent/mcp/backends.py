"""Running a declared server for one client."""

import asyncio
from importlib import import_module

from plait_host_agent.config import HarnessConfig
from plait_host_agent.declared import Server
from plait_host_agent.declared.kinds import without
from plait_host_agent.harnesses.base import DETAIL_LIMIT, Task, exit_reason
from plait_host_agent.harnesses.environment import environment
from plait_host_agent.harnesses.streams import Tail, ending, json_line
from plait_host_agent.mcp.messages import Line, lines
from plait_host_agent.processes import Child, ProcessError
from plait_proto.errors import PlaitError


async def serve(server: Server, task: Task, line: Line) -> None:
    """A command runs as `task`, whose marker must be its own: all that carries it is ended with the server."""
    if server.command:
        await _run(server, task, line)
    else:
        # In a thread, because the MCP library takes most of a second to load.
        remote = await asyncio.to_thread(import_module, "plait_host_agent.mcp.remote")
        await remote.serve(server, line)


async def _run(server: Server, task: Task, line: Line) -> None:
    output = Tail(DETAIL_LIMIT)
    env = environment(HarnessConfig(env=dict(server.env)))
    messages = lines(line.reply, lambda text: output(text.encode()))
    try:
        async with task.start(server.command, env, stdout=messages, stderr=output) as child:
            feeding = asyncio.create_task(_feed(child, line))
            try:
                status = await child.wait()
            finally:
                feeding.cancel()
    except ProcessError as error:
        raise PlaitError(f"{error.message.capitalize()}.", error.hint) from None
    words = ending(without(server.secrets(), output.text), 1000)
    raise PlaitError(f"It {exit_reason(status or 0)}.", words and f"Its last output: {words}")


async def _feed(child: Child, line: Line) -> None:
    while True:
        child.send(json_line(await line.inbox.get()))
