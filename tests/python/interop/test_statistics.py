"""Catalog statistics that seem to prove that no row matches, or that every row does, and do not.

Where a test asserts what DuckDB recorded, that is to show that the trap is really there.
"""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness import Model, literal


@pytest.fixture
def files(lake):
    """Makes a table `t (id, v)` with one file for each list of values."""

    def make(kind, *lists):
        lake.sql("CALL lake.set_option('data_inlining_row_limit', 0)", f"CREATE TABLE t (id INTEGER, v {kind})")
        for index, values in enumerate(lists):
            lake.sql(f"INSERT INTO t SELECT {index}, unnest([{values}]::{kind}[])")
        return Model(lake)

    return make


def recorded(lake, fields):
    return lake.catalog(f"SELECT {fields} FROM ducklake_file_column_stats WHERE column_id = 2 ORDER BY data_file_id")


def in_row_groups(lake, kind, value):
    lake.sql("CALL lake.set_option('parquet_row_group_size', 2048)", f"CREATE TABLE t (id INTEGER, v {kind})")
    lake.sql(f"INSERT INTO t SELECT n, {value} FROM range(6144) r(n)")
    [(path, _)] = lake.live_files()
    assert pq.ParquetFile(path).num_row_groups == 3
    return Model(lake)


def import_values(lake, kind, values, **writer):
    pq.write_table(pa.table({"id": range(len(values)), "v": values}), lake.folder / "foreign.parquet", **writer)
    lake.sql(f"CREATE TABLE t (id BIGINT, v {kind})")
    lake.sql(f"CALL ducklake_add_data_files('lake', 't', {literal(lake.folder / 'foreign.parquet')})")
    return Model(lake)


def test_sound_statistics_settle_files_unread(lake, files):
    model = files("INTEGER", "1, 5", "6, 9", "10, 20")
    for path, _ in lake.live_files():
        path.write_bytes(bytes(path.stat().st_size))
    report = model.delete("v < 10")
    assert (report["files_dropped"], report["files_skipped"], report["bytes_read"]) == (2, 1, 0)


def test_a_nan_before_the_last_row_group_is_not_recorded(lake):
    model = in_row_groups(lake, "DOUBLE", "CASE WHEN n = 5 THEN 'nan'::DOUBLE ELSE n % 10 END")
    assert not recorded(lake, "contains_nan")[0][0]
    model.cull("v < 100", "v > 100", "v = 'nan'::DOUBLE", "NOT v BETWEEN 0 AND 9")
    assert lake.count() == 1


def test_a_nan_in_an_imported_file_lies_outside_its_bounds(lake):
    model = import_values(lake, "DOUBLE", [1.0, float("nan"), -float("nan"), 2.0], write_page_index=True)
    model.cull("v > 100", "v < 100", "v < 0", "v <> 'nan'::DOUBLE")


def test_either_zero_can_be_the_bound(files):
    files("DOUBLE", "'-0.0'", "'0.0'", "'-1', '-0.0'", "'0.0', '1'").cull(
        "v >= 0", "v < 0", "v > '-0.0'::DOUBLE", "v <> 0", "v IN (0, 5)", "v <= '-0.0'::DOUBLE"
    )


def test_a_null_survives_every_comparison(files):
    files("INTEGER", "5, NULL", "5", "NULL").cull(
        "v = 5", "v <> 4", "NOT v = 4", "v NOT IN (1, 2)", "v NOT BETWEEN 7 AND 9", "v = 5 OR v <> 5", "v IS NOT NULL"
    )


@pytest.mark.parametrize(("kind", "value"), [("INTERVAL", "'1 day'"), ("TIMETZ", "'05:00:00+00'")])
def test_counts_of_zero_mean_nothing(lake, files, kind, value):
    model = files(kind, f"{value}, NULL")
    assert recorded(lake, "value_count, null_count") == [(0, 0)]
    model.cull("v IS NOT NULL", "v IS NULL", f"v = {value}::{kind}")


@pytest.mark.parametrize("lost", ["null_count", "value_count, null_count", "min_value", "max_value"])
def test_a_missing_statistic_is_unknown(lake, files, lost):
    model = files("INTEGER", "3, NULL, 7")
    lake.catalog(f"UPDATE ducklake_file_column_stats SET {lost.replace(',', ' = NULL,')} = NULL")
    model.cull("v BETWEEN 3 AND 7", "v IS NULL", "v < 5", "v > 5")


def test_a_row_group_of_nulls_does_not_make_the_file_null(lake):
    in_row_groups(lake, "INTEGER", "CASE WHEN n NOT BETWEEN 2048 AND 4095 THEN n END").cull(
        "v IS NULL", "v = 7", "v > 6000", "v >= 0"
    )


def test_the_empty_string_and_the_word_null_are_real_bounds(files):
    files("VARCHAR", "''", "'NULL'", "'', 'NULL'", "NULL").cull("v = 'NULL'", "v = ''", "v IS NULL", "v > ''")


def test_a_truncated_bound_is_no_value_of_the_file(lake, files):
    model = files("VARCHAR", "repeat('k', 300)", "repeat('森', 100)", "'a' || chr(0) || 'b'")
    assert recorded(lake, "length(min_value)")[0] == (256,)
    model.cull(f"v = '{'k' * 300}'", f"v = '{'k' * 256}'", f"v <= '{'k' * 256}'", "v LIKE '森%'", "v > 'a'", "v = 'a'")


