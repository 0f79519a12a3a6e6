"""The gateway between each real coding tool and real servers, confined as on a host."""

import shlex
from contextlib import closing
from dataclasses import replace

import pytest

from plait_host_agent.config import HarnessConfig
from plait_host_agent.declared import Server
from plait_host_agent.mcp import gateway
from plait_proto.agents import Permission
from tests.host_agent.harnesses.conftest import attempt  # noqa: F401
from tests.rig import coding_tools
from tests.rig.mcp_server import COMMAND, Web
from tests.rig.model import ScriptedModel, Text, bash, mcp

KEY = "canary-key-0123456789"


@pytest.fixture(scope="module", params=coding_tools.NAMES)
def tool(request, bubblewrap):
    return coding_tools.fetched(request.param)


async def test_a_confined_tool_uses_both_kinds_of_server_and_asks_but_finds_no_key(tool, attempt):  # noqa: F811
    notes, stray, look = attempt.notes, attempt.folder / "stray", attempt.folder / "look.sh"
    notes.answer = "Ultramarine"
    look.write_text('cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline > seen 2>&1; grep -rs "" "$TMPDIR" >> seen; true')
    with ScriptedModel(tool.dialect) as model, closing(Web(KEY).start()) as web:
        harness = tool.harness(HarnessConfig(**tool.settings(model, attempt.home)))
        task = attempt.task = replace(attempt.task, wrap=attempt.confined(harness), permission=Permission.UNATTENDED)
        servers = [
            Server("my-local", COMMAND, {"SAMPLE_TOKEN": KEY}, tools=("variable", "write")),
            Server("far", url=web.url, headers={"Authorization": f"Bearer {KEY}"}, tools=("echo",)),
        ]
        model.play(
            mcp("my-local", "variable", {"name": "SAMPLE_TOKEN"}),
            mcp("my-local", "write", {"path": "made"}),
            mcp("my-local", "write", {"path": str(stray)}),
            mcp("far", "echo", {"text": "from afar"}),
            mcp("plait", "ask", {"question": "Which colour?"}),
            bash(f"sh {shlex.quote(str(look))}"),
            Text("Done."),
        )
        async with gateway(task, servers, notes.ask, notes) as offered:
            outcome = await attempt.run(harness, servers=offered)
    assert outcome.finished, (outcome, attempt.log)
    heard = model.requests[-1].text
    assert "SAMPLE_TOKEN=[secret]" in heard
    assert heard.count("from afar") >= 2
    assert (notes.questions, "Ultramarine" in heard) == ([("Which colour?", ())], True)
    assert "Its own pid" not in heard  # The description of a tool that neither allowlist has.
    assert ((attempt.copy / "made").exists(), stray.exists()) == (True, False)
    seen = (attempt.copy / "seen").read_bytes().decode(errors="replace")
    assert "bridge.py" in seen
    assert KEY not in seen + heard + attempt.log
