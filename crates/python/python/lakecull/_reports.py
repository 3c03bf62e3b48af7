"""What operations return. The fields are the keys of the command line's JSON."""

import dataclasses
import typing
from typing import Any, TypeVar

R = TypeVar("R", bound="Record")


@dataclasses.dataclass(frozen=True)
class Record:
    def to_dict(self) -> dict[str, Any]:
        """The fields, ready for `json.dumps` or an Airflow XCom."""
        return dataclasses.asdict(self)

    @classmethod
    def _of(cls: type[R], values: dict[str, Any]) -> R:
        return cls(**{field.name: _nested(field.type, values.get(field.name)) for field in dataclasses.fields(cls)})


def _nested(annotation: object, value: Any) -> Any:
    """Makes records of the JSON objects that the annotation says are records, alone or in a list."""
    for kind in (annotation, *typing.get_args(annotation)):
        if value is not None and kind in Record.__subclasses__():
            return [kind._of(item) for item in value] if isinstance(value, list) else kind._of(value)
    return value


@dataclasses.dataclass(frozen=True)
class Report(Record):
    """What a change did, or in a dry run would do. `snapshot` is None if nothing was committed."""

    table: str
    lake: str | None
    branch: str | None
    operation: str
    dry_run: bool
    replayed: bool
    snapshot: int | None
    rows_deleted: int
    rows_inserted: int
    rows_updated: int
    rows_before: int | None
    files_skipped: int
    files_scanned: int
    files_dropped: int
    files_dropped_unread: int
    files_masked: int
    files_rewritten: int
    delete_files_written: int
    data_files_written: int
    bytes_read: int
    bytes_written: int
    attempts: int
    elapsed_ms: int
    keys_read: int | None
    keys_blank: int | None
    keys_distinct: int | None
    keys_unmatched: int | None
    input_rows: int | None
    input_superseded: int | None
    input_unchanged: int | None
    input_late: int | None
    input_absent: int | None
    time_zone: str | None
    undo: str | None
    hints: list[str]
    warnings: list[str]
    sample: list[dict[str, Any]] | None
    """Rows that a dry run with `sample=` would change, as JSON values."""


@dataclasses.dataclass(frozen=True)
class Remnant(Record):
    """A place where erased rows remain."""

    place: str
    count: int
    reason: str


@dataclasses.dataclass(frozen=True)
class Receipt(Record):
    """What an erasure removed, and what its second search found."""

    table: str
    lake: str | None
    branch: str | None
    operation: str
    dry_run: bool
    complete: bool
    time: str
    author: str | None
    message: str | None
    columns: list[str]
    snapshot: int | None
    rows_erased: int
    rows_deleted: int
    files_replaced: int
    files_removed: int
    files_skipped: int
    files_scanned: int
    files_dropped: int
    files_rewritten: int
    data_files_written: int
    delete_files_written: int
    bytes_read: int
    bytes_written: int
    attempts: int
    elapsed_ms: int
    keys_read: int | None
    keys_blank: int | None
    keys_distinct: int | None
    keys_unmatched: int | None
    time_zone: str | None
    remaining: list[Remnant]
    not_checked: list[str]
    warnings: list[str]
    version: str


@dataclasses.dataclass(frozen=True)
class CompactReport(Record):
    table: str
    lake: str | None
    branch: str | None
    operation: str
    dry_run: bool
    snapshot: int | None
    snapshots: list[int]
    files_rewritten: int
    data_files_written: int
    history_files_written: int
    rows_purged: int
    bytes_before: int
    bytes_after: int
    bytes_read: int
    bytes_written: int
    attempts: int
    elapsed_ms: int
    warnings: list[str]


@dataclasses.dataclass(frozen=True)
class RepairReport(Record):
    table: str
    lake: str | None
    branch: str | None
    operation: str
    dry_run: bool
    snapshot: int | None
    files_repaired: int
    files: list[str]
    attempts: int
    elapsed_ms: int
    warnings: list[str]


