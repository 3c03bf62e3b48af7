"""How each maintenance command grows with the number of files, on both formats."""

import json
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping

from harness import binary, lakecull

from .. import engines
from ..race import Bench
from ..report import Section, at_most, duration, megabytes, table, times
from ..results import OURS, Case, Sample, Summary
from ..tables import Events
from ..tables.disposable import Disposable
from ..tables.events import ROWS_PER_FILE

FORMATS = {"ducklake": "DuckLake", "iceberg": "Iceberg"}
BASE = "lakecull on the base number"
LINEAR = 12


def measure(bench: Bench) -> Iterator[Case]:
    """Runs the commands in their usual order, at the two sizes in turn."""
    sizes = {BASE: bench.files, OURS: 10 * bench.files}
    for format, label in FORMATS.items():
        lakes = {size: Events(bench.data, files).for_maintenance(format) for size, files in sizes.items()}
        if bench.builds_only:
            continue
        samples: dict[str, dict[str, list[Sample]]] = defaultdict(lambda: defaultdict(list))
        start = time.monotonic()
        for _ in range(bench.runs):
            for size, lake in lakes.items():
                for command, sample in _maintain(lake, sizes[size]):
                    samples[command][size].append(sample)
            if time.monotonic() - start > bench.patience * len(samples) * len(sizes):
                break
        for command, runs in samples.items():
            summaries = {size: Summary.of(runs[size]) for size in sizes}
            yield Case(f"{label} `{command}`", 0, summaries, {"files": bench.files})


def report(cases: Mapping[str, Case]) -> Section:
    """Tables and verdicts."""
    files = next(iter(cases.values())).facts["files"]
    growth = {name: case.speedup(OURS, BASE) for name, case in cases.items()}
    memory = {name: case.ours.peak_bytes / case.engines[BASE].peak_bytes for name, case in cases.items()}
    rows = []
    for name, case in cases.items():
        both = (case.engines[BASE], case.ours)
        peaks = " / ".join(megabytes(summary.peak_bytes) for summary in both)
        rows.append((name, *map(duration, both), times(growth[name]), peaks))
    header = ("Command", f"{files:,} files", f"{10 * files:,} files", "Growth", "Peak MB")
    targets = [
        at_most(f"Ten times the files in at most {LINEAR}× the time", LINEAR, growth),
        at_most(f"Ten times the files in at most {LINEAR}× the memory", LINEAR, memory),
    ]
    return Section([table(header, rows)], targets)


def _maintain(lake: Disposable, files: int) -> Iterator[tuple[str, Sample]]:
    """`repair` finds nothing to mend. `compact` merges every file, so that the other two have all of them to remove."""
    lake.restore()
    at_once = ["--older-than", "0s"]
    for command, arguments in {
        "repair": [lake.name],
        "compact": [lake.name],
        "expire": at_once,
        "cleanup": at_once,
    }.items():
        if command == "repair" and lake.format != "ducklake":
            continue
        sample, output = engines.timed(binary(), command, lake.address, *arguments, "--json")
        yield command, sample
    removed, rows = json.loads(output)["files_removed"], int(lakecull("scan", lake.address, lake.name, "--count").text)
    if removed < files or rows != files * ROWS_PER_FILE:
        raise RuntimeError(f"of {files:,} files, {removed:,} were removed and {rows:,} rows are left")
