"""The evidence file: lines of JSON, each with the hash of the line before, and a signature in the last."""

import json
import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from plait_proto.errors import PlaitError
from plait_proto.evidence.record import Record
from plait_proto.wire import fingerprint

FORMAT = 1
MAX_BYTES = 256 << 20
# It keeps the key's other signatures from passing as this one.
_SIGNED = b"plait evidence\0"
_FIRST = re.compile(rb'\{"plait_evidence":([1-9]\d{0,8})\}\n')
_LAST = re.compile(rb'\{"previous":"([0-9a-f]{64})","key":"([0-9a-f]{64})","signature":"([0-9a-f]{128})"\}')
_SEVERAL = {"revision": "revisions", "round": "rounds", "decision": "decisions"}


@dataclass(frozen=True)
class Evidence:
    """An intact file. `signer` is the fingerprint of whichever key signed it, as `plait hosts` shows one."""

    record: Record
    signer: str
    digest: str


def sign(record: Record, key: Ed25519PrivateKey) -> bytes:
    parts, lines = record.model_dump(mode="json", exclude_none=True), [_line({"plait_evidence": FORMAT})]
    for kind in ("work", *_SEVERAL, "changes"):
        for entry in parts[_SEVERAL[kind]] if kind in _SEVERAL else filter(None, [parts.get(kind)]):
            lines.append(_line({"previous": fingerprint(lines[-1]), kind: entry}))
    head = fingerprint(lines[-1])
    public, signature = key.public_key().public_bytes_raw(), key.sign(_SIGNED + head.encode())
    return b"\n".join([*lines, _line({"previous": head, "key": public.hex(), "signature": signature.hex()}), b""])


def read(content: bytes) -> Evidence:
    """Nothing in it is parsed until the chain and the signature hold."""
    if not (first := _FIRST.match(content)):
        if re.match(rb'\xef\xbb\xbf\{"plait_evidence"|\{"plait_evidence":\d+\}\r', content):
            raise _damaged("an editor or git has changed its line ends or its encoding")
        raise _damaged("its first line is not that of an evidence file")
    if (version := int(first[1])) > FORMAT:
        message = f"This evidence is in format {version}, and this Plait reads formats up to {FORMAT}."
        raise PlaitError(message, "Upgrade Plait.")
    *lines, rest = content.split(b"\n")
    if rest or not (last := _LAST.fullmatch(lines[-1])):
        raise _damaged("it does not end with its signature")
    for number, (line, following) in enumerate(pairwise(lines), 1):
        if not following.startswith(b'{"previous":"%b",' % fingerprint(line).encode()):
            raise _damaged(f"its hash chain breaks between lines {number} and {number + 1}")
    key, signature = (bytes.fromhex(each.decode()) for each in last.group(2, 3))
    try:
        Ed25519PublicKey.from_public_bytes(key).verify(signature, _SIGNED + last[1])
    except (InvalidSignature, ValueError):
        raise _damaged("its signature does not match") from None
    try:
        return Evidence(_record(lines[1:-1]), fingerprint(key)[:32], fingerprint(content))
    except (ValueError, RecursionError):
        raise PlaitError("This file is signed, but what it holds is not a work's record.") from None


def _record(lines: list[bytes]) -> Record:
    entries = [json.loads(line) for line in lines]
    parts: dict[str, Any] = {name: [e[kind] for e in entries if kind in e] for kind, name in _SEVERAL.items()}
    return Record.model_validate(parts | {kind: e[kind] for e in entries for kind in ("work", "changes") if kind in e})


def _line(entry: dict[str, Any]) -> bytes:
    return json.dumps(entry, ensure_ascii=False, separators=(",", ":")).encode()


def _damaged(how: str) -> PlaitError:
    return PlaitError(f"This is not intact evidence: {how}.", "Trust nothing in it, and get the file again.")
