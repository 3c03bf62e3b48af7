"""Erasures, receipt included, beside the statements with which DuckDB and delta-rs take rows out of their files."""

from collections.abc import Iterator, Mapping
from functools import partial

from harness import MAINTENANCE, literal

from .. import engines, floors, rewritten
from ..engines import Job
from ..race import Bench
from ..report import MEGABYTE, Section, Target, ahead, beside_goal, duration, from_floor, megabytes, peaks, table
from ..results import DELTA, DUCKDB, FLOOR, OURS, Case, Sample
from ..tables import Fixture, Lineitem
from ..workloads import POINT, at_scale

ONE_ORDER, TEN_ORDERS, ONE_SUPPLIER = "one order", "ten orders", "one supplier"
GOALS = {ONE_ORDER: 8, TEN_ORDERS: 2, ONE_SUPPLIER: 2}
KEYS = "a million keys"
REWRITE = "CALL ducklake_rewrite_data_files('lake', delete_threshold => 0)"


def measure(bench: Bench) -> Iterator[Case]:
    """Runs the cases. pyiceberg cannot: its expiry removes no data file."""
    lineitem = bench.lineitem
    for name in GOALS:
        ours, (layout, where) = job(lineitem, name), _rows(lineitem, name)
        others = {FLOOR: floors.of_erasure(ours.lake, where)}
        if not bench.alone:
            others[DELTA] = engines.delta(lineitem.delta(layout).with_spares(), {"erase": where}, bench.limit)
        yield rewritten.race(bench, name, ours, partial(_duckdb, ours.lake, where), others)

    keys = lineitem.keys(round(1_000_000 * bench.scale))
    rows = lineitem.count("monthly", f"l_orderkey IN (FROM read_csv({literal(keys)}))")
    ours = _job(lineitem.ducklake("monthly"), rows, "--keys", keys, "--on", "l_orderkey")
    yield bench.race(KEYS, rows, {OURS: ours.contender})


def report(cases: Mapping[str, Case]) -> Section:
    """Tables and verdicts."""
    rows, contenders, raced = [], (OURS, DUCKDB, DELTA), {name: cases[name] for name in GOALS}
    for name, case in raced.items():
        durations = [duration(case.engines[engine]) for engine in contenders]
        verdict = beside_goal(case.speedup(DUCKDB), GOALS[name])
        rows.append((name, f"{case.rows:,}", *durations, verdict, *from_floor(case), peaks(case, contenders)))
    keys, files = cases[KEYS], rewritten.report("Erase", raced)
    peak = keys.ours.peak_bytes
    rows.append((KEYS, f"{keys.rows:,}", duration(keys.ours), *["n/a"] * 5, megabytes(peak)))
    header = ("Erase", "Rows", *contenders, "Gain over DuckDB (target)", "Floor", "÷ floor", "Peak MB")
    targets = [ahead(raced, [DELTA]), Target(f"{KEYS} under 300 MB", f"{megabytes(peak)} MB", peak < 300 * MEGABYTE)]
    return Section([table(header, rows), *files.tables], targets + files.targets)


def job(lineitem: Lineitem, name: str) -> Job:
    """One of the cases that have a goal, at any scale."""
    layout, where = _rows(lineitem, name)
    return _job(lineitem.ducklake(layout), lineitem.count(layout, where), "--where", where)


def _rows(lineitem: Lineitem, name: str) -> tuple[str, str]:
    """A case's layout and predicate."""
    if name == ONE_ORDER:
        return "flat", at_scale(POINT, lineitem.scale).where
    if name == TEN_ORDERS:
        return "monthly", f"l_orderkey IN ({', '.join(lineitem.keys(10).read_text().split()[1:])})"
    return "monthly", "l_suppkey = 7"


def _job(lake: Fixture, rows: int, *arguments: object) -> Job:
    return Job(lake.with_spares(), rows, lambda: engines.change("erase", lake.address, lake.name, *arguments))


def _duckdb(lake: Fixture, where: str) -> Sample:
    delete = f"DELETE FROM {lake.name} WHERE {where}"
    with engines.peer(engines.ducklake_settings(lake)) as duckdb:
        return duckdb([delete, REWRITE, MAINTENANCE["expire"], MAINTENANCE["cleanup"]])
