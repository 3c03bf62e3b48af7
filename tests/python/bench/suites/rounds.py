"""Replacing one day again and again, beside DuckDB's DELETE and INSERT."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import binary, connect, literal

from .. import engines
from ..race import Bench, checked
from ..report import Section, Target, at_least, at_most, duration, table
from ..results import DUCKDB, OURS, Case, Sample, Summary
from ..tables import Fixture
from ..tables.formats import ducklake

ROUNDS = 100
DAY = "l_shipdate = DATE '1995-06-17'"
FIRST = "before the rounds"
SAME_COST = 1.2


def measure(bench: Bench) -> Iterator[Case]:
    """Runs the rounds, each engine on a table of its own, then scans ours beside an untouched one."""
    ours, theirs = bench.lineitem.daily("lakecull"), bench.lineitem.daily("duckdb")
    rows, files_before = bench.lineitem.count("flat", DAY), _files(ours)[0]
    if bench.builds_only:
        return
    with TemporaryDirectory(dir=bench.data) as folder:
        day = Path(folder) / "day.parquet"
        with connect() as con:
            con.execute(f"COPY (FROM read_parquet({literal(bench.lineitem.source())}) WHERE {DAY}) TO {literal(day)}")
        first = shutil.copyfile(ours.folder / "catalog.first", Path(folder) / "first.sqlite")
        case = _rounds(ours, None if bench.alone else theirs, day, rows)
        files, delete_files = _files(ours)
        yield replace(case, facts={"files before": files_before, "files": files, "delete files": delete_files})
        expected = bench.lineitem.count("flat", "year(l_shipdate) = 1995 AND l_quantity <= 25")
        addresses = {FIRST: f"ducklake:sqlite:{first}", OURS: ours.address}
        yield bench.race("scan", expected, {name: partial(_scan, address) for name, address in addresses.items()})


def report(cases: Mapping[str, Case]) -> Section:
    """Tables and verdicts."""
    rounds, scan = cases["round"], cases["scan"]
    before, files, delete_files = (rounds.facts[name] for name in ("files before", "files", "delete files"))
    header = ("Rows a round", "lakecull's round", "DuckDB's round", "Scan before", "Scan after")
    summaries = (rounds.ours, rounds.engines[DUCKDB], scan.engines[FIRST], scan.ours)
    left = f"{delete_files} delete files; {files} data files, from {before}"
    targets = [
        at_least("A round no slower than DuckDB's", 1, {"round": rounds.speedup(DUCKDB)}),
        Target("No delete file, and no more data files than at first", left, not delete_files and files <= before),
        at_most(f"A scan at most {SAME_COST}× what it cost at first", SAME_COST, {"scan": scan.speedup(OURS, FIRST)}),
    ]
    return Section([table(header, [(f"{rounds.rows:,}", *map(duration, summaries))])], targets)


def _rounds(ours: Fixture, theirs: Fixture | None, day: Path, rows: int) -> Case:
    insert = f"INSERT INTO lineitem FROM read_parquet({literal(day)})"
    transaction = ["BEGIN", f"DELETE FROM lineitem WHERE {DAY}", insert, "COMMIT"]
    samples: dict[str, list[Sample]] = {OURS: [], DUCKDB: []}
    with engines.peer(engines.ducklake_settings(theirs)) if theirs else nullcontext() as duckdb:
        for _ in range(ROUNDS):
            sample = engines.change("overwrite", ours.address, ours.name, "--from", day, "--where", DAY)
            samples[OURS].append(checked(sample, rows, "lakecull's round"))
            if duckdb:
                samples[DUCKDB].append(checked(duckdb(transaction), rows, "DuckDB's round"))
    return Case("round", rows, {engine: Summary.of(runs) for engine, runs in samples.items() if runs})


def _scan(address: str) -> Sample:
    sample, output = engines.timed(binary(), "scan", address, "lineitem", "--count", "--where", "l_quantity <= 25")
    return replace(sample, rows=int(output))


def _files(lake: Fixture) -> tuple[int, int]:
    with ducklake(lake.folder) as con:
        query = "SELECT count(data_file), count(delete_file) FROM ducklake_list_files('lake', 'lineitem')"
        [(files, delete_files)] = con.execute(query).fetchall()
        return files, delete_files
