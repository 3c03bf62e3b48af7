"""lakecull creates and appends; DuckDB reads, prunes by our statistics and partition values, deletes and compacts."""

import pytest

from harness import MAINTENANCE, Model, assert_same_rows, assert_sound, fresh_lake, literal, text_rows
from harness.samples import SAMPLES, typed


def append(model, query):
    report = model.lake.change("append", "t", "--from", model.lake.parquet(query))
    model.plain(f"INSERT INTO {{t}} BY NAME {query}")
    model.record()
    return report


def empty_table(lake, columns, partition=None):
    lake.sql(f"CREATE TABLE t ({columns})")
    if partition:
        lake.sql(f"ALTER TABLE t SET PARTITIONED BY ({partition})")
    return Model(lake)


def assert_pruning_loses_nothing(model, *predicates):
    query = " UNION ALL ".join(f"SELECT {at}, * FROM {{t}} WHERE {where}" for at, where in enumerate(predicates))
    expected = {(str(at), *row): n for at, where in enumerate(predicates) for row, n in model.rows(where).items()}
    assert text_rows(model.lake.con, query.replace("{t}", "lake.t")) == expected


def rows_of(values):
    return f"FROM (VALUES {', '.join(f'({index}, {value})' for index, value in enumerate(values))}) rows(id, v)"


@pytest.mark.backends("sqlite", "postgres", "mysql")
def test_duckdb_takes_over_a_lake_that_lakecull_created(catalog_backend, tmp_path):
    query = "SELECT n AS id, n % 3 AS lane, DATE '2024-01-30' + n::INTEGER % 4 AS day FROM range({}, {}) r(n)"
    with fresh_lake(catalog_backend, tmp_path) as lake:
        flags = "--create", "--data-path", lake.data_path, "--partition-by", "lane,month(day)"
        assert lake.change("append", "t", "--from", lake.parquet(query.format(0, 240)), *flags)["rows_inserted"] == 240
        lake.attach()
        model = Model(lake)
        assert_same_rows(model.rows(), text_rows(lake.con, query.format(0, 240)), "DuckDB's rows")
        assert len(lake.live_files()) == 6
        append(model, query.format(240, 480))
        model.both("DELETE FROM {t} WHERE lane = 1 AND id < 100", "DELETE FROM {t} WHERE id = 301")
        model.delete("lane = 1 AND id BETWEEN 90 AND 310")
        model.verify()
        if catalog_backend == "mysql":
            # DuckDB's connector cannot run the statements for a second insert, or for a merge of this many files.
            return
        model.both("INSERT INTO {t} VALUES (1000, 7, NULL)", f"INSERT INTO {{t}} {query.format(500, 600)}")
        model.both("UPDATE {t} SET lane = 5 WHERE id = 4", "ALTER TABLE {t} ADD COLUMN note VARCHAR")
        files = len(lake.live_files())
        lake.maintain(*MAINTENANCE)
        assert len(lake.live_files()) < files
        model.verify()


@pytest.mark.backends("sqlite", "postgres", "mysql")
def test_a_new_catalog_has_the_tables_that_duckdb_would_make(lake, tmp_path):
    def layout(of):
        columns = "table_name, column_name, column_index, data_type, is_nullable"
        of.sql(f"ATTACH {literal(of.attach_string.removeprefix('ducklake:'))} AS raw (READ_ONLY)")
        listed = of.sql(f"SELECT {columns} FROM duckdb_columns() WHERE database_name = 'raw' AND table_name ^@ 'duck'")
        of.sql("DETACH raw")
        return set(listed)

    (tmp_path / "ours").mkdir()
    with fresh_lake(lake.backend, tmp_path / "ours") as ours:
        ours.change("append", "t", "--from", ours.parquet("SELECT 1 AS id"), "--create", "--data-path", ours.data_path)
        ours.attach()
        theirs = layout(lake)
        assert len(theirs) > 100
        assert layout(ours) == theirs


def test_a_created_table_has_the_types_of_its_input(lake):
    kinds = [kind for kind in SAMPLES if kind not in ("TIMESTAMP_S", "TIMETZ", "INTERVAL")]
    values = [f"{typed(SAMPLES[kind][-1], kind)} AS c{index}" for index, kind in enumerate(kinds)]
    query = f"SELECT {', '.join(values)}, [1, NULL] AS l, {{'a': [1.5], 'b': 'x'}} AS s, MAP {{'k': 1}} AS m"
    lake.change("append", "t", "--from", lake.parquet(query), "--create")
    assert [row[:2] for row in lake.sql("DESCRIBE t")] == [row[:2] for row in lake.sql(f"DESCRIBE {query}")]
    assert_same_rows(lake.rows(), text_rows(lake.con, query), "DuckDB's rows")


