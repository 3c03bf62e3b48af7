"""Files and inlined rows that were written under other columns than the table has now."""

import pytest

from harness import Model
from harness.samples import SAMPLES, typed

pytestmark = pytest.mark.backends("sqlite", "postgres")


def add_rows(model, first, values):
    """Adds a file and some inlined rows, whose ids `n` start at `first`."""
    spans = (first, first + 12), (first + 12, first + 15)
    model.both(*(f"INSERT INTO {{t}} SELECT n, {values} FROM range({low}, {high}) r(n)" for low, high in spans))


def table_of(lake, columns, values):
    lake.sql(f"CREATE TABLE t (id INTEGER, {columns})")
    model = Model(lake)
    add_rows(model, 0, values)
    return model


def test_columns_that_swapped_names(lake):
    model = table_of(lake, "a INTEGER, b INTEGER", "n % 3, 100")
    model.both(*(f"ALTER TABLE {{t}} RENAME COLUMN {old} TO {new}" for old, new in ("ac", "ba", "cb")))
    add_rows(model, 20, "n % 3, 200")
    model.cull("b = 1", "a = 100", "a = 1")


def test_a_column_dropped_and_added_again_with_another_type(lake):
    model = table_of(lake, "a INTEGER, b VARCHAR", "7, 'kept'")
    model.both("ALTER TABLE {t} DROP COLUMN a")
    add_rows(model, 20, "'between'")
    model.both("ALTER TABLE {t} ADD COLUMN a VARCHAR")
    add_rows(model, 40, "'after', n % 8")
    model.cull("a = '7'", "a IS NULL", "b = 'kept'")


