"""Each method's own work: turning Python's arguments into the right change, and failures into exceptions."""

import dataclasses
import datetime as dt
import json
import os
import pickle
import uuid
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import lakecull
import pyarrow as pa
import pytest
from lakecull import literal

from harness import duck


@pytest.mark.backends("sqlite", "postgres")
def test_duckdb_reads_what_python_changed(lake):
    lake.sql("CREATE TABLE t AS SELECT range AS id, 0 AS qty FROM range(100)")
    table = lakecull.connect(lake.attach_string).table("t")
    assert table.delete("id >= 3").rows_deleted == 97
    assert table.update({"qty": "id + 10"}, where="id = 1").rows_updated == 1
    feed = pa.table({"id": [0, 7, 7], "qty": [0, 1, 2], "op": ["D", "I", "U"], "lsn": [1, 3, 2]})
    report = table.merge(feed, on=["id"], delete_when="op = 'D'", order_by="lsn")
    assert (report.rows_deleted, report.rows_inserted, report.input_superseded) == (1, 1, 1)
    assert lake.sql("FROM t ORDER BY id") == [(1, 11), (2, 0), (7, 1)]


def test_duckdb_can_open_its_catalog_file_as_soon_as_a_call_returns():
    table = lakecull.connect("ducklake:meta.ducklake").table("t")
    with closing(duck.connect("ducklake")) as con:
        table.append(pa.table({"id": [1, 2]}), create=True)
        con.execute("ATTACH 'ducklake:meta.ducklake' AS lake; INSERT INTO lake.t VALUES (3); DETACH lake")
        table.delete("id = 1")
        con.execute("ATTACH 'ducklake:meta.ducklake' AS lake")
        assert con.sql("FROM lake.t ORDER BY id").fetchall() == [(2,), (3,)]


def test_the_variable_never_replaces_a_given_address(table, monkeypatch):
    monkeypatch.setenv("LAKECULL_LAKE", "ducklake:sqlite:lake.sqlite")
    with pytest.raises(lakecull.NotFoundError, match="missing"):
        lakecull.connect("/missing/t.sqlite").cleanup()


def test_iceberg_takes_catalog_options(rows):
    table = lakecull.connect("iceberg:sqlite:catalog.db", catalog_options={"format-version": "3"}).table("db.t")
    table.append(pa.table({"id": [1, 2, 3]}), create=True, partition_by=["bucket(2, id)"])
    assert table.delete("rowid >= 0 AND id = 2").rows_deleted == 1
    assert table.expire("0s").snapshots_expired == 1
    assert rows(table) == [(1,), (3,)]


def test_storage_options_override_the_environment(s3, monkeypatch, rows):
    for name, value in (s3.environment | {"AWS_SECRET_ACCESS_KEY": "wrong"}).items():
        monkeypatch.setenv(name, value)
    options = {"AWS_ACCESS_KEY_ID": s3.key, "AWS_SECRET_ACCESS_KEY": s3.secret, "endpoint": s3.endpoint}
    table = lakecull.connect("ducklake:sqlite:lake.sqlite", storage_options=options).table("t")
    table.append(pa.table({"id": [1, 2]}), create=True, data_path=f"s3://{s3.bucket}/wheel/")
    table.delete("id = 1")
    assert rows(table) == [(2,)]
    with pytest.raises(lakecull.UnavailableError):
        lakecull.connect("ducklake:sqlite:lake.sqlite").table("t").count("id % 2 = 0")


def test_dedupe_undo_history_and_maintenance(table, rows):
    before = rows(table)
    table.append(pa.table({"id": [1], "name": ["z"]}), author="ada", message="-- again")
    assert (table.history()[-1].author, table.history()[-1].message) == ("ada", "-- again")
    deduped = table.dedupe(["id"], order_by="name")
    assert rows(table, where="id = 1") == [(1, "z")]
    table.undo(deduped)
    table.delete("name = 'z'")
    assert table.compact().files_rewritten > 0
    assert table.repair().files_repaired == 0
    lake = lakecull.connect("ducklake:sqlite:lake.sqlite")
    assert lake.expire(dt.timedelta(days=1)).snapshots_expired == 0
    assert lake.expire(dt.timedelta(0)).snapshots_expired > 0
    assert lake.cleanup("0s", dry_run=True).files == table.cleanup("0s").files != []
    assert not table.check().damaged
    assert rows(table) == before


VALUES = [
    "it's; -- @file \\ \0 é",
    "",
    -(2**63),
    0.1,
    -1e-300,
    float("-inf"),
    True,
    Decimal("-12345678901234567890.0120"),
    b"\x00'\\\xff",
    dt.date(1, 1, 1),
    dt.time(23, 59, 59, 999_999),
    dt.datetime(2026, 3, 1, 2, 3, 4, 5),
    dt.datetime(2026, 3, 1, 2, 3, 4, 5, ZoneInfo("Asia/Kolkata")),
    uuid.UUID(int=7),
    [1, None, -2],
    {"it's": "x", "b": 2},
]


