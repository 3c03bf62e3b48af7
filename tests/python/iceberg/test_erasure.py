"""`erase` through a SQL catalog, judged by DuckDB, pyiceberg and a search of every stored byte."""

import json
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.exceptions import CommitFailedException, ValidationException
from pyiceberg.types import LongType, StringType

from harness.traces import KEY, MARK, SECRET, WHERE, people, places
from iceberg.erasure import assert_as_before_without_her, erase, traces, views
from iceberg.handmade import add_equality, add_positions, by_first_id, edit_files
from iceberg.table import DATA, DELETED, EQUALITY, POSITIONS, arrow

SUMMARIES = {"write.summary.partition-limit": "9"}


def ids(table):
    return sorted(table.read()["id"].to_pylist())


def local(location):
    return Path(location.removeprefix("file://"))


def expire_all_but_the_head(table):
    """pyiceberg leaves the files of what it expires."""
    old = [one["snapshot-id"] for one in table.metadata["snapshots"] if one != table.snapshot]
    table.pyiceberg.maintenance.expire_snapshots().by_ids(old).commit()


@pytest.mark.parametrize("version", [1, 2, 3], ids="v{}".format)
def test_every_snapshot_tag_and_branch_reads_as_before_without_her(catalog, version):
    table = catalog.create([people(0, 100, 5, 50)], min(version, 2), properties=SUMMARIES)
    first = table.snapshot["snapshot-id"]
    table.pyiceberg.manage_snapshots().create_tag(first, "v1").create_branch(first, "side").commit()
    table.pyiceberg.append(arrow(people(200, 250, 210)), branch="side")
    table.pyiceberg.update_spec().add_identity("email").commit()
    table.pyiceberg.append(arrow(people(300, 303, 301)), snapshot_properties={"ticket": f"for {KEY}"})
    table.upgrade(version)
    table.change("delete", "--where", f"({WHERE} AND id = 5) OR id IN (2, 60)", "--message", f"{KEY} asked")
    table.change("delete", "--where", "id IN (70, 302)")
    before, log = views(table), table.metadata["snapshot-log"]

    receipt = erase(table)
    assert receipt["rows_deleted"] == 2
    assert_as_before_without_her(table, before)
    assert table.metadata["snapshot-log"][:-1] == log
    assert table.snapshot["snapshot-id"] == receipt["snapshot"]
    for snapshot in table.metadata["snapshots"]:
        live = [entry["data_file"] for entry in table.entries(snapshot) if entry["status"] != DELETED]
        rows = sum(file["record_count"] for file in live if file.get("content", DATA) == DATA)
        assert int(snapshot["summary"]["total-records"]) == rows

    location, files = table.location, table.files()
    again = erase(table)
    assert (again["rows_erased"], again["snapshot"], table.location, table.files()) == (0, None, location, files)
    table.delete("id IN (4, 6, 61)")


def test_only_files_with_a_hit_are_rewritten_and_a_dry_run_changes_nothing(catalog):
    table = catalog.create([people(0, 10), people(10, 20, 15), people(20, 30)])
    untouched = [file["file_path"] for file in by_first_id(table)[::2]]
    location, files = table.location, table.files()
    counts = table.cull("erase", "--where", WHERE, "--dry-run", "--json").report
    assert (counts["rows_erased"], table.location, table.files()) == (1, location, files)
    assert "more than the limit" in table.refuses("erase", "--where", "id > 5", "--max-rows", 3, status=4)
    receipt = erase(table)
    assert (receipt["files_skipped"], receipt["files_replaced"]) == (2, 1)
    assert [file["file_path"] for file in by_first_id(table)[::2]] == untouched


def test_a_position_file_that_data_files_share_is_split_among_them(catalog, version):
    table = catalog.create([people(0, 10, 2), people(10, 20), people(20, 30, 29)])
    one, two, three = by_first_id(table)
    add_positions(table, [(one, [1, 2, 3]), (two, [4])])
    add_positions(table, [(three, [9])], scoped=True)
    table.upgrade(version)
    table.change("delete", "--where", "id IN (7, 17)")
    before = views(table)
    erase(table)
    assert_as_before_without_her(table, before)
    assert sum(file["record_count"] for file in table.live(POSITIONS)) == (5 if version == 2 else 8)


def test_a_shared_position_file_forgets_her_expired_partition(catalog):
    table = catalog.create([people(0, 10)])
    [file] = by_first_id(table)
    expired = file | {"file_path": f"{table.metadata['location']}/data/email={KEY}/expired.parquet"}
    add_positions(table, [(file, [3]), (expired, [0])])
    before = views(table)
    assert "delete_file" in places(table.cull("erase", "--where", WHERE, "--dry-run", "--json").report)
    erase(table)
    assert_as_before_without_her(table, before)


