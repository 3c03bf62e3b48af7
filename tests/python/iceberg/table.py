"""One table, as other engines read it, and the check that follows every change."""

import io
import json
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.table import Table as PyTable

from harness import Connection, Rows, Run, assert_same_rows, connect, lakecull, literal, text_rows

from . import duck

if TYPE_CHECKING:
    from .catalog import Catalog

Record = dict[str, Any]
DATA, POSITIONS, EQUALITY = 0, 1, 2
EXISTING, ADDED, DELETED = 0, 1, 2
TYPES = """
    SELECT i % 2 = 0 AS b, i::INT AS i, i AS l, (i / 2)::FLOAT AS f, i / 4 AS d, (i - 1.5)::DECIMAL(9, 2) AS small,
        (i * 1e25)::DECIMAL(38, 4) AS big, DATE '1969-12-31' + i::INT AS day, TIME '10:00:00.000001' AS t,
        TIMESTAMP '2025-01-01' + i * INTERVAL 1 HOUR AS ts, TIMESTAMPTZ '2025-01-01 00:00:00+02' AS tz,
        repeat('é', 20) || i AS s, ('\\xFF' || i)::BLOB AS bin, {'a': i, 'z': [i, NULL]} AS st, MAP {'k': i} AS m
    FROM range(3) t(i) UNION ALL BY NAME SELECT 9::BIGINT AS l
"""


@cache
def _plain() -> Connection:
    return connect()


def arrow(query: str) -> pa.Table:
    """The result of a query in a DuckDB that knows nothing of Iceberg."""
    return _plain().execute(query).to_arrow_table()


def rows_of(data: pa.Table, where: str = "true") -> Rows:
    """Rows in the form that compares exactly. They are copied first, so that Arrow does not judge the condition."""
    _plain().from_arrow(data).create_view("given")
    _plain().execute("CREATE OR REPLACE TABLE copied AS FROM given")
    return text_rows(_plain(), f"FROM copied WHERE {where}")