def test_a_missing_row_of_statistics_is_unknown(lake, files):
    model = files("INTEGER", "3, NULL, 7")
    lake.catalog("DELETE FROM ducklake_file_column_stats WHERE column_id = 2")
    model.cull("v = 3", "v IS NULL", "v IS NOT NULL")


def test_a_column_added_later_holds_its_default_not_null(files):
    model = files("INTEGER", "1, 2")
    model.both("ALTER TABLE {t} ADD COLUMN w INTEGER DEFAULT 3")
    model.cull("w = 3 AND v = 1", "w IS NULL", "w <> 3")


def test_bounds_keep_the_text_of_the_old_type(lake, files):
    model = files("FLOAT", "0.1, 0.1")
    model.both("ALTER TABLE {t} ALTER COLUMN v TYPE DOUBLE")
    assert recorded(lake, "max_value") == [("0.1",)]
    model.cull("v > 0.1", "v = 0.1", "v <= 0.1")


def test_a_merge_after_widening_is_dated_before_it(lake, files):
    model = files("FLOAT", "0.1", "0.1")
    model.both("ALTER TABLE {t} ALTER COLUMN v TYPE DOUBLE", "INSERT INTO {t} VALUES (2, 0.1), (3, 0.3)")
    model.both("INSERT INTO {t} VALUES (4, 0.1)")
    lake.maintain("merge")
    model.cull("v = 0.1", "v > 0.1", "v <= 0.3", "v < 0.1000000001")


def test_a_float_file_imported_into_a_double_column(lake):
    import_values(lake, "DOUBLE", pa.array([0.1, 0.1], pa.float32())).cull("v > 0.1", "v = 0.1", "v <= 0.1")


def test_imported_row_groups_are_combined_as_text(lake):
    days = pa.array([19724, 3672000, -735000, 0], pa.date32())
    model = import_values(lake, "DATE", days, row_group_size=1)
    assert recorded(lake, "max_value") == [("2024-01-02",)]
    model.cull("v > DATE '2030-01-01'", "v <= DATE '2024-01-02'", "v < DATE '0001-01-01'")


def test_imported_blob_bounds_are_escaped_not_hex(lake):
    import_values(lake, "BLOB", [b"00", b"AB"]).cull(
        "v = 'AB'::BLOB", r"v = '\xAB'::BLOB", r"v < '\xAC'::BLOB", "v > 'A'::BLOB"
    )


@pytest.mark.parametrize(
    ("kind", "lists"),
    [
        ("INTEGER[]", ["[], []", "[NULL]", "[1], NULL", "[1, 2], []"]),
        ("MAP(INTEGER, INTEGER)", ["MAP {}", "MAP {1: NULL}, NULL"]),
        ("STRUCT(a INTEGER)", ["{'a': NULL}", "{'a': NULL}, NULL", "{'a': 1}, NULL"]),
    ],
)
def test_the_nulls_of_a_leaf_are_not_those_of_its_parent(files, kind, lists):
    files(kind, *lists).cull("v IS NULL", "v IS NOT NULL")


def test_statistics_include_deleted_rows(files):
    model = files("INTEGER", "1, 2, 3, NULL", "7, 8, 9")
    model.both("DELETE FROM {t} WHERE v IN (1, 9) OR v IS NULL")
    assert model.delete("v = 1 OR v IS NULL")["snapshot"] is None
    assert model.cull("v > 6")["rows_deleted"] == 2
    assert model.cull("v > 1")["files_dropped"] == 1


def test_the_tables_own_bounds_prove_nothing(lake):
    lake.sql(
        "CREATE TABLE t AS SELECT n AS id, n AS v FROM range(20) r(n)", "INSERT INTO t VALUES (20, 500), (21, NULL)"
    )
    model = Model(lake)
    lake.catalog("UPDATE ducklake_table_column_stats SET min_value = '5', max_value = '6', contains_null = false")
    model.cull("v > 10", "v BETWEEN 5 AND 6", "v IS NULL")


def test_a_partition_value_from_another_zone_proves_nothing(lake):
    lake.sql("CREATE TABLE t (id INTEGER, v TIMESTAMPTZ)", "ALTER TABLE t SET PARTITIONED BY (year(v))")
    lake.sql("SET TimeZone = 'Asia/Kolkata'", "INSERT INTO t SELECT n, '2024-12-31 20:00:00+00' FROM range(11) r(n)")
    lake.sql("SET TimeZone = 'UTC'")
    lake.catalog("DELETE FROM ducklake_file_column_stats")
    assert lake.catalog("SELECT partition_value FROM ducklake_file_partition_value") == [("2025",)]
    Model(lake).cull("v < '2025-01-01'", "v >= '2025-01-01'")


def test_a_bucket_rules_out_files_that_bounds_cannot(lake):
    lake.sql(
        "CREATE TABLE t (id INTEGER)",
        "ALTER TABLE t SET PARTITIONED BY (bucket(4, id))",
        "INSERT INTO t FROM range(200)",
    )
    assert Model(lake).cull("id = 100", "id <> 100", "id IN (1, 2, 3)")["files_skipped"] == 3
