"""People's files on this host: where they are, and how an agent is told of them."""

import re
from collections.abc import Iterable
from pathlib import Path

from plait_host_agent.folders import Folders
from plait_host_agent.running.prompt import fenced
from plait_proto.ids import checked
from plait_proto.v1 import host_pb2 as pb


def path(folders: Folders, work: str, attachment: pb.Attachment) -> Path:
    """The end of a long name is kept, since tools go by the extension."""
    name = re.sub(r"[^A-Za-z0-9._-]+", "_", attachment.name)[-80:]
    return folders.attachments(work) / f"{checked(attachment.id)}-{name}"


def here(folders: Folders, work: str, attachments: Iterable[pb.Attachment]) -> bool:
    return all(path(folders, work, each).exists() for each in attachments)


def named(text: str, folders: Folders, work: str, attachments: Iterable[pb.Attachment]) -> str:
    paths = "\n".join(str(path(folders, work, each)) for each in attachments)
    return f"{text.rstrip()}\n\nPeople have attached these files. Look at them:\n\n{fenced(paths)}\n" if paths else text


def of(assignment: pb.Assignment) -> list[pb.Attachment]:
    launched = [each for order in assignment.attempts for each in order.launch.attachments]
    return launched + [each for order in assignment.attempts for given in order.guidance for each in given.attachments]


def settled(folders: Folders, work: str, order: pb.AttemptOrder) -> pb.AttemptOrder:
    """The order with each guidance naming its files. It ends before one whose files are still on their way."""
    if not any(guidance.attachments for guidance in order.guidance):
        return order
    (ready := pb.AttemptOrder()).CopyFrom(order)
    for number, guidance in enumerate(ready.guidance):
        if not here(folders, work, guidance.attachments):
            del ready.guidance[number:]
            break
        guidance.text = named(guidance.text, folders, work, guidance.attachments)
    return ready
