"""Another engine, in a process of its own, timed over its statement alone.

The first line of input names the engine and says how to open the table. Each further line is a statement, and gets two
lines in reply: its figures, then the rows that it changed, which may take long to count. All are JSON.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

Engine = Callable[[Any], Callable[[], int]]
"""Runs a statement, and gives the way to count the rows that it changed once the clock has stopped."""


def main() -> None:
    """Serves statements until the input ends."""
    settings = json.loads(sys.stdin.readline())
    openers: dict[str, Callable[..., Engine]] = {"duckdb": _duckdb, "delta-rs": _delta, "pyiceberg": _pyiceberg}
    engine = openers[settings.pop("engine")](**settings)
    resident = _counter("status", "VmRSS") * 1024
    print("{}", flush=True)
    for line in sys.stdin:
        read, start = _counter("io", "rchar"), time.perf_counter()
        count = engine(json.loads(line))
        seconds = time.perf_counter() - start
        peak, read = _counter("status", "VmHWM") * 1024 - resident, _counter("io", "rchar") - read
        print(json.dumps({"seconds": seconds, "peak_bytes": peak, "bytes_read": read}), flush=True)
        print(count(), flush=True)


def _duckdb(extensions: list[str], setup: list[str]) -> Engine:
    from harness import connect

    con = connect(*extensions, threads=len(os.sched_getaffinity(0)))
    con.execute("SET enable_progress_bar = false")
    for statement in setup:
        con.execute(statement).fetchall()

    def run(statements: list[str]) -> Callable[[], int]:
        results = [(statement, con.execute(statement).fetchall()) for statement in statements]
        return lambda: sum(
            rows[0][0] for statement, rows in results if statement.startswith(("DELETE", "UPDATE", "MERGE"))
        )

    return run


def _delta(path: str) -> Engine:
    import pyarrow.parquet as pq
    from deltalake import DeltaTable

    table = DeltaTable(path)

    def run(request: str | dict[str, Any]) -> Callable[[], int]:
        if isinstance(request, str):
            rows = table.delete(request)["num_deleted_rows"]
        elif "increment" in request:
            values = {request["increment"]: f"{request['increment']} + 1"}
            rows = table.update(values, predicate=request["where"])["num_updated_rows"]
        elif "erase" in request:
            rows = table.delete(request["erase"])["num_deleted_rows"]
            if not table.vacuum(retention_hours=0, dry_run=False, enforce_retention_duration=False):
                raise RuntimeError("the vacuum removed no file")
        elif "compact" in request:
            rows = 0
            if not table.optimize.compact()["numFilesRemoved"]:
                raise RuntimeError("the compaction replaced no file")
        else:
            on = " AND ".join(f"t.{name} = s.{name}" for name in request["on"])
            values = {name: f"s.{name}" for name in request["columns"]}
            merge = table.merge(pq.read_table(request["from"]), on, source_alias="s", target_alias="t")
            metrics = merge.when_matched_update(values).when_not_matched_insert(values).execute()
            rows = metrics["num_target_rows_updated"] + metrics["num_target_rows_inserted"]
        return lambda: int(rows)

    return run


def _pyiceberg(catalog: str, name: str) -> Engine:
    import pyarrow.compute as pc
    import pyarrow.parquet as pq
    import pyiceberg.io.pyarrow  # noqa: F401 - it would otherwise be imported on the clock
    from pyiceberg.catalog.sql import SqlCatalog

    table = SqlCatalog("bench", uri=f"sqlite:///{catalog}").load_table(name)
    first = table.metadata.current_snapshot_id

    def run(request: str | dict[str, Any]) -> Callable[[], int]:
        if isinstance(request, str):
            table.delete(request)
            return lambda: table.scan(snapshot_id=first).count() - table.scan().count()
        if "increment" in request:
            # It has no update, so the rows are read, changed and written over themselves.
            column, rows = request["increment"], table.scan(request["where"]).to_arrow()
            values = pc.add(rows[column], 1).cast(rows[column].type)
            changed = rows.set_column(rows.schema.get_field_index(column), rows.schema.field(column), values)
            table.overwrite(changed, request["where"])
            return lambda: len(changed)
        result = table.upsert(pq.read_table(request["from"]), request["on"])
        return lambda: result.rows_updated + result.rows_inserted

    return run


def _counter(file: str, name: str) -> int:
    lines = Path("/proc/self", file).read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))


if __name__ == "__main__":
    main()
