"""Every column type, in files and inlined."""

import pytest

from harness import Model
from harness.samples import SAMPLES, typed

NESTED = {
    "INTEGER[]": ["[]", "[NULL]", "[1, NULL, 3]"],
    "VARCHAR[]": [r"""['a', 'a,b', 'it''s', NULL, 'NULL', '', ' x ', '\', '"', '[', '森']"""],
    "DOUBLE[][]": ["[['nan', 'inf'], [], NULL, ['-0.0']]"],
    "STRUCT(a INTEGER, b VARCHAR)": ["(NULL, NULL)", "(1, 'NULL')", "(2, '')", "(3, 'a, b: {c}')"],
    "STRUCT(a STRUCT(b DECIMAL(9,2)), c DATE[])": ["(row(1.5), ['2024-01-02', 'infinity'])", "(NULL, [])"],
    "STRUCT(a TIMESTAMPTZ, b BLOB)[]": [r"[('2024-01-02 03:04:05.5+00', '\x00a\xFF'), NULL, (NULL, NULL)]"],
    "MAP(VARCHAR, INTEGER[])": ["MAP {}", "MAP {'a=b': [1], 'it''s': NULL, '': []}"],
    "MAP(UUID, BOOLEAN)": ["MAP {'f79c3e09-677c-4bbd-a479-3f349cb785e7': true}"],
}
INEXACT = {
    "HUGEINT": "9007199254740993",
    "UHUGEINT": "9007199254740993",
    "VARIANT": "{'a': 1}",
    "GEOMETRY": "'POINT (1 2)'",
}


def insert(lake, values, first_id, size):
    """Inserts the values, `size` at a time."""
    rows = [f"({first_id + index}, {value})" for index, value in enumerate(values)]
    lake.sql(*(f"INSERT INTO t VALUES {', '.join(rows[at : at + size])}" for at in range(0, len(rows), size)))


