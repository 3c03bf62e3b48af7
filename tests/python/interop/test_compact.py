"""Compaction of a DuckLake: DuckDB reads every snapshot, row id and change as before, and goes on working with it."""

import random
from itertools import combinations_with_replacement

import pyarrow.parquet as pq
import pytest

from harness import Model, assert_same_rows, assert_sound, literal, text_rows
from harness.samples import SAMPLES, typed

EVERY_CATALOG = pytest.mark.backends("sqlite", "postgres", "mysql")
# On MySQL, DuckDB can insert into a table only once, and cannot update.
DUCKDB_WRITES = pytest.mark.backends("sqlite", "postgres")


def numbers(start, stop):
    return f"SELECT n AS id, n % 3 AS lane, 'row ' || n AS name FROM range({start}, {stop}) r(n)"


def small_files(lake, files=4, *settings):
    """A table of files with 100 rows each, which DuckDB writes where it can."""
    lake.sql(f"CREATE TABLE t AS {numbers(0, 0)}", *settings)
    model = Model(lake)
    for start in range(0, files * 100, 100):
        append(model, numbers(start, start + 100), by_duckdb=lake.backend != "mysql")
    return model


def append(model, query, by_duckdb=False):
    if by_duckdb:
        return model.both(f"INSERT INTO {{t}} {query}")
    report = model.lake.change("append", "t", "--from", model.lake.parquet(query))
    model.plain(f"INSERT INTO {{t}} {query}")
    model.record()
    return report


def views(lake, first, last, feed=True):
    """What DuckDB says of some snapshots: rows with their ids and versions, counts, and every range's changes."""
    span, seen = range(first, last + 1), {}
    for at in span:
        seen[f"rows at {at}"] = lake.rows(at=at, columns="rowid, snapshot_id, *")
        seen[f"count at {at}"] = text_rows(lake.con, f"SELECT count(*) FROM lake.t AT (VERSION => {at})")
    for start, end in combinations_with_replacement(span, 2) if feed else []:
        seen[f"changes {start} to {end}"] = text_rows(lake.con, f"FROM lake.table_changes('t', {start}, {end})")
    return seen


def compact(lake, *flags, first=None, feed=True):
    """Compacts, and checks that the old files are not needed, that nothing reads differently, and that it is done."""
    first = first or lake.catalog("SELECT min(begin_snapshot) FROM ducklake_data_file")[0][0]
    last = lake.snapshot()
    before = views(lake, first, last, feed)
    report = lake.change("compact", "t", *flags)
    assert_sound(lake)
    lake.maintain("cleanup")
    after = views(lake, first, last, feed)
    for key, rows in before.items():
        assert_same_rows(after[key], rows, key)
    assert_same_rows(lake.rows(columns="rowid, snapshot_id, *"), before[f"rows at {last}"], "the newest snapshot")
    if report["snapshots"]:
        assert report["snapshots"] == list(range(last + 1, lake.snapshot() + 1))
        assert lake.sql(f"FROM lake.table_changes('t', {last + 1}, {lake.snapshot()})") == []
    state = lake.state()
    assert lake.change("compact", "t", *flags)["snapshots"] == []
    assert lake.state() == state
    return report


def counts(report):
    return report["files_rewritten"], report["data_files_written"], report["rows_purged"]


@EVERY_CATALOG
def test_small_files_and_their_deletes_become_one_clean_file(lake):
    model = small_files(lake)
    model.both("DELETE FROM {t} WHERE id BETWEEN 10 AND 129")
    model.delete("id BETWEEN 5 AND 7 OR id = 250")
    model.both("DELETE FROM {t} WHERE id = 333")

    state = lake.state()
    assert counts(lake.change("compact", "t", "--dry-run")) == (4, 1, 125)
    assert lake.state() == state
    report = compact(lake)
    assert (counts(report), report["history_files_written"]) == ((4, 1, 125), 1)
    [(data, deletes)] = lake.live_files()
    assert (deletes, report["bytes_after"]) == (None, data.stat().st_size)
    assert pq.read_table(data)["id"].to_pylist() == sorted(int(id) for id, *_ in model.rows())
    model.record()
    model.verify()
    model.verify_feed()


@EVERY_CATALOG
def test_both_engines_go_on_working_with_a_compacted_table(lake):
    model = small_files(lake)
    model.delete("id IN (3, 103, 104, 399)")
    compact(lake, feed=False)
    # DuckDB's feed would misdate its own first delete from a merged file, whoever merged that.
    model.delete("id BETWEEN 300 AND 320")
    model.both("DELETE FROM {t} WHERE id BETWEEN 90 AND 120", "DELETE FROM {t} WHERE id = 200")
    append(model, numbers(400, 500))
    model.verify()
    model.verify_feed()
    compact(lake, feed=False)
    append(model, numbers(500, 600))
    row_ids = lake.rows(columns="rowid, id")
    lake.maintain("merge", "cleanup")
    assert len(lake.live_files()) == 1
    assert lake.rows(columns="rowid, id") == row_ids
    model.verify()
    model.verify_feed()


