"""Metrics and partition values change what a delete reads, and never which rows it removes."""

import math
import struct
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.expressions import EqualTo
from pyiceberg.transforms import BucketTransform, DayTransform, IdentityTransform
from pyiceberg.types import DoubleType, LongType, StringType

from iceberg.handmade import edit_files
from iceberg.table import DATA, POSITIONS, arrow

NO_METRICS = {"write.metadata.metrics.default": "none"}
MISSING = {
    "nothing": [],
    "null_counts": ["null_value_counts"],
    "all_counts": ["null_value_counts", "nan_value_counts", "value_counts"],
    "bounds": ["lower_bounds", "upper_bounds"],
}


@pytest.mark.parametrize("missing", MISSING)
def test_nulls_and_nans_are_kept(catalog, version, missing):
    values = ["(1, 1.0), (NULL, NULL)", "(NULL, NULL)", "(2, 1.0), (5, 'nan')", "(5, 'nan')"]
    typed = "SELECT x::INT AS x, f::DOUBLE AS f FROM (VALUES {}) v(x, f)"
    table = catalog.create([typed.format(rows.replace("'nan'", "'nan'::DOUBLE")) for rows in values])
    edit_files(table, lambda file: file.update(dict.fromkeys(MISSING[missing])))
    table.upgrade(version)
    assert table.change("delete", "--where", "f < 5", "--dry-run")["rows_deleted"] == 2
    assert table.delete("x <> 5")["rows_deleted"] == 2
    assert table.delete("f < 5")["rows_deleted"] == 0
    assert table.delete("f > 5")["rows_deleted"] == 2


def test_a_nan_hidden_by_the_bounds_keeps_its_file(catalog, version):
    table = catalog.create(["SELECT unnest(['1', 'nan'])::DOUBLE AS f"], version)
    assert not table.live(DATA)[0]["nan_value_counts"]
    assert table.delete("f < 5")["files_dropped"] == 0


def test_truncated_bounds_prove_ranges_and_not_values(catalog, version):
    stem = "a-prefix-longer-than-sixteen-"
    table = catalog.create([f"SELECT '{stem}' || i AS s FROM range(5) t(i)"], version)
    assert table.delete(f"s = '{stem[:16]}'")["rows_deleted"] == 0
    assert table.delete(f"s <= '{stem}1'")["rows_deleted"] == 2
    report = table.delete("s > 'a' AND s < 'b'")
    assert (report["files_dropped"], report["files_scanned"]) == (1, 0)


def test_pyicebergs_bounds_leave_out_a_row_group_with_a_very_long_string(catalog, version):
    rows = pa.table({"s": ["a", "a", "z" * 5000, "b"]})
    table = catalog.create([rows], version, properties={"write.parquet.row-group-limit": "2"})
    assert table.live(DATA)[0]["upper_bounds"] == [{"key": 1, "value": b"a"}]
    # DuckDB's and pyiceberg's plain scans use no bounds.
    assert table.delete("s = 'a'")["rows_deleted"] == 2
    assert table.delete("s = 'b'")["rows_deleted"] == 1


def test_pyicebergs_bounds_leave_out_a_row_group_with_a_nan(catalog, version):
    rows = (
        "SELECT (CASE WHEN i < 2048 THEN '1' WHEN i = 2048 THEN 'nan' ELSE '3' END)::DOUBLE AS f FROM range(2051) t(i)"
    )
    table = catalog.create([rows + " LIMIT 0"])
    path = catalog.folder / "added.parquet"
    arrow(f"COPY ({rows}) TO '{path}' (ROW_GROUP_SIZE 2048)")
    table.pyiceberg.add_files([f"file://{path}"])
    table.upgrade(version)
    assert table.live(DATA)[0]["upper_bounds"] == [{"key": 1, "value": struct.pack("<d", 1)}]
    assert table.delete("f = 3")["rows_deleted"] == 2


def test_our_own_string_bounds_settle_a_file_of_several_row_groups(catalog):
    rows = "SELECT 'a' || i AS s FROM range(6) t(i)"
    table = catalog.create([rows + " LIMIT 0"], properties={"write.parquet.row-group-limit": "2"})
    table.change("append", "--from", table.parquet(rows))
    assert table.delete("s < 'b'")["files_scanned"] == 0


