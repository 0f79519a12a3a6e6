"""Where a machine keeps its secrets, and the sockets through which a program could act outside."""

import fnmatch
import os
import re
import stat
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from glob import glob
from pathlib import Path

from plait_proto.errors import PlaitError

_XDG = {
    "~/.config": "XDG_CONFIG_HOME",
    "~/.local/share": "XDG_DATA_HOME",
    "~/.local/state": "XDG_STATE_HOME",
    "~/.cache": "XDG_CACHE_HOME",
}
_MAC = "~/Library/Application Support"

# A folder is named wherever it can be: a file that its owner replaces comes out from under its cover.
_SECRETS = (
    *("~/.local/share/plait", f"{_MAC}/plait"),
    *("~/.ssh", "~/.gnupg", "$GNUPGHOME", "~/.config/sops", "~/.config/age", "~/.pki"),
    *("~/.git-credentials", "~/.config/git/credentials", "~/.git-credential-cache", "~/.cache/git/credential"),
    *("~/.netrc", "$NETRC", "~/.config/gh", "$GH_CONFIG_DIR", "~/.config/glab-cli", "~/.config/hub", "~/.config/tea"),
    *("~/.aws", "$AWS_SHARED_CREDENTIALS_FILE", "~/.azure", "$AZURE_CONFIG_DIR", "~/.config/gcloud"),
    *("$CLOUDSDK_CONFIG", "$GOOGLE_APPLICATION_CREDENTIALS", "~/.boto", "~/.s3cfg", "~/.oci", "~/.config/doctl"),
    *("~/.config/rclone", "~/.vault-token", "~/.terraformrc", "~/.terraform.d/credentials.tfrc.json"),
    *("~/.pulumi/credentials.json", "~/.pgpass", "~/.my.cnf", "~/.cache/huggingface/token"),
    *("~/.kube", "$KUBECONFIG", "~/.minikube", "~/.config/helm", "/etc/kubernetes", "/etc/rancher"),
    *("~/.docker", "$DOCKER_CONFIG", "~/.config/containers/auth.json", "~/.npmrc", "~/.yarnrc.yml", "~/.pypirc"),
    *("~/.cargo/credentials", "~/.cargo/credentials.toml", "~/.gem/credentials", "~/.gradle/gradle.properties"),
    *("~/.m2/settings-security.xml", "~/.config/pypoetry/auth.toml", "~/.local/share/uv/credentials"),
    *("~/.local/share/keyrings", "~/.local/share/kwalletd", "~/.local/share/python_keyring", "~/.password-store"),
    *("~/.config/op", "~/.1password", "~/.config/1Password", "~/.config/Bitwarden", "~/.config/Bitwarden CLI"),
    *("~/.mozilla", "~/.config/mozilla", "~/.thunderbird", "~/.librewolf", "~/.config/google-chrome"),
    *("~/.config/chromium", "~/.config/BraveSoftware", "~/.config/microsoft-edge", "~/.config/vivaldi"),
    *("~/.config/opera", "~/snap/firefox", "~/snap/chromium", "~/.var/app"),
    *(f"{_MAC}/{browser}" for browser in ("Firefox", "Google/Chrome", "Chromium", "BraveSoftware", "Microsoft Edge")),
    *("~/Library/Safari", "~/Library/Cookies"),
    *("~/.config/github-copilot", "~/.bash_history", "~/.zsh_history", "~/.local/share/fish/fish_history"),
    *("/etc/shadow", "/etc/ssl/private", "/etc/ssh/ssh_host_*_key"),
)
# One group for each coding tool. Only the named files are followed if they are links: tools share their instructions.
_SIGN_INS = (
    ("~/.claude", "~/.claude/.credentials.json", "~/.claude.json", "$CLAUDE_CONFIG_DIR"),
    ("~/.codex", "~/.codex/auth.json", "$CODEX_HOME"),
    ("~/.gemini", "~/.gemini/oauth_creds.json", "~/.gemini/.env"),
    ("~/.local/share/opencode", "~/.local/share/opencode/auth.json"),
    ("~/.hermes", "~/.hermes/.env", "~/.hermes/auth.json", "$HERMES_HOME"),
)
# Within those: the programs themselves, and what other tools read too.
_SHARED = (
    *("~/.claude/CLAUDE.md", "~/.claude/skills", "~/.claude/local", "~/.codex/packages"),
    *("~/.hermes/hermes-agent", "~/.hermes/node"),
)
_SOCKETS = (
    *("/run", "/var/run", "$XDG_RUNTIME_DIR", "$SSH_AUTH_SOCK", "$XAUTHORITY", "~/.Xauthority"),
    *("~/.colima", "~/.lima", "~/.orbstack/run", "~/.rd/docker.sock", "~/.local/share/containers/podman/machine"),
    *("/var/lib/lxd", "/var/snap/lxd", "/var/lib/incus", "/mnt/wslg", "~/.screen", "$TMUX_TMPDIR/tmux-*"),
    *("~/.codex/app-server-control", "$CODEX_HOME/app-server-control"),
)
_TEMPORARY_SOCKETS = (
    *("ssh-*", "tmux-*", "zellij-*", "screen-*", ".X11-unix", ".ICE-unix", "dbus-*", "podman-run-*"),
    *("vscode-ipc-*", "vscode-git-*", "nvim.*", "emacs[0-9]*", "krb5cc_*", "codex-daemon-*"),
)
_TEMPORARY = re.compile("|".join(map(fnmatch.translate, _TEMPORARY_SOCKETS)))
# Within those: name resolution, programs, and disks.
_RUNTIME = (
    *("/run/systemd/resolve", "/run/resolvconf", "/run/nscd", "/etc/resolv.conf", "/var/run/mDNSResponder"),
    *("/run/current-system", "/run/opengl-driver", "/run/media", "$XDG_RUNTIME_DIR/fnm_multishells"),
)