@DUCKDB_WRITES
def test_duckdbs_own_maintenance_before_and_after(lake):
    model = small_files(lake, 2)
    lake.maintain("merge")
    model.both("INSERT INTO {t} VALUES (900, 0, 'a'), (901, 0, 'b')", "UPDATE {t} SET name = 'c' WHERE id = 900")
    model.both("UPDATE {t} SET name = 'new' WHERE id BETWEEN 50 AND 70")
    lake.maintain("flush")
    # Until now DuckDB's feed has misdated the update, which was its first delete from a merged file.
    compact(lake, feed=False)
    model.verify_feed()
    model.both("DELETE FROM {t} WHERE id < 30")
    lake.maintain("rewrite")
    model.both(f"INSERT INTO {{t}} {numbers(200, 300)}", "UPDATE {t} SET name = 'newer' WHERE id BETWEEN 60 AND 90")
    compact(lake, feed=False)
    model.verify()
    lake.maintain("expire", "cleanup", "orphans")
    assert len(lake.files()) == 1
    model.verify()


def test_the_feed_tells_the_deleted_versions_of_one_row_apart(lake):
    model = small_files(lake, 2)
    model.both("UPDATE {t} SET name = 'a' WHERE id < 45", "UPDATE {t} SET name = 'b' WHERE id < 30")
    model.both("DELETE FROM {t} WHERE id < 15")
    assert compact(lake)["history_files_written"] == 3
    model.verify_feed()


def test_a_purged_file_of_one_snapshot_stays_one_whose_deletes_duckdb_dates_right(lake):
    model = small_files(lake, 1)
    model.delete("id = 5")
    compact(lake)
    model.both("DELETE FROM {t} WHERE id >= 50")
    model.verify_feed()


@pytest.mark.parametrize("seed", range(3))
def test_random_histories(lake, seed):
    chance, model = random.Random(seed), small_files(lake, 1)
    for step in range(1, 9):
        low = chance.randrange(step * 100)
        some = f"id BETWEEN {low} AND {low + chance.choice([0, 15, 150])}"
        chance.choice(
            [
                lambda: model.both(f"DELETE FROM {{t}} WHERE {some}"),  # noqa: B023
                lambda: model.delete(some),  # noqa: B023
                lambda: model.both(f"UPDATE {{t}} SET name = name || '!' WHERE {some}"),  # noqa: B023
                lambda: lake.maintain("flush"),
            ]
        )()
        append(model, numbers(step * 100, step * 100 + 100), by_duckdb=chance.random() < 0.5)
        if step % 4 == 0:
            compact(lake, feed=False)
    model.verify()


@EVERY_CATALOG
def test_changes_from_before_can_still_be_undone(lake):
    model = small_files(lake, 2)
    appended = append(model, numbers(200, 300))["snapshot"]
    first = model.delete("id BETWEEN 90 AND 110")["snapshot"]
    compact(lake, feed=False)
    second = model.delete("id BETWEEN 20 AND 30 OR id = 250")["snapshot"]
    compacted = compact(lake, feed=False)["snapshot"]
    assert "changes no row" in lake.refuses("undo", "t", "--snapshot", compacted)

    assert lake.change("undo", "t", "--snapshot", first)["rows_inserted"] == 21
    assert lake.change("undo", "t", "--snapshot", second)["rows_inserted"] == 12
    compact(lake, feed=False)
    assert lake.change("undo", "t", "--snapshot", appended)["rows_deleted"] == 100
    assert_same_rows(lake.rows(), text_rows(lake.plain, numbers(0, 200)), "after the undos")
    assert lake.value("SELECT count(*) FROM t WHERE rowid <> id") == 0


def test_updates_from_before_can_still_be_undone(lake):
    small_files(lake, 2)
    updates = [lake.change("update", "t", "--set", f"name = '{n}'", "--where", f"id < {n}") for n in (150, 50)]
    compact(lake)
    for update in reversed(updates):
        lake.change("undo", "t", "--snapshot", update["snapshot"])
    assert_same_rows(lake.rows(), text_rows(lake.plain, numbers(0, 200)), "after the undos")


