"""The one error that people see, the same in the CLI and the API."""

from enum import StrEnum


class Kind(StrEnum):
    FAILED = "failed"
    INVALID = "invalid"
    NOT_FOUND = "not_found"
    REFUSED = "refused"
    UNAUTHORIZED = "unauthorized"
    FORBIDDEN = "forbidden"
    UNAVAILABLE = "unavailable"
    NEEDS_PERSON = "needs_person"


class PlaitError(Exception):
    """What happened, and in `hint` what to do next."""

    def __init__(self, message: str, hint: str = "", kind: Kind = Kind.FAILED) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.kind = kind

    def document(self) -> dict[str, dict[str, str]]:
        return {"error": {"kind": self.kind, "message": self.message, "hint": self.hint}}

    def __str__(self) -> str:
        return f"{self.message} {self.hint}".strip()


def invalid(message: str, hint: str = "") -> PlaitError:
    return PlaitError(message, hint, Kind.INVALID)


def refused(message: str, hint: str = "") -> PlaitError:
    """For a well-formed request that the present state does not allow."""
    return PlaitError(message, hint, Kind.REFUSED)


def forbidden(message: str, hint: str = "") -> PlaitError:
    """For a member who has no right to it."""
    return PlaitError(message, hint, Kind.FORBIDDEN)
