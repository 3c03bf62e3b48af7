"""Plays the steps of a history on a lake and on a plain table, and compares the two."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness import (
    Connection,
    Lake,
    Rows,
    assert_same_rows,
    assert_sound,
    fresh_lake,
    identifier,
    lakecull,
    literal,
    text_rows,
)

from . import erasure

_MEMORY = Path("/dev/shm")
_COLUMNS = "* EXCLUDE (born, died, origin, life)"
_GUARD = 4
_MAINTENANCE = {
    "flush": ["CALL ducklake_flush_inlined_data('lake')"],
    "merge": ["CALL ducklake_merge_adjacent_files('lake')"],
    # Rewriting a file that has inlined deletes spoils DuckDB's time travel and change feed.
    "rewrite": [
        "CALL ducklake_flush_inlined_data('lake')",
        "CALL ducklake_rewrite_data_files('lake', 't', delete_threshold => 0.1)",
    ],
    "expire": [
        "CALL ducklake_expire_snapshots('lake', versions => range({snapshot} - 1))",
        "CALL ducklake_cleanup_old_files('lake', cleanup_all => true)",
        "CALL ducklake_delete_orphaned_files('lake', cleanup_all => true)",
    ],
}


@contextmanager
def replay(backend: str = "sqlite", con: Connection | None = None) -> Iterator["History"]:
    """A history on a new lake. Leaving the block checks every snapshot and the change feed."""
    with (
        tempfile.TemporaryDirectory(dir=_MEMORY if _MEMORY.is_dir() else None) as folder,
        fresh_lake(backend, Path(folder), con) as lake,
    ):
        lake.attach()
        history = History(lake)
        yield history
        history.verify()


class History:
    """The plain table keeps each version of each row, with the snapshots at which it was `born` and `died`. So it
    gives the change feed and the rows that an undo must restore, under whatever columns the table has by then. A
    restored row is born again, and keeps the `origin` that first inserted it. The versions of one row share their
    `id` and `life`, which together stand for the row id."""

    def __init__(self, lake: Lake) -> None:
        self.lake = lake
        self.plain = lake.plain
        self.snapshot = 0
        self.rows_at: dict[int, Rows] = {}
        self.undoable: list[int] = []
        self.blockers: defaultdict[int, set[int]] = defaultdict(set)
        """For each undoable snapshot, the later ones that would have removed its old rows, or replaced its new."""
        self.opaque: set[int] = set()
        """The snapshots whose records may not show which rows they would have removed."""
        self.maintained_at = 0
        self.may_be_renumbered = False
        """Whether DuckDB has merged files, which can give an updated row another id."""
        """The newest snapshot when DuckDB last ran any maintenance, or lakecull an expiry."""
        self.compacted_at = 0
        self.rewrites: set[str] = set()
        self.inputs = 0
        self.tally: Counter[str] = Counter()

    # DuckDB's steps

    def create(self, columns: str) -> None:
        versions = "born INTEGER, died INTEGER, origin INTEGER, life INTEGER"
        self.plain.execute(f"CREATE OR REPLACE TABLE t ({versions}, id INTEGER, {columns})")
        self.lake_only(f"CREATE TABLE t (id INTEGER, {columns})")

    def lake_only(self, statement: str) -> None:
        self.lake.sql(statement)
        self.record()

    def alter(self, change: str) -> None:
        self.plain.execute(f"ALTER TABLE t {change}")
        self.lake_only(f"ALTER TABLE t {change}")

    def insert(self, rows: str) -> None:
        self._add(rows)
        self.lake_only(f"INSERT INTO t BY NAME {rows}")

    def update(self, column: str, value: str, where: str) -> None:
        self._remove(where)
        self._add(f"SELECT {_COLUMNS} REPLACE ({value} AS {column}) FROM t WHERE died = {self.snapshot + 1}")
        self._duckdb_removes(f"UPDATE t SET {column} = {value}", where)

    def duckdb_delete(self, where: str) -> None:
        self._remove(where)
        self._duckdb_removes("DELETE FROM t", where)

    def import_file(self, rows: str) -> None:
        self._add(rows)
        self.lake_only(f"CALL ducklake_add_data_files('lake', 't', {literal(self._file(rows))}, allow_missing => true)")

    def maintain(self, job: str) -> None:
        before = self.snapshot
        self.lake.sql(*(statement.format(snapshot=before) for statement in _MAINTENANCE[job]))
        self.record()
        self.maintained_at = self.snapshot
        self.may_be_renumbered |= job == "merge"
        if job == "rewrite":
            self.rewrites.update(map(str, range(before + 1, self.snapshot + 1)))

    # lakecull's steps

    def scan(self, where: str) -> None:
        assert_same_rows(self.lake.scan_rows("t", f"--where={where}"), self._live(where), "lakecull's filtered scan")

    def delete(self, where: str) -> None:
        self._committed("delete", self.lake.change("delete", "t", f"--where={where}"), self._remove(where), 0, where)

    def append(self, rows: str) -> None:
        self._committed("append", self.lake.change("append", "t", "--from", self._file(rows)), 0, self._add(rows))

    def overwrite(self, where: str, rows: str) -> None:
        report = self.lake.change("overwrite", "t", f"--where={where}", "--from", self._file(rows))
        self._committed("overwrite", report, self._remove(where), self._add(rows), where)

    def set_column(self, column: str, value: str, where: str) -> None:
        report = self.lake.change("update", "t", f"--set={column} = {value}", f"--where={where}")
        rows = self._remove(where)
        self._add(f"SELECT {_COLUMNS} REPLACE ({value} AS {column}) FROM t WHERE died = {self.snapshot + 1}")
        self._committed("update", report, rows, rows, where, updated=rows)

    def merge(self, rows: str, deletes: str) -> None:
        """The rows have different ids, and any of the other columns."""
        report = self.lake.change("merge", "t", "--from", self._file(rows), "--on", "id", f"--delete-when={deletes}")
        self.plain.execute(f"CREATE OR REPLACE TABLE s AS {rows}")
        given = [identifier(name) for name, *_ in self.plain.execute("DESCRIBE s").fetchall()]
        [(first, last)] = self.plain.execute("SELECT min(id), max(id) FROM s").fetchall()
        keys = f"id BETWEEN {first} AND {last}"
        self.plain.execute(f"DELETE FROM s WHERE {deletes}")
        deleted = self._remove(f"{keys} AND ({deletes})")
        inserted = self._add("FROM s ANTI JOIN (FROM t WHERE died IS NULL) USING (id)")
        differs = " OR ".join(f"s.{name}::VARCHAR IS DISTINCT FROM t.{name}::VARCHAR" for name in given)
        updated = self._remove(f"EXISTS (FROM s WHERE s.id = t.id AND ({differs}))")
        values = ", ".join(f"s.{name} AS {name}" for name in given)
        self._add(f"SELECT t.{_COLUMNS} REPLACE ({values}) FROM t JOIN s ON s.id = t.id AND died = {self.snapshot + 1}")
        self._committed("merge", report, deleted + updated, inserted + updated, keys, updated)

    def dedupe(self, column: str, where: str) -> None:
        # A forced undo can double an id, and the plain table does not know which of the two rows is newer.
        if self._count("SELECT count(id) - count(DISTINCT id) FROM t WHERE died IS NULL"):
            return
        report = self.lake.change(
            "dedupe", "t", "--on", column, "--order-by", "id", "--match-nulls", f"--where={where}"
        )
        kept = f"SELECT max(id) FROM t WHERE died IS NULL AND ({where}) GROUP BY {column}"
        self._committed("dedupe", report, self._remove(f"({where}) AND id NOT IN ({kept})"), 0)

    def erase(self, where: str) -> None:
        erasure.erase(self, where)

    def undo(self, choice: int) -> None:
        """Takes back one of lakecull's changes that still stand, counting from the newest. It is forced if need be."""
        if not self.undoable:
            return
        target = self.undoable[-1 - choice % len(self.undoable)]
        command = ("undo", "t", "--snapshot", target, "--json")
        run = self.lake.cull(*command, status=None)
        if run.status == _GUARD:
            assert self.lake.snapshot() == self.snapshot, "a refused undo made a snapshot"
            possible = self.blockers[target] | {later for later in self.opaque if later > target}
            if "has added rows that match" in run.stderr:
                births = self.plain.execute(f"SELECT DISTINCT born FROM t WHERE born > {target}").fetchall()
                possible = {born for (born,) in births}
            assert any(f"later snapshot {later} " in run.stderr for later in possible), run.stderr
            self.tally["undos forced"] += 1
            run = self.lake.cull(*command, "--force", status=None)
        elif run.status == 0:
            assert not self.blockers[target], f"the undo of {target} went ahead despite {self.blockers[target]}"
        self.undoable.remove(target)
        if run.status:
            assert run.status == 1, run.stderr
            has_moved = self.compacted_at >= target and self._count(f"SELECT count(*) FROM t WHERE origin = {target}")
            assert self.maintained_at >= target or has_moved, run.stderr
            assert "cannot be undone" in run.stderr or "expired" in run.stderr, run.stderr
            assert self.lake.snapshot() == self.snapshot, "a refused undo made a snapshot"
            self.tally["undos refused after maintenance"] += 1
            return
        removed = self._remove(f"origin = {target}")
        restore = f"SELECT * EXCLUDE (died) REPLACE ({self.snapshot + 1} AS born) FROM t WHERE died = {target}"
        self._committed("undo", run.report, removed, self._count(f"INSERT INTO t BY NAME {restore}"))
        self.opaque.discard(target)
        for blockers in self.blockers.values():
            blockers.discard(target)

    def compact(self, where: str | None) -> None:
        ids = self.lake.rows(columns="rowid, *")
        arguments = [f"--where={where}"] if where else []
        if self.lake.change("compact", "t", *arguments)["snapshot"]:
            self.tally["compactions"] += 1
            self.record()
            self.compacted_at = self.snapshot
            assert_same_rows(self.lake.rows(columns="rowid, *"), ids, "the row ids after a compaction")
        if not where:
            assert self.lake.change("compact", "t")["snapshot"] is None, "a second compaction found more to do"

    def expire(self, kept: int) -> None:
        """Expires all but the newest few snapshots, and cleans up at once."""
        old = f"snapshot_id <= {self.snapshot - kept}"
        expected = self.lake.catalog(f"SELECT snapshot_id FROM ducklake_snapshot WHERE NOT {old} ORDER BY 1")
        self.lake.native(f"UPDATE ducklake_snapshot SET snapshot_time = '2020-01-01 00:00:00' WHERE {old}")
        report = lakecull("expire", self.lake.attach_string, "--older-than", "1d", "--json").report
        left = self.lake.catalog("SELECT snapshot_id FROM ducklake_snapshot ORDER BY 1")
        assert left == expected or report["warnings"], f"{left} are left, not {expected}"
        lakecull("cleanup", self.lake.attach_string, "--older-than", "0s")
        paths = self.lake.catalog("SELECT path FROM ducklake_data_file UNION SELECT path FROM ducklake_delete_file")
        unneeded = {file.name for file in self.lake.files()} - {Path(path).name for (path,) in paths}
        assert not unneeded, f"the cleanup left {unneeded}"
        self.tally["expiries"] += bool(report["snapshots"])
        self.maintained_at = self.snapshot

    def repair(self) -> None:
        """Writers that take turns do no damage."""
        assert self.lake.change("repair", "t")["snapshot"] is None, "a repair found damage"

    # Comparing

    def verify(self) -> None:
        """Compares the rows of every snapshot that has not expired, the counts and the change feed."""
        kept = [row[0] for row in self.lake.catalog("SELECT snapshot_id FROM ducklake_snapshot ORDER BY 1")]
        kept = [snapshot for snapshot in kept if snapshot in self.rows_at]
        for snapshot in reversed(kept):
            assert_same_rows(self.lake.rows(at=snapshot), self.rows_at[snapshot], f"DuckDB's rows at {snapshot}")
        assert self.lake.count() == self.rows_at[self.snapshot].total(), "DuckDB's count(*)"
        assert_same_rows(self.lake.scan_rows(), self.rows_at[self.snapshot], "lakecull's rows")
        past = kept[len(kept) // 2]
        assert_same_rows(self.lake.scan_rows("t", "--snapshot", past), self.rows_at[past], f"lakecull's rows at {past}")
        if len(kept) > 1:
            self._verify_feed("insertions", "born", kept[1])
            self._verify_feed("deletions", "died", kept[1])
        assert_sound(self.lake)

    def _verify_feed(self, kind: str, event: str, first: int) -> None:
        versions = text_rows(self.plain, f"SELECT born, {event}, {_COLUMNS} FROM t WHERE {event} >= {first}")
        expected = Counter(row[1:] for row in versions.elements())
        feed = self.lake.changes(kind, first, self.snapshot)
        # DuckDB reports each row that a rewrite moves as a change, and may date the row's real deletion there too.
        moved = [row for row in feed if row[0] in self.rewrites]
        feed.subtract(moved)
        if self.maintained_at or self.compacted_at:
            _correct_dates(feed, expected, versions, self.rewrites)
        for row in moved:
            del feed[row]
        assert_same_rows(+feed, expected, f"DuckDB's feed of {kind}")

    def _duckdb_removes(self, statement: str, where: str) -> None:
        before = self.snapshot
        self.lake_only(f"{statement} WHERE {where}")
        if self.snapshot > before:
            self.opaque.add(self.snapshot)
            self._note_blocker(self.snapshot, where)

    def _note_blocker(self, snapshot: int, where: str) -> None:
        matched = f"SELECT DISTINCT died FROM t WHERE died < {snapshot} AND ({where})"
        for (earlier,) in self.plain.execute(matched).fetchall():
            self.blockers[earlier].add(snapshot)

    def _committed(
        self, command: str, report: dict[str, Any], removed: int, added: int, where: str = "false", updated: int = 0
    ) -> None:
        snapshot = self.snapshot + 1 if removed or added or command == "undo" else None
        assert report["rows_updated"] == updated, f"{command} reports {report['rows_updated']} updates, not {updated}"
        told = report["rows_deleted"] + updated, report["rows_inserted"] + updated, report["snapshot"]
        assert told == (removed, added, snapshot), f"{command} reports {told}, not {(removed, added, snapshot)}"
        if snapshot:
            self._note_blocker(snapshot, where)
            # The history masks quoted literals, and an undo may have taken back the insert of a removed row.
            # A merge's idle keys leave no trace, and whether a row is a duplicate depends on the others.
            if "'" in where or command in ("undo", "merge", "dedupe"):
                self.opaque.add(snapshot)
            if updated or (command == "overwrite" and added):
                for (origin,) in self.plain.execute(f"SELECT origin FROM t WHERE died = {snapshot}").fetchall():
                    self.blockers[origin].add(snapshot)
            if command != "undo":
                self.undoable.append(snapshot)
        self.tally[f"{command}s that changed rows"] += snapshot is not None
        self.record()

    def record(self) -> None:
        self.snapshot = self.lake.snapshot()
        if self.snapshot:
            self.rows_at[self.snapshot] = self._live("true")

    def _live(self, where: str) -> Rows:
        return text_rows(self.plain, f"SELECT {_COLUMNS} FROM t WHERE died IS NULL AND ({where})")

    def _add(self, rows: str) -> int:
        born = self.snapshot + 1
        life = f"coalesce((SELECT min(life) FROM t WHERE t.id = added.id AND died = {born}), {born})"
        columns = f"{born} AS born, {born} AS origin, {life} AS life, *"
        return self._count(f"INSERT INTO t BY NAME SELECT {columns} FROM ({rows}) added")

    def _remove(self, where: str) -> int:
        return self._count(f"UPDATE t SET died = {self.snapshot + 1} WHERE died IS NULL AND ({where})")

    def _count(self, statement: str) -> int:
        return int(self.plain.execute(statement).fetchall()[0][0])

    def _file(self, rows: str) -> Path:
        self.inputs += 1
        path = self.lake.folder / f"input-{self.inputs}.parquet"
        self.plain.execute(f"COPY ({rows}) TO {literal(path)}")
        return path


def _correct_dates(feed: Rows, expected: Rows, versions: Rows, rewrites: set[str]) -> None:
    """Corrects the two ways in which DuckDB misdates deletions from merged and flushed files: by the snapshot that
    inserted or rewrote the row, and by the deletion of another version of the row."""
    dates: defaultdict[str | None, set[str | None]] = defaultdict(set)
    for _, date, key, *_ in versions:
        dates[key].add(date)
    for born, date, *values in versions.elements():
        right = (date, *values)
        for wrong in ((other, *values) for other in (born, *rewrites, *dates[values[0]])):
            if feed[right] < expected[right] and feed[wrong] > expected[wrong]:
                feed[right] += 1
                feed[wrong] -= 1
