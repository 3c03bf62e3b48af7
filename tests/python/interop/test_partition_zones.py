"""Replacing partitions that DuckDB worked out in its own time zone."""

import pytest

ROWS = "(1, '2024-03-01 10:00'), (2, '2024-03-01 22:00'), (3, '2024-03-02 10:00'), (4, '2024-02-29 22:00')"


@pytest.fixture
def first_of_march(lake):
    """The rows of 1 March from a table of New York's days."""
    lake.sql("SET TimeZone = 'America/New_York'", "CALL lake.set_option('data_inlining_row_limit', 0)")
    lake.sql("CREATE TABLE t (id INTEGER, ts TIMESTAMPTZ)")
    lake.sql("ALTER TABLE t SET PARTITIONED BY (year(ts), month(ts), day(ts))", f"INSERT INTO t VALUES {ROWS}")
    return lake.parquet("SELECT id + 10 AS id, ts FROM t WHERE id < 3")


@pytest.mark.backends("sqlite", "postgres", "mysql")
def test_only_the_writers_zone_is_accepted(lake, first_of_march):
    replace = ["overwrite", "t", "--partitions", "--from", first_of_march]
    assert "--time-zone" in lake.refuses(*replace)
    lake.refuses(*replace, "--time-zone", "Asia/Tokyo")
    lake.change(*replace, "--time-zone", "America/New_York")
    assert lake.sql("SELECT id FROM t ORDER BY id") == [(3,), (4,), (11,), (12,)]


def test_no_zone_fits_a_table_that_was_written_in_two(lake, first_of_march):
    lake.sql("SET TimeZone = 'UTC'", "INSERT INTO t VALUES (5, '2024-03-02 01:00')")
    for zone in ("UTC", "America/New_York"):
        assert "--where" in lake.refuses(
            "overwrite", "t", "--partitions", "--from", first_of_march, "--time-zone", zone
        )
