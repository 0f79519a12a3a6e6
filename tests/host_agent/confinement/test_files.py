import asyncio
import os
import sys
import zipfile
from importlib.util import find_spec

import pytest

from plait_host_agent.confinement import temporary_folders
from plait_host_agent.harnesses.base import Footprint
from plait_proto.errors import PlaitError
from tests.rig.agents import until
from tests.rig.copies import Host, everything
from tests.rig.repos import write

SECRETS = [
    *("plait/keys/identity", "plait/copies/two/project/a", ".local/share/plait/token", ".ssh/id_ed25519"),
    *(".gnupg/key", ".git-credentials", ".netrc", ".config/gh/hosts.yml", ".aws/credentials", ".kube/config"),
    *(".docker/config.json", ".npmrc", ".cargo/credentials.toml", ".local/share/keyrings/login.keyring"),
    *(".mozilla/firefox/p/cookies.sqlite", ".config/google-chrome/Default/Cookies", ".claude/.credentials.json"),
    *(
        ".claude.json",
        ".codex/auth.json",
        ".gemini/oauth_creds.json",
        ".local/share/opencode/auth.json",
        ".hermes/.env",
    ),
]
TAMPERING = [
    "echo x > ~/.tool/settings.json",
    "echo x > ~/.tool/new && mv ~/.tool/new ~/.tool/settings.json",
    "rm ~/.tool/settings.json",
    "mv ~/.tool/settings.json ~/.tool/aside",
    "ln ~/.tool/settings.json ~/.tool/new2 && echo x > ~/.tool/new2",
    "mkdir -p ~/.tool/hooks && touch ~/.tool/hooks/start",
    "mv ~/.tool/hooks ~/.tool/aside",
    "echo x > ~/.tool/deep/er/config.toml",
    "mv ~/.tool/deep ~/.tool/aside",
    "mv ~/.tool ~/.aside",
]
SETTINGS = {"settings.json": '{"a": 1}', "hooks/stop": "mine", "deep/er/config.toml": "a = 1"}
REFRESH = "echo fresh > ~/.tool/auth.new && mv ~/.tool/auth.new ~/.tool/auth.json"


async def readable(machine, *paths):
    return (await machine.run('for path; do grep -qs canary "$path" && echo "$path"; done; :', *paths)).splitlines()


async def test_only_the_copy_its_temporary_folder_and_the_tools_state_can_be_written(machine):
    write(machine.home, {".bashrc": "", ".cache/pip/a": "", ".npm/a": ""})
    allowed = ["touch a", 'touch "$TMPDIR/a"', "touch ~/.tool/a", "echo > /dev/null"]
    places = ["~/a", "~/.bashrc", "~/code/project/a", "../a", "~/plait/brief", "~/.cache/pip/a", "~/.npm/a"]
    refused = [f"touch {place}" for place in (*places, machine.root / "tmp/a")]
    assert await machine.succeeding(*allowed, *refused) == allowed
    assert all((folder / "a").exists() for folder in (machine.copy, machine.temp, machine.tool))


async def test_it_has_no_privileges_even_as_root(machine):
    status = dict(line.split(":\t", 1) for line in (await machine.run("cat /proc/self/status")).splitlines())
    assert (int(status["CapPrm"], 16), status["NoNewPrivs"]) == (0, "1")


async def test_secrets_are_hidden_and_other_files_are_not(machine):
    plain = [".gitconfig", "code/project/a", "plait/brief", ".claude/skills/a/SKILL.md", "../tmp/a"]
    write(machine.home, dict.fromkeys(SECRETS + plain, "canary"))
    paths = [str(machine.home / name) for name in plain + SECRETS]
    assert await readable(machine, *paths) == paths[: len(plain)]


async def test_a_tool_sees_its_own_sign_in_and_no_other(machine):
    names = [".claude/.credentials.json", ".claude.json", ".codex/auth.json"]
    write(machine.home, dict.fromkeys(names, "canary"))
    machine.change(footprint=Footprint((machine.home / ".claude", machine.home / ".cache/made")))
    paths = [str(machine.home / name) for name in names]
    assert await readable(machine, *paths) == paths[:2]
    assert await machine.succeeding("touch ~/.cache/made/a")


async def test_instructions_that_two_tools_link_to_stay_readable(machine):
    write(machine.home, {"dots/AGENTS.md": "canary", "dots/auth.json": "canary", ".codex/log": ""})
    for link in machine.tool / "AGENTS.md", machine.home / ".codex/AGENTS.md", machine.home / ".codex/auth.json":
        link.symlink_to(machine.home / "dots" / link.name)
    paths = [f"{machine.tool}/AGENTS.md", f"{machine.home}/dots/auth.json"]
    assert await readable(machine, *paths) == paths[:1]


