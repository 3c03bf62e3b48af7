"""Lakes of formats 0.4 and 1.1, and lakes that DuckDB 1.5.0 migrated.

DuckDB 1.5.5 opens only format 1.0. So it writes a lake, the catalog takes another format's shape while lakecull works,
and DuckDB judges the result once the shape is taken back.
"""

from contextlib import contextmanager

import pytest

from harness import Model, assert_sound

ADDED_IN_1_1 = [
    ("schema", "parent_schema_id", "BIGINT"),
    ("data_file", "row_group_count", "BIGINT"),
    ("delete_file", "row_group_count", "BIGINT"),
    *(
        (table, f"{end}_is_exact", "BOOLEAN")
        for table in ("file_column_stats", "table_column_stats")
        for end in ("min", "max")
    ),
]
SYSTEM_COLUMNS = ("row_id", "begin_snapshot", "end_snapshot")


@contextmanager
def shaped_as(lake, version):
    is_new = version == "1.1"
    added = ADDED_IN_1_1 if is_new else []
    inlined = lake.catalog("SELECT table_name FROM ducklake_inlined_data_tables") if is_new else []
    renamed = [(table, name) for (table,) in inlined for name in SYSTEM_COLUMNS]
    lake.native(
        *(f"ALTER TABLE ducklake_{table} ADD {column} {kind}" for table, column, kind in added),
        *(f"ALTER TABLE {table} RENAME COLUMN {name} TO _ducklake_{name}" for table, name in renamed),
        f"UPDATE ducklake_metadata SET value = '{version}' WHERE value = '1.0'",
    )
    yield
    assert lake.catalog("SELECT value FROM ducklake_metadata WHERE key = 'version'") == [(version,)]
    lake.native(
        *(f"ALTER TABLE ducklake_{table} DROP COLUMN {column}" for table, column, _ in added),
        *(f"ALTER TABLE {table} RENAME COLUMN _ducklake_{name} TO {name}" for table, name in renamed),
        f"UPDATE ducklake_metadata SET value = '1.0' WHERE value = '{version}'",
    )


def csv(lake, text):
    (lake.folder / "new.csv").write_text(text)
    return lake.folder / "new.csv"


@pytest.mark.backends("sqlite", "postgres")
@pytest.mark.parametrize("version", ["0.4", "1.1"])
def test_every_change_works_and_leaves_the_version_alone(lake, version):
    lake.sql("CREATE TABLE t AS SELECT range AS id FROM range(100)", "INSERT INTO t VALUES (1), (200)")
    lake.sql("DELETE FROM t WHERE id = 99")
    with shaped_as(lake, version):
        assert lake.change("delete", "t", "--where", "id < 50")["rows_deleted"] == 51
        mistake = lake.change("delete", "t", "--where", "id IN (60, 200)")
        lake.change("undo", "t", "--snapshot", mistake["snapshot"])
        lake.change("append", "t", "--from", csv(lake, "id\n300\n"))
        lake.change("overwrite", "t", "--on", "id", "--from", csv(lake, "id\n50\n400\n"))
        lake.change("append", "other.u", "--create", "--from", csv(lake, "id\n5\n"))
    assert lake.sql("FROM t ORDER BY id") == [(n,) for n in [*range(50, 99), 200, 300, 400]]
    assert lake.sql("FROM other.u") == [(5,)]
    assert_sound(lake)


def test_a_user_column_named_as_a_system_column_of_1_0(lake):
    lake.sql("CREATE TABLE t (a BIGINT, b BIGINT)", "INSERT INTO t VALUES (1, NULL), (0, 5)")
    with shaped_as(lake, "1.1"):
        for old, new in (("a", "row_id"), ("b", "end_snapshot")):
            lake.native(
                f"ALTER TABLE ducklake_inlined_data_1_1 RENAME COLUMN {old} TO {new}",
                f"UPDATE ducklake_column SET column_name = '{new}' WHERE column_name = '{old}'",
            )
        assert lake.change("delete", "t", "--where", "row_id = 0")["rows_deleted"] == 1
        assert lake.scan().to_pylist() == [{"row_id": 1, "end_snapshot": None}]
        assert "reserves" in lake.refuses("append", "u", "--create", "--from", csv(lake, "_DuckLake_x\n1\n"))
        lake.native(
            "ALTER TABLE ducklake_inlined_data_1_1 RENAME COLUMN row_id TO a",
            "ALTER TABLE ducklake_inlined_data_1_1 RENAME COLUMN end_snapshot TO b",
        )


def test_a_nested_schema_is_found_by_its_whole_name(lake):
    lake.sql("CREATE SCHEMA sales", "CREATE SCHEMA europe", "CREATE TABLE europe.t AS FROM range(100)")
    one_row = csv(lake, "id\n1\n")
    with shaped_as(lake, "1.1"):
        lake.native("UPDATE ducklake_schema SET parent_schema_id = 1 WHERE schema_name = 'europe'")
        for name in ("europe.t", '"sales.europe".t', "sales.t", "t"):
            assert "sales.europe.t" in lake.refuses("delete", name, "--all")
        assert "does not exist" in lake.refuses("append", "lake.main.u", "--create", "--from", one_row)
        assert lake.change("delete", "Sales.EUROPE.t", "--where", "range < 40")["rows_deleted"] == 40
        lake.change("append", "sales.europe.u", "--create", "--from", one_row)
        assert ('created_table:"sales"."europe"."u"',) in lake.catalog(
            "SELECT changes_made FROM ducklake_snapshot_changes"
        )
        lake.native("UPDATE ducklake_schema SET parent_schema_id = 2 WHERE schema_name = 'sales'")
        assert "circle" in lake.refuses("delete", "sales.europe.t", "--all")
    assert (lake.count("europe.t"), lake.sql("FROM europe.u")) == (60, [(1,)])


