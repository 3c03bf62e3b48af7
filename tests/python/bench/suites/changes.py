"""Updates and merges, beside DuckDB, delta-rs, pyiceberg and the floor."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import pyarrow.parquet as pq

from harness import connect, literal

from .. import engines, floors
from ..engines import Contender, Job
from ..race import Bench
from ..report import Section, ahead, beside_goal, duration, from_floor, peaks, table
from ..results import DELTA, DUCKDB, FLOOR, OURS, PYICEBERG, REWRITERS, Case
from ..tables import Lineitem
from ..tables.fixture import once
from ..workloads import POINT, SCATTER, at_scale

KEY = "l_orderkey, l_linenumber"
COLUMN, VALUE = "l_quantity", "l_quantity + 1"
ONE_ROW, SOME_ROWS = "update one row", "update scatter"
RECENT, SCATTERED, HALF_NEW = "merge recent keys", "merge scattered keys", "merge, half of the keys new"
GOALS = {ONE_ROW: 1.5, SOME_ROWS: 2.5, RECENT: 1.5, SCATTERED: 3, HALF_NEW: 2}
"""The gain over DuckDB that each case aims for at scale 1."""

UPDATES = (ONE_ROW, SOME_ROWS)
AT_RANDOM = f"hash({KEY})"


def measure(bench: Bench) -> Iterator[Case]:
    """Runs the cases."""
    for name in GOALS:
        ours = job(bench.lineitem, name)
        yield bench.race(name, ours.rows, {OURS: ours.contender, **({} if bench.alone else _others(bench, name))})


def report(cases: Mapping[str, Case]) -> Section:
    """Tables and verdicts."""
    rows, contenders = [], (OURS, DUCKDB, *REWRITERS)
    for name, case in cases.items():
        durations = [duration(case.engines[engine]) for engine in contenders]
        verdict = beside_goal(case.speedup(DUCKDB), GOALS[name])
        rows.append((name, f"{case.rows:,}", *durations, verdict, *from_floor(case), peaks(case, contenders)))
    header = ("Workload", "Rows", *contenders, "Gain over DuckDB (target)", "Floor", "÷ floor", "Peak MB")
    return Section([table(header, rows)], [ahead(cases, REWRITERS)])


def job(lineitem: Lineitem, name: str) -> Job:
    """One of the cases, at any scale."""
    lake = lineitem.ducklake(_layout(name))
    if name in UPDATES:
        where = _where(lineitem, name)
        update = ("update", lake.address, lake.name, "--set", f"{COLUMN} = {VALUE}", "--where", where)
        return Job(lake, lineitem.count(_layout(name), where), lambda: engines.upsert(*update))
    source = _source(lineitem, name)
    merge, rows = ("merge", lake.address, lake.name, "--from", source, "--on", KEY), pq.read_metadata(source).num_rows
    width = sum(pq.read_schema(source).field(column).type.byte_width for column in KEY.split(", "))
    return Job(lake, rows, lambda: engines.upsert(*merge), key_bytes=rows * width)


def _others(bench: Bench, name: str) -> dict[str, Contender]:
    lineitem, layout = bench.lineitem, _layout(name)
    lake = lineitem.ducklake(layout)
    request: dict[str, object]
    if name in UPDATES:
        where = _where(lineitem, name)
        statement = f"UPDATE {lake.name} SET {COLUMN} = {VALUE} WHERE {where}"
        request, floor = {"increment": COLUMN, "where": where}, floors.of_update(lake, where)
    else:
        source, actions = _source(lineitem, name), "WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT"
        statement = f"MERGE INTO {lake.name} USING {literal(source)} USING ({KEY}) {actions}"
        request = {"from": str(source), "on": KEY.split(", "), "columns": pq.read_schema(source).names}
        floor = floors.of_merge(lake, KEY, source)
    return {
        DUCKDB: engines.duckdb_statement(lake, statement),
        DELTA: engines.delta(lineitem.delta(layout), request, bench.limit),
        PYICEBERG: engines.pyiceberg(lineitem.iceberg(layout), request, bench.limit),
        FLOOR: floor,
    }


def _layout(name: str) -> str:
    return "monthly" if name in (SOME_ROWS, SCATTERED) else "flat"


def _where(lineitem: Lineitem, name: str) -> str:
    if name == ONE_ROW:
        return f"{at_scale(POINT, lineitem.scale).where} AND l_linenumber = 1"
    return at_scale(SCATTER, lineitem.scale).where


def _source(lineitem: Lineitem, name: str) -> Path:
    if name == RECENT:
        return _input(lineitem, name, "l_orderkey DESC, l_linenumber", old=1000, new=0)
    old = round((100_000 if name == SCATTERED else 500_000) * lineitem.scale)
    return _input(lineitem, name, AT_RANDOM, old, new=old if name == HALF_NEW else 0)


def _input(lineitem: Lineitem, name: str, order: str, old: int, new: int) -> Path:
    """The first `old` rows in that order with another quantity, and `new` more with keys past the table's."""

    def build(folder: Path) -> None:
        source = f"read_parquet({literal(lineitem.source())})"
        candidates = source
        if order == AT_RANDOM and lineitem.scale > 1:
            # Sorting the whole of a large table takes minutes, and only its lowest hashes are wanted.
            share = 1.05 * (old + new) / pq.read_metadata(lineitem.source()).num_rows
            candidates += f" WHERE {order} < {int(share * 2**64)}"
        numbered = f"SELECT *, row_number() OVER () AS n FROM (FROM {candidates} ORDER BY {order} LIMIT {old + new})"
        moved = f"l_orderkey + if(n > {old}, (SELECT max(l_orderkey) FROM {source}), 0)"
        rows = f"SELECT * EXCLUDE (n) REPLACE ({moved} AS l_orderkey, ({VALUE})::DECIMAL(15, 2) AS {COLUMN})"
        with connect() as con:
            con.execute(f"COPY ({rows} FROM ({numbered})) TO {literal(folder / 'rows.parquet')}")

    return once(lineitem.folder / name.replace(",", "").replace(" ", "-"), build) / "rows.parquet"