HOURS = "TIMESTAMP '2024-12-31 22:30:00' + i * INTERVAL 1 HOUR"
INSTANTS = "TIMESTAMPTZ '2024-12-29 22:30:00+00' + i * INTERVAL 3 DAY"
PARTITIONS = [
    ("identity", "i % 2 = 0", "c"),
    ("identity", "(i - 1.25)::DECIMAL(20, 2)", "c = -1.25"),
    ("identity", "'a/b ''' || i", "c = 'a/b ''2'"),
    ("identity", "DATE '1969-12-31' + i::INT", "c < DATE '1970-01-01'"),
    ("identity", INSTANTS, "c = TIMESTAMPTZ '2025-01-01 22:30:00+00'"),
    ("year", HOURS, "c < TIMESTAMP '2025-01-01'"),
    ("month", "DATE '2024-01-31' + i::INT", "c >= DATE '2024-02-01'"),
    ("day", HOURS, "c >= TIMESTAMP '2025-01-01'"),
    ("hour", HOURS, "c < TIMESTAMP '2024-12-31 23:00:00'"),
    ("hour", INSTANTS, "c < TIMESTAMPTZ '2024-12-30 23:00:00+00'"),
    ("truncate[2]", "i - 2", "c < 0"),
    ("truncate[2]", "'é' || i || 'x'", "c LIKE 'é1%'"),
]


@pytest.mark.parametrize(("transform", "column", "where"), PARTITIONS)
def test_a_partition_value_alone_settles_its_file(catalog, version, transform, column, where):
    rows = f"SELECT 2 * i + j AS id, {column} AS c FROM range(4) t(i), range(2) u(j)"
    table = catalog.create([rows], version, [("c", transform)], NO_METRICS)
    report = table.delete(where)
    assert report["files_dropped"] > 0
    assert (report["files_scanned"], report["delete_files_written"]) == (0, 0)
    table.delete("id IN (0, 2, 4, 6)")
    tuples = {file["file_path"]: file["partition"] for file in table.live(DATA)}
    assert all(mask["partition"] == tuples[mask["referenced_data_file"]] for mask in table.live(POSITIONS))

    # Our own files must land in the same partitions, and be found there by a reader that prunes.
    table.change("overwrite", "--from", table.parquet(rows), "--all")
    assert all(partition in [file["partition"] for file in table.live(DATA)] for partition in tuples.values())
    table.assert_holds(rows)
    value = arrow(rows)["c"][7].as_py()
    assert table.pyiceberg.scan(row_filter=EqualTo("c", value)).to_arrow().num_rows >= 2


@pytest.mark.parametrize("transform", ["day", "identity"])
@pytest.mark.parametrize("where", ["ts < TIMESTAMP '2025-01-01'", "ts IS NULL"])
def test_a_registered_file_may_hold_nulls_that_its_partition_denies(catalog, transform, where):
    rows = arrow("FROM (VALUES (1::BIGINT, TIMESTAMP '2024-12-31 12:00:00'), (2, NULL)) v(id, ts)")
    table = catalog.create([rows.slice(0, 0)], partition_by=[("ts", transform)])
    pq.write_table(rows, catalog.folder / "added.parquet")
    table.pyiceberg.add_files([f"file://{catalog.folder / 'added.parquet'}"])
    assert None not in table.live(DATA)[0]["partition"].values()
    assert table.delete(where, rows)["rows_deleted"] == 1


@pytest.mark.parametrize(
    ("values", "statistics", "where", "count"),
    [
        ([1.0, math.nan], True, "c = 1", 1),
        ([1.0, math.nan], True, "c = 'nan'", 1),
        ([1, 2], False, "c IS NULL", 0),
        ([1, 2], False, "c = 1", 1),
    ],
)
def test_a_registered_file_may_hold_values_that_its_bounds_missed(catalog, values, statistics, where, count):
    rows = pa.table({"c": values})
    table = catalog.create([rows.slice(0, 0)], partition_by=["c"])
    pq.write_table(rows, catalog.folder / "added.parquet", write_statistics=statistics)
    table.pyiceberg.add_files([f"file://{catalog.folder / 'added.parquet'}"])
    assert table.change("delete", "--where", where, "--dry-run")["rows_deleted"] == count


def register(table, rows, **options):
    path = table.catalog.folder / f"{uuid.uuid4()}.parquet"
    pq.write_table(rows, path, **options)
    table.pyiceberg.add_files([f"file://{path}"])


@pytest.mark.parametrize("mode", ["merge-on-read", "copy-on-write"])
@pytest.mark.parametrize("transform", ["identity", "truncate[1]"])
@pytest.mark.parametrize("where", ["c = 'a'", "c = 'b'", "c <> 'a'"])
def test_a_registered_file_may_hold_a_row_group_that_its_partition_denies(catalog, mode, transform, where):
    rows = pa.table({"id": range(5), "c": ["a", "a", "b", "x" * 5000, "a"]})
    table = catalog.create([rows.slice(0, 0)], partition_by=[("c", transform)], mode=mode)
    register(table, rows, row_group_size=2)
    assert list(table.live(DATA)[0]["partition"].values()) == ["a"]
    # DuckDB takes an identity partition's value for the column's.
    table.readers = ("lakecull", "pyiceberg")
    table.delete("id = 0")
    assert table.delete(where)["rows_deleted"] > 0
    if mode == "copy-on-write":
        for file in table.live(DATA):
            [value] = file["partition"].values()
            assert {text[0] for text in pq.read_table(file["file_path"][7:])["c"].to_pylist()} == {value[0]}


