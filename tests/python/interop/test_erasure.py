"""`erase` on a DuckLake, judged by what DuckDB reads afterwards and by a search of every stored byte."""

import json
import os
import pty
import subprocess
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness import assert_sound, binary, literal
from harness.traces import (
    CREATE,
    KEY,
    MARK,
    SECRET,
    WHERE,
    erase,
    insert,
    people,
    places,
    traces,
    views,
    without_her,
)


def ids(lake, table="t", at=None):
    return sorted(int(id) for (id,) in lake.rows(table, at, "id").elements())


def all_but(stop, *gone):
    return [id for id in range(stop) if id not in gone]


def make_old(path):
    os.utime(path, (time.time() - 30 * 86400,) * 2)


@pytest.mark.backends("sqlite", "postgres")
def test_she_is_in_no_byte_and_every_snapshot_reads_as_before(lake):
    lake.sql(CREATE, insert(0, 100, 5), insert(100, 200, 150))
    lake.maintain("merge")
    lake.sql(insert(200, 300, 210, 250), insert(300, 400, 399), insert(400, 403, 401))
    lake.maintain("flush")
    lake.sql(
        "DELETE FROM t WHERE id BETWEEN 220 AND 240",
        "DELETE FROM t WHERE id BETWEEN 245 AND 260",
        "DELETE FROM t WHERE id IN (3, 7, 299)",
        "UPDATE t SET id = id + 1000 WHERE id BETWEEN 140 AND 160",
        "DELETE FROM t WHERE id BETWEEN 300 AND 399",
        "ALTER TABLE t ADD COLUMN extra INTEGER DEFAULT 7",
        insert(500, 502, 500),
    )
    if lake.backend == "postgres":
        lake.native("ANALYZE")
    last = lake.snapshot()
    before = views(lake, last)
    assert traces(lake)

    receipt = erase(lake)
    assert (receipt["rows_erased"], receipt["rows_deleted"], receipt["snapshot"]) == (8, 5, last + 1)
    assert traces(lake) == []
    assert views(lake, last) == without_her(before)
    assert lake.value("SELECT max(email) FROM t") == "u99"
    assert_sound(lake)
    again = erase(lake)
    assert (again["rows_erased"], again["snapshot"], lake.snapshot()) == (0, None, last + 1)

    now = lake.rows(columns="rowid, *")
    lake.maintain("flush", "merge", "rewrite", "expire", "cleanup")
    assert lake.rows(columns="rowid, *") == now


@pytest.mark.backends("mysql")
def test_on_mysql(lake):
    lake.sql(CREATE, insert(0, 100, 5, 50))
    lake.change("delete", "t", "--where", "id IN (5, 60)", "--message", f"for {KEY}")
    assert traces(lake)
    assert erase(lake)["rows_erased"] == 2
    assert traces(lake) == []
    assert (ids(lake), ids(lake, at=2)) == (all_but(100, 5, 50, 60), all_but(100, 5, 50))


@pytest.mark.parametrize("inlining", [0, 10])
def test_earlier_versions_go_and_later_ones_stay(lake, inlining):
    lake.sql(f"CALL lake.set_option('data_inlining_row_limit', {inlining})", CREATE, insert(0, 50))
    lake.sql(f"UPDATE t SET note = '{SECRET}' WHERE id = 5", f"UPDATE t SET email = '{KEY}' WHERE id = 5")
    lake.sql("UPDATE t SET email = 'somebody', note = 'else' WHERE id = 5")
    receipt = erase(lake)
    assert (receipt["rows_erased"], receipt["rows_deleted"]) == (3, 0)
    assert traces(lake) == []
    assert [ids(lake, at=at) for at in (2, 3, 4)] == [all_but(50, 5)] * 3
    assert lake.sql("SELECT rowid, email FROM t WHERE id = 5") == [(5, "somebody")]


