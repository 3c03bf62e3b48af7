"""The settings of a run, and the loop that takes contenders in turn."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from .engines import Contender
from .results import DUCKDB, FLOOR, OURS, REWRITERS, Case, Results, Sample, Summary
from .tables import Lineitem

FAR_BEHIND = 3
"""delta-rs or pyiceberg is not run again on a case once it has taken this many times as long as lakecull."""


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
    limit: float = 10
    """The seconds after which a statement of delta-rs or pyiceberg is cut off."""
    alone: bool = False
    """Whether the peers and the floor are left out."""
    only: list[str] | None = None
    """The names of the cases to run, if not all."""
    earlier: Results = field(default_factory=dict)
    """The suites that this same run has measured."""

    @property
    def builds_only(self) -> bool:
        """Whether a suite is to build its tables, and measure nothing."""
        return self.only == []

    @property
    def lineitem(self) -> Lineitem:
        """At the base scale."""
        return Lineitem(self.data, self.scale)

    @property
    def large_lineitem(self) -> Lineitem:
        """At ten times the base scale."""
        return Lineitem(self.data, self.scale * 10)

    def race(self, name: str, rows: int, contenders: Mapping[str, Contender]) -> Case:
        """Runs the contenders in turn, round after round, and fails unless every run deletes exactly `rows`.
        A case that was not asked for comes back with no engines."""
        if self.only is not None and name not in self.only:
            return Case(name, rows, {})
        left_out = (DUCKDB, *REWRITERS, FLOOR) if self.alone else ()
        samples: dict[str, list[Sample]] = {engine: [] for engine in contenders if engine not in left_out}
        spent = dict.fromkeys(samples, 0.0)
        for _ in range(self.runs):
            for engine, runs in samples.items():
                if not runs or (spent[engine] < self.patience and not _is_settled(engine, samples)):
                    start = time.monotonic()
                    runs.append(checked(contenders[engine](), rows, f"{engine} on {name}"))
                    spent[engine] += time.monotonic() - start
        return Case(name, rows, {engine: Summary.of(runs) for engine, runs in samples.items()})


def _is_settled(engine: str, samples: Mapping[str, list[Sample]]) -> bool:
    """Whether another run could not change a verdict."""
    last = samples[engine][-1]
    if engine == FLOOR:
        return sum(sample.seconds for sample in samples[FLOOR]) > 1
    return engine in REWRITERS and (bool(last.unfinished) or last.seconds > FAR_BEHIND * samples[OURS][-1].seconds)


def on_its_own_rows(contender: Contender, rows: int, what: str) -> Contender:
    """Lets a run on another table take turns in a race, so that the machine's drift hits both alike."""
    return lambda: replace(checked(contender(), rows, what), rows=None)


def checked(sample: Sample, rows: int, what: str) -> Sample:
    """Fails if a run that deletes removed another number of rows."""
    if sample.rows not in (None, rows):
        raise RuntimeError(f"{what} deleted {sample.rows:,} rows, not {rows:,}")
    return sample
