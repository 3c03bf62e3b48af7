"""Other predicates of the same kinds as the eight."""

from collections.abc import Iterator, Mapping

from ..race import Bench
from ..report import MEGABYTE, Section, Target, megabytes
from ..results import Case
from ..workloads import FLAT_HALF, OTHERS
from .workloads import compare, comparison


def measure(bench: Bench) -> Iterator[Case]:
    """Runs the cases."""
    return (compare(bench, workload) for workload in OTHERS)


def report(cases: Mapping[str, Case]) -> Section:
    """Tables and verdicts."""
    section, peak = comparison(OTHERS, cases), cases[FLAT_HALF.name].ours.peak_bytes
    section.targets.append(Target("`flat half` under 60 MB", f"{megabytes(peak)} MB", peak < 60 * MEGABYTE))
    return section
