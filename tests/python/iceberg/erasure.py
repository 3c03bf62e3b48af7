"""What the tests of `erase` on Iceberg share: every snapshot as others read it, and a search of every stored byte."""

import gzip
import io
from collections import Counter
from pathlib import Path

import fastavro

from harness import Rows, assert_same_rows, literal
from harness.traces import MARK, WHERE, in_bytes

from . import duck
from .table import ADDED, DATA, DELETED, EXISTING, Record, Table, rows_of


def traces(table: Table) -> list[str]:
    """The names of the files and folders of the table that hold one of her values, however encoded."""
    folder = Path(table.metadata["location"].removeprefix("file:").removeprefix("//"))
    paths = sorted(folder.rglob("*"))
    return [path.name for path in paths if MARK in path.name or (path.is_file() and holds_her(path.read_bytes()))]


def holds_her(raw: bytes) -> bool:
    """Whether a file holds one of her values, as it is or once decoded."""
    if raw.startswith(b"Obj\x01") and MARK in repr(list(fastavro.reader(io.BytesIO(raw)))):
        return True
    return in_bytes(gzip.decompress(raw) if raw.startswith(b"\x1f\x8b") else raw)


def views(table: Table, pyiceberg: bool = True) -> dict[str, Rows]:
    """What DuckDB reads at each tag and branch, and with any row ids at each snapshot. pyiceberg must agree."""
    metadata, found = table.metadata, dict[str, Rows]()
    for snapshot in metadata["snapshots"]:
        at = snapshot["snapshot-id"]
        rows = duck.run(f"FROM iceberg_scan({literal(table.location)}, snapshot_from_id = {at})")
        if pyiceberg:
            assert_same_rows(rows_of(table.pyiceberg.scan(snapshot_id=at).to_arrow()), rows_of(rows), f"at {at}")
        found |= {name: rows_of(rows) for name, ref in metadata["refs"].items() if ref["snapshot-id"] == at}
        if snapshot.get("added-rows") is not None and _has_row_ids(table, snapshot):
            lineage = "_row_id AS row_id, _last_updated_sequence_number AS changed"
            rows = duck.run(
                f"SELECT {lineage}, * FROM iceberg_scan({literal(table.location)}, snapshot_from_id = {at})"
            )
        found[f"{at} of {snapshot['timestamp-ms']}"] = rows_of(rows)
    return found


def _has_row_ids(table: Table, snapshot: Record) -> bool:
    data = [manifest for manifest in table.avro(snapshot["manifest-list"]) if manifest["content"] == DATA]
    return all(manifest.get("first_row_id") is not None for manifest in data)


def assert_as_before_without_her(table: Table, before: dict[str, Rows], pyiceberg: bool = True) -> None:
    """Fails unless no byte holds her, and each of these views is as it was, less her rows."""
    assert traces(table) == []
    now = views(table, pyiceberg)
    for name, rows in before.items():
        assert_same_rows(now[name], Counter(row for row in rows.elements() if MARK not in str(row)), name)
    for snapshot in table.metadata["snapshots"]:
        _assert_listed_truly(table, snapshot)


def _assert_listed_truly(table: Table, snapshot: Record) -> None:
    for manifest in table.avro(snapshot["manifest-list"]):
        entries = table.avro(manifest["manifest_path"])
        assert manifest["manifest_length"] == len(table.catalog.read(manifest["manifest_path"]))
        for status, word in ((ADDED, "added"), (EXISTING, "existing"), (DELETED, "deleted")):
            rows = [entry["data_file"]["record_count"] for entry in entries if entry["status"] == status]
            assert (manifest[f"{word}_files_count"], manifest[f"{word}_rows_count"]) == (len(rows), sum(rows))


def erase(table: Table, *arguments: object, status: int = 0) -> Record:
    """Erases her, and gives the receipt."""
    run = table.cull("erase", "--where", WHERE, *arguments, "--json", status=status)
    assert MARK not in run.text, "the receipt repeats a value"
    assert run.report["complete"] == (status == 0)
    return run.report
