"""What a webhook is sent, and its signature."""

import base64
import hmac
import json
from dataclasses import dataclass
from datetime import datetime
from html import escape
from typing import Any, Literal

from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.shown.events import Entry

Format = Literal["json", "slack"]
SECRET_PREFIX = "whsec_"


@dataclass(frozen=True)
class Message:
    id: str  # the same in each try
    type: str
    at: datetime
    data: dict[str, Any]
    text: str
    link: str

    def body(self, format: Format) -> bytes:
        if format == "json":
            data = {**self.data, "text": self.text, "url": self.link}
            return json.dumps({"type": self.type, "timestamp": self.at.isoformat(), "data": data}).encode()
        # Slack looks for mentions and links in all but plain_text, so the outer text holds none of a person's words.
        words = {"type": "plain_text", "text": escape(self.text, quote=False)[:3000], "emoji": False}
        link = {"type": "mrkdwn", "text": f"<{self.link}|Open in Plait>", "verbatim": True}
        blocks = [{"type": "section", "text": text} for text in (words, link)]
        summary = f"Plait: {self.data.get('kind', 'test').replace('_', ' ')}"
        return json.dumps({"text": summary, "blocks": blocks, "unfurl_links": False}).encode()


def raised(webhook: str, entry: Entry, work: Work | None, site: str) -> Message:
    data, request = entry.data, work.request.strip().partition("\n")[0][:200] if work else None
    about = ": ".join(filter(None, (data["kind"].replace("_", " "), data["agent"], data["reason"])))
    text = "\n".join(filter(None, (f"Waiting for {data['member'] or 'an editor'}: {about}", request)))
    more = {"work": entry.work, "project": work and work.project, "request": request}
    link = f"{site}/works/{work.id}" if work else site
    return Message(f"{webhook}-{entry.cursor}", entry.kind, entry.at, data | more, text, link)


def signed(secret: str, id: str, now: datetime, body: bytes) -> dict[str, str]:
    """The headers of Standard Webhooks."""
    key, timestamp = base64.b64decode(secret.removeprefix(SECRET_PREFIX)), str(int(now.timestamp()))
    signature = base64.b64encode(hmac.digest(key, f"{id}.{timestamp}.".encode() + body, "sha256")).decode()
    return {"webhook-id": id, "webhook-timestamp": timestamp, "webhook-signature": f"v1,{signature}"}