def test_python_values_arrive_unchanged():
    given = {f'c"{index}, x': value for index, value in enumerate(VALUES)}
    schema = pa.Table.from_pylist([given]).schema
    table = lakecull.connect("ducklake:sqlite:lake.sqlite").table("t")
    table.append(pa.Table.from_pylist([{}], schema), create=True)
    table.update(values=given, all=True)
    assert pa.table(table.scan(columns=list(given))).to_pylist() == [given]
    for index, value in enumerate(VALUES[:-2]):
        assert table.count(f'"c""{index}, x" = {literal(value)}') == 1, value
    day = '"c""11, x"'
    assert table.count(f"{day} + {literal(dt.timedelta(hours=-1))} = TIMESTAMP '2026-03-01 01:03:04.000005'") == 1
    assert table.count(f"1 -{literal(-1)} IN {literal((2, 3))}") == 1


def test_keys_may_be_lists_frames_or_files(table, rows):
    Path("keys.csv").write_text("3\n")
    assert table.delete(keys={"id": [1, None, 9]}).keys_unmatched == 1
    assert table.delete(keys=pa.table({"who": [" B "]}), on={"who": "name"}, ignore_case=True).rows_deleted == 1
    assert table.update(values={"name": None}, keys=Path("keys.csv"), on="id", header=False).rows_updated == 1
    assert table.delete(keys={"id": ["4"]}).rows_deleted == 1
    assert rows(table) == [(3, None)]


def test_dates_as_keys_and_zones_as_objects():
    table = lakecull.connect("ducklake:sqlite:lake.sqlite").table("t")
    noon = dt.datetime(2026, 3, 1, 12, tzinfo=dt.UTC)
    table.append(pa.table({"day": [noon.date()], "ts": [noon]}), create=True)
    assert table.delete(keys={"day": [noon.date()], "ts": [noon]}, dry_run=True).rows_deleted == 1
    for zone in (ZoneInfo("Europe/Zurich"), dt.timezone(dt.timedelta(hours=1)), "+01:00"):
        assert table.count("ts = '2026-03-01 13:00'", time_zone=zone) == 1


def test_text_is_never_a_flag_a_file_or_standard_input(table):
    Path("condition").write_text("true")
    with pytest.raises(lakecull.LakecullError):
        table.delete("@condition")
    with pytest.raises(lakecull.NotFoundError, match="--all"):
        lakecull.connect("ducklake:sqlite:lake.sqlite").table("--all").delete("true")
    Path("-").write_text("id,name\n5,e\n")
    assert table.append("-").rows_inserted == 1
    assert table.count() == 5


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda t: t.delete(), lakecull.InvalidInputError, "where= or keys= or all=True"),
        (lambda t: t.delete(""), lakecull.InvalidInputError, "where= is empty"),
        (lambda t: t.delete("id = 1", all=True), lakecull.InvalidInputError, "cannot be used with"),
        (lambda t: t.delete("true", on="id"), lakecull.InvalidInputError, "keys="),
        (lambda t: t.delete("true", max_rows=3), lakecull.GuardError, "max_rows="),
        (lambda t: t.delete("true", mode="fast"), lakecull.InvalidInputError, "mode=.*merge-on-read"),
        (lambda t: t.delete("true", dryrun=True), TypeError, "'dryrun'"),
        (lambda t: t.delete("true", dry_run="no"), TypeError, "dry_run must be True or False"),
        (lambda t: t.delete("true", dry_run=None), TypeError, "dry_run must be True or False"),
        (lambda t: t.delete(True), TypeError, "where cannot be a bool"),
        (lambda t: t.delete(keys=[1, 2], on="id"), TypeError, "a dict such as"),
        (lambda t: t.delete(keys={"name": "ab"}), TypeError, "list of values"),
        (lambda t: t.delete(keys=pa.chunked_array([[1]]), on="id"), lakecull.InvalidInputError, "named columns"),
        (lambda t: t.update({"id": 5}, all=True), TypeError, "values="),
        (lambda t: t.append(pa.table({"id": [1], "x": [2]})), lakecull.InvalidInputError, "ignore_extra_columns=True"),
        (lambda t: t.merge(pa.table({"id": [1, 1]}), "id"), lakecull.InvalidInputError, "order_by="),
        (lambda t: t.overwrite(pa.table(t.scan("false")), all=True), lakecull.GuardError, "allow_empty=True"),
        (lambda t: t.scan(snapshot=99), lakecull.NotFoundError, "99"),
        (lambda t: t.count("id IN (SELECT 1 FROM t a JOIN t b USING (id))"), lakecull.UnsupportedError, "sql"),
    ],
)
def test_a_mistake_names_the_keyword_and_changes_nothing(table, call, error, message):
    history = table.history()
    with pytest.raises(error, match=message) as raised:
        call(table)
    assert "--" not in str(raised.value)
    assert table.history() == history


