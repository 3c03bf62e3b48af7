"""`compact` beside DuckDB's own maintenance: purging scattered deletes, and merging small files."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from harness import binary, literal

from .. import engines
from ..race import Bench
from ..report import MEGABYTE, Section, Target, at_least, at_most, duration, megabytes, peaks, table, times
from ..results import DUCKDB, OURS, Case, Sample
from ..tables import Fixture
from ..tables.fixture import catalog_in, link
from ..tables.formats import copy_catalog, ducklake
from ..workloads import SCATTER, at_scale

PURGE, MERGE = "after `scatter`", "1,000 files of 1,000 rows"
GOALS = {PURGE: 2.5, MERGE: 2}
FILES = ROWS_PER_FILE = 1000


def measure(bench: Bench) -> Iterator[Case]:
    """Runs the cases. Their rows are those that are purged."""
    where = at_scale(SCATTER, bench.scale).where
    rewrite = "CALL ducklake_rewrite_data_files('lake', 'lineitem', delete_threshold => 0)"
    yield _race(bench, PURGE, _scattered(bench, where), rewrite, bench.lineitem.count(SCATTER.layout, where))
    yield _race(bench, MERGE, _small_files(bench), "CALL ducklake_merge_adjacent_files('lake')", 0)


def report(cases: Mapping[str, Case]) -> Section:
    """Tables and verdicts."""
    rows, targets = [], []
    for name, case in cases.items():
        theirs = case.engines[DUCKDB]
        speed = (duration(case.ours), duration(theirs), times(case.speedup(DUCKDB)))
        written = f"{megabytes(case.ours.bytes_written)} / {megabytes(theirs.bytes_written)}"
        rows.append((name, *speed, written, peaks(case, (OURS, DUCKDB))))
        targets.append(at_least(f"{GOALS[name]:g}× DuckDB {name}", GOALS[name], {name: case.speedup(DUCKDB)}))
    sizes = {name: case.ours.bytes_written / case.engines[DUCKDB].bytes_written for name, case in cases.items()}
    peak = max(case.ours.peak_bytes for case in cases.values())
    targets += [
        at_most("No more bytes than DuckDB writes", 1, sizes),
        Target("Under 300 MB", f"{megabytes(peak)} MB", peak < 300 * MEGABYTE),
    ]
    return Section([table(("Compaction", OURS, DUCKDB, "Gain", "MB written", "Peak MB"), rows)], targets)


def _race(bench: Bench, name: str, lake: Fixture, statement: str, purged: int) -> Case:
    def ours() -> Sample:
        sample, output = engines.timed(binary(), "compact", lake.address, lake.name, "--json")
        return replace(sample, rows=json.loads(output)["rows_purged"])

    def theirs() -> Sample:
        with engines.peer(engines.ducklake_settings(lake)) as duckdb:
            sample = duckdb([statement])
        if not lake.bytes_added():
            raise RuntimeError(f"DuckDB wrote nothing for {statement}")
        return replace(sample, rows=None)

    return bench.race(name, purged, {OURS: engines.from_start(lake, ours), DUCKDB: engines.from_start(lake, theirs)})


def _scattered(bench: Bench, where: str) -> Fixture:
    def build(folder: Path) -> None:
        whole = bench.lineitem.ducklake(SCATTER.layout)
        for file in whole.parquet_files():
            link(file, folder / file.relative_to(whole.folder))
        copy_catalog(whole, catalog_in(folder), f"{folder}/data/")
        with ducklake(folder) as con:
            con.execute(f"DELETE FROM lineitem WHERE {where}")

    return Fixture.cached(bench.lineitem.folder / "ducklake-scattered", "ducklake", "lineitem", build)


def _small_files(bench: Bench) -> Fixture:
    def build(folder: Path) -> None:
        rows = f"FROM read_parquet({literal(bench.lineitem.source())}) LIMIT {FILES * ROWS_PER_FILE}"
        with ducklake(folder) as con:
            con.execute(f"CREATE TABLE memory.source AS {rows}; CREATE TABLE lineitem AS FROM memory.source LIMIT 0")
            for first in range(0, FILES * ROWS_PER_FILE, ROWS_PER_FILE):
                some = f"rowid >= {first} AND rowid < {first + ROWS_PER_FILE}"
                con.execute(f"INSERT INTO lineitem FROM memory.source WHERE {some}")

    return Fixture.cached(bench.lineitem.folder / "ducklake-small-files", "ducklake", "lineitem", build)
