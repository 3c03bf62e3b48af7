"""`expire` on lakes that DuckDB writes, and goes on reading, writing and maintaining."""

import shutil
from typing import Any

import pytest

from harness import Lake, assert_sound, fresh_lake, lakecull

HISTORY = [
    "CREATE TABLE t AS SELECT range AS id, range % 2 AS part FROM range(100)",
    "ALTER TABLE t SET PARTITIONED BY (part)",
    "INSERT INTO t SELECT range, range % 2 FROM range(100, 200)",
    "INSERT INTO t VALUES (200, 0), (201, 1)",
    "DELETE FROM t WHERE id IN (1, 200)",
    "DELETE FROM t WHERE id BETWEEN 100 AND 140",
    "COMMENT ON TABLE t IS 'first'",
    "COMMENT ON TABLE t IS 'second'",
    "CREATE SCHEMA s",
    "CREATE TABLE s.gone AS FROM range(50)",
    "INSERT INTO s.gone VALUES (50)",
    "DELETE FROM s.gone WHERE range = 1",
    "CREATE VIEW s.v AS SELECT 1",
    "CREATE MACRO s.m(a) AS a + 1",
    "DROP SCHEMA s CASCADE",
    "ALTER TABLE t ADD COLUMN note VARCHAR DEFAULT 'x'",
    "DELETE FROM t WHERE id BETWEEN 141 AND 199 AND part = 0",
    "UPDATE t SET note = 'y' WHERE id = 201",
    "CALL ducklake_rewrite_data_files('lake', delete_threshold => 0.3)",
    "INSERT INTO t VALUES (202, 0, 'z')",
]


def expire(lake: Lake, *arguments: object) -> dict[str, Any]:
    return lakecull("expire", lake.attach_string, *arguments, "--json").report


def snapshots(lake: Lake) -> list[int]:
    return [number for (number,) in lake.catalog("SELECT snapshot_id FROM ducklake_snapshot ORDER BY 1")]


def backdate(lake: Lake, condition: str) -> None:
    lake.native(f"UPDATE ducklake_snapshot SET snapshot_time = '2020-01-01 00:00:00' WHERE {condition}")


@pytest.mark.backends("sqlite", "postgres")
def test_duckdb_carries_on_after_each_snapshot_has_expired(lake: Lake):
    lake.sql(*HISTORY)
    newest = lake.snapshot()
    past = {at: lake.rows(at=at, columns="rowid, *") for at in range(1, newest + 1)}
    feed = {at: (lake.changes("insertions", at, at), lake.changes("deletions", at, at)) for at in range(2, newest + 1)}
    for oldest in [*range(2, newest, 3), newest]:
        backdate(lake, f"snapshot_id < {oldest}")
        expire(lake, "--older-than", "30d")
        lakecull("cleanup", lake.attach_string, "--older-than", "0s")
        lake.detach()
        lake.attach()
        assert snapshots(lake) == list(range(oldest, newest + 1))
        for at in range(oldest, newest + 1):
            assert lake.rows(at=at, columns="rowid, *") == past[at], at
            if at > oldest:
                assert (lake.changes("insertions", at, at), lake.changes("deletions", at, at)) == feed[at], at
    assert_sound(lake)
    assert lake.files() == {file for pair in lake.live_files() for file in pair if file}

    lake.sql("INSERT INTO t VALUES (203, 1, 'z')", "DELETE FROM t WHERE id = 203")
    lake.maintain("flush", "merge", "rewrite", "expire", "cleanup", "orphans")
    assert lake.rows(columns="* EXCLUDE (id), id").total() == past[newest].total()
    assert lake.rows() == lake.scan_rows() == {row[1:]: count for row, count in past[newest].items()}


