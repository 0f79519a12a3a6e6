"""What lets a browser into one preview: a ticket in its URL, which becomes a cookie. Neither is stored."""

from contextlib import suppress
from typing import Literal, Self

from cryptography.fernet import Fernet, InvalidToken
from pydantic import BaseModel

from plait_coordinator.authority import Authority
from plait_coordinator.rules.model.team import Purpose

TICKET = "plait_ticket"
Form = Literal["ticket", "cookie"]
SECONDS: dict[Form, int] = {"ticket": 600, "cookie": 12 * 3600}


class Pass(BaseModel):
    preview: str
    # The token or session that asked for it, with which it ends.
    digest: str
    purpose: Purpose
    framer: str = ""  # the origin of the page that asked for it

    def sealed(self, authority: Authority, form: Form) -> str:
        return Fernet(authority.key_for(form)).encrypt(self.model_dump_json().encode()).decode().rstrip("=")

    @classmethod
    def opened(cls, authority: Authority, form: Form, text: str, preview: str) -> Self | None:
        with suppress(InvalidToken, ValueError):
            padded = text + "=" * (-len(text) % 4)
            found = cls.model_validate_json(Fernet(authority.key_for(form)).decrypt(padded, SECONDS[form]))
            return found if found.preview == preview else None
        return None
