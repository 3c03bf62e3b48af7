"""`expire` and `cleanup`: what goes, and the many files that only look as if they could."""

import json
import os
import shutil
import time
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from harness import lakecull
from iceberg.rest import Fault
from iceberg.table import DATA, arrow, rows_of

ROWS = "SELECT i AS id, i // 10 AS p FROM range({}, {}) t(i)"
PARTS = [ROWS.format(n, n + 10) for n in (0, 10, 20)]
NOW = ("--older-than", "0s")


def local(location):
    return Path(location.removeprefix("file://"))


def data_files(table):
    return {local(file["file_path"]) for file in table.live(DATA)}


def reclaim(table):
    table.cull("expire", *NOW)
    return table.cull("cleanup", *NOW, "--json")


def orphan(folder, name="orphan.parquet"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(b"left behind")
    return folder / name


def dropping_first_file(table):
    """The file that a delete has dropped."""
    before = data_files(table)
    table.cull("delete", "--where", "id < 10")
    [dropped] = before - data_files(table)
    return dropped


@pytest.mark.parametrize("through", ["sql", "rest"])
@pytest.mark.parametrize("version", [1, 2, 3])
def test_tags_and_branches_keep_their_files_and_the_rest_go(rest, version, through):
    direct = rest.catalog.create(PARTS, min(version, 2))
    first, second, _ = (one["snapshot-id"] for one in direct.metadata["snapshots"])
    direct.pyiceberg.manage_snapshots().create_tag(first, "v1").create_branch(second, "audit").commit()
    direct.pyiceberg.manage_snapshots().create_tag(second, "brief", max_ref_age_ms=1).commit()
    direct.upgrade(version)
    table = rest.table() if through == "rest" else direct
    table.change("append", "--from", table.parquet(ROWS.format(30, 40)))
    table.change("delete", "--where", "id < 30 OR id = 35")
    before = table.files()

    assert table.cull("expire", "--json").report["snapshots_expired"] == 0
    assert table.cull("cleanup", "--json").report["files_removed"] == 0
    report = table.cull("expire", *NOW, "--json").report
    assert (report["snapshots_expired"], report["snapshots_kept"]) == (2, 3)
    assert set(table.metadata["refs"]) == {"main", "v1", "audit"}
    assert before <= table.files()
    removed = table.cull("cleanup", *NOW, "--json").report["files"]
    assert sum(file.endswith(".parquet") for file in removed) == (2 if version == 1 else 1)

    table.assert_holds(ROWS.format(30, 40) + " WHERE id <> 35")
    for snapshot, end in [(first, 10), (second, 20)]:
        assert rows_of(table.pyiceberg.scan(snapshot_id=snapshot).to_arrow()) == rows_of(arrow(ROWS.format(0, end)))
    assert table.cull("cleanup", *NOW, "--json").report["files_removed"] == 0
    if version < 3:
        table.pyiceberg.append(arrow(ROWS.format(35, 36)))
        ours = table.snapshot["parent-snapshot-id"]
        table.pyiceberg.maintenance.expire_snapshots().by_id(ours).commit()
        assert table.pyiceberg.snapshot_by_id(ours) is None
        table.assert_holds(ROWS.format(30, 40))


def test_an_expiry_keeps_the_snapshot_that_a_rival_rolls_back_to(rest):
    direct, table = rest.catalog.create(PARTS), rest.table()
    first = direct.metadata["snapshots"][0]["snapshot-id"]
    rest.faults.append(Fault(before=lambda: direct.pyiceberg.manage_snapshots().rollback_to_snapshot(first).commit()))
    reclaim(table)
    assert [one["snapshot-id"] for one in table.metadata["snapshots"]] == [first]
    table.assert_holds(ROWS.format(0, 10))
    table.assert_no_orphans()


@pytest.mark.parametrize("fault", [Fault(0), Fault(502), Fault(503, applied=False)], ids=repr)
def test_an_expiry_whose_answer_goes_astray_is_reported_once(rest, fault):
    rest.catalog.create(PARTS)
    rest.faults.append(fault)
    assert rest.table().cull("expire", *NOW, "--json").report["snapshots_expired"] == 2
    assert len(rest.table().metadata["snapshots"]) == 1


def test_only_files_of_iceberg_writers_that_nothing_names_go(catalog):
    table = catalog.create(PARTS, properties={"write.metadata.previous-versions-max": "2"})
    root, snapshots = local(table.metadata["location"]), table.metadata["snapshots"]
    statistics = [orphan(root / "metadata", f"{name}.stats") for name in ("old", "new")]
    with table.edit() as metadata:
        described = {"file-size-in-bytes": 1, "file-footer-size-in-bytes": 1, "blob-metadata": []}
        metadata["statistics"] = [
            {"snapshot-id": snapshot["snapshot-id"], "statistics-path": f"file:{path}", **described}
            for snapshot, path in zip(snapshots[1:], statistics, strict=True)
        ]
    live = min(data_files(table))
    staying = [
        statistics[1],
        orphan(root / "metadata", "version-hint.text"),
        orphan(root / "data", "notes.csv"),
        orphan(root / "data", f".{live.name}.crc"),
        orphan(root / "imports"),
    ]
    going = [
        statistics[0],
        orphan(root / "data/p=9"),
        orphan(root / "data", ".orphan.parquet.crc"),
        orphan(root / "metadata", "00009-torn.metadata.json"),
    ]
    reclaim(table)
    assert [path.exists() for path in staying + going] == [True] * len(staying) + [False] * len(going)
    logged = {entry["metadata-file"] for entry in table.metadata["metadata-log"]} | {table.location}
    assert set(root.rglob("*.metadata.json")) == set(map(local, logged))
    table.assert_holds(ROWS.format(0, 30))


@pytest.mark.parametrize("missing", ["manifest-list", "manifest"])
def test_nothing_goes_while_a_manifest_cannot_be_read(catalog, missing):
    table = catalog.create(PARTS)
    oldest = table.metadata["snapshots"][0]["manifest-list"]
    local(oldest if missing == "manifest-list" else table.avro(oldest)[0]["manifest_path"]).unlink()
    orphan(local(table.metadata["location"]) / "data")
    assert "cannot tell which files db.t needs" in table.refuses("cleanup", *NOW)


def test_imported_files_outside_the_table_and_files_that_another_table_imported_stay(catalog):
    table, outside = catalog.create(PARTS), catalog.folder / "outside.parquet"
    pq.write_table(arrow(ROWS.format(30, 40)), outside)
    table.pyiceberg.add_files([f"file://{outside}"])
    borrower, lent = catalog.create([PARTS[0] + " LIMIT 0"], name="borrower"), dropping_first_file(table)
    borrower.pyiceberg.add_files([str(lent)])
    others = data_files(table) - {outside}
    table.cull("delete", "--all")
    reclaim(table)
    assert outside.exists()
    assert not any(path.exists() for path in others)
    borrower.assert_holds(PARTS[0])


@pytest.mark.parametrize("known", [True, False], ids=["same catalog", "another catalog"])
@pytest.mark.parametrize("shared", ["location", "write.data.path", "nested"])
def test_in_a_shared_folder_only_the_tables_own_expired_files_go(catalog, shared, known):
    folder = catalog.folder / "shared" if shared == "write.data.path" else catalog.folder / "warehouse/db/t/data"
    properties = {shared: f"file://{folder}"} if shared == "write.data.path" else {}
    table = catalog.create(PARTS, properties=properties)
    location = {"location": table.metadata["location"], "nested": f"file://{folder}/inner"}.get(shared)
    other = catalog.pyiceberg.create_table("db.other", arrow(PARTS[0]).schema, location, properties=properties)
    other.append(arrow(PARTS[0]))
    if not known:
        catalog.pyiceberg.drop_table("db.other")
    dropped, unknown = dropping_first_file(table), orphan(folder)
    run = reclaim(table)
    assert (dropped.exists(), unknown.exists()) == (False, True)
    assert run.report["files_kept"] > 0
    assert rows_of(other.scan().to_arrow()) == rows_of(arrow(PARTS[0]))
    assert local(other.metadata_location).exists()
    table.assert_holds(ROWS.format(10, 30))


@pytest.mark.parametrize(("commits", "own_commits"), [(1, 0), (1, 2), (2, 5), (4, 3)])
def test_a_stale_copy_of_the_catalog_removes_nothing(catalog, commits, own_commits):
    table = catalog.create(PARTS, properties={"write.metadata.previous-versions-max": "1"})
    stale = table.location
    for n in range(commits):
        table.pyiceberg.append(arrow(ROWS.format(30 + n, 31 + n)))
    newest = table.pyiceberg
    catalog.pyiceberg.drop_table("db.t")
    catalog.pyiceberg.register_table("db.t", stale)
    for path in table.files():
        os.utime(path, (time.time() - 3600,) * 2)
    for id in range(own_commits):
        table.cull("delete", "--where", f"id = {id}")
        table.cull("expire", *NOW)
    before = table.files()
    run = table.cull("cleanup", *NOW, "--json")
    assert "this catalog does not know" in json.dumps(run.report)
    assert table.files() == before
    assert newest.scan().to_arrow().num_rows == 30 + commits


def test_the_metadata_of_a_lost_race_goes(catalog):
    table = catalog.create(PARTS)
    lost = Path(shutil.copy(local(table.location), local(table.location).with_name("00004-lost.metadata.json")))
    table.cull("cleanup", *NOW)
    assert not lost.exists()


def test_an_expiry_removes_no_metadata_file_and_a_cleanup_spares_a_second_entry(catalog):
    table = catalog.create(PARTS, properties={"write.metadata.delete-after-commit.enabled": "true"})
    catalog.pyiceberg.register_table("db.backup", table.location)
    dropping_first_file(table)
    table.cull("delete", "--where", "id = 10")
    before = table.files()
    table.cull("expire", *NOW)
    assert before < table.files()
    table.cull("cleanup", *NOW)
    catalog.table("backup").assert_holds(ROWS.format(0, 30))


def test_a_table_that_cannot_be_read_holds_up_the_others_and_one_with_gc_disabled_is_passed_over(catalog):
    table, other = catalog.create(PARTS), catalog.create(PARTS, name="other", properties={"gc.enabled": "false"})
    dropped, protected = dropping_first_file(table), dropping_first_file(other)
    assert "gc.enabled" in other.refuses("cleanup", *NOW)
    assert lakecull("expire", table.address, *NOW, "--json").report["snapshots_expired"] == 3

    hidden = shutil.move(current := local(other.location), catalog.folder / "hidden")
    assert "db.other may use them" in json.dumps(table.cull("cleanup", *NOW, "--json").report)
    assert dropped.exists()
    shutil.move(hidden, current)
    lakecull("cleanup", table.address, *NOW)
    assert (dropped.exists(), protected.exists()) == (False, True)
