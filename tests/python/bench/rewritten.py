"""What a rewrite leaves behind: the size of the live data files, and how fast DuckDB scans them."""

import os
import shutil
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import Connection

from .engines import Contender, Job, from_start
from .race import Bench
from .report import Section, at_most, duration, megabytes, table, times
from .results import DUCKDB, OURS, Case, Sample
from .tables import Fixture
from .tables.fixture import catalog_in
from .tables.formats import ducklake, move_data_path

SCANS = {OURS: "scan after lakecull", DUCKDB: "scan after DuckDB"}
LIVE = {OURS: "live bytes after lakecull", DUCKDB: "live bytes after DuckDB"}


def race(bench: Bench, name: str, ours: Job, duckdb: Contender, others: Mapping[str, Contender]) -> Case:
    """Races a rewrite, then scans in turn the tables that it and DuckDB's left. They must hold the same rows."""
    if bench.alone or bench.builds_only:
        return bench.race(name, ours.rows, {OURS: ours.contender})
    with TemporaryDirectory(dir=bench.data) as scratch, ExitStack() as connections:
        runs = {OURS: ours.run, DUCKDB: duckdb}
        keepers = {engine: partial(_keep, run, ours.lake, Path(scratch, engine)) for engine, run in runs.items()}
        contenders = {engine: from_start(ours.lake, run) for engine, run in keepers.items()}
        case = bench.race(name, ours.rows, {**contenders, **others})

        lakes = {engine: connections.enter_context(ducklake(Path(scratch, engine))) for engine in runs}
        if _digest(lakes[OURS]) != _digest(lakes[DUCKDB]):
            raise RuntimeError(f"lakecull and DuckDB left different rows on {name}")
        scans = {SCANS[engine]: partial(_scan, con) for engine, con in lakes.items()}
        case.engines |= replace(bench, runs=min(bench.runs, 5)).race(name, 0, scans).engines
        return replace(case, facts={LIVE[engine]: _live_bytes(con) for engine, con in lakes.items()})


def report(kind: str, cases: Mapping[str, Case]) -> Section:
    """What `race` found of the files."""
    sizes = {name: case.facts[LIVE[OURS]] / case.facts[LIVE[DUCKDB]] for name, case in cases.items()}
    scans = {name: case.speedup(SCANS[OURS], SCANS[DUCKDB]) for name, case in cases.items()}
    rows = []
    for name, case in cases.items():
        live = [megabytes(case.facts[fact]) for fact in LIVE.values()]
        durations = [duration(case.engines[scan]) for scan in SCANS.values()]
        rows.append((name, *live, f"{sizes[name]:.3f}×", *durations, times(scans[name])))
    header = (kind, "Live MB after lakecull", "After DuckDB", "Ratio", "Scan after lakecull", "After DuckDB", "Ratio")
    targets = [
        at_most("Live files no larger than DuckDB's", 1, sizes),
        at_most("No slower for DuckDB to scan than its own", 1, scans),
    ]
    return Section([table(header, rows)], targets)


def _keep(run: Contender, lake: Fixture, copy: Path) -> Sample:
    """Runs, and the first time keeps the table that results, by hard links."""
    sample = run()
    if not copy.exists():
        shutil.copytree(lake.folder / "data", copy / "data", copy_function=os.link)
        shutil.copyfile(catalog_in(lake.folder), catalog_in(copy))
        move_data_path(catalog_in(copy), f"{copy}/data/")
    return sample


def _digest(con: Connection) -> object:
    """Takes every value of every column, so statistics cannot answer it."""
    return con.execute("SELECT sum(hash(*COLUMNS(*))) FROM lineitem").fetchall()


def _scan(con: Connection) -> Sample:
    start = time.perf_counter()
    _digest(con)
    return Sample(time.perf_counter() - start)


def _live_bytes(con: Connection) -> int:
    files = con.execute("SELECT DISTINCT data_file FROM ducklake_list_files('lake', 'lineitem')").fetchall()
    return sum(os.path.getsize(path) for (path,) in files)
