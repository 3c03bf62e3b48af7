"""Rows and keys that are read from a real S3 server."""

import gzip
import io
import random
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest


@pytest.mark.backends("sqlite")
def test_objects_folders_and_patterns(lake, s3, monkeypatch):
    for name, value in s3.environment.items():
        monkeypatch.setenv(name, value)
    folder = f"{s3.bucket}/{uuid.uuid4().hex}"
    # More than one block of a download.
    rows = pa.table({"id": range(10), "blob": [random.Random(n).randbytes(1 << 20) for n in range(10)]})
    parquet = io.BytesIO()
    pq.write_table(rows, parquet)
    objects = {
        "out/day=1/part 0.parquet": parquet.getvalue(),
        "out/_SUCCESS": b"",
        "keys/a.csv.gz": gzip.compress(b"id\n1\n"),
        "keys/b.csv.gz": gzip.compress(b"id\n2\n"),
        "keys/c.json": b"[3]",
    }
    for path, content in objects.items():
        with s3.filesystem().open_output_stream(f"{folder}/{path}", compression=None) as out:
            out.write(content)

    lake.sql("CREATE TABLE t (id BIGINT, blob BLOB, day INTEGER)")
    lake.change("append", "t", "--from", f"s3://{folder}/out", "--idempotency-key", "load")
    lake.change("delete", "t", "--on", "id", "--keys", f"s3://{folder}/keys/*.gz", f"s3://{folder}/keys/c.json")
    kept = [{**row, "day": 1} for row in rows.to_pylist() if row["id"] not in (1, 2, 3)]
    assert lake.scan().sort_by("id").to_pylist() == kept
    assert "no file" in lake.cull("delete", "t", "--on", "id", "--keys", f"s3://{folder}/key", status=1).stderr
