"""Only the text of the profile: `sandbox-exec` itself is never run."""

import sys

from plait_host_agent.confinement import seatbelt
from plait_host_agent.confinement.view import Access, View
from tests.rig.repos import write


def test_deeper_rules_come_later_and_names_are_quoted():
    view = View({'/h/a "b"\\': Access.WRITE, "/h": Access.HIDDEN})
    inner = r'(subpath "/h/a \"b\"\\")'
    assert seatbelt.profile(view).splitlines()[-7:] == [
        '(deny file-read-data file-read-xattr (subpath "/h"))',
        '(deny file-write* (subpath "/h"))',
        '(deny network-outbound (remote unix-socket (subpath "/h")))',
        f"(allow file-read-data file-read-xattr {inner})",
        f"(allow file-write* {inner})",
        f"(allow network-outbound (remote unix-socket {inner}))",
        r'(deny file-write-unlink (literal "/h/a \"b\"\\"))',
    ]


def test_a_mac_gets_the_same_guards_by_real_paths(scratch, monkeypatch):
    write(scratch.home, {".ssh/id_rsa": "", "Library/Application Support/Firefox/a": ""})
    (scratch.tool / "hooks").symlink_to(scratch.home / "dotfiles")
    monkeypatch.setattr(sys, "platform", "darwin")
    *start, program, flag, profile, command = scratch.sandbox.wrap(["tool"])
    assert (program, flag, command) == ("/usr/bin/sandbox-exec", "-p", "tool")
    assert f"PIP_CACHE_DIR={scratch.plait}/caches/pip" in start
    home = scratch.home.resolve()
    in_order = [
        "(deny file-write*)",
        f'(deny file-read-data file-read-xattr (subpath "{home}/.ssh"))',
        f'(allow file-write* (subpath "{home}/.tool"))',
        f'(deny file-write* (subpath "{home}/.tool/settings.json"))',
        f'(deny file-read-data file-read-xattr (subpath "{home}/Library/Application Support/Firefox"))',
        f'(deny file-read-data file-read-xattr (subpath "{home}/plait"))',
        f'(allow file-write* (subpath "{scratch.copy.resolve()}"))',
        f'(deny file-write-unlink (literal "{home}/.tool/deep"))',
        f'(deny file-write* (literal "{home}/.tool/hooks"))',
    ]
    assert [line for line in profile.splitlines() if line in in_order] == in_order
    assert not (scratch.tool / "settings.json").exists()
