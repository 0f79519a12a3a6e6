"""A private PostgreSQL server that listens only on a unix socket."""

import os
import pwd
import stat
import subprocess
import tempfile
from contextlib import contextmanager


@contextmanager
def postgres_server(programs):
    """Yields the folder of its socket. The user `plait` needs no password."""
    # Not pytest's own folder: a socket's path is short, and another user may have to reach it.
    with tempfile.TemporaryDirectory(prefix="plait-postgres-", dir="/tmp") as folder:
        account, wrapper = {}, []
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            if all(parent.stat().st_mode & stat.S_IXOTH for parent in programs.parents):
                account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
                os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            else:  # Fetched into a checkout that only root can enter, and not movable: stay root, by another name.
                wrapper = ["unshare", f"--map-user={nobody.pw_uid}"]

        def run(program, *args):
            env = {"PATH": os.defpath, "LC_ALL": "C", "PGDATA": f"{folder}/data"}
            command = [*wrapper, programs / program, *args]
            done = subprocess.run(command, cwd=folder, env=env, capture_output=True, **account)
            assert done.returncode == 0, done.stderr

        run("initdb", "--username=plait", "--auth=trust", "--encoding=UTF8", "--no-sync")
        run("pg_ctl", "start", "--log=log", f"--options=-k {folder} -p 5432 -c listen_addresses= -c fsync=off")
        try:
            yield folder
        finally:
            run("pg_ctl", "stop", "--mode=immediate")
