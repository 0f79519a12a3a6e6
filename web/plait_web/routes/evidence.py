import asyncio

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse

from plait_proto.evidence import file, page
from plait_web.parameters import Core, Id

router = APIRouter(tags=["evidence"])


class Download(Response):
    media_type = "application/octet-stream"


@router.get("/works/{work}/evidence", response_class=Download)
async def get_evidence(core: Core, work: Id) -> Download:
    """The signed file, made now by a keeper. A closed work has none."""
    headers = {"Content-Disposition": f'attachment; filename="{work}.evidence"'}
    return Download(await core.attesting.evidence(work), headers=headers)


@router.get("/works/{work}/evidence/page", response_class=HTMLResponse)
async def get_evidence_page(core: Core, work: Id) -> HTMLResponse:
    """The same as one page, which has no scripts and loads nothing."""
    content = await core.attesting.evidence(work)
    html = await asyncio.to_thread(lambda: page.render(file.read(content)))
    return HTMLResponse(html, headers={"Content-Security-Policy": f"{page.POLICY}; frame-ancestors 'none'"})
