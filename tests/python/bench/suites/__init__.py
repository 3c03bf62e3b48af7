"""The suites. Each measures some cases, and judges them against its targets."""

from collections.abc import Iterator, Mapping
from typing import Protocol

from ..race import Bench
from ..report import Section
from ..results import Case
from . import (
    baseline,
    changes,
    cluster,
    compaction,
    erase,
    files,
    iceberg,
    keys,
    large_merge,
    latency,
    maintenance,
    manifests,
    predicates,
    rewrite,
    rounds,
    scale,
    soak,
    sql,
    workloads,
)


class Suite(Protocol):
    """What each of these modules has."""

    def measure(self, bench: Bench) -> Iterator[Case]:
        """Runs the cases."""

    def report(self, cases: Mapping[str, Case]) -> Section:
        """Tables and verdicts."""


SUITES: dict[str, Suite] = {
    "workloads": workloads,
    "predicates": predicates,
    "scale": scale,
    "files": files,
    "keys": keys,
    "changes": changes,
    "large-merge": large_merge,
    "latency": latency,
    "rounds": rounds,
    "iceberg": iceberg,
    "rewrite": rewrite,
    "compaction": compaction,
    "erase": erase,
    "manifests": manifests,
    "soak": soak,
    "maintenance": maintenance,
    "sql": sql,
    "cluster": cluster,
    "baseline": baseline,
}

ON_REQUEST = ("sql", "cluster", "baseline")
"""The first two need a build with every feature, which takes long. The last needs a second binary."""
