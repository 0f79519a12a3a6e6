"""The dashboard's built files. Its pages are all one document, which asks the API for everything."""

from pathlib import Path

from fastapi import FastAPI
from starlette.middleware.gzip import GZipMiddleware
from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from starlette.types import Receive, Scope, Send

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; img-src 'self'; connect-src 'self';"
    " frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


class _Files(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        if path.startswith("assets/"):
            response = await super().get_response(path, scope)
            response.headers["Cache-Control"] = "max-age=31536000, immutable"  # named by their contents
        else:
            response = await super().get_response("index.html", scope)
            response.headers["Content-Security-Policy"] = _POLICY
        return response


def install(app: FastAPI) -> None:
    files = GZipMiddleware(_Files(directory=Path(__file__).parent / "static", check_dir=False), compresslevel=6)
    not_found = app.router.default

    async def default(scope: Scope, receive: Receive, send: Send) -> None:
        await (not_found if scope["path"].startswith("/api") else files)(scope, receive, send)

    app.router.default = default
