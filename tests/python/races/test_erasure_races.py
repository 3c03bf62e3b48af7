"""`erase` when it is killed, beside open transactions, and with copies planted behind its back."""

from pathlib import Path

import duckdb
import pytest

from harness import MAINTENANCE, assert_sound, literal
from harness.traces import CREATE, KEY, MARK, WHERE, erase, insert, people, places, traces, views, without_her
from races.staging import CLAIM, COMMIT, orphans

pytestmark = pytest.mark.backends("postgres")

SCHEDULING = rb"INSERT INTO \S*ducklake_files_scheduled_for_deletion"
FORGETTING = rb"DELETE FROM \S*ducklake_files_scheduled_for_deletion"
VACUUM = rb"VACUUM \(FULL"
WITHOUT_WAITING = ("--where", WHERE, "--grace", "--no-vacuum", "--json")


def ids(lake):
    return sorted(int(id) for (id,) in lake.rows(columns="id").elements())


@pytest.mark.parametrize(
    ("moment", "after", "is_committed"),
    [
        (CLAIM, False, False),
        (SCHEDULING, True, False),
        (COMMIT, True, True),
        (FORGETTING, False, True),
        (VACUUM, False, True),
    ],
    ids=["writing", "staged", "committed", "files removed", "before the vacuum"],
)
def test_after_a_kill_the_table_is_old_or_new_and_a_second_run_leaves_no_trace(
    lake, stage, moment, after, is_committed
):
    lake.sql(CREATE, insert(0, 100, 5), insert(100, 103, 101), "DELETE FROM t WHERE id BETWEEN 50 AND 70")
    last, files = lake.snapshot(), lake.files()
    before = views(lake, last)
    gate = stage.gate(moment, holds_reply=after)
    ours = stage.start("erase", "t", "--where", WHERE)
    ours.reach(gate)
    ours.process.kill()
    ours.finish(None)
    gate.open("cut")
    if moment == CLAIM:
        for unfinished in lake.files() - files:
            unfinished.write_bytes(unfinished.read_bytes()[:100])

    assert views(lake, last) == (without_her(before) if is_committed else before)
    assert (erase(lake)["snapshot"] is None) == is_committed
    assert traces(lake) == []
    assert views(lake, last) == without_her(before)
    assert_sound(lake)
    assert moment != CLAIM or not orphans(lake)


OPEN = {
    "inlined delete": ("DELETE FROM t WHERE id = 10", {10}, set()),
    "delete": ("DELETE FROM t WHERE id BETWEEN 10 AND 39", set(range(10, 40)), set()),
    "update": ("UPDATE t SET id = id + 1000 WHERE id < 20", set(range(20)), set(range(1000, 1020)) - {1005}),
    "insert": (insert(300, 320), set(), set(range(300, 320))),
    "merge": (MAINTENANCE["merge"], set(), set()),
    "rewrite": (MAINTENANCE["rewrite"], set(), set()),
}


@pytest.mark.parametrize("name", OPEN)
def test_an_open_duckdb_transaction_loses_nothing_and_cannot_bring_her_back(lake, name):
    statement, deleted, added = OPEN[name]
    lake.sql(CREATE, insert(0, 100, 5), insert(100, 200, 150), insert(200, 300))
    lake.sql("DELETE FROM t WHERE id BETWEEN 60 AND 79")
    lake.sql("BEGIN", statement)
    receipt = lake.cull("erase", "t", *WITHOUT_WAITING, status=6).report
    assert receipt["rows_erased"] == 2
    with pytest.raises(duckdb.TransactionException):
        lake.sql("COMMIT")
    lake.sql(statement)
    assert ids(lake) == sorted(set(range(300)) - {5, 150, *range(60, 80)} - deleted | added)
    lake.maintain("orphans")
    erase(lake)
    assert traces(lake) == []


@pytest.mark.parametrize(
    ("rival", "gone", "erased"),
    [
        ("DELETE FROM t WHERE id = 10", {10}, 3),
        ("DELETE FROM t WHERE id BETWEEN 10 AND 39", set(range(10, 40)), 3),
        ("UPDATE t SET note = 'new' WHERE id = 201", set(), 4),
        (insert(300, 301, 300), set(), 4),
        (insert(300, 320, *range(300, 320)), set(), 23),
        (MAINTENANCE["merge"], set(), 3),
        (MAINTENANCE["flush"], set(), 3),
    ],
    ids=["inlined delete", "delete", "update", "inlined row", "file", "merge", "flush"],
)
def test_a_change_that_commits_first_makes_it_plan_again(lake, stage, rival, gone, erased):
    lake.sql(CREATE, insert(0, 100, 5), insert(100, 200, 150), insert(200, 203, 201))
    gate = stage.gate(CLAIM)
    ours = stage.start("erase", "t", "--where", WHERE, "--no-vacuum")
    ours.reach(gate)
    lake.sql(rival)
    gate.open()
    receipt = ours.finish(6).report
    assert (receipt["attempts"], receipt["rows_erased"], places(receipt)) == (2, erased, {"catalog_pages"})
    assert ids(lake) == sorted(set(range(203)) - {5, 150, 201} - gone)
    assert not orphans(lake)
    assert_sound(lake)


