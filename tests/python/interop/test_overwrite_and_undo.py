"""What DuckDB sees after an overwrite or an undo."""

import pytest

from harness import MAINTENANCE, Model, assert_same_rows

pytestmark = pytest.mark.backends("sqlite", "postgres")


def rows(low, high, day, tag):
    return f"SELECT n::INTEGER AS id, ({day})::INTEGER AS day, '{tag}' AS tag FROM range({low}, {high}) r(n)"


@pytest.fixture
def model(lake):
    """Days 0, 1, 2 and NULL in an unpartitioned file, in partitions, and inlined; with deletes of both kinds."""
    day = "nullif(n % 4, 3)"
    lake.sql(f"CREATE TABLE t AS {rows(0, 80, day, 'plain')}", "ALTER TABLE t SET PARTITIONED BY (day)")
    lake.sql(f"INSERT INTO t {rows(80, 160, day, 'partitioned')}", f"INSERT INTO t {rows(160, 168, day, 'inlined')}")
    lake.sql("DELETE FROM t WHERE id < 12", "DELETE FROM t WHERE id IN (13, 81, 161)")
    return Model(lake)


def overwrite(model, query, replaced, *flags):
    expected = model.rows(replaced).total()
    report = model.lake.change("overwrite", "t", "--from", model.lake.parquet(query), *flags)
    assert report["rows_deleted"] == expected
    model.plain(f"DELETE FROM {{t}} WHERE {replaced}")
    model.plain(f"INSERT INTO {{t}} {query}")
    model.record()
    return report["snapshot"]


def with_row_ids(lake):
    return lake.rows(columns="rowid, *")


@pytest.mark.parametrize(
    ("flags", "day", "replaced"),
    [
        (["--where", "day = 1"], "1", "day = 1"),
        (["--partitions"], "nullif(n % 2, 0)", "day = 1 OR day IS NULL"),
        (["--on", "id"], "2", "id BETWEEN 70 AND 164"),
        (["--all"], "5", "true"),
    ],
    ids=["where", "partitions", "on", "all"],
)
def test_an_overwrite_is_one_snapshot_and_its_undo_restores_the_row_ids(lake, model, flags, day, replaced):
    before, original = lake.snapshot(), with_row_ids(lake)
    snapshot = overwrite(model, rows(70, 165, day, "new"), replaced, *flags)
    assert snapshot == lake.snapshot() == before + 1
    model.verify()

    lake.change("undo", "t", "--snapshot", snapshot)
    assert_same_rows(with_row_ids(lake), original, "rows and ids after the undo")
    model.history[lake.snapshot()] = model.history[before]
    model.verify_feed()
    lake.maintain("expire", "cleanup", "orphans")
    assert_same_rows(with_row_ids(lake), original, "rows and ids after expiry and cleanup")


def test_restored_rows_survive_all_maintenance(lake, model):
    original = with_row_ids(lake)
    snapshot = lake.change("delete", "t", "--where", "day = 1 OR id IN (20, 82, 162)")["snapshot"]
    assert lake.change("undo", "t", "--snapshot", snapshot)["rows_inserted"] == 39
    assert_same_rows(with_row_ids(lake), original, "rows and ids after the undo")
    model.both(f"INSERT INTO {{t}} {rows(200, 240, '1', 'later')}")
    assert lake.value("SELECT count(DISTINCT rowid) FROM t") == model.rows().total()
    for job in MAINTENANCE:
        lake.maintain(job)
        assert_same_rows(lake.rows(), model.rows(), f"DuckDB's rows after {job}")
    model.both("UPDATE {t} SET tag = 'updated' WHERE id = 85", "DELETE FROM {t} WHERE id = 89")
    model.cull("day = 1")


