"""Updates and merges, beside DuckDB and delta-rs."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import pyarrow.parquet as pq

from harness import connect, literal

from .. import engines
from ..race import Bench
from ..report import Section, at_least, duration, peaks, table, times
from ..results import DELTA, DUCKDB, OURS, Case
from ..tables import Lineitem
from ..tables.fixture import once
from ..workloads import POINT, SCATTER, Workload, at_scale

KEY = "l_orderkey, l_linenumber"
COLUMN, VALUE = "l_quantity", "l_quantity + 1"
GOALS = {
    "update one row": 1.5,
    "update scatter": 2.5,
    "merge recent keys": 1.5,
    "merge scattered keys": 3,
    "merge, half of the keys new": 2,
}
"""The gain over DuckDB that each case aims for at scale 1."""


def measure(bench: Bench) -> Iterator[Case]:
    """Runs the cases."""
    one_row, scatter, recent, scattered, half_new = GOALS
    yield _update(bench, one_row, POINT, " AND l_linenumber = 1")
    yield _update(bench, scatter, SCATTER)
    yield _merge(bench, recent, "flat", "l_orderkey DESC, l_linenumber", old=1000, new=0)
    yield _merge(bench, scattered, "monthly", f"hash({KEY})", old=round(100_000 * bench.scale), new=0)
    half = round(500_000 * bench.scale)
    yield _merge(bench, half_new, "flat", f"hash({KEY})", old=half, new=half)


def report(cases: Mapping[str, Case]) -> Section:
    """Tables and verdicts."""
    rows = []
    for name, case in cases.items():
        durations = [duration(case.engines[engine]) for engine in (OURS, DUCKDB, DELTA)]
        gain, goal = case.speedup(DUCKDB), GOALS[name]
        verdict = f"{times(gain)} ({goal:g}×{'' if gain >= goal else ', **missed**'})"
        rows.append((name, f"{case.rows:,}", *durations, verdict, peaks(case, (OURS, DUCKDB, DELTA))))
    header = ("Workload", "Rows", OURS, DUCKDB, DELTA, "Gain over DuckDB (target)", "Peak MB")
    leads = {f"{name} beside {peer}": case.speedup(peer) for name, case in cases.items() for peer in (DUCKDB, DELTA)}
    return Section([table(header, rows)], [at_least("Updates and merges ahead of both peers", 1, leads)])


def _update(bench: Bench, name: str, workload: Workload, narrowing: str = "") -> Case:
    layout, where = workload.layout, at_scale(workload, bench.scale).where + narrowing
    lake, flags = bench.lineitem.ducklake(layout), ("--set", f"{COLUMN} = {VALUE}", "--where", where)
    contenders = {
        OURS: engines.from_start(lake, lambda: engines.upsert("update", lake.address, lake.name, *flags)),
        DUCKDB: engines.duckdb_statement(lake, f"UPDATE {lake.name} SET {COLUMN} = {VALUE} WHERE {where}"),
        DELTA: engines.delta(bench.lineitem.delta(layout), {"set": {COLUMN: VALUE}, "where": where}),
    }
    return bench.race(name, bench.lineitem.count(layout, where), contenders)


def _merge(bench: Bench, name: str, layout: str, order: str, old: int, new: int) -> Case:
    lake, rows = bench.lineitem.ducklake(layout), _input(bench.lineitem, name, order, old, new)
    flags = "--from", rows, "--on", KEY
    actions = "WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT"
    request = {"from": str(rows), "on": KEY.split(", "), "columns": pq.read_schema(rows).names}
    contenders = {
        OURS: engines.from_start(lake, lambda: engines.upsert("merge", lake.address, lake.name, *flags)),
        DUCKDB: engines.duckdb_statement(lake, f"MERGE INTO {lake.name} USING {literal(rows)} USING ({KEY}) {actions}"),
        DELTA: engines.delta(bench.lineitem.delta(layout), request),
    }
    return bench.race(name, old + new, contenders)


def _input(lineitem: Lineitem, name: str, order: str, old: int, new: int) -> Path:
    """The first `old` rows in that order with another quantity, and `new` more with keys past the table's."""

    def build(folder: Path) -> None:
        source = f"read_parquet({literal(lineitem.source())})"
        numbered = f"SELECT *, row_number() OVER () AS n FROM (FROM {source} ORDER BY {order} LIMIT {old + new})"
        moved = f"l_orderkey + if(n > {old}, (SELECT max(l_orderkey) FROM {source}), 0)"
        rows = f"SELECT * EXCLUDE (n) REPLACE ({moved} AS l_orderkey, ({VALUE})::DECIMAL(15, 2) AS {COLUMN})"
        with connect() as con:
            con.execute(f"COPY ({rows} FROM ({numbered})) TO {literal(folder / 'rows.parquet')}")

    return once(lineitem.folder / name.replace(",", "").replace(" ", "-"), build) / "rows.parquet"
