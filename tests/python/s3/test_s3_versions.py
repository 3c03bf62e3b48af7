"""`erase` in a bucket with versioning, where removing an object only hides it."""

import dataclasses
import uuid

import pytest

from harness import fresh_lake, load
from harness.traces import CREATE, WHERE, erase, insert, people, places, views, without_her
from iceberg.catalog import sql_catalog
from iceberg.erasure import holds_her
from servers import Proxy
from servers.proxy import FORBIDDEN
from servers.versions import VersionedBucket


@pytest.fixture
def bucket(s3):
    return VersionedBucket.create(s3, f"versions-{uuid.uuid4().hex[:8]}")


@pytest.fixture
def lake(tmp_path, s3, bucket):
    with fresh_lake("sqlite", tmp_path) as lake:
        load(lake.con, "httpfs")
        lake.sql(s3.duckdb_secret)
        lake.data_path = f"s3://{bucket.name}/a b+c/"
        lake.attach()
        lake.sql(CREATE, insert(0, 100, 5), "ALTER TABLE t SET PARTITIONED BY (email)", insert(100, 112, 105))
        yield lake


@pytest.fixture
def proxy(s3, monkeypatch):
    with Proxy("127.0.0.1", s3.port) as proxy:
        for name, value in dataclasses.replace(s3, port=proxy.port).environment.items():
            monkeypatch.setenv(name, value)
        yield proxy


def with_her(bucket):
    return [key for key, content in bucket.versions() if holds_her(key.encode()) or holds_her(content)]


def test_the_files_that_it_removes_go_with_all_their_versions(lake, bucket, proxy):
    last = lake.snapshot()
    before = views(lake, last)
    assert len(with_her(bucket)) == 2
    erase(lake)
    assert with_her(bucket) == []
    assert views(lake, last) == without_her(before)


def test_versions_from_an_earlier_cleanup_are_reported_and_go_on_request(lake, bucket, proxy):
    lake.cull("delete", "t", "--where", "id >= 100")
    lake.cull("expire", "--older-than", "0s")
    lake.cull("cleanup", "--older-than", "0s")
    [remnant] = lake.cull("erase", "t", "--where", WHERE, "--json", status=6).report["remaining"]
    # Twelve files, and the delete marker that her partition's name is in.
    assert (remnant["place"], remnant["count"]) == ("object_version", 13)
    assert "--remove-old-versions" in remnant["reason"]
    assert with_her(bucket)
    erase(lake, "--where", WHERE, "--remove-old-versions")
    assert (with_her(bucket), len(bucket.versions())) == ([], 1)
    assert lake.sql("SELECT count(*) FROM t") == [(99,)]


@pytest.mark.parametrize("request_line", [rb"^DELETE \S*versionId=", rb"^GET \S*\?versions="], ids=["remove", "list"])
def test_versions_that_the_credentials_may_not_touch_are_never_passed_over(lake, bucket, proxy, request_line):
    for _ in range(20):
        proxy.gate(request_line).open(FORBIDDEN)
    receipt = lake.cull("erase", "t", "--where", WHERE, "--remove-old-versions", "--json", status=6).report
    assert places(receipt) == {"object_version"}
    assert with_her(bucket)
    assert not [key for key in bucket.s3.objects(lake.data_path) if holds_her(key.encode())]


def test_an_iceberg_table_loses_every_version_of_its_old_metadata_too(tmp_path, s3, bucket):
    keys = {"s3.access-key-id": s3.key, "s3.secret-access-key": s3.secret}
    settings = keys | {"s3.endpoint": s3.endpoint, "s3.region": s3.region}
    with sql_catalog(tmp_path, warehouse=f"s3://{bucket.name}/lake", **settings) as catalog:
        table = catalog.create(
            [people(0, 3, 1)], partition_by=["email"], properties={"write.summary.partition-limit": "9"}
        )
        table.env = s3.environment
        assert len(with_her(bucket)) == 4
        assert table.cull("erase", "--where", WHERE, "--json").report["complete"]
        assert with_her(bucket) == []
        assert sorted(table.read("pyiceberg")["id"].to_pylist()) == [0, 2]