@pytest.mark.parametrize("deleted_first", [False, True])
def test_a_row_whose_id_duckdbs_merge_has_given_her_stays(lake, deleted_first):
    lake.sql(CREATE, insert(0, 11, 5), *["DELETE FROM t WHERE id = 1"] * deleted_first)
    for updated in ("0, 5", "2, 7"):
        lake.sql(f"UPDATE t SET note = note || '!' WHERE id IN ({updated})")
        lake.maintain("flush")
    lake.maintain("merge")
    assert lake.value("SELECT rowid FROM t WHERE id = 5") == 1, "DuckDB no longer renumbers rows"
    lake.sql("DELETE FROM t WHERE id = 1", "UPDATE t SET note = 'last' WHERE id = 5")
    last = lake.snapshot()
    before = views(lake, last, feed=False)
    erase(lake)
    assert views(lake, last, feed=False) == without_her(before)


@pytest.mark.parametrize("compacted", [False, True])
@pytest.mark.parametrize("remedy", ["steady column", "expiry"])
def test_a_version_that_a_renumbering_has_cut_off_is_not_missed(lake, compacted, remedy):
    lake.sql("CALL lake.set_option('data_inlining_row_limit', 0)", CREATE)
    lake.sql(f"INSERT INTO t SELECT id, email, if(id = 5, '{SECRET}', note) FROM ({people(0, 20)})")
    lake.sql(f"UPDATE t SET email = '{KEY}' WHERE id = 5", insert(20, 40))
    lake.maintain("merge")
    assert lake.value("SELECT rowid FROM t WHERE id = 5") == 20, "DuckDB no longer renumbers rows"
    if compacted:
        lake.change("compact", "t")
    assert "expire the snapshots before 3" in lake.refuses("erase", "t", "--where", WHERE, status=4)
    if remedy == "expiry":
        lake.maintain("expire")
    erase(lake, "--where", WHERE if remedy == "expiry" else "id = 5")
    assert traces(lake) == []
    assert ids(lake) == all_but(40, 5)


def test_a_row_that_was_deleted_as_she_was_given_its_id_stays(lake):
    lake.sql(CREATE, insert(0, 11, 5))
    lake.sql("BEGIN", "DELETE FROM t WHERE id = 1", "UPDATE t SET note = note || '!' WHERE id IN (0, 5)", "COMMIT")
    lake.maintain("flush")
    lake.sql("UPDATE t SET note = '!' WHERE id IN (2, 7)")
    lake.maintain("flush", "merge")
    lake.sql(insert(20, 40))
    lake.maintain("merge")
    assert lake.value("SELECT rowid FROM t WHERE id = 5") == 1, "DuckDB no longer renumbers rows"
    assert "--force" in lake.refuses("erase", "t", "--where", WHERE, status=4)
    last = lake.snapshot()
    before = views(lake, last, feed=False)
    assert places(lake.cull("erase", "t", "--where", WHERE, "--force", "--json", status=6).report) == {"data_file"}
    assert views(lake, last, feed=False) == without_her(before)


def test_a_row_that_came_with_an_upsert_is_in_no_doubt(lake):
    lake.sql("CALL lake.set_option('data_inlining_row_limit', 0)", CREATE, insert(0, 20))
    actions = "WHEN MATCHED THEN UPDATE SET note = 'new' WHEN NOT MATCHED THEN INSERT"
    lake.sql(f"MERGE INTO t USING ({people(18, 23, 21)}) s ON s.id = t.id {actions}")
    lake.maintain("merge")
    assert lake.value("SELECT rowid FROM t WHERE id = 18") != 18, "DuckDB no longer renumbers rows"
    assert erase(lake)["rows_erased"] == 1
    assert (ids(lake), ids(lake, at=2)) == (all_but(23, 21), all_but(20))


def test_a_value_that_only_a_pattern_matched_leaves_the_messages_too(lake):
    lake.sql(CREATE, insert(0, 50, 5))
    lake.change("delete", "t", "--where", "id = 1", "--message", f"before {KEY}")
    assert erase(lake, "--where", "email > 'v'", "--message", f"for {KEY}")["message"] == "for [erased]"
    assert traces(lake) == []


