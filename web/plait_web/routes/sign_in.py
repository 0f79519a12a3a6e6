from urllib.parse import urlsplit

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from plait_coordinator.team.browsers import PAGE
from plait_coordinator.team.sign_in import LINK_LIFE
from plait_proto.dialling import is_loopback
from plait_proto.documents import Document
from plait_proto.parts import Name
from plait_web.parameters import Core

router = APIRouter(tags=["team"])


class NewSignInLink(Document):
    member: Name | None = Field(default=None, description="Default: you. Only an admin can name someone else.")


class SignInLink(BaseModel):
    url: str = Field(description="Its secret is the fragment, which a browser puts in no request line or Referer.")
    member: str
    loopback: bool = Field(description="It opens only on the coordinator's own machine, or through a tunnel.")
    expires_in: int = Field(description="Seconds.")


@router.post("/sign-in-links", status_code=201)
def create_sign_in_link(core: Core, request: Request, new: NewSignInLink | None = None) -> SignInLink:
    """It signs one browser in. Fetching it does not use it up."""
    url = request.scope["site"].url
    member, secret = core.sign_in.link(new.member if new else None)
    return SignInLink(
        url=f"{url}{PAGE}#{secret}",
        member=member.name,
        loopback=is_loopback(urlsplit(url).hostname or ""),
        expires_in=int(LINK_LIFE.total_seconds()),
    )
