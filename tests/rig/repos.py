"""Real git repositories for tests."""

import os
import subprocess

ENV = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_AUTHOR_NAME": "Test",
    "GIT_AUTHOR_EMAIL": "test@example.invalid",
    "GIT_COMMITTER_NAME": "Test",
    "GIT_COMMITTER_EMAIL": "test@example.invalid",
}


def git(repo, *args, check=True):
    done = subprocess.run(["git", *args], cwd=repo, env=ENV, capture_output=True)
    assert not check or done.returncode == 0, done.stderr
    return os.fsdecode(done.stdout).removesuffix("\n")


def write(folder, files):
    """Text or bytes by path; None deletes."""
    for name, content in files.items():
        path = folder / os.fsdecode(name)
        if content is None:
            path.unlink()
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)


def commit(repo, files, message="change"):
    write(repo, files)
    git(repo, "add", "-A", "-f")
    git(repo, "commit", "-q", "--allow-empty", "-m", message)
    return git(repo, "rev-parse", "HEAD")


def make_repo(path, files=None, branch="main"):
    path.mkdir(parents=True)
    git(path, "init", "-q", "-b", branch)
    commit(path, files or {"README.md": "sample\n"}, "start")
    return path
