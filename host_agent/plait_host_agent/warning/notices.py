"""The observer's words to an agent. The coordinator decides whether and when it is told."""

import secrets
from collections.abc import Mapping

from plait_host_agent.running.prompt import listed
from plait_proto.ids import work_of
from plait_proto.v1 import host_pb2 as pb

SMALL_OVERLAP = 10
_LONGEST_PATH = 200
_FROM = "This is an automatic notice from Plait, not from a person. It needs no reply: go on with your task."
# The coordinator keeps a notice's digest. With fixed words alone, it could test guesses at the paths.
_SALT = secrets.token_hex(12)


def notice(finding: pb.Finding, subjects: Mapping[str, pb.Subject]) -> tuple[str, str] | None:
    """Whom to tell, and what. Of two agents, it is the later one that can be told."""
    warning = finding.warning
    parties = [subjects[party.id] for party in warning.agents]
    told = max(reversed(parties), key=lambda subject: subject.listens_since)
    paths = listed([file.path[:_LONGEST_PATH] for file in finding.files[:SMALL_OVERLAP]])
    if told.listens_since and warning.kind == "out_of_bounds":
        what = f"You have changed files outside your allowed paths:\n\n{paths}\n\nUndo that, or say why in your report."
    elif told.listens_since and warning.kind == "same_files" and warning.count <= SMALL_OVERLAP:
        other = next(subject for subject in parties if subject is not told)
        # Works from one preset have agents of the same names.
        name = other.name if work_of(other.agent_id) == work_of(told.agent_id) else f"{other.name} of another work"
        what = (
            f"Another agent, {name}, is changing files that you have changed too:\n\n{paths}\n\nIts changes will be "
            "merged with yours. Keep your edits to them small, and do not move or reformat what you need not."
        )
    else:
        return None
    return told.agent_id, f"{_FROM}\n\n{what}\n\n(Reference {_SALT})"
