"""Spark with Iceberg's Java library is the reference: it writes what we delete from, and reads what we commit.

Expected rows come from Spark's SELECT before the delete, never from its DELETE.
"""

import itertools
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from py4j.protocol import Py4JJavaError

from iceberg.catalog import NAME
from iceberg.handmade import add_equality
from iceberg.table import DATA, EQUALITY, POSITIONS, arrow, rows_of

NUMBERS = itertools.count()
ROWS = "SELECT id, CAST(id DIV 10 AS INT) AS p FROM range({}, {})"
LINEAGE = "*, _row_id, _last_updated_sequence_number"


class SparkTable:
    def __init__(self, spark, catalog):
        self.spark, self.table = spark, catalog.table(f"t{next(NUMBERS)}")
        self.name = ".".join(self.table.identifier)

    def sql(self, *statements):
        return [self.spark.sql(statement.replace("$t", self.name)).collect() for statement in statements][-1]

    def create(self, columns, version, partitioned_by="", **properties):
        properties = {"format-version": version, "write.delete.mode": "merge-on-read", **properties}
        listed = ", ".join(f"'{key}' = '{value}'" for key, value in properties.items())
        partitioning = f"PARTITIONED BY ({partitioned_by})" if partitioned_by else ""
        self.sql(f"CREATE TABLE $t ({columns}) USING iceberg {partitioning} TBLPROPERTIES ({listed})")

    def upgrade(self, version):
        self.sql(f"ALTER TABLE $t SET TBLPROPERTIES ('format-version' = '{version}')")

    def rows(self, where="true", columns="*"):
        return Counter(map(repr, self.sql(f"SELECT {columns} FROM $t WHERE {where}")))

    def ids(self, where="true"):
        return sorted(row.id for row in self.sql(f"SELECT id FROM $t WHERE {where}"))

    def delete(self, where, spark_where=None, columns="*"):
        """Spark judges the condition as a column, so that its own pruning has no say in what is expected."""
        judged = self.sql(f"SELECT ({spark_where or where}) AS doomed, struct({columns}) AS row FROM $t")
        kept = Counter(repr(one.row) for one in judged if not one.doomed)
        report = self.table.change("delete", "--where", where)
        assert report["rows_deleted"] == len(judged) - kept.total()
        assert self.rows(columns=columns) == kept
        assert int(self.table.cull("scan", "--count").text) == kept.total()
        return report["files_dropped"], report["delete_files_written"]

    def java(self):
        jvm = self.spark._jvm
        return jvm.org.apache.iceberg.spark.Spark3Util.loadIcebergTable(self.spark._jsparkSession, self.name)


@pytest.fixture
def t(spark, shared_catalog):
    return SparkTable(spark, shared_catalog)


def test_drops_and_masks_among_sparks_own_deletes_and_then_its_maintenance(t, version):
    t.create("id BIGINT, p INT", version, "p")
    t.sql(f"INSERT INTO $t {ROWS.format(0, 50)}", "DELETE FROM $t WHERE id IN (1, 11, 21)")
    columns = LINEAGE if version == 3 else "*"
    assert t.delete("p = 0 OR id IN (11, 12, 32)", columns=columns) == (1, 2)
    assert t.delete("id > 19 AND id < 30 AND id <> 21", columns=columns) == (1, 0)
    assert sorted(file["record_count"] for file in t.table.live(POSITIONS)) == [1, 2]

    t.sql("DELETE FROM $t WHERE id = 13", "UPDATE $t SET id = 100 WHERE id = 33")
    expected = [10, *range(14, 20), 30, 31, *range(34, 50), 100]
    assert t.ids() == expected
    maintain(t)
    assert t.ids() == expected
    t.delete("id IN (14, 100)", columns=columns)


def test_a_shared_position_file_stays_and_a_vector_absorbs_it(t, version):
    t.create("id BIGINT, p INT", 2, **{"write.delete.granularity": "partition"})
    t.sql(*(f"INSERT INTO $t {ROWS.format(first, first + 10)}" for first in (0, 10, 20)))
    t.sql("DELETE FROM $t WHERE id IN (1, 11, 21)")
    [shared] = t.table.live(POSITIONS)
    t.upgrade(version)
    assert t.delete("p = 0") == (1, 0)
    assert t.delete("id IN (11, 12)") == (0, 1)
    assert shared["file_path"] in [file["file_path"] for file in t.table.live(POSITIONS)]
    assert t.ids("id % 10 < 3") == [10, 20, 22]


