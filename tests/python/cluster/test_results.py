"""A delete on a cluster gives what a plain table and a local delete give. The files are on a shared disk."""

import json
from pathlib import Path

import pytest

from harness import Model, lakecull
from iceberg.catalog import sql_catalog
from iceberg.table import Table
from races.staging import create_files, orphans
from servers import ballista

CASES = json.loads((Path(__file__).parents[1] / "interop/delete_cases.json").read_text(encoding="utf-8"))
SAME_EVERYWHERE = ["rows_deleted", "files_scanned", "files_skipped", "files_dropped", "delete_files_written"]


@pytest.fixture(scope="module")
def cluster():
    with ballista([{}, {}]) as running:
        yield running


def counts(report):
    return {key: report[key] for key in SAME_EVERYWHERE}


@pytest.mark.parametrize("case", [c for c in CASES if c["needs"] == "simple"], ids=lambda case: case["name"])
def test_every_kind_of_table_travels(lake, cluster, case):
    lake.sql(*(statement.replace("{dir}", str(lake.folder)) for statement in case["setup"]))
    model = Model(lake)
    local = lake.change("delete", "t", f"--where={case['where']}", "--dry-run")
    assert counts(model.delete(case["where"], *cluster.flags)) == counts(local)
    model.verify()


@pytest.mark.parametrize("version", [2, 3])
def test_iceberg_takes_the_executors_files(cluster, tmp_path, version):
    with sql_catalog(tmp_path, "sqlite") as catalog:
        table = Table(catalog, ("db", "t"), catalog.address)
        rows = "SELECT range % 40 AS part, range // 40 AS k FROM range(2000)"
        where = "--create", "--data-path", tmp_path / "warehouse", "--partition-by", "part"
        table.change("append", "--from", table.parquet(rows), *where, "--catalog-option", f"format-version={version}")
        assert table.change("delete", "--where", "k IN (3, 4)", *cluster.flags)["rows_deleted"] == 80
        assert table.change("delete", "--where", "k IN (4, 5) OR part = 0", *cluster.flags)["rows_deleted"] == 39 + 48
        table.assert_holds(f"FROM ({rows}) WHERE k NOT IN (3, 4, 5) AND part <> 0")
        assert table.cull("check", "--json").report["findings"] == []


def test_keys_that_no_message_could_hold_are_counted_exactly(lake, cluster):
    key = "repeat(md5(range::VARCHAR), 8)"
    lake.sql("CREATE TABLE t (part INTEGER, name VARCHAR)", "ALTER TABLE t SET PARTITIONED BY (part)")
    lake.sql(f"INSERT INTO t SELECT range % 40, {key} FROM range(2000)")
    model = Model(lake)
    keys = lake.parquet(f"SELECT {key} AS name FROM range(1000, 81000)")
    assert lake.value(f"SELECT sum(strlen(name)) FROM '{keys}'") > 16 << 20
    report = lake.change("delete", "t", "--keys", keys, "--on", "name", "--where", "part <> 7", *cluster.flags)
    assert (report["rows_deleted"], report["keys_unmatched"]) == (975, 80_000 - 975)
    model.plain(f"DELETE FROM {{t}} WHERE name IN (FROM '{keys}') AND part <> 7")
    model.record()
    model.verify()


def test_duckdb_carries_on_and_undo_works(lake, cluster):
    create_files(lake, 40, 50)
    model = Model(lake)
    model.delete("k = 1", *cluster.flags)
    model.both("DELETE FROM {t} WHERE k BETWEEN 20 AND 40")
    model.delete("k = 2", *cluster.flags)
    model.verify_feed()
    lake.change("undo", "t", "--snapshot", lake.snapshot())
    model.plain("INSERT INTO {t} SELECT range, 2 FROM range(40)")
    model.record()
    lake.maintain("orphans")
    model.verify()
    lake.maintain("rewrite", "expire", "cleanup")
    model.verify()
    assert not [path for path in lake.files() if path.parent.name.startswith("deletes-")]


def test_what_commits_nothing_leaves_nothing(lake, cluster):
    create_files(lake, 40, 50)
    before = lake.state(), set(Path(lake.data_path).rglob("*"))
    assert lake.change("delete", "t", "--where", "k = 7", "--dry-run", *cluster.flags)["rows_deleted"] == 40
    assert lake.change("delete", "t", "--where", "k < part AND part < k", *cluster.flags)["files_scanned"] > 0
    for limit in (1, 39):
        stopped = lake.refuses("delete", "t", "--where", "k = 7", "--max-rows", limit, *cluster.flags, status=4)
        assert "would delete 40 rows" in stopped
    assert (lake.state(), set(Path(lake.data_path).rglob("*"))) == before


@pytest.mark.parametrize("damage", ["missing", "truncated"])
def test_a_damaged_file_is_named(lake, cluster, damage):
    create_files(lake, 40, 50)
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
