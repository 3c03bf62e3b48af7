"""The contenders. Each restores its table, runs once and says what that cost."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness import binary, literal
from iceberg.duck import attach

from .results import Sample
from .tables import Fixture, Table
from .tables.fixture import catalog_in

Contender = Callable[[], Sample]
Peer = Callable[[object], Sample]
"""Runs one statement in an engine that has its table open."""

HERE = Path(__file__).parent


def lakecull(table: Table, *arguments: object, address: str = "", env: Mapping[str, str] | None = None) -> Contender:
    """`lakecull delete` with these arguments."""
    return from_start(table, lambda: change("delete", address or table.address, table.name, *arguments, env=env))


def change(*arguments: object, env: Mapping[str, str] | None = None, program: Path | None = None) -> Sample:
    """One lakecull command that changes a table, as a whole process. `program` stands in for the usual binary."""
    sample, output = timed(program or binary(), *arguments, "--json", env=env)
    report = json.loads(output)
    return replace(sample, rows=report["rows_deleted"], bytes_written=report["bytes_written"])


def upsert(*arguments: object) -> Sample:
    """An update or a merge, as a whole process. Its rows are those that it writes."""
    sample, output = timed(binary(), *arguments, "--json")
    report = json.loads(output)
    return replace(sample, rows=report["rows_updated"] + report["rows_inserted"])


def floor(table: Fixture, columns: str) -> Contender:
    """Decoding whole columns with parquet-rs, and nothing else. The program times itself."""
    program = os.environ.get("LAKECULL_FLOOR")
    if not program:
        raise RuntimeError("set LAKECULL_FLOOR to lakecull-exec's `floor` example, or run this through `cargo xtask`")

    def run() -> Sample:
        sample, output = timed(program, columns, *table.parquet_files())
        return replace(sample, seconds=json.loads(output)["seconds"])

    return run


def duckdb(table: Table, where: str, secret: str = "") -> Contender:
    """DuckDB's DELETE on a DuckLake. Files on S3 need the statement that creates a secret."""
    return duckdb_statement(table, f"DELETE FROM {table.name} WHERE {where}", secret)


def duckdb_statement(table: Table, statement: str, secret: str = "") -> Contender:
    """DuckDB's DELETE, UPDATE or MERGE on a DuckLake."""
    return _once(table, ducklake_settings(table, secret), [statement])


def ducklake_settings(table: Table, secret: str = "") -> dict[str, Any]:
    """Opens a DuckLake in DuckDB, and has it load the table's definition before the clock starts."""
    extensions = ["ducklake", f"{table.address.split(':')[1]}_scanner", *(["httpfs"] if secret else [])]
    setup = [secret, f"ATTACH {literal(table.address)} AS lake", "USE lake", f"FROM {table.name} LIMIT 0"]
    return {"engine": "duckdb", "extensions": extensions, "setup": list(filter(None, setup))}


def duckdb_iceberg(table: Fixture, where: str, rest_url: str) -> Contender:
    """DuckDB's DELETE on an Iceberg table, which it can only change through a REST catalog."""
    setup = [attach(rest_url), f"FROM ice.{table.name} LIMIT 0"]
    settings = {"engine": "duckdb", "extensions": ["avro", "httpfs", "iceberg"], "setup": setup}
    return _once(table, settings, [f"DELETE FROM ice.{table.name} WHERE {where}"])


def delta(table: Fixture, request: str | Mapping[str, object]) -> Contender:
    """delta-rs, which rewrites the files that it changes. Text is a delete's condition; peer.py has the other forms."""
    return _once(table, {"engine": "delta-rs", "path": str(table.folder / "data")}, request)


def pyiceberg(table: Fixture, where: str) -> Contender:
    """pyiceberg, which rewrites them too."""
    return _once(table, {"engine": "pyiceberg", "catalog": str(catalog_in(table.folder)), "name": table.name}, where)


def from_start(table: Table, run: Contender) -> Contender:
    """Makes a run start from the table's first state, and measures the files that it adds."""

    def contender() -> Sample:
        table.restore()
        sample = replace(run(), bytes_written=table.bytes_added())
        # What a peer has left unsynced would slow the next contender's syncs.
        table.restore()
        os.sync()
        return sample

    return contender


def timed(*command: object, env: Mapping[str, str] | None = None) -> tuple[Sample, str]:
    """A whole process, from before it is started until it has ended, and what it printed."""
    words: Sequence[str] = [sys.executable, "-I", "-S", str(HERE / "launch.py"), *map(str, command)]
    done = subprocess.run(words, env={**os.environ, **(env or {})}, capture_output=True, text=True, check=False)
    output, _, figures = done.stdout.rstrip().rpartition("\n")
    if done.returncode or not figures.startswith("0 "):
        raise RuntimeError(f"{' '.join(words[4:])[:300]} failed:\n{done.stderr}{output}")
    _, seconds, peak, read, cpu = figures.split()
    return Sample(float(seconds), peak_bytes=int(peak), bytes_read=int(read), cpu_seconds=float(cpu)), output


@contextmanager
def peer(settings: Mapping[str, Any]) -> Iterator[Peer]:
    """Starts an engine, as peer.py describes."""
    command, pipe = [sys.executable, "-m", "bench.peer"], subprocess.PIPE
    with subprocess.Popen(command, cwd=HERE.parent, stdin=pipe, stdout=pipe, text=True) as process:

        def ask(request: object) -> Any:
            assert process.stdin is not None
            assert process.stdout is not None
            print(json.dumps(request), file=process.stdin, flush=True)
            if reply := process.stdout.readline():
                return json.loads(reply)
            raise RuntimeError(f"{settings['engine']} failed on {str(request)[:300]}")

        try:
            ask(settings)
            yield lambda statement: Sample(**ask(statement))
        finally:
            process.kill()


def _once(table: Table, settings: Mapping[str, Any], statement: object) -> Contender:
    def run() -> Sample:
        with peer(settings) as engine:
            return engine(statement)

    return from_start(table, run)
