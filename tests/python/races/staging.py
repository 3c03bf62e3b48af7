"""Running lakecull in the background, with its catalog behind a proxy."""

import re
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

import pyarrow as pa
import pyarrow.parquet as pq

from harness import Lake, Run, binary, literal
from harness.lake import CATALOG
from servers import Gate, Proxy
from servers.proxy import PATIENCE_SECONDS

# Requests of a delete, as they look on the wire of either database.
END_OF_LOAD = rb"ROLLBACK"
CLAIM = rb"INSERT INTO \S*ducklake_snapshot\b"
REGISTRATION = rb"INSERT INTO \S*ducklake_delete_file\b"
COMMIT = rb"^.{5,7}COMMIT\b"


class Stage(Proxy):
    """A proxy in front of a lake's catalog."""

    def __init__(self, lake: Lake) -> None:
        url = urlsplit(lake.url)
        super().__init__(url.hostname or "", url.port or {"postgres": 5432, "mysql": 3306}[lake.backend])
        plain = "sslmode=disable" if lake.backend == "postgres" else "ssl_mode=disabled"
        # DuckDB's MySQL extension takes no setting twice.
        elsewhere = re.sub(r"\b(host|port)=\S+", "", lake.attach_string)
        self.address = f"{elsewhere} host=127.0.0.1 port={self.port} {plain}"
        self._children: list[Background] = []

    def __exit__(self, *details: object) -> None:
        for child in self._children:
            child.process.kill()
            child.process.wait()
        super().__exit__(*details)

    def delete(self, where: str, *flags: str) -> "Background":
        """Starts a delete from `t` that goes through the proxy."""
        return self.start("delete", "t", "--where", where, *flags)

    def start(self, command: str, *arguments: str, json: bool = True) -> "Background":
        """Starts any command on the lake."""
        self._children.append(Background(command, self.address, *arguments, *["--json"] * json))
        return self._children[-1]


class Background:
    """A running lakecull."""

    def __init__(self, *arguments: str) -> None:
        self.command = [binary(), *arguments]
        self.process = subprocess.Popen(self.command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)

    def ended(self) -> bool:
        """Whether it has exited."""
        return self.process.poll() is not None

    def reach(self, gate: Gate) -> None:
        """Waits until the gate holds it."""
        until(lambda: gate.reached.is_set() or self.ended())
        assert gate.reached.is_set(), f"lakecull ended before the gate: {self.finish(None)}"

    def finish(self, status: int | None = 0) -> Run:
        """Waits for the end, and fails unless it exits with `status` (None allows any)."""
        stdout, stderr = self.process.communicate(timeout=PATIENCE_SECONDS)
        run = Run(self.command, self.process.returncode, stdout, stderr.decode())
        assert "panicked at" not in run.stderr, run
        assert status in (None, run.status), run
        return run


def until(condition: Callable[[], object]) -> None:
    """Polls for something that is bound to happen."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "what the test waits for never happened"
        time.sleep(0.005)


def someone_is_blocked(lake: Lake) -> bool:
    """Whether a session on this PostgreSQL database waits for a lock."""
    waiting = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
    return bool(lake.sql(f"FROM postgres_query('{CATALOG}', {literal(waiting)})"))


def create_files(lake: Lake, files: int, keys: int) -> None:
    """Has DuckDB make `t`, in which each of the files holds one row for each `k` below `keys`."""
    lake.sql(
        "CREATE TABLE t (part INTEGER, k INTEGER)",
        "ALTER TABLE t SET PARTITIONED BY (part)",
        f"INSERT INTO t FROM range({files}) AS part, range({keys}) AS k",
    )


def orphans(lake: Lake) -> set[Path]:
    """Files that the catalog does not know, leaving out those of DuckDB's own failed commits."""
    tables = ("data_file", "delete_file", "files_scheduled_for_deletion")
    known = {Path(path).name for table in tables for (path,) in lake.catalog(f"SELECT path FROM ducklake_{table}")}
    return {path for path in lake.files() if path.name not in known and not _is_duckdbs(path)}


def _is_duckdbs(path: Path) -> bool:
    try:
        return "DuckDB" in pq.read_metadata(path).created_by
    except (pa.ArrowInvalid, OSError):
        return False
