"""Tables that another writer or the disk has damaged: what `scan`, `delete` and `check` make of them."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness import Model, assert_same_rows, assert_sound, literal


def masked_table(lake):
    """One file of 100 rows, of which a delete file hides the first 20."""
    lake.sql("CREATE TABLE t AS SELECT n AS id, n % 4 AS lane FROM range(100) r(n)")
    model = Model(lake)
    model.both("DELETE FROM {t} WHERE id < 20")
    return model


def write_positions(path, positions, kind="int64"):
    pq.write_table(pa.table({"file_path": ["x"] * len(positions), "pos": pa.array(positions, kind)}), path)
    return path.stat().st_size


def commit_delete_file(model, positions):
    """Commits a delete file as DuckDB does when it has overlooked a rival's delete on the same data file."""
    lake, snapshot = model.lake, model.lake.snapshot()
    path = lake.live_files()[0][0].with_name("rival-delete.parquet")
    size = write_positions(path, positions)
    [(version, catalog_id, file_id)] = lake.catalog(
        f"SELECT schema_version, next_catalog_id, next_file_id FROM ducklake_snapshot WHERE snapshot_id = {snapshot}"
    )
    new = snapshot + 1
    lake.catalog(f"INSERT INTO ducklake_snapshot VALUES ({new}, now(), {version}, {catalog_id}, {file_id + 1})")
    lake.catalog(f"INSERT INTO ducklake_snapshot_changes VALUES ({new}, 'deleted_from_table:1', NULL, NULL, NULL)")
    lake.catalog(
        f"""INSERT INTO ducklake_delete_file VALUES ({file_id}, 1, {new}, NULL, 0, {literal(path.name)}, true,
            'parquet', {len(positions)}, {size}, NULL, NULL, NULL)"""
    )
    model.plain(f"DELETE FROM {{t}} WHERE id IN {tuple(positions)}")
    model.record()


def two_delete_files(lake):
    model = masked_table(lake)
    commit_delete_file(model, range(15, 40))
    return model


def inlined_and_in_a_file(lake):
    lake.sql("CREATE TABLE t AS SELECT n AS id, n % 4 AS lane FROM range(100) r(n)")
    model = Model(lake)
    model.both("DELETE FROM {t} WHERE id IN (17, 45)")
    commit_delete_file(model, range(15, 40))
    return model


def check(lake, status):
    before = lake.state()
    run = lake.cull("check", "t", status=status)
    assert lake.state() == before
    return run.text


RIVALS = [(two_delete_files, "several delete files"), (inlined_and_in_a_file, "position deleted twice")]


@pytest.mark.backends("sqlite", "postgres", "mysql")
@pytest.mark.parametrize(("damage", "finding"), RIVALS)
@pytest.mark.parametrize("where", ["id BETWEEN 35 AND 50", "id >= 0"], ids=["masked", "dropped"])
def test_rival_deletes_are_read_as_their_union_and_mended_by_a_delete(lake, damage, finding, where):
    model = damage(lake)
    assert lake.rows() != model.rows(), "DuckDB should be misled by the damage"
    assert finding in check(lake, status=1)
    assert_same_rows(lake.scan_rows(), model.rows(), "lakecull's rows")
    assert lake.cull("scan", "t", "--count").text.strip() == str(model.rows().total())
    if where == "id >= 0":
        # Dropping the file rewrites no delete, so DuckDB misreads the damaged snapshot as before.
        model.history.popitem()
    model.cull(where)
    check(lake, status=0)
    lake.maintain("flush", "cleanup")
    model.verify()


@pytest.mark.backends("sqlite", "postgres", "mysql")
@pytest.mark.parametrize(("damage", "finding"), RIVALS)
def test_check_names_repair_and_duckdb_then_reads_every_snapshot_right(lake, damage, finding):
    model = damage(lake)
    assert lake.rows() != model.rows(), "DuckDB should be misled by the damage"
    report = check(lake, status=1)
    assert finding in report
    assert "`lakecull repair`" in report

    state = lake.state()
    assert lake.change("repair", "t", "--dry-run")["files_repaired"] == 1
    assert lake.state() == state
    report = lake.change("repair", "t")
    assert (report["snapshot"], report["files"]) == (lake.snapshot(), [str(lake.live_files()[0][0])])
    model.record()
    model.verify()
    check(lake, status=0)
    lake.maintain("cleanup")
    model.both("DELETE FROM {t} WHERE id >= 80")
    model.verify()
    model.verify_feed()


def test_repair_mends_a_file_that_only_earlier_snapshots_see(lake):
    model = masked_table(lake)
    commit_delete_file(model, range(15, 40))
    damaged = lake.snapshot()
    model.delete("id >= 0")
    assert lake.rows(at=damaged) != model.history[damaged]
    assert lake.change("repair", "t")["files_repaired"] == 1
    model.verify()
    model.verify_feed()


