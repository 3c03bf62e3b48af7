"""The settings of a run, and the loop that takes contenders in turn."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from .engines import Contender
from .results import Case, Sample, Summary
from .tables import Lineitem


@dataclass(frozen=True)
class Bench:
    """What a suite is given."""

    data: Path
    scale: float
    files: int
    backends: list[str]
    runs: int
    patience: float
    """The seconds after which a contender is not started again on a case."""
    baseline: Path | None
    """Another lakecull binary, for the `baseline` suite."""
    notes: list[str] = field(default_factory=list)
    """What the reader of this suite's figures must also know."""

    @property
    def lineitem(self) -> Lineitem:
        """At the base scale."""
        return Lineitem(self.data, self.scale)

    @property
    def large_lineitem(self) -> Lineitem:
        """At ten times the base scale."""
        return Lineitem(self.data, self.scale * 10)

    def race(self, name: str, rows: int, contenders: Mapping[str, Contender]) -> Case:
        """Runs the contenders in turn, round after round, and fails unless every run deletes exactly `rows`."""
        samples: dict[str, list[Sample]] = {engine: [] for engine in contenders}
        spent = dict.fromkeys(contenders, 0.0)
        for _ in range(self.runs):
            for engine, contender in contenders.items():
                if not samples[engine] or spent[engine] < self.patience:
                    start = time.monotonic()
                    samples[engine].append(checked(contender(), rows, f"{engine} on {name}"))
                    spent[engine] += time.monotonic() - start
        return Case(name, rows, {engine: Summary.of(runs) for engine, runs in samples.items()})


def on_its_own_rows(contender: Contender, rows: int, what: str) -> Contender:
    """Lets a run on another table take turns in a race, so that the machine's drift hits both alike."""
    return lambda: replace(checked(contender(), rows, what), rows=None)


def checked(sample: Sample, rows: int, what: str) -> Sample:
    """Fails if a run that deletes removed another number of rows."""
    if sample.rows not in (None, rows):
        raise RuntimeError(f"{what} deleted {sample.rows:,} rows, not {rows:,}")
    return sample
