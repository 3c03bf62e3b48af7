"""The eight workloads, beside DuckDB, delta-rs and the floor."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import geometric_mean

from .. import engines, floors
from ..race import Bench
from ..report import Section, ahead, at_least, beside_goal, duration, from_floor, peaks, table
from ..results import DELTA, DUCKDB, FLOOR, OURS, Case
from ..workloads import EIGHT, HALF, Workload, at_scale


def measure(bench: Bench) -> Iterator[Case]:
    """Runs the cases."""
    return (compare(bench, workload) for workload in EIGHT)


def report(cases: Mapping[str, Case]) -> Section:
    """Tables and verdicts."""
    section = comparison(EIGHT, cases)
    mean = geometric_mean(case.speedup(DUCKDB) for case in cases.values())
    half = cases[HALF.name]
    smaller = half.engines[DUCKDB].bytes_written / half.ours.bytes_written
    section.targets += [
        at_least("15× DuckDB, as a geometric mean", 15, {"mean": mean}),
        at_least("Delete files 5× smaller than DuckDB's on `half`", 5, {"half": smaller}),
    ]
    return section


def compare(bench: Bench, workload: Workload) -> Case:
    """Races every engine on one workload."""
    layout, where = workload.layout, at_scale(workload, bench.scale).where
    lake = bench.lineitem.ducklake(layout)
    contenders = {
        OURS: engines.lakecull(lake, "--where", where),
        DUCKDB: engines.duckdb(lake, where),
        DELTA: engines.delta(bench.lineitem.delta(layout), where, bench.limit),
        FLOOR: floors.of_delete(lake, workload.columns),
    }
    return bench.race(workload.name, bench.lineitem.count(layout, where), contenders)


def comparison(workloads: Sequence[Workload], cases: Mapping[str, Case]) -> Section:
    """What `compare` found."""
    rows = []
    for workload in workloads:
        case = cases[workload.name]
        durations = [duration(case.engines[engine]) for engine in (OURS, DUCKDB, DELTA)]
        verdict = beside_goal(case.speedup(DUCKDB), workload.goal)
        job = (case.name, f"`{workload.shown or workload.where}`, {workload.layout}", f"{case.rows:,}")
        rows.append((*job, *durations, verdict, *from_floor(case), peaks(case, (OURS, DUCKDB, DELTA))))
    header = ("Workload", "Predicate, layout", "Rows", OURS, DUCKDB, DELTA, "Gain over DuckDB (target)")
    return Section([table((*header, "Floor", "÷ floor", "Peak MB"), rows)], [ahead(cases, (DUCKDB, DELTA))])