def test_tables_that_had_the_name_and_dropped_columns_are_reached(lake, tmp_path_factory):
    lake.sql(CREATE, insert(0, 50, 5), insert(50, 53, 51), "ALTER TABLE t RENAME TO archive")
    lake.sql(f"CREATE TABLE t AS SELECT note, email, id::VARCHAR AS id FROM ({people(100, 150, 105)})")
    replaced = lake.snapshot()
    lake.sql(f"CREATE OR REPLACE TABLE t AS {people(200, 250, 205)}", "ALTER TABLE t DROP COLUMN note", "DROP TABLE t")
    keys = tmp_path_factory.mktemp("keys") / "keys.csv"
    keys.write_text("id\n5\n51\n105\n205\n999\n")
    receipt = erase(lake, "--keys", keys, "--on", "id")
    assert (receipt["rows_erased"], receipt["rows_deleted"], receipt["keys_unmatched"]) == (4, 2, 1)
    assert "main.archive was once called main.t" in receipt["warnings"][0]
    assert traces(lake) == []
    assert ids(lake, "archive") == all_but(53, 5, 51)
    assert ids(lake, at=replaced) == [id for id in range(100, 150) if id != 105]


def test_what_a_condition_cannot_reach_is_refused(lake):
    lake.sql(CREATE, insert(0, 50, 5), "ALTER TABLE t DROP COLUMN email", "ALTER TABLE t ADD COLUMN email VARCHAR")
    assert 'another column was called "email"' in lake.refuses("erase", "t", "--where", WHERE)
    lake.sql("CREATE OR REPLACE TABLE t (id BIGINT, address VARCHAR)")
    assert "cannot be searched" in lake.refuses("erase", "t", "--where", f"address = '{KEY}'")
    assert "there is no table main.u" in lake.refuses("erase", "main.u", "--where", WHERE)


def test_a_renamed_column_that_had_the_name_must_be_tested_too(lake):
    lake.sql(CREATE, insert(0, 50, 5), "ALTER TABLE t RENAME email TO old", "ALTER TABLE t ADD COLUMN email VARCHAR")
    assert 'is now "old"' in lake.refuses("erase", "t", "--where", WHERE)
    assert erase(lake, "--where", f"{WHERE} OR old = '{KEY}'")["rows_erased"] == 1
    assert traces(lake) == []


@pytest.mark.parametrize(
    ("name", "content", "where", "status"),
    [
        ("export.csv", f"5,{KEY}".encode(), "id = 5", 6),
        ("export.csv", f"5,{KEY}".encode("utf-16"), WHERE, 6),
        ("export.csv", f"5,{KEY}".encode(), "email > 'zz'", 6),
        ("metadata/export.csv", f"5,{KEY}".encode(), WHERE, 6),
        ("notes.txt", b"loaded nightly", WHERE, 0),
    ],
    ids=["short key", "UTF-16", "range", "subfolder", "harmless"],
)
def test_a_file_of_another_kind_passes_only_if_a_match_would_show_in_it(lake, name, content, where, status):
    lake.sql(CREATE, insert(0, 50, 5))
    path = Path(lake.data_path, "main/t", name)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    receipt = lake.cull("erase", "t", "--where", where, "--json", status=status).report
    assert places(receipt) == ({"orphan_file"} if status else set())
    assert path.exists()


def test_her_partition_folders_go_even_if_duckdb_has_emptied_them(lake):
    lake.sql("CALL lake.set_option('data_inlining_row_limit', 0)", CREATE, "ALTER TABLE t SET PARTITIONED BY (note)")
    lake.sql(insert(0, 3, 1), f"DELETE FROM t WHERE {WHERE}")
    lake.maintain("expire", "cleanup")
    lake.sql("ALTER TABLE t SET PARTITIONED BY (email)", insert(3, 8, 4, 5), "DELETE FROM t WHERE id = 4")
    assert {f"note={SECRET}", f"email={KEY}"} <= set(traces(lake))
    erase(lake)
    assert traces(lake) == []
    assert ids(lake) == all_but(8, 1, 4, 5)


