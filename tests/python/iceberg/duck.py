"""DuckDB's Iceberg extension, in a child process, since it can abort the process that it runs in."""

from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import cache
from multiprocessing import get_context

import pyarrow as pa

from harness import Connection, connect, literal


def attach(url: str) -> str:
    """The statement that attaches an open REST catalog as `ice`."""
    options = f"TYPE iceberg, ENDPOINT {literal(url)}, AUTHORIZATION_TYPE 'none', ACCESS_DELEGATION_MODE 'none'"
    return f"ATTACH '' AS ice ({options})"


def run(*statements: str) -> pa.Table:
    """Runs the statements with nothing attached yet, and gives the result of the last."""
    try:
        return _child().submit(_run, statements).result()
    except BrokenProcessPool:
        _child.cache_clear()
        raise


@cache
def _child() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, mp_context=get_context("spawn"))


@cache
def _connection() -> Connection:
    return connect("avro", "httpfs", "iceberg")


def _run(statements: tuple[str, ...]) -> pa.Table:
    with _connection().cursor() as con:
        con.execute("DETACH DATABASE IF EXISTS ice")
        for statement in statements:
            con.execute(statement)
        return con.to_arrow_table()
