"""What must be true of any DuckLake catalog and its files, checked without lakecull."""

from collections import Counter
from io import BytesIO
from pathlib import Path

import pyarrow.parquet as pq

from .duck import literal
from .lake import Lake


def assert_sound(lake: Lake) -> None:
    """Checks a lake on local disk: ids, the sizes and counts of registered files, and the deletes of live files."""
    folders = _table_folders(lake)
    columns = "table_id, path, path_is_relative, file_size_bytes, footer_size, encryption_key, end_snapshot"
    data = lake.catalog(f"SELECT data_file_id, data_file_id, record_count, {columns} FROM ducklake_data_file")
    deletes = lake.catalog(f"SELECT delete_file_id, data_file_id, delete_count, {columns} FROM ducklake_delete_file")
    [(next_id,)] = lake.catalog("SELECT arg_max(next_file_id, snapshot_id) FROM ducklake_snapshot")
    assert all(row[0] < next_id for row in data + deletes), "a file's id is not below next_file_id"

    registered: Counter[Path] = Counter()
    live = {file: (table, rows) for file, _, rows, table, *_, end in data if end is None}
    masked: dict[int, list[int]] = {}
    for index, (_, file, rows, table, name, relative, size, footer, key, end) in enumerate(data + deletes):
        path = Path(folders[table] + name if relative else name)
        registered[path] += 1
        assert path.stat().st_size == size, f"the recorded size of {path}"
        if path.suffix == ".puffin":
            continue
        parquet = pq.ParquetFile(path if key is None else _decrypted(lake, path, key))
        assert parquet.metadata.num_rows == rows, f"the recorded row count of {path}"
        assert footer in (None, int.from_bytes(path.read_bytes()[-8:-4], "little")), f"the footer size of {path}"
        if index >= len(data) and end is None and file in live:
            assert file not in masked, f"data file {file} has two live delete files"
            positions = masked[file] = parquet.read(use_threads=False).column(1).to_pylist()
            assert positions == sorted(set(positions)), f"the positions in {path} do not rise strictly"
            assert all(0 <= position < live[file][1] for position in positions), f"a position in {path} is out of range"
    assert set(registered.values()) <= {1}, "a file is registered twice"

    for name, relative in lake.catalog("SELECT path, path_is_relative FROM ducklake_files_scheduled_for_deletion"):
        path = Path(lake.data_path + name if relative else name)
        assert path not in registered, f"{path} is registered, yet scheduled for deletion"
        assert path.exists(), f"{path} is scheduled for deletion, but is not there"

    for table in {live[file][0] for file in masked}:
        for file, position in inlined_deletes(lake, table):
            assert position not in masked.get(file, []), f"position {position} of file {file} is deleted twice"


def inlined_deletes(lake: Lake, table_id: int) -> list[tuple[int, int]]:
    """The data file and position of each delete that is kept in the catalog."""
    name = f"ducklake_inlined_delete_{table_id}"
    return lake.catalog(f"SELECT file_id, row_id FROM {name}") if name in lake.catalog_tables() else []


def _decrypted(lake: Lake, path: Path, key: str) -> BytesIO:
    """A plain file with the rows of an encrypted one, which only DuckDB can read."""
    config = f"{{footer_key_value: from_base64({literal(key)})}}"
    rows = lake.plain.sql(f"FROM read_parquet({literal(path)}, encryption_config = {config})")
    plain = BytesIO()
    pq.write_table(rows.to_arrow_table(), plain)
    return plain


def _table_folders(lake: Lake) -> dict[int, str]:
    schemas = {
        schema: lake.data_path + path if relative else path
        for schema, path, relative in lake.catalog("SELECT schema_id, path, path_is_relative FROM ducklake_schema")
    }
    tables = lake.catalog("SELECT table_id, schema_id, path, path_is_relative FROM ducklake_table")
    return {table: schemas[schema] + path if relative else path for table, schema, path, relative in tables}
