"""A change on a cluster gives what a plain table and a local run give. The files are on a shared disk."""

import base64
import json
from pathlib import Path

import pytest

from harness import Model, lakecull
from harness.traces import CREATE, KEY, MARK, WHERE, erase, in_folder, insert, traces, views, without_her
from iceberg.catalog import sql_catalog
from iceberg.table import Table
from races.staging import create_files, orphans
from servers import ballista

CASES = json.loads((Path(__file__).parents[1] / "interop/delete_cases.json").read_text(encoding="utf-8"))
TRAVELLING = [
    "added-column-default-then-changed",
    "blob-bounds-are-encoded",
    "decimal-literal-finer-than-column",
    "delete-file-then-inlined-then-more",
    "deletion-vector-already-present",
    "distinct-from-takes-nulls",
    "dropped-and-readded-column",
    "flushed-file-holds-dead-versions",
    "imported-hive-column-not-in-file",
    "int-widened-after-write",
    "last-live-rows-of-file",
    "long-in-list-straddles-files",
    "merged-file-position-is-not-row-id",
    "nan-above-recorded-max",
    "partition-key-changed-twice",
    "partition-value-needs-escaping",
    "struct-field-under-null-parent",
    "timestamptz-day-partition-other-zone",
]
"""One case for each kind of value, column, file and delete that must be described to an executor."""
SCANNING = {"added-column-default-then-changed": "tier + id % 2 = 3", "last-live-rows-of-file": "id % 1000 < 40"}
"""Conditions for the cases whose own are settled by statistics."""
FILES = 20
"""Enough for two tasks."""
SAME_EVERYWHERE = ["rows_deleted", "files_scanned", "files_skipped", "files_dropped", "delete_files_written"]


@pytest.fixture(scope="module")
def cluster():
    with ballista([{}, {}]) as running:
        yield running


def counts(report):
    return {key: report[key] for key in SAME_EVERYWHERE}


@pytest.mark.parametrize("name", TRAVELLING)
def test_every_kind_of_table_is_deleted_from_and_compacted(lake, cluster, name):
    [case] = [case for case in CASES if case["name"] == name]
    lake.sql(*(statement.replace("{dir}", str(lake.folder)) for statement in case["setup"]))
    model, where = Model(lake), SCANNING.get(name, case["where"])
    local = lake.change("delete", "t", f"--where={where}", "--dry-run")
    assert local["files_scanned"] > 0, "nothing would reach an executor"
    assert counts(model.delete(where, *cluster.flags)) == counts(local)
    local = lake.change("compact", "t", "--dry-run")
    assert lake.change("compact", "t", *cluster.flags)["rows_purged"] == local["rows_purged"]
    model.verify()


@pytest.mark.parametrize("version", [2, 3])
def test_iceberg_takes_the_executors_files(cluster, tmp_path, version):
    with sql_catalog(tmp_path, "sqlite") as catalog:
        table = Table(catalog, ("db", "t"), catalog.address)
        rows = f"SELECT range % {FILES} AS part, range // {FILES} AS k FROM range({50 * FILES})"
        where = "--create", "--data-path", tmp_path / "warehouse", "--partition-by", "part"
        table.change("append", "--from", table.parquet(rows), *where, "--catalog-option", f"format-version={version}")
        assert table.change("delete", "--where", "k IN (3, 4)", *cluster.flags)["rows_deleted"] == 2 * FILES
        again = table.change("delete", "--where", "k IN (4, 5) OR part = 0", *cluster.flags)
        assert again["rows_deleted"] == FILES - 1 + 48
        table.assert_holds(f"FROM ({rows}) WHERE k NOT IN (3, 4, 5) AND part <> 0")
        assert table.cull("check", "--json").report["findings"] == []


def test_an_update_keeps_row_ids_and_writes_the_files_of_a_local_one(lake, cluster):
    create_files(lake, FILES, 50)
    model = Model(lake)
    model.both("DELETE FROM {t} WHERE k = 3", "INSERT INTO {t} VALUES (99, 2)")
    update, ids = ("update", "t", "--set", "k = k + 100", "--where", "k < 5"), lake.rows(columns="rowid, part")
    local = lake.change(*update, "--dry-run")
    for flags in (["--dry-run"], []):
        report = lake.change(*update, *cluster.flags, *flags)
        assert (report["rows_updated"], report["data_files_written"]) == (4 * FILES + 1, local["data_files_written"])
    model.plain("UPDATE {t} SET k = k + 100 WHERE k < 5")
    model.record()
    model.verify()
    assert lake.rows(columns="rowid, part") == ids
    assert "TINYINT" in lake.refuses("update", "t", "--set", "k = (k * 9)::TINYINT", "--all", *cluster.flags)


