"""These tests share one DuckDB per backend, since loading its extensions costs as much as the usual test."""

from collections.abc import Iterator
from pathlib import Path

import duckdb
import pytest

from harness import Connection, Lake, connect, fresh_lake

_shared: dict[str, Connection] = {}


def _connection(backend: str) -> Connection:
    try:
        return _shared[backend].cursor().execute("SET GLOBAL TimeZone = 'UTC'")
    except (KeyError, duckdb.FatalException):
        _shared[backend] = connect("ducklake", f"{backend}_scanner")
        return _shared[backend].cursor()


@pytest.fixture
def lake(catalog_backend: str, tmp_path: Path) -> Iterator[Lake]:
    with _connection(catalog_backend) as con, fresh_lake(catalog_backend, tmp_path, con) as fresh:
        fresh.attach()
        yield fresh
