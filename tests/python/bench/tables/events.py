"""A table of very many small files, each with its own range of ids.

An engine would take minutes to commit that many, so pyarrow writes the files and SQL adds DuckLake's rows for them.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.typedef import Record
from sqlalchemy import Engine, create_engine, text

from harness import connect, literal
from harness.backends import fresh_database

from .disposable import Disposable
from .fixture import Fixture, catalog_in, link, once
from .formats import ducklake, iceberg_catalog

ROWS_PER_FILE = 100
FILES_PER_MANIFEST = 200
COLUMNS = {
    "id": "range",
    "ts": "TIMESTAMP '2026-01-01' + to_seconds(range)",
    "user_id": "(hash(range) % 1000000)::BIGINT",
    "kind": "['click', 'view', 'order', 'refund'][1 + range % 4]",
}


@dataclass(frozen=True)
class Events:
    """So many live files, after so many that an earlier snapshot ended."""

    data: Path
    live: int
    ended: int = 0

    @property
    def deletes(self) -> dict[str, tuple[str, int]]:
        """The predicate of each workload, and the rows that it matches."""
        middle = (self.ended + self.live // 2) * ROWS_PER_FILE
        return {"drop half": (f"id < {middle}", self.live // 2 * ROWS_PER_FILE), "point": (f"id = {middle + 7}", 1)}

    def ducklake(self) -> Fixture:
        """As a DuckLake with a SQLite catalog."""

        def build(folder: Path) -> None:
            self._link_files(folder / "data/main/events")
            self._register(folder, f"ducklake:sqlite:{catalog_in(folder)}")

        return Fixture.cached(self.data / f"events-ducklake-{self.live}-{self.ended}", "ducklake", "events", build)

    def repeated(self, times: int) -> Fixture:
        """As a DuckLake whose catalog lists each file so many times, under as many ids."""

        def build(folder: Path) -> None:
            self._link_files(folder / "data/main/events")
            self._register(folder, f"ducklake:sqlite:{catalog_in(folder)}")
            with closing(sqlite3.connect(catalog_in(folder))) as catalog, catalog:
                for table in ("ducklake_data_file", "ducklake_file_column_stats"):
                    others = [name for _, name, *_ in catalog.execute(f"PRAGMA table_info({table})")][1:]
                    copy = (
                        f"SELECT data_file_id + ?1, {', '.join(others)} FROM {table} WHERE data_file_id < ?2 LIMIT ?3"
                    )
                    [(rows,)] = catalog.execute(f"SELECT count(*) FROM {table}")
                    for n in range(1, times):
                        catalog.execute(f"INSERT INTO {table} {copy}", (n * self.live, self.live, rows))
                catalog.execute("UPDATE ducklake_snapshot SET next_file_id = next_file_id * ?", (times,))
                catalog.execute("UPDATE ducklake_table_stats SET record_count = record_count * ?", (times,))

        return Fixture.cached(self.data / f"events-repeated-{self.live}-{times}", "ducklake", "events", build)

    @contextmanager
    def on_postgres(self) -> Iterator["OnPostgres"]:
        """The same files, with a catalog that lasts for the block."""
        files = self.ducklake()
        with fresh_database("postgres", files.folder) as first, fresh_database("postgres", files.folder) as working:
            self._register(files.folder, first.attach_string)
            with _autocommit(first.url) as engine, engine.connect() as con:
                con.execute(text("VACUUM ANALYZE"))
            with _autocommit(urlsplit(first.url)._replace(path="/postgres").geturl()) as server:
                template, database = (urlsplit(one.url).path[1:] for one in (first, working))
                yield OnPostgres(working.attach_string, files, server, template, database)

    def iceberg(self) -> Fixture:
        """As an Iceberg table of version 2, which pyiceberg fills one manifest at a time."""

        def build(folder: Path) -> None:
            files = self._link_files(folder / "data/db/events/data")
            catalog = iceberg_catalog(folder)
            catalog.pyiceberg.create_namespace("db")
            table = catalog.pyiceberg.create_table("db.events", pq.read_schema(files[0]))
            for start in range(0, len(files), FILES_PER_MANIFEST):
                batch = [f"file://{file}" for file in files[start : start + FILES_PER_MANIFEST]]
                table.add_files(batch, check_duplicate_files=False)

        return Fixture.cached(self.data / f"events-iceberg-{self.live}", "iceberg", "db.events", build)

    def for_maintenance(self, format: str) -> Disposable:
        """As a table of either format whose files a cleanup may remove."""

        def build(folder: Path) -> None:
            if format == "ducklake":
                self._link_files(folder / "data/main/events", "ducklake-")
                self._register(folder, f"ducklake:sqlite:{catalog_in(folder)}", "ducklake-")
            else:
                _append_unread(folder, self._link_files(folder / "data/db/events/data"))

        name = "events" if format == "ducklake" else "db.events"
        return Disposable.cached(self.data / f"events-disposable-{format}-{self.live}", format, name, build)

    def _pool(self) -> Path:
        total = self.live + self.ended
        return once(self.data / f"events-files-{total}", replace(self, live=total, ended=0)._write_files)

    def _link_files(self, target: Path, prefix: str = "") -> list[Path]:
        pool = self._pool()
        return [link(pool / f"{n}.parquet", target / f"{prefix}{n}.parquet") for n in range(self.live + self.ended)]

    def _write_files(self, folder: Path) -> None:
        with connect() as con:
            rows = con.execute(_rows(self.live)).to_arrow_table()
            fields = [field.with_metadata({"PARQUET:field_id": str(n)}) for n, field in enumerate(rows.schema, 1)]
            rows = rows.cast(pa.schema(fields))
            sizes = []
            for n in range(self.live):
                sink = pa.BufferOutputStream()
                pq.write_table(rows.slice(n * ROWS_PER_FILE, ROWS_PER_FILE), sink, store_schema=False)
                content = sink.getvalue().to_pybytes()
                (folder / f"{n}.parquet").write_bytes(content)
                sizes.append({"file": n, "size": len(content), "footer": int.from_bytes(content[-8:-4], "little")})
            con.register("sizes", pa.Table.from_pylist(sizes))
            bounds = ", ".join(f"min({name}) AS min_{name}, max({name}) AS max_{name}" for name in COLUMNS)
            statistics = f"SELECT id // {ROWS_PER_FILE} AS file, {bounds} FROM ({_rows(self.live)}) GROUP BY 1"
            listing = f"FROM sizes JOIN ({statistics}) USING (file) ORDER BY file"
            con.execute(f"COPY ({listing}) TO {literal(folder / 'listing')} (FORMAT parquet)")

    def _register(self, folder: Path, address: str, prefix: str = "") -> None:
        """DuckDB creates the table in snapshot 1. Snapshot 2 adds every file, and 3, if any, ends the first ones."""
        files, total = f"read_parquet({literal(self._pool() / 'listing')})", self.live + self.ended
        bounds = " UNION ALL ".join(
            f"SELECT file, {n} AS n, size, min_{name}::VARCHAR AS low, max_{name}::VARCHAR AS high FROM {files}"
            for n, name in enumerate(COLUMNS, 1)
        )
        rows = {
            "data_file": f"""SELECT file, 1, 2, if(file < {self.ended}, 3, NULL), NULL,
                {literal(prefix)} || file || '.parquet', true, 'parquet', {ROWS_PER_FILE}, size, footer,
                file * {ROWS_PER_FILE}, NULL, NULL, NULL, NULL FROM {files}""",
            "file_column_stats": f"""SELECT file, 1, n, size // {len(COLUMNS)}, {ROWS_PER_FILE}, 0, low, high, NULL,
                NULL FROM ({bounds}) ORDER BY file, n""",
            "table_stats": f"SELECT 1, {total * ROWS_PER_FILE}, {total * ROWS_PER_FILE}, sum(size) FROM {files}",
            "table_column_stats": " UNION ALL ".join(
                f"SELECT 1, {n}, false, NULL, min(min_{name})::VARCHAR, max(max_{name})::VARCHAR, NULL FROM {files}"
                for n, name in enumerate(COLUMNS, 1)
            ),
            "snapshot": f"SELECT range, now(), 1, 2, {total} FROM range(2, {4 if self.ended else 3})",
            "snapshot_changes": f"""SELECT range, if(range = 2, 'inserted_into_table:1', 'deleted_from_table:1'), NULL,
                NULL, NULL FROM range(2, {4 if self.ended else 3})""",
        }
        with ducklake(folder, address) as con:
            con.execute(f"CREATE TABLE events AS {_rows(0)}")
            con.execute(f"USE memory; DETACH lake; ATTACH {literal(address.removeprefix('ducklake:'))} AS catalog")
            for table, query in rows.items():
                con.execute(f"INSERT INTO catalog.ducklake_{table} {query}")


@dataclass(frozen=True)
class OnPostgres:
    """A DuckLake whose catalog is cloned from a template database for each run."""

    address: str
    files: Fixture
    server: Engine
    template: str
    database: str
    name: str = "events"

    def restore(self) -> None:
        """Takes back every change."""
        self.files.restore()
        with self.server.connect() as con:
            con.execute(text(f"DROP DATABASE {self.database} WITH (FORCE)"))
            con.execute(text(f"CREATE DATABASE {self.database} TEMPLATE {self.template}"))
        # The first session in a new database builds caches that every later one finds ready.
        with _autocommit(self.server.url.set(database=self.database).render_as_string(hide_password=False)) as engine:
            engine.connect().close()

    def bytes_added(self) -> int:
        """The size of the files written since `restore`."""
        return self.files.bytes_added()

    def describe(self) -> str:
        """The server's version, and whether its commits are durable."""
        with self.server.connect() as con:
            version, fsync = (con.scalar(text(f"SHOW {name}")) for name in ("server_version", "fsync"))
        return f"PostgreSQL {version} on the same machine, with fsync {fsync}"


