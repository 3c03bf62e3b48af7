"""Commits that neither pyiceberg nor DuckDB can make, written with pyarrow and fastavro on a version 2 table."""

import io
import json
import random
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq

from .table import ADDED, DATA, EQUALITY, POSITIONS, Record, Table, arrow

PATH_ID, POSITION_ID = 2147483546, 2147483545


def by_first_id(table: Table) -> list[Record]:
    """The live data files, in the order of the lower bounds of their first column."""

    def first(file: Record) -> int:
        return int.from_bytes(next(bound["value"] for bound in file["lower_bounds"] if bound["key"] == 1), "little")

    return sorted(table.live(DATA), key=first)


def add_positions(table: Table, positions: Sequence[tuple[Record, Sequence[int]]], scoped: bool = False) -> str:
    """Commits one position file for these data files of one partition. Only a `scoped` one gets path bounds."""
    pairs = sorted((file["file_path"], position) for file, some in positions for position in some)
    rows = pa.table({"file_path": [path for path, _ in pairs], "pos": [position for _, position in pairs]})
    file = _delete_file(table, rows, [PATH_ID, POSITION_ID], positions[0][0]["partition"]) | {"content": POSITIONS}
    if scoped:
        file["lower_bounds"] = file["upper_bounds"] = [{"key": PATH_ID, "value": pairs[0][0].encode()}]
    _commit_delete(table, file, table.metadata["default-spec-id"])
    return str(file["file_path"])


def add_equality(table: Table, query: str, partition: Record | None = None, **overrides: Any) -> str:
    """Commits an equality file whose keys are a query's rows: in one partition, or else under spec 0."""
    rows = arrow(query)
    ids = [table.pyiceberg.schema().find_field(name).field_id for name in rows.column_names]
    file = _delete_file(table, rows, ids, partition or {}) | {"content": EQUALITY, "equality_ids": ids} | overrides
    _commit_delete(table, file, table.metadata["default-spec-id"] if partition else 0)
    return str(file["file_path"])


def edit_files(table: Table, edit: Callable[[Record], object], codec: str = "deflate") -> None:
    """Commits new manifests in which `edit` has changed the description of each data file."""
    manifests = []
    for manifest in table.manifests():
        header, schema, entries = _read(table, manifest["manifest_path"])
        for entry in entries:
            if entry["data_file"]["content"] == DATA:
                edit(entry["data_file"])
        manifests.append(manifest | _write(table, header, schema, entries, codec))
    relist(table, manifests)


def relist(table: Table, manifests: list[Record]) -> None:
    """Commits a `replace` that lists these manifests. It works on version 3 too."""
    _commit(table, "replace", lambda _snapshot, _sequence_number: manifests)


def compact(table: Table) -> None:
    """Rewrites the live rows into new files, as a `replace` that also drops the delete files."""
    rows, version = table.read(), table.metadata["format-version"]
    with table.edit() as metadata:
        metadata["format-version"] = 2
        next_row_id = metadata.pop("next-row-id", None)
    relist(table, [])
    table.pyiceberg.append(rows)
    with table.edit() as metadata:
        metadata["snapshots"][-1]["summary"]["operation"] = "replace"
        metadata["format-version"] = version
        if next_row_id is not None:
            metadata["next-row-id"] = next_row_id


def _delete_file(table: Table, rows: pa.Table, ids: list[int], partition: Record) -> Record:
    fields = [field.with_metadata({"PARQUET:field_id": str(id)}) for field, id in zip(rows.schema, ids, strict=True)]
    content = io.BytesIO()
    pq.write_table(rows.cast(pa.schema(fields)), content)
    path = f"{table.metadata['location']}/data/{uuid.uuid4()}-deletes.parquet"
    table.catalog.write(path, content.getvalue())
    sizes = {"record_count": rows.num_rows, "file_size_in_bytes": len(content.getvalue())}
    return {"file_path": path, "file_format": "PARQUET", "partition": partition, **sizes}


def _commit_delete(table: Table, file: Record, spec_id: int) -> None:
    old = table.manifests()
    model = next(manifest for manifest in old if manifest["content"] == DATA)
    header, schema, _ = _read(table, model["manifest_path"])
    spec = next(spec for spec in table.metadata["partition-specs"] if spec["spec-id"] == spec_id)
    header |= {"content": "deletes", "partition-spec": json.dumps(spec["fields"]), "partition-spec-id": str(spec_id)}
    parts = {field["name"]: field for field in schema["fields"][-1]["type"]["fields"]}
    # pyiceberg declares these as longs, which Java cannot read.
    parts["equality_ids"]["type"][1]["items"] = "int"
    if not spec["fields"]:
        parts["partition"]["type"]["fields"] = []
    written = _write(table, header, schema, [{"status": ADDED, "data_file": file}])

    def manifests(snapshot: int, sequence_number: int) -> list[Record]:
        counts = {key: 0 for key in model if key.endswith("_count")}
        counts |= {"added_files_count": 1, "added_rows_count": file["record_count"]}
        numbers = {"sequence_number": sequence_number, "min_sequence_number": sequence_number}
        identity = {"partition_spec_id": spec_id, "content": 1, "added_snapshot_id": snapshot}
        return [*old, written | counts | numbers | identity]

    _commit(table, "delete", manifests)


def _commit(table: Table, operation: str, manifests: Callable[[int, int], list[Record]]) -> None:
    parent, snapshot = table.snapshot, random.getrandbits(63)
    _, schema, _ = _read(table, parent["manifest-list"])
    with table.edit() as metadata:
        sequence_number, now = metadata["last-sequence-number"] + 1, int(time.time() * 1000)
        listed = [
            one
            for one in manifests(snapshot, sequence_number)
            if one["added_files_count"] + one["existing_files_count"]
        ]
        written = _write(table, {"format-version": "2"}, schema, listed)
        stamp = {"snapshot-id": snapshot, "timestamp-ms": now}
        lineage = {"parent-snapshot-id": parent["snapshot-id"], "sequence-number": sequence_number}
        if metadata["format-version"] == 3:
            lineage |= {"first-row-id": metadata["next-row-id"], "added-rows": 0}
        content = {"manifest-list": written["manifest_path"], "schema-id": metadata["current-schema-id"]}
        totals = ("data-files", "records", "delete-files", "position-deletes", "equality-deletes", "files-size")
        # pyiceberg adds to these; they are wrong, as another engine's may be.
        summary = {"operation": operation} | {f"total-{key}": "0" for key in totals}
        metadata["snapshots"].append(stamp | lineage | content | {"summary": summary})
        metadata["snapshot-log"].append(stamp)
        metadata["refs"]["main"]["snapshot-id"] = snapshot
        metadata |= {"current-snapshot-id": snapshot, "last-sequence-number": sequence_number, "last-updated-ms": now}


def _read(table: Table, location: str) -> tuple[dict[str, str], Record, list[Record]]:
    metadata = fastavro.reader(io.BytesIO(table.catalog.read(location))).metadata
    header = {key: value for key, value in metadata.items() if not key.startswith("avro.")}
    return header, json.loads(metadata["avro.schema"]), table.avro(location)


def _write(
    table: Table, header: Mapping[str, str], schema: Record, records: list[Record], codec: str = "deflate"
) -> Record:
    content = io.BytesIO()
    fastavro.writer(content, schema, records, codec=codec, metadata=dict(header))
    path = f"{table.metadata['location']}/metadata/{uuid.uuid4()}.avro"
    table.catalog.write(path, content.getvalue())
    return {"manifest_path": path, "manifest_length": len(content.getvalue())}
