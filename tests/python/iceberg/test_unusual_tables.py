"""Tables that copy-on-write has to work round, or refuse."""

import io
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from harness import literal

from . import duck
from .catalog import Catalog
from .handmade import edit_files
from .table import DATA, POSITIONS, rows_of

ROWS = "SELECT i AS id, (i % 2)::INTEGER AS p FROM range(4) AS numbers(i)"


def test_a_void_partition_key_may_have_lost_its_column(catalog: Catalog) -> None:
    table = catalog.create([ROWS], version=1, partition_by=["p"], mode=None)
    with table.pyiceberg.update_spec() as spec:
        spec.remove_field("p")
    with table.pyiceberg.update_schema() as schema:
        schema.delete_column("p")
    assert table.cull("delete", "--where", "id = 2", "--json").report["files_rewritten"] == 1
    table.cull("append", "--from", table.parquet("SELECT 9::BIGINT AS id"))
    assert sorted(table.cull("scan").text.split()) == ["0", "1", "3", "9", "id"]


@pytest.mark.parametrize(
    ("version", "mode", "forgets_schemas"),
    [(1, None, True), (2, None, False), (2, "merge-on-read", False), (2, "merge-on-read", True), (3, None, True)],
)
def test_every_write_works_after_a_former_partition_column_is_dropped(
    catalog: Catalog, version: int, mode: str | None, forgets_schemas: bool
) -> None:
    table = catalog.create([ROWS.replace("range(4)", "range(12)")], min(version, 2), ["p"], mode=mode)
    with table.pyiceberg.update_spec() as spec:
        spec.remove_field("p")
    with table.pyiceberg.update_schema() as schema:
        schema.delete_column("p")
    table.upgrade(version)
    table.cull("append", "--from", table.parquet("SELECT 20::BIGINT AS id"))
    if forgets_schemas:
        # Java's expiry can remove the schemas that no snapshot uses, and with them the column's type.
        table.cull("expire", "--older-than", "0s")
        with table.edit() as metadata:
            metadata["schemas"] = metadata["schemas"][-1:]
    undone = table.change("delete", "--where", "id = 1")["snapshot"]
    table.change("undo", "--snapshot", undone)
    table.change("delete", "--where", "id = 2")
    table.change("update", "--set", "id = 30", "--where", "id = 3")
    table.change("overwrite", "--from", table.parquet("SELECT 4::BIGINT AS id"), "--on", "id")
    table.cull("erase", "--where", "id = 5")
    table.cull("compact")
    table.cull("check")
    assert sorted(table.read("pyiceberg")["id"].to_pylist()) == [0, 1, 4, 6, 7, 8, 9, 10, 11, 20, 30]


def test_positions_are_plain_as_java_writes_them(catalog: Catalog) -> None:
    table = catalog.create(["FROM range(150000) t(id)"])
    table.delete("id % 3 = 0 AND id < 80000 OR id % 50 = 1")
    [file] = table.live(POSITIONS)
    group = pq.read_metadata(io.BytesIO(catalog.read(file["file_path"]))).row_group(0)
    assert set(group.column(0).encodings) <= {"PLAIN", "PLAIN_DICTIONARY", "RLE", "RLE_DICTIONARY"}
    assert set(group.column(1).encodings) <= {"PLAIN", "RLE"}


@pytest.mark.parametrize(
    ("kind", "value"), [("variant", "{'a': i, 'b': ['x']}"), ("geometry", "format('POINT (1 {})', i)")]
)
def test_variants_and_geometries_are_carried_into_new_files(catalog: Catalog, kind: str, value: str) -> None:
    rows = f"SELECT i AS id, if(i = 3, NULL, ({value})::{kind}) AS odd FROM range(9) t(i)"
    # pyiceberg knows no variant, so DuckDB writes over a file of the ids alone.
    table = catalog.create(["SELECT i AS id FROM range(9) t(i)"])
    path = Path(table.live(DATA)[0]["file_path"].removeprefix("file://"))
    duck.run(f"COPY ({rows}) TO {literal(path)} (FIELD_IDS {{id: 1, odd: 2}})")
    edit_files(table, lambda file: file.update(file_size_in_bytes=path.stat().st_size))
    table.upgrade(3)
    with table.edit() as metadata:
        metadata["schemas"][-1]["fields"].append({"id": 2, "name": "odd", "type": kind, "required": False})
        metadata["last-column-id"] = 2
    table.cull("delete", "--where", "id = 1", "--mode", "copy-on-write")
    table.cull("update", "--set", "id = id", "--where", "id > 2")
    table.cull("compact")
    stored = duck.run(f"SELECT id, odd::VARCHAR FROM iceberg_scan({literal(table.location)})")
    assert rows_of(stored) == rows_of(duck.run(f"SELECT id, odd::VARCHAR FROM ({rows}) WHERE id <> 1"))


def test_a_column_that_cannot_be_copied_names_the_mode_that_works(catalog: Catalog) -> None:
    table = catalog.create([ROWS], version=3, mode=None)
    with table.edit() as metadata:
        metadata["schemas"][-1]["fields"].append({"id": 3, "name": "v", "type": "geography", "required": False})
        metadata["last-column-id"] = 3
    for flags in [["--dry-run"], []]:
        assert "--mode merge-on-read" in table.refuses("delete", "--where", "id = 2", *flags)
    table.cull("delete", "--where", "id = 2", "--mode", "merge-on-read")
    assert sorted(table.cull("scan", "--columns", "id").text.split()) == ["0", "1", "3", "id"]
