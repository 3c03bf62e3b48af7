"""One lake, as DuckDB and lakecull each reach it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from .backends import Database, fresh_database
from .cli import Run, lakecull
from .duck import Connection, Rows, connect, identifier, literal, text_rows

CATALOG = "__ducklake_metadata_lake"
MAINTENANCE = {
    "flush": "CALL ducklake_flush_inlined_data('lake')",
    "merge": "CALL ducklake_merge_adjacent_files('lake')",
    "rewrite": "CALL ducklake_rewrite_data_files('lake', delete_threshold => 0.01)",
    "expire": "CALL ducklake_expire_snapshots('lake', older_than => now() + INTERVAL 2 DAY)",
    "cleanup": "CALL ducklake_cleanup_old_files('lake', cleanup_all => true)",
    "orphans": "CALL ducklake_delete_orphaned_files('lake', cleanup_all => true)",
}


class Lake:
    """A lake that DuckDB attaches as `lake`, which is then its default database."""

    def __init__(self, backend: str, database: Database, folder: Path, con: Connection) -> None:
        self.backend = backend
        self.attach_string = database.attach_string
        self.url = database.url
        self.folder = folder
        self.data_path = f"{folder}/data/"
        self.con = con
        self.plain = con.cursor()
        """A second connection, outside the lake and without the optimiser, whose pruning loses rows on some tables."""
        self.plain.execute("PRAGMA disable_optimizer; PRAGMA disable_progress_bar")
        con.execute("PRAGMA disable_progress_bar")

    def attach(self, *options: str) -> None:
        """Attaches the lake to DuckDB, which creates it if need be."""
        settings = ", ".join([f"DATA_PATH {literal(self.data_path)}", *options])
        self.con.execute(f"ATTACH {literal(self.attach_string)} AS lake ({settings}); USE lake")

    def detach(self) -> None:
        """Makes DuckDB forget the lake and all that it has cached of it."""
        self.con.execute("USE memory; DETACH DATABASE IF EXISTS lake")

    def another_connection(self) -> Connection:
        """A separate DuckDB with the lake attached."""
        con = connect("ducklake", f"{self.backend}_scanner")
        con.execute(f"ATTACH {literal(self.attach_string)} AS lake; USE lake")
        return con

    def sql(self, *statements: str) -> list[tuple[Any, ...]]:
        """Runs statements in DuckDB and gives the result of the last."""
        result = []
        for statement in statements:
            result = self.con.execute(statement).fetchall()
        return result

    def value(self, query: str) -> Any:
        """The only value that a query gives."""
        [(value,)] = self.sql(query)
        return value

    def catalog(self, statement: str) -> list[tuple[Any, ...]]:
        """Runs DuckDB SQL on the catalog's own tables, such as `ducklake_data_file`."""
        return self.plain.execute(statement.replace(" ducklake_", f" {CATALOG}.ducklake_")).fetchall()

    def native(self, *statements: str) -> None:
        """Runs statements in the catalog database's own dialect, behind DuckDB's back."""
        for statement in statements:
            if self.backend == "sqlite":
                with closing(sqlite3.connect(self.folder / "lake.sqlite", isolation_level=None)) as database:
                    database.execute(statement)
            else:
                self.plain.execute(f"CALL {self.backend}_execute('{CATALOG}', {literal(statement)})").fetchall()

    def catalog_tables(self) -> set[str]:
        """The names of the catalog's tables."""
        listing = {
            "sqlite": "SELECT name FROM sqlite_master",
            "postgres": "SELECT tablename::text FROM pg_tables WHERE schemaname = 'public'",
            "mysql": "SELECT table_name FROM information_schema.tables WHERE table_schema = database()",
        }[self.backend]
        names = self.plain.execute(f"FROM {self.backend}_query('{CATALOG}', {literal(listing)})").fetchall()
        texts = (name.decode() if isinstance(name, bytes) else name for (name,) in names)
        return {name for name in texts if name.startswith("ducklake_")}

    def snapshot(self) -> int:
        """The newest snapshot."""
        return int(self.catalog("SELECT max(snapshot_id) FROM ducklake_snapshot")[0][0])

    def files(self) -> set[Path]:
        """Every file under the data path."""
        return {path for path in Path(self.data_path).rglob("*") if path.is_file()}

    def live_files(self, table: str = "t") -> list[tuple[Path, Path | None]]:
        """The live data files of a table in `main`, oldest name first, each with its delete file."""
        listed = self.sql(
            f"SELECT data_file, delete_file FROM ducklake_list_files('lake', {literal(table)}) ORDER BY 1"
        )
        return [(Path(data), delete and Path(delete)) for data, delete in listed]

    def rows(self, table: str = "t", at: int | None = None, columns: str = "*") -> Rows:
        """What DuckDB reads, now or at a snapshot."""
        return text_rows(self.plain, f"SELECT {columns} FROM lake.{table}{_version(at)}")

    def count(self, table: str = "t", at: int | None = None) -> int:
        """DuckDB's `count(*)`, which it answers from the catalog's counts."""
        return int(self.value(f"SELECT count(*) FROM lake.{table}{_version(at)}"))

    def changes(self, kind: str, first: int, last: int, table: str = "t", columns: str = "*") -> Rows:
        """DuckDB's feed of `insertions` or `deletions` over a range of snapshots, each row led by its snapshot."""
        feed = f"ducklake_table_{kind}('lake', 'main', {literal(table)}, {first}, {last})"
        return text_rows(self.con, f"SELECT snapshot_id, {columns} FROM {feed}")

    def cull(self, command: str, table: str, *arguments: object, status: int | None = 0, stdin: bytes = b"") -> Run:
        """Runs a lakecull command on a table of this lake."""
        return lakecull(command, self.attach_string, table, *arguments, status=status, stdin=stdin)

    def change(self, command: str, table: str, *arguments: object) -> dict[str, Any]:
        """Runs a lakecull command that changes a table, and gives its report."""
        return self.cull(command, table, *arguments, "--json").report

    def scan(self, table: str = "t", *arguments: object) -> pa.Table:
        """What lakecull reads."""
        return pa.ipc.open_stream(self.cull("scan", table, "--format", "arrow", *arguments).stdout).read_all()

    def scan_rows(self, table: str = "t", *arguments: object) -> Rows:
        """What lakecull reads, in DuckDB's text."""
        scanned, columns = self.scan(table, *arguments), "*"
        if "time64" in str(scanned.schema):
            # Arrow has no TIMETZ, so the table has to say which times are in UTC.
            at = int(str(arguments[arguments.index("--snapshot") + 1])) if "--snapshot" in arguments else None
            types = {name: kind for name, kind, *_ in self.sql(f"DESCRIBE FROM lake.{table}{_version(at)}")}
            columns = ", ".join(f"{identifier(name)}::{types[name]}" for name in scanned.column_names)
        self.plain.register("scanned", scanned)
        try:
            return text_rows(self.plain, f"SELECT {columns} FROM scanned")
        finally:
            self.plain.unregister("scanned")

    def parquet(self, query: str, name: str = "input.parquet") -> Path:
        """Has DuckDB write a query's rows to a file beside the lake."""
        self.sql(f"COPY ({query}) TO {literal(self.folder / name)}")
        return self.folder / name

    def refuses(self, command: str, table: str, *arguments: object, status: int = 1) -> str:
        """Checks that a lakecull command fails and leaves the lake as it was, and gives its message."""
        before = self.state()
        run = self.cull(command, table, *arguments, status=status)
        assert self.state() == before, f"a failed {command} changed the lake"
        return run.stderr

    def maintain(self, *jobs: str) -> None:
        """Has DuckDB run these jobs of `MAINTENANCE`."""
        for job in jobs:
            self.sql(MAINTENANCE[job])

    def state(self) -> object:
        """A value that differs if any catalog row or any file does."""
        rows = {name: text_rows(self.plain, f"FROM {CATALOG}.{name}") for name in self.catalog_tables()}
        return rows, {path: path.read_bytes() for path in self.files()}


def _version(at: int | None) -> str:
    return "" if at is None else f" AT (VERSION => {at})"


@contextmanager
def fresh_lake(backend: str, folder: Path, con: Connection | None = None) -> Iterator[Lake]:
    """A place for a lake, which `Lake.attach` or `lakecull append --create` then makes. Passing a connection that has
    the extensions loaded saves starting DuckDB."""
    with fresh_database(backend, folder) as database:
        lake = Lake(backend, database, folder, con or connect("ducklake", f"{backend}_scanner"))
        try:
            yield lake
        finally:
            lake.plain.close()
            if con is None:
                lake.con.close()
            else:
                lake.detach()
