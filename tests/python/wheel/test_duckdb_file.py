"""A catalog in a DuckDB file, shared with a DuckDB in the same process."""

import subprocess

import lakecull
import pytest

from harness import connect


def test_each_side_has_the_file_only_while_the_other_does_not():
    con = connect("ducklake")
    con.execute("ATTACH 'ducklake:meta.ducklake' AS lake; CREATE TABLE lake.t AS FROM range(100) r(id)")
    with pytest.raises(lakecull.UnavailableError, match=r"this process has .* DETACH"):
        lakecull.connect("ducklake:meta.ducklake").table("t").delete("id = 0")
    outsider = subprocess.run(["duckdb", "-no-init", "meta.ducklake", "SELECT 1"], capture_output=True, check=False)
    assert b"Conflicting lock" in outsider.stderr, "looking at the file made this process lose DuckDB's lock"

    con.execute("DETACH lake")
    table = lakecull.connect("ducklake:meta.ducklake").table("t")
    for key in (1, 2):
        table.delete(f"id < {key}")
        con.execute("ATTACH 'ducklake:meta.ducklake' AS lake")
        assert con.execute("SELECT min(id) FROM lake.t").fetchall() == [(key,)]
        con.execute("DETACH lake")
