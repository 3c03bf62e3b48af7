"""The eight workloads beside another build of lakecull, to see what a change costs. It is never published."""

from collections.abc import Iterator, Mapping
from functools import partial

from .. import engines
from ..race import Bench
from ..report import Section, at_most, duration, peaks, table, times
from ..results import OURS, Case
from ..workloads import EIGHT, at_scale

BASELINE = "baseline"


def measure(bench: Bench) -> Iterator[Case]:
    """Runs the cases."""
    for workload in EIGHT:
        lake, where = bench.lineitem.ducklake(workload.layout), at_scale(workload, bench.scale).where
        theirs = partial(engines.change, "delete", lake.address, lake.name, "--where", where, program=bench.baseline)
        contenders = {OURS: engines.lakecull(lake, "--where", where), BASELINE: engines.from_start(lake, theirs)}
        yield bench.race(workload.name, bench.lineitem.count(workload.layout, where), contenders)


def report(cases: Mapping[str, Case]) -> Section:
    """Tables and verdicts. On a busy machine, the ratio of CPU times is the steadier one."""
    ratios = {name: case.speedup(OURS, BASELINE) for name, case in cases.items()}
    rows = []
    for name, case in cases.items():
        theirs = case.engines[BASELINE]
        slowdowns = (times(ratios[name]), times(case.ours.cpu_seconds / theirs.cpu_seconds))
        rows.append((name, duration(case.ours), duration(theirs), *slowdowns, peaks(case, (OURS, BASELINE))))
    header = ("Workload", OURS, "Baseline", "Ratio", "Ratio of CPU time", "Peak MB")
    return Section([table(header, rows)], [at_most("At most 1.1× the baseline's time", 1.1, ratios)])