def test_an_undo_that_has_copied_her_already_does_not_bring_her_back(lake, stage):
    lake.sql(CREATE, insert(0, 100), insert(100, 200, 150))
    deleted = lake.change("delete", "t", "--where", "id >= 100")["snapshot"]
    gate = stage.gate(CLAIM)
    undo = stage.start("undo", "t", "--snapshot", str(deleted))
    undo.reach(gate)
    assert "orphan_file" in places(lake.cull("erase", "t", *WITHOUT_WAITING, status=6).report)
    gate.open()
    assert undo.finish().report["rows_inserted"] == 99
    erase(lake)
    assert traces(lake) == []


def test_an_older_transaction_that_holds_the_vacuum_back_is_reported(lake):
    lake.sql(CREATE, insert(0, 3, 1))
    with lake.another_connection() as reader:
        reader.execute("BEGIN; FROM t").fetchall()
        receipt = lake.cull("erase", "t", "--where", WHERE, "--json", status=6).report
    assert places(receipt) == {"catalog_pages"}
    assert traces(lake)
    erase(lake)
    assert traces(lake) == []


def copy_to(lake, name, rows=None):
    path = Path(lake.data_path, "main/t", name)
    path.parent.mkdir(exist_ok=True)
    lake.sql(f"COPY ({rows or people(0, 9, 5)}) TO {literal(path)}")
    return path


def schedule(lake, path):
    lake.native(f"INSERT INTO ducklake_files_scheduled_for_deletion VALUES (900, {literal(path)}, false, now())")


PLANTS = {
    "live row": ("data_file", lambda lake: lake.sql(insert(200, 220, 210))),
    "masked row": ("data_file", lambda lake: lake.sql(insert(200, 220, 210), "DELETE FROM t WHERE id = 210")),
    "ended file": ("data_file", lambda lake: lake.sql(insert(200, 220, 210), "DELETE FROM t WHERE id >= 200")),
    "replaced table": (
        "data_file",
        lambda lake: lake.sql(insert(200, 220, 210), f"CREATE OR REPLACE TABLE t AS {people(0, 20)}"),
    ),
    "dead inlined row": ("inlined_row", lambda lake: lake.sql(insert(200, 201, 200), "DELETE FROM t WHERE id = 200")),
    "scheduled file": ("released_file", lambda lake: schedule(lake, copy_to(lake, "ducklake-old.parquet"))),
    "scheduled import": ("imported_file", lambda lake: schedule(lake, copy_to(lake, "../../theirs.parquet"))),
    "orphan": ("orphan_file", lambda lake: copy_to(lake, "ducklake-lost.parquet")),
    "unfinished orphan": ("orphan_file", lambda lake: copy_to(lake, "ducklake-cut.parquet").write_bytes(b"PAR1\0")),
    "path in a delete file": (
        "orphan_file",
        lambda lake: copy_to(lake, "ducklake-x.parquet", f"SELECT 't/email={KEY}/a' AS file_path, 0::BIGINT AS pos"),
    ),
    "file bound": (
        "statistics",
        lambda lake: lake.native(f"UPDATE ducklake_file_column_stats SET max_value = '{KEY}' WHERE column_id = 2"),
    ),
    "bound of a lost file": (
        "statistics",
        lambda lake: lake.native(f"INSERT INTO ducklake_file_column_stats VALUES (900, 1, 3, 1, 1, 0, 'a', '{MARK}')"),
    ),
    "table bound": (
        "statistics",
        lambda lake: lake.native(f"INSERT INTO ducklake_table_column_stats VALUES (1, 3, false, NULL, 'a', '{MARK}')"),
    ),
    "partition value": (
        "partition",
        lambda lake: lake.native(f"INSERT INTO ducklake_file_partition_value VALUES (900, 1, 0, '{KEY}')"),
    ),
    "folder name": ("partition", lambda lake: Path(lake.data_path, f"main/t/email={KEY}").mkdir()),
    "message": ("commit_record", lambda lake: lake.change("delete", "t", "--where", "id = 1", "--message", KEY)),
    "idempotency key": (
        "commit_record",
        lambda lake: lake.change("delete", "t", "--where", "id = 1", "--idempotency-key", f"for-{KEY}"),
    ),
}


@pytest.mark.parametrize("name", PLANTS)
def test_the_receipt_reports_a_copy_that_is_planted_after_the_commit(lake, stage, name):
    place, plant = PLANTS[name]
    lake.sql(CREATE, insert(0, 100, 5))
    # The vacuum's first question is the last step before the search.
    gate = stage.gate(rb"txid_snapshot_xmax")
    ours = stage.start("erase", "t", "--where", WHERE)
    ours.reach(gate)
    plant(lake)
    gate.open()
    run = ours.finish(6)
    assert place in places(run.report)
    assert not run.report["complete"]
    assert MARK not in run.text
