"""Compaction of an Iceberg table is a `replace` that other engines read as no change."""

import pyarrow.parquet as pq
import pytest

from iceberg.handmade import add_equality, add_positions, by_first_id
from iceberg.table import DATA, EQUALITY, POSITIONS, rows_of


def numbers(start, stop):
    return f"SELECT n AS id, n % 3 AS lane, 'row ' || n AS name FROM range({start}, {stop}) r(n)"


def hundreds(count):
    return [numbers(start, start + 100) for start in range(0, count * 100, 100)]


def compact(table, *flags):
    """Compacts, and checks that every snapshot reads as before and that a second run does nothing."""
    rows, snapshots = rows_of(table.read()), [one["snapshot-id"] for one in table.metadata["snapshots"]]

    def past():
        if "pyiceberg" not in table.readers:
            return None
        return [rows_of(table.pyiceberg.scan(snapshot_id=snapshot).to_arrow()) for snapshot in snapshots]

    before = past()
    report = table.change("compact", *flags)
    assert table.snapshot["summary"]["operation"] == "replace"
    table.assert_holds(rows)
    assert past() == before
    location = table.location
    assert table.change("compact", *flags)["snapshot"] is None
    assert table.location == location
    return report["files_rewritten"], report["data_files_written"], report["rows_purged"]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_small_files_and_their_deletes_become_one_clean_file(catalog, version):
    table = catalog.create(hundreds(3), version, mode=None if version == 1 else "merge-on-read")
    table.delete("id BETWEEN 90 AND 120")
    lineage = table.lineage() if version == 3 else None
    assert compact(table) == (3, 1, 0 if version == 1 else 31)
    assert (len(table.live(DATA)), table.live(POSITIONS)) == (1, [])
    assert lineage is None or table.lineage() == lineage
    table.assert_no_orphans()
    table.delete("id = 5")


def test_pyiceberg_writes_and_expires_afterwards(catalog):
    table = catalog.create(hundreds(2), partition_by=["lane"])
    table.delete("id = 5")
    assert compact(table, "--where", "lane = 2") == (2, 1, 1)
    assert compact(table) == (4, 2, 0)
    table.pyiceberg.delete("id < 50")
    table.pyiceberg.append(table.read("pyiceberg").slice(0, 0))
    old = [one["snapshot-id"] for one in table.metadata["snapshots"]][:-1]
    table.pyiceberg.maintenance.expire_snapshots().by_ids(old).commit()
    table.assert_holds(numbers(50, 200))


def test_equality_deletes_and_shared_position_files_are_applied_and_dropped(catalog):
    table = catalog.create(hundreds(3))
    table.readers = ("lakecull", "duckdb")
    first, second, _ = by_first_id(table)
    add_positions(table, [(first, [1, 2]), (second, [0])])
    add_equality(table, "SELECT 250::BIGINT AS id")
    assert compact(table) == (3, 1, 4)
    assert table.live(POSITIONS) == table.live(EQUALITY) == []
    table.assert_holds(f"FROM ({numbers(0, 300)}) WHERE id NOT IN (1, 2, 100, 250)")


def test_files_of_an_older_spec_are_rewritten_under_the_current_one(catalog):
    table = catalog.create(hundreds(2))
    rows = table.read("pyiceberg")
    with table.pyiceberg.update_spec() as spec:
        spec.add_identity("lane")
    table.pyiceberg.append(rows)
    assert compact(table) == (5, 3, 0)
    assert sorted(file["partition"]["lane"] for file in table.live(DATA)) == [0, 1, 2]


def test_a_sorted_table_stays_sorted(catalog):
    table = catalog.create(hundreds(3))
    order = [{"source-id": 3, "transform": "identity", "direction": "desc", "null-order": "nulls-last"}]
    with table.edit() as metadata:
        metadata["sort-orders"].append({"order-id": 1, "fields": order})
        metadata["default-sort-order-id"] = 1
    compact(table)
    [file] = table.live(DATA)
    names = pq.read_table(file["file_path"].removeprefix("file://"))["name"].to_pylist()
    assert (file["sort_order_id"], names) == (1, sorted(names, reverse=True))


def test_through_a_rest_catalog(catalog, rest):
    table = catalog.create(hundreds(2))
    table.address = f"iceberg:{rest.url}"
    table.delete("id = 5")
    assert compact(table) == (2, 1, 1)
    assert table.change("repair")["files_repaired"] == 0
