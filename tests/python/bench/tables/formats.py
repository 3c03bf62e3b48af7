"""Opening each table format in order to build a table."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from pyiceberg.catalog.sql import SqlCatalog
from sqlalchemy import NullPool, create_engine

from harness import Connection, connect, literal
from iceberg.catalog import Catalog

from .fixture import Fixture, catalog_in

CORES = len(os.sched_getaffinity(0))


@contextmanager
def ducklake(folder: Path, address: str | None = None) -> Iterator[Connection]:
    """DuckDB, using the lake whose files are in a folder. Its catalog is there too, unless an address is given."""
    address = address or f"ducklake:sqlite:{catalog_in(folder)}"
    with connect("ducklake", f"{address.split(':')[1]}_scanner", threads=CORES) as con:
        con.execute(f"SET temp_directory = {literal(folder / 'spill')}")
        con.execute(f"ATTACH {literal(address)} AS lake (DATA_PATH {literal(f'{folder}/data/')}); USE lake")
        yield con


def copy_catalog(lake: Fixture, target: Path, data_path: str) -> None:
    """Copies a DuckLake's first catalog, for files that are kept elsewhere."""
    shutil.copyfile(lake.folder / "catalog.first", target)
    move_data_path(target, data_path)


def move_data_path(catalog: Path, data_path: str) -> None:
    """Tells a DuckLake's catalog where its files now are."""
    with closing(sqlite3.connect(catalog)) as con, con:
        con.execute("UPDATE ducklake_metadata SET value = ? WHERE key = 'data_path'", (data_path,))


def iceberg_catalog(folder: Path) -> Catalog:
    """The Iceberg SQL catalog in a folder."""
    catalog = SqlCatalog("bench", uri=f"sqlite:///{catalog_in(folder)}", warehouse=f"file://{folder}/data")
    # A connection kept across a restore would go on serving the pages that it had cached.
    catalog.engine.dispose()
    catalog.engine = create_engine(catalog.engine.url, poolclass=NullPool)
    return Catalog(catalog, f"iceberg:sqlite:{catalog_in(folder)}", folder)
