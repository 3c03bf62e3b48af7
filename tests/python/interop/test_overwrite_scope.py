"""An overwrite replaces what its input stands for, and no more."""

from collections import Counter

import pytest

pytestmark = pytest.mark.backends("sqlite")

STORED = {
    1: "2024-03-01 10:15",
    2: "2024-03-01 22:00",
    3: "2024-03-02 10:00",
    4: "2024-07-01 10:00",
    5: "2023-03-01 10:00",
}


@pytest.mark.parametrize(
    ("layout", "replaced"),
    [
        ("year(ts)", {1, 2, 3, 4}),
        ("month(ts)", {1, 2, 3}),
        ("day(ts)", {1, 2}),
        ("year(ts), day(ts)", {1, 2}),
        ("month(ts), day(ts)", {1, 2}),
        ("hour(ts)", {1}),
        ("year(ts), month(ts), hour(ts)", {1}),
    ],
)
def test_a_period_is_not_its_namesake_in_another_month_or_year(lake, layout, replaced):
    lake.sql("CREATE TABLE t (id INTEGER, ts TIMESTAMP)", f"ALTER TABLE t SET PARTITIONED BY ({layout})")
    # The first copy of each row goes to a file, and the second is inlined.
    values = ", ".join(f"({row}, TIMESTAMP '{ts}')" for row, ts in STORED.items())
    lake.sql(f"INSERT INTO t SELECT v.* FROM (VALUES {values}) v, range(4)", f"INSERT INTO t VALUES {values}")
    new = lake.parquet("SELECT 9 AS id, TIMESTAMP '2024-03-01 10:45' AS ts")
    lake.change("overwrite", "t", "--from", new, "--partitions")
    assert lake.rows(columns="id") == Counter({(row,): 5 for row in STORED.keys() - replaced} | {(9,): 1})


def test_a_blank_part_of_a_key_needs_consent(lake):
    lake.sql("CREATE TABLE t (a INTEGER, b INTEGER, v INTEGER)", "INSERT INTO t VALUES (1, NULL, 1), (2, NULL, 2)")
    new = lake.parquet("SELECT 1 AS a, NULL::INTEGER AS b, 3 AS v")
    assert "--match-nulls" in lake.refuses("overwrite", "t", "--from", new, "--on", "a,b")
    lake.change("overwrite", "t", "--from", new, "--on", "a,b", "--match-nulls")
    assert lake.rows(columns="v") == Counter([(2,), (3,)])
