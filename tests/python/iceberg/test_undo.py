"""Undo on every format version, of changes that masked rows and of those that rewrote files."""

import pytest

from iceberg.table import DATA, arrow

DAYS = "SELECT i AS id, DATE '2025-01-01' + (i // 10)::INT AS day, '{}' AS v FROM range({}, {}) t(i)"
OLD = DAYS.format("old", 0, 30)
WAYS = [(1, "copy-on-write"), (2, "copy-on-write"), (2, "merge-on-read"), (3, "copy-on-write"), (3, "merge-on-read")]


@pytest.fixture(params=WAYS, ids=lambda way: f"v{way[0]}-{way[1]}")
def table(request, catalog):
    version, mode = request.param
    return catalog.create([OLD], version, ["day"], {"write.delete.mode": mode, "write.merge.mode": mode})


def undo(table, report, *flags):
    return table.change("undo", "--snapshot", report["snapshot"], *flags)


def test_a_delete_comes_back_as_copies_in_a_new_overwrite(table):
    files = {file["file_path"] for file in table.live(DATA)}
    deleted = table.change("delete", "--where", "id < 13")
    dropped = files - {file["file_path"] for file in table.live(DATA)}
    assert dropped
    assert deleted["undo"]

    assert undo(table, deleted)["rows_inserted"] == 13
    table.assert_holds(OLD)
    assert table.snapshot["summary"]["operation"] == "overwrite"
    assert table.snapshot["parent-snapshot-id"] == deleted["snapshot"]
    assert not dropped & {file["file_path"] for file in table.live(DATA)}


def test_added_rows_are_followed_through_later_rewrites_and_undos(table):
    upsert = table.change("overwrite", "--from", table.parquet(DAYS.format("new", 25, 35)), "--on", "id")
    append = table.change("append", "--from", table.parquet(DAYS.format("new", 32, 36)))
    undo(table, table.change("delete", "--where", "id IN (21, 26, 27, 33, 35)"))
    table.change("delete", "--where", "id IN (22, 34)")
    table.change("delete", "--where", "id = 21")
    assert undo(table, upsert)["rows_deleted"] == 9
    assert undo(table, append)["rows_deleted"] == 3
    table.assert_holds(f"{OLD} WHERE id NOT IN (21, 22)")


def test_a_later_upsert_stops_only_the_undo_of_its_own_keys(table):
    free, blocked = (table.change("delete", "--where", f"id = {key}") for key in (1, 2))
    later = table.change("overwrite", "--from", table.parquet(DAYS.format("old", 2, 4)), "--on", "id")
    assert f"later snapshot {later['snapshot']} " in table.refuses("undo", "--snapshot", blocked["snapshot"], status=4)
    undo(table, free)
    table.assert_holds(OLD)


def test_another_engines_delete_stops_it_and_its_append_does_not(catalog):
    table = catalog.create([OLD])
    first, second = (table.change("delete", "--where", f"id = {key}") for key in (1, 2))
    table.pyiceberg.append(arrow(DAYS.format("old", 30, 31)))
    undo(table, first)
    table.pyiceberg.delete("id = 30")
    later = table.snapshot["snapshot-id"]
    assert f"later snapshot {later} " in table.refuses("undo", "--snapshot", second["snapshot"], status=4)
    undo(table, second, "--force")
    table.assert_holds(OLD)
    assert "not a change that lakecull made" in table.refuses("undo", "--snapshot", later)


@pytest.mark.parametrize("mode", ["copy-on-write", "merge-on-read"])
def test_restored_rows_keep_their_row_ids(catalog, mode):
    table = catalog.create([OLD], 3, ["day"])
    table.change("append", "--from", table.parquet(DAYS.format("old", 30, 35)))
    row_ids = table.row_ids()
    undo(table, table.change("delete", "--where", "id < 13 OR id = 31", "--mode", mode))
    assert table.row_ids() == row_ids


def test_it_is_refused_after_a_compaction_has_moved_the_added_rows(catalog):
    table = catalog.create([OLD])
    append = table.change("append", "--from", table.parquet(DAYS.format("new", 30, 35)))
    table.pyiceberg.overwrite(table.read("pyiceberg"))
    with table.edit() as metadata:
        for snapshot in metadata["snapshots"][-2:]:
            snapshot["summary"]["operation"] = "replace"
    assert "has moved rows" in table.refuses("undo", "--snapshot", append["snapshot"], "--force")


def test_it_is_refused_once_the_snapshot_before_has_expired(catalog):
    table = catalog.create([OLD])
    before = table.snapshot["snapshot-id"]
    deleted = table.change("delete", "--where", "id = 1")
    table.pyiceberg.maintenance.expire_snapshots().by_id(before).commit()
    assert "expired" in table.refuses("undo", "--snapshot", deleted["snapshot"])


def test_no_undo_is_offered_by_a_catalog_that_keeps_no_history(rest):
    rest.catalog.create([OLD])
    rest.vended = {"config": {"nessie.is-nessie-catalog": "true"}}
    assert rest.table().change("delete", "--where", "id = 1")["undo"] is None