def test_imported_files_need_a_choice(lake):
    lake.sql(CREATE)
    # Arrow C++ repeats a whole dictionary in each row group, so an untouched one can hold her too.
    rows = pa.table(lake.con.sql(people(0, 40, 5)))
    rows = rows.set_column(1, "email", rows["email"].dictionary_encode())
    originals = [lake.folder / "first.parquet", lake.folder / "second.parquet"]
    pq.write_table(rows, originals[0], row_group_size=10, store_schema=False)
    lake.sql(f"CALL ducklake_add_data_files('lake', 't', {literal(originals[0])})")
    assert "--imported remove or --imported keep" in lake.refuses("erase", "t", "--where", WHERE)
    kept = lake.cull("erase", "t", "--where", WHERE, "--imported", "keep", "--json", status=6).report
    assert (places(kept), traces(lake)) == ({"imported_file"}, ["first.parquet"])

    originals[0].rename(originals[1])
    lake.sql(f"CALL ducklake_add_data_files('lake', 't', {literal(originals[1])})")
    lake.cull("erase", "t", "--where", WHERE, "--imported", "remove", "--grace", status=6)
    assert originals[1].exists()
    erase(lake)
    assert traces(lake) == []
    assert ids(lake) == sorted(all_but(40, 5) * 2)


def test_a_kept_original_is_reported_until_it_is_removed(lake):
    lake.sql(CREATE)
    original = lake.parquet(people(0, 40, 5))
    lake.sql(f"CALL ducklake_add_data_files('lake', 't', {literal(original)})")
    for choice in (["--imported", "keep"], []):
        assert places(lake.cull("erase", "t", "--where", WHERE, *choice, "--json", status=6).report) == {
            "imported_file"
        }
    lake.cull("erase", "t", "--where", WHERE, "--imported", "remove")
    assert (traces(lake), ids(lake)) == ([], all_but(40, 5))


def test_a_file_that_another_table_has_imported_stays_and_is_reported(lake):
    lake.sql(CREATE, insert(0, 40, 5), "CREATE TABLE u AS FROM t LIMIT 0")
    [shared] = lake.files()
    lake.sql(f"CALL ducklake_add_data_files('lake', 'u', {literal(shared)})")
    receipt = lake.cull("erase", "t", "--where", WHERE, "--json", status=6).report
    assert ["another table" in remnant["reason"] for remnant in receipt["remaining"]] == [True]
    assert (ids(lake), lake.con.sql("SELECT count(id) FROM u").fetchall()) == (all_but(40, 5), [(40,)])


def test_undo_restores_the_other_rows_and_never_hers(lake):
    lake.sql(CREATE, insert(0, 100, 5, 50), insert(100, 120, 110), insert(120, 123, 121))
    appended = lake.change("append", "t", "--from", lake.parquet(people(200, 220, 210)))["snapshot"]
    (lake.folder / "input.parquet").unlink()
    deleted = lake.change("delete", "t", "--where", "id IN (5, 60) OR id BETWEEN 100 AND 121")["snapshot"]
    erased = erase(lake)["snapshot"]
    assert "never be undone" in lake.refuses("undo", "t", "--snapshot", erased)
    assert lake.change("undo", "t", "--snapshot", deleted)["rows_inserted"] == 21
    assert lake.change("undo", "t", "--snapshot", appended)["rows_deleted"] == 19
    assert ids(lake) == all_but(123, 5, 50, 110, 121)
    assert traces(lake) == []


def test_messages_and_records_lose_the_keys_and_a_repeated_job_still_runs_once(lake):
    lake.sql(CREATE, insert(4700, 4800, 4711), "CREATE TABLE other (id BIGINT)")
    lake.sql("BEGIN", "INSERT INTO other VALUES (1)")
    lake.sql(f"CALL lake.set_commit_message('me', 'ticket 4711 of {KEY.upper()}', extra_info => '{KEY}')", "COMMIT")
    load = ("append", "t", "--from", lake.parquet(people(0, 20)), "--idempotency-key", f"for-{KEY}-1")
    lake.change(*load)
    lake.change("delete", "t", "--where", "id = 4711", "--message", "user 4711, not 14711")
    receipt = erase(lake, "--where", f"id = 4711 OR {WHERE}", "--message", f"asked by {KEY}")
    assert receipt["message"] == "asked by [erased]"
    assert traces(lake) == []
    texts = lake.catalog("SELECT commit_message, commit_extra_info FROM ducklake_snapshot_changes ORDER BY snapshot_id")
    messages = [message for message, _ in texts if message]
    assert messages == ["ticket 4711 of [erased]", "user [erased], not 14711", "asked by [erased]"]
    assert "= 4711" not in str(texts)
    assert lake.change(*load)["replayed"]
    assert not lake.change(*load[:-1], f"for-{KEY}-2")["replayed"]


