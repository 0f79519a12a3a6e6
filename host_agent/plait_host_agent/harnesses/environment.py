"""The environment that a harness runs in."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from plait_host_agent.config import HarnessConfig
from plait_integration.git import LOCATING

# A coding tool sets these for the commands that it runs. Inherited, they make a tool act as part of that session.
_NESTED_SESSION = {
    *("AI_AGENT", "CLAUDECODE", "CLAUDE_EFFORT", "CLAUDE_PID", "CLAUDE_PROJECT_DIR"),
    *("CLAUDE_CODE_CHILD_NOTES_DIR", "CLAUDE_CODE_CHILD_SESSION", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_EXECPATH"),
    *("CLAUDE_CODE_MESSAGING_SOCKET", "CLAUDE_CODE_MESSAGING_TOKEN", "CLAUDE_CODE_PERSONS_COREDUMP_FILTER"),
    *("CLAUDE_CODE_SESSION_ATTENDED", "CLAUDE_CODE_SESSION_ID", "CLAUDE_CODE_SSE_PORT"),
    "CLAUDE_CODE_STARTER_READS_FOLDER_SETTINGS",
    *("CODEX_SANDBOX", "CODEX_SANDBOX_NETWORK_DISABLED", "CODEX_THREAD_ID", "GEMINI_CLI", "OPENCODE"),
}
_WITHHELD = LOCATING | _NESTED_SESSION | {"PWD", "OLDPWD"}
_SECRET_NAME = re.compile(
    r"(?:^|_)(?:API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|PAT)(?:_|$)", re.I
)
# Where installers and version managers put programs. A service's PATH has none of them.
_USUAL_PLACES = (
    *(".local/bin", ".claude/local", ".opencode/bin", ".npm-global/bin", ".bun/bin", ".volta/bin", ".cargo/bin"),
    *(".local/share/pnpm", ".local/share/mise/shims", ".asdf/shims", ".nvm/versions/node/*/bin"),
    ".local/share/fnm/node-versions/*/installation/bin",
)


def is_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not name.startswith("GIT_CONFIG_KEY_")


def environment(config: HarnessConfig, defaults: Mapping[str, str] = {}) -> dict[str, str]:
    """The daemon's variables, less Plait's own, those that lead back to where it started, and secrets not asked for.

    A key that happens to be set would otherwise decide, unseen, which account a tool bills.
    """
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name not in _WITHHELD
        and not name.startswith(("PLAIT_", "GRPC_"))
        and (name in config.pass_env or not is_secret(name))
    }
    env = {**inherited, **defaults, **config.env}
    home = in_home(env)
    places = [str(folder) for place in _USUAL_PLACES for folder in sorted(home.glob(place), key=_version, reverse=True)]
    return env | {"PATH": os.pathsep.join(dict.fromkeys([*env.get("PATH", os.defpath).split(os.pathsep), *places]))}


def in_home(env: Mapping[str, str], usual: str = "", variable: str = "") -> Path:
    """A tool's folder: where `variable` says, or else at its usual place in the home that the tool is given."""
    return Path(env.get(variable) or Path(env.get("HOME") or Path.home(), usual))


def apart(checkouts: Iterable[Path]) -> tuple[Path, ...]:
    """Those that a copy can be kept away from. One of dotfiles holds the member's home, and with it their tools."""
    return tuple(root for root in checkouts if not Path.home().resolve().is_relative_to(root))


def in_copy(env: Mapping[str, str], copy: Path, temp: Path, ports: range, checkouts: Sequence[Path]) -> dict[str, str]:
    """`env` with a copy's own variables, and without the inherited paths that lead into its project's checkouts."""

    def leads_back(path: str) -> bool:
        real = Path(os.path.realpath(path)) if os.path.isabs(path) else None
        return bool(real and any(real.is_relative_to(root) or Path(path).is_relative_to(root) for root in checkouts))

    # A hard link would let an edit to an installed package reach the package cache, and every other copy.
    result = {"UV_LINK_MODE": "copy", "pnpm_config_package_import_method": "clone-or-copy"}
    for name, value in env.items():
        inherited = name == "PATH" or value == os.environ.get(name)
        kept = os.pathsep.join(path for path in value.split(os.pathsep) if not (inherited and leads_back(path)))
        # An address is no list, so it stays or goes whole.
        if kept == value or (kept and "://" not in value):
            result[name] = kept
    # Without its `.git`, a copy would otherwise count as part of any repository above it.
    result |= {"PWD": str(copy), "TMPDIR": str(temp), "GIT_CEILING_DIRECTORIES": str(copy.parent)}
    return result | ({"PORT": str(ports[0]), "PLAIT_PORTS": f"{ports[0]}-{ports[-1]}"} if ports else {})


def withheld_keys(config: HarnessConfig, *names: str) -> str:
    """A hint for a tool that is signed out although the daemon has one of these variables."""
    name = next((name for name in names if name in os.environ and name not in config.pass_env), None)
    return (
        f' To bill the {name} that this host was started with, add pass_env = ["{name}"] to its section.'
        if name
        else ""
    )


def _version(folder: Path) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", str(folder))]
