"""DuckDB writes with its default settings, lakecull deletes, and DuckDB carries on."""

import pytest

from harness import MAINTENANCE, Model, assert_same_rows, lakecull, text_rows

pytestmark = pytest.mark.backends("sqlite", "postgres")


def table_of(lake, *ranges):
    """One insert per range, which is a file, or inlined rows if it has ten rows or fewer."""
    lake.sql("CREATE TABLE t (id INTEGER, tag VARCHAR)")
    lake.sql(*(f"INSERT INTO t SELECT n, 'tag' || n % 4 FROM range({low}, {high}) r(n)" for low, high in ranges))
    return Model(lake)


def test_duckdb_reads_writes_and_maintains_after_a_delete(lake):
    model = table_of(lake, (0, 100), (100, 200), (200, 300), (300, 400), (400, 420), (420, 425))
    model.both("DELETE FROM {t} WHERE id < 20", "DELETE FROM {t} WHERE id IN (30, 130)")
    report = model.delete("id BETWEEN 25 AND 40 OR id BETWEEN 150 AND 299 OR id = 422")
    assert (report["files_dropped"], report["delete_files_written"], report["files_skipped"]) == (1, 2, 2)
    model.both(
        "INSERT INTO {t} VALUES (500, 'small')",
        "INSERT INTO {t} SELECT n, 'large' FROM range(600, 650) r(n)",
        "DELETE FROM {t} WHERE id BETWEEN 60 AND 80",
        "UPDATE {t} SET tag = 'updated' WHERE id IN (90, 140, 423)",
    )
    model.delete("tag = 'tag3' AND id < 300")
    model.verify()
    for job in MAINTENANCE:
        lake.maintain(job)
        model.record()
        model.verify()
    assert lake.files() == {path for pair in lake.live_files() for path in pair if path}
    model.cull("tag = 'updated'")


def test_checkpoint_runs_after_a_delete(lake):
    model = table_of(lake, (0, 100), (100, 200), (200, 203))
    model.delete("id BETWEEN 2 AND 120 OR id = 201")
    lake.sql("CHECKPOINT lake")
    model.verify()


def test_the_change_feed_is_right_over_every_range(lake):
    model = table_of(lake, (0, 100), (100, 105))
    model.both("DELETE FROM {t} WHERE id < 15")
    model.delete("id IN (20, 101)")
    model.delete("id BETWEEN 10 AND 30")
    model.both("DELETE FROM {t} WHERE id BETWEEN 40 AND 60")
    model.delete("id < 100")
    model.verify_feed()
    model.verify()


@pytest.mark.parametrize(
    "earlier", [["id < 20"], ["id < 3"], ["id < 3", "id < 5"], ["id < 20", "id = 30"]], ids=" then ".join
)
def test_a_file_emptied_after_duckdbs_deletes_is_dropped_and_its_history_kept(lake, earlier):
    model = table_of(lake, (0, 50), (50, 100))
    model.both(*(f"DELETE FROM {{t}} WHERE {where}" for where in earlier))
    assert model.delete("id < 50")["files_dropped"] == 1
    assert [delete for _, delete in lake.live_files()] == [None]
    assert lake.catalog("SELECT count(*) FROM ducklake_delete_file WHERE end_snapshot IS NULL") == [(0,)]
    model.verify_feed()
    lake.maintain("flush")
    model.verify()
    lake.maintain("expire", "cleanup")
    assert len(lake.files()) == 1


def test_a_superseded_delete_file_is_left_for_duckdbs_cleanup(lake):
    model = table_of(lake, (0, 100))
    model.delete("id = 1")
    [(data, first)] = lake.live_files()
    model.delete("id = 2")
    [(_, second)] = lake.live_files()
    assert lake.files() == {data, first, second}
    lake.maintain("cleanup", "orphans")
    assert lake.files() == {data, second}
    model.verify()


def test_duckdb_can_fill_a_table_that_was_emptied(lake):
    model = table_of(lake, (0, 50), (50, 53))
    assert lake.change("delete", "t", "--all")["rows_deleted"] == 53
    model.plain("DELETE FROM {t}")
    model.record()
    assert lake.live_files() == []
    model.both("INSERT INTO {t} SELECT n, 'new' FROM range(100, 153) r(n)")
    assert lake.sql("SELECT min(id), max(id) FROM t") == [(100, 152)]
    model.verify()


def test_duckdbs_shortcut_for_min_and_max_does_not_see_deleted_rows(lake):
    model = table_of(lake, (0, 50), (50, 100))
    assert lake.sql("SELECT min(id), max(id) FROM t") == [(0, 99)]
    model.delete("id >= 50 OR id = 0")
    assert lake.sql("SELECT min(id), max(id) FROM t") == [(1, 49)]


def test_a_delete_that_finds_no_live_row_changes_nothing(lake):
    model = table_of(lake, (0, 50), (50, 53))
    model.both("DELETE FROM {t} WHERE id IN (7, 51)")
    before = lake.state()
    assert model.delete("id IN (7, 51, 1000)")["snapshot"] is None
    assert lake.state() == before


def test_duckdb_lists_the_snapshot_and_history_lists_duckdbs(lake):
    model = table_of(lake, (0, 50))
    snapshot = model.delete("id = 7", "--message", 'it\'s \\ "done"; --')["snapshot"]
    listed = lake.sql(f"SELECT commit_message, changes FROM lake.snapshots() WHERE snapshot_id = {snapshot}")
    [(message, changes)] = listed
    assert message == 'it\'s \\ "done"; --'
    assert changes["tables_deleted_from"] == ["1"]
    history = lake.cull("history", "t").text
    assert "id = 7" in history
    assert "insert" in history.lower()


def test_a_lake_that_requires_a_message_gets_one(lake):
    model = table_of(lake, (0, 50))
    lake.sql("CALL lake.set_option('require_commit_message', true)")
    assert "message" in lake.refuses("delete", "t", "--where", "id = 7")
    model.delete("id = 7", "--message", "on request")


def test_other_tables_are_left_alone(lake):
    model = table_of(lake, (0, 50), (50, 53))
    lake.sql("CREATE SCHEMA other", "CREATE TABLE other.t AS FROM t", "CREATE TABLE u AS FROM t WHERE id > 48")
    before = lake.rows("other.t"), lake.rows("u")
    model.cull("id > 10")
    assert (lake.rows("other.t"), lake.rows("u")) == before


@pytest.mark.backends("sqlite", "postgres", "mysql")
def test_duckdb_and_lakecull_delete_from_one_file_in_turn(lake):
    lake.sql("CREATE TABLE t AS SELECT n::INTEGER AS id FROM range(200) r(n)")
    model = Model(lake)
    model.delete("id < 5")
    model.both("DELETE FROM {t} WHERE id BETWEEN 10 AND 40")
    model.delete("id BETWEEN 35 AND 50")
    model.verify_feed()
    model.both("DELETE FROM {t} WHERE id = 100")
    model.delete("id BETWEEN 99 AND 101")
    lake.maintain("flush", "cleanup", "orphans")
    model.verify()


@pytest.mark.backends("sqlite", "postgres", "mysql")
def test_a_database_url_names_the_same_lake(lake):
    lake.sql("CREATE TABLE t AS SELECT n AS id FROM range(20) r(n)")
    lakecull("delete", lake.url, "t", "--where", "id > 2")
    assert_same_rows(lake.rows(), text_rows(lake.con, "FROM range(3)"), "DuckDB's rows")
