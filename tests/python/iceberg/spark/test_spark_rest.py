"""lakecull as a client of Java's own REST handlers. Spark reads what they commit."""

import pytest

from harness import lakecull
from iceberg.spark.test_spark import ROWS, SparkTable, maintain


@pytest.fixture
def t(spark, shared_catalog, java_rest):
    t = SparkTable(spark, shared_catalog)
    t.table.address = java_rest.address
    return t


def fill(t, version):
    t.create("id BIGINT, p INT", version, "p")
    t.sql(f"INSERT INTO $t {ROWS.format(0, 30)}")


@pytest.mark.parametrize("version", [1, 2, 3])
def test_every_kind_of_commit(t, java_rest, version):
    fill(t, version)
    t.delete("id < 12")
    t.table.change("update", "--set", "id = 100", "--where", "id = 12")
    t.table.change("merge", "--from", t.table.parquet("FROM (VALUES (13, 7), (101, 7)) v(id, p)"), "--on", "id")
    t.table.change("undo", "--snapshot", t.table.change("delete", "--where", "id = 20")["snapshot"])
    t.table.change("compact")
    assert t.table.cull("expire", "--older-than", "0s", "--json").report["snapshots_kept"] == 1
    assert t.table.cull("cleanup", "--older-than", "0s", "--json").report["files_removed"] > 0
    assert (t.ids(), t.ids("p = 7")) == ([*range(13, 30), 100, 101], [13, 101])
    maintain(t)
    assert (len(t.ids()), java_rest.refused) == (19, [])


@pytest.mark.parametrize("history", ["rewrite", "expire"])
def test_an_erasure(t, version, history):
    fill(t, version)
    t.sql("DELETE FROM $t WHERE id = 1")
    assert t.table.cull("erase", "--where", "id = 2", "--history", history, "--json").report["complete"]
    assert t.ids() == [0, *range(3, 30)]
    for snapshot in t.table.metadata["snapshots"]:
        assert t.sql(f"SELECT id FROM $t VERSION AS OF {snapshot['snapshot-id']} WHERE id = 2") == []


def test_a_new_table_in_a_nested_namespace(t, version):
    rows, name = t.table.parquet("SELECT i AS id FROM range(30) t(i)"), f"new{version}"
    create = ["--create", "--partition-by", "bucket(4, id)", "--catalog-option", f"format-version={version}"]
    lakecull("append", t.table.address, f"a.b.{name}", "--from", rows, *create)
    lakecull("delete", t.table.address, name, "--where", "id > 0")
    assert [row.id for row in t.sql(f"SELECT id FROM a.b.{name}")] == [0]
    assert f"did you mean a.b.{name}?" in lakecull("scan", t.table.address, f"a.b.{name}x", status=1).stderr


@pytest.mark.parametrize(("target", "status", "added"), [("$t", 409, [90]), ("$t.branch_audit", 400, [])])
def test_a_lost_race_is_committed_on_the_new_head(t, java_rest, version, target, status, added):
    fill(t, version)
    t.sql("ALTER TABLE $t CREATE BRANCH audit")
    java_rest.rivals.append(lambda: t.sql(f"INSERT INTO {target} VALUES (90, 9)"))
    t.table.change("delete", "--where", "id < 15", "--retries", 0)
    assert (t.ids(), java_rest.refused) == ([*range(15, 30), *added], [status])
