import hashlib

import pytest

from tests.rig.copies import Host
from tests.rig.repos import commit, git, make_repo, write


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL":
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path, {"a.txt": "a\n", "b.txt": "b\n", "src/c.py": "c\n", ".gitignore": "*.log\nbuild/\n"})


@pytest.fixture
def with_lfs(tmp_path):
    """Two files in LFS, of which the checkout has one."""
    contents = {"art/here.bin": b"real bytes", "away.bin": b"elsewhere"}
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
    pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize {}\n"
    pointers = {name: pointer.format(digests[name], len(content)) for name, content in contents.items()}
    host = Host(tmp_path, pointers | {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n", "a.txt": "a"})
    digest = digests["art/here.bin"]
    write(host.repo, {f".git/lfs/objects/{digest[:2]}/{digest[2:4]}/{digest}": b"real bytes"})
    return host


def add_submodule(repo, source, path):
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", str(source), path)
    git(repo, "-c", "protocol.file.allow=always", "submodule", "update", "--init", "--recursive")
    commit(repo, {})


@pytest.fixture
def modular(host, tmp_path):
    library = make_repo(tmp_path / "library", {"l.py": "l\n", ".gitignore": "*.o\n"})
    (library / "link").symlink_to("l.py")
    add_submodule(library, make_repo(tmp_path / "inner", {"i.py": "i\n"}), "inner")
    add_submodule(host.repo, library, "deps/lib")
    return host
