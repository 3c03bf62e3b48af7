"""A SQL catalog that pyiceberg keeps."""

import json
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyiceberg.catalog.sql import SqlCatalog
from sqlalchemy import text

from harness.backends import fresh_database

from .table import Table, arrow

NAME = "tests"
NAMESPACE = "db"


@dataclass
class Catalog:
    """The catalog, by pyiceberg's handle and by the address that lakecull takes."""

    pyiceberg: SqlCatalog
    address: str
    folder: Path

    def create(
        self,
        files: Sequence[str | pa.Table],
        version: int = 2,
        partition_by: Sequence[str | tuple[str, str]] = (),
        properties: Mapping[str, str] | None = None,
        name: str = "t",
        mode: str | None = "merge-on-read",
    ) -> Table:
        """Has pyiceberg write a table, with one append for each query or Arrow table.

        A partition key is a column, or a column and a transform such as `bucket[4]`. pyiceberg cannot write version
        3, so such a table is written as version 2 and upgraded. `mode` is that of deletes and merges; none leaves it
        unset.
        """
        parts = [arrow(part) if isinstance(part, str) else part for part in files]
        modes = {"write.delete.mode": mode, "write.merge.mode": mode} if mode else {}
        settings = {"format-version": str(min(version, 2)), **modes, **(properties or {})}
        created = self.pyiceberg.create_table((NAMESPACE, name), parts[0].schema, properties=settings)
        with created.update_spec() as spec:
            for key in partition_by:
                spec.add_field(*((key, "identity") if isinstance(key, str) else key))
        for part in parts:
            if part.num_rows:
                created.append(part)
        table = self.table(name)
        table.upgrade(version)
        return table

    def table(self, name: str = "t") -> Table:
        """A table of the usual namespace, which need not exist yet."""
        return Table(self, (NAMESPACE, name), self.address)

    def pointer(self, identifier: tuple[str, str]) -> str | None:
        """The location of a table's metadata."""
        query = "SELECT metadata_location FROM iceberg_tables WHERE table_namespace = :space AND table_name = :name"
        with self.pyiceberg.engine.connect() as con:
            location: str | None = con.scalar(text(query), {"space": identifier[0], "name": identifier[1]})
            return location

    def read(self, location: str) -> bytes:
        """A whole file."""
        with self.pyiceberg._load_file_io(location=location).new_input(location).open() as file:
            return file.read()

    def write(self, location: str, content: bytes) -> None:
        """A new file."""
        with self.pyiceberg._load_file_io(location=location).new_output(location).create() as file:
            file.write(content)

    def swap(self, old: str, metadata: dict[str, Any]) -> str:
        """Commits the next metadata of the table that is at `old`, and gives its location."""
        number = int(old.rpartition("/")[2].partition("-")[0]) + 1
        new = f"{metadata['location']}/metadata/{number:05}-{uuid.uuid4()}.metadata.json"
        self.write(new, json.dumps(metadata).encode())
        update = "UPDATE iceberg_tables SET metadata_location = :new WHERE metadata_location = :old"
        with self.pyiceberg.engine.begin() as con:
            assert con.execute(text(update), {"new": new, "old": old}).rowcount == 1
        return new


@contextmanager
def sql_catalog(folder: Path, backend: str = "sqlite", **properties: str) -> Iterator[Catalog]:
    """An empty catalog on SQLite or PostgreSQL. Its tables go in `folder`, unless a `warehouse` property is given."""
    with fresh_database(backend, folder) as database:
        uri = database.url.replace("sqlite://", "sqlite:///").replace("postgres://", "postgresql+psycopg2://")
        catalog = SqlCatalog(NAME, **{"uri": uri, "warehouse": f"file://{folder}/warehouse", **properties})
        catalog.create_namespace(NAMESPACE)
        try:
            yield Catalog(catalog, "iceberg:" + database.url.replace("sqlite://", "sqlite:"), folder)
        finally:
            catalog.engine.dispose()