@dataclass
class Table:
    """A table of a SQL catalog. lakecull reaches it at `address`, which may be a REST server in front of that."""

    catalog: "Catalog"
    identifier: tuple[str, str]
    address: str
    env: Mapping[str, str] = field(default_factory=dict)
    readers: tuple[str, ...] = ("lakecull", "duckdb", "pyiceberg")

    @property
    def location(self) -> str:
        """Of the current metadata file."""
        location = self.catalog.pointer(self.identifier)
        assert location is not None, f"there is no table {self.identifier}"
        return location

    @property
    def metadata(self) -> Record:
        """The current metadata."""
        metadata: Record = json.loads(self.catalog.read(self.location))
        return metadata

    @property
    def snapshot(self) -> Record:
        """The current snapshot."""
        metadata = self.metadata
        snapshots: list[Record] = metadata["snapshots"]
        return next(one for one in snapshots if one["snapshot-id"] == metadata["current-snapshot-id"])

    @property
    def pyiceberg(self) -> PyTable:
        """The table, freshly loaded by pyiceberg."""
        return self.catalog.pyiceberg.load_table(self.identifier)

    @contextmanager
    def edit(self) -> Iterator[Record]:
        """Commits whatever the block does to the metadata."""
        location, metadata = self.location, self.metadata
        yield metadata
        self.catalog.swap(location, metadata)

    def upgrade(self, version: int) -> None:
        """Raises the format version, as ALTER TABLE would."""
        if version > self.metadata["format-version"]:
            with self.edit() as metadata:
                metadata["format-version"] = version
                metadata.setdefault("last-sequence-number", 0)
                if version == 3:
                    metadata["next-row-id"] = 0

    def avro(self, location: str) -> list[Record]:
        """The records of a manifest or manifest list."""
        return [
            record for record in fastavro.reader(io.BytesIO(self.catalog.read(location))) if isinstance(record, dict)
        ]

    def manifests(self) -> list[Record]:
        """The current manifest list."""
        return self.avro(self.snapshot["manifest-list"])

    def live(self, content: int) -> list[Record]:
        """The live files that hold data, positions or equality keys."""
        files = (entry["data_file"] for entry in self.entries(self.snapshot) if entry["status"] != DELETED)
        return [file for file in files if file.get("content", DATA) == content]

    def entries(self, snapshot: Record) -> list[Record]:
        """Every entry of a snapshot's manifests, each with the `spec_id` of its manifest."""
        return [
            entry | {"spec_id": manifest["partition_spec_id"]}
            for manifest in self.avro(snapshot["manifest-list"])
            for entry in self.avro(manifest["manifest_path"])
        ]

    def files(self) -> set[Path]:
        """Everything in the local warehouse."""
        return {path for path in (self.catalog.folder / "warehouse").rglob("*") if path.is_file()}

    def read(self, reader: str = "duckdb") -> pa.Table:
        """What an engine reads."""
        if reader == "pyiceberg":
            return self.pyiceberg.scan().to_arrow()
        if reader == "duckdb":
            return duck.run(f"FROM iceberg_scan({literal(self.location)})")
        return pa.ipc.open_stream(self.cull("scan", "--format", "arrow").stdout).read_all()

    def row_ids(self) -> Rows:
        """Each row with its `_row_id`, by DuckDB."""
        return rows_of(duck.run(f"SELECT _row_id AS row_id, * FROM iceberg_scan({literal(self.location)})"))

    def lineage(self) -> dict[int, tuple[int, int]]:
        """The row id and the sequence number of the last change for each value of the column `id`, by DuckDB."""
        rows = duck.run(
            f"SELECT id, _row_id, _last_updated_sequence_number FROM iceberg_scan({literal(self.location)})"
        )
        return {id: (row_id, changed) for id, row_id, changed in zip(*rows.to_pydict().values(), strict=True)}

    def cull(self, command: str, *arguments: object, status: int | None = 0) -> Run:
        """Runs a lakecull command on the table."""
        return lakecull(command, self.address, ".".join(self.identifier), *arguments, status=status, env=self.env)

    def change(self, command: str, *arguments: object) -> Record:
        """Runs a lakecull command that changes the table, checks what it committed, and gives its report."""
        report = self.cull(command, *arguments, "--json").report
        if report["snapshot"] is not None:
            assert report["snapshot"] == self.snapshot["snapshot-id"]
            self.assert_recounts()
        return report

    def refuses(self, command: str, *arguments: object, status: int = 1) -> str:
        """Checks that a lakecull command fails and leaves no trace, and gives its message."""
        before = self.location, self.files()
        run = self.cull(command, *arguments, status=status)
        assert (self.location, self.files()) == before
        return run.stderr

    def parquet(self, query: str) -> Path:
        """An input file with a query's rows."""
        path = self.catalog.folder / "input.parquet"
        pq.write_table(arrow(query), path)
        return path

    def delete(self, where: str, before: pa.Table | None = None) -> Record:
        """Deletes with lakecull, and checks the count and what every reader then sees against a plain table."""
        before = self.read(self.readers[1]) if before is None else before
        kept = rows_of(before, f"({where}) IS NOT TRUE")
        report = self.change("delete", "--where", where)
        assert report["rows_deleted"] == before.num_rows - kept.total()
        self.assert_holds(kept)
        return report

    def assert_holds(self, expected: Rows | str) -> None:
        """Fails unless every reader sees these rows, or those of this query."""
        expected = rows_of(arrow(expected)) if isinstance(expected, str) else expected
        for reader in self.readers:
            assert_same_rows(rows_of(self.read(reader)), expected, reader)

    def assert_no_orphans(self) -> None:
        """Fails unless the warehouse holds exactly the files that snapshots name, metadata files aside."""
        named = {old["manifest-list"] for old in self.metadata["snapshots"]}
        manifests = {one["manifest_path"] for location in named for one in self.avro(location)}
        named |= manifests | {entry["data_file"]["file_path"] for path in manifests for entry in self.avro(path)}
        assert {f"file://{path}" for path in self.files() if path.suffix != ".json"} == named

    def assert_recounts(self) -> None:
        """Fails unless the head's summary and manifest list equal a recount of its manifests."""
        snapshot, counted, partitions = self.snapshot, Counter[str](), set()
        for manifest in self.manifests():
            entries = self.avro(manifest["manifest_path"])
            is_new = manifest["added_snapshot_id"] == snapshot["snapshot-id"]
            if is_new:
                self._assert_listed_truly(manifest, entries)
            for entry in entries:
                file = entry["data_file"]
                if entry["status"] != DELETED:
                    counted.update({f"total-{key}": n for key, n in _measures(file).items() if key in _TOTALLED})
                if is_new and entry["status"] != EXISTING:
                    partitions.add((manifest["partition_spec_id"], repr(file["partition"])))
                    counted.update({_change_key(entry["status"], key): n for key, n in _measures(file).items()})
        for entry in self._omitted_vectors():
            partitions.add((entry["spec_id"], repr(entry["data_file"]["partition"])))
            counted.update({_change_key(DELETED, key): n for key, n in _measures(entry["data_file"]).items()})
        expected = {f"total-{key}": 0 for key in _TOTALLED} | +counted | {"changed-partition-count": len(partitions)}
        counts = ("added-", "deleted-", "removed-", "total-", "changed-")
        assert {key: int(value) for key, value in snapshot["summary"].items() if key.startswith(counts)} == expected

    def _omitted_vectors(self) -> list[Record]:
        """The parent's vectors that the head has no entry for. Exactly those whose Puffin file is in use must be."""
        metadata, head = self.metadata, self.snapshot
        parents = [one for one in metadata["snapshots"] if one["snapshot-id"] == head.get("parent-snapshot-id")]
        if metadata["format-version"] < 3 or not parents:
            return []
        before, now = _vectors(self.entries(parents[0])), _vectors(self.entries(head))
        in_use = {path for (path, _), entry in now.items() if entry["status"] != DELETED}
        assert not [path for (path, _), entry in now.items() if entry["status"] == DELETED and path in in_use]
        omitted = [entry for key, entry in before.items() if entry["status"] != DELETED and key not in now]
        assert all(entry["data_file"]["file_path"] in in_use for entry in omitted)
        return omitted

    def _assert_listed_truly(self, manifest: Record, entries: list[Record]) -> None:
        assert manifest["manifest_length"] == len(self.catalog.read(manifest["manifest_path"]))
        for status, word in ((ADDED, "added"), (EXISTING, "existing"), (DELETED, "deleted")):
            rows = [entry["data_file"]["record_count"] for entry in entries if entry["status"] == status]
            assert (manifest[f"{word}_files_count"], manifest[f"{word}_rows_count"]) == (len(rows), sum(rows))
        if own := manifest.get("sequence_number"):
            live = (entry["sequence_number"] for entry in entries if entry["status"] != DELETED)
            numbers = [number for number in live if number is not None]
            assert manifest["min_sequence_number"] == min(numbers, default=own)


_TOTALLED = ("data-files", "records", "delete-files", "position-deletes", "equality-deletes", "files-size")


def _vectors(entries: list[Record]) -> dict[tuple[str, int], Record]:
    vectors = (entry for entry in entries if entry["data_file"]["file_format"].upper() == "PUFFIN")
    return {(entry["data_file"]["file_path"], entry["data_file"]["content_offset"]): entry for entry in vectors}


def _measures(file: Record) -> dict[str, int]:
    rows, size = file["record_count"], file["file_size_in_bytes"]
    if file.get("content", DATA) == DATA:
        return {"data-files": 1, "records": rows, "files-size": size}
    if file["content"] == EQUALITY:
        return {"delete-files": 1, "equality-delete-files": 1, "equality-deletes": rows, "files-size": size}
    if file["file_format"].upper() == "PUFFIN":
        return {"delete-files": 1, "dvs": 1, "position-deletes": rows, "files-size": file["content_size_in_bytes"]}
    return {"delete-files": 1, "position-delete-files": 1, "position-deletes": rows, "files-size": size}


def _change_key(status: int, measure: str) -> str:
    if status == ADDED:
        return f"added-{measure}"
    return f"deleted-{measure}" if measure in ("data-files", "records") else f"removed-{measure}"
