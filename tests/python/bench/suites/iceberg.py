"""The eight workloads on Iceberg, beside pyiceberg, DuckDB and our own time on DuckLake."""

from collections.abc import Iterator, Mapping
from statistics import geometric_mean

from iceberg.rest import rest_server

from .. import engines
from ..race import Bench
from ..report import Section, ahead, at_least, at_most, duration, gain, megabytes, table, times
from ..results import DUCKDB, OURS, PYICEBERG, Case
from ..tables.formats import iceberg_catalog
from ..workloads import EIGHT, LIKE, at_scale

OVER_REST, ON_DUCKLAKE = "lakecull over REST", "lakecull on DuckLake"
MASKING = ("--mode", "merge-on-read")
"""The tables set no mode, which would mean copy-on-write. The `rewrite` suite measures that."""


def measure(bench: Bench) -> Iterator[Case]:
    """Runs the cases."""
    for workload in EIGHT:
        layout, where = workload.layout, at_scale(workload, bench.scale).where
        lake = bench.lineitem.iceberg(layout)
        with rest_server(iceberg_catalog(lake.folder)) as rest:
            contenders = {
                OURS: engines.lakecull(lake, *MASKING, "--where", where),
                OVER_REST: engines.lakecull(lake, *MASKING, "--where", where, address=f"iceberg:{rest.url}"),
                ON_DUCKLAKE: engines.lakecull(bench.lineitem.ducklake(layout), "--where", where),
                DUCKDB: engines.duckdb_iceberg(lake, where, rest.url),
            }
            # pyiceberg's LIKE takes only a prefix, and its dates are plain strings.
            if workload != LIKE:
                contenders[PYICEBERG] = engines.pyiceberg(lake, where.replace("DATE ", ""), bench.limit)
            yield bench.race(workload.name, bench.lineitem.count(layout, where), contenders)


def report(cases: Mapping[str, Case]) -> Section:
    """Tables and verdicts."""
    over_pyiceberg = {name: case.speedup(PYICEBERG) for name, case in cases.items() if PYICEBERG in case.engines}
    over_duckdb = {name: case.speedup(DUCKDB, OVER_REST) for name, case in cases.items()}
    to_ducklake = {name: case.speedup(OURS, ON_DUCKLAKE) for name, case in cases.items()}
    rows = []
    for name, case in cases.items():
        sql_catalog = (duration(case.ours), duration(case.engines.get(PYICEBERG)))
        rest = (duration(case.engines[OVER_REST]), duration(case.engines[DUCKDB]), times(over_duckdb[name]))
        ours = (times(to_ducklake[name]), megabytes(case.ours.peak_bytes))
        rows.append((name, *sql_catalog, gain(case, PYICEBERG), *rest, *ours))
    header = ("Workload", OURS, PYICEBERG, "Gain", OVER_REST, "DuckDB over REST", "Gain", "÷ DuckLake", "Peak MB")
    targets = [
        ahead(cases, [PYICEBERG]),
        at_least("10× pyiceberg, as a geometric mean", 10, {"mean": geometric_mean(over_pyiceberg.values())}),
        at_least("Ahead of DuckDB on every row", 1, over_duckdb),
        at_most("At most 1.5× lakecull's time on DuckLake", 1.5, to_ducklake),
    ]
    return Section([table(header, rows)], targets)
