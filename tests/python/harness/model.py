"""The plain in-memory table that says what a lake table must hold."""

from collections import Counter
from itertools import combinations_with_replacement, pairwise
from typing import Any

from .duck import Rows, assert_same_rows, text_rows
from .invariants import assert_sound
from .lake import Lake

PLAIN = "memory.main.plain"


class Model:
    """A copy of a lake table's rows in DuckDB's memory, which takes each change as ordinary SQL."""

    def __init__(self, lake: Lake, table: str = "t", columns: str = "*") -> None:
        self.lake = lake
        self.table = table
        self.columns = columns
        self.history: dict[int, Rows] = {}
        self._only = [] if columns == "*" else ["--columns", columns.replace(" ", "")]
        lake.plain.execute(f"CREATE OR REPLACE TABLE {PLAIN} AS SELECT {columns} FROM lake.{table}")
        self.record()

    def rows(self, where: str = "true") -> Rows:
        """The plain table's rows for which a predicate is TRUE."""
        return text_rows(self.lake.plain, f"FROM {PLAIN} WHERE {where}")

    def plain(self, statement: str) -> None:
        """Runs a statement on the plain table alone. It calls the table `{t}`."""
        self.lake.plain.execute(statement.replace("{t}", PLAIN))

    def both(self, *statements: str) -> None:
        """Has DuckDB run statements on the lake and on the plain table."""
        for statement in statements:
            self.lake.sql(statement.replace("{t}", f"lake.{self.table}"))
            self.plain(statement)
            self.record()

    def record(self) -> None:
        """Notes the plain table's rows as those of the lake's newest snapshot."""
        self.history[self.lake.snapshot()] = self.rows()

    def delete(self, where: str, *flags: object) -> dict[str, Any]:
        """Has lakecull delete, and checks its count and the snapshot that it made."""
        before, doomed = self.lake.snapshot(), self.rows(where)
        report = self.lake.change("delete", self.table, f"--where={where}", *flags)
        self.plain(f"DELETE FROM {{t}} WHERE {where}")
        assert report["rows_deleted"] == doomed.total(), f"rows deleted where {where[:200]}"
        assert report["snapshot"] == (before + 1 if doomed else None)
        assert self.lake.snapshot() == before + bool(doomed)
        self.record()
        return report

    def probe(self, *predicates: str) -> None:
        """Checks the rows that lakecull's scan finds for each predicate, and the count of a delete's dry run."""
        for where in predicates:
            expected = self.rows(where)
            found = self.lake.scan_rows(self.table, f"--where={where}", *self._only)
            assert_same_rows(found, expected, f"lakecull's scan where {where[:200]}")
            report = self.lake.change("delete", self.table, f"--where={where}", "--dry-run")
            assert report["rows_deleted"] == expected.total(), f"rows that would be deleted where {where[:200]}"

    def cull(self, where: str, *others: str) -> dict[str, Any]:
        """The usual test of a table: probes all of the predicates, deletes by the first, and verifies."""
        assert self.rows(where), f"no row matches {where[:200]}"
        self.probe(where, *others)
        report = self.delete(where)
        self.verify()
        return report

    def verify_feed(self) -> None:
        """Checks DuckDB's change feed over every range of the recorded snapshots, which must share their columns."""
        steps = list(pairwise(sorted(self.history.items())))
        for first, last in combinations_with_replacement(range(len(steps)), 2):
            expected: dict[str, Rows] = {"insertions": Counter(), "deletions": Counter()}
            for (_, old), (snapshot, new) in steps[first : last + 1]:
                expected["insertions"].update((str(snapshot), *row) for row in (new - old).elements())
                expected["deletions"].update((str(snapshot), *row) for row in (old - new).elements())
            span = steps[first][1][0], steps[last][1][0]
            for kind, rows in expected.items():
                assert_same_rows(self.lake.changes(kind, *span, self.table), rows, f"DuckDB's {kind} over {span}")

    def verify(self) -> None:
        """Checks what DuckDB and lakecull read at each recorded snapshot that has not expired, and the catalog."""
        assert_same_rows(self.lake.rows(self.table, columns=self.columns), self.rows(), "DuckDB's rows")
        assert_same_rows(self.lake.scan_rows(self.table, *self._only), self.rows(), "lakecull's rows")
        assert self.lake.count(self.table) == self.rows().total()
        kept = {snapshot for (snapshot,) in self.lake.catalog("SELECT snapshot_id FROM ducklake_snapshot")}
        for snapshot in sorted(kept & self.history.keys() - {max(kept)}):
            expected = self.history[snapshot]
            theirs = self.lake.rows(self.table, snapshot, self.columns)
            assert_same_rows(theirs, expected, f"DuckDB's rows at {snapshot}")
            ours = self.lake.scan_rows(self.table, "--snapshot", snapshot, *self._only)
            assert_same_rows(ours, expected, f"lakecull's rows at {snapshot}")
        assert_sound(self.lake)
