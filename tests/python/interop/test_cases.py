"""The tables in delete_cases.json, on each of which some plausible shortcut deletes the wrong rows.

A case has `setup` (DuckDB statements; `{dir}` is a scratch folder) and `where`. Those whose `needs` is `sql` have a
subquery, which is beyond `delete --where`.
"""

import json
from pathlib import Path

import pytest

from harness import Model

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


@needing("sql")
def test_delete_refuses_a_subquery_by_name(lake, case):
    set_up(lake, case)
    assert "subquer" in lake.refuses("delete", "t", "--where", case["where"]).lower()