def _append_unread(folder: Path, files: list[Path]) -> None:
    """Makes an Iceberg table of the files. `add_files` would take minutes to read all their footers."""
    catalog = iceberg_catalog(folder).pyiceberg
    catalog.create_namespace("db")
    table = catalog.create_table("db.events", pq.read_schema(files[0]))
    for start in range(0, len(files), 5 * FILES_PER_MANIFEST):
        with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
            for file in files[start : start + 5 * FILES_PER_MANIFEST]:
                entry = DataFile.from_args(
                    content=DataFileContent.DATA,
                    file_path=f"file://{file}",
                    file_format=FileFormat.PARQUET,
                    partition=Record(),
                    record_count=ROWS_PER_FILE,
                    file_size_in_bytes=file.stat().st_size,
                )
                entry.spec_id = 0
                append.append_data_file(entry)


def _rows(files: int) -> str:
    columns = ", ".join(f"{value} AS {name}" for name, value in COLUMNS.items())
    return f"SELECT {columns} FROM range({files * ROWS_PER_FILE})"


@contextmanager
def _autocommit(url: str) -> Iterator[Engine]:
    engine = create_engine("postgresql+psycopg2://" + url.partition("://")[2], isolation_level="AUTOCOMMIT")
    try:
        yield engine
    finally:
        engine.dispose()
