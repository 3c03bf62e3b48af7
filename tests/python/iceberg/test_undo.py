"""Undo on every format version, of changes that masked rows and of those that rewrote files."""

import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.typedef import Record
from pyiceberg.types import StringType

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


def register(table, rows, *partition):
    """Commits a file as it is, with no metrics, as a migration from Hive does."""
    path = table.catalog.folder / "registered.parquet"
    pq.write_table(rows, path)
    file = DataFile.from_args(
        content=DataFileContent.DATA,
        file_path=f"file://{path}",
        file_format=FileFormat.PARQUET,
        partition=Record(*partition),
        record_count=rows.num_rows,
        file_size_in_bytes=path.stat().st_size,
    )
    file.spec_id = table.metadata["default-spec-id"]
    with table.pyiceberg.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
        append.append_data_file(file)


def promote(table, column, kind):
    """pyiceberg cannot promote a date."""
    with table.edit() as metadata:
        old = metadata["schemas"][-1]
        fields = [field | {"type": kind} if field["name"] == column else field for field in old["fields"]]
        metadata["current-schema-id"] = old["schema-id"] + 1
        metadata["schemas"].append(old | {"schema-id": metadata["current-schema-id"], "fields": fields})


def values(table, column, *flags):
    """A column as lakecull reads it, in the order of `id`."""
    rows = pa.ipc.open_stream(table.cull("scan", "--format", "arrow", *flags).stdout).read_all()
    return rows.sort_by("id")[column].to_pylist()


def with_mapped_file(catalog, rows, mode):
    table = catalog.create([rows.slice(0, 0)], mode=mode)
    pq.write_table(rows, catalog.folder / "mapped.parquet")
    table.pyiceberg.add_files([f"file://{catalog.folder}/mapped.parquet"])
    return table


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


@pytest.mark.parametrize("promoted", ["before the delete", "after the delete"])
@pytest.mark.parametrize(
    ("old", "stored", "kind", "then", "now"),
    [
        (pa.int32(), 7, "long", 7, 7),
        (pa.date32(), -1, "timestamp", datetime.date(1969, 12, 31), datetime.datetime.fromisoformat("1969-12-31")),
    ],
    ids=["int", "date"],
)
def test_a_promoted_column_that_only_the_partition_holds_comes_back(catalog, promoted, old, stored, kind, then, now):
    table = catalog.create([pa.schema([("id", pa.int64()), ("p", old)]).empty_table()], partition_by=["p"])
    ids = pa.schema([pa.field("id", pa.int64(), metadata={"PARQUET:field_id": "1"})])
    register(table, pa.table({"id": [1, 2, 3]}, ids), stored)
    first = table.snapshot["snapshot-id"]
    table.upgrade(3)
    if promoted == "before the delete":
        promote(table, "p", kind)
    deleted = table.change("delete", "--where", "id = 2")
    if promoted == "after the delete":
        promote(table, "p", kind)
    undo(table, deleted)
    assert values(table, "p") == [now] * 3
    assert values(table, "p", "--snapshot", first) == [then] * 3


@pytest.mark.parametrize("mode", ["copy-on-write", "merge-on-read"])
def test_a_column_that_was_added_just_before_the_delete_comes_back(catalog, mode):
    table = with_mapped_file(catalog, pa.table({"id": [1]}), mode)
    register(table, pa.table({"id": [2, 3], "c": ["b", "c"]}))
    with table.pyiceberg.update_schema() as schema:
        schema.add_column("c", StringType())
    undo(table, table.change("delete", "--where", "id = 2"))
    assert values(table, "c") == [None, "b", "c"]


def test_a_mapped_name_that_has_passed_to_another_column_is_read_as_the_delete_read_it(catalog):
    table = with_mapped_file(catalog, pa.table({"id": [1, 2, 3], "c": ["a", "b", "c"]}), "copy-on-write")
    with table.pyiceberg.update_schema() as schema:
        schema.rename_column("c", "d")
    deleted = table.change("delete", "--where", "id = 2")
    with table.pyiceberg.update_schema() as schema:
        schema.add_column("c", StringType())
    undo(table, deleted)
    assert (values(table, "d"), values(table, "c")) == (["a", "b", "c"], [None] * 3)


def test_an_undo_that_finds_its_rows_gone_is_recorded_and_keeps_them_out(table):
    append = table.change("append", "--from", table.parquet(DAYS.format("new", 30, 32)))
    deleted = table.change("delete", "--where", "id >= 30")
    empty = undo(table, append)
    assert empty["rows_deleted"] == 0
    assert f"undo of snapshot {append['snapshot']}" in table.cull("history").stdout.decode()
    assert f"later snapshot {empty['snapshot']} " in table.refuses("undo", "--snapshot", deleted["snapshot"], status=4)
    table.assert_holds(OLD)


def test_pyicebergs_upsert_stops_the_undo_of_the_append_that_it_replaced(catalog):
    table = catalog.create([DAYS.format("old", 0, 1)], partition_by=["id"])
    append = table.change("append", "--from", table.parquet(DAYS.format("old", 1, 3)))
    table.pyiceberg.upsert(arrow(DAYS.format("new", 1, 2)), join_cols=["id"])
    assert [one["summary"]["operation"] for one in table.metadata["snapshots"][-2:]] == ["delete", "append"]
    assert "has replaced rows" in table.refuses("undo", "--snapshot", append["snapshot"], status=4)


def test_pyicebergs_delete_alone_does_not_stop_the_undo_of_an_append(catalog):
    table = catalog.create([DAYS.format("old", 0, 1)], partition_by=["id"])
    append = table.change("append", "--from", table.parquet(DAYS.format("old", 1, 3)))
    table.pyiceberg.delete("id = 1")
    undo(table, append)
    table.assert_holds(DAYS.format("old", 0, 1))


def test_a_row_that_was_loaded_again_is_not_doubled_even_after_its_column_changed(catalog):
    table = catalog.create(["SELECT range::INT AS id FROM range(5)"])
    deleted = table.change("delete", "--keys", table.parquet("SELECT 1 AS id"), "--on", "id")
    promote(table, "id", "long")
    with table.pyiceberg.update_schema() as schema:
        schema.rename_column("id", "key")
    table.pyiceberg.append(arrow("SELECT 1::BIGINT AS key"))
    later = table.snapshot["snapshot-id"]
    table.pyiceberg.append(arrow("SELECT 9::BIGINT AS key"))
    assert f"later snapshot {later} " in table.refuses("undo", "--snapshot", deleted["snapshot"], status=4)


def test_the_digest_of_a_request_is_short_only_if_the_history_hides_its_values(catalog):
    table = catalog.create([DAYS.format("old", 0, 5), DAYS.format("secret", 5, 6)])
    keys = table.parquet("SELECT 2::BIGINT AS id")
    for key, (flags, digits) in enumerate(
        [(["--where", "id = 1"], 32), (["--where", "v = 'secret'"], 4), (["--keys", keys, "--on", "id"], 4)]
    ):
        table.change("delete", *flags, "--idempotency-key", key)
        assert len(table.snapshot["summary"]["lakecull.request"]) == digits
        assert table.change("delete", *flags, "--idempotency-key", key)["replayed"]
