"""Files that another writer made, registered with `ducklake_add_data_files`."""

from datetime import date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness import Model, literal

COLUMNS = "id INTEGER, tag VARCHAR, ratio DOUBLE, fee DECIMAL(9,2), day DATE, seen TIMESTAMP, flag BOOLEAN"
PREDICATES = [
    "id BETWEEN 95 AND 130 OR tag = 'tag3'",
    "ratio > 1000",
    "fee = 1.25 OR flag",
    "seen < '2024-01-01 00:01:00'",
]
ROWS = pa.table(
    {
        "id": pa.array(range(300), pa.int32()),
        "tag": [None if n % 11 == 0 else f"tag{n % 7}" for n in range(300)],
        "ratio": [float("nan") if n == 17 else n / 4 for n in range(300)],
        "fee": pa.array([Decimal(n - 20) / 4 for n in range(300)], pa.decimal128(9, 2)),
        "day": [date(2024, 1, 1) + timedelta(n) for n in range(300)],
        "seen": [datetime(2024, 1, 1) + timedelta(seconds=n) for n in range(300)],
        "flag": [n % 50 == 0 for n in range(300)],
    }
)
WRITER_OPTIONS = {
    **{codec: {"compression": codec} for codec in ("none", "snappy", "gzip", "brotli", "lz4", "zstd")},
    "plain": {"use_dictionary": False},
    "delta": {
        "use_dictionary": False,
        "data_page_version": "2.0",
        "column_encoding": {"id": "DELTA_BINARY_PACKED", "tag": "DELTA_BYTE_ARRAY", "ratio": "BYTE_STREAM_SPLIT"},
    },
    "no statistics": {"write_statistics": False},
    "some statistics": {"write_statistics": ["tag"]},
    "page index": {"write_page_index": True, "data_page_size": 1, "write_batch_size": 16},
    "format 1.0": {"version": "1.0"},
    "int96": {"use_deprecated_int96_timestamps": True},
    "integer decimals": {"store_decimal_as_integer": True},
    "milliseconds": {"coerce_timestamps": "ms", "store_schema": False},
}


def register(lake, path, *options):
    lake.sql(f"CALL ducklake_add_data_files('lake', 't', {', '.join([literal(path), *options])})")


def import_table(lake, rows, *options, name="foreign.parquet", **writer):
    path = lake.folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(rows, path, **writer)
    register(lake, path, *options)
    return path


@pytest.mark.parametrize("writer", WRITER_OPTIONS)
def test_a_file_from_pyarrow(lake, writer):
    lake.sql(f"CREATE TABLE t ({COLUMNS})")
    path = import_table(lake, ROWS, row_group_size=100, **WRITER_OPTIONS[writer])
    before = path.read_bytes()
    Model(lake).cull(*PREDICATES)
    assert path.read_bytes() == before


def test_the_arrow_types_that_a_file_remembers_do_not_matter(lake):
    lake.sql("CREATE TABLE t (id INTEGER, a VARCHAR, b VARCHAR, c BLOB, d TIMESTAMPTZ, e INTEGER[])")
    rows = {
        "id": pa.array([1, 2], pa.int8()),
        "a": pa.array(["x", "y"]).dictionary_encode(),
        "b": pa.array(["x", None], pa.large_string()),
        "c": pa.array([b"\xff", b""], pa.large_binary()),
        "d": pa.array([0, 1], pa.timestamp("us", "Asia/Kolkata")),
        "e": pa.array([[1], []], pa.large_list(pa.int32())),
    }
    import_table(lake, pa.table(rows))
    Model(lake).cull("a = 'x'", "b IS NULL", r"c = '\xFF'::BLOB", "d > '1970-01-01 00:00:00+00'")


