"""The `lake` fixture, once per catalog database that a test is marked for and LAKECULL_BACKENDS asks for; and `s3`."""

from collections.abc import Iterator
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import Lake, fresh_lake, requested_backends  # noqa: E402
from servers import S3, seaweed  # noqa: E402


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "catalog_backend" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("backends")
        metafunc.parametrize("catalog_backend", marker.args if marker else ["sqlite"])


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    def wanted(item: pytest.Item) -> bool:
        parameters = getattr(getattr(item, "callspec", None), "params", {})
        return parameters.get("catalog_backend") in (None, *requested_backends())

    config.hook.pytest_deselected(items=[item for item in items if not wanted(item)])
    items[:] = filter(wanted, items)


@pytest.fixture
def lake(catalog_backend: str, tmp_path: Path) -> Iterator[Lake]:
    """An empty lake that DuckDB has created with its default settings and still has attached."""
    with fresh_lake(catalog_backend, tmp_path) as fresh:
        fresh.attach()
        yield fresh


@pytest.fixture(scope="module")
def s3() -> Iterator[S3]:
    """An S3 server, which takes seconds to start."""
    with seaweed() as server:
        yield server
