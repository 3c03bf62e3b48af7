"""`scatter` on an S3 server whose every request is delayed."""

import os
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from servers import S3, Gate, Proxy, seaweed

from .. import engines
from ..engines import Contender
from ..race import Bench
from ..report import Section, Target, duration, table, times
from ..results import DUCKDB, OURS, Case, Sample
from ..tables import Fixture
from ..tables.fixture import sync
from ..tables.formats import copy_catalog
from ..workloads import SCATTER, at_scale

DELAY_SECONDS = 0.030


class SlowLink(Proxy):
    """Holds back each request."""

    def _record(self, request: bytes) -> Gate | None:
        time.sleep(DELAY_SECONDS)
        return super()._record(request[:64])


@dataclass
class OnS3:
    """A copy of a local DuckLake, with its files in a bucket."""

    local: Fixture
    s3: S3
    catalog: Path
    name: str = "lineitem"

    def __post_init__(self) -> None:
        self._root, self._filesystem = f"s3://{self.s3.bucket}/data/", self.s3.filesystem()
        for file in self.local.parquet_files():
            key = f"{self.s3.bucket}/{file.relative_to(self.local.folder)}"
            with self._filesystem.open_output_stream(key) as target:
                target.write(file.read_bytes())
        self._original = self.s3.objects(self._root)
        os.sync()

    @property
    def address(self) -> str:
        """The lake, as lakecull takes it."""
        return f"ducklake:sqlite:{self.catalog}"

    def restore(self) -> None:
        """Takes back every change."""
        for key in self._added():
            self._filesystem.delete_file(key)
        copy_catalog(self.local, self.catalog, self._root)
        sync(self.catalog)

    def bytes_added(self) -> int:
        """The size of the objects written since `restore`."""
        return sum(info.size for info in self._filesystem.get_file_info(self._added()))

    def _added(self) -> list[str]:
        return [url.removeprefix("s3://") for url in self.s3.objects(self._root) - self._original]


def measure(bench: Bench) -> Iterator[Case]:
    """Runs the case."""
    local, where = bench.lineitem.ducklake(SCATTER.layout), at_scale(SCATTER, bench.scale).where
    with seaweed() as s3, SlowLink("127.0.0.1", s3.port) as link, TemporaryDirectory(dir=bench.data) as folder:
        lake, slow = OnS3(local, s3, Path(folder) / "catalog.sqlite"), replace(s3, port=link.port)
        requests = {}

        def counted(engine: str, contender: Contender) -> Contender:
            def run() -> Sample:
                link.requests.clear()
                sample = contender()
                requests[engine] = len(link.requests)
                return sample

            return run

        contenders = {
            OURS: counted(OURS, engines.lakecull(lake, "--where", where, env=slow.environment)),
            DUCKDB: counted(DUCKDB, engines.duckdb(lake, where, slow.duckdb_secret)),
        }
        case = bench.race(SCATTER.name, bench.lineitem.count(SCATTER.layout, where), contenders)
        yield replace(case, facts=requests)


def report(cases: Mapping[str, Case]) -> Section:
    """Tables and verdicts."""
    case = cases[SCATTER.name]
    requests = f"{case.facts[OURS]:,} / {case.facts[DUCKDB]:,}"
    row = (case.name, duration(case.ours), duration(case.engines[DUCKDB]), times(case.speedup(DUCKDB)), requests)
    header = ("Workload", OURS, DUCKDB, "Gain", "Requests, lakecull / DuckDB")
    return Section([table(header, [row])], [Target("Under a second", duration(case.ours), case.ours.seconds < 1)])