def test_a_message_spells_a_value_as_python_does():
    table = lakecull.connect("ducklake:sqlite:lake.sqlite").table("t")
    table.append(pa.table({"day": [dt.date(2026, 1, 1)]}), create=True)
    Path("days.csv").write_text("day\n01/02/2026\n")
    with pytest.raises(lakecull.InvalidInputError, match='date_format="dmy"'):
        table.append("days.csv")
    assert table.append("days.csv", date_format="dmy").rows_inserted == 1


def test_each_kind_of_error_has_a_class():
    source = (Path(__file__).parents[3] / "crates/core/src/error.rs").read_text()
    variants = source.partition("pub enum ErrorKind {")[2].partition("\n}")[0]
    kinds = [line.strip(" ,") for line in variants.splitlines() if line and "///" not in line]
    assert len(kinds) >= 9
    for kind in kinds:
        assert getattr(lakecull, f"{kind}Error").kind.replace("_", "") == kind.lower()


def test_damage_is_reported_by_check_and_raised_by_a_read(table):
    next(Path().rglob("*.parquet")).write_bytes(b"PAR1")
    assert [finding.damage for finding in table.check().findings] == [True]
    with pytest.raises(lakecull.CorruptError):
        table.count("id % 2 = 0")
    with pytest.raises(pa.ArrowException, match=r"\.parquet"):
        pa.table(table.scan())


def test_an_incomplete_erasure_raises_with_its_receipt(table):
    with pytest.raises(lakecull.IncompleteError) as raised:
        table.erase("id = 1", grace=True, receipt="receipt.json")
    receipt = pickle.loads(pickle.dumps(raised.value)).report
    assert (receipt.rows_erased, receipt.complete, type(receipt.remaining[0])) == (1, False, lakecull.Remnant)
    assert receipt.to_dict() == json.loads(Path("receipt.json").read_text())
    with pytest.raises(dataclasses.FrozenInstanceError):
        receipt.complete = True
    assert table.erase("id = 1").complete


def test_a_lake_stays_the_same_after_chdir_and_pickling(table, monkeypatch):
    monkeypatch.setenv("LAKECULL_LAKE", "ducklake:sqlite:lake.sqlite")
    same = lakecull.connect().table("t")
    os.mkdir("elsewhere")
    os.chdir("elsewhere")
    assert [pickle.loads(pickle.dumps(table)).count(), same.count()] == [4, 4]


def test_no_password_is_shown():
    lake = lakecull.connect("postgres://me:hunter2@127.0.0.1/lake", storage_options={"aws_token": "hunter2"})
    with pytest.raises(lakecull.LakecullError) as raised:
        lake.table("t").delete("true", max_rows=-1)
    assert "hunter2" not in f"{lake!r} {vars(lake.table('t'))} {raised.value}"


def test_looking_around(table, rows):
    first = dt.datetime.fromisoformat(table.history()[-1].time)
    assert table.delete("id = 2", dry_run=True, sample=5).sample == [{"id": 2, "name": "b"}]
    table.delete("id = 2", max_rows="25%")
    assert [(one.table, one.rows) for one in lakecull.connect("ducklake:sqlite:lake.sqlite").tables()] == [
        ("main.t", 3)
    ]
    assert [column.name for column in table.describe().columns] == ["id", "name"]
    assert (table.count(at=first), table.count(keys={"id": [1, 2]}), len(rows(table, limit=2))) == (4, 1, 2)
    scan = table.scan(keys=pa.table({"id": [1, 2]}).to_reader(), on="id", at=first)
    assert [pa.table(scan).num_rows, pa.table(scan).num_rows] == [2, 2]


def test_a_catalog_of_pyicebergs_and_a_branch(tmp_path, monkeypatch):
    main = lakecull.connect("iceberg:sqlite:catalog.db", catalog_options={"catalog": "mine"}).table("db.t")
    main.append(pa.table({"id": [1, 2]}), create=True)
    Path(".pyiceberg.yaml").write_text(f"catalog:\n  mine:\n    type: sql\n    uri: sqlite:///{tmp_path}/catalog.db\n")
    monkeypatch.setenv("PYICEBERG_HOME", str(tmp_path))
    audit = lakecull.connect(catalog="mine", branch="audit").table("db.t")
    assert audit.delete("id = 1").branch == "audit"
    assert (audit.count(), main.count()) == (1, 2)


def test_a_job_raises_once_it_has_carried_on_past_a_failed_table(table):
    Path("job.toml").write_text("""
        lake = "ducklake:sqlite:lake.sqlite"
        [[step]]
        command = "delete"
        tables.t = { where = "id < 4" }
        tables.u = { where = "id = 1" }
    """)
    lakecull.connect("ducklake:sqlite:lake.sqlite").table("u").append(table.scan(), create=True)
    with pytest.raises(lakecull.IncompleteError, match=r"step 1, main\.t: .*max_rows") as raised:
        lakecull.run("job.toml", max_rows=2)
    failed, done = raised.value.report.results
    assert (failed.error["kind"], done.report.rows_deleted) == ("guard", 1)
    assert lakecull.run(Path("job.toml")).complete
    assert table.count() == 1
