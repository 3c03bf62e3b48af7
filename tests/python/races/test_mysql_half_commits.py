"""On MySQL, DuckDB commits a snapshot's row ahead of the positions of its inlined delete."""

import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import assert_sound, connect, literal
from races.staging import Stage, until

pytestmark = pytest.mark.backends("mysql")

PACKET_HEADER = 7
"""DuckDB asks for the compressed protocol."""
EXECUTE = b"\x17"


def inflated(request):
    try:
        return zlib.decompress(request[PACKET_HEADER:])
    except zlib.error:
        return request[PACKET_HEADER:]


def test_a_delete_waits_for_the_rest_of_duckdbs_commit(lake, stage):
    lake.sql("CREATE TABLE t AS FROM range(100) r(id)")
    with ThreadPoolExecutor(1) as background, Stage(lake) as theirs:

        def runs_the_create(request):
            is_prepared = any(b"CREATE TABLE IF NOT EXISTS" in inflated(earlier) for earlier in theirs.requests)
            return is_prepared and inflated(request)[4:5] == EXECUTE

        con = connect("ducklake", "mysql_scanner")
        con.execute(f"ATTACH {literal(theirs.address)} AS lake; USE lake")
        theirs.requests.clear()
        before, gate = lake.snapshot(), theirs.gate(runs_the_create, holds_reply=True)
        inlined = background.submit(con.execute, "DELETE FROM t WHERE id = 15")
        until(gate.reached.is_set)
        assert lake.snapshot() == before + 1, "the snapshot is visible already"
        ours = stage.delete("id BETWEEN 10 AND 29")
        until(lambda: sum(b"AS recent" in request for request in stage.requests) > 1 or ours.ended())
        gate.open()
        inlined.result()
        con.close()
    assert ours.finish().report["rows_deleted"] == 19
    # This DuckDB has not heard of the table that the other created.
    lake.detach()
    lake.attach()
    assert lake.sql("SELECT count(id), count_if(id BETWEEN 10 AND 29) FROM t") == [(80, 0)]
    assert_sound(lake)
