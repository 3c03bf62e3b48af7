"""Merges that are large enough to look stored keys up among the input's, and to compare some columns before others."""

import pytest

from harness import Lake

ROWS = "SELECT i // 4 AS id, {part} AS part, 0 AS qty, 'n' || i AS note FROM range({start}, {end}) r(i)"
CHANGED = "REPLACE (qty + (id % 8 > 1)::INT AS qty, if(id % 8 = 1, 'other', note) AS note)"
"""Most rows differ in a number, some only in their text, and some not at all."""


@pytest.mark.parametrize("part", ["i % 4", "'p' || i % 4"], ids=["packed", "hashed"])
def test_each_row_gets_its_own_event_among_skipped_groups_and_deleted_rows(lake: Lake, part: str) -> None:
    def rows(start: int, end: int) -> str:
        return ROWS.format(part=part, start=start, end=end)

    lake.sql(f"CREATE TABLE t AS {rows(0, 140_000)}", "DELETE FROM t WHERE id % 100 = 7")
    lake.sql(f"INSERT INTO t {rows(140_000, 140_003)}", "CREATE OR REPLACE TABLE memory.main.expected AS FROM t")
    for source, note in (
        (f"SELECT * {CHANGED} FROM ({rows(131_000, 141_000)}) ORDER BY hash(id, part)", "e.note"),
        (f"SELECT * {CHANGED} FROM ({rows(100, 500)})", "e.note"),
        (f"SELECT id, part, id % 2 AS qty FROM ({rows(0, 6000)})", "x.note"),
    ):
        path = lake.parquet(source)
        lake.sql(f"CREATE OR REPLACE TABLE memory.main.events AS {source}")
        merged = (
            f"SELECT id, part, e.qty, {note} AS note "
            "FROM memory.main.events e LEFT JOIN memory.main.expected x USING (id, part)"
        )
        written = lake.value(f"SELECT count(*) FROM ({merged} EXCEPT ALL FROM memory.main.expected)")
        untouched = "FROM memory.main.expected ANTI JOIN memory.main.events USING (id, part)"
        lake.sql(f"CREATE OR REPLACE TABLE memory.main.expected AS {merged} UNION ALL {untouched}")
        lake.sql("CREATE OR REPLACE TABLE memory.main.ids AS SELECT id, part, rowid AS old FROM t")

        report = lake.change("merge", "t", "--from", path, "--on", "id,part")
        assert report["rows_updated"] + report["rows_inserted"] == written
        assert lake.value("SELECT count(*) FROM (FROM t EXCEPT ALL FROM memory.main.expected)") == 0
        assert lake.count() == lake.value("SELECT count(*) FROM memory.main.expected")
        assert lake.value("SELECT count(*) FROM t JOIN memory.main.ids USING (id, part) WHERE t.rowid <> old") == 0


def test_keys_that_each_match_many_rows_update_them_all(lake: Lake) -> None:
    lake.sql("CREATE TABLE t AS SELECT i % 5000 AS id, i AS n, -1 AS qty FROM range(30000) r(i)")
    path = lake.parquet("SELECT i AS id, i::INT AS qty FROM range(4500) r(i)")
    assert lake.change("merge", "t", "--from", path, "--on", "id")["rows_updated"] == 27_000
    assert lake.sql("FROM t ORDER BY n") == [(n % 5000, n, n % 5000 if n % 5000 < 4500 else -1) for n in range(30_000)]