@pytest.mark.backends("sqlite")
def test_an_initial_default_of_every_type(lake):
    defaults = [(kind, samples[len(samples) // 2]) for kind, samples in SAMPLES.items()]
    defaults += [("VARCHAR", "NULL"), ("VARCHAR", ""), ("BLOB", r"\x00a"), ("DOUBLE", "nan"), ("DATE", "infinity")]
    table_of(lake, "tag VARCHAR", "'old'")
    changes = (
        f"ALTER TABLE t ADD COLUMN c{index} {kind} DEFAULT {typed(sample, kind).removesuffix(f'::{kind}')}"
        for index, (kind, sample) in enumerate(defaults)
    )
    lake.sql("BEGIN", *changes, "COMMIT")
    holds_all = " AND ".join(f"c{index} = {typed(sample, kind)}" for index, (kind, sample) in enumerate(defaults))
    Model(lake).cull(f"{holds_all} AND id > 5", f"NOT ({holds_all})")


def test_an_initial_default_settles_old_files_unread(lake):
    model = table_of(lake, "tag VARCHAR", "'old'")
    model.both("ALTER TABLE {t} ADD COLUMN tier INTEGER DEFAULT 3")
    add_rows(model, 20, "'new', 4")
    report = model.cull("tier = 3", "tier IS NULL")
    assert (report["files_dropped"], report["files_scanned"]) == (1, 0)


@pytest.mark.backends("sqlite")
@pytest.mark.parametrize(
    ("old", "new", "values", "where"),
    [
        ("BOOLEAN", "INTEGER", "false, true", "v = 1"),
        ("TINYINT", "BIGINT", "-128, 127", "v < -127"),
        ("UINTEGER", "BIGINT", "1, 4294967295", "v > 2147483647"),
        ("UTINYINT", "UBIGINT", "1, 255", "v = 255"),
        ("INTEGER", "DECIMAL(18,3)", "1, 2", "v > 1.5"),
        ("INTEGER", "FLOAT", "1, 16777217", "v = 16777216"),
        ("BIGINT", "DOUBLE", "1, 9007199254740993", "v = 9007199254740992"),
        ("FLOAT", "DOUBLE", "0.1, 0.05", "v > 0.1"),
        ("DECIMAL(4,1)", "DECIMAL(38,10)", "1.5, 2.5", "v = 2.5"),
        ("DATE", "TIMESTAMP", "'2024-01-02', 'infinity'", "v < TIMESTAMP '2024-01-02 00:00:01'"),
        ("TIMESTAMP", "TIMESTAMPTZ", "'2024-01-02 03:00', '2024-01-02 05:00'", "v < '2024-01-02 06:00:00+02'"),
    ],
)
def test_a_widened_column(lake, old, new, values, where):
    model = table_of(lake, f"v {old}", f"([{values}]::{old}[])[1 + n % 2]")
    model.both(f"ALTER TABLE {{t}} ALTER COLUMN v TYPE {new}")
    model.cull(where, f"NOT ({where})")


def test_old_timestamps_become_instants_in_the_callers_zone(lake):
    table_of(lake, "v TIMESTAMP", "TIMESTAMP '2024-01-02 03:00:00'")
    lake.sql("ALTER TABLE t ALTER COLUMN v TYPE TIMESTAMPTZ", "SET GLOBAL TimeZone = 'Asia/Kolkata'")
    where = "v = TIMESTAMPTZ '2024-01-01 21:30:00+00'"
    assert lake.change("delete", "t", "--where", where)["rows_deleted"] == 0
    assert Model(lake).delete(where, "--time-zone", "Asia/Kolkata")["rows_deleted"] == 15


def test_a_default_without_an_offset_is_utc_for_old_rows_and_the_writers_zone_for_new(lake):
    table_of(lake, "a INTEGER", "n")
    lake.sql("ALTER TABLE t ADD COLUMN v TIMESTAMP DEFAULT '2024-01-02 03:00:00'")
    lake.sql("ALTER TABLE t ALTER COLUMN v TYPE TIMESTAMPTZ", "SET GLOBAL TimeZone = 'Asia/Kolkata'")
    zone = "--time-zone", "Asia/Kolkata"
    lake.change("append", "t", "--from", lake.parquet("SELECT 98 AS id, 98 AS a"), *zone)
    lake.sql("INSERT INTO t (id, a) VALUES (99, 99)")
    model = Model(lake)
    assert model.delete("v = TIMESTAMPTZ '2024-01-01 21:30:00+00'", *zone)["rows_deleted"] == 2
    assert model.delete("v = TIMESTAMPTZ '2024-01-02 03:00:00+00'", *zone)["rows_deleted"] == 15


@pytest.mark.backends("sqlite")
def test_a_column_that_became_json_is_refused_only_where_it_is_needed(lake):
    table_of(lake, "v INTEGER", "n")
    lake.sql("ALTER TABLE t ALTER COLUMN v TYPE JSON")
    assert "JSON" in lake.refuses("delete", "t", "--where", "v = '3'")
    Model(lake, columns="id").cull("id IN (3, 13)")


def test_struct_fields_added_dropped_renamed_and_widened(lake):
    model = table_of(lake, "s STRUCT(a INTEGER, b INTEGER, c STRUCT(d FLOAT))", "(n % 3, 5, row(0.1))")
    model.both("ALTER TABLE {t} DROP COLUMN s.b", "ALTER TABLE {t} RENAME COLUMN s.a TO z")
    add_rows(model, 20, "CASE WHEN n % 4 > 0 THEN (n % 3, row(0.5)) END")
    model.both(
        "ALTER TABLE {t} ALTER COLUMN s TYPE STRUCT(z BIGINT, c STRUCT(d DOUBLE))",
        "ALTER TABLE {t} ADD COLUMN s.b INTEGER",
    )
    add_rows(model, 40, "(4294967296, row(0.1), n % 6)")
    model.cull("s.b = 5 OR s.z = 1", "s.b IS NULL", "s.c.d > 0.1", "s.z > 2147483647", "s IS NULL")


def test_a_struct_none_of_whose_fields_is_in_the_old_file(lake):
    model = table_of(lake, "s STRUCT(a INTEGER)", "CASE WHEN n % 2 = 0 THEN row(n) END")
    model.both("ALTER TABLE {t} ADD COLUMN s.b VARCHAR", "ALTER TABLE {t} DROP COLUMN s.a")
    model.cull("s IS NULL", "s.b IS NULL")


def test_widened_list_elements_and_map_values(lake):
    model = table_of(lake, "l INTEGER[], m MAP(VARCHAR, FLOAT)", "[n, NULL], MAP {'k': 0.1}")
    model.both("ALTER TABLE {t} ALTER l TYPE BIGINT[]", "ALTER TABLE {t} ALTER m TYPE MAP(VARCHAR, DOUBLE)")
    model.cull("id IN (3, 13)")


def test_a_renamed_table_keeps_its_folder(lake):
    table_of(lake, "tag VARCHAR", "'old'")
    lake.sql("ALTER TABLE t RENAME TO u", "CREATE TABLE t AS SELECT 3 AS id")
    Model(lake, "u").cull("id IN (3, 13)")
    assert lake.rows() == {("3",): 1}
    assert len({path.parent for path in lake.files()}) == 1


def test_a_table_dropped_and_created_again(lake):
    table_of(lake, "tag VARCHAR", "'first'")
    first = lake.snapshot()
    lake.sql("DROP TABLE t")
    table_of(lake, "size INTEGER", "n").cull("size > 5")
    assert lake.scan_rows("t", "--snapshot", first) == lake.rows(at=first)
    assert lake.count(at=first) == 15


def test_a_row_updated_under_each_of_three_schemas_is_deleted_once(lake):
    lake.sql("CREATE TABLE t (id INTEGER, a INTEGER)", "INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)")
    model = Model(lake)
    model.both(
        "UPDATE {t} SET a = 10 WHERE id = 1",
        "ALTER TABLE {t} ADD COLUMN b VARCHAR DEFAULT 'old'",
        "UPDATE {t} SET b = 'new' WHERE id < 3",
        "CREATE TABLE IF NOT EXISTS bystander (id INTEGER)",
        "ALTER TABLE {t} RENAME COLUMN a TO row_number",
        "UPDATE {t} SET row_number = 11 WHERE id = 1",
    )
    assert model.cull("row_number IN (1, 3, 10, 11)", "b = 'old'")["rows_deleted"] == 2
    lake.maintain("flush")
    model.verify()


@pytest.mark.backends("mysql")
def test_inlined_rows_before_an_added_column_on_mysql(lake):
    lake.sql("CREATE TABLE t (id INTEGER, tag VARCHAR)", "INSERT INTO t VALUES (1, 'a'), (2, 'A'), (3, 'a ')")
    model = Model(lake)
    model.both("ALTER TABLE {t} ADD COLUMN tier INTEGER DEFAULT 3")
    assert model.cull("tier = 3 AND tag = 'a'")["rows_deleted"] == 1
