"""What every commit does for a table's health: sorted files, merged manifests and few metadata files."""

import pyarrow.parquet as pq
import pytest
from pyiceberg.table.sorting import NullOrder
from pyiceberg.transforms import IdentityTransform, TruncateTransform
from pyiceberg.types import LongType

from iceberg import duck
from iceberg.table import DATA, arrow, rows_of

ROWS = "SELECT i AS id, i // 10 AS p FROM range({}, {}) t(i)"
MIXED = "SELECT i AS id, i % 2 AS p, nullif((i * 7) % 11, 3) || 'é' AS s FROM range({}, {}) t(i)"
MERGING = {"commit.manifest.min-count-to-merge": "3"}


def sorted_table(catalog, version, mode):
    table = catalog.create([MIXED.format(0, 40)], 2, ["p"], {"write.update.mode": mode}, mode=mode)
    with table.pyiceberg.update_sort_order() as order:
        order.desc("s", TruncateTransform(1), NullOrder.NULLS_FIRST)
        order.desc("id", IdentityTransform())
    table.upgrade(version)
    return table


def assert_new_files_are_sorted(table, *command):
    before = {file["file_path"] for file in table.live(DATA)}
    table.change(*command)
    new = [file for file in table.live(DATA) if file["file_path"] not in before]
    assert new
    for file in new:
        path = file["file_path"].removeprefix("file://")
        expected = arrow(f"SELECT id FROM '{path}' ORDER BY s[1] DESC NULLS FIRST, id DESC")["id"].to_pylist()
        assert pq.ParquetFile(path).read()["id"].to_pylist() == expected
        assert file["sort_order_id"] == table.metadata["default-sort-order-id"] != 0


@pytest.mark.parametrize("mode", ["merge-on-read", "copy-on-write"])
def test_every_write_to_a_sorted_table_gives_sorted_files(catalog, version, mode):
    table = sorted_table(catalog, version, mode)
    assert_new_files_are_sorted(table, "append", "--from", table.parquet(MIXED.format(40, 80)))
    assert_new_files_are_sorted(table, "overwrite", "--from", table.parquet(MIXED.format(30, 50)), "--on", "id")
    assert_new_files_are_sorted(table, "delete", "--where", "id IN (2, 9, 33, 61)", "--mode", "copy-on-write")
    assert_new_files_are_sorted(table, "undo", "--snapshot", table.snapshot["snapshot-id"])
    assert_new_files_are_sorted(table, "update", "--set", "s = 'z'", "--where", "id IN (5, 45, 70)")
    assert_new_files_are_sorted(table, "compact")
    table.assert_holds(f"SELECT id, p, if(id IN (5, 45, 70), 'z', s) AS s FROM ({MIXED.format(0, 80)})")


def test_sorting_a_copy_keeps_row_lineage(catalog):
    table = sorted_table(catalog, 3, "copy-on-write")
    table.change("append", "--from", table.parquet(MIXED.format(40, 50)))
    before = table.lineage()
    assert_new_files_are_sorted(table, "delete", "--where", "id IN (7, 47)")
    assert table.lineage() == {id: lineage for id, lineage in before.items() if id not in (7, 47)}


@pytest.mark.parametrize("version", [1, 2, 3])
def test_manifests_of_three_writers_are_merged_and_read_as_before(rest, version):
    direct = rest.catalog.create([ROWS.format(n, n + 10) for n in (0, 10, 20)], version, ["p"], MERGING)
    table, end = rest.table(), 30
    if version > 1:
        # DuckDB repeats row ids if it is the first to commit after an upgrade.
        table.change("overwrite", "--from", table.parquet(ROWS.format(0, 1)), "--on", "id")
        inserts = (f"INSERT INTO ice.db.t {ROWS.format(n, n + 10)}" for n in (30, 40))
        duck.run(duck.attach(rest.url), *inserts, "DELETE FROM ice.db.t WHERE id = 31")
        table.change("append", "--from", table.parquet(ROWS.format(31, 32)))
        end = 50
    lineage = direct.lineage() if version == 3 else {}
    for n in range(end, end + 40, 10):
        table.change("append", "--from", table.parquet(ROWS.format(n, n + 10)))
        table.change("delete", "--where", f"id = {n - 25}")
        assert sum(not manifest.get("content") for manifest in table.manifests()) <= 3
    gone = tuple(range(end - 25, end + 15, 10))
    table.assert_holds(ROWS.format(0, end + 40) + f" WHERE id NOT IN {gone}")
    assert table.pyiceberg.scan(row_filter="p = 2").to_arrow().num_rows == 9
    if version == 3:
        now = direct.lineage()
        assert all(now[id] == lineage[id] for id in lineage if id not in gone)
        assert len({row_id for row_id, _ in now.values()}) == len(now)


def test_merged_manifests_span_a_type_promotion(catalog):
    query = "SELECT i::INT AS id, (i // 10)::INT AS p FROM range({}, {}) t(i)"
    table = catalog.create([query.format(0, 10)], 2, ["p"], MERGING)
    table.change("append", "--from", table.parquet(query.format(10, 20)))
    with table.pyiceberg.update_schema() as schema:
        schema.update_column("id", LongType())
    for n in (20, 30):
        table.change("append", "--from", table.parquet(query.format(n, n + 10)))
    assert len(table.manifests()) == 2
    assert rows_of(table.pyiceberg.scan(row_filter="id >= 15").to_arrow()) == rows_of(arrow(ROWS.format(15, 40)))
    table.delete("id IN (12, 32)")


def test_a_new_table_keeps_only_the_metadata_files_of_its_log(catalog):
    table = catalog.table()
    keep_two = "--catalog-option=property.write.metadata.previous-versions-max=2"
    table.change("append", "--from", table.parquet(ROWS.format(0, 10)), "--create", keep_two,
                 "--data-path", catalog.folder / "warehouse")  # fmt: skip
    for id in range(4):
        table.change("delete", "--where", f"id = {id}")
    logged = {entry["metadata-file"] for entry in table.metadata["metadata-log"]}
    assert {f"file://{path}" for path in table.files() if path.suffix == ".json"} == logged | {table.location}
    assert len(logged) == 2
    table.assert_holds(ROWS.format(4, 10))