def test_partitions_stay_apart_and_in_their_folders(lake):
    model = small_files(lake, 3, "ALTER TABLE t SET PARTITIONED BY (lane)")
    model.both("INSERT INTO {t} SELECT n, NULL, 'x' FROM range(900, 950) r(n)", "DELETE FROM {t} WHERE id > 920")
    assert counts(compact(lake, "--where", "lane = 1", feed=False)) == (3, 1, 0)
    assert counts(compact(lake, feed=False)) == (7, 3, 29)
    assert len({data.parent for data, _ in lake.live_files()}) == len(lake.live_files()) == 4
    assert lake.value("SELECT count(*) FROM t WHERE lane = 1") == 100

    lake.sql("ALTER TABLE t SET PARTITIONED BY (bucket(2, id))")
    model.both(f"INSERT INTO {{t}} {numbers(300, 400)}", f"INSERT INTO {{t}} {numbers(400, 500)}")
    assert counts(compact(lake, feed=False)) == (4, 2, 0)
    model.both(f"INSERT INTO {{t}} {numbers(500, 600)}")
    lake.maintain("merge")
    model.verify()


def test_each_snapshot_keeps_the_columns_that_it_had(lake):
    lake.sql("CREATE TABLE t (id INTEGER, gone VARCHAR, f FLOAT, s STRUCT(a INTEGER))")
    steps = [
        ("RENAME f TO g", "n, 'v' || n, n / 10, {a: n}"),
        ("ADD COLUMN later INTEGER DEFAULT 7", "n, 'v' || n, n / 10, {a: n}"),
        ("DROP COLUMN gone", "n, 'v' || n, n / 10, {a: n}, n"),
        ("ALTER g TYPE DOUBLE", "n, n / 10, {a: n}, n"),
        ("ALTER id SET NOT NULL", "n, n / 10, {a: n}, n"),
    ]
    for index, (change, values) in enumerate(steps):
        for start in (index * 100, index * 100 + 50):
            lake.sql(f"INSERT INTO t SELECT {values} FROM range({start}, {start + 50}) r(n)")
        lake.sql(f"ALTER TABLE t {change}")
    lake.sql("DELETE FROM t WHERE id % 4 = 0")
    rows = lake.rows()
    assert counts(compact(lake, feed=False)) == (10, 4, 125)
    assert_same_rows(lake.scan_rows(), rows, "lakecull's rows")
    assert lake.value("SELECT count(*) FROM t WHERE later = 7") == 150
    lake.maintain("merge")
    assert lake.rows() == rows


def test_values_of_every_type_survive(lake):
    lists = [f"[{', '.join(typed(text, kind) for text in [*texts, None])}]" for kind, texts in SAMPLES.items()]
    columns = ", ".join(f"unnest({values}) AS c{index}" for index, values in enumerate(lists))
    rows = f"SELECT *, [c3, NULL] AS l, {{'a': c22, 'b': [c10]}} AS s, MAP {{'k': c15}} AS m FROM (SELECT {columns})"
    lake.sql(f"CREATE TABLE t AS {rows}", f"INSERT INTO t {rows}", "DELETE FROM t WHERE rowid < 15")
    assert counts(compact(lake)) == (2, 1, 15)


def test_a_type_that_cannot_be_written_is_named(lake):
    lake.sql("CREATE TABLE t AS SELECT n AS v FROM range(20) r(n)", "INSERT INTO t FROM t")
    lake.native("UPDATE ducklake_column SET column_type = 'novel'")
    assert '"v"' in lake.refuses("compact", "t")
    assert "no damage" in lake.cull("check", "t").text
    lake.native("UPDATE ducklake_column SET column_type = 'int64'")


def test_files_of_a_good_size_stay_and_no_merge_passes_the_target(lake):
    random_rows = "SELECT n AS id, md5(n::VARCHAR) AS text FROM range({}, {}) r(n)"
    lake.sql(f"CREATE TABLE t AS {random_rows.format(0, 2500)}")
    [(large, _)] = lake.live_files()
    target = large.stat().st_size
    for start in range(3000, 9000, 500):
        lake.sql(f"INSERT INTO t {random_rows.format(start, start + 500)}")
    lake.sql(f"CALL lake.set_option('target_file_size', '{target}B')")
    assert counts(compact(lake, feed=False)) == (12, 3, 0)
    assert (large, None) in lake.live_files()
    assert max(data.stat().st_size for data, _ in lake.live_files()) <= 1.1 * target


@pytest.mark.parametrize("deleted", ["id % 3 = 0", "id < 100"], ids=["scattered", "in one row group"])
def test_a_file_far_over_the_target_is_split_when_it_is_purged(lake, deleted):
    lake.sql("CALL lake.set_option('parquet_row_group_size', 10240)")
    lake.sql("CREATE TABLE t AS SELECT n AS id, md5(n::VARCHAR) AS text FROM range(20000) r(n)")
    lake.sql(f"DELETE FROM t WHERE {deleted}", "DELETE FROM t WHERE id BETWEEN 200 AND 300")
    lake.sql("CALL lake.set_option('target_file_size', '100KB')")
    assert compact(lake)["data_files_written"] > 3
    assert max(path.stat().st_size for path in lake.files()) <= 110_000


