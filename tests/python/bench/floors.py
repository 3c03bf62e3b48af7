"""The floor of each kind of operation: what parquet-rs takes to decode and encode its data, with no table around it."""

import json
import os
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate
from pathlib import Path

import pyarrow.parquet as pq

from harness import connect, literal

from .engines import Contender, timed
from .results import Sample
from .tables import Fixture
from .tables.formats import CORES
from .workloads import columns_of

Step = Sequence[object]
"""The arguments of one run of lakecull-exec's `floor` example."""

EVERY_COLUMN, ENCODE = "*", "--encode"


def of_delete(table: Fixture, columns: str) -> Contender:
    """Decoding the predicate's columns in full."""
    return _floor(lambda: [(columns, *table.parquet_files())])


def of_update(table: Fixture, where: str) -> Contender:
    """That of a delete, then decoding the row groups that hold a match."""
    return _floor(lambda: [(columns_of(where), *table.parquet_files()), (EVERY_COLUMN, *_touched(table, where))])


def of_merge(table: Fixture, key: str, source: Path) -> Contender:
    """Decoding the table's key columns in full, then decoding the input and encoding it again."""
    return _floor(lambda: [(columns_of(key), *table.parquet_files()), (ENCODE, EVERY_COLUMN, source)])


def of_compaction(table: Fixture) -> Contender:
    """Decoding every file and encoding it again."""
    return _floor(lambda: [(ENCODE, EVERY_COLUMN, *table.parquet_files())])


def of_erasure(table: Fixture, where: str) -> Contender:
    """That of a delete, then decoding the row groups that hold a match and encoding them again."""
    search = (columns_of(where), *table.parquet_files())
    return _floor(lambda: [search, (ENCODE, EVERY_COLUMN, *_touched(table, where))])


def _floor(plan: Callable[[], list[Step]]) -> Contender:
    """The sum of some steps. The program times itself."""
    steps = cache(plan)

    def run() -> Sample:
        program = os.environ.get("LAKECULL_FLOOR")
        if not program:
            raise RuntimeError("set LAKECULL_FLOOR to lakecull-exec's `floor` example, or use `cargo xtask bench`")
        return Sample(sum(json.loads(timed(program, *step)[1])["seconds"] for step in steps()))

    return run


def _touched(table: Fixture, where: str) -> list[str]:
    """The row groups that hold a match, as `FILE#GROUP,GROUP`."""
    files = f"read_parquet([{', '.join(map(literal, table.parquet_files()))}], hive_partitioning = false)"
    with connect(threads=CORES) as con:
        query = f"SELECT filename, list(file_row_number) FROM {files} WHERE {where} GROUP BY 1 ORDER BY 1"
        matches = con.execute(query).fetchall()
    touched = []
    for path, positions in matches:
        footer = pq.read_metadata(path)
        ends = list(accumulate(footer.row_group(n).num_rows for n in range(footer.num_row_groups)))
        groups = sorted({bisect_right(ends, position) for position in positions})
        touched.append(f"{path}#{','.join(map(str, groups))}")
    return touched
