"""Fixtures: a fresh SQL catalog, a REST server in front of it, and each format version that has deletes."""

from collections.abc import Iterator
from pathlib import Path

import pytest

pytest.register_assert_rewrite("iceberg.table")

from iceberg.catalog import Catalog, sql_catalog  # noqa: E402
from iceberg.rest import RestServer, rest_server  # noqa: E402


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
