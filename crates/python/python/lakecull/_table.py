"""The operations on one table."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from lakecull._call import Settings
from lakecull._errors import InvalidInputError
from lakecull._inputs import Data, Keys, Path, as_keys, as_rows
from lakecull._native import Rows, Source
from lakecull._options import Age, ChangeOptions, CommitOptions, Isolation, KeyOptions, MatchOptions, RowOptions, Zone
from lakecull._reports import (
    CheckReport,
    CleanupReport,
    Commit,
    CompactReport,
    Description,
    ExpireReport,
    Receipt,
    RepairReport,
    Report,
)
from lakecull._scan import Scan, rows_of
from lakecull._sql import Columns, KeyColumns, column_list, identifier, literal

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Table:
    """A table of a `Lake`, looked up each time that it is used.

    A change is one snapshot or none. Conditions are SQL in DuckDB's dialect; put values into them with `literal`.
    """

    def __init__(self, settings: Settings, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a table's name must be text, not {type(name).__name__}")
        self._settings = settings
        self.name = name

    def __repr__(self) -> str:
        return f"<lakecull.Table {self.name}>"

    def delete(
        self,
        where: str | None = None,
        *,
        keys: Keys | None = None,
        on: KeyColumns | None = None,
        all: bool = False,
        isolation: Isolation | None = None,
        cluster: str | None = None,
        **options: Unpack[KeyOptions],
    ) -> Report:
        """Deletes the rows for which `where` is TRUE, those whose `on` columns are in `keys`, or `all`."""
        given = {**_selection(where, keys, on), "all": all, "isolation": isolation, "cluster": cluster}
        return self._settings.report("delete", self.name, {**given, **options}, Report)

    def erase(
        self,
        where: str | None = None,
        *,
        keys: Keys | None = None,
        on: KeyColumns | None = None,
        receipt: Path | None = None,
        imported: Literal["remove", "keep"] | None = None,
        history: Literal["rewrite", "expire"] | None = None,
        force: bool = False,
        grace: bool = False,
        vacuum: bool = True,
        remove_old_versions: bool = False,
        cluster: str | None = None,
        **options: Unpack[KeyOptions],
    ) -> Receipt:
        """Takes rows out of all history and every stored byte. It does not ask first, and cannot be undone.

        If a copy remains, it raises `IncompleteError`, whose `report` is the receipt.
        """
        given = {**_selection(where, keys, on), "receipt": receipt, "imported": imported, "history": history}
        given |= {"grace": grace, "vacuum": vacuum, "remove_old_versions": remove_old_versions, "cluster": cluster}
        return self._settings.report("erase", self.name, {**given, "force": force, **options}, Receipt, _incomplete)

    def update(
        self,
        set: Mapping[str, str] | Sequence[str] | str = (),
        where: str | None = None,
        *,
        values: Mapping[str, object] | None = None,
        keys: Keys | None = None,
        on: KeyColumns | None = None,
        all: bool = False,
        isolation: Isolation | None = None,
        cluster: str | None = None,
        **options: Unpack[KeyOptions],
    ) -> Report:
        """Gives new values to the rows chosen as in `delete`.

        `set` holds SQL that reads the old row, as `{"qty": "qty + 1"}` or `["box.w = 2"]`. `values` holds Python
        values, which are never read as SQL.
        """
        assignments = _assignments(set) + [f"{identifier(name)} = {literal(v)}" for name, v in (values or {}).items()]
        if not assignments:
            raise InvalidInputError("give set= or values=, with at least one column")
        given = {
            **_selection(where, keys, on),
            "set": assignments,
            "all": all,
            "isolation": isolation,
            "cluster": cluster,
        }
        return self._settings.report("update", self.name, {**given, **options}, Report)

    def merge(
        self,
        rows: Data,
        on: Columns,
        *,
        delete_when: str | None = None,
        order_by: str | None = None,
        match_nulls: bool = False,
        **options: Unpack[RowOptions],
    ) -> Report:
        """Updates the rows that have an input row's key, and inserts the other input rows.

        An input row for which `delete_when` is TRUE deletes its key. Of several with one key, the greatest in the
        column `order_by` wins.
        """
        given = {"on": column_list(on), "delete_when": delete_when, "order_by": order_by, "match_nulls": match_nulls}
        return self._settings.report("merge", self.name, {"rows": as_rows(rows), **given, **options}, Report)

    def dedupe(
        self,
        on: Columns,
        *,
        order_by: str | None = None,
        where: str | None = None,
        match_nulls: bool = False,
        **options: Unpack[ChangeOptions],
    ) -> Report:
        """Deletes all but one row of each key: the greatest in the column `order_by`, or else the newest."""
        given = {"on": column_list(on), "order_by": order_by, "where": where, "match_nulls": match_nulls}
        return self._settings.report("dedupe", self.name, {**given, **options}, Report)

    def overwrite(
        self,
        rows: Data,
        where: str | None = None,
        *,
        partitions: bool = False,
        on: Columns | None = None,
        all: bool = False,
        match_nulls: bool = False,
        allow_empty: bool = False,
        **options: Unpack[RowOptions],
    ) -> Report:
        """Replaces the rows for which `where` is TRUE, the input's `partitions`, its keys `on` columns, or `all`."""
        given = {"where": where, "partitions": partitions, "on": column_list(on), "all": all}
        given |= {"match_nulls": match_nulls, "allow_empty": allow_empty}
        return self._settings.report("overwrite", self.name, {"rows": as_rows(rows), **given, **options}, Report)

    def append(
        self,
        rows: Data,
        *,
        create: bool = False,
        partition_by: str | Sequence[str] | None = None,
        data_path: Path | None = None,
        **options: Unpack[RowOptions],
    ) -> Report:
        """Inserts rows. `create` first makes a missing lake and table, partitioned by keys such as `"year(ts)"`."""
        keys = partition_by if partition_by is None or isinstance(partition_by, str) else ", ".join(partition_by)
        given = {"rows": as_rows(rows), "create": create, "partition_by": keys, "data_path": data_path}
        return self._settings.report("append", self.name, {**given, **options}, Report)

    def undo(self, snapshot: int | Report, *, force: bool = False, **options: Unpack[ChangeOptions]) -> Report:
        """Takes back a change, given by its report or its snapshot, as a new snapshot."""
        number = snapshot.snapshot if isinstance(snapshot, Report) else snapshot
        if number is None:
            raise InvalidInputError("that change committed nothing, so there is nothing to undo")
        return self._settings.report("undo", self.name, {"snapshot": number, "force": force, **options}, Report)

    def compact(
        self,
        where: str | None = None,
        *,
        time_zone: Zone | None = None,
        cluster: str | None = None,
        **options: Unpack[CommitOptions],
    ) -> CompactReport:
        """Takes deleted rows out of the live files, and merges small files. No row changes."""
        given = {"where": where, "time_zone": time_zone, "cluster": cluster}
        return self._settings.report("compact", self.name, {**given, **options}, CompactReport)

    def repair(self, **options: Unpack[CommitOptions]) -> RepairReport:
        """Mends the deletes that two racing DuckDB transactions have left in a DuckLake."""
        return self._settings.report("repair", self.name, options, RepairReport)

    def expire(self, older_than: Age | None = None, *, dry_run: bool = False) -> ExpireReport:
        """Removes an Iceberg table's old snapshots. A DuckLake's belong to the lake: use `Lake.expire`."""
        return self._settings.report("expire", self.name, {"older_than": older_than, "dry_run": dry_run}, ExpireReport)

    def cleanup(
        self, older_than: Age | None = None, *, orphans: bool = True, all_orphans: bool = False, dry_run: bool = False
    ) -> CleanupReport:
        """As `Lake.cleanup`, in this table's folder."""
        given = {"older_than": older_than, "orphans": orphans, "all_orphans": all_orphans, "dry_run": dry_run}
        return self._settings.report("cleanup", self.name, given, CleanupReport)

    def scan(
        self,
        where: str | None = None,
        *,
        columns: Columns | None = None,
        keys: Keys | None = None,
        on: KeyColumns | None = None,
        snapshot: int | None = None,
        at: dt.date | str | None = None,
        limit: int | None = None,
        time_zone: Zone | None = None,
        **options: Unpack[MatchOptions],
    ) -> Scan:
        """The rows chosen as in `delete`, or all, as an Arrow stream; of a past `snapshot`, or the one `at` a time."""
        given = {**_selection(where, keys, on), "columns": column_list(columns), "limit": limit, "time_zone": time_zone}
        if isinstance(given["keys"], Source):
            # Each reader needs them again.
            given["keys"].collect()

        def start(snapshot: int | None, at: object = None) -> Rows:
            return self._settings.call("scan", self.name, {**given, "snapshot": snapshot, "at": at, **options}, rows_of)

        return Scan(start(snapshot, at), start)

    def count(
        self,
        where: str | None = None,
        *,
        keys: Keys | None = None,
        on: KeyColumns | None = None,
        snapshot: int | None = None,
        at: dt.date | str | None = None,
        time_zone: Zone | None = None,
        **options: Unpack[MatchOptions],
    ) -> int:
        """How many rows `scan` would give. It reads only the files that statistics leave open."""
        given = {**_selection(where, keys, on), "snapshot": snapshot, "at": at, "time_zone": time_zone, "count": True}
        return self._settings.call("scan", self.name, {**given, **options}, lambda outcome: int(outcome.output))

    def describe(self) -> Description:
        """The table's size, columns, partitioning and properties, and what maintenance would gain."""
        return self._settings.report("describe", self.name, {}, Description)

    def history(self) -> list[Commit]:
        """Who changed the table, and how."""
        return self._settings.listing("history", self.name, "snapshots", Commit)

    def check(self) -> CheckReport:
        """Looks for damage and unreferenced files. Damage is reported, not raised."""
        return self._settings.report("check", self.name, {}, CheckReport)


def _selection(where: str | None, keys: Keys | None, on: KeyColumns | None) -> dict[str, object]:
    if on is None and isinstance(keys, Mapping):
        on = list(keys)
    return {"where": where, "keys": as_keys(keys), "on": column_list(on)}


def _assignments(given: Mapping[str, str] | Sequence[str] | str) -> list[str]:
    if not isinstance(given, Mapping):
        return [given] if isinstance(given, str) else list(given)
    for name, sql in given.items():
        if not isinstance(sql, str):
            raise TypeError(f"set[{name!r}] must be SQL text; give a Python value in values=")
    return [identifier(name) + " = " + sql for name, sql in given.items()]


def _incomplete(receipt: Receipt) -> str:
    reasons = "; ".join(f"{remnant.place}: {remnant.reason}" for remnant in receipt.remaining)
    return (
        f"the erasure is not complete ({reasons})" if reasons else "the erasure has run, but its receipt was not saved"
    )
