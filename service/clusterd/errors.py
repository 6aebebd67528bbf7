"""Failures that a caller can act on. The API alone decides which HTTP status each kind gets."""

import errno
import os
from collections.abc import Sequence
from typing import NotRequired

from typing_extensions import TypedDict


class Notice(TypedDict):
    """Something that the caller should know about a request that succeeded. `option` names one that would settle it."""

    code: str
    message: str
    option: NotRequired[str]


def notice(code: str, message: str, option: str | None = None) -> Notice:
    """Returns a warning for a reply."""
    return Notice(code=code, message=message, option=option) if option else Notice(code=code, message=message)


class ClusterdError(Exception):
    """Reports a failure, with a stable `code` for programs and a `detail` that names cause, place and remedy.

    `option` names an option of the same request that would settle it, so that a front end can offer the control.
    """

    def __init__(self, code: str, detail: str, option: str | None = None) -> None:
        super().__init__(code, detail, option)
        self.code = code
        self.detail = detail
        self.option = option

    def __str__(self) -> str:
        return self.detail


class UnreadableError(ClusterdError):
    """The bytes are not what their format promises."""


class UnsupportedFormatError(ClusterdError):
    """The bytes are in a format that we do not read."""


class InvalidInputError(ClusterdError):
    """The rows or options are readable but cannot be used."""


class TooLargeError(ClusterdError):
    """The input is past a limit on bytes."""


class UnauthenticatedError(ClusterdError):
    """The caller has no valid key."""


class ForbiddenError(ClusterdError):
    """The request comes from a place that is not allowed."""


class NotFoundError(ClusterdError):
    """Nothing is stored under that id."""


class ConflictError(ClusterdError):
    """The request does not fit the present state of a job or dataset."""


class BusyError(ClusterdError):
    """The queue is full."""


class UnavailableError(ClusterdError):
    """The server cannot do this now, through no fault of the request."""


class InternalError(ClusterdError):
    """Stored data is damaged, or the service itself failed."""


class DiskFullError(ClusterdError):
    """There is no room to store what the request would add."""


KINDS = {kind.__name__: kind for kind in ClusterdError.__subclasses__()}


def explained(error: BaseException) -> ClusterdError | None:
    """Returns the error as a caller should hear it, or None if it is a fault of ours."""
    if isinstance(error, OSError) and (
        error.errno in (errno.ENOSPC, errno.EDQUOT) or os.strerror(errno.ENOSPC) in str(error)
    ):
        return DiskFullError(
            "disk_full", "The server's disk is full, and nothing was stored. Delete models or datasets, or add space."
        )
    if isinstance(error, MemoryError):
        return TooLargeError(
            "out_of_memory", "The server ran out of memory. Send fewer rows or columns, or give it more."
        )
    return error if isinstance(error, ClusterdError) else None


def not_applicable(what: str, why: str) -> InvalidInputError:
    """Returns the error for asking a model for something that its kind does not have."""
    return InvalidInputError("not_applicable", f"This model has no {what}: {why}.")


def unexpected() -> InternalError:
    """Returns the error for a fault of ours, which tells the caller nothing of the internals."""
    return InternalError(
        "internal_error", "clusterd failed, through a fault of its own. The server's log has the details."
    )


def quoted(text: object, limit: int = 40) -> str:
    """Returns a caller's name or value, short and printable enough to stand in a message."""
    plain = str(text)
    return repr(plain if len(plain) <= limit else plain[:limit] + "…")


def listed(items: Sequence[object], most: int = 5) -> str:
    """Returns the first few of some names or numbers, for a message."""
    shown = ", ".join(quoted(item) if isinstance(item, str) else str(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"
