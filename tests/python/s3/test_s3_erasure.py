"""`erase` on a lake whose files are on a real S3 server."""

import dataclasses
import uuid

import pytest

from harness import fresh_lake, load
from harness.traces import CREATE, WHERE, erase, in_bytes, insert, places, traces, views, without_her
from servers import Proxy
from servers.proxy import FORBIDDEN


@pytest.fixture
def lake(catalog_backend, tmp_path, s3):
    with fresh_lake(catalog_backend, tmp_path) as lake:
        load(lake.con, "httpfs")
        lake.sql(s3.duckdb_secret)
        lake.data_path = f"s3://{s3.bucket}/{uuid.uuid4().hex}/"
        lake.attach()
        yield lake


def objects_with_her(lake, s3):
    keys = [key.removeprefix("s3://") for key in s3.objects(lake.data_path)]
    return [key for key in keys if in_bytes(key.encode()) or in_bytes(s3.filesystem().open_input_file(key).read())]


def test_a_refused_removal_is_reported_and_the_next_run_leaves_no_object_with_her(lake, s3, monkeypatch):
    lake.sql(CREATE, insert(0, 100, 5), "DELETE FROM t WHERE id BETWEEN 50 AND 70")
    lake.sql("ALTER TABLE t SET PARTITIONED BY (email)", insert(100, 112, 105))
    last = lake.snapshot()
    before = views(lake, last)
    with Proxy("127.0.0.1", s3.port) as proxy:
        for name, value in dataclasses.replace(s3, port=proxy.port).environment.items():
            monkeypatch.setenv(name, value)
        proxy.gate(rb"^(DELETE|POST \S*\?delete)").open(FORBIDDEN)
        receipt = lake.cull("erase", "t", "--where", WHERE, "--json", status=6).report
        assert "released_file" in places(receipt)
        assert objects_with_her(lake, s3)
        erase(lake)
    assert (objects_with_her(lake, s3), traces(lake)) == ([], [])
    assert views(lake, last) == without_her(before)
