"""A million keys from a CSV file, at ten times the base scale."""

from collections.abc import Iterator, Mapping

from harness import literal

from .. import engines
from ..race import Bench
from ..report import MEGABYTE, Section, Target, at_least, duration, megabytes, peaks, table, times
from ..results import DUCKDB, OURS, Case


def measure(bench: Bench) -> Iterator[Case]:
    """Runs the cases."""
    lineitem = bench.large_lineitem
    keys = lineitem.keys(round(1_000_000 * bench.scale))
    where = f"l_orderkey IN (SELECT l_orderkey FROM read_csv({literal(keys)}))"
    rows = lineitem.count("flat", where)
    for layout in ("flat", "monthly"):
        lake = lineitem.ducklake(layout)
        ours = engines.lakecull(lake, "--keys", keys, "--on", "l_orderkey")
        yield bench.race(layout, rows, {OURS: ours, DUCKDB: engines.duckdb(lake, where)})


def report(cases: Mapping[str, Case]) -> Section:
    """Tables and verdicts."""
    gains = {name: case.speedup(DUCKDB) for name, case in cases.items()}
    rows = []
    for name, case in cases.items():
        speed = (duration(case.ours), duration(case.engines[DUCKDB]), times(gains[name]))
        rows.append((name, f"{case.rows:,}", *speed, peaks(case, (OURS, DUCKDB))))
    peak = max(case.ours.peak_bytes for case in cases.values())
    header = ("Layout", "Rows", OURS, DUCKDB, "Gain", "Peak MB")
    targets = [at_least("3× DuckDB", 3, gains), Target("Under 300 MB", f"{megabytes(peak)} MB", peak < 300 * MEGABYTE)]
    return Section([table(header, rows)], targets)
