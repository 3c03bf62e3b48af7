"""Drops and masks on tables that pyiceberg wrote. `Table.delete` checks rows, counts and summaries each time."""

from pathlib import Path

import pytest

from iceberg import duck
from iceberg.handmade import add_equality, add_positions, by_first_id, edit_files, relist
from iceberg.table import DATA, EQUALITY, POSITIONS, arrow, rows_of

THREE_PARTITIONS = "SELECT i AS id, i // 10 AS p FROM range(30) t(i)"


def ids(first, end):
    return f"SELECT i AS id FROM range({first}, {end}) t(i)"


def fates(report):
    return report["files_dropped"], report["delete_files_written"]


@pytest.mark.backends("sqlite", "postgres")
def test_a_whole_partition_is_dropped_unread_and_part_of_one_is_masked(catalog, version):
    table = catalog.create([THREE_PARTITIONS], version, ["p"], {"write.metadata.metrics.default": "none"})
    before = table.read()
    # Without the file, any attempt to open it would fail.
    Path(next(file for file in table.live(DATA) if file["partition"] == {"p": 1})["file_path"][7:]).unlink()
    report = table.delete("p = 1", before)
    assert (fates(report), report["files_scanned"], report["files_skipped"]) == ((1, 0), 0, 2)
    assert table.live(POSITIONS) == []

    assert fates(table.delete("p = 2 AND id > 26")) == (0, 1)
    [mask] = table.live(POSITIONS)
    assert (mask["partition"], mask["record_count"]) == ({"p": 2}, 3)
    assert mask["file_format"] == {2: "PARQUET", 3: "PUFFIN"}[version]
    assert mask["referenced_data_file"] in {file["file_path"] for file in table.live(DATA)}
    assert table.snapshot["summary"]["operation"] == "delete"


@pytest.mark.parametrize(
    ("files", "where", "expected"),
    [(1, "id < 10", (1, 0)), (1, "id < 9", (0, 1)), (3, "id >= 10", (2, 0)), (3, "id BETWEEN 5 AND 24", (1, 2))],
)
def test_unpartitioned_files_are_dropped_or_masked(catalog, version, files, where, expected):
    table = catalog.create([ids(10 * n, 10 * n + 10) for n in range(files)], version)
    assert fates(table.delete(where)) == expected
    assert (len(table.live(DATA)), len(table.live(POSITIONS))) == (files - expected[0], expected[1])


def test_a_delete_that_matches_nothing_new_writes_nothing(catalog, version):
    table = catalog.create([ids(0, 10)], version)
    table.delete("id = 3")
    before = table.location, table.files()
    assert [table.delete(where)["snapshot"] for where in ("id = 3", "id > 99")] == [None, None]
    assert (table.location, table.files()) == before


def test_a_file_emptied_in_steps_is_dropped_with_its_delete_file(catalog, version):
    table = catalog.create([ids(0, 10), ids(10, 20)], version)
    table.delete("id < 3")
    assert fates(table.delete("id BETWEEN 2 AND 5")) == (0, 1)
    assert [file["record_count"] for file in table.live(POSITIONS)] == [6]
    assert fates(table.delete("id BETWEEN 6 AND 9")) == (1, 0)
    assert (len(table.live(DATA)), table.live(POSITIONS)) == (1, [])
    assert table.snapshot["summary"]["deleted-records"] == "10"


def test_rows_hidden_by_key_do_not_count_towards_a_drop(catalog, version):
    table = catalog.create([ids(0, 10)])
    keys = add_equality(table, ids(0, 5))
    table.upgrade(version)
    table.readers = ("lakecull", "duckdb")
    assert table.delete("id BETWEEN 3 AND 6")["rows_deleted"] == 2
    assert fates(table.delete("id >= 5")) == (0, 1)
    assert (len(table.live(DATA)), [file["file_path"] for file in table.live(EQUALITY)]) == (1, [keys])


