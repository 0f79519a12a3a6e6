"""A server on loopback that takes webhooks."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


@contextmanager
def receiver(*statuses):
    """It answers with `statuses` in turn, then with 204. None keeps the caller waiting."""
    got, statuses, done = [], list(statuses), threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            status = statuses.pop(0) if statuses else 204
            got.append(SimpleNamespace(path=self.path, headers=self.headers, body=body, json=json.loads(body)))
            if not status:
                done.wait()
                return
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield SimpleNamespace(url=f"http://localhost:{server.server_port}/secret-path?key=1", got=got)
        finally:
            done.set()
            server.shutdown()
