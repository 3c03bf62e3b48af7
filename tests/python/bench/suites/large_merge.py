"""The memory of a merge whose input is ten times the table: at scale 1, 60 million rows that decode to 10 GB."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace

import pyarrow.parquet as pq

from harness import binary

from .. import engines
from ..race import Bench
from ..report import MEGABYTE, Section, Target, duration, megabytes, table
from ..results import OURS, Case, Sample
from .changes import KEY


def measure(bench: Bench) -> Iterator[Case]:
    """Runs the case. TMPDIR needs room for the decoded input."""
    lake, rows = bench.lineitem.ducklake("flat"), bench.large_lineitem.source()

    def merge() -> Sample:
        sample, output = engines.timed(
            binary(), "merge", lake.address, lake.name, "--from", rows, "--on", KEY, "--json"
        )
        report = json.loads(output)
        return replace(sample, rows=report["rows_updated"] + report["rows_inserted"] + report["input_unchanged"])

    yield bench.race("ten times the table", pq.read_metadata(rows).num_rows, {OURS: engines.from_start(lake, merge)})


def report(cases: Mapping[str, Case]) -> Section:
    """Tables and verdicts."""
    [(name, case)] = cases.items()
    peak = case.ours.peak_bytes
    figures = table(
        ("Input", "Rows", OURS, "Peak MB"), [(name, f"{case.rows:,}", duration(case.ours), megabytes(peak))]
    )
    return Section([figures], [Target("A large merge under 1 GB", f"{megabytes(peak)} MB", peak < 1000 * MEGABYTE)])
