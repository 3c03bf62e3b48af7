"""Runs the load on each backend in LAKECULL_BACKENDS, checks the result and prints the figures."""

import argparse
import statistics
import tempfile
from pathlib import Path

from harness import fresh_lake, requested_backends

from .load import Load
from .verify import verify


def main() -> None:
    """Exits with an error if any delete fails, is lost, or leaves a file behind."""
    parser = argparse.ArgumentParser(prog="stress", description=__doc__)
    parser.add_argument("--deletes", type=int, default=2000)
    parser.add_argument("--processes", type=int, default=16)
    parser.add_argument("--appenders", type=int, default=64, help="the most appends that are under way at once")
    parser.add_argument("--minutes", type=float, default=20, help="fail if one backend takes longer")
    options = parser.parse_args()
    for backend in requested_backends():
        with tempfile.TemporaryDirectory(prefix="lakecull-") as folder, fresh_lake(backend, Path(folder)) as lake:
            lake.attach()
            load = Load(lake, options.deletes, options.processes, options.appenders, options.minutes * 60)
            load.run()
            verify(load)
        print(summary(load), flush=True)


def summary(load: Load) -> str:
    """The figures, over the time in which deletes were running."""
    seconds = [delete.seconds for delete in load.deletes]
    deletes, appends = len(seconds) / load.busy_seconds, load.busy_appends / load.busy_seconds
    lines = [
        f"{load.lake.backend}: {len(seconds)} deletes in {load.busy_seconds:.1f} s, none lost",
        f"  commits a second: {deletes + appends:.1f} ({deletes:.1f} deletes, {appends:.1f} appends)",
        f"  a delete: median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s, "
        f"at most {max(delete.attempts for delete in load.deletes)} attempts",
    ]
    for who, done in {"lakecull": load.own_maintenance, "DuckDB": load.maintenance}.items():
        if done:
            lines.append(f"  {who}: " + ", ".join(f"{count} {what}" for what, count in sorted(done.items())))
    return "\n".join(lines)


main()
