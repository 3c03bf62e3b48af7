"""Copy-on-write deletes from one large Iceberg file, beside delta-rs, which rewrites the same file."""

from collections.abc import Iterator, Mapping

from .. import engines
from ..race import Bench
from ..report import MEGABYTE, Section, Target, at_least, duration, megabytes, peaks, table, times
from ..results import DELTA, OURS, Case
from ..workloads import POINT, RANGE, SCATTER, at_scale

LAYOUT = "flat"


def measure(bench: Bench) -> Iterator[Case]:
    """Runs the cases, which take rows from one row group, from half of them and from all."""
    for workload in (POINT, RANGE, SCATTER):
        where = at_scale(workload, bench.scale).where
        contenders = {
            OURS: engines.lakecull(bench.lineitem.iceberg(LAYOUT), "--mode", "copy-on-write", "--where", where),
            DELTA: engines.delta(bench.lineitem.delta(LAYOUT), where),
        }
        yield bench.race(workload.name, bench.lineitem.count(LAYOUT, where), contenders)


def report(cases: Mapping[str, Case]) -> Section:
    """Tables and verdicts."""
    rows = []
    for name, case in cases.items():
        speed = (duration(case.ours), duration(case.engines[DELTA]), times(case.speedup(DELTA)))
        rows.append((name, f"{case.rows:,}", *speed, peaks(case, (OURS, DELTA))))
    point = cases[POINT.name]
    peak = point.ours.peak_bytes
    targets = [
        at_least("`point` 5× delta-rs", 5, {POINT.name: point.speedup(DELTA)}),
        Target("`point` under 150 MB", f"{megabytes(peak)} MB", peak < 150 * MEGABYTE),
    ]
    return Section([table(("Workload", "Rows", OURS, DELTA, "Gain", "Peak MB"), rows)], targets)