def test_a_forced_undo_keeps_later_changes_and_is_harmless_twice(lake, model):
    snapshot = lake.change("delete", "t", "--where", "id BETWEEN 20 AND 100")["snapshot"]
    model.history.clear()
    for change in (
        "DELETE FROM {t} WHERE id BETWEEN 101 AND 150",
        "UPDATE {t} SET tag = 'updated' WHERE id IN (15, 163)",
        "ALTER TABLE {t} RENAME COLUMN tag TO label",
        "ALTER TABLE {t} ALTER COLUMN id TYPE BIGINT",
        "ALTER TABLE {t} ADD COLUMN tier INTEGER DEFAULT 3",
    ):
        lake.sql(change.format(t="t"))
        model.plain(change)
    refusal = lake.refuses("undo", "t", "--snapshot", snapshot, status=4)
    assert f"later snapshot {snapshot + 2} " in refusal
    assert "--force" in refusal
    lake.change("undo", "t", "--snapshot", snapshot, "--force")
    model.verify()
    before = lake.state()
    lake.change("undo", "t", "--snapshot", snapshot)
    assert lake.state() == before


def test_duckdbs_inserts_and_maintenance_do_not_stop_an_undo(lake, model):
    """DuckDB announces a flush of inlined deletes as a delete."""
    snapshot = lake.change("delete", "t", "--where", "id BETWEEN 20 AND 100 OR id = 162")["snapshot"]
    model.history.clear()
    insert = f"INSERT INTO {{t}} {rows(200, 203, '1', 'later')}"
    lake.sql(insert.format(t="t"))
    model.plain(insert)
    lake.maintain("flush", "rewrite")
    lake.change("undo", "t", "--snapshot", snapshot)
    assert_same_rows(lake.rows(), model.rows(), "DuckDB's rows after the undo")


@pytest.mark.parametrize(
    ("flags", "harmless", "harmful"),
    [
        (["--where", "tag = 'new'"], "tag = 'inlined'", "tag = 'new' AND id = 300"),
        (["--partitions"], "day = 2", "day = 1"),
    ],
    ids=["masked text", "partitions"],
)
def test_an_undo_reads_a_later_overwrites_keys_from_its_rows(lake, model, flags, harmless, harmful):
    lake.change("append", "t", "--from", lake.parquet(rows(300, 302, "1", "new")))
    free, blocked = (lake.change("delete", "t", "--where", where) for where in (harmless, harmful))
    later = lake.change("overwrite", "t", "--from", lake.parquet(rows(400, 402, "1", "new")), *flags)["snapshot"]
    assert f"later snapshot {later} " in lake.refuses("undo", "t", "--snapshot", blocked["snapshot"], status=4)
    assert lake.change("undo", "t", "--snapshot", free["snapshot"])["rows_inserted"] == free["rows_deleted"]


def test_an_undo_that_finds_its_rows_gone_is_recorded_and_keeps_them_out(lake, model):
    append = lake.change("append", "t", "--from", lake.parquet(rows(300, 302, "1", "new")))["snapshot"]
    deleted = lake.change("delete", "t", "--where", "id >= 300")["snapshot"]
    empty = lake.change("undo", "t", "--snapshot", append)
    assert (empty["rows_deleted"], empty["snapshot"]) == (0, deleted + 1)
    assert lake.sql("SELECT snapshot_id, changes FROM lake.snapshots() ORDER BY 1")[-1][0] == deleted + 1
    assert f"undo of snapshot {append}" in lake.cull("history", "t").stdout.decode()
    assert not lake.changes("deletions", deleted + 1, deleted + 1)
    assert f"later snapshot {deleted + 1} " in lake.refuses("undo", "t", "--snapshot", deleted, status=4)
    model.both(f"INSERT INTO {{t}} {rows(400, 402, '1', 'later')}")
    assert_same_rows(lake.rows(), model.rows(), "DuckDB's rows after the undo")


