"""DuckDB without a network, and rows in a form that compares exactly."""

import importlib.util
from collections import Counter
from pathlib import Path

import duckdb

Connection = duckdb.DuckDBPyConnection

Row = tuple[str | None, ...]
"""DuckDB's text for each value. Unlike Python's values, it tells -0.0 from 0.0 and holds nanoseconds, and NaN equals
itself in it, at any depth of nesting."""

Rows = Counter[Row]


def connect(*extensions: str, threads: int = 1) -> Connection:
    """An in-memory DuckDB in UTC with these extensions. It never installs or loads another by itself."""
    con = duckdb.connect(
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False, "threads": threads}
    )
    con.execute("SET GLOBAL TimeZone = 'UTC'")
    load(con, *extensions)
    return con


def load(con: Connection, *extensions: str) -> None:
    """Loads extensions such as `ducklake` or `postgres_scanner` from their pinned Python packages."""
    for name in extensions:
        spec = importlib.util.find_spec(f"duckdb_extension_{name}")
        if spec is None or spec.origin is None:
            raise RuntimeError(f"DuckDB's {name} extension is not installed: pip install -r requirements.txt")
        path = Path(spec.origin).parent / "extensions" / f"v{duckdb.__version__}" / f"{name}.duckdb_extension"
        con.execute(f"LOAD {literal(path)}")


def literal(text: object) -> str:
    """A SQL string literal."""
    return "'" + str(text).replace("'", "''") + "'"


def identifier(name: str) -> str:
    """A quoted SQL name."""
    return '"' + name.replace('"', '""') + '"'


def text_rows(con: Connection, query: str) -> Rows:
    """The rows of a query, in no order."""
    return Counter(con.execute(f"SELECT COLUMNS(*)::VARCHAR FROM ({query})").fetchall())


def assert_same_rows(actual: Rows, expected: Rows, what: str) -> None:
    """Fails with the first few rows that are missing or unexpected."""
    if actual == expected:
        return
    lines = [f"{what}: {actual.total()} rows where {expected.total()} were expected"]
    for label, rows in (("missing", expected - actual), ("unexpected", actual - expected)):
        lines += [f"  {label} {count}x {repr(row)[:400]}" for row, count in list(rows.items())[:5]]
    raise AssertionError("\n".join(lines))
