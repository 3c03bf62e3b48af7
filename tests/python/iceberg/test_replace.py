"""`compact` as a `replace` commit: what it removes, what it keeps, and deletes that race with it."""

import pytest
from pyiceberg.transforms import IdentityTransform

from iceberg import duck
from iceberg.handmade import add_equality, add_positions, by_first_id
from iceberg.rest import Fault
from iceberg.table import DATA, EQUALITY, POSITIONS, arrow, rows_of

ROWS = "SELECT i AS id, i % 2 AS p FROM range({}, {}) t(i)"
PARTS = [ROWS.format(n, n + 10) for n in (0, 10, 20)]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_history_and_lineage_stay_and_other_engines_go_on_writing(rest, version):
    rest.catalog.create(PARTS, version, ["p"])
    table = rest.table()
    table.delete("id IN (1, 12, 13)")
    past, lineage = table.snapshot["snapshot-id"], table.lineage() if version == 3 else None
    table.change("compact")
    assert table.snapshot["summary"]["operation"] == "replace"
    assert (len(table.live(DATA)), table.live(POSITIONS)) == (2, [])
    expected = ROWS.format(0, 30) + " WHERE id NOT IN (1, 12, 13)"
    table.assert_holds(expected)
    assert rows_of(table.pyiceberg.scan(snapshot_id=past).to_arrow()) == rows_of(arrow(expected))
    assert version < 3 or table.lineage() == lineage
    assert table.change("compact")["snapshot"] is None

    if version == 1:
        table.pyiceberg.delete("id = 2")
    else:
        duck.run(duck.attach(rest.url), "DELETE FROM ice.db.t WHERE id = 2")
    table.assert_holds(expected + " AND id <> 2")


def test_a_shared_delete_goes_with_the_last_file_that_it_applies_to(catalog, version):
    table = catalog.create(PARTS)
    first, _, last = by_first_id(table)
    add_positions(table, [(first, [1]), (last, [1])])
    add_equality(table, "SELECT unnest([2, 22])::BIGINT AS id")
    add_positions(table, [({"file_path": "file:///gone.parquet", "partition": {}}, [0])], scoped=True)
    table.upgrade(version)
    table.readers = ("lakecull", "duckdb")
    expected = ROWS.format(0, 30) + " WHERE id NOT IN (1, 2, 21, 22)"
    for where, left in [("id < 10", 1), ("id >= 10", 0)]:
        table.change("compact", "--where", where)
        assert (len(table.live(POSITIONS)), len(table.live(EQUALITY))) == (left, left)
        table.assert_holds(expected)


@pytest.mark.parametrize("kind", ["equality", "position", "append"])
def test_a_change_that_wins_the_race_is_not_lost(rest, version, kind):
    direct, table = rest.catalog.create(PARTS), rest.table()
    direct.upgrade(version)
    direct.cull("delete", "--where", "id = 1")
    rivals = {
        "equality": (lambda: add_equality(direct, "SELECT 12::BIGINT AS id"), "id NOT IN (1, 12, 30)"),
        "position": (lambda: direct.cull("delete", "--where", "id = 12"), "id NOT IN (1, 12, 30)"),
        "append": (lambda: direct.cull("append", "--from", direct.parquet(ROWS.format(30, 31))), "id <> 1"),
    }
    rival, where = rivals[kind]
    rest.faults.append(Fault(before=rival))
    table.change("compact", *([] if kind == "position" else ["--retries", 0]))
    assert table.snapshot["summary"]["operation"] == "replace"
    table.readers = ("lakecull", "duckdb")
    table.assert_holds(f"{ROWS.format(0, 31)} WHERE {where}")


def test_rows_do_not_move_into_the_partition_of_a_racing_equality_delete(rest):
    direct, table = rest.catalog.create(PARTS), rest.table()
    direct.cull("delete", "--where", "id = 1")
    with direct.pyiceberg.update_spec() as spec:
        spec.add_field("p", IdentityTransform())
    direct.pyiceberg.append(arrow(ROWS.format(30, 40)))
    # It applies to no row, since that one lies in a file of the older spec.
    rest.faults.append(Fault(before=lambda: add_equality(direct, "SELECT 12::BIGINT AS id", {"p": 0})))
    table.change("compact")
    assert table.snapshot["summary"]["operation"] == "replace"
    table.assert_holds(ROWS.format(0, 40) + " WHERE id <> 1")


@pytest.mark.parametrize("version", [1, 2, 3])
def test_earlier_changes_can_be_undone_afterwards(catalog, version):
    table = catalog.create(PARTS, version, ["p"])
    appended = table.change("append", "--from", table.parquet(ROWS.format(25, 35)))["snapshot"]
    deleted = table.change("delete", "--where", "id < 4")["snapshot"]
    table.change("compact")
    table.change("undo", "--snapshot", deleted)
    table.change("compact")
    table.change("undo", "--snapshot", appended)
    table.assert_holds(ROWS.format(0, 30))