def test_an_equality_delete_loses_her_keys_and_keeps_those_that_still_hide_a_row(catalog):
    table = catalog.create([people(0, 10, 5, 6), "SELECT 6::BIGINT AS id, 'other' AS email, 'n' AS note"])
    add_equality(table, f"SELECT unnest(['{KEY}', 'u1']) AS email")
    add_equality(table, f"SELECT '{SECRET}' AS note")
    add_equality(table, f"FROM ({people(2, 7, 5, 6)}) WHERE id IN (2, 5, 6)", equality_ids=[1])
    before = views(table, pyiceberg=False)
    erase(table)
    assert_as_before_without_her(table, before, pyiceberg=False)
    keys = [pq.read_table(local(file["file_path"])).to_pydict() for file in table.live(EQUALITY)]
    assert sorted(keys, key=str) == [{"email": ["u1"]}, {"id": [2, 6]}]


def test_her_key_goes_from_an_equality_delete_whose_rows_have_long_gone(catalog):
    table = catalog.create([people(0, 10)])
    add_equality(table, f"SELECT unnest(['{KEY}', 'u1']) AS email")
    before = views(table, pyiceberg=False)
    assert traces(table)
    assert erase(table)["rows_erased"] == 0
    assert_as_before_without_her(table, before, pyiceberg=False)


def test_what_an_expiry_left_behind_goes_although_no_row_matches(catalog):
    table = catalog.create([people(0, 4, 1)], partition_by=["email"], properties=SUMMARIES)
    table.pyiceberg.update_spec().remove_field("email").commit()
    table.pyiceberg.append(arrow(people(10, 20, 15)))
    table.change("delete", "--where", WHERE, "--mode", "copy-on-write")
    expire_all_but_the_head(table)
    statistics = local(table.metadata["location"]) / "metadata" / "sketch.stats"
    statistics.write_text(KEY)
    with table.edit() as metadata:
        sizes = {"file-size-in-bytes": 9, "file-footer-size-in-bytes": 1, "blob-metadata": []}
        place = {"snapshot-id": metadata["current-snapshot-id"], "statistics-path": f"file://{statistics}"}
        metadata["statistics"] = [place | sizes]
        metadata["metadata-log"].append({"metadata-file": table.location, "timestamp-ms": metadata["last-updated-ms"]})
    before = views(table)
    assert len(traces(table)) > 5
    assert erase(table)["rows_erased"] == 0
    assert_as_before_without_her(table, before)


def test_old_snapshots_keep_their_dropped_columns_and_narrower_types(catalog):
    table = catalog.create(
        [f"SELECT id::INT AS id, email, note, {{'a': id, 'b': note}} AS s FROM ({people(0, 20, 5)})"]
    )
    with table.pyiceberg.update_schema() as update:
        update.update_column("id", LongType()).delete_column("note").delete_column(("s", "b"))
    with table.pyiceberg.update_schema() as update:
        update.add_column("note", StringType())
    table.pyiceberg.append(arrow(f"SELECT id, email, {{'a': id}} AS s, note FROM ({people(20, 30, 25)})"))
    before = views(table)
    assert '"note_3"' in table.refuses("erase", "--where", f"note = '{SECRET}'")
    erase(table)
    assert_as_before_without_her(table, before)
    first = table.metadata["snapshots"][0]["snapshot-id"]
    assert table.pyiceberg.scan("id >= 18", snapshot_id=first).to_arrow()["note"].to_pylist() == ["n18", "n19"]


def test_an_earlier_version_of_her_row_goes_by_its_row_id(catalog):
    table = catalog.create([f"FROM ({people(0, 10)}) UNION ALL SELECT 10, '{MARK}-old', 'n'"], version=3)
    table.change("delete", "--where", "id = 0")
    table.cull("update", "--set", f"email = '{KEY}'", "--where", "id = 10")
    before = views(table)
    assert erase(table)["rows_erased"] == 2
    assert_as_before_without_her(table, before)


