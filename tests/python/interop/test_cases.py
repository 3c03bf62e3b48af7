"""The tables in delete_cases.json, on each of which some plausible shortcut deletes the wrong rows.

A case has `setup` (DuckDB statements; `{dir}` is a scratch folder) and `where`. Those whose `needs` is `sql` have a
subquery, and also run as a statement in a binary with the `sql` feature.
"""

import json
from pathlib import Path

import pytest

from harness import Model, lakecull

CASES = json.loads(Path(__file__).with_name("delete_cases.json").read_text(encoding="utf-8"))


def needing(level):
    return pytest.mark.parametrize("case", [c for c in CASES if c["needs"] == level], ids=lambda case: case["name"])


def set_up(lake, case):
    lake.sql(*(statement.replace("{dir}", str(lake.folder)) for statement in case["setup"]))


@pytest.mark.backends("sqlite", "postgres")
@needing("simple")
def test_the_rows_that_go_are_those_of_a_plain_table(lake, case):
    set_up(lake, case)
    model = Model(lake)
    model.probe(case["where"])
    model.delete(case["where"])
    model.verify()


@pytest.mark.backends("sqlite", "postgres")
@needing("sql")
@pytest.mark.parametrize("command", ["delete", pytest.param("sql", marks=pytest.mark.sql)])
def test_a_predicate_with_a_subquery(lake, case, command):
    set_up(lake, case)
    model = Model(lake)
    lake.plain.execute("CREATE TEMPORARY VIEW t AS FROM plain")
    if command == "delete":
        model.delete(case["where"])
    else:
        lakecull("sql", lake.attach_string, f"DELETE FROM t WHERE {case['where']}")
        model.plain(f"DELETE FROM {{t}} WHERE {case['where']}")
    model.verify()
