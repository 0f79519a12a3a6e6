"""Files that people attach to a request or to guidance."""

import re
from datetime import timedelta
from typing import Annotated

from pydantic import BaseModel, Field

from plait_proto.errors import invalid
from plait_proto.ids import ID

MAX_SIZE = 10 << 20
MAX_OF_A_MEMBER = 1 << 30  # bytes
GRACE = timedelta(days=1)  # for one that is pasted into a request which is still being written
_IMAGES = {
    "image/png": rb"\x89PNG\r\n\x1a\n....IHDR",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBPVP8",
}

AttachmentIds = Annotated[list[Annotated[str, Field(pattern=ID)]], Field(max_length=10)]


class Attachment(BaseModel):
    id: str
    name: str
    size: int
    image: bool = Field(description="It is a PNG, JPEG, GIF or WebP, going by its bytes.")


def check_size(name: str, size: int) -> None:
    if not 0 < size <= MAX_SIZE:
        hint = f"An attachment has from 1 byte to {MAX_SIZE >> 20} MiB."
        raise invalid(f"{name} is {'too large' if size else 'empty'}.", hint)


def image_type(content: bytes) -> str | None:
    return next((kind for kind, start in _IMAGES.items() if re.match(start, content, re.DOTALL)), None)
