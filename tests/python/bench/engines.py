"""The contenders. Each restores its table, runs once and says what that cost."""

import json
import os
import select
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness import binary, literal
from iceberg.duck import attach

from .results import CRASHED, CUT_OFF, Sample
from .tables import Fixture, Table
from .tables.fixture import catalog_in

Contender = Callable[[], Sample]
Peer = Callable[[object], Sample]
"""Runs one statement in an engine that has its table open."""

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Job:
    """An operation on a DuckLake, as lakecull does it. Nothing is built for a peer, so it suits any scale."""

    lake: Fixture
    rows: int
    """Those that a run must report."""
    run: Contender
    """Leaves the table changed."""
    key_bytes: int = 0
    """The size of a merge's keys, decoded."""

    @property
    def contender(self) -> Contender:
        """The run, from the table's first state."""
        return from_start(self.lake, self.run)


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


def delta(table: Fixture, request: str | Mapping[str, object], limit: float) -> Contender:
    """delta-rs, which rewrites the files that it changes. Text is a delete's condition; peer.py has the other forms."""
    return _once(table, {"engine": "delta-rs", "path": str(table.folder / "data")}, request, limit)


def pyiceberg(table: Fixture, request: str | Mapping[str, object], limit: float) -> Contender:
    """pyiceberg, which rewrites them too."""
    settings = {"engine": "pyiceberg", "catalog": str(catalog_in(table.folder)), "name": table.name}
    return _once(table, settings, request, limit)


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
def peer(settings: Mapping[str, Any], limit: float | None = None) -> Iterator[Peer]:
    """Starts an engine, as peer.py describes. With a limit, a statement may end as cut off or crashed."""
    command, pipe = [sys.executable, "-m", "bench.peer"], subprocess.PIPE
    # Unbuffered, so that `select` sees every line that has not been read.
    with subprocess.Popen(command, cwd=HERE.parent, stdin=pipe, stdout=pipe, bufsize=0) as process:
        assert process.stdin is not None
        assert process.stdout is not None
        requests, replies = process.stdin, process.stdout

        def reply(request: object) -> Any:
            if line := replies.readline():
                return json.loads(line)
            raise RuntimeError(f"{settings['engine']} failed on {str(request)[:300]}")

        def run(statement: object) -> Sample:
            start = time.monotonic()
            requests.write(f"{json.dumps(statement)}\n".encode())
            if limit is not None and not select.select([replies], [], [], limit)[0]:
                return Sample(limit, unfinished=CUT_OFF)
            try:
                figures = reply(statement)
            except RuntimeError:
                # An exception may be the benchmark's own fault. A signal is the engine's.
                if limit is None or process.wait() >= 0:
                    raise
                return Sample(time.monotonic() - start, unfinished=CRASHED)
            return Sample(**figures, rows=reply(statement))

        try:
            requests.write(f"{json.dumps(settings)}\n".encode())
            reply(settings)
            yield run
        finally:
            process.kill()


def _once(table: Table, settings: Mapping[str, Any], statement: object, limit: float | None = None) -> Contender:
    def run() -> Sample:
        with peer(settings, limit) as engine:
            return engine(statement)

    return from_start(table, run)
