"""The deleters, the appender and the maintainers."""

import itertools
import math
import re
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import duckdb

from harness import Connection, Lake, lakecull
from races.staging import create_files

FILES = 4
APPENDS_PER_SECOND = 20
WAVES = 4
MAINTENANCE = {
    "merges": "ducklake_merge_adjacent_files('lake')",
    "rewrites": "ducklake_rewrite_data_files('lake', 't', delete_threshold => 0.001)",
    "expiries": "ducklake_expire_snapshots('lake', older_than => now() - INTERVAL 5 SECOND)",
    "cleanups": "ducklake_cleanup_old_files('lake', cleanup_all => true)",
}
OVERTAKEN = "conflict|serialize|deadlock|retry count|no such file"
"""What DuckDB says when another writer, or a cleanup, came first."""


@dataclass(frozen=True)
class Commit:
    """A change that lakecull acknowledged."""

    key: int
    snapshot: int
    attempts: int
    seconds: float


class Load:
    """Each delete takes one row from every file, so any two that overlap in time conflict. Each append adds a file of
    one row, with a negative key."""

    def __init__(self, lake: Lake, deletes: int, processes: int, appenders: int, seconds: float) -> None:
        self.lake = lake
        self.keys = 2 * deletes
        self.deletes: list[Commit] = []
        self.appends: list[Commit] = []
        self.maintenance: Counter[str] = Counter()
        self.own_maintenance: Counter[str] = Counter()
        self.busy_seconds = 0.0
        self.busy_appends = 0
        self._doomed = range(0, self.keys, 2)
        self._processes = processes
        self._appenders = appenders
        self._deadline = time.monotonic() + seconds
        self._stop = threading.Event()
        self._appended_keys = itertools.count(-1, -1)
        self._pace = threading.Lock()
        self._next_append = 0.0
        self._maintenance_rounds = 0
        self._wave = 0

    def run(self) -> None:
        """Fails as soon as any lakecull does."""
        create_files(self.lake, FILES, self.keys)
        self._next_append = time.monotonic()
        maintained = self.lake.backend == "postgres"
        steps = [*[self._append] * self._appenders, self._reclaim]
        if maintained:
            con = self.lake.another_connection()
            steps.append(lambda: self._maintain(con))
        with ThreadPoolExecutor(len(steps)) as neighbours:
            loops = [neighbours.submit(self._repeat, step) for step in steps]
            try:
                self._delete_in_waves(WAVES if maintained else 1)
            finally:
                self._stop.set()
                for loop in loops:
                    loop.result()

    def _delete_in_waves(self, waves: int) -> None:
        size = math.ceil(len(self._doomed) / waves)
        for first in range(0, len(self._doomed), size):
            if first:
                self._lull()
            self._wave += 1
            started, appends = time.monotonic(), len(self.appends)
            with ThreadPoolExecutor(self._processes) as deleters:
                self.deletes += deleters.map(self._delete, self._doomed[first : first + size])
            self.busy_seconds += time.monotonic() - started
            self.busy_appends += len(self.appends) - appends

    def _lull(self) -> None:
        """DuckDB abandons a compaction if a delete commits meanwhile, or if it loses ten races for a snapshot id. So
        hold the appender back too, until DuckDB has had one whole round."""
        with self._pace:
            target = self._maintenance_rounds + 2
            while self._maintenance_rounds < target and not self._stop.wait(0.01):
                pass
            self._next_append = time.monotonic()

    def _repeat(self, step: Callable[[], None]) -> None:
        try:
            while not self._stop.is_set():
                assert time.monotonic() < self._deadline, "out of time"
                step()
        finally:
            self._stop.set()

    def _delete(self, key: int) -> Commit:
        assert not self._stop.is_set()
        return self._commit(key, "rows_deleted", FILES, "delete", "--where", f"k = {key}")

    def _append(self) -> None:
        with self._pace:
            if self._stop.wait(max(0, self._next_append - time.monotonic())):
                return
            self._next_append += 1 / APPENDS_PER_SECOND
            key = next(self._appended_keys)
        path = self.lake.folder / f"row{key}.csv"
        path.write_text(f"part,k\n-1,{key}\n")
        self.appends.append(self._commit(key, "rows_inserted", 1, "append", "--from", str(path)))

    def _commit(self, key: int, count: str, expected: int, command: str, *arguments: str) -> Commit:
        started = time.monotonic()
        report = self.lake.change(command, "t", *arguments)
        assert report[count] == expected, f"{command} of key {key}: {report}"
        return Commit(key, report["snapshot"], report["attempts"], time.monotonic() - started)

    def _reclaim(self) -> None:
        """A round of lakecull's maintenance, which takes released files from under the writers at once. It sits out
        every other wave beside DuckDB, which would otherwise find nothing to do."""
        if self._stop.wait(0.5) or (self.lake.backend == "postgres" and self._wave % 2):
            return
        address, done = self.lake.attach_string, self.own_maintenance
        done["compactions"] += self.lake.change("compact", "t")["snapshot"] is not None
        assert self.lake.change("repair", "t")["snapshot"] is None, "the race has damaged a file's deletes"
        done["snapshots expired"] += lakecull("expire", address, "--older-than=5s", "--json").report[
            "snapshots_expired"
        ]
        for flags in (["--older-than=0s", "--no-orphans"], []):
            done["files removed"] += lakecull("cleanup", address, *flags, "--json").report["files_removed"]

    def _maintain(self, con: Connection) -> None:
        for name, call in MAINTENANCE.items():
            try:
                self.maintenance[name] += bool(con.execute(f"CALL {call}").fetchall())
            except duckdb.Error as error:
                if not re.search(OVERTAKEN, str(error), re.IGNORECASE):
                    raise
                self.maintenance["conflicts"] += 1
        self._maintenance_rounds += 1
        self._stop.wait(0.5)
