"""TPC-H's lineitem. DuckDB writes the Parquet files, and every format uses those same files."""

import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from pathlib import Path

import deltalake
import pyarrow.parquet as pq
from deltalake.schema import PrimitiveType
from pyiceberg.transforms import MonthTransform

from harness import connect, literal
from iceberg import duck
from iceberg.rest import rest_server

from .fixture import Fixture, catalog_in, link, once
from .formats import CORES, copy_catalog, ducklake, iceberg_catalog

LAYOUTS = {
    "flat": "CALL lake.set_option('target_file_size', '100GB')",
    "monthly": "ALTER TABLE lineitem SET PARTITIONED BY (year(l_shipdate), month(l_shipdate))",
}
AIR = "l_shipmode = 'AIR'"
WITHOUT_AIR = "monthly, less AIR"
"""The monthly layout, after a peer has deleted the rows that match `AIR`."""


@dataclass(frozen=True)
class Lineitem:
    """The table at one scale, in each format and layout."""

    data: Path
    scale: float

    @property
    def folder(self) -> Path:
        """Holds all that is built at this scale."""
        return self.data / f"scale-{self.scale:g}"

    def source(self) -> Path:
        """The generator's own Parquet file."""
        generate = [str(Path(sys.executable).with_name("tpchgen-cli")), "parquet", "--quiet", "--tables=lineitem"]
        generate.append(f"--scale-factor={self.scale:g}")
        folder = once(self.folder / "source", lambda folder: subprocess.run(generate, cwd=folder, check=True))
        return folder / "lineitem.parquet"

    def count(self, layout: str, where: str) -> int:
        """The rows that a delete must remove, by a SELECT that involves no lake."""
        live = f"NOT ({AIR})" if layout == WITHOUT_AIR else "true"
        query = f"SELECT count(*) FROM read_parquet({literal(self.source())}) WHERE {live} AND ({where})"
        kept = self.folder / "source" / f"count-{sha256(query.encode()).hexdigest()[:16]}"
        if not kept.exists():
            with connect(threads=CORES) as con:
                kept.write_text(str(con.execute(query).fetchall()[0][0]))
        return int(kept.read_text())

    def keys(self, count: int) -> Path:
        """A CSV file of different order keys, spread over the whole table and in no order."""

        def build(folder: Path) -> None:
            orders = f"SELECT l_orderkey FROM read_parquet({literal(self.source())}) WHERE l_linenumber = 1"
            with connect(threads=CORES) as con:
                con.execute(f"COPY ({orders} ORDER BY hash(l_orderkey) LIMIT {count}) TO {literal(folder / 'k.csv')}")

        return once(self.folder / f"keys-{count}", build) / "k.csv"

    def ducklake(self, layout: str) -> Fixture:
        """As a DuckLake with a SQLite catalog."""
        return _table(self, "ducklake", layout)

    def delta(self, layout: str) -> Fixture:
        """As a Delta table."""
        return _table(self, "delta", layout)

    def iceberg(self, layout: str) -> Fixture:
        """As an Iceberg table of version 2 in a SQLite catalog."""
        return _table(self, "iceberg", layout)

    def daily(self, copy: str) -> Fixture:
        """One year's rows as a DuckLake with a file for each day. Each name gives a separate copy."""

        def build(folder: Path) -> None:
            rows = f"FROM read_parquet({literal(self.source())}) WHERE year(l_shipdate) = 1995"
            with ducklake(folder) as con:
                con.execute(f"CREATE TABLE lineitem AS {rows} LIMIT 0")
                con.execute("ALTER TABLE lineitem SET PARTITIONED BY (l_shipdate)")
                con.execute(f"INSERT INTO lineitem {rows} ORDER BY l_shipdate")

        return Fixture.cached(self.folder / f"daily-{copy}", "ducklake", "lineitem", build)


@cache
def _table(lineitem: Lineitem, format: str, layout: str) -> Fixture:
    build = {"ducklake": _build_ducklake, "delta": _build_delta, "iceberg": _build_iceberg}[format]
    folder = lineitem.folder / f"{format}-{'again' if layout == WITHOUT_AIR else layout}"
    name = "db.lineitem" if format == "iceberg" else "lineitem"
    return Fixture.cached(folder, format, name, lambda folder: build(lineitem, layout, folder))


def _build_ducklake(lineitem: Lineitem, layout: str, folder: Path) -> None:
    if layout == WITHOUT_AIR:
        _link_files(lineitem, layout, folder / "data/main/lineitem")
        copy_catalog(lineitem.ducklake("monthly"), catalog_in(folder), f"{folder}/data/")
        statements = [f"DELETE FROM lineitem WHERE {AIR}"]
    else:
        rows = f"FROM read_parquet({literal(lineitem.source())})"
        statements = [f"CREATE TABLE lineitem AS {rows} LIMIT 0", LAYOUTS[layout], f"INSERT INTO lineitem {rows}"]
    with ducklake(folder) as con:
        for statement in statements:
            con.execute(statement)


def _build_delta(lineitem: Lineitem, layout: str, folder: Path) -> None:
    _link_files(lineitem, layout, folder / "data")
    partitions = deltalake.Schema([deltalake.Field(name, PrimitiveType("integer")) for name in ("year", "month")])
    if layout == "flat":
        deltalake.convert_to_deltalake(folder / "data")
    else:
        deltalake.convert_to_deltalake(folder / "data", partition_by=partitions, partition_strategy="hive")
    if layout == WITHOUT_AIR:
        deltalake.DeltaTable(folder / "data").delete(AIR)


def _build_iceberg(lineitem: Lineitem, layout: str, folder: Path) -> None:
    files = _link_files(lineitem, layout, folder / "data/db/lineitem/data")
    catalog = iceberg_catalog(folder)
    catalog.pyiceberg.create_namespace("db")
    table = catalog.pyiceberg.create_table("db.lineitem", pq.read_schema(files[0]))
    if layout != "flat":
        with table.update_spec() as spec:
            spec.add_field("l_shipdate", MonthTransform())
    table.add_files([f"file://{file}" for file in files])
    if layout == WITHOUT_AIR:
        with rest_server(catalog) as server:
            duck.run(duck.attach(server.url), f"DELETE FROM ice.db.lineitem WHERE {AIR}")


def _link_files(lineitem: Lineitem, layout: str, target: Path) -> list[Path]:
    lake = lineitem.ducklake("monthly" if layout == WITHOUT_AIR else layout)
    root = lake.folder / "data/main/lineitem"
    return [link(file, target / file.relative_to(root)) for file in lake.parquet_files()]
