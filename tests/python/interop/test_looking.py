"""`describe`, `scan` and the sample of a dry run, on lakes that DuckDB wrote."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness import assert_same_rows, literal, text_rows


@pytest.mark.backends("sqlite", "postgres", "mysql")
def test_a_description_has_what_duckdb_was_told(lake):
    lake.sql(
        "CREATE TABLE t (id BIGINT NOT NULL, \"a b\" VARCHAR DEFAULT 'x', day DATE, big HUGEINT)",
        'ALTER TABLE t SET PARTITIONED BY (year(day), "a b")',
        "ALTER TABLE t SET SORTED BY (id DESC NULLS FIRST)",
        "CALL lake.set_option('parquet_compression', 'gzip')",
        "CALL lake.set_option('parquet_compression', 'zstd', table_name => 't')",
        "INSERT INTO t (id, day) SELECT range, DATE '2026-01-01' FROM range(100)",
        "DELETE FROM t WHERE id < 25",
    )
    found = lake.cull("describe", "t", "--json").report
    assert found["columns"][:2] == [
        {"name": "id", "type": "BIGINT", "nullable": False, "default": None},
        {"name": "a b", "type": "VARCHAR", "nullable": True, "default": "x"},
    ]
    assert (found["partitioned_by"], found["sorted_by"]) == (["year(day)", '"a b"'], ["id DESC NULLS FIRST"])
    assert list(lake.change("delete", "t", "--all", "--dry-run", "--sample", 1)["sample"][0]) == ["id", "a b", "day"]
    assert (found["rows"], found["masked_share"], found["properties"]["parquet_compression"]) == (75, 0.25, "zstd")


def test_duckdb_reads_an_exported_parquet_file_as_the_table(lake, tmp_path):
    lake.sql("""CREATE TABLE t AS SELECT range AS id, uuid() AS u, to_days(range::INT) + INTERVAL 1 MONTH AS i,
        '{"a": 1}'::JSON AS j, [{'x': range / 3}] AS l, MAP {'k': range::UTINYINT} AS m, 1.5::DECIMAL(30, 2) AS d,
        TIMESTAMPTZ '2026-01-01 00:00:00+02' AS tz FROM range(200) UNION ALL BY NAME SELECT 999 AS id""")
    path = tmp_path / "out.parquet"
    path.write_bytes(lake.cull("scan", "t", "--format", "parquet").stdout)
    assert_same_rows(text_rows(lake.plain, f"FROM {literal(str(path))}"), lake.rows(), "the export")
    before = lake.rows()
    lake.cull("overwrite", "t", "--from", path, "--all")
    assert_same_rows(lake.rows(), before, "the table")
    path.write_bytes(lake.cull("scan", "t", "--format", "parquet", "--columns", "id", "--limit", "0").stdout)
    assert pq.read_table(path).to_pydict() == {"id": []}


@pytest.mark.backends("sqlite", "postgres", "mysql")
def test_a_time_finds_its_snapshot_and_is_refused_where_that_may_have_expired(lake):
    lake.sql("CREATE TABLE t AS SELECT 0 AS id")
    for id in (1, 2, 3):
        lake.cull("append", "t", "--from", "-", stdin=f"id\n{id}\n".encode())
    for snapshot in range(5):
        # As SQLite keeps them, these texts do not sort as their times do.
        time = f"2026-03-01 {20 - snapshot}:00:00+{10 - 2 * snapshot:02}" if lake.backend == "sqlite" else None
        time = time or f"2026-03-01 {10 + snapshot}:00:00{'+00' if lake.backend == 'postgres' else ''}"
        lake.native(f"UPDATE ducklake_snapshot SET snapshot_time = '{time}' WHERE snapshot_id = {snapshot}")

    def count(*time, status=0):
        run = lake.cull("scan", "t", "--count", "--at", *time, status=status)
        return run.stderr if status else int(run.text)

    assert [count("2026-03-01 11:59"), count("2026-03-01T12:00:00Z"), count("2026-03-02")] == [1, 2, 4]
    assert count("2026-03-01 14:30", "--time-zone", "+01:00") == 3
    assert "no snapshot as old as" in count("2026-03-01", status=1)
    assert "is not a time for --at" in count("yesterday", status=1)
    lake.native("DELETE FROM ducklake_snapshot WHERE snapshot_id = 3")
    assert "have expired" in count("2026-03-01 13:30", status=1)


def test_a_sample_has_whole_live_rows_wherever_they_are_kept(lake, tmp_path):
    imported = tmp_path / "kind=old" / "part.parquet"
    imported.parent.mkdir()
    pq.write_table(pa.table({"id": pa.array([1, 2, 3], pa.int64())}), imported)
    lake.sql(
        "CREATE TABLE t (id BIGINT, kind VARCHAR)",
        f"CALL ducklake_add_data_files('lake', 't', {literal(str(imported))}, hive_partitioning => true)",
        "INSERT INTO t VALUES (4, 'new'), (5, 'new')",
        "DELETE FROM t WHERE id = 1",
    )
    rows = [{"id": 2, "kind": "old"}, {"id": 3, "kind": "old"}, {"id": 5, "kind": "new"}]
    for command, count in ((["delete"], 9), (["update", "--set", "id = 0"], 1)):
        report = lake.change(command[0], "t", *command[1:], "--where", "id <> 4", "--dry-run", "--sample", count)
        assert report["sample"] == rows[:count]
