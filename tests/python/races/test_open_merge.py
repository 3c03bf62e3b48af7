"""An overwrite that finds nothing to replace, beside a DuckDB MERGE that is about to add the same keys."""

import contextlib

import duckdb
import pytest

from harness import literal


@pytest.mark.backends("sqlite", "postgres", "mysql")
@pytest.mark.parametrize("count", [3, 50], ids=["inlined", "in a file"])
def test_no_key_is_doubled(lake, count):
    lake.sql("CREATE TABLE t AS SELECT range AS id FROM range(100)")
    if lake.backend == "sqlite":
        # In the default journal mode, an open transaction blocks every other commit.
        lake.native("PRAGMA journal_mode = WAL")
    new = lake.parquet(f"SELECT range AS id FROM range(100, {100 + count})")
    with lake.another_connection() as rival:
        rival.execute(f"BEGIN; MERGE INTO t USING {literal(new)} USING (id) WHEN NOT MATCHED THEN INSERT")
        assert lake.change("overwrite", "t", "--from", new, "--on", "id")["rows_deleted"] == 0
        with contextlib.suppress(duckdb.TransactionException):
            rival.execute("COMMIT")
    assert lake.sql("FROM t ORDER BY id") == [(n,) for n in range(100 + count)]