def test_an_erasure_leaves_nothing_in_the_lake_or_with_the_servers(lake, cluster):
    lake.sql(CREATE, "ALTER TABLE t SET PARTITIONED BY (email)", insert(0, 20, 3), "ALTER TABLE t RESET PARTITIONED BY")
    lake.sql(insert(20, 60, 25, 26), insert(60, 62, 61), "DELETE FROM t WHERE id BETWEEN 26 AND 45")
    lake.sql(f"UPDATE t SET email = upper('{KEY}') WHERE id = 25")
    last = lake.snapshot()
    before, keys = views(lake, last), ("--keys", "-", "--on", "email", *cluster.flags, "--json")
    assert MARK in lake.refuses("erase", "t", "--where", "email::INT = 1 AND email LIKE 'z%'", *cluster.flags)
    lake.maintain("flush")
    assert "letter case" in lake.cull("erase", "t", *keys, stdin=f"email\n{KEY}".encode(), status=4).stderr
    receipt = lake.cull("erase", "t", *keys, "--ignore-case", stdin=f"email\n{KEY}\nnobody".encode()).report
    assert (receipt["complete"], receipt["rows_erased"], receipt["keys_unmatched"]) == (True, 5, 1)
    assert views(lake, last, feed=False).items() <= without_her(before).items()
    assert (traces(lake), in_folder(cluster.folder), cluster.count("jobs")) == ([], [], 0)
    assert erase(lake, "--where", WHERE, *cluster.flags)["rows_erased"] == 0


def test_an_encrypted_lake_stays_encrypted_and_no_server_keeps_a_key(unattached_lake, cluster):
    lake = unattached_lake
    lake.attach("ENCRYPTED")
    lake.sql(CREATE, insert(0, 50, 3), insert(50, 100, 60))
    lake.change("delete", "t", "--where", "id % 10 = 1", *cluster.flags)
    lake.change("update", "t", "--set", "id = -id", "--where", "id % 10 = 2", *cluster.flags)
    assert lake.change("compact", "t", *cluster.flags)["rows_purged"] == 20
    assert erase(lake, "--where", WHERE, *cluster.flags)["rows_erased"] == 2
    expected = sorted(-id if id % 10 == 2 else id for id in range(100) if id % 10 != 1 and id not in (3, 60))
    assert [id for (id,) in lake.sql("SELECT id FROM t ORDER BY id")] == expected
    assert {path.read_bytes()[-4:] for path in lake.files()} == {b"PARE"}
    kept = b"".join(path.read_bytes() for path in cluster.folder.rglob("*") if path.is_file())
    keys = [key for (key,) in lake.catalog("SELECT encryption_key FROM ducklake_data_file")]
    assert not [key for key in keys if key.encode() in kept or base64.b64decode(key) in kept]


@pytest.mark.parametrize("version", [2, 3])
def test_iceberg_takes_the_executors_copies(cluster, tmp_path, version):
    with sql_catalog(tmp_path, "sqlite") as catalog:
        table = Table(catalog, ("db", "t"), catalog.address)
        rows = f"SELECT range % {FILES} AS part, range // {FILES} AS k FROM range({50 * FILES})"
        where = "--create", "--data-path", tmp_path / "warehouse", "--partition-by", "part"
        table.change("append", "--from", table.parquet(rows), *where, "--catalog-option", f"format-version={version}")
        copying = "--mode", "copy-on-write", *cluster.flags
        assert table.change("delete", "--where", "k = 3", *copying)["files_rewritten"] == FILES
        assert table.change("update", "--set", "k = -k", "--where", "k = 4", *copying)["rows_updated"] == FILES
        table.change("delete", "--where", "k = 5")
        assert table.cull("erase", "--where", "k = 6", "--json", *cluster.flags).report["complete"]
        assert table.cull("compact", "--json", *cluster.flags).report["rows_purged"] == FILES
        table.assert_holds(f"SELECT part, if(k = 4, -4, k) AS k FROM ({rows}) WHERE k NOT IN (3, 5, 6)")
        assert table.cull("check", "--json").report["findings"] == []
        first = table.metadata["snapshots"][0]["snapshot-id"]
        assert table.pyiceberg.scan(snapshot_id=first).to_arrow().num_rows == 49 * FILES


def test_many_megabytes_of_keys_are_counted_exactly(lake, cluster):
    key = "repeat(md5(range::VARCHAR), 8)"
    lake.sql("CREATE TABLE t (part INTEGER, name VARCHAR)", "ALTER TABLE t SET PARTITIONED BY (part)")
    lake.sql(f"INSERT INTO t SELECT range % {FILES}, {key} FROM range(2000)")
    model = Model(lake)
    keys = lake.parquet(f"SELECT {key} AS name FROM range(1000, 81000)")
    assert lake.value(f"SELECT sum(strlen(name)) FROM '{keys}'") > 16 << 20
    report = lake.change("delete", "t", "--keys", keys, "--on", "name", "--where", "part <> 7", *cluster.flags)
    assert (report["rows_deleted"], report["keys_unmatched"]) == (950, 80_000 - 950)
    model.plain(f"DELETE FROM {{t}} WHERE name IN (FROM '{keys}') AND part <> 7")
    model.record()
    model.verify()


