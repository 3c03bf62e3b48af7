"""Copy-on-write: which tables get it, what the copies hold, and deletes that race with it."""

import pyarrow.parquet as pq
import pytest
from pyiceberg.transforms import BucketTransform, IdentityTransform
from pyiceberg.types import DoubleType, LongType, StringType

from iceberg.handmade import add_equality, add_positions, by_first_id
from iceberg.rest import Fault
from iceberg.table import DATA, EQUALITY, POSITIONS, TYPES, arrow, rows_of

ROWS = "SELECT i AS id, i // 10 AS p, 'v' || i AS s FROM range({}, {}) t(i)"
COPY = "copy-on-write"
SMALL_GROUPS = {"write.parquet.row-group-limit": "4"}


def paths(files):
    return {file["file_path"] for file in files}


@pytest.mark.parametrize(
    ("version", "mode"), [(1, None), (1, "merge-on-read"), (2, None), (2, COPY), (3, None), (3, COPY)]
)
def test_only_the_files_that_lose_some_rows_are_copied(catalog, version, mode):
    table = catalog.create([ROWS.format(0, 30)], version, ["p"], SMALL_GROUPS, mode=mode)
    parent, before = table.snapshot["snapshot-id"], table.live(DATA)
    table.delete("p = 0 OR id = 15")
    assert table.snapshot["summary"]["operation"] == "overwrite"
    assert not any(manifest.get("content") for manifest in table.manifests())
    files = {file["partition"]["p"]: file for file in table.live(DATA)}
    assert {p: (file["record_count"], file["file_path"] in paths(before)) for p, file in files.items()} == {
        1: (9, False),
        2: (10, True),
    }
    assert table.metadata["format-version"] == version
    assert table.pyiceberg.scan(snapshot_id=parent).to_arrow().num_rows == 30
    assert table.pyiceberg.scan(row_filter="id = 19").to_arrow().num_rows == 1

    table.delete("p = 1")
    assert table.snapshot["summary"]["operation"] == "delete"


def test_an_unset_mode_names_the_property_and_masks_once_there_are_delete_files(catalog, version):
    table = catalog.create([ROWS.format(0, 20)], version, ["p"], mode=None)
    before = table.files()
    assert (table.change("delete", "--where", "id = 1", "--dry-run")["rows_deleted"], table.files()) == (1, before)
    run = table.cull("delete", "--where", "id = 1")
    assert "write.delete.mode" in run.text + run.stderr
    table.change("delete", "--where", "id = 2", "--mode", "merge-on-read")
    table.delete("id = 12")
    assert len(table.live(POSITIONS)) == 2
    table.change("delete", "--where", "id IN (3, 13)", "--mode", COPY)
    assert table.live(POSITIONS) == []
    table.assert_holds(ROWS.format(0, 20) + " WHERE id NOT IN (1, 2, 3, 12, 13)")


def test_version_1_cannot_be_told_to_mask(catalog):
    table = catalog.create([ROWS.format(0, 10)], 1)
    assert "format version 1" in table.refuses("delete", "--where", "id = 1", "--mode", "merge-on-read")


def test_an_overwrite_by_key_follows_the_merge_mode_and_gives_its_rows_new_ids(catalog, version):
    table = catalog.create([ROWS.format(0, 10)], version, properties={"write.merge.mode": COPY})
    new = "SELECT 3::BIGINT AS id, 0::BIGINT AS p, 'new' AS s"
    report = table.change("overwrite", "--from", table.parquet(new), "--on", "id")
    assert (report["rows_deleted"], report["rows_inserted"], table.live(POSITIONS)) == (1, 1, [])
    table.assert_holds(f"{ROWS.format(0, 10)} WHERE id <> 3 UNION ALL {new}")
    if version == 3:
        assert len({row_id for row_id, _ in table.lineage().values()} - {None}) == 10