def test_a_registered_file_may_hold_numbers_beside_a_nan_that_its_partition_denies(catalog):
    rows = (
        "SELECT (CASE WHEN i < 2048 THEN '1' WHEN i = 2048 THEN 'nan' ELSE '3' END)::DOUBLE AS f FROM range(2051) t(i)"
    )
    table = catalog.create([rows + " LIMIT 0"], partition_by=["f"])
    arrow(f"COPY ({rows}) TO '{catalog.folder}/added.parquet' (ROW_GROUP_SIZE 2048)")
    table.pyiceberg.add_files([f"file://{catalog.folder}/added.parquet"])
    assert table.change("delete", "--where", "f = 3")["rows_deleted"] == 2


@pytest.mark.parametrize("partition_by", [[], ["a"]])
@pytest.mark.parametrize("where", ["a = 1", "a = 1 AND id = 0"])
def test_a_registered_files_metrics_may_be_those_of_another_column(catalog, partition_by, where):
    rows = pa.table({"id": [0, 1], "a": [1, 1], "b": [2, 1]})
    table = catalog.create([rows.slice(0, 0)], partition_by=partition_by)
    # pyiceberg assigns metrics by name, while readers go by these ids.
    fields = [field.with_metadata({"PARQUET:field_id": id}) for field, id in zip(rows.schema, "132", strict=True)]
    register(table, rows.cast(pa.schema(fields)))
    table.readers = ("lakecull", "pyiceberg")
    assert table.delete(where)["files_dropped"] == 0


def test_a_registered_file_without_a_null_count_may_hold_nulls(catalog):
    rows = pa.table({"c": [1, None]})
    table = catalog.create([rows.slice(0, 0)], partition_by=["c"])
    register(table, rows)
    edit_files(table, lambda file: file.update(null_value_counts=None))
    assert table.change("delete", "--where", "c = 1")["rows_deleted"] == 1


@pytest.mark.parametrize("has_registered_files", [False, True])
def test_a_writers_string_partition_settles_a_file_of_several_row_groups(catalog, has_registered_files):
    rows = "SELECT i AS id, repeat('{}', 20) AS c FROM range(4) t(i)"
    properties = {"write.parquet.row-group-limit": "2"}
    table = catalog.create([rows.format("a") + " LIMIT 0"], partition_by=["c"], properties=properties)
    if has_registered_files:
        register(table, arrow(rows.format("b")))
    else:
        table.pyiceberg.append(arrow(rows.format("a")))
    table.change("append", "--from", table.parquet(rows.format("a")))
    report = table.delete(f"c = '{'a' * 20}'")
    assert (report["files_scanned"], report["files_dropped"]) == (0, 1 if has_registered_files else 2)


@pytest.mark.parametrize(("column", "where"), [("nullif(i, 1)::INT", "c IS NULL"), ("(i / 2)::FLOAT", "c = 0.5")])
def test_a_null_or_float_partition_of_ours_is_settled_by_its_counts(catalog, version, column, where):
    rows = f"SELECT 2 * i + j AS id, {column} AS c FROM range(4) t(i), range(2) u(j)"
    table = catalog.create([rows + " LIMIT 0"], version, ["c"])
    table.change("append", "--from", table.parquet(rows))
    report = table.delete(where)
    assert (report["files_dropped"], report["files_scanned"]) == (1, 0)


def test_a_bucket_rules_out_the_other_buckets(catalog, version):
    table = catalog.create(["SELECT i AS id FROM range(100) t(i)"], version, [("id", "bucket[8]")], NO_METRICS)
    report = table.delete("id = 34")
    assert (report["files_scanned"], report["files_skipped"]) == (1, 7)


def test_a_partition_field_whose_name_avro_forbids(catalog, version):
    table = catalog.create(['SELECT i AS id, i // 5 AS "1 a-b" FROM range(15) t(i)'], version, ["1 a-b"], NO_METRICS)
    assert table.delete('"1 a-b" IS NULL')["rows_deleted"] == 0
    assert table.delete('"1 a-b" = 1')["files_scanned"] == 0
    table.delete("id = 2")
    assert table.delete('"1 a-b" = 0')["files_scanned"] == 0


