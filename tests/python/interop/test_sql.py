"""`lakecull sql` on tables that DuckDB writes."""

import pytest


@pytest.fixture(autouse=True)
def table(lake):
    lake.sql("CREATE TABLE t (id INTEGER, k INTEGER DEFAULT 7)")
    lake.sql(*(f"INSERT INTO t SELECT n, n % 10 FROM range({start}, {start + 50}) r(n)" for start in (0, 50)))


def sql(lake, statement, *flags, status=0):
    return lake.cull("sql", statement, *flags, status=status)


def test_guards_and_output_are_those_of_the_other_commands(lake):
    lake.refuses("sql", "DELETE FROM t WHERE k % 2 = 0", "--max-rows", 49, status=4)
    before = lake.state()
    assert sql(lake, "DELETE FROM t WHERE k % 2 = 0", "--dry-run", "--json").report["rows_deleted"] == 50
    assert "files_dropped=1" in sql(lake, "EXPLAIN DELETE FROM t WHERE id < 50").text
    assert sql(lake, "SELECT id, k FROM t WHERE id = 12").text == "id,k\n12,2\n"
    assert lake.state() == before


def test_an_insert_takes_the_defaults(lake):
    sql(lake, "INSERT INTO t (id) VALUES (500)")
    assert lake.sql("FROM t WHERE id = 500") == [(500, 7)]


def test_a_subquery_finds_inlined_rows(lake):
    lake.sql("INSERT INTO t VALUES (200, 3), (201, 3), (202, 44)")
    sql(lake, "DELETE FROM t WHERE id NOT IN (SELECT min(id) FROM t GROUP BY k)")
    assert lake.sql("SELECT list(id ORDER BY id) FROM t") == [([*range(10), 202],)]
