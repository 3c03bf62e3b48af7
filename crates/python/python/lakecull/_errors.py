"""One exception class for each kind of error."""

from collections.abc import Sequence
from typing import Any, ClassVar


class LakecullError(Exception):
    """The base of lakecull's errors. Unless its class says otherwise, the table is unchanged."""

    kind: ClassVar[str] = "other"
    """As in the command line's JSON."""
    files_left: Sequence[str] = ()
    """Files that were written and could not be removed again."""


class InvalidInputError(LakecullError, ValueError):
    """The request is wrong: correct the condition, name, option or input."""

    kind = "invalid_input"


class NotFoundError(LakecullError, LookupError):
    """A lake, table, snapshot or file does not exist."""

    kind = "not_found"


class UnsupportedError(LakecullError):
    """The request is valid, but lakecull cannot carry it out exactly."""

    kind = "unsupported"


class ConflictError(LakecullError):
    """Another writer got there first, in every retry."""

    kind = "conflict"


class GuardError(LakecullError):
    """A guard such as `max_rows` stopped the change."""

    kind = "guard"


class UnavailableError(LakecullError):
    """The catalog or the storage failed or refused: try again once it is back."""

    kind = "unavailable"


class CorruptError(LakecullError):
    """The table's metadata or files contradict their format."""

    kind = "corrupt"


class CancelledError(LakecullError):
    """The operation was stopped before its commit."""

    kind = "cancelled"


class CommitUnknownError(LakecullError):
    """The commit may have happened: look at the history, or run again with the same `idempotency_key`."""

    kind = "commit_unknown"


class IncompleteError(LakecullError):
    """An erasure has left a copy, or a step of a job has failed. The rest is done, and running again is safe."""

    kind = "incomplete"
    report: Any
    """The `Receipt` or `JobReport`, which says what remains."""


_CLASSES = {subclass.kind: subclass for subclass in LakecullError.__subclasses__()} | {"usage": InvalidInputError}


def error_of(kind: str, message: str, files_left: Sequence[str]) -> LakecullError:
    error = _CLASSES.get(kind, LakecullError)(message)
    error.files_left = files_left
    return error