def test_the_catalog_is_left_as_duckdb_leaves_it_less_the_dead_inlined_rows(lake: Lake):
    lake.sql(*HISTORY)
    (lake.folder / "twin").mkdir()
    shutil.copy(lake.folder / "lake.sqlite", lake.folder / "twin")
    report = expire(lake, "--older-than", "0s")
    with fresh_lake("sqlite", lake.folder / "twin") as twin:
        twin.data_path = lake.data_path
        twin.attach()
        twin.maintain("expire")
        for name in lake.catalog_tables():
            columns = "* EXCLUDE (schedule_start)" if "scheduled" in name else "*"
            query = f"SELECT {columns} FROM {name} ORDER BY ALL"
            if name.startswith("ducklake_inlined_data_1_"):
                assert lake.catalog(query) == twin.catalog(f"FROM {name} WHERE end_snapshot IS NULL ORDER BY ALL")
            else:
                assert lake.catalog(query) == twin.catalog(query), name
        assert lake.catalog_tables() <= twin.catalog_tables()
    assert report["inlined_rows_removed"] == 4
    assert [(report["files_released"],)] == lake.catalog("SELECT count(*) FROM ducklake_files_scheduled_for_deletion")


def test_inlined_rows_and_deletes_that_duckdbs_expiry_left_go_too(lake: Lake):
    lake.sql(
        "CREATE TABLE t AS FROM range(50)", "INSERT INTO t VALUES (50), (51)", "DELETE FROM t WHERE range IN (1, 50)"
    )
    lake.sql("CALL ducklake_rewrite_data_files('lake', delete_threshold => 0.01)")
    lake.maintain("expire")
    rows = lake.rows()
    report = expire(lake, "--older-than", "0s")
    assert (report["snapshots_expired"], report["inlined_rows_removed"]) == (0, 2)
    assert lake.catalog("FROM ducklake_inlined_delete_1") == []
    assert lake.rows() == rows


@pytest.mark.backends("sqlite", "postgres", "mysql")
def test_the_first_young_snapshot_keeps_all_later_ones(lake: Lake):
    lake.sql("CREATE TABLE t AS FROM range(100)", *(f"DELETE FROM t WHERE range < {end}" for end in (20, 40, 100)))
    backdate(lake, "snapshot_id <> 2")
    assert expire(lake, "--older-than", "1d")["snapshots"] == [0, 1]
    assert lake.count(at=2) == 80
    assert expire(lake, "--older-than", "0s")["snapshots"] == [2, 3]
    lakecull("cleanup", lake.attach_string, "--older-than", "0s")
    assert (snapshots(lake), lake.files(), lake.count()) == ([4], set(), 0)


def test_an_offset_in_a_snapshots_time_counts(lake: Lake):
    lake.sql("SET TimeZone = 'America/Los_Angeles'", "CREATE TABLE t(id INT)", "CREATE TABLE u(id INT)")
    assert expire(lake, "--older-than", "1h")["snapshots"] == []


def test_the_age_is_the_lakes_option_or_must_be_given(lake: Lake):
    lake.sql("CREATE TABLE t(id INT)", "CREATE TABLE u(id INT)")
    assert "--older-than" in lakecull("expire", lake.attach_string, status=1).stderr
    assert "whole lake" in lake.refuses("expire", "t", "--older-than", "0s")
    assert "36h" in lakecull("expire", lake.attach_string, "--older-than", "7", status=2).stderr
    lake.sql("CALL lake.set_option('expire_older_than', '1 month')")
    backdate(lake, "snapshot_id = 0")
    assert expire(lake)["snapshots"] == [0]


@pytest.mark.backends("postgres")
def test_an_open_transaction_still_meets_its_conflict(lake: Lake):
    lake.sql("CREATE TABLE t AS FROM range(100)")
    with lake.another_connection() as slow:
        slow.execute("BEGIN; DELETE FROM t WHERE range < 20")
        lake.change("delete", "t", "--where", "range >= 50")
        lake.sql("CREATE TABLE u(id INT)", "CREATE TABLE v(id INT)")
        report = expire(lake, "--older-than", "0s")
        assert snapshots(lake)[-4:] == [1, 2, 3, 4]
        assert "transaction open" in report["warnings"][0]
        with pytest.raises(Exception, match="conflict"):
            slow.execute("COMMIT")
    assert expire(lake, "--older-than", "0s")["snapshots_kept"] == 1
    assert lake.count() == 50