def test_equality_deletes_that_java_wrote(t, version):
    t.create("id INT, p INT", version)
    t.sql(f"INSERT INTO $t {ROWS.format(0, 10)}")
    java, iceberg = t.java(), t.spark._jvm.org.apache.iceberg
    key_ids = t.spark.sparkContext._gateway.new_array(t.spark._jvm.int, 1)
    key_ids[0] = 1
    keys = java.schema().select(["id"])
    factory = iceberg.data.GenericAppenderFactory(java.schema(), java.spec(), key_ids, keys, None)
    output = iceberg.io.OutputFileFactory.builderFor(java, 1, 1).build().newOutputFile()
    writer = factory.newEqDeleteWriter(output, iceberg.FileFormat.PARQUET, None)
    for id in range(5):
        record = iceberg.data.GenericRecord.create(keys)
        record.set(0, id)
        writer.write(record)
    writer.close()
    java.newRowDelta().addDeletes(writer.toDeleteFile()).commit()
    assert t.delete("id >= 5") == (0, 1)
    assert (len(t.table.live(DATA)), len(t.table.live(EQUALITY))) == (1, 1)


def test_equality_deletes_reach_their_own_partition_or_all(t, shared_catalog):
    rows = "SELECT nullif(i % 5, 0) AS k, i // 5 AS p FROM range(15) t(i)"
    shared_catalog.create([rows], partition_by=["p"], name=t.table.identifier[1])
    add_equality(t.table, "SELECT 1::BIGINT AS k", {"p": 0})
    add_equality(t.table, "SELECT NULL::BIGINT AS k")
    assert t.rows().total() == 11
    t.delete("k IS NULL OR k < 3")


def test_nulls_and_nans_stay(t, version):
    t.create("x INT, f DOUBLE", version)
    values = ["(NULL, NULL)", "(1, 1.0), (NULL, double('nan'))", "(5, double('nan'))", "(2, -0.0D)"]
    t.sql(*(f"INSERT INTO $t VALUES {some}" for some in values))
    t.delete("f < 5")
    t.delete("x <> 5")
    assert t.rows().total() == 3


def test_evolved_specs_and_types_and_a_name_that_avro_forbids(t, version):
    t.create("id INT, `a b` STRING, d DECIMAL(5, 2), ts TIMESTAMP", version, "`a b`, truncate(100, d)")
    insert = (
        "INSERT INTO $t SELECT id, 'k' || id % 2, id / 4 - 1, timestamp_seconds(id * 20000 - 90000) FROM range({}, {})"
    )
    t.sql(
        insert.format(0, 16),
        "ALTER TABLE $t ALTER COLUMN id TYPE BIGINT",
        "ALTER TABLE $t ALTER COLUMN d TYPE DECIMAL(20, 2)",
        "ALTER TABLE $t DROP PARTITION FIELD truncate(100, d)",
        "ALTER TABLE $t ADD PARTITION FIELD days(ts)",
        insert.format(16, 32),
    )
    assert t.delete("id IN (0, 19)") == (0, 2)
    assert t.delete("\"a b\" = 'k1' AND d < 1", "`a b` = 'k1' AND d < 1") == (2, 0)
    assert t.ids("`a b` = 'k0' AND d < 0") == [2]


def test_a_uuid_partition(t, version, shared_catalog):
    low, high = "10000000-0000-0000-0000-000000000000", "90000000-0000-0000-0000-000000000000"
    t.create("id BIGINT", version)
    t.java().updateSchema().addColumn("u", t.spark._jvm.org.apache.iceberg.types.Types.UUIDType.get()).commit()
    t.java().updateSpec().addField("u").commit()
    t.sql(f"INSERT INTO $t VALUES (1, '{low}'), (2, '{low}'), (3, '{high}'), (4, '{high}')")
    rows = shared_catalog.folder / "uuids.csv"
    rows.write_text(f"id,u\n5,{low}\n6,{high}\n")
    t.table.change("append", "--from", rows)
    assert t.delete("id IN (1, 3)", columns="id") == (0, 2)
    assert t.delete(f"u = '{high}'", "id IN (4, 6)", columns="id") == (2, 0)
    assert t.ids() == [2, 5]