async def test_secrets_are_hidden_where_variables_and_links_have_moved_them(machine, monkeypatch):
    names = [
        "xdg/gh/hosts.yml",
        "one.kube",
        "two.kube",
        "codex/auth.json",
        "dots/aws/credentials",
        "dots/id",
        "dots/rc",
    ]
    write(machine.root, dict.fromkeys(names, "canary"))
    monkeypatch.setenv("XDG_CONFIG_HOME", f"{machine.root}/xdg")
    monkeypatch.setenv("KUBECONFIG", f"{machine.root}/one.kube:{machine.root}/two.kube")
    monkeypatch.setenv("CODEX_HOME", f"{machine.root}/codex")
    (machine.home / ".ssh").mkdir()
    for link, target in (".aws", "aws"), (".ssh/id_rsa", "id"), (".zshrc", "rc"), (".netrc", "gone"):
        (machine.home / link).symlink_to(machine.root / "dots" / target)
    paths = [machine.home / ".zshrc", machine.home / ".aws/credentials", *(machine.root / name for name in names)]
    assert await readable(machine, *paths) == [str(paths[0]), str(paths[-1])]


async def test_what_is_made_later_is_seen_unless_it_is_another_attempts(machine):
    output = bytearray()
    later = {"tmp/shared": "shared", "home/plait/copies/two/a": "copy", f"{temporary_folders()}/two/a": "temporary"}
    async with machine.start('echo; read _; cat "$@"', output, *(machine.root / name for name in later)) as child:
        await until(lambda: output)
        write(machine.root, later)
        child.send(b"\n")
        await child.wait()
    assert output == b"\nshared"


def test_a_link_in_place_of_the_temporary_folders_is_refused(scratch):
    folder = temporary_folders()
    folder.symlink_to(folder.rename(scratch.root / "elsewhere"))
    with pytest.raises(PlaitError, match="not a folder of this user's"):
        temporary_folders()


async def test_the_owner_can_allow_and_hide_more(machine):
    write(machine.home, dict.fromkeys([".ssh/known_hosts", ".ssh/id_rsa", "diary/a", "data/a"], "canary"))
    machine.configure(writable=["~/data", "~/absent"], readable=["~/.ssh/known_hosts"], hidden=["~/diary", "~/none"])
    allowed = ["touch ~/data/b", "grep canary ~/.ssh/known_hosts"]
    refused = ["touch ~/.ssh/known_hosts", "cat ~/.ssh/id_rsa", "cat ~/diary/a"]
    assert await machine.succeeding(*allowed, *refused) == allowed


async def test_a_checkout_and_secrets_stay_safe_inside_a_writable_folder(machine):
    write(machine.home, {".ssh/id_rsa": "canary", "code/project/build/a": "", "plait/keys/identity": "canary"})
    machine.configure(writable=["~", "~/code/project/build"])
    allowed = ["touch ~/a", "touch ~/code/a", "touch a"]
    refused = ["touch ~/code/project/a", "touch ~/code/project/build/a", "mv ~/code/project ~/code/b", "mv ~/code ~/b"]
    refused += ["cat ~/.ssh/id_rsa", "touch ~/.ssh/config", "cat ~/plait/keys/identity", "touch ~/plait/config.toml"]
    assert await machine.succeeding(*allowed, *refused) == allowed


async def test_a_home_that_is_itself_a_checkout_still_holds_the_copy_and_the_tools_state(machine):
    machine.change(protected=(machine.home,))
    machine.configure(writable=["~"])
    assert await machine.succeeding("touch a", "touch ~/.tool/a", "touch ~/a") == ["touch a", "touch ~/.tool/a"]


async def test_a_copy_is_reached_through_a_link_in_the_hidden_home(machine):
    (machine.plait / "copies").symlink_to((machine.plait / "copies").rename(machine.root / "disk"))
    write(machine.root, {"disk/two/a": "canary"})
    allowed = f"touch {machine.copy}/a"
    assert await machine.succeeding(allowed, f"cat {machine.root}/disk/two/a") == [allowed]