def test_repair_leaves_deletes_that_agree(lake):
    lake.sql("CREATE TABLE t AS SELECT range AS id FROM range(100)")
    Model(lake).both("DELETE FROM {t} WHERE id < 20", "DELETE FROM {t} WHERE id = 50")
    state = lake.state()
    assert lake.cull("repair", "t").text.startswith("nothing to repair in main.t")
    assert lake.state() == state


def test_repair_names_a_missing_delete_file(lake):
    model = masked_table(lake)
    missing = lake.live_files()[0][1]
    commit_delete_file(model, range(15, 40))
    missing.unlink()
    assert missing.name in lake.refuses("repair", "t")


def test_a_sound_table_passes_the_check(lake):
    model = masked_table(lake)
    model.both("DELETE FROM {t} WHERE id = 50", "INSERT INTO {t} VALUES (100, 0)")
    model.delete("id = 60")
    model.both("INSERT INTO {t} SELECT n, 0 FROM range(200, 220) r(n)")
    model.delete("id >= 200")
    assert ".parquet" not in check(lake, status=0)


def test_an_unreferenced_file_is_reported_and_is_no_damage(lake):
    masked_table(lake)
    lake.live_files()[0][0].with_name("stray.parquet").write_bytes(b"left behind")
    report = check(lake, status=0)
    assert "unreferenced" in report
    assert "stray.parquet" in report


def remove(path):
    path.unlink()


def truncate(path):
    path.write_bytes(path.read_bytes()[:-30])


def empty(path):
    path.write_bytes(b"")


def blank(path):
    path.write_bytes(bytes(path.stat().st_size))


def garble_pages(path):
    content = path.read_bytes()
    path.write_bytes(content[:4] + b"\xff" * 200 + content[204:])


@pytest.mark.parametrize("which", [0, 1], ids=["data", "delete"])
@pytest.mark.parametrize(
    ("harm", "finding"), [(remove, "missing file"), (truncate, "wrong size"), (empty, "wrong size"), (blank, "corrupt")]
)
def test_a_harmed_file_stops_the_work_and_is_named(lake, which, harm, finding):
    masked_table(lake)
    path = lake.live_files()[0][which]
    harm(path)
    assert path.name in lake.refuses("delete", "t", "--where", "id = 50")
    assert path.name in lake.refuses("scan", "t")
    report = check(lake, status=1)
    assert finding in report
    assert path.name in report


def test_garbled_pages_stop_a_delete_after_other_files_are_done(lake):
    masked_table(lake)
    lake.sql("INSERT INTO t SELECT n, n % 4 FROM range(100, 200) r(n)")
    path = next(data for data, delete in lake.live_files() if delete is None)
    garble_pages(path)
    assert path.name in lake.refuses("delete", "t", "--where", "id IN (50, 150)")


@pytest.mark.parametrize(
    ("positions", "kind"),
    [([3, 100], "int64"), ([-1, 3], "int64"), ([3, None], "int64"), (["3", "4"], "string"), ([3, 2**62], "int64")],
    ids=["past the end", "negative", "null", "text", "huge"],
)
def test_a_delete_file_with_impossible_positions_is_named(lake, positions, kind):
    masked_table(lake)
    [(_, path)] = lake.live_files()
    size = write_positions(path, positions, kind)
    lake.catalog(f"UPDATE ducklake_delete_file SET delete_count = 2, file_size_bytes = {size}, footer_size = NULL")
    assert path.name in lake.refuses("delete", "t", "--where", "id = 50")
    assert path.name in check(lake, status=1)


def test_a_deletion_vector_with_a_flipped_bit_is_named(lake):
    lake.sql("CALL lake.set_option('write_deletion_vectors', true)")
    masked_table(lake)
    [(_, path)] = lake.live_files()
    content = bytearray(path.read_bytes())
    content[-6] ^= 1
    path.write_bytes(content)
    assert path.name in lake.refuses("delete", "t", "--where", "id = 50")
    assert path.name in check(lake, status=1)


@pytest.mark.parametrize(
    ("which", "change"),
    [
        (0, "ducklake_data_file SET record_count = 90"),
        (0, "ducklake_data_file SET record_count = 110"),
        (1, "ducklake_delete_file SET delete_count = 19"),
    ],
)
def test_a_wrong_count_in_the_catalog_is_reported_and_stops_a_delete(lake, which, change):
    masked_table(lake)
    path = lake.live_files()[0][which]
    lake.catalog(f"UPDATE {change}")
    assert path.name in check(lake, status=1)
    assert path.name in lake.refuses("delete", "t", "--where", "id < 90")


def test_a_wrong_footer_size_is_only_a_hint(lake):
    model = masked_table(lake)
    lake.catalog("UPDATE ducklake_delete_file SET footer_size = 7")
    model.cull("id = 50")


def test_the_harness_notices_damage(lake):
    two_delete_files(lake)
    with pytest.raises(AssertionError, match="two live delete files"):
        assert_sound(lake)
