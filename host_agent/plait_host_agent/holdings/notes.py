"""Notes: immutable text that an attempt made, stored by its digest."""

from plait_host_agent.folders import Folders
from plait_proto.files import write_private
from plait_proto.v1 import host_pb2 as pb
from plait_proto.wire import fingerprint


def put(folders: Folders, work: str, content: bytes) -> str:
    """The digest, or nothing for an empty note."""
    if not content:
        return ""
    digest = fingerprint(content)
    if not (path := folders.note(work, digest)).exists():
        write_private(path, content)
    return digest


def get(folders: Folders, work: str, digest: str) -> bytes:
    return folders.note(work, digest).read_bytes() if digest else b""


def of(item: pb.Item) -> set[str]:
    return {item.report, item.transcript, item.details, item.prompt} - {""}