def test_duckdb_carries_on_and_undo_works(lake, cluster):
    create_files(lake, FILES, 50)
    model = Model(lake)
    model.delete("k = 1", *cluster.flags)
    model.both("DELETE FROM {t} WHERE k BETWEEN 20 AND 40")
    model.delete("k = 2", *cluster.flags)
    model.verify_feed()
    lake.change("undo", "t", "--snapshot", lake.snapshot())
    model.plain(f"INSERT INTO {{t}} SELECT range, 2 FROM range({FILES})")
    model.record()
    lake.maintain("orphans")
    model.verify()
    lake.maintain("rewrite", "expire", "cleanup")
    model.verify()


def test_what_commits_nothing_leaves_nothing(lake, cluster):
    create_files(lake, FILES, 50)
    before = lake.state(), set(Path(lake.data_path).rglob("*"))
    assert lake.change("delete", "t", "--where", "k = 7", "--dry-run", *cluster.flags)["rows_deleted"] == FILES
    assert lake.change("delete", "t", "--where", "k < part AND part < k", *cluster.flags)["files_scanned"] > 0
    for limit in (1, FILES - 1):
        stopped = lake.refuses("delete", "t", "--where", "k = 7", "--max-rows", limit, *cluster.flags, status=4)
        assert f"would delete {FILES} rows" in stopped
    assert (lake.state(), set(Path(lake.data_path).rglob("*"))) == before


@pytest.mark.parametrize("damage", ["missing", "truncated"])
def test_a_damaged_file_is_named(lake, cluster, damage):
    create_files(lake, FILES, 50)
    victim, _ = lake.live_files()[17]
    victim.unlink()
    if damage == "truncated":
        victim.write_bytes(b"PAR1")
    error = lake.cull("delete", "t", "--where", "k = 7", "--json", *cluster.flags, status=1).report["error"]
    assert error["kind"] == "corrupt"
    assert str(victim) in error["message"]
    assert not orphans(lake)


def test_functions_and_subqueries_travel(lake, cluster):
    create_files(lake, 2, 50)
    model = Model(lake)
    model.delete("abs(k) % 10 = 7 OR regexp_matches(k::VARCHAR, '^1.$')", *cluster.flags)
    where = "k NOT IN (SELECT k * 2 FROM {0}) AND k > (SELECT min(k) FROM {0}) + 20"
    assert lake.change("delete", "t", "--where", where.format("t"), *cluster.flags)["rows_deleted"] > 0
    model.plain("DELETE FROM {t} WHERE " + where.format("{t}"))
    model.record()
    model.verify()
    assert "TINYINT" in lake.refuses("delete", "t", "--where", "(k * 100)::TINYINT = 1", *cluster.flags)


def test_executors_that_see_other_storage_say_so(lake, cluster, monkeypatch):
    create_files(lake, 2, 50)
    monkeypatch.chdir(lake.folder)
    assert "same storage" in lake.refuses(
        "delete", "t", "--where", "k = 7", "--override-data-path=data", *cluster.flags
    )


def test_a_cluster_that_cannot_work_is_reported_at_once(lake):
    create_files(lake, 2, 50)
    with ballista([]) as empty:
        assert "has no executor" in lake.refuses("delete", "t", "--where", "k = 7", *empty.flags)
        empty.scheduler.kill()
        empty.scheduler.wait()
        assert "cannot reach the scheduler" in lake.refuses("delete", "t", "--where", "k = 7", *empty.flags)
        settled = lakecull("delete", lake.attach_string, "t", "--where", "part = 0", "--json", *empty.flags)
        assert settled.report["files_dropped_unread"] == 1


def test_the_deepest_predicate_travels(lake, cluster):
    create_files(lake, 2, 50)
    where = "k = 0"
    for level in range(1, 63):
        where = f"(part >= k OR {where}) AND k <> {level + 10}"
    assert Model(lake).delete(where, *cluster.flags)["rows_deleted"] == 3


def test_an_executor_removes_only_its_own_folder():
    with ballista([{}]) as running:
        work = running.folder / "executor-1"
        (work / "precious").mkdir()
        running.executors[0].terminate()
        assert running.executors[0].wait() == 0
        assert sorted(path.name for path in work.iterdir()) == ["precious", "server.log"]
