"""One budget across hosts, with real coding tools on scripted models that answer at once."""

import re
from contextlib import ExitStack

import pytest

from tests.rig import coding_tools
from tests.rig.machines import agent, eventually
from tests.rig.model import INPUT_TOKENS, OUTPUT_TOKENS, ScriptedModel, Text, bash

CALL = INPUT_TOKENS + OUTPUT_TOKENS
BUDGET = 12  # in calls
TOOLS = {"alpha": "claude", "beta": "codex", "gamma": "claude"}


@pytest.fixture
def hosts(machine):
    """Each host's machine and model."""
    with ExitStack() as stack:
        hosts = {}
        for name, tool in zip(TOOLS, map(coding_tools.load, TOOLS.values()), strict=True):
            tool.program()
            hosts[name] = machine(name), stack.enter_context(ScriptedModel(tool.dialect))
            hosts[name][0].use((tool, hosts[name][1]))
        (alpha, _), *others = hosts.values()
        alpha("up", "--name", "alpha")
        alpha.project()
        for other, _ in others:
            other.join(alpha)
            other.clone(alpha.cwd)
        yield hosts


def test_agents_on_three_hosts_halt_at_one_budget_and_finish_when_it_is_raised(hosts):
    alpha, models = hosts["alpha"][0], {name: model for name, (_, model) in hosts.items()}

    def step(request):
        # No agent may spend it all while another's tool still starts.
        eventually(lambda: all(model.requests for model in models.values()))
        name = re.search(r"You are (\w+), one of", request.prompt)[1]
        return bash(f"echo {len(models[name].requests)} >> {name}")

    for model in models.values():
        model.play(*[step] * 1000)
    team = [agent(name, "Never stop.", harness=tool, host=name) for name, tool in TOOLS.items()]
    work = alpha.start(*team, flags=("--max-tokens", BUDGET * CALL))

    for name in TOOLS:
        alpha.until(work, name, status="paused")
    made = {name: len(model.requests) for name, model in models.items()}
    paused = alpha.work(work)
    assert BUDGET <= sum(made.values()) <= BUDGET + len(TOOLS) - 1  # One of them made the call that reached it.
    assert (paused["status"], paused["usage"]["input_tokens"]) == ("paused", sum(made.values()) * INPUT_TOKENS)
    assert [each["kind"] for each in alpha.json("attention")] == ["budget"]

    for model in models.values():
        model.play(Text("Done."))
    alpha("limits", work["id"], "--tokens", 100 * CALL)

    done = alpha.json("wait", work["id"])
    files = alpha.files(done)
    for name, calls in made.items():
        assert files[name].split() == [str(call + 1) for call in range(calls)]
        assert (len(models[name].requests), len(models[name].prompts)) == (calls + 1, 1)
    assert done["usage"]["input_tokens"] == (sum(made.values()) + len(TOOLS)) * INPUT_TOKENS
