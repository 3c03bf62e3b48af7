from collections.abc import Iterator

import pytest

from harness import Lake

pytest.register_assert_rewrite("races.staging")

from races.staging import Stage  # noqa: E402


@pytest.fixture
def stage(lake: Lake) -> Iterator[Stage]:
    """A proxy in front of the lake's catalog."""
    with Stage(lake) as proxy:
        yield proxy