@pytest.mark.backends("sqlite", "postgres")
def test_names_decide_whatever_ids_and_order_the_file_has(lake):
    lake.sql("CREATE TABLE t (id INTEGER, a INTEGER, b INTEGER)")
    fields = [pa.field(name, pa.int32(), metadata={"PARQUET:field_id": ident}) for name, ident in ("B2", "x1", "a3")]
    rows = pa.table([[10, 20], [0, 0], [20, 10], [1, 2]], pa.schema([*fields, pa.field("id", pa.int32())]))
    import_table(lake, rows, "ignore_extra_columns => true")
    lake.sql("ALTER TABLE t RENAME COLUMN a TO c", "ALTER TABLE t ADD COLUMN x INTEGER")
    model = Model(lake)
    assert model.rows() == {("1", "20", "10", None): 1, ("2", "10", "20", None): 1}
    model.cull("c = 10", "b = 10", "x = 0")


@pytest.mark.parametrize("compliant", [True, False], ids=["element", "item"])
def test_nested_columns_through_a_name_mapping(lake, compliant):
    lake.sql("CREATE TABLE t (id BIGINT, s STRUCT(a BIGINT, b VARCHAR), l STRUCT(c BIGINT)[], m MAP(VARCHAR, BIGINT))")
    rows = {
        "m": pa.array([[("k", 1)], None, []], pa.map_(pa.string(), pa.int64())),
        "l": [[{"c": 1}, None], [], None],
        "s": [{"b": "x", "a": 1}, None, {"b": None, "a": 3}],
        "id": [1, 2, 3],
    }
    import_table(lake, pa.table(rows), use_compliant_nested_type=compliant)
    lake.sql("ALTER TABLE t RENAME COLUMN s.a TO z")
    Model(lake).cull("s.z = 3", "s.b IS NULL", "l IS NULL")


@pytest.mark.parametrize("partitioned", [False, True], ids=["unpartitioned", "partitioned"])
def test_hive_columns_come_from_the_path(lake, partitioned):
    lake.sql("CREATE TABLE t (id BIGINT, day DATE, town VARCHAR)")
    if partitioned:
        lake.sql("ALTER TABLE t SET PARTITIONED BY (day, town)")
    for index, town in enumerate(
        ["a%2Fb", "S%C3%A3o%20Paulo", "007", "a+b", "NULL", "nUll", "%4EULL", "", "__HIVE_DEFAULT_PARTITION__"]
    ):
        name = f"day=2024-01-0{index + 1}/town={town}/part.parquet"
        import_table(lake, pa.table({"id": [2 * index, 2 * index + 1]}), "hive_partitioning => true", name=name)
    model = Model(lake)
    report = model.cull(
        "town = 'São Paulo'", "town = 'a/b' AND id = 1", "town IN ('7', 'a b')", "town IS NULL", "day > '2024-01-03'"
    )
    assert (report["files_dropped"], report["files_scanned"]) == (1, 0)


def test_a_hive_value_beats_the_files_own_column(lake):
    lake.sql("CREATE TABLE t (id BIGINT, plot BIGINT)")
    rows = pa.table({"id": [1, 2], "plot": [5, 5]})
    import_table(lake, rows, "hive_partitioning => true", name="plot=1/part.parquet")
    model = Model(lake)
    assert model.rows() == {("1", "1"): 1, ("2", "1"): 1}
    model.cull("plot = 1 AND id = 2", "plot = 5")


def test_a_file_with_neither_ids_nor_a_mapping_is_read_by_position(lake):
    lake.sql("CREATE TABLE t (id BIGINT, tag VARCHAR)")
    import_table(lake, pa.table({"id": [1, 2], "tag": ["a", "b"]}))
    lake.catalog("UPDATE ducklake_data_file SET mapping_id = NULL")
    lake.sql("ALTER TABLE t RENAME COLUMN tag TO label")
    Model(lake).cull("label = 'b'")


def test_an_empty_file_and_an_empty_row_group(lake):
    lake.sql(f"CREATE TABLE t ({COLUMNS})")
    import_table(lake, ROWS[:0])
    with pq.ParquetWriter(lake.folder / "gap.parquet", ROWS.schema) as writer:
        for part in (ROWS[:50], ROWS[:0], ROWS[50:]):
            writer.write_table(part)
    register(lake, lake.folder / "gap.parquet")
    Model(lake).cull("id BETWEEN 45 AND 55")