def test_spark_reads_and_prunes_a_table_that_we_created_and_overwrote(t, version):
    rows = """
        SELECT i AS id, TIMESTAMPTZ '1969-12-30 00:00:00+00' + i * INTERVAL 6 HOUR AS ts, repeat('é', 20) || i AS s,
            (i - 5.5)::DECIMAL(12, 1) AS d, {{'a': i, 'l': [i]}} AS st, MAP {{'k': i}} AS m FROM range({}, {}) t(i)
    """
    t.table.env = {"LAKECULL_ICEBERG_FORMAT_VERSION": str(version)}
    where = ["--data-path", t.table.catalog.folder / "warehouse", "--partition-by", "day(ts), bucket(2, id)"]
    t.table.change("append", "--from", t.table.parquet(rows.format(0, 16)), "--create", *where)
    t.table.change("overwrite", "--from", t.table.parquet(rows.format(14, 18)), "--where", "id >= 13")
    assert t.ids() == [*range(13), *range(14, 18)]
    assert t.ids("ts < TIMESTAMP '1969-12-31'") == [0, 1, 2, 3]
    assert [t.ids(where) for where in ("id = 7", f"s = '{'é' * 20}7'", "d = 1.5", "st.a = 7", "m['k'] = 7")] == [
        [7]
    ] * 5
    if version == 3:
        assert len(t.rows(columns="_row_id")) == 17
    t.sql("DELETE FROM $t WHERE id < 3")
    assert rows_of(t.table.read("lakecull")) == rows_of(arrow(rows.format(3, 18)), "id <> 13")


@pytest.mark.parametrize("where", ["id = 1", "p = 0"], ids=["mask", "drop"])
def test_a_compaction_that_began_before_our_delete_cannot_commit(t, version, where):
    t.create("id BIGINT, p INT", version, "p")
    t.sql(f"INSERT INTO $t {ROWS.format(0, 20)}")
    java = t.java()
    start = java.currentSnapshot()
    files = java.newScan().planFiles().iterator()
    old = next(file for file in (task.file() for task in files) if "p=0" in file.location())
    copy = t.spark._jvm.org.apache.iceberg.DataFiles.builder(java.spec()).copy(old).withPath(old.location() + "2")
    rewrite = java.newRewrite().validateFromSnapshot(start.snapshotId()).deleteFile(old).addFile(copy.build())
    t.delete(where)
    with pytest.raises(Py4JJavaError, match="ValidationException"):
        rewrite.commit()


def test_orc_files_are_dropped_and_never_read(t, version):
    t.create("id BIGINT, p INT", version, "p", **{"write.format.default": "orc"})
    t.sql(f"INSERT INTO $t {ROWS.format(0, 20)}")
    assert "ORC" in t.table.refuses("delete", "--where", "id = 1")
    assert t.table.change("delete", "--where", "p = 1")["files_dropped"] == 1
    assert t.ids() == list(range(10))


def maintain(t):
    t.sql(
        f"CALL {NAME}.system.rewrite_manifests('$t')",
        f"CALL {NAME}.system.rewrite_data_files(table => '$t', options => map('rewrite-all', 'true'))",
        f"CALL {NAME}.system.expire_snapshots('$t', TIMESTAMP '2999-01-01')",
    )


def expire_incrementally(t):
    """Java's own expiry, which removes the file of each DELETED entry. Spark's procedure compares whole snapshots."""
    t.java().expireSnapshots().expireOlderThan(2**62).commit()


@pytest.mark.parametrize("version", [1, 2, 3])
def test_copy_on_write_keeps_the_changelog_and_row_lineage(t, version):
    t.create("id BIGINT, p INT", version, "p")
    t.sql("ALTER TABLE $t UNSET TBLPROPERTIES ('write.delete.mode')", f"INSERT INTO $t {ROWS.format(0, 30)}")
    t.sql("UPDATE $t SET id = 100 WHERE id = 13")
    start, columns = t.table.snapshot["snapshot-id"], LINEAGE if version == 3 else "*"
    t.delete("id IN (1, 12) OR p = 2", columns=columns)
    t.delete("id = 2", columns=columns)
    options = f"changelog_view => 'changes', options => map('start-snapshot-id', '{start}')"
    t.sql(f"CALL {NAME}.system.create_changelog_view(table => '$t', {options})")
    changes = sorted(map(tuple, t.sql("SELECT id, _change_type FROM changes")))
    assert changes == [(id, "DELETE") for id in (1, 2, 12, *range(20, 30))]
    before = t.rows(columns=columns)
    maintain(t)
    assert t.rows(columns=columns) == before
    t.delete("id = 3", columns=columns)


def test_copy_on_write_applies_sparks_deletes_and_gives_ids_after_an_upgrade(t):
    t.create("id BIGINT, p INT", 2, "p")
    t.sql(f"INSERT INTO $t {ROWS.format(0, 30)}", "DELETE FROM $t WHERE id IN (1, 11, 21)")
    t.sql("ALTER TABLE $t SET TBLPROPERTIES ('write.delete.mode' = 'copy-on-write')")
    t.upgrade(3)
    t.delete("id = 2")
    assert len(t.rows("_row_id IS NOT NULL", "_row_id")) == 26
    t.delete("id IN (3, 12)", columns=LINEAGE)
    assert len(t.table.live(POSITIONS)) == 1


