"""Rows on their way out."""

import signal
from collections.abc import Callable

from lakecull._errors import InvalidInputError
from lakecull._native import Outcome, Rows


class Scan:
    """Rows for whatever reads an Arrow stream: `pyarrow.table(scan)`, `polars.DataFrame(scan)`, DuckDB's `FROM scan`.

    They are streamed, in bounded memory. Each reader gets all of them.
    """

    def __init__(self, rows: Rows, again: Callable[[int | None], Rows]) -> None:
        self._rows, self._again = rows, again

    @property
    def snapshot(self) -> int | None:
        """The snapshot that every reader gets. None for a SQL query, and for an Iceberg table without one."""
        return self._rows.snapshot

    def __arrow_c_schema__(self) -> object:
        return self._rows.schema()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._rows.take_stream() or self._again(self.snapshot).take_stream()

    def __repr__(self) -> str:
        return f"<lakecull.Scan of snapshot {self.snapshot}>"


def rows_of(outcome: Outcome) -> Rows:
    if outcome.rows is None:
        raise InvalidInputError("this gives no rows")
    return outcome.rows


def signal_that_raises(error: BaseException) -> int:
    """For the native stream: a signal whose handler raises `error` once, and then gives way to the one before."""
    # Libraries handle SIGINT behind Python's back, and such a handler could not be put back.
    number: int = getattr(signal, "SIGVTALRM", signal.SIGINT)

    def handler(*_: object) -> None:
        signal.signal(number, signal.SIG_DFL if previous is None else previous)
        raise error

    previous = signal.signal(number, handler)
    return number