def test_a_copy_leaves_out_what_every_kind_of_delete_hid(catalog, version):
    table = catalog.create([ROWS.format(0, 10), ROWS.format(10, 20)], properties=SMALL_GROUPS, mode=COPY)
    first, second = by_first_id(table)
    add_positions(table, [(first, [0, 1])], scoped=True)
    shared = add_positions(table, [(first, [2]), (second, [2])])
    keys = add_equality(table, "SELECT unnest([8, 18])::BIGINT AS id")
    table.upgrade(version)
    table.readers = ("lakecull", "duckdb")
    table.change("delete", "--where", "id = 3", "--mode", "merge-on-read")
    assert table.change("delete", "--where", "id IN (2, 8, 9)")["rows_deleted"] == 1
    table.assert_holds(ROWS.format(0, 20) + " WHERE id NOT IN (0, 1, 2, 3, 8, 9, 12, 18)")
    assert (paths(table.live(POSITIONS)), paths(table.live(EQUALITY))) == ({shared}, {keys})
    assert [file["record_count"] for file in by_first_id(table)] == [4, 10]


def test_a_file_whose_other_rows_keys_hide_is_dropped(catalog):
    table = catalog.create([ROWS.format(0, 4)], mode=COPY)
    add_equality(table, "SELECT unnest([0, 1])::BIGINT AS id")
    assert (table.change("delete", "--where", "id >= 2")["rows_deleted"], table.live(DATA)) == (2, [])


@pytest.mark.parametrize("version", [1, 2, 3])
def test_every_type_survives_a_copy(catalog, version):
    table = catalog.create([TYPES], version, properties={"write.parquet.row-group-limit": "2"}, mode=COPY)
    table.delete("l = 0", arrow(TYPES))
    assert list(table.pyiceberg.scan(row_filter="l > 9").plan_files()) == []
    assert table.pyiceberg.scan(row_filter="l = 9").to_arrow().num_rows == 1


@pytest.mark.parametrize("version", [1, 2, 3])
def test_copies_follow_the_current_schema_and_spec(catalog, version):
    old = "SELECT i::INT AS a, (i / 2)::FLOAT AS f, i // 6 AS p, i % 2 AS q, 7 AS gone FROM range(12) t(i)"
    table = catalog.create([old], min(version, 2), ["p"], SMALL_GROUPS, mode=COPY)
    with table.pyiceberg.update_schema() as schema:
        schema.rename_column("a", "id").update_column("f", DoubleType()).delete_column("gone")
    with table.pyiceberg.update_schema() as schema:
        schema.update_column("id", LongType()).add_column("gone", StringType())
    with table.pyiceberg.update_spec() as spec:
        spec.remove_field("p").add_field("q", IdentityTransform()).add_field("id", BucketTransform(2))
    table.upgrade(version)
    old_files = paths(table.live(DATA))
    now = "SELECT i AS id, i / 2 AS f, i // 6 AS p, i % 2 AS q, NULL::VARCHAR AS gone FROM range(12) t(i)"
    table.delete("id = 5", arrow(now))
    copies = [file for file in table.live(DATA) if file["file_path"] not in old_files]
    assert sum(file["record_count"] for file in copies) == 5
    for file in copies:
        rows = pq.ParquetFile(file["file_path"][7:]).read()
        assert rows.column_names[:5] == ["id", "f", "p", "q", "gone"]
        assert set(rows["q"].to_pylist()) == {file["partition"]["q"]}
    for id in range(5):
        assert table.pyiceberg.scan(row_filter=f"id = {id}").to_arrow().num_rows == 1


def test_a_copy_stores_initial_defaults_and_the_values_of_a_file_without_ids(catalog):
    rows = arrow("SELECT i AS id, 'x' || i AS s FROM range(6) t(i)")
    table = catalog.create([rows.slice(0, 0)], mode=COPY)
    pq.write_table(rows.select(["s", "id"]), catalog.folder / "added.parquet", row_group_size=2)
    table.pyiceberg.add_files([f"file://{catalog.folder}/added.parquet"])
    table.upgrade(3)
    with table.edit() as metadata:
        added = {"id": 3, "name": "d", "type": "int", "required": False, "initial-default": 7, "write-default": 8}
        metadata["schemas"].append(
            {"type": "struct", "schema-id": 1, "fields": [*metadata["schemas"][0]["fields"], added]}
        )
        metadata |= {"current-schema-id": 1, "last-column-id": 3}
    table.delete("id = 2", arrow("SELECT i AS id, 'x' || i AS s, 7 AS d FROM range(6) t(i)"))


