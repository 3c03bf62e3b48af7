"""The keyword arguments that several methods share. Each is the flag of the same name."""

import datetime as dt
from collections.abc import Sequence
from typing import Literal, TypedDict

from lakecull._inputs import Path

Zone = str | dt.tzinfo
Age = str | dt.timedelta
"""Text reads like `"36h"` or `"90d"`."""
Isolation = Literal["snapshot", "serializable"]


class CommitOptions(TypedDict, total=False):
    dry_run: bool
    retries: int | None
    message: str | None
    author: str | None


class ChangeOptions(CommitOptions, total=False):
    max_rows: int | str | None
    sample: int | None
    idempotency_key: str | None
    time_zone: Zone | None
    mode: Literal["merge-on-read", "copy-on-write"] | None


class InputOptions(TypedDict, total=False):
    input_format: str | None
    header: bool | None
    delimiter: str | None
    skip_rows: int | None
    encoding: str | None
    date_format: str | None
    decimal_separator: str | None
    backslash_escapes: bool
    quotes: bool
    sheet: str | None
    hidden_rows: bool | None
    epoch: Literal["seconds", "milliseconds", "microseconds", "nanoseconds"] | None
    max_expansion: int | None
    null: str | Sequence[str] | None
    trim: bool | None
    allow_exponent: bool
    keep_blank_rows: bool | None
    hive_partitioning: bool
    allow_missing_columns: bool
    ignore_extra_columns: bool


class MatchOptions(InputOptions, total=False):
    ignore_case: bool
    exact: bool
    unmatched: Path | None


class RowOptions(ChangeOptions, InputOptions, total=False):
    """Of a change that reads rows."""


class KeyOptions(ChangeOptions, MatchOptions, total=False):
    """Of a change that may read keys."""
