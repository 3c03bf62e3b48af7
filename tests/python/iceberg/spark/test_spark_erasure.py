"""`erase` on tables that Spark wrote, beside its open transactions, and through Java's own REST handlers."""

import json
from collections import Counter

import pytest
from py4j.protocol import Py4JJavaError
from pyiceberg.exceptions import CommitFailedException

from harness.traces import KEY, MARK, SECRET
from iceberg.catalog import NAME
from iceberg.erasure import erase, traces
from iceberg.rest import rest_server
from iceberg.spark.test_spark import LINEAGE, SparkTable, maintain

COLUMNS = "id BIGINT, p INT, email STRING, note STRING"
MASKING = {"write.update.mode": "merge-on-read", "write.summary.partition-limit": 9}


@pytest.fixture
def t(spark, shared_catalog):
    return SparkTable(spark, shared_catalog)


def insert(start, stop, *hers):
    her = f"id IN ({', '.join(map(str, hers or [-1]))})"
    values = f"if({her}, '{KEY}', 'u' || id), if({her}, '{SECRET}', 'n' || id)"
    return f"INSERT INTO $t SELECT id, CAST(id DIV 10 AS INT), {values} FROM range({start}, {stop}, 1, 1)"


def views(t):
    """Spark's rows at each snapshot, reference and logged time, with their lineage on version 3."""
    metadata = t.table.metadata
    columns = LINEAGE if metadata["format-version"] == 3 else "*"
    points = [f"VERSION AS OF {snapshot['snapshot-id']}" for snapshot in metadata["snapshots"]]
    points += [f"VERSION AS OF '{name}'" for name in metadata["refs"]]
    points += [f"TIMESTAMP AS OF timestamp_millis({entry['timestamp-ms']})" for entry in metadata["snapshot-log"]]
    return {point: Counter(map(repr, t.sql(f"SELECT {columns} FROM $t {point}"))) for point in points}


def assert_as_before_without_her(t, before):
    now = views(t)
    kept = {point: Counter(row for row in rows.elements() if MARK not in row) for point, rows in before.items()}
    assert {point: now.get(point) for point in before} == kept
    assert traces(t.table) == []


def with_a_past(t, version):
    t.create(COLUMNS, version, "p", **MASKING)
    t.sql(insert(0, 30, 5, 25), "ALTER TABLE $t CREATE TAG v1", "ALTER TABLE $t CREATE BRANCH side")
    t.sql("DELETE FROM $t WHERE id IN (3, 5, 7, 13)", "UPDATE $t SET note = note || '!' WHERE id IN (24, 25)")
    t.sql("ALTER TABLE $t ADD PARTITION FIELD email", insert(30, 32, 31))


@pytest.mark.parametrize("version", [1, 2, 3], ids="v{}".format)
def test_spark_reads_its_history_and_row_ids_as_before_and_carries_on(t, version):
    if version == 1:
        t.create(COLUMNS, 1, "p", **{"write.delete.mode": "copy-on-write"})
        t.sql(insert(0, 30, 5, 25), "DELETE FROM $t WHERE id IN (3, 5)")
    else:
        with_a_past(t, version)
    t.sql(f"CALL {NAME}.system.compute_table_stats('$t')")
    before = views(t)
    erase(t.table)
    assert_as_before_without_her(t, before)

    expected = [id for id in t.ids() if id not in (8, 14)] + [40]
    t.sql("DELETE FROM $t WHERE id IN (8, 14)", insert(40, 41))
    if version == 3:
        assert len(t.rows(columns="_row_id")) == len(expected)
    if version > 1:
        maintain(t)
    assert t.ids() == expected


def test_row_ids_that_an_upgrade_gave_are_kept(t):
    t.create(COLUMNS, 2, **{"write.delete.granularity": "partition"})
    t.sql(insert(0, 10, 2), insert(10, 20), "DELETE FROM $t WHERE id IN (4, 14)")
    t.upgrade(3)
    t.sql(insert(20, 25, 21))
    before = views(t)
    erase(t.table)
    assert_as_before_without_her(t, before)


def test_a_stale_append_is_built_again_on_the_new_history(t):
    t.create(COLUMNS, 2)
    t.sql(insert(10, 12))
    java = t.java()
    [file] = list(java.currentSnapshot().addedDataFiles(java.io()))
    t.sql("DELETE FROM $t WHERE id >= 10", insert(0, 5, 2))
    stale = t.java().newTransaction()
    stale.newAppend().appendFile(file).commit()
    erase(t.table)
    stale.commitTransaction()
    assert (t.ids(), traces(t.table)) == ([0, 1, 3, 4, 10, 11], [])


