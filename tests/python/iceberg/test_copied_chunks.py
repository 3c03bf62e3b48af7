"""Copy-on-write on files of other writers: copied row groups, read back and pruned by other engines."""

import os
import subprocess
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness import assert_same_rows, binary, connect, literal

from . import duck
from .catalog import Catalog
from .table import DATA, Table, arrow, rows_of

GROUP = 2048
QUERY = f"""
    SELECT i AS id, (i % 100)::INTEGER AS small, CASE WHEN i % 9 > 0 THEN 'text ' || i % 50 END AS text,
        CASE WHEN i = 7 THEN 'NaN'::DOUBLE ELSE i / 4 END AS ratio, DATE '2024-01-01' + (i // 100)::INTEGER AS day,
        TIMESTAMP '2024-01-01' + to_seconds(i) AS moment, i % 2 = 0 AS even, encode('b' || i) AS bytes,
        CASE WHEN i % 5 > 0 THEN [i, NULL] END AS list, CASE WHEN i % 4 > 0 THEN {{'x': i, 'y': 'y' || i}} END AS point
    FROM range({3 * GROUP}) AS numbers(i)
"""


def by_duckdb(path: Path) -> None:
    with connect() as con:
        con.execute(f"COPY ({QUERY}) TO {literal(path)} (ROW_GROUP_SIZE {GROUP})")


def by_pyarrow(path: Path) -> None:
    pq.write_table(arrow(QUERY), path, row_group_size=GROUP, write_page_index=True, data_page_size=512)


def by_pyarrow_without_statistics(path: Path) -> None:
    pq.write_table(arrow(QUERY), path, row_group_size=GROUP, write_statistics=False, data_page_version="2.0")


def registered(catalog: Catalog, path: Path, version: int = 2) -> Table:
    table = catalog.create([pq.read_schema(path).empty_table()], mode="copy-on-write")
    table.pyiceberg.add_files([f"file://{path}"])
    table.upgrade(version)
    return table


def chunks(path: Path, group: int, leaves: int) -> list[bytes]:
    content, footer = path.read_bytes(), pq.read_metadata(path).row_group(group)
    columns = [footer.column(leaf) for leaf in range(leaves)]
    starts = [column.dictionary_page_offset or column.data_page_offset for column in columns]
    return [content[start:][: column.total_compressed_size] for start, column in zip(starts, columns, strict=True)]


@pytest.mark.parametrize("write", [by_duckdb, by_pyarrow, by_pyarrow_without_statistics])
def test_untouched_row_groups_are_copied_byte_for_byte(catalog, version, write):
    source = catalog.folder / "source.parquet"
    write(source)
    table = registered(catalog, source, version)
    table.delete(f"id = {GROUP + 5}", arrow(QUERY))

    [file] = table.live(DATA)
    copy, leaves = Path(file["file_path"].removeprefix("file://")), pq.read_metadata(source).num_columns
    for group in (0, 2):
        assert chunks(copy, group, leaves) == chunks(source, group, leaves)

    # A bound or a count that left out a copied row group would lose rows of these.
    for where in ("id = 0", f"id = {3 * GROUP - 1}", "isnan(ratio)", "point.x = 1", "text IS NULL"):
        found = duck.run(f"FROM iceberg_scan({literal(table.location)}) WHERE {where}")
        expected = rows_of(arrow(QUERY), f"id <> {GROUP + 5} AND {where}")
        assert expected
        assert_same_rows(rows_of(found), expected, where)
    # DuckDB sorts NaN above every number. It would skip a row group whose footer gave bounds without it.
    assert arrow(f"SELECT id FROM read_parquet({literal(copy)}) WHERE ratio > 1e9")["id"].to_pylist() == [7]
    assert table.pyiceberg.scan(row_filter="ratio IS NAN").to_arrow()["id"].to_pylist() == [7]


def _on_two_cores() -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])


def test_a_small_file_of_repeated_long_text_is_scanned_and_rewritten_in_little_memory(catalog):
    rows, source = 8192, catalog.folder / "source.parquet"
    body = pa.DictionaryArray.from_arrays(pa.array([0, 1] * (rows // 2), pa.int32()), ["x" * 50_000, "y" * 50_000])
    data = pa.table({"id": range(rows), "body": body})
    pq.write_table(data, source, store_schema=False, write_statistics=False)
    table = registered(catalog, source)

    # The rows take 400 MB. The limit counts the stack of each thread too.
    limited = ["sh", "-c", 'ulimit -d 300000 && exec "$@"', "-", binary()]
    for command, *flags in (["scan", "--format", "arrow"], ["delete", "--where", "id = 1"]):
        words = [*limited, command, table.address, ".".join(table.identifier), *flags]
        subprocess.run(words, stdout=subprocess.DEVNULL, check=True, preexec_fn=_on_two_cores)
    assert [file["record_count"] for file in table.live(DATA)] == [rows - 1]