@pytest.mark.parametrize("mode", ["merge-on-read", "copy-on-write"])
def test_undo_restores_the_other_rows_after_two_erasures(catalog, version, mode):
    table = catalog.create([people(0, 10, 1, 6), people(10, 12, 10)], version, mode=mode)
    first = table.change("delete", "--where", "id IN (1, 4, 10, 11)")["snapshot"]
    second = table.change("delete", "--where", "id = 8")["snapshot"]
    appended = table.change("append", "--from", table.parquet(people(20, 23, 21)))["snapshot"]
    erase(table)
    table.cull("erase", "--where", "id = 2")
    assert table.change("undo", "--snapshot", appended)["rows_deleted"] == 2
    assert table.change("undo", "--snapshot", second)["rows_inserted"] == 1
    assert table.change("undo", "--snapshot", first)["rows_inserted"] == 2
    assert (ids(table), traces(table)) == ([0, 3, 4, 5, 7, 8, 9, 11], [])


def test_undo_finds_its_rows_in_a_copy_that_the_erasure_left_alone(catalog):
    table = catalog.create([people(0, 10, 1)], mode="copy-on-write")
    deleted = table.change("delete", "--where", "id IN (1, 4)")["snapshot"]
    [copy] = table.live(DATA)
    erase(table)
    assert table.live(DATA) == [copy]
    assert table.change("undo", "--snapshot", deleted)["rows_inserted"] == 1
    assert ids(table) == [0, *range(2, 10)]


def test_undo_counts_none_of_her_rows_that_an_equality_delete_had_hidden(catalog):
    table = catalog.create([people(0, 4, 1, 2), people(10, 12)])
    add_equality(table, "SELECT 1::BIGINT AS id")
    deleted = table.cull("delete", "--where", "id < 10", "--json").report["snapshot"]
    erase(table)
    assert table.cull("undo", "--snapshot", deleted, "--json").report["rows_inserted"] == 2
    assert ids(table) == [0, 3, 10, 11]


def test_a_job_whose_idempotency_key_named_her_still_runs_only_once(catalog):
    table = catalog.create([people(0, 2)])
    job = ("append", "--from", table.parquet(people(2, 5, 3)), "--json", "--idempotency-key")
    table.cull(*job, f"load-{KEY}-1")
    erase(table)
    assert table.cull(*job, f"load-{KEY}-1").report["replayed"]
    assert (ids(table), traces(table)) == ([0, 1, 2, 4], [])
    assert not table.cull(*job, "load-other-1", "--dry-run").report["replayed"]


@pytest.mark.parametrize("change", ["append", "delete"])
def test_a_stale_pyiceberg_transaction_commits_whole_or_not_at_all(catalog, change):
    table = catalog.create([people(0, 20, 5)], mode=None)
    stale, expected = table.pyiceberg.transaction(), {*range(20)} - {5}
    if change == "append":
        stale.append(arrow(people(100, 102)))
    else:
        stale.delete("id = 7")
    # The delete has copied her row into a file that it may yet commit.
    erase(table, status=0 if change == "append" else 6)
    with suppress(CommitFailedException, ValidationException):
        stale.commit_transaction()
        expected ^= {100, 101} if change == "append" else {7}
    assert ids(table) == sorted(expected)
    table.cull("cleanup", "--older-than", "0s")
    erase(table)
    assert traces(table) == []


@pytest.mark.parametrize("choice", ["remove", "keep"])
def test_an_imported_file_goes_only_on_request(catalog, choice):
    table, original = catalog.create([people(0, 10)], mode=None), catalog.folder / "theirs.parquet"
    pq.write_table(arrow(people(10, 20, 15)), original)
    table.pyiceberg.add_files([f"file://{original}"])
    before = views(table)
    assert "--imported" in table.refuses("erase", "--where", WHERE)
    receipt = erase(table, "--imported", choice, status=0 if choice == "remove" else 6)
    assert (original.exists(), places(receipt)) == ((False, set()) if choice == "remove" else (True, {"imported_file"}))
    assert_as_before_without_her(table, before)
    if choice == "keep":
        assert places(erase(table, status=6)) == {"imported_file"}
        erase(table, "--imported", "remove")
        assert not original.exists()


def test_an_imported_file_that_had_expired_is_remembered_until_it_goes(catalog):
    table, original = catalog.create([people(0, 10)], mode=None), catalog.folder / "theirs.parquet"
    pq.write_table(arrow(people(10, 20, 15)), original)
    table.pyiceberg.add_files([f"file://{original}"])
    table.pyiceberg.delete("id >= 10")
    expire_all_but_the_head(table)
    for _ in range(2):
        assert places(erase(table, status=6)) == {"imported_file"}
    erase(table, "--imported", "remove")
    assert not original.exists()