def test_keys_apply_to_older_files_of_their_partition_or_of_all(catalog, version):
    rows = "SELECT nullif(i % 5, 0) AS k, i // 5 AS p FROM range(15) t(i)"
    table = catalog.create([rows], partition_by=["p"])
    add_equality(table, "SELECT 1::BIGINT AS k", {"p": 0})
    add_equality(table, "SELECT NULL::BIGINT AS k")
    table.pyiceberg.append(arrow(rows))
    table.upgrade(version)
    # pyiceberg reads no equality deletes, and DuckDB applies those of one partition to all.
    table.readers = ("lakecull",)
    live = f"FROM ({rows} UNION ALL {rows} WHERE k IS NOT NULL AND NOT (k = 1 AND p = 0))"
    assert fates(table.delete("p = 0", arrow(live))) == (2, 0)
    table.delete("k IS NULL OR k = 1", arrow(f"{live} WHERE p <> 0"))
    assert len(table.live(EQUALITY)) == 2


def test_keys_outside_a_files_bounds_are_not_read(catalog, version):
    table = catalog.create([ids(0, 10), ids(10, 20)])
    bound = [{"key": 1, "value": (15).to_bytes(8, "little")}]
    keys = add_equality(table, ids(15, 16), lower_bounds=bound, upper_bounds=bound)
    table.upgrade(version)
    Path(keys[7:]).unlink()
    assert table.change("delete", "--where", "id < 10")["rows_deleted"] == 10
    assert Path(keys).name in table.refuses("delete", "--where", "id >= 10")


def test_a_key_column_still_counts_after_it_is_dropped(catalog, version):
    table = catalog.create(["SELECT i AS id, i % 2 AS k FROM range(10) t(i)"])
    add_equality(table, "SELECT 1::BIGINT AS k")
    with table.pyiceberg.update_schema() as schema:
        schema.delete_column("k")
    table.upgrade(version)
    table.readers = ("lakecull",)
    assert table.delete("id < 5", arrow("SELECT 2 * i AS id FROM range(5) t(i)"))["rows_deleted"] == 3


def test_a_shared_position_file_outlives_one_of_its_data_files(catalog, version):
    table = catalog.create([ids(0, 10), ids(10, 20)])
    first, second = by_first_id(table)
    shared = add_positions(table, [(first, [0, 1]), (second, [2, 3])])
    table.upgrade(version)
    assert fates(table.delete("id BETWEEN 2 AND 9")) == (1, 0)
    assert [file["file_path"] for file in table.live(POSITIONS)] == [shared]
    table.assert_holds(f"{ids(10, 20)} WHERE id NOT IN (12, 13)")

    table.delete("id IN (13, 14)")
    [own] = [file for file in table.live(POSITIONS) if file["file_path"] != shared]
    assert (own["record_count"], len(table.live(POSITIONS))) == ({2: 1, 3: 3}[version], 2)


def test_a_new_delete_absorbs_overlapping_position_files_and_removes_the_scoped_ones(catalog, version):
    table = catalog.create([ids(0, 10), ids(10, 20)])
    first, second = by_first_id(table)
    add_positions(table, [(first, [0, 1, 2, 3])], scoped=True)
    add_positions(table, [(first, [1, 2, 3, 4])], scoped=True)
    shared = add_positions(table, [(first, [5]), (second, [0])])
    table.upgrade(version)
    assert fates(table.delete("id = 9")) == (0, 1)
    counts = {file["file_path"] == shared: file["record_count"] for file in table.live(POSITIONS)}
    assert (len(table.live(POSITIONS)), counts) == (2, {True: 2, False: {2: 6, 3: 7}[version]})


