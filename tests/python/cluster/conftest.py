"""Lakes that share one DuckDB, since loading its extensions takes longer than most of these tests."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import Connection, Lake, connect, fresh_lake


@pytest.fixture(scope="module")
def duck() -> Iterator[Connection]:
    with connect("ducklake", "sqlite_scanner", "httpfs") as con:
        yield con


@pytest.fixture
def unattached_lake(duck: Connection, tmp_path: Path) -> Iterator[Lake]:
    """Its connection is its own, so that no setting reaches the next test."""
    with duck.cursor() as con, fresh_lake("sqlite", tmp_path, con) as fresh:
        yield fresh


@pytest.fixture
def lake(unattached_lake: Lake) -> Lake:
    unattached_lake.attach()
    return unattached_lake
