"""What a cluster costs: the same changes with and without one, and the client's share of a plan of a million files."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.compute as pc
import pyarrow.parquet as pq

from harness import binary
from servers import ballista, seaweed

from .. import engines
from ..race import Bench
from ..report import Section, duration, megabytes, table
from ..results import OURS, Case, Sample
from ..tables import Events
from ..workloads import DICTIONARY, LIKE, SCATTER, at_scale
from .latency import OnS3

CLUSTER = "cluster"
COMPACT = "compact after `scatter`"
PLANS = {"plan": 10, "tenfold plan": 100}
"""How often the catalog lists each of the base number of files."""


def measure(bench: Bench) -> Iterator[Case]:
    """Runs the cases."""
    with (
        seaweed() as s3,
        ballista([s3.environment] * 2) as cluster,
        TemporaryDirectory(dir=bench.data) as folder,
    ):
        places = {OURS: (), CLUSTER: cluster.flags}
        lake = OnS3(bench.lineitem.ducklake("monthly"), s3, Path(folder) / "catalog.sqlite")
        for workload in (SCATTER, DICTIONARY, LIKE):
            where = at_scale(workload, bench.scale).where
            contenders = {
                name: engines.lakecull(lake, "--where", where, *flags, env=s3.environment)
                for name, flags in places.items()
            }
            yield bench.race(workload.name, bench.lineitem.count(workload.layout, where), contenders)

        where = at_scale(SCATTER, bench.scale).where
        contenders = {name: _compaction(lake, where, flags) for name, flags in places.items()}
        yield bench.race(COMPACT, bench.lineitem.count(SCATTER.layout, where), contenders)

        for name, copies in PLANS.items():
            events = Events(bench.data, bench.files).repeated(copies)
            users = pq.read_table(events.parquet_files(), columns=["user_id"])["user_id"]
            user = pc.quantile(users, interpolation="nearest")[0]
            contenders = {
                engine: engines.lakecull(events, "--where", f"user_id = {user}", *flags)
                for engine, flags in places.items()
            }
            case = bench.race(name, pc.sum(pc.equal(users, user)).as_py() * copies, contenders)
            yield replace(case, facts={"files": bench.files * copies})


def report(cases: Mapping[str, Case]) -> Section:
    """Tables. There are no targets."""
    overheads, plans = [], []
    for name, case in cases.items():
        local, remote = case.ours, case.engines[CLUSTER]
        if name in PLANS:
            client = f"{remote.cpu_seconds:.1f} s", megabytes(remote.peak_bytes)
            plans.append(
                (f"{case.facts['files']:,}", duration(local), megabytes(local.peak_bytes), duration(remote), *client)
            )
        else:
            overheads.append(
                (name, duration(local), duration(remote), f"{(remote.seconds - local.seconds) * 1000:+,.0f} ms")
            )
    header = ("Files", "Local", "Its peak MB", "Cluster", "Client's CPU time", "Client's peak MB")
    return Section([table(("Workload, on S3", "Local", "Cluster", "Difference"), overheads), table(header, plans)])


def _compaction(lake: OnS3, where: str, flags: Sequence[str]) -> engines.Contender:
    """Purges the rows of a delete that is not timed."""

    def run() -> Sample:
        env = lake.s3.environment
        engines.change("delete", lake.address, lake.name, "--where", where, env=env)
        sample, output = engines.timed(binary(), "compact", lake.address, lake.name, "--json", *flags, env=env)
        return replace(sample, rows=json.loads(output)["rows_purged"])

    return engines.from_start(lake, run)
