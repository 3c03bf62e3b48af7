"""Tables that DuckDB writes and deletes from, through the REST catalog."""

import pytest
from pyiceberg.transforms import IdentityTransform

from iceberg import duck
from iceberg.table import DATA, POSITIONS, arrow, rows_of

ROWS = "SELECT i AS id, i // 10 AS p FROM range(30) t(i)"


@pytest.fixture(params=[[], ["p"]], ids=["unpartitioned", "partitioned"])
def table(request, rest, version):
    rest.catalog.create([ROWS + " LIMIT 0"], version, request.param)
    run(rest, *(f"INSERT INTO ice.db.t {ROWS} WHERE p = {p}" for p in range(3)))
    return rest.table()


def run(rest, *statements):
    return duck.run(duck.attach(rest.url), *statements)


def test_we_fold_and_retire_the_deletes_that_duckdb_wrote(rest, table):
    run(rest, "DELETE FROM ice.db.t WHERE id IN (1, 11)", "DELETE FROM ice.db.t WHERE id IN (2, 12)")
    table.assert_holds(f"{ROWS} WHERE id NOT IN (1, 2, 11, 12)")
    assert table.delete("p = 0 AND id < 4")["rows_deleted"] == 2
    report = table.delete("p = 1")
    assert (report["rows_deleted"], report["files_dropped"], report["files_scanned"]) == (8, 1, 0)
    assert (len(table.live(DATA)), [file["record_count"] for file in table.live(POSITIONS)]) == (2, [4])


def test_duckdb_carries_on_after_us(rest, table):
    table.delete("id IN (1, 11) OR p = 2")
    run(rest, "DELETE FROM ice.db.t WHERE id = 2", "UPDATE ice.db.t SET id = 100 WHERE id = 12")
    run(rest, "INSERT INTO ice.db.t VALUES (200, 2)")
    expected = f"{ROWS} WHERE id NOT IN (1, 2, 11, 12) AND p < 2 UNION ALL VALUES (100, 1), (200, 2)"
    table.assert_holds(expected)
    assert rows_of(run(rest, "FROM ice.db.t")) == rows_of(table.read())
    table.delete("id IN (3, 13, 100)")


@pytest.mark.parametrize("version", [3])
def test_the_row_ids_that_duckdb_gave_are_kept(table):
    before = table.row_ids()
    table.delete("p = 0 OR id = 25")
    assert (table.row_ids().total(), table.row_ids() <= before) == (19, True)
    assert all(row[0] is not None for row in before)


@pytest.mark.parametrize("transform", ["year", "month", "day", "hour"])
@pytest.mark.parametrize("zone", ["America/New_York", "Pacific/Kiritimati"])
def test_duckdb_partitions_instants_in_its_sessions_zone(rest, transform, zone):
    rows = "SELECT i AS id, TIMESTAMPTZ '2024-12-31 12:00:00+00' + i * INTERVAL 5 HOUR AS ts FROM range(5) t(i)"
    rest.catalog.create([rows + " LIMIT 0"], partition_by=[("ts", transform)])
    run(rest, f"SET TimeZone = '{zone}'", f"INSERT INTO ice.db.t {rows}")
    table = rest.table()
    assert table.change("delete", "--where", "ts >= '2025-01-01 00:00:00+00'", "--dry-run")["rows_deleted"] == 2
    assert table.delete("ts < TIMESTAMPTZ '2025-01-01 00:00:00+00'", arrow(rows))["rows_deleted"] == 3


def test_duckdb_lists_an_older_files_delete_under_the_newer_spec(rest, version):
    table = rest.catalog.create(["SELECT i AS id, i % 2 AS q FROM range(6) t(i)"])
    with table.pyiceberg.update_spec() as spec:
        spec.add_field("q", IdentityTransform())
    table.upgrade(version)
    run(rest, "INSERT INTO ice.db.t VALUES (21, 1), (23, 1)", "DELETE FROM ice.db.t WHERE id IN (0, 21)")
    table.readers = ("lakecull", "duckdb")
    assert table.delete("q = 0 AND id < 3")["rows_deleted"] == 1
    assert len(table.live(POSITIONS)) == 2
