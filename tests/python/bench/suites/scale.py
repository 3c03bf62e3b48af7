"""Every operation on ten times the rows."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from .. import engines
from ..engines import Job
from ..race import Bench, on_its_own_rows
from ..report import MEGABYTE, Section, Target, at_most, duration, megabytes, table, times
from ..results import OURS, Case
from ..tables import Lineitem
from ..workloads import EIGHT, FLAT_HALF, Workload, at_scale
from . import changes, compaction, erase

BASE = "lakecull at the base scale"
GROWTH, PEAK = 11, 300 * MEGABYTE


def measure(bench: Bench) -> Iterator[Case]:
    """Runs the cases."""
    small, large = bench.lineitem, bench.large_lineitem
    for workload in (*EIGHT, FLAT_HALF):
        yield _grow(bench, workload.name, _delete(small, workload), _delete(large, workload))
    for name in changes.GOALS:
        yield _grow(bench, name, changes.job(small, name), changes.job(large, name))
    yield _grow(bench, f"compact {compaction.PURGE}", compaction.purge(small), compaction.purge(large))
    yield _grow(bench, "compact small files", compaction.merge(small), compaction.merge(small, copies=10))
    for name in erase.GOALS:
        yield _grow(bench, f"erase {name}", erase.job(small, name), erase.job(large, name))


def report(cases: Mapping[str, Case]) -> Section:
    """Tables and verdicts."""
    growth = {name: case.speedup(OURS, BASE) for name, case in cases.items()}
    own = {name: case.ours.peak_bytes - case.facts.get("key bytes", 0) for name, case in cases.items()}
    rows = []
    for name, case in cases.items():
        peak, keys = megabytes(case.ours.peak_bytes), case.facts.get("key bytes", 0)
        peak += f" (keys: {megabytes(keys)})" if keys else ""
        slower = f"{times(growth[name])}{'' if growth[name] <= GROWTH else ', **missed**'}"
        memory = f"{peak}{'' if own[name] < PEAK else ', **missed**'}"
        rows.append((name, f"{case.rows:,}", duration(case.ours), slower, memory))
    largest = max(own, key=own.__getitem__)
    worst = f"{megabytes(own[largest])} MB at worst, on {largest}"
    targets = [
        at_most(f"At most {GROWTH}× the time at scale 1", GROWTH, growth),
        Target(f"Under {megabytes(PEAK)} MB, a merge's keys aside", worst, own[largest] < PEAK),
    ]
    return Section([table(("Workload", "Rows", OURS, "÷ its time at scale 1", "Peak MB"), rows)], targets)


def _delete(lineitem: Lineitem, workload: Workload) -> Job:
    lake, where = lineitem.ducklake(workload.layout), at_scale(workload, lineitem.scale).where
    rows = lineitem.count(workload.layout, where)
    return Job(lake, rows, lambda: engines.change("delete", lake.address, lake.name, "--where", where))


def _grow(bench: Bench, name: str, small: Job, large: Job) -> Case:
    contenders = {OURS: large.contender, BASE: on_its_own_rows(small.contender, small.rows, BASE)}
    return replace(bench.race(name, large.rows, contenders), facts={"key bytes": large.key_bytes})
