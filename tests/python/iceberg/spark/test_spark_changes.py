"""Spark reads each kind of commit that an update, a merge and a dedupe make, and then changes the same rows itself."""

import pytest

from iceberg.spark.test_spark import ROWS, SparkTable, maintain
from iceberg.table import POSITIONS

MODES = ["merge-on-read", "copy-on-write"]


def create(spark, catalog, version, mode):
    t = SparkTable(spark, catalog)
    t.create("id BIGINT, p INT", version, "p", **{f"write.{kind}.mode": mode for kind in ("delete", "update", "merge")})
    t.sql(f"INSERT INTO $t {ROWS.format(0, 20)}")
    return t


def pairs(t):
    return sorted((row.id, row.p) for row in t.sql("SELECT id, p FROM $t"))


@pytest.mark.parametrize(
    ("version", "mode"), [(1, MODES[1]), *((version, mode) for version in (2, 3) for mode in MODES)]
)
def test_each_kind_of_commit(spark, shared_catalog, version, mode):
    t = create(spark, shared_catalog, version, mode)
    expected = {id: id // 10 for id in range(20)}

    def check(operation):
        assert t.table.snapshot["summary"]["operation"] == operation
        assert pairs(t) == sorted(expected.items())

    def merge(values):
        feed = t.table.parquet(f"FROM (VALUES {values}) v(id, p)")
        t.table.change("merge", "--from", feed, "--on", "id", "--delete-when", "p < 0")

    t.table.change("update", "--set", "p = p + 5", "--where", "id IN (1, 11)")
    expected |= {1: 5, 11: 6}
    check("overwrite")
    merge("(30, 3)")
    expected[30] = 3
    check("append")
    merge("(1, 7), (2, -1), (31, 3)")
    expected |= {1: 7, 31: 3}
    del expected[2]
    check("overwrite")
    removal = "delete" if mode == "merge-on-read" else "overwrite"
    merge("(3, -1)")
    del expected[3]
    check(removal)
    t.sql("INSERT INTO $t VALUES (4, 8)")
    t.table.change("dedupe", "--on", "id")
    expected[4] = 8
    check(removal)
    assert bool(t.table.live(POSITIONS)) == (mode == "merge-on-read")

    t.sql("UPDATE $t SET p = 9 WHERE id IN (1, 5)")
    maintain(t)
    assert pairs(t) == sorted((expected | {1: 9, 5: 9}).items())


@pytest.mark.parametrize("mode", MODES)
def test_lineage_as_spark_reads_it(spark, shared_catalog, mode):
    t = create(spark, shared_catalog, 3, mode)

    def lineage():
        return {
            id: (row_id, changed)
            for id, row_id, changed in t.sql("SELECT id, _row_id, _last_updated_sequence_number FROM $t")
        }

    before = lineage()
    t.table.change("update", "--set", "p = 5", "--where", "id = 1")
    t.table.change("merge", "--from", t.table.parquet("FROM (VALUES (2, 5), (50, 5)) v(id, p)"), "--on", "id")
    after = lineage()
    assert len({row_id for row_id, _ in after.values()} - {None}) == 21
    assert after == before | {1: (before[1][0], 2), 2: (before[2][0], 3), 50: (after[50][0], 3)}


def test_spark_audits_and_publishes_a_branch(spark, shared_catalog):
    t = create(spark, shared_catalog, 2, MODES[0])
    t.table.cull("delete", "--where", "id % 2 = 0", "--branch", "audit")
    assert (len(pairs(t)), len(t.sql("SELECT id FROM $t VERSION AS OF 'audit'"))) == (20, 10)
    t.sql("CALL system.fast_forward('$t', 'main', 'audit')")
    t.sql("ALTER TABLE $t DROP BRANCH audit")
    assert pairs(t) == [(id, id // 10) for id in range(1, 20, 2)]
