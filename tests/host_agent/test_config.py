import pytest

from plait_host_agent.config import KNOWN_TOOLS, load
from plait_host_agent.harnesses.registry import TOOLS, available
from plait_proto.errors import Kind, PlaitError


@pytest.fixture
def config(tmp_path):
    def config(text):
        (tmp_path / "config.toml").write_text(text)
        return load(tmp_path / "config.toml")

    return config


def test_a_missing_file_gives_the_defaults(tmp_path):
    config = load(tmp_path / "config.toml")
    assert (config.host.max_agents, config.host.spares, config.host.spare_disk_gb) == (8, 4, 10)
    assert list(available(config)) == list(TOOLS) == list(KNOWN_TOOLS)


def test_known_tools_come_first_whatever_the_files_order(config):
    text = """
        harnesses.zed.command = ["zed"]
        harnesses.codex.env = { KEY = "dummy" }
        harnesses.gemini.command = ["gemini"]
        harnesses.claude.args = ["--allowedTools", "Bash"]
    """
    assert list(available(config(text))) == [*TOOLS, "zed"]


def test_harnesses_are_equal_when_their_settings_are_and_do_not_show_their_keys(config):
    text = 'harnesses.tool = { command = ["tool"], env = { KEY = "canary" } }'
    assert available(config(text)) == available(config(text))
    assert available(config(text))["tool"] != available(config(text.replace("canary", "other")))["tool"]
    assert "canary" not in repr(available(config(text)))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("host.max_agent = 2", "Did you mean 'max_agents'?"),
        ("host.max_agents = 0", "max_agents"),
        ('harnesses.tool.comand = ["tool"]', "Did you mean 'command'?"),
        ('harnesses.tool.command = "tool --quiet"', 'such as ["mytool", "--quiet"]'),
        ("harnesses.tool.command = []", "'tool' needs a command"),
        ("harnesses.cluade.env = {}", "'cluade' needs a command"),
        ("harnesses.claude.env = { PORT = 1 }", "PORT"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(config, text, cause):
    with pytest.raises(PlaitError) as error:
        config(text)
    assert error.value.kind is Kind.INVALID
    assert "config.toml" in error.value.message and cause in error.value.message