def comparisons(values):
    low, middle, high = values[0], values[len(values) // 2], values[-1]
    return [f"v >= {middle}", f"v < {high}", f"v <> {low}", f"v IN ({low}, {high})", "v IS NULL"]


@pytest.mark.parametrize("kind", SAMPLES)
def test_predicates_on_a_scalar_in_files(lake, kind):
    values = [typed(sample, kind) for sample in [*SAMPLES[kind], None]]
    lake.sql("CALL lake.set_option('data_inlining_row_limit', 0)", f"CREATE TABLE t (id INTEGER, v {kind})")
    insert(lake, values, 0, 4)
    insert(lake, values, 100, 100)
    Model(lake).cull(*comparisons(values[:-1]))


@pytest.mark.backends("sqlite", "postgres")
@pytest.mark.parametrize("kind", SAMPLES)
def test_predicates_on_an_inlined_scalar(lake, kind):
    values = [typed(sample, kind) for sample in [*SAMPLES[kind], None]]
    lake.sql(f"CREATE TABLE t (id INTEGER, v {kind})")
    insert(lake, values, 0, 10)
    assert lake.files() == set()
    Model(lake).cull(*comparisons(values[:-1])[:3])


@pytest.mark.backends("mysql")
def test_every_scalar_that_duckdb_can_inline_on_mysql(lake):
    def storable(sample):
        return not any(part in sample for part in ("inf", "nan", "BC", "12024", "😀"))

    kinds = {f"c{index}": kind for index, kind in enumerate(SAMPLES)}
    pools = {name: [*filter(storable, SAMPLES[kind]), None] for name, kind in kinds.items()}
    rows = [[typed(pools[name][-row % len(pools[name])], kind) for name, kind in kinds.items()] for row in range(10)]
    values = ", ".join(f"({index}, {', '.join(row)})" for index, row in enumerate(rows))
    lake.sql(f"CREATE TABLE t AS FROM (VALUES {values}) v(id, {', '.join(kinds)})")
    assert lake.files() == set()
    Model(lake).cull("id > 6", *(f"{name} >= {value}" for name, value in zip(kinds, rows[2], strict=True)))


@pytest.mark.backends("sqlite", "postgres")
@pytest.mark.parametrize("kind", NESTED)
def test_a_nested_column_in_files_and_inlined(lake, kind):
    values = [f"({value})::{kind}" for value in [*NESTED[kind], "NULL"]]
    lake.sql(f"CREATE TABLE t (id INTEGER, v {kind})")
    insert(lake, values, 0, 10)
    insert(lake, values * 11, 100, 100)
    Model(lake).cull("v IS NOT NULL AND id < 105", "v IS NULL")


@pytest.mark.backends("sqlite", "postgres")
def test_predicates_on_struct_fields(lake):
    lake.sql('CREATE TABLE t (id INTEGER, v STRUCT(a INTEGER, "b c" STRUCT(d VARCHAR, e DOUBLE)))')
    values = ["(1, ('x', 0.5))", "(2, ('y', NULL))", "(NULL, NULL)", "(3, (NULL, 7))", "NULL"]
    insert(lake, values, 0, 10)
    insert(lake, values * 3, 100, 100)
    Model(lake).cull("v.\"b c\".d = 'x' OR v.a > 2", 'v."b c" IS NULL', 'NOT v."b c".e < 1', "V.A IS NULL")


@pytest.mark.backends("sqlite", "postgres")
def test_an_inlined_struct_that_duckdb_cannot_read_back_is_read_as_inserted(lake):
    row = r"""(DATE '2024-01-02', 'nan'::DOUBLE, 'it''s \', '\x00a'::BLOB, INTERVAL '1 month 2 days')"""
    kind = "STRUCT(d DATE, f DOUBLE, s VARCHAR, b BLOB, i INTERVAL)"
    lake.sql(f"CREATE TABLE t (id INTEGER, v {kind})", f"INSERT INTO t VALUES (1, {row}), (2, NULL)")
    assert lake.scan_rows() == {("1", lake.value(f"SELECT {row}::{kind}::VARCHAR")): 1, ("2", None): 1}
    assert lake.change("delete", "t", "--where", "v.d = DATE '2024-01-02'")["rows_deleted"] == 1
    assert lake.rows() == {("2", None): 1}


def test_what_only_inlined_rows_can_hold(lake):
    lake.sql(
        "CREATE TABLE t (id INTEGER, fine TIME_NS, span INTERVAL, never TIMESTAMP_S, tag VARCHAR)",
        """INSERT INTO t VALUES (1, '01:02:03.000000004', '-1 year 00:00:00.000456', 'infinity', 'a' || chr(0) || 'b'),
                                (2, '01:02:03.000000005', '1 month', '-infinity', 'a'),
                                (3, NULL, '30 days', NULL, NULL)""",
    )
    Model(lake).cull(
        "fine > '01:02:03.000000004'::TIME_NS", "span = INTERVAL 30 DAY", "tag > 'a'", "never > '2024-01-01'"
    )


@pytest.mark.parametrize("kind", INEXACT)
@pytest.mark.parametrize("rows", [3, 30], ids=["small", "large"])
def test_an_inexact_type_is_refused_only_where_it_is_needed(lake, kind, rows):
    lake.sql(
        f"CREATE TABLE t (id INTEGER, odd {kind}, tag VARCHAR)",
        f"INSERT INTO t SELECT n, ({INEXACT[kind]})::{kind}, 'tag' || n FROM range({rows}) r(n)",
    )
    for command, *flags in (["scan"], ["delete", "--where", "odd = 1"]):
        assert "odd" in lake.refuses(command, "t", *flags)
    before = lake.rows(columns="id, odd")
    Model(lake, columns="id, tag").cull("tag = 'tag1'")
    assert lake.rows(columns="id, odd") == {row: 1 for row in before if row[0] != "1"}
    lake.change("undo", "t", "--snapshot", lake.snapshot())
    assert lake.rows(columns="id, odd") == before


@pytest.mark.backends("sqlite", "postgres")
def test_an_inlined_time_with_an_offset_is_not_taken_for_another(lake):
    lake.sql("CREATE TABLE t (id INTEGER, v TIMETZ)", "INSERT INTO t VALUES (1, '05:00:00-03:30'), (2, '05:00:00+00')")
    Model(lake, columns="id").probe("id = 1")
    assert lake.scan_rows("t", "--where", "v = '05:00:00+00'::TIMETZ", "--columns", "id") == {("2",): 1}