@pytest.mark.parametrize("sharing", ["add_files", "register_table"])
def test_files_that_another_table_names_stay_and_are_reported(catalog, sharing):
    table = catalog.create([people(0, 10, 5)])
    if sharing == "add_files":
        other = catalog.create([people(0, 0)], name="u")
        other.pyiceberg.add_files([file["file_path"] for file in table.live(DATA)])
    else:
        catalog.pyiceberg.register_table(("db", "u"), table.location)
    receipt = erase(table, status=6)
    assert any("another table names" in remnant["reason"] for remnant in receipt["remaining"])
    assert (len(ids(table)), catalog.table("u").read("pyiceberg").num_rows) == (9, 10)


def test_a_name_that_a_renamed_column_had_must_be_tested_in_both(catalog):
    table = catalog.create([people(0, 10, 5)])
    table.pyiceberg.update_schema().rename_column("email", "old").commit()
    table.pyiceberg.update_schema().add_column("email", StringType()).commit()
    assert "coalesce(email, old)" in table.refuses("erase", "--where", WHERE)
    (keys := catalog.folder / "keys.csv").write_text(f"email\n{KEY}\n")
    assert (
        table.cull("erase", "--keys", keys, "--on", "email=coalesce(email, old)", "--json").report["rows_erased"] == 1
    )
    assert traces(table) == []


def test_the_old_files_outlast_a_grace_and_go_with_the_next_run(catalog):
    table = catalog.create([people(0, 10, 5)])
    reader = table.pyiceberg
    assert places(erase(table, "--grace", status=6)) == {"released_file"}
    assert reader.scan().to_arrow().num_rows == 10
    table.pyiceberg.append(arrow(people(10, 12)))
    assert erase(table)["snapshot"] is None
    assert (ids(table), traces(table)) == ([*range(5), *range(6, 12)], [])


def test_a_table_whose_files_may_be_shared_is_refused(catalog):
    table = catalog.create([people(0, 10, 5)], properties={"gc.enabled": "false"})
    assert "gc.enabled" in table.refuses("erase", "--where", WHERE)


def plant_data_file(table, folder):
    pq.write_table(arrow(people(0, 2, 1)), folder / "data" / "lost.parquet")


def plant_text(table, folder):
    (folder / "data" / "export.csv").write_text(f"email\n{KEY}\n")


def plant_statistics(table, folder):
    pq.write_table(pa.table({"email": [KEY]}), folder / "metadata" / "partition-stats-1.parquet")


def plant_metadata(table, folder):
    other = table.metadata | {"table-uuid": "00000000-0000-4000-8000-000000000000"}
    other["snapshots"][0]["summary"][f"partitions.email={KEY}"] = "added-records=1"
    (folder / "metadata" / "00009-other.metadata.json").write_text(json.dumps(other))


def plant_bound(table, folder):
    def widen(file):
        file["upper_bounds"] = [{"key": 2, "value": KEY.encode()}]

    edit_files(table, widen)


@pytest.mark.parametrize(
    ("plant", "place"),
    [
        (plant_data_file, "orphan_file"),
        (plant_text, "orphan_file"),
        (plant_statistics, "metadata"),
        (plant_metadata, "metadata"),
        (plant_bound, "statistics"),
    ],
)
def test_a_planted_copy_that_may_not_be_removed_is_reported(catalog, plant, place):
    table = catalog.create([people(0, 10, 5)])
    erase(table)
    plant(table, local(table.metadata["location"]))
    assert places(erase(table, status=6)) == {place}
    assert traces(table)


def test_the_search_reports_what_the_metadata_itself_holds(catalog):
    table = catalog.create([people(0, 4, 1)], partition_by=["email"])
    table.change("delete", "--where", WHERE, "--message", f"for {KEY}")
    table.pyiceberg.append(arrow(people(10, 11)))
    add_equality(table, f"SELECT '{KEY}' AS email")
    with table.edit() as metadata:
        del metadata["snapshots"][0], metadata["snapshot-log"][0]
    found = table.cull("erase", "--where", WHERE, "--dry-run", "--json").report
    assert {"metadata", "commit_record", "delete_file"} <= places(found)
    erase(table)
    assert traces(table) == []


def test_orphans_that_hold_her_go_once_no_writer_can_commit_them(catalog):
    table = catalog.create([people(0, 10, 5)])
    folder, [manifest] = local(table.metadata["location"]), table.manifests()
    shutil.copy(local(manifest["manifest_path"]), folder / "metadata" / "lost-m0.avro")
    shutil.copy(local(table.location), folder / "metadata" / "00003-lost.metadata.json")
    plant_data_file(table, folder)
    plant_text(table, folder)
    for old in ("lost.parquet", "export.csv"):
        os.utime(folder / "data" / old, (time.time() - 30 * 86400,) * 2)
    assert places(erase(table, status=6)) == {"orphan_file"}
    assert traces(table) == ["export.csv"]
