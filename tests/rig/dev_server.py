"""A small dev server: it serves its folder, checks Host as Vite does, and tells what it was sent."""

import asyncio
import os
import sys
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, StreamingResponse
from starlette.routing import Route, WebSocketRoute

PORT = int(os.environ["PORT"])
sent = 0


async def file(request):
    if request.headers["host"] != f"localhost:{PORT}":
        return PlainTextResponse("Blocked request.", 403)
    return PlainTextResponse(Path(request.path_params["name"] or "page").read_text())


async def heard(request):
    body = await request.body()
    return JSONResponse({**request.headers, "query": request.url.query, "size": len(body), "sent": sent})


async def log_in(_):
    response = RedirectResponse(f"http://localhost:{PORT}/page")
    response.set_cookie("theirs", "1", domain="previews.test")
    response.set_cookie("plait-preview", "forged")
    return response


async def events(_):
    async def one_then_silence():
        yield "data: first\n\n"
        await asyncio.Event().wait()

    return StreamingResponse(one_then_silence(), media_type="text/event-stream")


async def flood(_):
    async def endless():
        global sent
        while sent := sent + 1:
            yield bytes(1 << 20)
            await asyncio.sleep(0)

    return StreamingResponse(endless())


async def echo(socket):
    await socket.accept(socket.scope["subprotocols"][-1])
    await socket.send_text(socket.headers.get("origin", ""))
    async for data in socket.iter_bytes():
        await (socket.send_bytes(data) if data else socket.close(4321))
        if not data:
            return


routes = [Route(f"/{each.__name__}", each, methods=["GET", "POST"]) for each in (heard, log_in, events, flood)]
app = Starlette(routes=[*routes, WebSocketRoute("/echo", echo), Route("/{name:path}", file)])
print("canary-log", flush=True)
uvicorn.run(app, host=sys.argv[1], port=PORT, ws="wsproto", access_log=False, timeout_graceful_shutdown=0)
