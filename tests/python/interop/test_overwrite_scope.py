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
    assert lake.rows(columns="id") == Counter({(str(row),): 5 for row in STORED.keys() - replaced} | {("9",): 1})


def test_a_blank_part_of_a_key_needs_consent(lake):
    lake.sql("CREATE TABLE t (a INTEGER, b INTEGER, v INTEGER)", "INSERT INTO t VALUES (1, NULL, 1), (2, NULL, 2)")
    new = lake.parquet("SELECT 1 AS a, NULL::INTEGER AS b, 3 AS v")
    assert "--match-nulls" in lake.refuses("overwrite", "t", "--from", new, "--on", "a,b")
    lake.change("overwrite", "t", "--from", new, "--on", "a,b", "--match-nulls")
    assert lake.rows(columns="v") == Counter([("2",), ("3",)])


def test_a_key_of_empty_text_needs_consent(lake):
    lake.sql("CREATE TABLE t (email VARCHAR, v INTEGER)", "INSERT INTO t VALUES ('', 1), ('', 2)")
    assert "--match-nulls" in lake.refuses(
        "overwrite", "t", "--from", lake.parquet("SELECT '' AS email, 3 AS v"), "--on", "email"
    )


def test_a_hash_bucket_is_not_replaced(lake):
    lake.sql("CREATE TABLE t (id INTEGER)", "ALTER TABLE t SET PARTITIONED BY (bucket(2, id))")
    lake.sql("INSERT INTO t FROM range(20)")
    assert "--on" in lake.refuses("overwrite", "t", "--from", lake.parquet("SELECT 1 AS id"), "--partitions")


@pytest.mark.parametrize(
    ("copies", "stored", "new"),
    [
        pytest.param(20, "03-02 10:00", ["03-01 10:00", "03-01 22:00"], id="files that fit UTC too"),
        pytest.param(1, "02-29 22:00", ["03-01 10:00"], id="inlined rows"),
    ],
)
def test_utc_is_not_assumed_for_days_of_new_york(lake, copies, stored, new):
    def instants(row, times):
        return " UNION ALL ".join(f"SELECT {row} AS id, TIMESTAMPTZ '2024-{time}:00-05' AS ts" for time in times)

    lake.sql(
        "SET TimeZone = 'America/New_York'",
        "CREATE TABLE t (id INTEGER, ts TIMESTAMPTZ)",
        "ALTER TABLE t SET PARTITIONED BY (year(ts), month(ts), day(ts))",
        f"INSERT INTO t SELECT v.* FROM ({instants(1, ['03-01 10:00'])} UNION ALL {instants(2, [stored])}) v, "
        f"range({copies})",
    )
    lake.sql(f"INSERT INTO t SELECT v.* FROM ({instants(4, ['01-10 09:00', '01-10 17:00'])}) v, range(10)")
    flags = ["--from", lake.parquet(instants(3, new)), "--partitions"]
    assert "--time-zone" in lake.refuses("overwrite", "t", *flags)
    lake.change("overwrite", "t", *flags, "--time-zone", "America/New_York")
    assert lake.rows(columns="id") == Counter({("2",): copies, ("3",): len(new), ("4",): 20})
