"""Completing a work's record with the words and the changes that only hosts hold, and signing it."""

from contextlib import suppress
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from plait_host_agent.equipment import Equipment
from plait_host_agent.holdings import notes
from plait_host_agent.membership.enrolment import Enrolment
from plait_host_agent.running.redaction import Redactor
from plait_host_agent.site import Site
from plait_integration import rebuilding
from plait_proto.errors import refused
from plait_proto.evidence import file
from plait_proto.evidence.record import Note, Record
from plait_proto.v1 import host_pb2 as pb


def attest(site: Site, query: pb.Query) -> bytes:
    record = Record.model_validate_json(query.attest.record)
    record.work.signed_on = site.name

    def fill(note: Note | None, details: bool = False) -> None:
        if note and note.text is None:
            with suppress(FileNotFoundError):
                content = notes.get(site.folders, query.work_id, note.digest)
                # Beside the answer, details can hold a whole conversation.
                note.text = pb.Details.FromString(content).answer if details else content.decode(errors="replace")

    for revision in record.revisions:
        fill(revision.content, details=True)
    for _, attempt in record.attempts():
        fill(attempt.prompt)
        fill(attempt.report)
        fill(attempt.answer, details=True)
    record = Record.model_validate(_redacted(record.model_dump(), Redactor(Equipment.load(site.folders).secrets())))
    rebuilding.add_changes(site.projects[query.project_id].store, record, file.MAX_BYTES // 2)
    enrolment = Enrolment.load(site.folders)
    assert enrolment
    signed = file.sign(record, Ed25519PrivateKey.from_private_bytes(bytes.fromhex(enrolment.identity_key)))
    if len(signed) > file.MAX_BYTES:
        raise refused(f"This work's evidence takes {len(signed) >> 20} MiB, and the limit is {file.MAX_BYTES >> 20}.")
    return signed


def _redacted(value: Any, redact: Redactor) -> Any:
    if isinstance(value, dict):
        # A commit's id is no secret, even where a variable with a secret's name holds it.
        ids = "base", "start", "commit", "combined", "resolutions"
        return {key: each if key in ids else _redacted(each, redact) for key, each in value.items()}
    if isinstance(value, list):
        return [_redacted(each, redact) for each in value]
    return redact(value) if isinstance(value, str) else value