def test_a_file_that_another_table_has_imported_is_not_released(lake):
    small_files(lake, 2)
    lake.sql("CREATE TABLE u AS FROM t LIMIT 0")
    lake.sql(f"CALL ducklake_add_data_files('lake', 'u', {literal(lake.live_files()[0][0])})")
    assert counts(compact(lake)) == (2, 1, 0)
    assert (lake.rows("u").total(), len(lake.files())) == (100, 2)


def test_untouched_row_groups_are_copied_and_small_ones_joined(lake):
    lake.sql("CALL lake.set_option('parquet_row_group_size', 4096)", f"CREATE TABLE t AS {numbers(0, 4096 * 3)}")
    lake.sql(f"INSERT INTO t {numbers(20000, 20100)}", "DELETE FROM t WHERE id BETWEEN 9000 AND 9199")
    lake.sql("CALL lake.set_option('parquet_compression', 'zstd')")
    compact(lake, feed=False)
    footer = pq.read_metadata(lake.live_files()[0][0])
    groups = [footer.row_group(index) for index in range(footer.num_row_groups)]
    found = [(group.num_rows, group.column(2).compression) for group in groups]
    assert found == [(4096, "SNAPPY"), (4096, "SNAPPY"), (3996, "ZSTD")]


def test_a_sorted_table_stays_sorted(lake):
    model = small_files(lake, 3, 'ALTER TABLE t SET SORTED BY (lane DESC NULLS FIRST, "name")')
    model.both("INSERT INTO {t} SELECT n, NULL, 'z' || n FROM range(900, 950) r(n)", "DELETE FROM {t} WHERE id % 5 = 0")
    compact(lake)
    stored = [(row["lane"], row["name"]) for row in pq.read_table(lake.live_files()[0][0]).to_pylist()]
    assert stored == lake.sql("SELECT lane, name FROM t ORDER BY lane DESC NULLS FIRST, name")
    model.verify()


def test_a_table_sorted_by_an_expression_is_purged_and_not_merged(lake):
    model = small_files(lake, 2, "ALTER TABLE t SET SORTED BY (reverse(name))")
    model.delete("id IN (5, 105)")
    report = compact(lake, feed=False)
    assert counts(report) == (2, 2, 2)
    assert "sorted by an expression" in report["warnings"][0]
    for data, _ in lake.live_files():
        names = [name[::-1] for name in pq.read_table(data)["name"].to_pylist()]
        assert names == sorted(names)


def test_imported_files_are_copied_and_left_where_they_are(lake):
    lake.sql("CREATE TABLE t (id BIGINT, name VARCHAR, region VARCHAR)")
    imported = []
    for index, region in enumerate(["eu", "us"]):
        (lake.folder / f"region={region}").mkdir()
        query = f"SELECT 'row' || n AS name, n AS id FROM range({index * 100}, {index * 100 + 100}) r(n)"
        imported.append(lake.parquet(query, f"region={region}/ducklake-mine.parquet"))
        lake.sql(f"CALL ducklake_add_data_files('lake', 't', {literal(imported[-1])})")
    lake.sql("DELETE FROM t WHERE id BETWEEN 80 AND 130")
    assert counts(compact(lake)) == (2, 1, 51)
    assert all(path.exists() for path in imported)


def test_a_missing_file_stops_the_work_and_is_named(lake):
    small_files(lake)
    missing = lake.live_files()[2][0]
    missing.unlink()
    assert missing.name in lake.refuses("compact", "t")


def test_many_files_are_committed_in_groups(lake):
    lake.sql("CREATE TABLE t (part INTEGER, k INTEGER)", "ALTER TABLE t SET PARTITIONED BY (part)")
    for k in range(2):
        lake.sql(f"INSERT INTO t SELECT range, {k} FROM range(600)")
    report = lake.change("compact", "t")
    assert (counts(report), len(report["snapshots"])) == ((1200, 600, 0), 2)
    assert lake.sql("SELECT count(DISTINCT rowid), count(DISTINCT (part, k)), count(*) FROM t") == [(1200, 1200, 1200)]


def test_reports_say_what_frees_the_space(lake):
    small_files(lake)
    deleted = lake.cull("delete", "t", "--where", "id < 50").text
    assert "none is freed until `lakecull compact`, `expire` and `cleanup`" in deleted
    assert "`lakecull compact` would turn 4 files into 1" in lake.cull("check", "t").text
    assert counts(lake.cull("check", "t", "--json").report["compaction"]) == (4, 1, 50)
    assert "compacted 4 files of main.t into 1" in lake.cull("compact", "t", "--message", "nightly").text
    assert "compact  # nightly" in lake.cull("history", "t").text
    assert "compaction would gain nothing" in lake.cull("check", "t").text
    assert lake.cull("compact", "t").text == "nothing to compact in main.t\n"