def test_each_file_is_judged_by_the_spec_that_it_was_written_under(catalog, version):
    rows = "SELECT i AS id, i % 2 AS p, TIMESTAMP '2025-01-01' + i % 3 * INTERVAL 1 DAY AS ts FROM range({}, {}) t(i)"
    table = catalog.create([rows.format(0, 12)], properties=NO_METRICS)
    with table.pyiceberg.update_spec() as spec:
        spec.add_field("p", IdentityTransform())
    table.pyiceberg.append(arrow(rows.format(12, 24)))
    with table.pyiceberg.update_spec() as spec:
        spec.remove_field("p").add_field("ts", DayTransform()).add_field("id", BucketTransform(2))
    table.pyiceberg.append(arrow(rows.format(24, 48)))
    table.upgrade(version)
    table.delete("id IN (1, 13, 25)")
    assert {manifest["partition_spec_id"] for manifest in table.manifests() if manifest["content"] == 1} == {0, 1, 2}
    assert table.delete("ts >= TIMESTAMP '2025-01-03'")["files_dropped"] == 2
    assert table.delete("p = 1")["files_dropped"] >= 1


def test_renamed_promoted_added_and_dropped_columns(catalog, version):
    old = "SELECT i::INT AS a, (i / 2)::FLOAT AS f, (i // 4)::INT AS p, 7 AS gone FROM range(12) t(i)"
    table = catalog.create([old], partition_by=["p"])
    with table.pyiceberg.update_schema() as schema:
        schema.rename_column("a", "id").update_column("f", DoubleType()).delete_column("gone")
    with table.pyiceberg.update_schema() as schema:
        schema.update_column("id", LongType()).update_column("p", LongType()).add_column("gone", StringType())
    table.pyiceberg.append(arrow("SELECT 5000000000 AS id, 0.1::DOUBLE AS f, 0::BIGINT AS p, 'x' AS gone"))
    table.upgrade(version)
    assert table.delete("gone = '7'")["rows_deleted"] == 0
    assert table.delete("id BETWEEN 4 AND 7")["files_scanned"] == 0
    table.delete("f = 0.5 OR f = 4.5")
    assert table.delete("p = 0 AND gone IS NULL")["files_dropped"] == 1


def test_a_former_partition_column_may_be_dropped(catalog, version):
    table = catalog.create(["SELECT i AS id, i // 4 AS p FROM range(12) t(i)"], partition_by=["p"])
    with table.pyiceberg.update_spec() as spec:
        spec.remove_field("p")
    with table.pyiceberg.update_schema() as schema:
        schema.delete_column("p")
    table.upgrade(version)
    # DuckDB aborts on such a table.
    table.readers = ("lakecull", "pyiceberg")
    report = table.delete("id < 6")
    assert (report["files_dropped"], report["delete_files_written"]) == (1, 1)


def test_older_rows_hold_a_new_columns_initial_default(catalog):
    table = catalog.create(["SELECT i AS id FROM range(4) t(i)"], 3)
    with table.edit() as metadata:
        added = {"id": 2, "name": "d", "type": "date", "required": False, "initial-default": "2024-02-29"}
        fields = [*metadata["schemas"][0]["fields"], added]
        metadata["schemas"].append({"type": "struct", "schema-id": 1, "fields": fields})
        metadata |= {"current-schema-id": 1, "last-column-id": 2}
    before = arrow("SELECT i AS id, DATE '2024-02-29' AS d FROM range(4) t(i)")
    assert table.change("delete", "--where", "d IS NULL")["rows_deleted"] == 0
    assert table.delete("d = DATE '2024-02-29' AND id < 2", before)["rows_deleted"] == 2


def test_files_without_ids_are_read_by_the_name_mapping_or_refused(catalog, version):
    rows = arrow("SELECT i AS id, 'x' || i AS s FROM range(6) t(i)")
    table = catalog.create([rows.slice(0, 0)])
    path = catalog.folder / f"{uuid.uuid4()}.parquet"
    pq.write_table(rows.select(["s", "id"]), path)
    table.pyiceberg.add_files([f"file:{path}"])
    with table.pyiceberg.update_schema() as schema:
        schema.rename_column("s", "text")
    table.upgrade(version)
    table.delete("text = 'x2'", rows.rename_columns(["id", "text"]))
    with table.edit() as metadata:
        del metadata["properties"]["schema.name-mapping.default"]
    assert "name mapping" in table.refuses("delete", "--where", "text = 'x3'")


def test_fields_of_a_struct_that_may_be_null(catalog, version):
    rows = pa.table({"id": [1, 2, 3], "s": [{"a": 1}, None, {"a": 1}], "l": [[1], [], None]})
    table = catalog.create([rows], version)
    assert table.delete("s.a = 1")["rows_deleted"] == 2
