"""A search of every stored byte for the values of an erased person, done without lakecull."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import psycopg2  # type: ignore[import-untyped]
import pyarrow as pa
import pyarrow.parquet as pq

from .duck import Rows, text_rows
from .lake import CATALOG, Lake

MARK = "zz-ada"
"""Starts each of her values. It sorts last, so statistics quote her."""
KEY, SECRET = f"{MARK}-key", f"{MARK}-secret"
WHERE = f"email = '{KEY}'"
CREATE = "CREATE TABLE t (id BIGINT, email VARCHAR, note VARCHAR)"


def people(start: int, stop: int, *hers: int) -> str:
    """A query for rows with these ids, of which some are hers."""
    her = f"i IN ({', '.join(map(str, hers or [-1]))})"
    columns = f"if({her}, '{KEY}', 'u' || i) AS email, if({her}, '{SECRET}', 'n' || i) AS note"
    return f"SELECT i AS id, {columns} FROM range({start}, {stop}) r(i)"


def insert(start: int, stop: int, *hers: int) -> str:
    """The statement that adds `people` to `t`. DuckDB inlines up to ten rows."""
    return f"INSERT INTO t (id, email, note) {people(start, stop, *hers)}"


def in_bytes(raw: bytes) -> bool:
    """Whether a file holds one of her values: as it is, in any row, or in a dictionary that no row uses."""
    return any(MARK.encode() in part for part in (raw, *_parquet_values(raw)))


def _parquet_values(raw: bytes) -> Iterator[bytes]:
    if not (raw.startswith(b"PAR1") and raw[4:].endswith(b"PAR1")):
        return
    names = [field.name for field in pq.read_schema(pa.BufferReader(raw)) if not pa.types.is_nested(field.type)]
    for column in pq.ParquetFile(pa.BufferReader(raw), read_dictionary=names).read().columns:
        for chunk in column.chunks:
            yield repr((chunk.dictionary if pa.types.is_dictionary(chunk.type) else chunk).to_pylist()).encode()


def in_folder(folder: Path) -> list[str]:
    """The names of the files and folders below this one that hold one of her values."""
    paths = sorted(folder.rglob("*"))
    return [path.name for path in paths if MARK in path.name or (path.is_file() and in_bytes(path.read_bytes()))]


def traces(lake: Lake) -> list[str]:
    """Every place that holds one of her values. On PostgreSQL that includes dead rows, and on MySQL only live ones."""
    found = in_folder(lake.folder)
    if lake.backend == "postgres":
        found += _in_postgres_pages(lake)
    if lake.backend == "mysql":
        found += [
            name for name in lake.catalog_tables() if MARK in str(lake.plain.sql(f"FROM {CATALOG}.{name}").fetchall())
        ]
    return found


def _in_postgres_pages(lake: Lake) -> list[str]:
    with closing(psycopg2.connect(lake.url)) as connection, connection, connection.cursor() as cursor:
        cursor.execute("CREATE EXTENSION IF NOT EXISTS pageinspect")
        cursor.execute(
            "SELECT DISTINCT relname FROM pg_class c, generate_series(0, (pg_relation_size(c.oid) / 8192 - 1)::int) n "
            "WHERE relkind = 'r' AND (relname ~ '^ducklake_' OR relname = 'pg_statistic') "
            "AND position(%s::bytea IN get_raw_page(relname::text, n)) > 0",
            [MARK],
        )
        return [name for (name,) in cursor.fetchall()]


def erase(lake: Lake, *arguments: object, table: str = "t") -> dict[str, Any]:
    """Erases her, or as the arguments say, and gives the first receipt. The last one must be complete.

    A transaction in any database of a PostgreSQL server holds the vacuum back, so that alone allows another run."""
    flags = (*(arguments or ("--where", WHERE)), "--json")
    first = run = lake.cull("erase", table, *flags, status=None)
    for _ in range(5 * (lake.backend == "postgres")):
        if run.status == 6 and places(run.report) == {"catalog_pages"}:
            run = lake.cull("erase", table, *flags, status=None)
    assert (run.status, run.report.get("complete")) == (0, True), run
    assert MARK not in first.text, "the receipt repeats a value"
    return first.report


def places(receipt: dict[str, Any]) -> set[str]:
    """The kinds of place in which a receipt says that something remains."""
    return {remnant["place"] for remnant in receipt["remaining"]}


def views(lake: Lake, last: int, first: int = 1, feed: bool = True) -> dict[str, Rows]:
    """What DuckDB reads of `t` at each of these snapshots, with row ids, and each one's change feed."""
    queries = [f"SELECT rowid, * FROM t AT (VERSION => {at})" for at in range(first, last + 1)]
    queries += [f"FROM lake.table_changes('t', {at}, {at})" for at in range(first, last + 1) if feed]
    return {query: text_rows(lake.con, query) for query in queries}


def without_her(before: dict[str, Rows]) -> dict[str, Rows]:
    """The views, less each row with one of her values."""
    assert MARK in str(before), "she was never there"
    return {name: Counter(row for row in rows.elements() if MARK not in str(row)) for name, rows in before.items()}