@pytest.mark.parametrize(
    ("where", "stops"),
    [
        ("id = 1", True),
        ("tag IN ('tag1', 'absent') AND id < 5", True),
        ("id = 2", False),
        ("tag = 'tag2'", False),
        ("tag LIKE 'tag1%'", True),
        ("tag LIKE 'tag2%'", False),
    ],
)
@pytest.mark.parametrize("jobs", [(), ("flush",)], ids=["inlined", "flushed"])
def test_a_row_that_duckdb_has_merged_in_again_is_not_doubled(lake, where, stops, jobs):
    lake.sql("CREATE TABLE t AS SELECT range AS id, 'tag' || range AS tag FROM range(20)")
    deleted = lake.change("delete", "t", "--where", where)
    lake.sql("INSERT INTO t VALUES (50, 'earlier')")
    if stops:
        lake.sql("MERGE INTO t USING (SELECT 1 AS id, 'tag1' AS tag) s USING (id) WHEN NOT MATCHED THEN INSERT")
    else:
        lake.sql("INSERT INTO t VALUES (1, 'tag1')")
    later = lake.snapshot()
    lake.sql("INSERT INTO t VALUES (51, 'later')")
    lake.maintain(*jobs)
    undo = ("undo", "t", "--snapshot", deleted["snapshot"])
    if stops:
        assert f"later snapshot {later} has added rows" in lake.refuses(*undo, status=4)
    assert lake.change(*undo, *["--force"] * stops)["rows_inserted"] == deleted["rows_deleted"]


@pytest.mark.backends("sqlite")  # DuckDB cannot inline this type on PostgreSQL.
def test_no_undo_is_offered_for_rows_that_cannot_be_copied(lake):
    lake.sql("CREATE TABLE t (id INTEGER, fine TIME_NS)", "INSERT INTO t VALUES (1, '01:02:03.000000004')")
    assert lake.change("delete", "t", "--where", "id = 1")["undo"] is None


@pytest.mark.backends("mysql")
def test_a_delete_of_more_rows_than_mysqls_record_can_list_is_undone(lake):
    lake.sql("CALL lake.set_option('data_inlining_row_limit', 100000)", "CREATE TABLE t (id INTEGER, odd BOOLEAN)")
    lake.sql("INSERT INTO t SELECT range, range % 2 = 1 FROM range(30000)")
    original = with_row_ids(lake)
    report = lake.change("delete", "t", "--where", "odd")
    assert report["undo"]
    lake.change("undo", "t", "--snapshot", report["snapshot"])
    assert_same_rows(with_row_ids(lake), original, "rows and ids after the undo")


def test_changes_to_the_same_rows_can_be_undone_newest_first(lake, model):
    original = with_row_ids(lake)
    first = overwrite(model, rows(200, 230, "1", "first"), "day = 1", "--partitions")
    second = model.delete("id BETWEEN 150 AND 210")["snapshot"]
    third = overwrite(model, rows(300, 305, "1", "second"), "day = 1", "--partitions")
    for snapshot in (third, second, first):
        lake.change("undo", "t", "--snapshot", snapshot)
    assert_same_rows(with_row_ids(lake), original, "rows and ids after three undos")


def test_duckdbs_own_delete_cannot_be_undone(lake, model):
    assert "lakecull" in lake.refuses("undo", "t", "--snapshot", lake.snapshot())


def test_an_undo_whose_history_has_expired_is_refused(lake, model):
    snapshot = model.delete("day = 1")["snapshot"]
    lake.maintain("expire", "cleanup")
    assert "expired" in lake.refuses("undo", "t", "--snapshot", snapshot)


def test_replacing_one_day_again_and_again_leaves_nothing_behind(lake):
    lake.sql(f"CREATE TABLE t AS {rows(0, 0, '0', '')}", "ALTER TABLE t SET PARTITIONED BY (day)")
    model = Model(lake)
    model.both(f"INSERT INTO {{t}} {rows(0, 60, 'n % 3', 'first')}")
    for round_ in range(5):
        overwrite(model, rows(100, 120 + round_, "1", f"round {round_}"), "day = 1", "--partitions")
    assert [delete for _, delete in lake.live_files()] == [None] * 3
    model.verify()
    lake.maintain("expire", "cleanup")
    assert len(lake.files()) == 3


@pytest.mark.backends("mysql")
def test_duckdb_reads_an_overwrite_and_its_undo_on_mysql(lake):
    lake.sql(f"CREATE TABLE t AS {rows(0, 80, 'n % 4', 'old')}")
    model, original = Model(lake), with_row_ids(lake)
    snapshot = overwrite(model, rows(100, 120, "1", "new"), "day = 1", "--where", "day = 1")
    model.verify()
    lake.change("undo", "t", "--snapshot", snapshot)
    assert_same_rows(with_row_ids(lake), original, "rows and ids after the undo")
