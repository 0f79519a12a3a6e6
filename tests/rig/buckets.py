"""A real S3-compatible server on loopback."""

import shutil
import socket
import subprocess
from contextlib import contextmanager

from tests.rig import tools
from tests.rig.machines import eventually

RCLONE_VERSION = "1.73.3"


def rclone():
    def fetch(folder):
        tools.from_conda_forge(folder, f"rclone={RCLONE_VERSION}")

    if shutil.which("micromamba"):
        return tools._once(f"rclone-{RCLONE_VERSION}", fetch) / "env/bin/rclone"
    if found := tools.system_program("rclone", "rclone"):
        return found
    raise tools.Unavailable("rclone is not installed. Install it, or micromamba to have it fetched.")


@contextmanager
def s3_server(program, folder):
    """Gives a client's variables. With keys and an endpoint, a client never asks a metadata address."""
    (folder / "data/bucket").mkdir(parents=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def listens():
        assert server.poll() is None
        with socket.socket() as client:
            return not client.connect_ex(("127.0.0.1", port))

    command = [program, "serve", "s3", "--addr", f"127.0.0.1:{port}", "--auth-key", "dummy,dummy", folder / "data"]
    with subprocess.Popen(command, env={"HOME": str(folder)}, stderr=subprocess.DEVNULL) as server:
        try:
            eventually(listens)
            yield {
                "AWS_ACCESS_KEY_ID": "dummy",
                "AWS_SECRET_ACCESS_KEY": "dummy",
                "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
                "AWS_ALLOW_HTTP": "true",
            }
        finally:
            server.kill()