def temporary_folders() -> Path:
    """The folder in which attempts' temporary folders belong. Hiding it hides those that are made later too.

    It is not in Plait's home, because programs make sockets there, and a socket's path must be short.
    """
    folder = Path(tempfile.gettempdir(), f"plait-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid():
        raise PlaitError(f"{folder} is not a folder of this user's.", "Remove it, or set TMPDIR to another folder.")
    return folder


def secrets(own: Sequence[Path]) -> list[Path]:
    """All the usual ones, but for the sign-in of the tool that keeps its state in `own`."""
    found = [place for path in _present(_SECRETS) for place in (path, *linked_from(path))]
    for group in map(_present, _SIGN_INS):
        stores = [Path(os.path.realpath(path)) for path in group]
        if not any(path.is_relative_to(store) for path in own for store in stores):
            found += group
    return found


def linked_from(folder: Path) -> list[Path]:
    """Where the links in a folder lead. A dotfile manager keeps the files themselves elsewhere."""
    targets = []
    with suppress(OSError), os.scandir(folder) as entries:
        targets = [Path(os.path.realpath(entry)) for entry in entries if entry.is_symlink()]
    stored = [path for path in targets if os.path.isfile(path) or os.path.isdir(path)]
    return [path for path in stored if not Path.home().resolve().is_relative_to(path)]


def sockets() -> list[Path]:
    temporary: list[str] = []
    for folder in {"/tmp", tempfile.gettempdir()}:
        with suppress(OSError):
            temporary += [f"{folder}/{name}" for name in os.listdir(folder) if _TEMPORARY.match(name)]
    addresses = [os.environ.get(name, "") for name in ("DOCKER_HOST", "CONTAINER_HOST", "DBUS_SESSION_BUS_ADDRESS")]
    named = [address.removeprefix("unix://").removeprefix("unix:path=") for address in addresses]
    usual = _present([*_SOCKETS, *(name.split(",")[0] for name in (*named, os.environ.get("TMUX", "")))])
    return [*usual, *map(Path, filter(os.path.exists, temporary))]


def needed() -> list[Path]:
    """What stays readable within `secrets` and `sockets`."""
    return _present([*_SHARED, *_RUNTIME])


def _present(names: Iterable[str]) -> list[Path]:
    moved = {usual: os.environ[variable] for usual, variable in _XDG.items() if variable in os.environ}
    home = str(Path.home())
    found = []
    for name in names:
        spellings = [home + name[1:] if name.startswith("~") else name]
        if name.startswith("$"):
            variable, slash, rest = name[1:].partition("/")
            spellings = [value + slash + rest for value in os.environ.get(variable, "").split(os.pathsep) if value]
        spellings += [to + name.removeprefix(usual) for usual, to in moved.items() if name.startswith(usual + "/")]
        for spelling in filter(os.path.isabs, spellings):
            found += glob(spelling) if "*" in name else [spelling]
    # A variable may name a folder as wide as /tmp or the home.
    wide = {"/", "/tmp", home, tempfile.gettempdir()}
    return [Path(path) for path in found if os.access(path, os.F_OK) and os.path.normpath(path) not in wide]
