"""A real MCP server. Run as a script it is on stdio, and `Web` serves it over HTTP on loopback."""

import asyncio
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

COMMAND = (sys.executable, __file__)


def make():
    from mcp.server.mcpserver import Context, MCPServer

    server = MCPServer("sample", version="1.2", log_level="CRITICAL")

    @server.tool()
    def echo(text: str) -> str:
        """Say it back."""
        return text

    @server.tool()
    def write(path: str) -> str:
        Path(path).write_text("written")
        return "done"

    @server.tool()
    def variable(name: str) -> str:
        return f"{name}={os.environ.get(name)}"

    @server.tool()
    def family() -> str:
        """Its own pid, and that of a child in a session of its own."""
        child = subprocess.Popen(["sleep", "600"], start_new_session=True, stdout=subprocess.DEVNULL)
        return f"{os.getpid()} {child.pid}"

    @server.tool()
    def crash() -> str:
        print(f"giving up on {os.environ.get('SAMPLE_TOKEN')}", file=sys.stderr, flush=True)
        os._exit(3)

    @server.tool()
    async def forever(context: Context) -> str:
        await context.report_progress(1)
        await asyncio.Event().wait()

    return server


class Web:
    """Stopped and started again, it has the same URL and knows none of its sessions."""

    def __init__(self, key=None):
        self.key, self.port, self.frozen = key, 0, False
        self.methods = []

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/mcp"

    def start(self):
        import uvicorn

        app = make().streamable_http_app()

        async def guarded(scope, receive, send):
            self.methods.append(scope.get("method"))
            if scope["type"] == "http" and self.frozen:
                while (await receive())["type"] != "http.disconnect":
                    pass
            elif scope["type"] == "http" and self.key and not self._has_key(scope):
                await send({"type": "http.response.start", "status": 401})
                await send({"type": "http.response.body"})
            else:
                await app(scope, receive, send)

        door = socket.create_server(("127.0.0.1", self.port))
        self.port = door.getsockname()[1]
        self._server = uvicorn.Server(
            uvicorn.Config(guarded, log_config=None, ws="none", timeout_graceful_shutdown=0.1)
        )
        self._thread = threading.Thread(target=self._server.run, args=([door],))
        self._thread.start()
        return self

    def close(self):
        self._server.should_exit = True
        self._thread.join()

    def _has_key(self, scope):
        return dict(scope["headers"]).get(b"authorization") == f"Bearer {self.key}".encode()


if __name__ == "__main__":
    make().run()