def test_a_position_file_that_a_vector_hides_goes_with_its_data_file(catalog):
    table = catalog.create([ids(0, 10), ids(10, 20)])
    add_positions(table, [(by_first_id(table)[0], [0])], scoped=True)
    [old] = [manifest for manifest in table.manifests() if manifest["content"] == 1]
    table.upgrade(3)
    table.delete("id = 1")
    # As a writer that leaves the older file in place would have committed it.
    relist(table, [one for one in table.manifests() if one["deleted_files_count"] == 0] + [old])
    assert len(table.live(POSITIONS)) == 2
    assert fates(table.delete("id < 10")) == (1, 0)
    assert table.live(POSITIONS) == []


def test_a_position_past_the_end_stops_the_delete(catalog, version):
    table = catalog.create([ids(0, 10)])
    add_positions(table, [(table.live(DATA)[0], [10])], scoped=True)
    table.upgrade(version)
    assert "position 10" in table.refuses("delete", "--where", "id = 1")


def test_row_ids_survive_drops_and_masks(catalog):
    table = catalog.create([THREE_PARTITIONS], 3, ["p"])
    table.change("append", "--from", table.parquet("SELECT i AS id, i // 10 AS p FROM range(30, 60) t(i)"))
    before = table.row_ids()
    assert sorted(int(row[0]) for row in before) == list(range(60))
    for where in ("p IN (0, 3)", "id IN (15, 55)", "p = 4"):
        table.delete(where)
        assert table.row_ids() <= before
    table.change("append", "--from", table.parquet("SELECT 99::BIGINT AS id, 9::BIGINT AS p"))
    [new] = table.row_ids() - before
    assert 60 <= int(new[0]) < table.metadata["next-row-id"]


def test_old_snapshots_read_as_before(catalog, version):
    table = catalog.create([THREE_PARTITIONS], version, ["p"])
    first, before = table.snapshot["snapshot-id"], rows_of(table.read())
    table.delete("p = 0 OR id = 15")
    assert rows_of(table.pyiceberg.scan(snapshot_id=first).to_arrow()) == before
    assert rows_of(duck.run(f"FROM iceberg_scan('{table.location}', snapshot_from_id = {first})")) == before
    assert table.cull("scan", "--snapshot", first, "--count").text.strip() == "30"
    assert "no snapshot 7" in table.refuses("scan", "--snapshot", 7)


def test_the_manifests_of_version_1_outlive_an_upgrade(catalog, version):
    table = catalog.create([THREE_PARTITIONS], 1, ["p"])
    assert fates(table.delete("p = 0")) == (1, 0)
    table.change("append", "--from", table.parquet("SELECT 30::BIGINT AS id, 3::BIGINT AS p"))
    table.assert_holds("SELECT i, i // 10 FROM range(10, 31) t(i)")
    table.upgrade(version)
    # DuckDB cannot read a version 1 manifest list in an upgraded table.
    assert fates(table.delete("id < 25", table.read("pyiceberg"))) == (1, 1)


@pytest.mark.parametrize("file_format", ["ORC", "AVRO"])
def test_other_file_formats_can_be_dropped_and_not_read(catalog, version, file_format):
    table = catalog.create([THREE_PARTITIONS], partition_by=["p"])
    edit_files(table, lambda file: file.update(file_format=file_format))
    table.upgrade(version)
    assert file_format in table.refuses("delete", "--where", "id < 15")
    assert fates(table.change("delete", "--where", "p = 0")) == (1, 0)


def test_an_encrypted_file_is_refused(catalog):
    table = catalog.create([ids(0, 10)])
    edit_files(table, lambda file: file.update(key_metadata=b"key"))
    assert "encrypted" in table.refuses("delete", "--all")


@pytest.mark.parametrize("codec", ["null", "bzip2"])
def test_manifests_in_other_codecs(catalog, codec):
    table = catalog.create([THREE_PARTITIONS], partition_by=["p"])
    before = table.read()
    edit_files(table, lambda file: None, codec)
    if codec == "bzip2":
        assert "bzip2" in table.refuses("delete", "--where", "p = 0")
    else:
        table.delete("p = 0", before)
