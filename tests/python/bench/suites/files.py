"""Very many files, on SQLite and PostgreSQL."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from itertools import product

from .. import engines
from ..race import Bench, on_its_own_rows
from ..report import Section, Target, at_least, at_most, duration, megabytes, table, times
from ..results import DUCKDB, OURS, Case
from ..tables import Events, Table
from ..tables.events import OnPostgres

CATALOGS = {"sqlite": "SQLite", "postgres": "PostgreSQL"}
GOALS = {"drop half": 10, "point": 3}
SIZES = {"base": (1, 0), "tenfold": (10, 0), "ended": (1, 9)}
"""The live files and the ended files, as multiples of the base number."""

BASE = "lakecull on the base number"
NEXT_TO_NOTHING = 1.5


def measure(bench: Bench) -> Iterator[Case]:
    """Runs the cases."""
    for backend in bench.backends:
        with ExitStack() as servers:
            lakes: dict[str, tuple[Events, Table]] = {}
            for size, (live, ended) in SIZES.items():
                events = Events(bench.data, live * bench.files, ended * bench.files)
                lake = events.ducklake() if backend == "sqlite" else servers.enter_context(events.on_postgres())
                if size == "base" and isinstance(lake, OnPostgres):
                    bench.notes.append(f"The server is {lake.describe()}.")
                lakes[size] = events, lake
                yield from _race(bench, lakes, backend, size)


def report(cases: Mapping[str, Case]) -> Section:
    """Tables and verdicts."""
    rows, targets = [], []
    backends = [backend for backend in CATALOGS if any(name.startswith(backend) for name in cases)]
    for backend, catalog in CATALOGS.items():
        if backend not in backends:
            targets.append(Target(f"Every target on {catalog}", f"needs `--backend {backend}`", None))
            continue
        for size in SIZES:
            for workload in GOALS:
                case = cases[f"{backend} {size} {workload}"]
                duck = case.engines.get(DUCKDB)
                counts = (f"{case.facts['live']:,}", f"{case.facts['ended']:,}")
                speed = (duration(case.ours), duration(duck), times(case.speedup(DUCKDB)) if duck else "n/a")
                rows.append((catalog, *counts, workload, *speed, megabytes(case.ours.peak_bytes)))
    targets += _targets(cases, backends)
    header = ("Catalog", "Live files", "Ended files", "Workload", OURS, DUCKDB, "Gain", "lakecull's peak MB")
    return Section([table(header, rows)], targets)


def _race(bench: Bench, lakes: Mapping[str, tuple[Events, Table]], backend: str, size: str) -> Iterator[Case]:
    (events, lake), (base_events, base_lake) = lakes[size], lakes["base"]
    for workload, (where, rows) in events.deletes.items():
        contenders = {OURS: engines.lakecull(lake, "--where", where)}
        if size != "tenfold":
            contenders[DUCKDB] = engines.duckdb(lake, where)
        if size != "base":
            base_where, base_rows = base_events.deletes[workload]
            contenders[BASE] = on_its_own_rows(engines.lakecull(base_lake, "--where", base_where), base_rows, BASE)
        case = bench.race(f"{backend} {size} {workload}", rows, contenders)
        case.facts = {"live": events.live, "ended": events.ended}
        yield case


def _targets(cases: Mapping[str, Case], backends: list[str]) -> Iterator[Target]:
    def of(size: str, workloads: Iterable[str]) -> dict[str, Case]:
        pairs = product(backends, workloads)
        return {f"{CATALOGS[backend]}, {name}": cases[f"{backend} {size} {name}"] for backend, name in pairs}

    def growth(size: str, measure: str) -> dict[str, float]:
        grown = of(size, GOALS).items()
        return {name: getattr(case.ours, measure) / getattr(case.engines[BASE], measure) for name, case in grown}

    for workload, goal in GOALS.items():
        gains = {name: case.speedup(DUCKDB) for name, case in of("base", [workload]).items()}
        yield at_least(f"`{workload}` {goal}× DuckDB", goal, gains)
    yield at_most("Ten times the files in at most 12× the time", 12, growth("tenfold", "seconds"))
    yield at_most("Ten times the files in at most 12× the memory", 12, growth("tenfold", "peak_bytes"))
    aim = f"Nine ended files for each live one in at most {NEXT_TO_NOTHING}× the time"
    yield at_most(aim, NEXT_TO_NOTHING, growth("ended", "seconds"))
