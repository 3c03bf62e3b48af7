"""`cargo xtask wheel` installs the wheel in an environment that holds nothing else, and puts that on the PYTHONPATH."""

import subprocess
from pathlib import Path

import lakecull
import pyarrow as pa
import pytest


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("LAKECULL_LAKE", "LAKECULL_AUTHOR", "PYTHONPATH"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def programs():
    """The `bin` folder of the bare environment."""
    return Path(lakecull.__file__).parents[4] / "bin"


@pytest.fixture
def bare(programs):
    """Runs a program of the bare environment, and checks its exit status."""

    def run(program, *arguments, status=0):
        done = subprocess.run([programs / program, *arguments], capture_output=True, text=True, timeout=120)
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture
def table():
    """Ids 1 to 4 in `ducklake:sqlite:lake.sqlite`."""
    table = lakecull.connect("ducklake:sqlite:lake.sqlite").table("t")
    table.append(pa.table({"id": [1, 2, 3, 4], "name": ["a", "b", "c", "d"]}), create=True)
    return table


@pytest.fixture
def rows():
    """A table's rows, sorted."""
    return lambda table, **options: sorted(tuple(row.values()) for row in pa.table(table.scan(**options)).to_pylist())