def test_epoch_transforms_count_whole_units_since_1970_in_utc(lake):
    units = ("year", "month", "day", "hour")
    lake.sql("CREATE TABLE t (ts TIMESTAMPTZ)")
    lake.sql(f"ALTER TABLE t SET PARTITIONED BY ({', '.join(f'{unit}(ts)' for unit in units)})")
    with shaped_as(lake, "1.1"):
        lake.native("UPDATE ducklake_partition_column SET transform = 'epoch_' || transform")
        rows = csv(lake, "ts\n1969-12-31 23:59:59+00\n1971-02-03 04:00:00+00\n")
        lake.change("append", "t", "--from", rows, "--time-zone", "Asia/Kolkata")
        expected = [["-1", "-1", "-1", "-1"], ["1", "13", "398", "9556"]]
        values = "list(partition_value ORDER BY partition_key_index)"
        recorded = lake.catalog(f"SELECT {values} FROM ducklake_file_partition_value GROUP BY data_file_id")
        assert sorted(row[0] for row in recorded) == expected
        assert sorted(list(path.parts[-5:-1]) for path in lake.files()) == [
            [f"epoch_{unit}={value}" for unit, value in zip(units, file, strict=True)] for file in expected
        ]
        same_hour = csv(lake, "ts\n1971-02-03 04:30:00+00\n")
        assert lake.change("overwrite", "t", "--partitions", "--from", same_hour)["rows_deleted"] == 1
        assert lake.scan().num_rows == 2
        # DuckDB 1.5.5 cannot even detach a lake with these transforms.
        lake.native("UPDATE ducklake_partition_column SET transform = replace(transform, 'epoch_', '')")


def test_a_null_column_holds_only_null_until_it_gets_a_type(lake):
    lake.sql("CREATE TABLE t AS SELECT range AS id, NULL::INTEGER AS n FROM range(20)")
    lake.sql("INSERT INTO t VALUES (20, NULL)", "CREATE TABLE later (id INTEGER)")
    with shaped_as(lake, "1.1"):
        lake.native("UPDATE ducklake_column SET column_type = 'null' WHERE column_name = 'n'")
        assert "type null" in lake.refuses("append", "t", "--from", csv(lake, "id,n\n21,1\n"))
        lake.change("append", "t", "--from", csv(lake, "id,n\n21,\n"))
        change = lake.change("delete", "t", "--where", "n IS NULL AND id = 0")["snapshot"]
        lake.native(
            f"UPDATE ducklake_column SET end_snapshot = {change} WHERE column_name = 'n'",
            f"INSERT INTO ducklake_column VALUES (2, {change}, NULL, 1, 2, 'n', 'varchar', NULL, 'NULL', 1, NULL, "
            "'literal', 'duckdb')",
        )
        lake.change("append", "t", "--from", csv(lake, "id,n\n22,a\n"))
        rows = {row["id"]: row["n"] for row in lake.scan().to_pylist()}
        assert rows == {**dict.fromkeys(range(1, 22)), 22: "a"}
        assert lake.change("delete", "t", "--where", "n = 'a'")["rows_deleted"] == 1
        lake.native("UPDATE ducklake_column SET column_type = 'int32' WHERE column_type = 'null'")


def date_every_version_to_the_creation(lake):
    """What DuckDB 1.5.0 did to a lake that it migrated."""
    lake.native("UPDATE ducklake_schema_versions SET begin_snapshot = 1")


@pytest.mark.backends("sqlite", "postgres", "mysql")
def test_inlined_rows_of_a_migrated_lake_with_an_added_column(lake):
    lake.sql(
        "CREATE TABLE t (a INTEGER)", "ALTER TABLE t ADD COLUMN b INTEGER", "INSERT INTO t VALUES (1, 2), (2, NULL)"
    )
    date_every_version_to_the_creation(lake)
    assert lake.change("delete", "t", "--where", "b IS NULL")["rows_deleted"] == 1
    assert lake.scan().to_pylist() == [{"a": 1, "b": 2}]


@pytest.mark.backends("sqlite", "postgres")
@pytest.mark.parametrize(
    "alterations",
    [
        ["DROP COLUMN a", "ADD COLUMN d INTEGER"],
        ["DROP COLUMN c", "ADD COLUMN c INTEGER"],
        ["RENAME a TO x", "RENAME b TO a", "RENAME x TO b"],
    ],
    ids=["shifted", "same names", "swapped"],
)
def test_inlined_rows_of_a_migrated_lake_keep_their_columns(lake, alterations):
    lake.sql("CREATE TABLE t (a INTEGER, b INTEGER, c INTEGER)", "INSERT INTO t VALUES (1, 2, 3)")
    lake.sql(*(f"ALTER TABLE t {alteration}" for alteration in alterations))
    lake.sql("INSERT INTO t VALUES (10, 20, 30), (20, 30, 10)")
    model = Model(lake)
    date_every_version_to_the_creation(lake)
    model.probe("b = 20", "c IS NULL", "c = 30")


def test_inlined_rows_under_unknown_columns_are_refused(lake):
    lake.sql("CREATE TABLE t (a INTEGER, b INTEGER)", "INSERT INTO t VALUES (1, 2)")
    lake.native("ALTER TABLE ducklake_inlined_data_1_1 RENAME COLUMN b TO c")
    assert "have the columns a, c" in lake.refuses("delete", "t", "--where", "b IS NULL")
