"""Copy-on-write deletes from one large Iceberg file, beside delta-rs, which rewrites the same file."""

from collections.abc import Iterator, Mapping

from .. import engines
from ..race import Bench
from ..report import MEGABYTE, Section, Target, ahead, at_least, duration, gain, megabytes, peaks, table
from ..results import DELTA, OURS, Case
from ..workloads import POINT, RANGE, SCATTER, at_scale

LAYOUT = "flat"


def measure(bench: Bench) -> Iterator[Case]:
    """Runs the cases, which take rows from one row group, from half of them and from all."""
    for workload in (POINT, RANGE, SCATTER):
        where = at_scale(workload, bench.scale).where
        ours = engines.lakecull(bench.lineitem.iceberg(LAYOUT), "--mode", "copy-on-write", "--where", where)
        # On a flat workload, the `workloads` suite gives delta-rs the very same job.
        earlier = bench.earlier.get("workloads") if workload.layout == LAYOUT else None
        peers = {} if earlier else {DELTA: engines.delta(bench.lineitem.delta(LAYOUT), where, bench.limit)}
        case = bench.race(workload.name, bench.lineitem.count(LAYOUT, where), {OURS: ours, **peers})
        if earlier:
            case.engines[DELTA] = earlier.cases[workload.name].engines[DELTA]
        yield case


def report(cases: Mapping[str, Case]) -> Section:
    """Tables and verdicts."""
    rows = []
    for name, case in cases.items():
        speed = (duration(case.ours), duration(case.engines[DELTA]), gain(case, DELTA))
        rows.append((name, f"{case.rows:,}", *speed, peaks(case, (OURS, DELTA))))
    point = cases[POINT.name]
    peak = point.ours.peak_bytes
    targets = [
        ahead(cases, [DELTA]),
        at_least("`point` 5× delta-rs", 5, {POINT.name: point.speedup(DELTA)}),
        Target("`point` under 150 MB", f"{megabytes(peak)} MB", peak < 150 * MEGABYTE),
    ]
    return Section([table(("Workload", "Rows", OURS, DELTA, "Gain", "Peak MB"), rows)], targets)
