"""Very many files on Iceberg: only the manifests that lose an entry may be rewritten."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from iceberg.rest import rest_server
from iceberg.table import DELETED, Table

from .. import engines
from ..race import Bench
from ..report import Section, Target, ahead, at_least, duration, megabytes, table
from ..results import DUCKDB, OURS, PYICEBERG, Case
from ..tables import Events
from ..tables.formats import iceberg_catalog
from .iceberg import MASKING, OVER_REST


def measure(bench: Bench) -> Iterator[Case]:
    """Runs the cases."""
    events = Events(bench.data, bench.files)
    lake = events.iceberg()
    catalog = iceberg_catalog(lake.folder)
    with rest_server(catalog) as rest:
        before = _manifests(catalog.table("events"))
        for workload, (where, rows) in events.deletes.items():
            contenders = {
                OURS: engines.lakecull(lake, *MASKING, "--where", where),
                PYICEBERG: engines.pyiceberg(lake, where, bench.limit),
                OVER_REST: engines.lakecull(lake, *MASKING, "--where", where, address=f"iceberg:{rest.url}"),
                DUCKDB: engines.duckdb_iceberg(lake, where, rest.url),
            }
            case = bench.race(workload, rows, contenders)
            if not case.engines:
                continue
            contenders[OURS]()
            after = _manifests(catalog.table("events"))
            live = set().union(*after.values())
            rewritten, losing = before.keys() - after.keys(), {path for path in before if before[path] - live}
            facts = {"manifests": len(before), "rewritten": len(rewritten), "needlessly": len(rewritten - losing)}
            yield replace(case, facts=facts)


def report(cases: Mapping[str, Case]) -> Section:
    """Tables and verdicts."""
    rows = []
    for name, case in cases.items():
        durations = (duration(case.engines[engine]) for engine in (OURS, PYICEBERG, OVER_REST, DUCKDB))
        rewritten = f"{case.facts['rewritten']} of {case.facts['manifests']}"
        rows.append((name, *durations, megabytes(case.ours.peak_bytes), rewritten))
    header = ("Workload", OURS, PYICEBERG, OVER_REST, "DuckDB over REST", "Peak MB", "Manifests rewritten")
    needless = sum(case.facts["needlessly"] for case in cases.values())
    target = Target("Only manifests that lose an entry are rewritten", f"{needless} others were", needless == 0)
    over_duckdb = {name: case.speedup(DUCKDB, OVER_REST) for name, case in cases.items()}
    leads = [ahead(cases, [PYICEBERG]), at_least("Ahead of DuckDB on every row", 1, over_duckdb)]
    return Section([table(header, rows)], [target, *leads])


def _manifests(of: Table) -> dict[str, set[str]]:
    """The live files in each of the current manifests."""
    entries = {manifest["manifest_path"]: of.avro(manifest["manifest_path"]) for manifest in of.manifests()}
    return {
        path: {entry["data_file"]["file_path"] for entry in listed if entry["status"] != DELETED}
        for path, listed in entries.items()
    }