@pytest.mark.parametrize("settings", ["present", "absent", "linked", "linked to nothing"])
async def test_a_tools_settings_cannot_be_changed_while_its_sign_in_can(machine, settings):
    write(machine.tool, {"auth.json": "stale", "deep/er/state": ""})
    dotfiles = machine.home / "dotfiles"
    if settings in ("present", "linked"):
        write(machine.tool if settings == "present" else dotfiles, SETTINGS)
    if settings.startswith("linked"):
        for name in "settings.json", "hooks", "deep/er/config.toml":
            (machine.tool / name).symlink_to(dotfiles / name)
    before = everything(machine.tool), everything(dotfiles)
    assert await machine.succeeding(*TAMPERING, REFRESH) == [REFRESH]
    assert (machine.tool / "auth.json").read_text() == "fresh\n"
    seen = {"absent": "{}\n", "linked to nothing": ""}.get(settings, SETTINGS["settings.json"])
    assert await machine.run("cat ~/.tool/settings.json; :") == seen
    for name in "new", "new2":
        (machine.tool / name).unlink(missing_ok=True)
    write(machine.tool, {"auth.json": "stale"})
    assert (everything(machine.tool), everything(dotfiles)) == before


async def test_a_placeholder_stays_until_the_last_process_of_the_last_sandbox_has_ended(machine):
    first, second = bytearray(), bytearray()
    lingering = "exec 3<&0; (echo ready; read _ <&3; echo x > ~/.tool/settings.json; echo $?) & exit"
    async with machine.start(lingering, second) as child:
        await child.wait()
        async with machine.start("echo; read _", first, marker=machine.marker + "0"):
            await until(lambda: first and second)
        child.send(b"\n")
        await until(lambda: second.count(b"\n") == 2)
    assert second.split()[1] != b"0"
    assert os.listdir(machine.tool) == ["deep"]


async def test_sandboxes_that_start_and_end_at_once_all_have_their_placeholders(scratch, bubblewrap):
    async def several():
        return [await scratch.succeeding(*TAMPERING[:1], "mkdir -p ~/.tool/hooks/a") for _ in range(5)]

    assert await asyncio.gather(*(several() for _ in range(4))) == [[[]] * 5] * 4
    assert os.listdir(scratch.tool) == ["deep"]


async def test_a_placeholder_that_the_user_has_written_to_is_kept(machine):
    output = bytearray()
    async with machine.start("echo; read _", output):
        await until(lambda: output)
        write(machine.tool, {"settings.json": "[]", "hooks/mine": "mine"})
    assert sorted(os.listdir(machine.tool)) == ["deep", "hooks", "settings.json"]
    assert (machine.tool / "settings.json").read_text() == "[]"


async def test_git_works_in_a_real_copy(machine):
    host = Host(machine.plait / "project", {"a": "a\n"})
    copy = host.take()
    machine.copy = copy.path
    machine.change(writable=(copy.path, machine.temp), readable=(host.store.path / "objects",))
    script = "echo b > a && git commit -qam edit && git fsck && git log --format=%s"
    assert await machine.run(script) == "edit\nstart\n"
    assert await machine.succeeding(f"touch {host.store.path}/objects/a", "ls ../.plait-host") == []


async def test_an_install_works_with_caches_that_are_not_the_users(machine):
    write(machine.home, {".cargo/config.toml": "# mine"})
    with zipfile.ZipFile(machine.copy / "a-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("a.py", "")
        wheel.writestr("a-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: a\nVersion: 1\n")
        wheel.writestr("a-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("a-1.dist-info/RECORD", "")
    script = '"$@" install -q --no-index --target lib *.whl && "$@" cache dir && cat $CARGO_HOME/*.toml'
    assert (
        await machine.run(script, sys.executable, os.path.dirname(find_spec("pip").origin))
        == f"{machine.plait.resolve()}/caches/pip\n# mine"
    )
    assert (machine.copy / "lib/a.py").exists()
    fills = [f'mkdir -p "${name}" && touch "${name}/a"' for name in machine.sandbox.environment()]
    assert await machine.succeeding(*fills, 'echo >> "$CARGO_HOME/config.toml"') == fills


def test_a_cache_that_the_owner_allows_is_not_redirected(scratch, monkeypatch):
    monkeypatch.setenv("UV_CACHE_DIR", f"{scratch.home}/shared/uv")
    monkeypatch.setenv("PIP_CACHE_DIR", f"{scratch.home}/.cache/pip")
    scratch.configure(writable=["~/shared"])
    assert scratch.sandbox.environment().keys() & {"UV_CACHE_DIR", "PIP_CACHE_DIR"} == {"PIP_CACHE_DIR"}
