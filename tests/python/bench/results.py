"""What was measured, and the JSON file that keeps it."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

OURS, DUCKDB, DELTA, PYICEBERG, FLOOR = "lakecull", "DuckDB", "delta-rs", "pyiceberg", "floor"
REWRITERS = (DELTA, PYICEBERG)
"""The peers that rewrite data files, and so are mostly far slower."""

CUT_OFF, CRASHED = "cut off", "crashed"


@dataclass(frozen=True)
class Sample:
    """One run."""

    seconds: float
    rows: int | None = None
    """The rows deleted, by a run that deletes."""
    peak_bytes: int = 0
    bytes_read: int = 0
    bytes_written: int = 0
    cpu_seconds: float = 0
    """Of lakecull's own process."""
    unfinished: str = ""
    """`CUT_OFF` or `CRASHED`, if a peer gave no answer. It had then run for `seconds`."""


@dataclass(frozen=True)
class Summary:
    """The runs of one engine on one case: medians, but for the extremes of time and the highest peak."""

    runs: int
    seconds: float
    fastest: float
    slowest: float
    peak_bytes: int
    bytes_read: int
    bytes_written: int
    cpu_seconds: float = 0
    unfinished: str = ""

    @classmethod
    def of(cls, samples: Sequence[Sample]) -> "Summary":
        """Sums up at least one run. A run that did not finish stands for them all."""
        if last := next((sample for sample in samples if sample.unfinished), None):
            return cls(1, last.seconds, last.seconds, last.seconds, 0, 0, 0, unfinished=last.unfinished)
        times = [round(sample.seconds, 5) for sample in samples]
        read = statistics.median_low(sample.bytes_read for sample in samples)
        written = statistics.median_low(sample.bytes_written for sample in samples)
        peak = max(sample.peak_bytes for sample in samples)
        cpu = round(statistics.median(sample.cpu_seconds for sample in samples), 4)
        return cls(len(samples), round(statistics.median(times), 5), min(times), max(times), peak, read, written, cpu)


@dataclass
class Case:
    """One job, as each engine did it."""

    name: str
    rows: int
    engines: dict[str, Summary]
    facts: dict[str, int] = field(default_factory=dict)
    """Counts that only this case's suite understands."""

    @property
    def ours(self) -> Summary:
        """How lakecull did."""
        return self.engines[OURS]

    def speedup(self, peer: str, ours: str = OURS) -> float:
        """A peer's time over ours."""
        return self.engines[peer].seconds / self.engines[ours].seconds


@dataclass
class Measured:
    """One suite's cases by name."""

    conditions: str
    """The machine and the versions."""
    date: str
    cases: dict[str, Case] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


Results = dict[str, Measured]
"""By the suite's name."""


def load(path: Path) -> Results:
    """The results in a file, if there is one."""
    results = {}
    for name, suite in (json.loads(path.read_text()) if path.exists() else {}).items():
        results[name] = Measured(suite["conditions"], suite.get("date", "an unknown day"), notes=suite["notes"])
        for key, case in suite["cases"].items():
            engines = {engine: Summary(**summary) for engine, summary in case["engines"].items()}
            results[name].cases[key] = Case(**case | {"engines": engines})
    return results


def save(path: Path, results: Results) -> None:
    """Replaces the file."""
    path.write_text(json.dumps({name: asdict(suite) for name, suite in results.items()}, indent=1) + "\n")
