"""`tables`, `describe` and `scan --at` on tables that pyiceberg wrote."""

from datetime import UTC, datetime

from pyiceberg.transforms import IdentityTransform

from harness import lakecull

ROWS = "SELECT i AS id, DATE '2026-01-01' + i::INT AS day FROM range(40) t(i)"


def test_a_description_has_the_definition_the_size_and_no_secret(catalog, version):
    table = catalog.create([ROWS], 2, [("day", "month")], {"owner": "me", "s3.secret-access-key": "hunter2"})
    with table.pyiceberg.update_sort_order() as order:
        order.desc("id", IdentityTransform())
    table.upgrade(version)
    table.cull("delete", "--where", "id < 10")
    found = table.cull("describe", "--json").report
    assert [(column["name"], column["type"]) for column in found["columns"]] == [("id", "BIGINT"), ("day", "DATE")]
    assert (found["partitioned_by"], found["sorted_by"]) == (["month(day)"], ["id DESC NULLS LAST"])
    assert [found[key] for key in ("rows", "rows_masked", "data_files", "delete_files")] == [30, 10, 2, 1]
    assert (found["compaction"]["rows_purged"], found["past_files"], found["snapshots"]) == (10, 0, 2)
    properties = found["properties"]
    assert [properties[key] for key in ("owner", "s3.secret-access-key", "format-version")] == [
        "me",
        "***",
        str(version),
    ]


def test_a_table_that_cannot_be_read_hides_no_other(catalog):
    catalog.create([ROWS], name="locked", properties={"encryption.key-id": "k"})
    catalog.create([ROWS])
    run = lakecull("tables", catalog.address, "--json", status=1)
    locked, readable = run.report["tables"]
    assert ("encrypted" in locked["error"], "db.locked" in run.stderr, readable["rows"]) == (True, True, 40)


def test_a_time_means_what_readers_saw_then_even_across_a_rollback(catalog):
    table = catalog.create([ROWS])
    first = table.snapshot["snapshot-id"]
    table.cull("delete", "--where", "id < 10")
    table.pyiceberg.manage_snapshots().rollback_to_snapshot(first).commit()
    times = [entry["timestamp-ms"] for entry in table.metadata["snapshot-log"]]

    def at(millis):
        return "--at", datetime.fromtimestamp(millis // 1000, UTC).replace(microsecond=millis % 1000 * 1000).isoformat()

    assert [table.cull("scan", "--count", *at(time)).text for time in times] == ["40\n", "30\n", "40\n"]
    assert "no snapshot as old as" in table.refuses("scan", *at(times[0] - 1))

    middle, _ = (table.change("delete", "--where", where)["snapshot"] for where in ("id < 5", "id < 7"))
    during = table.metadata["snapshot-log"][-2]["timestamp-ms"]
    table.pyiceberg.maintenance.expire_snapshots().by_id(middle).commit()
    assert "have expired" in table.refuses("scan", *at(during))
