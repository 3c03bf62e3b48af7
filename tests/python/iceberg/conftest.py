"""Fixtures: a fresh SQL catalog, a REST server in front of it, and each format version that has deletes."""

import os
from collections.abc import Iterator
from pathlib import Path

import pytest

pytest.register_assert_rewrite("iceberg.table")

from iceberg.catalog import Catalog, sql_catalog  # noqa: E402
from iceberg.rest import RestServer, rest_server  # noqa: E402
from servers.aws import Aws, aws_stub  # noqa: E402


@pytest.fixture(params=[2, 3], ids=["v2", "v3"])
def version(request: pytest.FixtureRequest) -> int:
    return request.param


@pytest.fixture
def catalog(catalog_backend: str, tmp_path: Path) -> Iterator[Catalog]:
    with sql_catalog(tmp_path, catalog_backend) as fresh:
        yield fresh


@pytest.fixture
def rest(catalog: Catalog) -> Iterator[RestServer]:
    with rest_server(catalog) as server:
        yield server


@pytest.fixture
def aws(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Aws]:
    """A stub of AWS, and an environment in which lakecull finds no credentials and no other endpoint."""
    with aws_stub(tmp_path / "aws") as server:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def on_s3(aws: Aws, tmp_path: Path) -> Iterator[RestServer]:
    """A REST server whose tables are in the stub's bucket `lake`."""
    storage = {"warehouse": "s3://lake", "py-io-impl": "servers.aws.BucketFolders", "buckets": str(aws.buckets)}
    with sql_catalog(tmp_path, "sqlite", **storage) as fresh, rest_server(fresh) as server:
        yield server