def test_a_dry_run_and_the_limit_change_nothing(lake):
    lake.sql(CREATE, insert(0, 100, 5, 50), insert(100, 103, 101), insert(200, 300))
    lake.change("delete", "t", "--where", "id = 5", "--message", KEY)
    before = lake.state()
    preview = lake.change("erase", "t", "--where", WHERE, "--dry-run")
    counts = [preview[name] for name in ("rows_erased", "rows_deleted", "files_replaced", "files_skipped", "complete")]
    assert counts == [3, 2, 1, 1, False]
    assert places(preview) == {"data_file", "inlined_row", "commit_record"}
    assert "3 stored rows" in lake.refuses("erase", "t", "--where", WHERE, "--max-rows", 2, status=4)
    assert "--receipt" in lake.refuses("erase", "t", "--where", WHERE, "--receipt", lake.folder / "no/such.json")
    assert lake.state() == before


def test_files_that_statistics_rule_out_are_not_opened(lake):
    lake.sql(CREATE, insert(0, 100), insert(100, 200, 150))
    [(first, _), _] = lake.live_files()
    first.write_bytes(b"not to be read")
    receipt = erase(lake)
    assert (receipt["files_skipped"], receipt["files_replaced"], receipt["files_removed"]) == (1, 1, 1)


@pytest.mark.parametrize(("flag", "place"), [("--grace", "released_file"), ("--no-vacuum", "catalog_pages")])
def test_what_is_put_off_is_reported_and_the_next_run_finishes_it(lake, flag, place):
    lake.sql(CREATE, insert(0, 100, 5))
    saved = lake.folder / "receipt.json"
    run = lake.cull("erase", "t", "--where", WHERE, flag, "--receipt", saved, "--author", "dpo", status=6)
    receipt = json.loads(saved.read_text())
    assert (places(receipt), receipt["complete"], receipt["author"]) == ({place}, False, "dpo")
    assert "NOT COMPLETE" in run.text
    assert flag in run.text
    assert erase(lake)["snapshot"] is None
    assert traces(lake) == []


def test_only_old_orphans_of_the_lake_that_hold_her_are_removed(lake):
    lake.sql(CREATE, insert(0, 100, 5))
    folder = Path(lake.data_path) / "main/t"
    hers, others, export = folder / "ducklake-a.parquet", folder / "ducklake-b.parquet", folder / "export.csv"
    for path, rows in ((hers, people(0, 9, 5)), (others, people(0, 9)), (export, people(0, 9, 5))):
        lake.sql(f"COPY ({rows}) TO {literal(path)}")
    run = lake.cull("erase", "t", "--where", WHERE, "--json", status=6)
    assert [(one["place"], one["count"]) for one in run.report["remaining"]] == [("orphan_file", 1)] * 2
    assert hers.name in run.stderr
    for path in (hers, others, export):
        make_old(path)
    lake.cull("erase", "t", "--where", WHERE, status=6)
    assert [path.exists() for path in (hers, others, export)] == [False, True, True]
    export.unlink()
    erase(lake)


@pytest.mark.parametrize(("answer", "status"), [(b"\n", 4), (b"yes\n", 0)])
def test_a_terminal_is_asked_first(lake, answer, status):
    lake.sql(CREATE, insert(0, 100, 5))
    before = lake.state()
    ours, theirs = pty.openpty()
    command = [binary(), "erase", lake.attach_string, "t", "--where", WHERE]
    with subprocess.Popen(command, stdin=theirs, stdout=subprocess.PIPE, stderr=theirs) as process:
        os.close(theirs)
        shown = b""
        while b"[y/N]" not in shown:
            shown += os.read(ours, 1024)
        assert b"would erase 1 stored row" in shown
        assert lake.state() == before
        os.write(ours, answer)
        assert process.wait(60) == status
    os.close(ours)
    assert (MARK in str(lake.rows())) == bool(status)