def test_a_spark_delete_that_began_before_our_copy_cannot_commit(t, version):
    t.create("id BIGINT, p INT", version, **{"write.delete.mode": "copy-on-write"})
    t.sql(f"INSERT INTO $t {ROWS.format(0, 10)}")
    java, everything = t.java(), t.spark._jvm.org.apache.iceberg.expressions.Expressions.alwaysTrue()
    delta = java.newRowDelta().validateFromSnapshot(java.currentSnapshot().snapshotId())
    delta.conflictDetectionFilter(everything).validateNoConflictingDataFiles()
    t.delete("id = 1")
    with pytest.raises(Py4JJavaError, match="conflicting files"):
        delta.commit()


@pytest.mark.parametrize("mode", ["merge-on-read", "copy-on-write"])
def test_an_undo_outlives_the_expiry_of_the_delete(t, version, mode):
    t.create("id BIGINT, p INT", version, "p", **{"write.delete.mode": mode})
    t.sql(f"INSERT INTO $t {ROWS.format(0, 30)}")
    columns = "*, _row_id" if version == 3 else "*"
    before, values = t.rows(columns=columns), t.rows()
    t.delete("p = 0 OR id = 12")
    t.table.change("undo", "--snapshot", t.table.snapshot["snapshot-id"])
    expire_incrementally(t)
    assert t.rows(columns=columns) == before
    # Spark's rewrite_manifests gives new ids to the rows of files that store none.
    maintain(t)
    assert t.rows() == values


def test_expiry_keeps_a_puffin_file_while_one_of_its_vectors_is_live(t):
    t.create("id BIGINT, p INT", 3, "p")
    t.sql(f"INSERT INTO $t {ROWS.format(0, 30)}", "DELETE FROM $t WHERE id IN (1, 11, 21)")
    [shared] = {file["file_path"] for file in t.table.live(POSITIONS)}
    t.delete("id = 2 OR p = 1")
    t.sql("INSERT INTO $t VALUES (30, 3)")
    expire_incrementally(t)
    assert t.ids("id % 10 < 3") == [0, 20, 22, 30]
    t.delete("id = 22")
    t.sql("INSERT INTO $t VALUES (31, 3)")
    expire_incrementally(t)
    assert not Path(shared.removeprefix("file:")).exists()


def test_files_that_spark_registered_from_hive_folders(t, shared_catalog):
    folder = shared_catalog.folder / "hive"
    for p in "ab":
        (folder / f"p={p}").mkdir(parents=True)
        rows = pa.table({"id": range(4), "s": ["a", "a", "b", "x" * 5000]})
        pq.write_table(rows, folder / f"p={p}/rows.parquet", row_group_size=2)
    t.create("id BIGINT, s STRING, p STRING", 2, "p", **{"write.delete.mode": "copy-on-write"})
    t.sql(f"CALL {NAME}.system.add_files('$t', '`parquet`.`{folder}`')")
    assert t.table.change("delete", "--where", "p = 'a'", "--dry-run")["files_scanned"] == 0
    assert t.table.change("delete", "--where", "s = 'b'", "--dry-run")["rows_deleted"] == 2
    t.delete("s = 'a'")


def test_version_1_drops_and_then_an_upgrade(t, version):
    t.create("id BIGINT, p INT", 1, "p")
    t.sql(f"INSERT INTO $t {ROWS.format(0, 30)}")
    assert t.delete("p = 0") == (1, 0)
    t.upgrade(version)
    assert t.delete("id < 25") == (1, 1)
    if version == 3:
        assert len(t.rows(columns="_row_id")) == 5


def reclaim(t):
    t.table.cull("expire", "--older-than", "0s")
    t.table.cull("cleanup", "--older-than", "0s")


def orphans(t):
    """What Spark would remove at any age. Only its Java interface takes a grace of less than a day."""
    actions = t.spark._jvm.org.apache.iceberg.spark.actions.SparkActions.get()
    removed = actions.deleteOrphanFiles(t.java()).olderThan(2**62).execute().orphanFileLocations()
    return list(t.spark._jvm.org.apache.iceberg.relocated.com.google.common.collect.Lists.newArrayList(removed))


