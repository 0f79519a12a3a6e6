import asyncio
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Query, Request, Response

from plait_coordinator.rules.model.attaching import Attachment, image_type
from plait_web.parameters import Core, Id

router = APIRouter(tags=["attachments"])
_BYTES = "application/octet-stream"
_CONTENT = {"content": {_BYTES: {"schema": {"type": "string", "format": "binary"}}}}


@router.post("/projects/{project}/attachments", status_code=201, openapi_extra={"requestBody": _CONTENT})
async def add_attachment(
    core: Core, project: Id, name: Annotated[str, Query(pattern=r"^[^\x00-\x1f\x7f]{1,255}$")], request: Request
) -> Attachment:
    """The body is the file itself. One that no draft or open work has is deleted when it is a day old."""
    return await asyncio.to_thread(core.attachments.add, project, name, await request.body())


@router.get("/attachments/{attachment}", response_class=Response, responses={200: _CONTENT})
def get_attachment(core: Core, attachment: Id) -> Response:
    """An image inline. Anything else as a download, since a browser would run HTML or SVG as this site's own."""
    found, content = core.attachments.read(attachment)
    disposition = f"{'inline' if found.image else 'attachment'}; filename*=UTF-8''{quote(found.name, safe='')}"
    headers = {"Content-Disposition": disposition, "Content-Security-Policy": "default-src 'none'; sandbox"}
    return Response(content, media_type=image_type(content) or _BYTES, headers=headers)