@dataclasses.dataclass(frozen=True)
class ExpireReport(Record):
    table: str | None
    lake: str | None
    branch: str | None
    operation: str
    dry_run: bool
    snapshots_expired: int
    snapshots: list[int]
    snapshots_kept: int
    references_removed: list[str]
    files_released: int | None
    inlined_rows_removed: int
    elapsed_ms: int
    warnings: list[str]


@dataclasses.dataclass(frozen=True)
class CleanupReport(Record):
    table: str | None
    lake: str | None
    branch: str | None
    operation: str
    dry_run: bool
    files_removed: int
    orphans_removed: int
    bytes_freed: int
    files: list[str]
    older_than_s: int
    files_waiting: int
    bytes_waiting: int
    files_kept: int
    elapsed_ms: int
    warnings: list[str]


@dataclasses.dataclass(frozen=True)
class Commit(Record):
    """One snapshot of a table's history. Only lakecull's own commits have the last six fields."""

    snapshot: int
    time: str | None
    author: str | None
    message: str | None
    summary: str
    operation: str | None
    condition: str | None
    rows_deleted: int | None
    rows_inserted: int | None
    rows_updated: int | None
    idempotency_key: str | None


@dataclasses.dataclass(frozen=True)
class Finding(Record):
    kind: str
    damage: bool
    location: str
    detail: str


@dataclasses.dataclass(frozen=True)
class Gain(Record):
    """What `compact` would do."""

    files_rewritten: int
    data_files_written: int
    rows_purged: int
    bytes_before: int
    bytes_after: int


@dataclasses.dataclass(frozen=True)
class CheckReport(Record):
    damaged: bool
    findings: list[Finding]
    compaction: Gain | None


@dataclasses.dataclass(frozen=True)
class TableSize(Record):
    """One of a lake's tables. If it cannot be read, `error` says why, and the counts are None."""

    table: str
    snapshot: int | None
    rows: int | None
    rows_masked: int | None
    masked_share: float | None
    data_files: int | None
    data_bytes: int | None
    delete_files: int | None
    delete_bytes: int | None
    error: str | None


@dataclasses.dataclass(frozen=True)
class Column(Record):
    name: str
    type: str
    nullable: bool
    default: str | None


@dataclasses.dataclass(frozen=True)
class Description(Record):
    """`past_files` and `past_bytes` are the most that expiry and cleanup would free."""

    table: str
    snapshot: int | None
    rows: int
    rows_masked: int
    masked_share: float
    data_files: int
    data_bytes: int
    delete_files: int
    delete_bytes: int
    location: str
    columns: list[Column]
    partitioned_by: list[str]
    sorted_by: list[str]
    properties: dict[str, str]
    branches: list[str]
    snapshots: int
    compaction: Gain | None
    past_files: int | None
    past_bytes: int | None
    warnings: list[str]


@dataclasses.dataclass(frozen=True)
class StepResult(Record):
    """What one step of a job did to one table. `status` is `done`, `incomplete`, `failed` or `skipped`."""

    step: int
    name: str | None
    line: int
    command: str
    table: str | None
    status: str
    report: Any
    """What the method of the command's name returns; None if it failed or was skipped."""
    error: dict[str, Any] | None
    reason: str | None

    @classmethod
    def _of(cls, values: dict[str, Any]) -> "StepResult":
        record = _STEP_REPORTS.get(values["command"], Report)
        return super()._of(values | {"report": _nested(record, values["report"])})


_STEP_REPORTS: dict[str, type[Record]] = {
    "erase": Receipt,
    "compact": CompactReport,
    "repair": RepairReport,
    "expire": ExpireReport,
    "cleanup": CleanupReport,
}


@dataclasses.dataclass(frozen=True)
class JobReport(Record):
    operation: str
    job: str
    lake: str | None
    branch: str | None
    dry_run: bool
    now: str
    complete: bool
    elapsed_ms: int
    results: list[StepResult]
