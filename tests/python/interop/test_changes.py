"""Updates, merges and dedupes, as DuckDB reads them."""

import pytest

from harness import Model

ROWS = "SELECT i AS id, i // 50 AS day, 'n' || i AS note FROM range({}, {}) r(i)"
IDS = "SELECT id, rowid FROM t WHERE id < 1000 ORDER BY id"
FEED = "SELECT change_type, list(id ORDER BY id) FROM table_changes('t', {0}, {0}) GROUP BY 1"
NESTED = """
    SELECT i AS id, {'a': i, 'b': ['nan'::DOUBLE, NULL]} AS s, MAP {'k': i} AS m, INTERVAL 1 DAY AS span,
        '00000000-0000-0000-0000-000000000007'::UUID AS u, 'x'::BLOB AS b, 1.5::DECIMAL(30, 2) AS d, i % 2 = 0 AS flag
    FROM range(20) r(i)
"""


@pytest.fixture
def model(lake):
    """Two partitions, a delete file, an inlined delete and inlined rows."""
    lake.sql(f"CREATE TABLE t AS {ROWS.format(0, 0)}", "ALTER TABLE t SET PARTITIONED BY (day)")
    lake.sql(f"INSERT INTO t {ROWS.format(0, 100)}", "DELETE FROM t WHERE id < 20", "DELETE FROM t WHERE id = 60")
    lake.sql(f"INSERT INTO t {ROWS.format(100, 103)}")
    return Model(lake)


@pytest.mark.backends("sqlite", "postgres")
def test_the_change_feed_pairs_old_and_new_versions_before_and_after_maintenance(lake, model):
    ids = lake.sql(IDS)
    update = lake.change("update", "t", "--set", "day = 9", "--set", "note = note || day", "--where", "id % 20 = 0")
    model.plain("UPDATE {t} SET day = 9, note = note || day WHERE id % 20 = 0")
    model.record()
    feed = lake.parquet(
        "FROM (VALUES (20, 'U', 'a'), (101, 'U', 'b'), (102, 'D', ''), (1000, 'I', 'c')) v(id, op, note)"
    )
    merge = lake.change("merge", "t", "--from", feed, "--on", "id", "--delete-when", "op = 'D'")
    model.plain("UPDATE {t} SET note = if(id = 20, 'a', 'b') WHERE id IN (20, 101)")
    model.plain("DELETE FROM {t} WHERE id = 102; INSERT INTO {t} VALUES (1000, NULL, 'c')")
    model.record()
    model.verify()
    model.verify_feed()

    for jobs in ((), ("flush", "merge")):
        lake.maintain(*jobs)
        lake.detach()
        lake.attach()
        assert lake.sql(IDS) == ids[:-1]
        updated = [20, 40, 80, 100]
        assert dict(lake.sql(FEED.format(update["snapshot"]))) == {
            "update_preimage": updated,
            "update_postimage": updated,
        }
        changes = {"update_preimage": [20, 101], "update_postimage": [20, 101], "delete": [102], "insert": [1000]}
        assert dict(lake.sql(FEED.format(merge["snapshot"]))) == changes


def test_an_undone_update_has_its_old_values_under_its_old_ids(lake, model):
    before = lake.sql("SELECT rowid, * FROM t ORDER BY id")
    update = lake.change("update", "t", "--set", "note = rowid::VARCHAR", "--all")
    assert update["rows_updated"] == lake.value("SELECT count(*) FROM t WHERE note = rowid::VARCHAR") == 82
    lake.change("undo", "t", "--snapshot", update["snapshot"])
    assert lake.sql("SELECT rowid, * FROM t ORDER BY id") == before


def test_a_merge_from_a_pipe_orders_its_own_column_by_number_and_inserts_defaults(lake):
    lake.sql("CREATE TABLE t (id INTEGER, qty INTEGER NOT NULL, tag VARCHAR DEFAULT 'new')")
    lake.sql("INSERT INTO t SELECT range, 0, 'old' FROM range(3)")
    feed = b"lsn,gone,id,qty\n10,false,0,10\n9,false,0,9\n9,true,1,\n9,,7,7\n"
    flags = "--from", "-", "--on", "id", "--delete-when", "gone", "--order-by", "lsn"
    printed = lake.cull("merge", "t", *flags, stdin=feed).text
    assert "updated 1, inserted 1 and deleted 1 row" in printed
    assert "input: 4 rows read, 1 superseded" in printed
    assert lake.sql("FROM t ORDER BY id") == [(0, 10, "old"), (2, 0, "old"), (7, 7, "new")]


def test_only_rows_that_differ_in_some_type_are_rewritten(lake):
    lake.sql(f"CREATE TABLE t AS {NESTED}")
    model = Model(lake)
    for change in ("s = {'a': 1, 'b': [NULL]}", "m = MAP {'k': 9}", "span = INTERVAL 2 DAY", "u = NULL", "d = 1.51"):
        model.plain(f"UPDATE {{t}} SET {change} WHERE id = 1")
        report = lake.change("merge", "t", "--from", lake.parquet("FROM memory.main.plain"), "--on", "id")
        assert (report["rows_updated"], report["input_unchanged"]) == (1, 19), change
        model.record()
    model.verify()


def test_a_struct_that_lacks_a_field_is_not_merged_over_a_whole_one(lake):
    lake.sql(f"CREATE TABLE t AS {NESTED}")
    part = lake.parquet("SELECT 1 AS id, {'a': 5} AS s")
    assert "--allow-missing-columns" in lake.refuses("merge", "t", "--from", part, "--on", "id")


def test_a_dedupe_keeps_the_row_inserted_last_wherever_it_is_stored(lake, model):
    lake.sql("INSERT INTO t VALUES (20, 5, 'inlined'), (30, 5, 'inlined')")
    lake.sql("INSERT INTO t SELECT range, 6, 'in a file' FROM range(30, 50) UNION ALL SELECT 100, 6, 'in a file'")
    assert lake.change("dedupe", "t", "--on", "id")["rows_deleted"] == 23
    kept = [(20, "inlined"), (21, "n21"), (30, "in a file"), (100, "in a file")]
    assert lake.sql("SELECT id, note FROM t WHERE id IN (20, 21, 30, 100) ORDER BY id") == kept
    assert lake.count() == model.rows().total()