def delete_position(t, java, data_file, position):
    """A delete of one row, made as Spark makes it and not yet committed."""
    iceberg, start = t.spark._jvm.org.apache.iceberg, java.currentSnapshot().snapshotId()
    delta = java.newRowDelta().validateFromSnapshot(start).validateDeletedFiles()
    delta.validateDataFilesExist(t.spark._jvm.java.util.Collections.singletonList(data_file.location()))
    if t.table.metadata["format-version"] == 2:
        output = iceberg.io.OutputFileFactory.builderFor(java, 1, 1).build().newOutputFile(data_file.partition())
        factory = iceberg.data.GenericAppenderFactory(java.schema(), java.spec())
        writer = factory.newPosDeleteWriter(output, iceberg.FileFormat.PARQUET, data_file.partition())
        writer.write(iceberg.deletes.PositionDelete.create().set(data_file.location(), position))
        writer.close()
        return delta.addDeletes(writer.toDeleteFile())
    # Only the commit's validation is under test, so the old vector's bytes stand in for the new one.
    vectors = java.currentSnapshot().addedDeleteFiles(java.io())
    [old] = [vector for vector in vectors if vector.referencedDataFile() == data_file.location()]
    new = iceberg.FileMetadata.deleteFileBuilder(java.spec()).ofPositionDeletes().withPartition(data_file.partition())
    new = new.withPath(old.location() + "-next").withFormat("puffin").withFileSizeInBytes(1).withRecordCount(1)
    new = new.withReferencedDataFile(data_file.location()).withContentOffset(4).withContentSizeInBytes(42)
    return delta.removeDeletes(old).addDeletes(new.build())


def test_a_stale_delete_or_compaction_of_a_replaced_file_fails_rather_than_be_lost(t, version):
    t.create(COLUMNS, version, "p", **{"write.distribution-mode": "none"})
    t.sql(insert(0, 20, 2))
    java = t.java()
    hers, other = sorted(java.currentSnapshot().addedDataFiles(java.io()), key=lambda file: file.location())
    t.sql("DELETE FROM $t WHERE id IN (1, 11)")
    java = t.java()
    stale = [delete_position(t, java, hers, 7), java.newRewrite().deleteFile(hers).addFile(other)]
    if version == 3:
        # Its vector shares a Puffin file with that of her file, and moves with it.
        stale.append(delete_position(t, java, other, 7))
    erase(t.table)
    for change in stale:
        with pytest.raises(Py4JJavaError, match="ValidationException"):
            change.commit()
    assert t.ids() == [id for id in range(20) if id not in (1, 2, 11)]


@pytest.fixture
def javas_server(spark, shared_catalog):
    """The test server, with Iceberg's own parser and `CatalogHandlers` in place of pyiceberg's."""
    iceberg = spark._jvm.org.apache.iceberg
    catalog = iceberg.spark.Spark3Util.loadIcebergCatalog(spark._jsparkSession, NAME)
    with rest_server(shared_catalog) as server:

        def commit(identifier, body):
            request = iceberg.rest.requests.UpdateTableRequestParser.fromJson(json.dumps(body))
            name = iceberg.catalog.TableIdentifier.parse(".".join(identifier))
            try:
                iceberg.rest.CatalogHandlers.updateTable(catalog, name, request)
            except Py4JJavaError as error:
                refusal = CommitFailedException if "CommitFailedException" in str(error) else ValueError
                raise refusal(str(error.java_exception)) from error
            return server._load(identifier)

        server._commit = commit
        yield server


def test_javas_handlers_take_a_rewritten_history_and_keep_its_times(t, javas_server, version):
    with_a_past(t, version)
    before = views(t)
    erase(javas_server.table(t.table.identifier[1]), "--history", "rewrite")
    assert_as_before_without_her(t, before)
    t.sql("DELETE FROM $t WHERE id = 8", insert(40, 42))
    assert t.ids("id IN (7, 8, 9) OR id >= 40") == [9, 40, 41]
    if version == 3:
        assert len(t.rows(columns="_row_id")) == len(t.ids())


def test_javas_handlers_expire_the_snapshots_that_hold_her(t, javas_server, version):
    with_a_past(t, version)
    t.sql("ALTER TABLE $t DROP TAG v1")
    before = {point: rows for point, rows in views(t).items() if "'" in point}
    erase(javas_server.table(t.table.identifier[1]), "--history", "expire")
    assert_as_before_without_her(t, before)
    assert len(t.table.metadata["snapshots"]) == 2
