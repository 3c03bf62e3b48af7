"""A thousand small merges with regular maintenance, after which a table should be as good as new."""

import json
import random
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet as pq

from harness import binary, lakecull

from .. import engines
from ..race import Bench
from ..report import Section, at_most, duration, megabytes, table
from ..results import OURS, Case, Sample, Summary
from .maintenance import FORMATS

ROWS, MERGES, KEYS = 1_000_000, 1000, 100
MAINTENANCES = 10
MERGES_COMPARED = 9
"""A single run is too noisy, so the first merge and the last are each the median of this many."""

FIRST = "at first"
TABLE = "main.accounts"
HIGH = 500_000


def measure(bench: Bench) -> Iterator[Case]:
    """Runs the soak on each format."""
    if bench.builds_only:
        return
    rows, merges = max(KEYS, int(ROWS * bench.scale)), max(MAINTENANCES, int(MERGES * bench.scale))
    for format, label in FORMATS.items():
        with TemporaryDirectory(dir=bench.data) as scratch:
            folder, chance = Path(scratch), random.Random(1)
            balances = [chance.randrange(2 * HIGH) for _ in range(rows)]
            untouched, soaked = (_create(folder / name, format, balances) for name in ("untouched", "soaked"))
            samples = list(_soak(soaked, folder / "changes.parquet", balances, merges, chance))
            _confirm(soaked, balances)
            _create(folder / "fresh", format, balances)
            ends = {FIRST: Summary.of(samples[:MERGES_COMPARED]), OURS: Summary.of(samples[-MERGES_COMPARED:])}
            facts = {"merges": merges, "bytes": _size(folder / "soaked"), "fresh bytes": _size(folder / "fresh")}
            yield Case(f"{label} merge", rows, ends, facts)
            yield bench.race(f"{label} scan", 0, {FIRST: partial(_scan, untouched), OURS: partial(_scan, soaked)})


def report(cases: Mapping[str, Case]) -> Section:
    """Tables and verdicts."""
    rows, storage, scans, merges = [], {}, {}, {}
    for label in FORMATS.values():
        merge, scan = cases[f"{label} merge"], cases[f"{label} scan"]
        fresh, size = merge.facts["fresh bytes"], merge.facts["bytes"]
        storage[label], scans[label], merges[label] = (
            size / fresh,
            scan.speedup(OURS, FIRST),
            merge.speedup(OURS, FIRST),
        )
        summaries = (scan.engines[FIRST], scan.ours, merge.engines[FIRST], merge.ours)
        rows.append((label, megabytes(fresh), megabytes(size), *map(duration, summaries)))
    header = ("Format", "Fresh copy, MB", "After, MB", "Scan at first", "Scan after", "First merge", "Last merge")
    targets = [
        at_most("Storage within 1.2× that of a fresh copy", 1.2, storage),
        at_most("A scan within 1.2× its first cost", 1.2, scans),
        at_most("The last merge within 1.5× the first", 1.5, merges),
    ]
    return Section([table(header, rows)], targets)


def _soak(address: str, changes: Path, balances: list[int], merges: int, chance: random.Random) -> Iterator[Sample]:
    for done in range(1, merges + 1):
        ids = chance.sample(range(len(balances)), KEYS)
        for key in ids:
            balances[key] = (balances[key] + chance.randrange(1, HIGH)) % (2 * HIGH)
        pq.write_table(_accounts(ids, balances), changes)
        sample, output = engines.timed(binary(), "merge", address, TABLE, "--from", changes, "--on", "id", "--json")
        if json.loads(output)["rows_updated"] != KEYS:
            raise RuntimeError(f"merge {done} reported {output}")
        yield sample
        if done % (merges // MAINTENANCES) == 0 or done == merges:
            lakecull("compact", address, TABLE)
            lakecull("expire", address, "--older-than", "0s")
            lakecull("cleanup", address, "--older-than", "0s")


def _accounts(ids: list[int], balances: list[int]) -> pa.Table:
    owners = [f"owner-{key * 2654435761 % 2**32:08x}" for key in ids]
    return pa.table({"id": ids, "owner": owners, "balance": [balances[key] for key in ids]})


def _create(folder: Path, format: str, balances: list[int]) -> str:
    folder.mkdir()
    address, rows = f"{format}:sqlite:{folder}/catalog.sqlite", folder.with_suffix(".parquet")
    pq.write_table(_accounts(list(range(len(balances))), balances), rows)
    lakecull("append", address, TABLE, "--from", rows, "--create")
    return address


def _confirm(address: str, balances: list[int]) -> None:
    rows = pa.ipc.open_stream(lakecull("scan", address, TABLE, "--format", "arrow").stdout).read_all()
    if rows.sort_by("id")["balance"].to_pylist() != balances:
        raise RuntimeError(f"after the soak, {address} holds other rows than were merged")


def _scan(address: str) -> Sample:
    condition = f"balance > {HIGH} AND owner LIKE '%a%'"
    return engines.timed(binary(), "scan", address, TABLE, "--count", "--where", condition)[0]


def _size(folder: Path) -> int:
    """With the catalog and all metadata."""
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
