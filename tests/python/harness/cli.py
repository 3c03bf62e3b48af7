"""Running the lakecull binary."""

import json
import os
import shlex
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Run:
    """A finished run."""

    command: list[str]
    status: int
    stdout: bytes
    stderr: str

    @property
    def text(self) -> str:
        """Standard output."""
        return self.stdout.decode()

    @property
    def report(self) -> dict[str, Any]:
        """The object that `--json` printed."""
        report: dict[str, Any] = json.loads(self.stdout)
        return report


def binary() -> str:
    """The binary under test."""
    if path := os.environ.get("LAKECULL_BIN"):
        return path
    raise RuntimeError("set LAKECULL_BIN to the lakecull binary, or run this through `cargo xtask`")


def lakecull(
    *arguments: object, status: int | None = 0, stdin: bytes = b"", env: Mapping[str, str] | None = None
) -> Run:
    """Runs lakecull and fails unless it exits with `status` (None allows any). A panic always fails."""
    command = [binary(), *map(str, arguments)]
    environment = {**os.environ, **env} if env else None
    done = subprocess.run(command, input=stdin, capture_output=True, env=environment, timeout=300, check=False)
    run = Run(command, done.returncode, done.stdout, done.stderr.decode(errors="replace"))
    if "panicked at" in run.stderr or status not in (None, run.status):
        output = run.stderr + run.stdout[:2000].decode(errors="replace")
        raise AssertionError(f"{shlex.join(command)[:2000]}\nexited with {run.status}, not {status}:\n{output}")
    return run
