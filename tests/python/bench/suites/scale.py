"""Ten times the rows."""

from collections.abc import Iterator, Mapping

from .. import engines
from ..race import Bench, on_its_own_rows
from ..report import MEGABYTE, Section, Target, at_most, duration, megabytes, table, times
from ..results import OURS, Case
from ..workloads import EIGHT, FLAT_HALF, Workload, at_scale

BASE = "lakecull at the base scale"


def measure(bench: Bench) -> Iterator[Case]:
    """Runs the cases."""
    return (_grow(bench, workload) for workload in (*EIGHT, FLAT_HALF))


def report(cases: Mapping[str, Case]) -> Section:
    """Tables and verdicts."""
    growth = {name: case.speedup(OURS, BASE) for name, case in cases.items()}
    rows = [
        (name, f"{case.rows:,}", duration(case.ours), times(growth[name]), megabytes(case.ours.peak_bytes))
        for name, case in cases.items()
    ]
    largest = max(cases.values(), key=lambda case: case.ours.peak_bytes)
    peak = largest.ours.peak_bytes
    targets = [
        at_most("At most 10× the time at scale 1", 10, growth),
        Target("Under 150 MB", f"{megabytes(peak)} MB at worst, on {largest.name}", peak < 150 * MEGABYTE),
    ]
    return Section([table(("Workload", "Rows", OURS, "÷ its time at scale 1", "Peak MB"), rows)], targets)


def _grow(bench: Bench, workload: Workload) -> Case:
    small, large, layout = bench.lineitem, bench.large_lineitem, workload.layout
    small_where, large_where = (at_scale(workload, lineitem.scale).where for lineitem in (small, large))
    small_delete = engines.lakecull(small.ducklake(layout), "--where", small_where)
    base = on_its_own_rows(small_delete, small.count(layout, small_where), BASE)
    contenders = {OURS: engines.lakecull(large.ducklake(layout), "--where", large_where), BASE: base}
    return bench.race(workload.name, large.count(layout, large_where), contenders)
