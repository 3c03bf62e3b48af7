"""Tables with HUGEINT, UHUGEINT, GEOMETRY and VARIANT columns, changed by their other columns."""

import pytest

from harness import Model, text_rows

WIDE = ["9007199254740993", "-170141183460469231731687303715884105727", "0", "10"]
MANY_KEYS = "(SELECT json_group_object('key' || k, repeat('x', k)) FROM range(300) r(k))"
VALUES = {
    "HUGEINT": [WIDE[0], "-1e30", "0", "10"],
    "UHUGEINT": [WIDE[0], "3e38", "9"],
    "HUGEINT[]": [f"[{WIDE[0]}, NULL]", "[]"],
    "STRUCT(h HUGEINT, n INTEGER)": [f"({WIDE[0]}, 1)", "(NULL, 2)", "(-5, NULL)"],
    "MAP(HUGEINT, UHUGEINT)": [f"MAP {{{WIDE[0]}: 1}}", "MAP {}"],
    "GEOMETRY": ["'POINT (1 2)'", "'POLYGON ((0 0, 1 0, 1 1, 0 0))'", "'POINT Z EMPTY'"],
    "STRUCT(g GEOMETRY[])": ["row(['POINT (1 2)'::GEOMETRY, NULL])", "row([])"],
    "VARIANT": [
        "{'z': 1, 'a': {'b': [1, NULL], 'c': 'é'}}",
        "{'z': 'text', 'other': [{'x': 1.5}]}",
        """'{"z": null, "list": [1, "two", [3], {}]}'::JSON""",
        "range(300)",
        "7",
        f"{MANY_KEYS}::JSON",
    ],
}
SCALARS = [
    *("true", "false", "-1::TINYINT", "-2::SMALLINT", "-3", "-4::BIGINT", "1.5::FLOAT", "'nan'::DOUBLE"),
    *("-1.5::DECIMAL(4,1)", "0.05::DECIMAL(15,3)", "-1.5::DECIMAL(30,1)", "DATE '2024-01-02'", "TIME '01:02:03.4'"),
    *("TIMESTAMP '2024-01-02'", "TIMESTAMPTZ '2024-01-02'", "TIMESTAMP_NS '2024-01-02'", "''", "repeat('é', 99)"),
    *(r"'a\x00\xFF'::BLOB", "'f79c3e09-677c-4bbd-a479-3f349cb785e7'::UUID"),
]


def insert(lake, kind, values, first_id, copies):
    rows = (f"({first_id + at}, ({value})::{kind}, 'old')" for at, value in enumerate([*values, "NULL"] * copies))
    lake.sql(f"INSERT INTO t VALUES {', '.join(rows)}")


def odd(lake, at=None):
    return dict(lake.rows(at=at, columns="id, odd").elements())


def change_in_every_way(lake):
    """No value of the column `odd` may differ afterwards, in any snapshot."""
    first, before = lake.snapshot(), odd(lake)
    update = lake.change("update", "t", "--set", "tag = 'new'", "--all")
    assert odd(lake) == before
    lake.change("undo", "t", "--snapshot", update["snapshot"])
    feed = lake.parquet("SELECT id, 'merged' AS tag FROM t WHERE id % 2 = 0 UNION ALL SELECT 999, 'inserted'")
    lake.change("merge", "t", "--from", feed, "--on", "id")
    assert odd(lake) == {**before, "999": None}
    assert lake.change("dedupe", "t", "--on", "tag", "--where", "id IN (0, 2)", "--order-by", "id")["rows_deleted"] == 1
    assert lake.change("compact", "t")["snapshot"]
    assert odd(lake, first) == before
    assert lake.cull("erase", "t", "--where", "id IN (1, 101)", "--json", status=None).report["rows_erased"] > 0
    before = {id: value for id, value in before.items() if id not in ("1", "101")}
    assert odd(lake, first) == before
    assert odd(lake) == {id: value for id, value in {**before, "999": None}.items() if id != "0"}


@pytest.mark.parametrize("kind", VALUES)
def test_values_stay_as_they_are_in_files_and_inlined(lake, kind):
    lake.sql(f"CREATE TABLE t (id INTEGER, odd {kind}, tag VARCHAR)")
    insert(lake, kind, VALUES[kind], 0, 1)
    insert(lake, kind, VALUES[kind], 100, 6)
    # DuckDB shreds each file by its commonest value.
    insert(lake, kind, VALUES[kind][-1:], 200, 6)
    change_in_every_way(lake)


@pytest.mark.backends("postgres", "mysql")
def test_inlined_wide_integers_stay_as_they_are(lake):
    lake.sql("CREATE TABLE t (id INTEGER, odd HUGEINT, tag VARCHAR)")
    insert(lake, "HUGEINT", [WIDE[0], "-1e30", "0", "10"], 0, 1)
    before = odd(lake)
    lake.change("update", "t", "--set", "tag = 'new'", "--all")
    assert odd(lake) == before


