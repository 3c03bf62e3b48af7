"""Updates, merges and dedupes on Iceberg, as pyiceberg and DuckDB read them."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from iceberg.handmade import add_equality
from iceberg.rest import Fault
from iceberg.table import POSITIONS

ROWS = "SELECT i AS id, i // 10 AS p, 0::BIGINT AS n FROM range({}, {}) r(i)"
MASKS = {"write.update.mode": "merge-on-read"}


@pytest.mark.parametrize(
    ("version", "mode"), [(1, None), (2, None), (2, "merge-on-read"), (3, None), (3, "merge-on-read")]
)
def test_each_change_follows_the_tables_mode_and_can_be_undone(catalog, version, mode):
    table = catalog.create([ROWS.format(0, 20)], version, ["p"], MASKS if mode else {}, mode=mode)
    update = table.change("update", "--set", "p = 5", "--where", "id IN (1, 11)")
    assert (update["rows_updated"], update["files_rewritten"]) == (2, 0 if mode else 2)
    assert any("write.update.mode" in hint for hint in update["hints"]) == (version > 1 and not mode)

    feed = table.parquet("FROM (VALUES (1, 7), (2, -1), (3, 0), (30, 7)) v(id, n)")
    merge = table.change("merge", "--from", feed, "--on", "id", "--delete-when", "n < 0")
    assert (merge["rows_updated"], merge["rows_inserted"], merge["rows_deleted"]) == (1, 1, 1)
    assert (table.snapshot["summary"]["operation"], bool(table.live(POSITIONS))) == ("overwrite", bool(mode))
    kept = f"SELECT id, if(id % 10 = 1, 5, p), if(id = 1, 7, 0) FROM ({ROWS.format(0, 20)}) WHERE id <> 2"
    table.assert_holds(f"{kept} UNION ALL SELECT 30, NULL, 7")

    for change in (merge, update):
        table.change("undo", "--snapshot", change["snapshot"])
    table.assert_holds(ROWS.format(0, 20))
    table.assert_no_orphans()


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_dedupe_keeps_the_latest_commits_row_whoever_made_it(catalog, version):
    table = catalog.create([ROWS.format(0, 9), f"SELECT id, p, 1::BIGINT AS n FROM ({ROWS.format(3, 9)})"], version)
    table.change("append", "--from", table.parquet(f"SELECT id, p, 2 AS n FROM ({ROWS.format(6, 9)})"))
    assert table.change("dedupe", "--on", "id")["rows_deleted"] == 9
    table.assert_holds(f"SELECT id, p, id // 3 FROM ({ROWS.format(0, 9)})")


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("copying", [("compact",), ("delete", "--where", "id = 0", "--mode", "copy-on-write")])
def test_a_dedupe_does_not_guess_the_newest_of_copied_rows(catalog, version, copying):
    table = catalog.create(
        [ROWS.format(0, 4), "FROM (VALUES (1::BIGINT, 0::BIGINT, 1::BIGINT), (2, 0, 0)) v(id, p, n)"], version
    )
    table.cull(*copying)
    assert "--order-by" in table.refuses("dedupe", "--on", "id")
    assert table.change("dedupe", "--on", "id", "--where", "id = 2")["rows_deleted"] == 1, "equal rows need no order"
    assert table.change("dedupe", "--on", "id", "--order-by", "n")["rows_deleted"] == 1
    table.assert_holds(f"SELECT id, p, (id = 1)::BIGINT FROM ({ROWS.format(int('delete' in copying), 4)})")


@pytest.mark.parametrize("version", [1, 2])
def test_a_dedupe_trusts_only_files_whose_snapshots_have_not_expired(catalog, version):
    table = catalog.create([ROWS.format(0, 4), f"SELECT id, p, 1::BIGINT AS n FROM ({ROWS.format(1, 3)})"], version)
    table.cull("compact")
    table.change("append", "--from", table.parquet(f"SELECT id, p, 2 AS n FROM ({ROWS.format(2, 4)})"))
    table.cull("expire", "--older-than", "0s")
    assert "--order-by" in table.refuses("dedupe", "--on", "id")
    assert table.change("dedupe", "--on", "id", "--where", "id > 1")["rows_deleted"] == 3, "the append is the newest"
    table.change("dedupe", "--on", "id", "--order-by", "n")
    table.assert_holds(f"SELECT id, p, least(id, 2) FROM ({ROWS.format(0, 4)})")


def test_a_merge_that_only_adds_or_only_removes_is_named_so(catalog):
    table = catalog.create([ROWS.format(0, 5)])
    for flags, operation in (((), "append"), (("--delete-when", "id = 5"), "delete")):
        table.change("merge", "--from", table.parquet(ROWS.format(4, 7)), "--on", "id", *flags)
        assert table.snapshot["summary"]["operation"] == operation


@pytest.mark.parametrize("mode", ["merge-on-read", "copy-on-write"])
def test_a_changed_row_keeps_its_id_and_takes_the_new_sequence_number(catalog, mode):
    table = catalog.create([ROWS.format(0, 5)], 3)
    table.change("update", "--set", "n = 1", "--where", "id = 0", "--mode", mode)
    before = table.lineage()
    table.change("update", "--set", "n = 2", "--where", "id = 1", "--mode", mode)
    updated = table.snapshot["sequence-number"]
    table.change(
        "merge", "--from", table.parquet("FROM (VALUES (2, 3), (9, 3)) v(id, n)"), "--on", "id", "--mode", mode
    )
    after = table.lineage()
    assert len({row_id for row_id, _ in after.values()} - {None}) == 6
    assert after == before | {1: (before[1][0], updated), 2: (before[2][0], updated + 1), 9: (after[9][0], updated + 1)}


def test_a_row_that_an_equality_delete_hides_is_not_brought_back(catalog):
    table = catalog.create([ROWS.format(0, 5)], properties=MASKS)
    table.readers = ("lakecull", "duckdb")
    add_equality(table, "SELECT 2::BIGINT AS id")
    assert table.change("update", "--set", "n = 1", "--all")["rows_updated"] == 4
    table.assert_holds(f"SELECT id, p, 1 FROM ({ROWS.format(0, 5)}) WHERE id <> 2")


def test_an_equality_delete_that_wins_the_race_reaches_the_updated_row(rest):
    direct = rest.catalog.create([ROWS.format(0, 5)], properties=MASKS)
    direct.readers = ("lakecull", "duckdb")
    rest.faults.append(Fault(before=lambda: add_equality(direct, "SELECT 2::BIGINT AS id")))
    report = rest.table().change("update", "--set", "n = 1", "--where", "id IN (1, 2)")
    assert (report["rows_updated"], report["attempts"]) == (1, 2)
    direct.assert_holds(f"SELECT id, p, (id = 1)::BIGINT FROM ({ROWS.format(0, 5)}) WHERE id <> 2")


@pytest.mark.parametrize(("relaxed", "updated"), [("delete", 2), ("update", 1)])
def test_an_update_is_serializable_unless_its_own_property_says_otherwise(rest, relaxed, updated):
    direct = rest.catalog.create([ROWS.format(0, 5)], properties={f"write.{relaxed}.isolation-level": "snapshot"})
    rest.faults.append(Fault(before=lambda: direct.cull("append", "--from", direct.parquet(ROWS.format(5, 6)))))
    assert rest.table().change("update", "--set", "n = 1", "--where", "id >= 4")["rows_updated"] == updated


def test_racing_merges_of_one_new_key_leave_one_row(catalog):
    table = catalog.create([ROWS.format(0, 5)], properties={"write.merge.isolation-level": "snapshot"})
    new = table.parquet(ROWS.format(5, 50))
    with ThreadPoolExecutor(3) as pool:
        runs = list(pool.map(lambda _: table.cull("merge", "--from", new, "--on", "id", "--json"), range(3)))
    assert sorted(run.report["rows_inserted"] for run in runs) == [0, 0, 45]
    table.assert_holds(ROWS.format(0, 50))
