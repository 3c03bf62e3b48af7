"""Simple predicates through `lakecull sql`, beside the direct call."""

from collections.abc import Iterator, Mapping
from functools import partial

from .. import engines
from ..race import Bench
from ..report import Section, at_most, duration, table, times
from ..results import OURS, Case
from ..workloads import DICTIONARY, HALF, POINT, RETENTION, at_scale

THROUGH_SQL = "lakecull sql"
AIM = "At most 1.2× the direct call"


def measure(bench: Bench) -> Iterator[Case]:
    """Runs the cases."""
    for workload in (POINT, RETENTION, DICTIONARY, HALF):
        lake, where = bench.lineitem.ducklake(workload.layout), at_scale(workload, bench.scale).where
        statement = partial(engines.change, "sql", lake.address, f"DELETE FROM {lake.name} WHERE {where}")
        contenders = {OURS: engines.lakecull(lake, "--where", where), THROUGH_SQL: engines.from_start(lake, statement)}
        yield bench.race(workload.name, bench.lineitem.count(workload.layout, where), contenders)


def report(cases: Mapping[str, Case]) -> Section:
    """Tables and verdicts."""
    ratios = {name: case.speedup(THROUGH_SQL) for name, case in cases.items()}
    rows = [
        (name, duration(case.ours), duration(case.engines[THROUGH_SQL]), times(ratios[name]))
        for name, case in cases.items()
    ]
    return Section([table(("Workload", "`delete`", "`sql`", "Ratio"), rows)], [at_most(AIM, 1.2, ratios)])