@pytest.mark.parametrize("origin", ["appended", "upgraded"])
def test_rows_keep_their_ids_and_versions_through_copies_of_copies(catalog, origin):
    first = ROWS.format(0, 20 if origin == "upgraded" else 0)
    table = catalog.create([first], 3, ["p"], SMALL_GROUPS, mode=COPY)
    if origin == "appended":
        table.change("append", "--from", table.parquet(ROWS.format(0, 20)))
    table.delete("id = 0")
    table.change("append", "--from", table.parquet(ROWS.format(20, 30)))
    expected = table.lineage()
    assert len({row_id for row_id, _ in expected.values()} - {None}) == 29
    # A row that is copied before it has an id begins its lineage there, as in Spark.
    assert [expected[id][1] for id in (1, 10, 20)] == [2 if origin == "upgraded" else 1, 1, 3]
    for ids in ([1, 15, 29], [2, 11], [9]):
        table.delete(f"id IN ({str(ids)[1:-1]})")
        expected = {id: lineage for id, lineage in expected.items() if id not in ids}
        assert table.lineage() == expected
    table.change("append", "--from", table.parquet(ROWS.format(30, 31)))
    assert table.lineage()[30][0] > max(row_id for row_id, _ in expected.values())


def interleave(rest, monkeypatch, moment, rival):
    """Runs the rival while the next command waits for an answer: to its commit's first load, or to the commit."""
    if moment == "during the swap":
        rest.faults.append(Fault(before=rival))
        return
    serve, loads = rest.answer, []

    def answer(method, target, *others):
        if method == "GET" and target.endswith("/tables/t"):
            loads.append(target)
            if len(loads) == 2:
                rival()
        return serve(method, target, *others)

    monkeypatch.setattr(rest, "answer", answer)


@pytest.mark.parametrize("retries", [0, 1])
@pytest.mark.parametrize("moment", ["before the check", "during the swap"])
@pytest.mark.parametrize("kind", ["position", "equality"])
def test_any_delete_on_a_source_is_a_conflict(rest, monkeypatch, version, kind, moment, retries):
    properties = {"write.delete.isolation-level": "snapshot", "commit.retry.min-wait-ms": "1"}
    direct, table = rest.catalog.create([ROWS.format(0, 20)], version, ["p"], properties, mode=COPY), rest.table()
    direct.change("append", "--from", direct.parquet(ROWS.format(20, 30)))
    rivals = {
        "position": lambda: direct.cull("delete", "--where", "id = 2", "--mode", "merge-on-read"),
        "equality": lambda: add_equality(direct, "SELECT 2::BIGINT AS id", {"p": 0}),
    }
    interleave(rest, monkeypatch, moment, rivals[kind])
    run = table.cull("delete", "--where", "id IN (1, 11)", "--retries", retries, status=0 if retries else 3)
    assert retries or "deleted from the same data file" in run.stderr
    table.readers = ("lakecull", "duckdb")
    table.assert_holds(ROWS.format(0, 30) + (" WHERE id NOT IN (1, 2, 11)" if retries else " WHERE id <> 2"))
    table.assert_no_orphans()


@pytest.mark.parametrize("moment", ["before the check", "during the swap"])
def test_a_delete_in_another_partition_is_no_conflict(rest, monkeypatch, moment):
    direct, table = rest.catalog.create([ROWS.format(0, 20)], partition_by=["p"], mode=COPY), rest.table()
    interleave(rest, monkeypatch, moment, lambda: add_equality(direct, "SELECT 12::BIGINT AS id", {"p": 1}))
    table.change("delete", "--where", "id = 1", "--retries", 0)
    assert rows_of(table.read()) == rows_of(arrow(ROWS.format(0, 20)), "id NOT IN (1, 12)")


def test_a_copy_keeps_the_row_ids_that_a_rival_gives_out_after_an_upgrade(rest):
    direct, table, given = rest.catalog.create([ROWS.format(0, 10)], 3, mode=COPY), rest.table(), {}

    def rival():
        direct.cull("append", "--from", direct.parquet(ROWS.format(10, 20)))
        given.update(direct.lineage())

    rest.faults.append(Fault(before=rival))
    table.change("delete", "--where", "id = 1")
    assert table.lineage() == {id: lineage for id, lineage in given.items() if id != 1}