@pytest.mark.parametrize("kind", SAMPLES)
def test_duckdb_can_trust_the_statistics_of_an_appended_scalar(lake, kind):
    # DuckDB's writer, which makes the input, takes -0.0 for 0.0.
    values = [typed(sample, kind) for sample in SAMPLES[kind] if sample != "-0.0"]
    model = empty_table(lake, f"id INTEGER, v {kind}")
    for part in (values[1::2], [typed(None, kind)], values[::2]):
        append(model, rows_of(part))
    assert_pruning_loses_nothing(model, "v IS NULL", "v IS NOT NULL", *(f"v = {value}" for value in values))
    assert text_rows(lake.con, "SELECT min(v), max(v) FROM t") == text_rows(
        lake.con, "SELECT min(v), max(v) FROM memory.plain"
    )
    lake.maintain("merge")
    assert len(lake.live_files()) == 1
    model.verify()


def test_nested_columns_are_written_under_their_field_ids(lake):
    model = empty_table(lake, "id INTEGER, v STRUCT(a INTEGER, l STRUCT(b VARCHAR)[], m MAP(VARCHAR, DOUBLE[]))")
    full = "{'a': 1, 'l': [{'b': 'x'}, NULL], 'm': MAP {'k': ['nan'::DOUBLE], 'none': NULL}}"
    append(model, rows_of([full, "NULL", "{'a': NULL, 'l': [], 'm': MAP {}}"]))
    model.both("ALTER TABLE {t} RENAME COLUMN v.a TO z", "ALTER TABLE {t} RENAME COLUMN v TO w")
    assert_pruning_loses_nothing(model, "w.z = 1", "w.z IS NULL", "w IS NULL")
    model.verify()


def test_a_struct_field_that_duckdb_added_or_renamed_takes_null(lake):
    model = empty_table(lake, "id INTEGER, v STRUCT(a INTEGER)")
    model.both("ALTER TABLE {t} RENAME COLUMN v.a TO b", "ALTER TABLE {t} ADD COLUMN v.c INTEGER")
    append(model, rows_of(["{'b': NULL, 'c': 1}", "{'b': 1, 'c': NULL}"]))
    model.verify()


@pytest.mark.parametrize("kind", ["JSON", "UUID"])
@pytest.mark.parametrize(("other", "value"), [("INTERVAL", "1 day"), ("TIMESTAMP_S", "2024-01-02")])
def test_a_nested_labelled_type_beside_one_that_is_stored_in_another_form(lake, kind, other, value):
    model = empty_table(lake, f"id INTEGER, v STRUCT(a {other}, b {kind}[])[]")
    append(model, rows_of([f"[{{'a': {typed(value, other)}, 'b': [{typed(SAMPLES[kind][0], kind)}]}}]"]))
    model.verify()


def partitions(lake, first_file):
    """The partition values of each file from that id on, with its number of rows."""
    return sorted(
        lake.catalog(
            f"""SELECT list(partition_value ORDER BY partition_key_index)::VARCHAR, any_value(record_count)
                FROM ducklake_file_partition_value JOIN ducklake_data_file USING (data_file_id)
                WHERE data_file_id >= {first_file} GROUP BY data_file_id"""
        )
    )


@pytest.mark.parametrize(
    ("kind", "partition"),
    [(kind, "bucket(1000, v)") for kind in SAMPLES if kind not in ("INTERVAL", "TIMETZ")]
    + [
        (kind, "v")
        for kind in ("BOOLEAN", "BIGINT", "DOUBLE", "DECIMAL(9,2)", "DATE", "TIMESTAMPTZ", "VARCHAR", "UUID")
    ]
    + [(kind, "year(v), month(v), day(v), hour(v)") for kind in ("DATE", "TIMESTAMP", "TIMESTAMP_NS", "TIMESTAMPTZ")],
)
def test_partition_values_are_those_that_duckdb_writes(lake, kind, partition):
    samples = [sample for sample in SAMPLES[kind] if sample != "-0.0" and (partition != "v" or len(sample) < 60)]
    if kind == "TIMESTAMPTZ" and "year" in partition:
        # For this type alone DuckDB counts BC years upwards. No reader relies on the value.
        samples = [sample for sample in samples if "BC" not in sample]
    query = rows_of([typed(sample, kind) for sample in [*samples, None]])
    lake.sql("CALL lake.set_option('data_inlining_row_limit', 0)")
    model = empty_table(lake, f"id INTEGER, v {kind}", partition)
    model.both(f"INSERT INTO {{t}} {query}")
    theirs = partitions(lake, 0)
    append(model, query)
    assert partitions(lake, len(theirs)) == theirs
    assert_same_rows(lake.rows(), model.rows(), "DuckDB's rows")


