"""Random expressions must give DuckDB's value in every row, and fail in the rows where DuckDB fails.

LAKECULL_EXPRESSION_SEEDS=100 runs that many seeds instead of two.
"""

import os
from random import Random

import duckdb
import pytest

from differential.expressions import expressions, table
from harness import connect, literal

ROWS = 24
SMALL_FILES = [(0, 0), (1, 2), (3, 5)]
ZONES = ["UTC", "Europe/Zurich"]
FAILS = object()


def duckdbs_values(con, expression):
    """The text of the expression's value in each row, or FAILS."""

    def run(source):
        try:
            return [text for (text,) in con.execute(f"SELECT ({expression})::VARCHAR FROM {source}").fetchall()]
        except (duckdb.ConversionException, duckdb.OutOfRangeException, duckdb.InvalidInputException):
            return None

    return run("t") or [(run(f"row{row}") or [FAILS])[0] for row in range(ROWS)]


def faults(lake, zone, kind, expression, values):
    def scan(where):
        run = lake.cull("scan", "t", f"--where={where}", "--columns=id", "--time-zone", zone, status=None)
        return run.stderr.strip() if run.status else sorted(map(int, run.text.split()[1:]))

    good = {row: value for row, value in enumerate(values) if value is not FAILS}
    among_good = f"id IN ({', '.join(map(str, [-1, *good]))})"
    # A float's zero may have either sign, and DuckDB's shortest digits are not always the shortest.
    as_compared = "DOUBLE" if kind == "float" else "VARCHAR"
    wanted = " ".join(f"WHEN {row} THEN {literal(value)}" for row, value in good.items() if value is not None)
    wanted = f"(CASE id WHEN -1 THEN '0' {wanted} END)::{as_compared}"
    if differing := scan(f"{among_good} AND ({expression})::{as_compared} IS DISTINCT FROM {wanted}"):
        shown = differing if isinstance(differing, str) else {row: good[row] for row in differing[:4]}
        yield f"{expression}: differs from {shown}"
    # As a condition it meets the statistics of each file.
    true_rows = [row for row in good if good[row] == "true"]
    if kind == "bool" and (found := scan(f"{among_good} AND {expression}")) != true_rows:
        yield f"{expression}: matches {found}"
    # The statistics of a small file may decide a test, and a row whose value is never computed does not fail.
    for row in [row for row in range(SMALL_FILES[-1][1] + 1, ROWS) if row not in good][:1]:
        if not isinstance(scan(f"id = {row} AND ({expression})::VARCHAR = 'x'"), str):
            yield f"{expression}: does not fail in row {row}"


@pytest.mark.parametrize("seed", range(int(os.environ.get("LAKECULL_EXPRESSION_SEEDS", "2"))))
def test_values_and_errors_are_duckdbs(lake, seed):
    random, zone = Random(seed), ZONES[seed % len(ZONES)]
    rows = table(random, ROWS)
    lake.sql("CALL lake.set_option('data_inlining_row_limit', 0)", f"CREATE TABLE t AS {rows} LIMIT 0")
    lake.sql(*(f"INSERT INTO t {rows} WHERE id BETWEEN {a} AND {b}" for a, b in [*SMALL_FILES, (6, ROWS)]))
    found = []
    with connect() as con:
        # The optimiser rewrites expressions, and with them the rows that fail.
        con.execute(f"SET TimeZone = '{zone}'; PRAGMA disable_optimizer; CREATE TABLE t AS {rows}")
        con.execute(";".join(f"CREATE TABLE row{row} AS FROM t WHERE id = {row}" for row in range(ROWS)))
        for kind, expression in expressions(random):
            found += faults(lake, zone, kind, expression, duckdbs_values(con, expression))
    assert not found, "\n".join([f"in {zone}:", *found])
