import asyncio
from urllib.parse import urlsplit

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from plait_coordinator.reviewing.previews import NewPreview, RunningPreview
from plait_proto.dialling import is_loopback
from plait_proto.documents import Document
from plait_proto.parts import Reference
from plait_web.parameters import Core, Id, InProject, Text, Whole, relayed
from plait_web.previewing.passes import SECONDS, TICKET, Pass
from plait_web.routes.events import OfWork

router = APIRouter(tags=["previews"])


class NewTicket(Document):
    through: Reference | None = Field(default=None, description="Your host where the browser is. Default: any of them.")


class Ticket(BaseModel):
    url: str = Field(description="To open, or to frame in the page that asked for it.")
    origin: str = Field(description="It also takes your token.")
    through: str | None = Field(description="The host that forwards it, on whose machine alone it opens.")
    expires_in: int = Field(description="Seconds.")


@router.get("/previews")
async def list_previews(core: Core, project: InProject = None, work: OfWork = None) -> list[RunningPreview]:
    """Those of the hosts that are online, with the last few that ended."""
    return await core.previews.all(project, work)


@router.post("/works/{work}/previews")
async def start_preview(core: Core, work: Id, new: NewPreview | None = None) -> RunningPreview:
    """Or find the one that runs already. It returns before the server listens."""
    return await core.previews.start(work, new or NewPreview())


@router.get("/previews/{preview}")
async def get_preview(core: Core, preview: Id, wait: bool = False) -> RunningPreview:
    """With `wait`, once it listens or has ended."""
    return await core.previews.get(preview, wait)


@router.delete("/previews/{preview}")
async def stop_preview(core: Core, preview: Id) -> RunningPreview:
    return await core.previews.stop(preview)


@router.get("/previews/{preview}/log", response_class=Text, status_code=200)
async def get_preview_log(core: Core, preview: Id) -> Text:
    """What its setup and its server have printed, as a transcript: one JSON event on each line."""
    return await relayed(core.previews.log(preview))


@router.post("/previews/{preview}/tickets", status_code=201)
async def create_preview_ticket(
    core: Core, whole: Whole, request: Request, preview: Id, new: NewTicket | None = None
) -> Ticket:
    """A URL that lets its holder into this one preview, for as long as the caller's token or session may see it."""
    await asyncio.to_thread(core.previews.visible, preview)
    asked, through = urlsplit(f"//{request.headers['host']}"), None
    if domain := request.scope["site"].browsers.preview_domain:
        origin = f"https://{preview}.{domain}"
    elif whole.settings.loopback and is_loopback(asked.hostname or ""):
        origin = f"http://{preview}.localhost:{asked.port or 80}"
    else:
        host, port = await core.previews.forward(new.through if new else None, not whole.settings.loopback)
        origin, through = f"http://{preview}.localhost:{port}", host.name
    digest, purpose = request.scope["secret"]
    held = Pass(preview=preview, digest=digest, purpose=purpose, framer=request.headers.get("origin", ""))
    url = f"{origin}/?{TICKET}={held.sealed(whole.authority, 'ticket')}"
    return Ticket(url=url, origin=origin, through=through, expires_in=SECONDS["ticket"])