def test_every_type_that_a_variant_is_shredded_into(lake):
    fields = ", ".join(f"'f{at}': {value}" for at, value in enumerate(SCALARS))
    lake.sql(f"CREATE TABLE t AS SELECT range AS id, {{{fields}}}::VARIANT AS odd FROM range(20)")
    before = odd(lake)
    lake.change("update", "t", "--set", "id = id", "--all")
    assert odd(lake) == before


@pytest.mark.parametrize(
    ("kind", "value", "conditions"),
    [
        ("HUGEINT", "i * 3", ["odd > 9", "odd = 60", "odd IN (3, 90)", "odd < 10", "odd IN (SELECT 12::HUGEINT)"]),
        ("GEOMETRY", "'POINT (' || i || ' 1)'", ["odd && 'POINT (30 1)'::GEOMETRY", "odd = 'POINT (3 1)'::GEOMETRY"]),
        ("VARIANT", "{'a': i}", ["odd.a::INTEGER > 25", "odd.a = 3", "odd.b IS NULL"]),
    ],
)
def test_duckdbs_optimiser_finds_the_same_rows(lake, kind, value, conditions):
    rows = f"SELECT i AS id, if(i % 7 = 5, NULL, ({value})::{kind}) AS odd FROM range({{}}) r(i)".replace("{}", "%%")
    lake.sql(f"CREATE TABLE t AS {rows.replace('%%', '0, 20')}", f"INSERT INTO t {rows.replace('%%', '20, 40')}")
    model = Model(lake)

    def verify():
        lake.detach()
        lake.attach()
        for where in [*conditions, "odd IS NULL", "odd IS NOT NULL"]:
            assert text_rows(lake.con, f"FROM t WHERE {where}") == model.rows(where), where

    lake.change("compact", "t")
    verify()
    lake.change("update", "t", "--set", "id = id", "--where", "id % 2 = 0")
    verify()
    model.both(f"INSERT INTO {{t}} {rows.replace('%%', '40, 60')}")
    verify()
    lake.maintain("merge", "rewrite")
    verify()


def test_a_wide_integer_stays_exact_through_changes_of_the_columns(lake):
    lake.sql(f"CREATE TABLE t AS SELECT range AS id, range + {WIDE[0]} AS odd FROM range(20)")
    lake.sql("ALTER TABLE t ALTER odd TYPE HUGEINT", f"ALTER TABLE t ADD later HUGEINT DEFAULT {WIDE[1]}")
    model = Model(lake)
    lake.change("update", "t", "--set", "id = id", "--all")
    lake.cull("append", "t", "--from", "-", stdin=f"id,odd\n20,{WIDE[1]}\n".encode())
    model.plain(f"INSERT INTO {{t}} VALUES (20, {WIDE[1]}, {WIDE[1]})")
    assert lake.rows() == model.rows()
    lake.sql("ALTER TABLE t ALTER odd TYPE DOUBLE")
    assert lake.scan_rows("t", "--columns", "odd") == text_rows(lake.plain, "SELECT odd::DOUBLE FROM memory.main.plain")


@pytest.mark.parametrize(("kind", "default"), [("GEOMETRY", "'POINT (1 2)'"), ("VARIANT", "3")])
def test_a_default_that_only_duckdb_can_read_is_refused_until_it_is_stored(lake, kind, default):
    lake.sql("CREATE TABLE t AS SELECT range AS id FROM range(20)", f"ALTER TABLE t ADD odd {kind} DEFAULT {default}")
    before, update = odd(lake), ("update", "t", "--set", "id = id", "--all")
    assert "odd" in lake.refuses(*update)
    lake.sql("UPDATE t SET odd = odd")
    lake.change(*update)
    assert odd(lake) == before


@pytest.mark.parametrize("kind", ["HUGEINT", "HUGEINT[]", "GEOMETRY", "VARIANT"])
def test_a_value_is_neither_tested_nor_made_up(lake, kind):
    lake.sql(f"CREATE TABLE t (id INTEGER, odd {kind}, tag VARCHAR)")
    insert(lake, kind, VALUES[kind], 0, 6)
    for command, *flags in (
        ["delete", "--where", "odd IS NULL"],
        ["dedupe", "--on", "odd"],
        ["dedupe", "--on", "tag", "--order-by", "odd"],
        ["update", "--all", "--set", "tag = odd::VARCHAR"],
        ["update", "--all", "--set", "odd = tag"],
        ["update", "--all", "--set", "odd = ['x']"],
        ["append", "--from", lake.parquet("SELECT 1 AS id, 'x'::BLOB AS odd, 'new' AS tag", "blob.parquet")],
        ["append", "--from", lake.parquet("SELECT 1 AS id, 'x' AS odd, 'new' AS tag", "text.parquet")],
    ):
        assert "odd" in lake.refuses(command, "t", *flags)
    lake.change("update", "t", "--all", "--set", "odd = NULL")
    assert set(odd(lake).values()) == {None}