@pytest.mark.parametrize("version", [1, 2, 3])
def test_spark_reads_travels_writes_and_maintains_after_our_maintenance(t, version):
    mode = "merge-on-read" if version > 1 else "copy-on-write"
    settings = {"write.delete.granularity": "partition", "commit.manifest.min-count-to-merge": "2"}
    t.create("id BIGINT, p INT", version, "p", **{"write.delete.mode": mode}, **settings)
    t.sql(*(f"INSERT INTO $t {ROWS.format(n, n + 5)}" for n in range(0, 30, 5)), "ALTER TABLE $t CREATE TAG v1")
    t.sql("DELETE FROM $t WHERE id IN (1, 6, 11)", f"CALL {NAME}.system.compute_table_stats('$t')")
    columns = LINEAGE if version == 3 else "*"
    t.delete("id IN (2, 21)", columns=columns)
    past, before, values = t.table.snapshot["snapshot-id"], t.rows(columns=columns), t.rows()

    t.table.change("compact")
    assert (t.rows(columns=columns), len(t.table.live(DATA)), t.table.live(POSITIONS)) == (before, 3, [])
    assert Counter(map(repr, t.sql(f"SELECT * FROM $t VERSION AS OF {past}"))) == values
    reclaim(t)
    assert t.rows(columns=columns) == before
    assert (len(t.sql("SELECT * FROM $t.snapshots")), len(t.sql("SELECT * FROM $t VERSION AS OF 'v1'"))) == (2, 30)
    assert orphans(t) == []

    t.sql("DELETE FROM $t WHERE id = 3", "INSERT INTO $t VALUES (30, 3)", "ALTER TABLE $t DROP TAG v1")
    expire_incrementally(t)
    maintain(t)
    assert t.ids() == [id for id in range(31) if id not in (1, 2, 3, 6, 11, 21)]


def test_javas_expiry_after_our_compaction_removes_only_the_sources(t, version):
    t.create("id BIGINT, p INT", version, "p")
    t.sql(f"INSERT INTO $t {ROWS.format(0, 30)}", "DELETE FROM $t WHERE id IN (1, 11, 21)")
    t.table.change("compact", "--where", "p = 0")
    t.sql("INSERT INTO $t VALUES (30, 3)")
    expire_incrementally(t)
    assert t.ids() == [id for id in range(31) if id not in (1, 11, 21)]


def test_a_compaction_of_an_upgraded_table_applies_equality_deletes_once(t, version):
    t.create("id BIGINT, p INT", 2)
    t.sql(f"INSERT INTO $t {ROWS.format(0, 10)}")
    add_equality(t.table, "SELECT 4::BIGINT AS id")
    t.sql("INSERT INTO $t VALUES (4, 9)")
    t.upgrade(version)
    before = t.rows()
    t.table.change("compact")
    assert (t.rows(), t.table.live(EQUALITY)) == (before, [])
    add_equality(t.table, "SELECT 5::BIGINT AS id")
    assert t.ids() == [0, 1, 2, 3, 4, 6, 7, 8, 9]


def test_our_files_are_in_the_order_that_spark_asked_for(t):
    t.create("id BIGINT, d DOUBLE, s STRING", 2)
    t.sql("ALTER TABLE $t WRITE ORDERED BY d DESC NULLS FIRST, s ASC NULLS LAST")
    rows = """SELECT row_number() OVER () AS id, d::DOUBLE AS d, s
        FROM unnest(['1', 'nan', NULL, '-inf', '2']) a(d), unnest(['😀', NULL, 'a', 'ｚ', 'B']) b(s)"""
    t.table.change("append", "--from", t.table.parquet(rows))
    expected = t.sql("SELECT id FROM $t ORDER BY d DESC NULLS FIRST, s ASC NULLS LAST")
    assert [row.id for row in t.sql("SELECT id, _pos FROM $t ORDER BY _pos")] == [row.id for row in expected]
    assert [row.sort_order_id for row in t.sql("SELECT sort_order_id FROM $t.files")] == [1]


def test_a_staged_write_outlasts_expiry_and_cleanup(t):
    t.create("id BIGINT, p INT", 2, "p", **{"write.wap.enabled": "true"})
    t.sql(f"INSERT INTO $t {ROWS.format(0, 10)}")
    t.sql("SET spark.wap.id = audit", f"INSERT INTO $t {ROWS.format(10, 20)}", "RESET spark.wap.id")
    t.table.cull("expire")
    t.table.cull("cleanup", "--older-than", "0s")
    t.sql(f"CALL {NAME}.system.publish_changes('$t', 'audit')")
    assert t.ids() == list(range(20))
