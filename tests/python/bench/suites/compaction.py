"""`compact` beside the peers' own maintenance: purging scattered deletes, and merging small files."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import deltalake

from harness import binary, literal

from .. import engines, floors, rewritten
from ..engines import Contender, Job
from ..race import Bench
from ..report import MEGABYTE, Section, Target, ahead, beside_goal, duration, from_floor, megabytes, peaks, table
from ..results import DELTA, DUCKDB, FLOOR, OURS, Case, Sample
from ..tables import Fixture, Lineitem
from ..tables.fixture import catalog_in, link
from ..tables.formats import copy_catalog, ducklake
from ..workloads import SCATTER, at_scale

PURGE, MERGE = "after `scatter`", "1,000 files of 1,000 rows"
GOALS = {PURGE: 2.5, MERGE: 2}
FILES = ROWS_PER_FILE = 1000


def measure(bench: Bench) -> Iterator[Case]:
    """Runs the cases. Their rows are those that are purged. delta-rs leaves no deleted rows to purge, and pyiceberg
    has no compaction."""
    lineitem = bench.lineitem
    rewrite = "CALL ducklake_rewrite_data_files('lake', 'lineitem', delete_threshold => 0)"
    yield _race(bench, PURGE, purge(lineitem), rewrite, {})
    delta = {} if bench.alone else {DELTA: engines.delta(_small_delta(lineitem), {"compact": True}, bench.limit)}
    yield _race(bench, MERGE, merge(lineitem), "CALL ducklake_merge_adjacent_files('lake')", delta)


def report(cases: Mapping[str, Case]) -> Section:
    """Tables and verdicts."""
    rows, contenders = [], (OURS, DUCKDB, DELTA)
    for name, case in cases.items():
        durations = [duration(case.engines.get(engine)) for engine in contenders]
        verdict = beside_goal(case.speedup(DUCKDB), GOALS[name])
        written = " / ".join(megabytes(case.engines[engine].bytes_written) for engine in (OURS, DUCKDB))
        rows.append((name, *durations, verdict, *from_floor(case), written, peaks(case, contenders)))
    header = ("Compaction", *contenders, "Gain over DuckDB (target)", "Floor", "÷ floor", "MB written", "Peak MB")
    peak, files = max(case.ours.peak_bytes for case in cases.values()), rewritten.report("Compaction", cases)
    targets = [ahead(cases, [DELTA]), Target("Under 300 MB", f"{megabytes(peak)} MB", peak < 300 * MEGABYTE)]
    return Section([table(header, rows), *files.tables], targets + files.targets)


def purge(lineitem: Lineitem) -> Job:
    """Compaction of the monthly table, after DuckDB has deleted the rows of `scatter`."""
    where = at_scale(SCATTER, lineitem.scale).where
    return _job(_scattered(lineitem, where), lineitem.count(SCATTER.layout, where))


def merge(lineitem: Lineitem, copies: int = 1) -> Job:
    """Compaction of the small files, or of so many copies of each."""
    lake = _small_files(lineitem)
    return _job(lake if copies == 1 else _repeated(lake, copies), 0)


def _job(lake: Fixture, purged: int) -> Job:
    def run() -> Sample:
        sample, output = engines.timed(binary(), "compact", lake.address, lake.name, "--json")
        report = json.loads(output)
        if not report["bytes_written"]:
            raise RuntimeError(f"lakecull wrote nothing in {lake.folder}")
        return replace(sample, rows=report["rows_purged"])

    return Job(lake, purged, run)


def _race(bench: Bench, name: str, ours: Job, statement: str, peers: Mapping[str, Contender]) -> Case:
    def duckdb() -> Sample:
        with engines.peer(engines.ducklake_settings(ours.lake)) as engine:
            sample = engine([statement])
        if not ours.lake.bytes_added():
            raise RuntimeError(f"DuckDB wrote nothing for {statement}")
        return replace(sample, rows=None)

    return rewritten.race(bench, name, ours, duckdb, {**peers, FLOOR: floors.of_compaction(ours.lake)})


def _scattered(lineitem: Lineitem, where: str) -> Fixture:
    def build(folder: Path) -> None:
        whole = lineitem.ducklake(SCATTER.layout)
        for file in whole.parquet_files():
            link(file, folder / file.relative_to(whole.folder))
        copy_catalog(whole, catalog_in(folder), f"{folder}/data/")
        with ducklake(folder) as con:
            con.execute(f"DELETE FROM lineitem WHERE {where}")

    return Fixture.cached(lineitem.folder / "ducklake-scattered", "ducklake", "lineitem", build)


def _small_files(lineitem: Lineitem) -> Fixture:
    def build(folder: Path) -> None:
        rows = f"FROM read_parquet({literal(lineitem.source())}) LIMIT {FILES * ROWS_PER_FILE}"
        with ducklake(folder) as con:
            con.execute(f"CREATE TABLE memory.source AS {rows}; CREATE TABLE lineitem AS FROM memory.source LIMIT 0")
            for first in range(0, FILES * ROWS_PER_FILE, ROWS_PER_FILE):
                some = f"rowid >= {first} AND rowid < {first + ROWS_PER_FILE}"
                con.execute(f"INSERT INTO lineitem FROM memory.source WHERE {some}")

    return Fixture.cached(lineitem.folder / "ducklake-small-files", "ducklake", "lineitem", build)


def _small_delta(lineitem: Lineitem) -> Fixture:
    def build(folder: Path) -> None:
        for file in _small_files(lineitem).parquet_files():
            link(file, folder / "data" / file.name)
        deltalake.convert_to_deltalake(folder / "data")

    return Fixture.cached(lineitem.folder / "delta-small-files", "delta", "lineitem", build)


def _repeated(lake: Fixture, copies: int) -> Fixture:
    """The lake as if its inserts had been made so many times over, which would take DuckDB many minutes."""

    def build(folder: Path) -> None:
        for file in lake.parquet_files():
            target = folder / file.relative_to(lake.folder)
            for n in range(copies):
                link(file, target.with_stem(f"{target.stem}-{n}") if n else target)
        copy_catalog(lake, catalog_in(folder), f"{folder}/data/")
        with closing(sqlite3.connect(catalog_in(folder))) as catalog, catalog:
            _repeat_inserts(catalog, copies)

    return Fixture.cached(lake.folder.with_name(f"{lake.folder.name}-{copies}"), "ducklake", lake.name, build)


def _repeat_inserts(catalog: sqlite3.Connection, copies: int) -> None:
    [(first, rows)] = catalog.execute("SELECT min(begin_snapshot), sum(record_count) FROM ducklake_data_file")
    [(last, files)] = catalog.execute("SELECT max(snapshot_id), max(next_file_id) FROM ducklake_snapshot")
    steps = dict.fromkeys(("snapshot_id", "begin_snapshot"), last - first + 1)
    steps |= {"data_file_id": files, "next_file_id": files, "row_id_start": rows}
    changed = {column: f"{column} + :n * {step}" for column, step in steps.items()}
    changed["path"] = "replace(path, '.parquet', '-' || :n || '.parquet')"
    changed["snapshot_time"] = "(SELECT max(snapshot_time) FROM ducklake_snapshot)"
    of_files, of_inserts = f"data_file_id < {files}", f"snapshot_id BETWEEN {first} AND {last}"
    for name, which in (
        ("ducklake_data_file", of_files),
        ("ducklake_file_column_stats", of_files),
        ("ducklake_snapshot", of_inserts),
        ("ducklake_snapshot_changes", of_inserts),
    ):
        values = ", ".join(changed.get(row[1], row[1]) for row in catalog.execute(f"PRAGMA table_info({name})"))
        insert = f"INSERT INTO {name} SELECT {values} FROM {name} WHERE {which}"
        catalog.executemany(insert, [{"n": n} for n in range(1, copies)])
    totals = ", ".join(f"{name} = {name} * {copies}" for name in ("record_count", "next_row_id", "file_size_bytes"))
    catalog.execute(f"UPDATE ducklake_table_stats SET {totals}")
