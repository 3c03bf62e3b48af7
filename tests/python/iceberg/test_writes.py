"""Creating, appending and overwriting, and the commands around a delete."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from pyiceberg.expressions import EqualTo

from harness import lakecull
from iceberg.table import DATA, POSITIONS, TYPES, arrow

DAYS = "SELECT i AS id, DATE '2025-01-01' + (i // 10)::INT AS day, '{}' AS v FROM range({}, {}) t(i)"


def create(table, query, version, *arguments):
    table.env = {**table.env, "LAKECULL_ICEBERG_FORMAT_VERSION": str(version)}
    folder = table.catalog.folder / "warehouse"
    table.change("append", "--from", table.parquet(query), "--create", "--data-path", folder, *arguments)
    assert table.metadata["format-version"] == version


@pytest.mark.backends("sqlite", "postgres")
def test_others_read_every_type_and_prune_by_our_metrics(catalog, version):
    table = catalog.table()
    create(table, TYPES, version, "--partition-by", "day(ts), bucket(2, l)")
    table.assert_holds(TYPES)
    for name, value in arrow(TYPES).slice(1, 1).drop(["st", "m"]).to_pylist()[0].items():
        assert 1 in table.pyiceberg.scan(row_filter=EqualTo(name, value)).to_arrow()["l"].to_pylist(), name
    assert list(table.pyiceberg.scan(row_filter="l > 9").plan_files()) == []
    assert max(len(bound["value"]) for file in table.live(DATA) for bound in file["upper_bounds"]) == 32
    table.delete("st.a = 1 OR s IS NULL")


@pytest.mark.backends("sqlite", "postgres")
def test_pyiceberg_writes_to_a_catalog_that_we_created(catalog):
    table = catalog.table()
    catalog.pyiceberg.destroy_tables()
    rows = table.parquet(DAYS.format("a", 0, 20))
    assert "no Iceberg catalog" in table.cull("append", "--from", rows, status=1).stderr
    table.env = {"LAKECULL_ICEBERG_CATALOG": catalog.pyiceberg.name}
    create(table, DAYS.format("a", 0, 20), 2, "--partition-by", "month(day)")
    assert catalog.pyiceberg.list_namespaces() == [("db",)]
    table.delete("id = 3")
    table.pyiceberg.append(arrow(DAYS.format("a", 20, 30)))
    table.assert_holds(DAYS.format("a", 0, 30) + " WHERE id <> 3")


def test_only_create_makes_a_database_file(tmp_path):
    path, rows = tmp_path / "catalog.db", tmp_path / "rows.csv"
    rows.write_text("id\n1\n2\n")
    lakecull("append", f"iceberg:sqlite:{path}", "t", "--from", rows, status=1)
    assert not path.exists()
    lakecull("append", f"iceberg:sqlite:{path}", "t", "--from", rows, "--create")
    assert lakecull("scan", f"iceberg:sqlite:{path}", "default.t", "--count").text.strip() == "2"


@pytest.mark.backends("sqlite", "postgres")
@pytest.mark.parametrize("scope", [["--partitions"], ["--where", "day = DATE '2025-01-02'"], ["--on", "id"]])
def test_an_overwrite_is_one_snapshot(catalog, version, scope):
    table = catalog.create([DAYS.format("old", 0, 30)], version, ["day"])
    table.delete("id = 12")
    parent = table.snapshot["snapshot-id"]
    report = table.change("overwrite", "--from", table.parquet(DAYS.format("new", 10, 20)), *scope)
    assert (report["rows_deleted"], report["rows_inserted"], report["files_dropped"]) == (9, 10, 1)
    assert (table.snapshot["parent-snapshot-id"], table.snapshot["summary"]["operation"]) == (parent, "overwrite")
    table.assert_holds(f"{DAYS.format('old', 0, 30)} WHERE id // 10 <> 1 UNION ALL {DAYS.format('new', 10, 20)}")
    assert table.live(POSITIONS) == []


def test_replacing_a_day_again_and_again_leaves_nothing_behind(catalog, version):
    table = catalog.create([DAYS.format("old", 0, 30)], version, ["day"])
    rows = table.parquet(DAYS.format("new", 10, 20))
    for _ in range(6):
        table.cull("overwrite", "--from", rows, "--partitions")
    assert (len(table.live(DATA)), len(table.manifests())) == (3, 3)


@pytest.mark.backends("sqlite", "postgres")
def test_identical_overwrites_at_once_leave_one_copy(catalog, version):
    table = catalog.create([DAYS.format("a", 0, 10)], version, ["day"])
    rows = table.parquet(DAYS.format("a", 10, 20))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: table.cull("overwrite", "--from", rows, "--partitions"), range(4)))
    table.assert_holds(DAYS.format("a", 0, 20))


@pytest.mark.backends("sqlite", "postgres")
def test_deletes_at_once_on_one_file_are_all_kept(catalog, version):
    table = catalog.create([DAYS.format("a", 0, 10)], version)
    with ThreadPoolExecutor(6) as pool:
        reports = list(pool.map(lambda n: table.cull("delete", "--where", f"id <= {n}", "--json").report, range(6)))
    assert sum(report["rows_deleted"] for report in reports) == 6
    table.assert_holds(DAYS.format("a", 6, 10))
    table.assert_recounts()
    table.cull("check")


def test_keys_guards_and_history(catalog, version):
    table = catalog.create([DAYS.format("a", 0, 30)], version, ["day"])
    keys = catalog.folder / "keys.csv"
    keys.write_text("uid\n3\n25\n99\n")
    delete = ["--keys", keys, "--on", "uid=id", "--idempotency-key", "k1", "--message", "erasure"]
    table.refuses("delete", *delete, "--max-rows", 1, status=4)
    before = table.files()
    assert (table.change("delete", *delete, "--dry-run")["rows_deleted"], table.files()) == (2, before)
    first = table.change("delete", *delete)
    table.assert_holds(DAYS.format("a", 0, 30) + " WHERE id NOT IN (3, 25)")
    again = table.change("delete", *delete)
    assert (again["snapshot"], again["rows_deleted"]) == (first["snapshot"], 2)
    history = table.cull("history").text
    assert all(word in history for word in ("append: 3 data files added", str(first["snapshot"]), "erasure"))


def test_a_relative_location_is_written_to_only_from_its_own_working_folder(catalog, monkeypatch):
    monkeypatch.chdir(catalog.folder)
    rows = arrow(DAYS.format("a", 0, 10))
    catalog.pyiceberg.create_table("db.t", rows.schema, location="warehouse/t").append(rows)
    table = catalog.table()
    table.cull("delete", "--where", "id = 1")
    assert table.read("pyiceberg").num_rows == 9
    (elsewhere := catalog.folder / "elsewhere").mkdir()
    monkeypatch.chdir(elsewhere)
    assert "is relative" in table.refuses("append", "--from", table.parquet(DAYS.format("a", 10, 20)))
    assert list(elsewhere.iterdir()) == []


def test_check_finds_a_stray_file(catalog):
    table = catalog.create([DAYS.format("a", 0, 30)], partition_by=["day"])
    table.delete("id < 15")
    assert "no snapshot names" not in table.cull("check").text
    (catalog.folder / "warehouse/db/t/data/stray.parquet").write_bytes(b"x")
    assert "stray.parquet" in table.cull("check", status=None).text


def test_the_tables_paths_metrics_modes_and_metadata_codec_are_honoured(catalog):
    properties = {
        "write.data.path": f"file://{catalog.folder}/elsewhere",
        "write.metadata.path": f"file://{catalog.folder}/notes/",
        "write.metadata.metrics.column.v": "counts",
    }
    table = catalog.create([DAYS.format("a", 0, 0)], properties=properties)
    table.change("append", "--from", table.parquet(DAYS.format("a", 0, 10)))
    table.delete("id = 1")
    [data], [mask] = table.live(DATA), table.live(POSITIONS)
    assert all(file["file_path"].startswith(properties["write.data.path"]) for file in (data, mask))
    assert table.snapshot["manifest-list"].startswith(properties["write.metadata.path"] + "snap-")
    assert [bound["key"] for bound in data["lower_bounds"]] == [1, 2]

    with table.edit() as metadata:
        metadata["properties"]["write.metadata.compression-codec"] = "gzip"
    for id in (2, 3):
        table.cull("delete", "--where", f"id = {id}")
    assert len(json.loads(gzip.decompress(catalog.read(table.location)))["snapshots"]) == 4
    assert table.read("pyiceberg").num_rows == 7
