"""Erasures, receipt included, beside the four statements with which DuckDB takes rows out of its files."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from harness import MAINTENANCE, literal

from .. import engines
from ..engines import Contender
from ..race import Bench
from ..report import MEGABYTE, Section, Target, at_least, duration, megabytes, peaks, table, times
from ..results import DUCKDB, OURS, Case, Sample
from ..tables import Fixture
from ..tables.fixture import link, once
from ..workloads import POINT, at_scale

GOALS = {"one order": 8, "ten orders": 2, "one supplier": 2}
KEYS = "a million keys"
REWRITE = "CALL ducklake_rewrite_data_files('lake', delete_threshold => 0)"


def measure(bench: Bench) -> Iterator[Case]:
    """Runs the cases."""
    lineitem = bench.lineitem
    ten = ", ".join(lineitem.keys(10).read_text().split()[1:])
    for name, layout, where in (
        ("one order", "flat", at_scale(POINT, bench.scale).where),
        ("ten orders", "monthly", f"l_orderkey IN ({ten})"),
        ("one supplier", "monthly", "l_suppkey = 7"),
    ):
        lake = lineitem.ducklake(layout)
        contenders = {OURS: _lakecull(lake, "--where", where), DUCKDB: _duckdb(lake, where)}
        yield bench.race(name, lineitem.count(layout, where), contenders)

    keys = lineitem.keys(round(1_000_000 * bench.scale))
    rows = lineitem.count("monthly", f"l_orderkey IN (FROM read_csv({literal(keys)}))")
    yield bench.race(KEYS, rows, {OURS: _lakecull(lineitem.ducklake("monthly"), "--keys", keys, "--on", "l_orderkey")})


def report(cases: Mapping[str, Case]) -> Section:
    """Tables and verdicts."""
    rows, targets = [], []
    for name, goal in GOALS.items():
        case = cases[name]
        speed = (duration(case.ours), duration(case.engines[DUCKDB]), times(case.speedup(DUCKDB)))
        rows.append((name, f"{case.rows:,}", *speed, peaks(case, (OURS, DUCKDB))))
        targets.append(at_least(f"{name} {goal}× DuckDB", goal, {name: case.speedup(DUCKDB)}))
    keys = cases[KEYS]
    peak = keys.ours.peak_bytes
    rows.append((KEYS, f"{keys.rows:,}", duration(keys.ours), "n/a", "n/a", megabytes(peak)))
    targets.append(Target(f"{KEYS} under 300 MB", f"{megabytes(peak)} MB", peak < 300 * MEGABYTE))
    return Section([table(("Erase", "Rows", OURS, DUCKDB, "Gain", "Peak MB"), rows)], targets)


def _lakecull(lake: Fixture, *arguments: object) -> Contender:
    return _with_spares(lake, lambda: engines.change("erase", lake.address, lake.name, *arguments))


def _duckdb(lake: Fixture, where: str) -> Contender:
    def run() -> Sample:
        with engines.peer(engines.ducklake_settings(lake)) as duckdb:
            return duckdb(
                [f"DELETE FROM {lake.name} WHERE {where}", REWRITE, MAINTENANCE["expire"], MAINTENANCE["cleanup"]]
            )

    return _with_spares(lake, run)


def _with_spares(lake: Fixture, run: Contender) -> Contender:
    """Both engines remove files of the table's first state, so each has a second name by which it is put back."""
    originals = sorted(lake.original)
    spares = once(
        lake.folder / "spares", lambda folder: [link(Path(path), folder / Path(path).name) for path in originals]
    )

    def run_and_put_back() -> Sample:
        try:
            return run()
        finally:
            for path in filter(lambda path: not os.path.exists(path), originals):
                link(spares / Path(path).name, Path(path))

    return engines.from_start(lake, run_and_put_back)
