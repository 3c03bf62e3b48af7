"""Very many files, on SQLite and PostgreSQL."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack

from .. import engines
from ..race import Bench, on_its_own_rows
from ..report import Section, Target, at_least, at_most, duration, megabytes, table, times
from ..results import DUCKDB, OURS, Case
from ..tables import Events, Table
from ..tables.events import OnPostgres

CATALOGS = {"sqlite": "SQLite", "postgres": "PostgreSQL"}
GOALS = {"drop half": 10, "point": 2}
SHAPES = {"base": (1, 0), "tenfold": (10, 0), "ended": (1, 9)}
"""The live files and the ended files, as multiples of the base number."""

BASE = "lakecull on the base number"
NEXT_TO_NOTHING = 1.5


def measure(bench: Bench) -> Iterator[Case]:
    """Runs the cases."""
    for backend in bench.backends:
        with ExitStack() as servers:
            lakes: dict[str, tuple[Events, Table]] = {}
            for shape, (live, ended) in SHAPES.items():
                events = Events(bench.data, live * bench.files, ended * bench.files)
                lake = events.ducklake() if backend == "sqlite" else servers.enter_context(events.on_postgres())
                if shape == "base" and isinstance(lake, OnPostgres):
                    bench.notes.append(f"The server is {lake.describe()}.")
                lakes[shape] = events, lake
                yield from _race(bench, lakes, backend, shape)


def report(cases: Mapping[str, Case]) -> Section:
    """Tables and verdicts."""
    rows, targets = [], []
    for backend, catalog in CATALOGS.items():
        if not any(name.startswith(backend) for name in cases):
            targets.append(Target(f"Every target on {catalog}", f"needs `--backend {backend}`", None))
            continue
        for shape in SHAPES:
            for workload in GOALS:
                case = cases[f"{backend} {shape} {workload}"]
                duck = case.engines.get(DUCKDB)
                size = (f"{case.facts['live']:,}", f"{case.facts['ended']:,}")
                speed = (duration(case.ours), duration(duck), times(case.speedup(DUCKDB)) if duck else "n/a")
                rows.append((catalog, *size, workload, *speed, megabytes(case.ours.peak_bytes)))
        targets += _targets(cases, backend)
    header = ("Catalog", "Live files", "Ended files", "Workload", OURS, DUCKDB, "Gain", "lakecull's peak MB")
    return Section([table(header, rows)], targets)


def _race(bench: Bench, lakes: Mapping[str, tuple[Events, Table]], backend: str, shape: str) -> Iterator[Case]:
    (events, lake), (base_events, base_lake) = lakes[shape], lakes["base"]
    for workload, (where, rows) in events.deletes.items():
        contenders = {OURS: engines.lakecull(lake, "--where", where)}
        if shape != "tenfold":
            contenders[DUCKDB] = engines.duckdb(lake, where)
        if shape != "base":
            base_where, base_rows = base_events.deletes[workload]
            contenders[BASE] = on_its_own_rows(engines.lakecull(base_lake, "--where", base_where), base_rows, BASE)
        case = bench.race(f"{backend} {shape} {workload}", rows, contenders)
        case.facts = {"live": events.live, "ended": events.ended}
        yield case


def _targets(cases: Mapping[str, Case], backend: str) -> Iterator[Target]:
    def growth(shape: str, measure: str) -> dict[str, float]:
        grown = {name: cases[f"{backend} {shape} {name}"].engines for name in GOALS}
        return {name: getattr(one[OURS], measure) / getattr(one[BASE], measure) for name, one in grown.items()}

    catalog = CATALOGS[backend]
    for workload, goal in GOALS.items():
        gain = cases[f"{backend} base {workload}"].speedup(DUCKDB)
        yield at_least(f"{catalog}, `{workload}`: {goal}× DuckDB", goal, {workload: gain})
    yield at_most(f"{catalog}, ten times the files: at most 12× the time", 12, growth("tenfold", "seconds"))
    yield at_most(f"{catalog}, ten times the files: at most 12× the memory", 12, growth("tenfold", "peak_bytes"))
    aim = f"{catalog}, nine ended files for each live one: at most {NEXT_TO_NOTHING}× the time"
    yield at_most(aim, NEXT_TO_NOTHING, growth("ended", "seconds"))