@pytest.mark.backends("sqlite", "postgres")
def test_appends_by_both_keep_row_ids_apart_and_bounds_wide(lake):
    model = empty_table(lake, "id INTEGER, v VARCHAR")
    model.both("INSERT INTO {t} VALUES (50, 'm')")
    assert_pruning_loses_nothing(model, "id = 50")
    append(model, "SELECT 7 AS id, repeat('森', 120) AS v UNION ALL SELECT 900, NULL")
    model.both(
        "INSERT INTO {t} SELECT n, 'n' FROM range(100, 120) r(n)", "ALTER TABLE {t} ADD COLUMN w INTEGER DEFAULT 3"
    )
    append(model, "SELECT -1 AS id, 'a' AS v, 4 AS w")
    assert_pruning_loses_nothing(model, "id < 10", "id > 500", "v > 'z'", "v < 'b'", "v IS NULL", "w = 3", "w = 4")
    assert lake.sql("SELECT count(DISTINCT rowid), min(id), max(id) FROM t") == [(24, -1, 900)]
    model.verify()


def test_csv_takes_the_tables_types_and_defaults(lake):
    lake.sql("CREATE TABLE t (id INTEGER NOT NULL, zip VARCHAR, fee DECIMAL(6,2), tier INTEGER DEFAULT 3)")
    path = lake.folder / "rows.csv"
    path.write_text("zip,id,fee\n007,1,1.5\n,2,\n")
    lake.change("append", "t", "--from", path)
    assert lake.rows() == {("1", "007", "1.50", "3"): 1, ("2", None, None, "3"): 1}
    path.write_text("zip,id\n007,\n")
    assert "NULL" in lake.refuses("append", "t", "--from", path)
    assert_sound(lake)


def test_folders_that_duckdb_partitioned_by_are_columns(lake):
    query = (
        "FROM (VALUES (1, DATE '2026-03-01', 'a/b =é%'), (2, NULL, 'a b'), (3, '2026-03-02', NULL)) v(id, day, shop)"
    )
    lake.sql(f"COPY ({query}) TO {literal(lake.folder / 'out')} (FORMAT parquet, PARTITION_BY (day, shop))")
    parts = sorted((lake.folder / "out").rglob("*.parquet"))
    lake.change("append", "t", "--from", *parts, "--create", "--partition-by", "day")
    assert lake.rows() == text_rows(lake.con, query)
    assert lake.change("overwrite", "t", "--from", parts[0], "--partitions")["rows_deleted"] == 1
    assert lake.rows() == text_rows(lake.con, query)
    assert '"day"' in lake.refuses("overwrite", "t", "--from", parts[0], "--partitions", "--no-hive-partitioning")


@pytest.mark.parametrize(("kind", "value"), [("GEOMETRY", "'POINT (1 2)'::GEOMETRY"), ("VARIANT", "{'a': 1}::VARIANT")])
def test_a_type_that_would_lose_its_meaning_creates_no_table(lake, kind, value):
    assert kind in lake.refuses("append", "t", "--from", lake.parquet(f"SELECT 1 AS id, {value} AS v"), "--create")


@pytest.mark.parametrize("form", ["csv", "jsonl", "arrow"])
def test_a_scan_restores_its_table(lake, form):
    lake.sql(
        "CREATE TABLE t (note VARCHAR, doc JSON, share DECIMAL(3,3))",
        """INSERT INTO t VALUES (chr(65279) || 'a', '{"a": 1}', 0.5), (NULL, NULL, NULL), ('', 'null', -0.001)""",
    )
    before = lake.rows()
    scanned = lake.cull("scan", "t", "--format", form).stdout
    lake.cull("overwrite", "t", "--all", "--from", "-", "--idempotency-key", "restore", stdin=scanned)
    assert lake.rows() == before
