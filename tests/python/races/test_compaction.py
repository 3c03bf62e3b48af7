"""Compaction and repair beside open DuckDB transactions."""

import duckdb
import pytest

from harness import Model, assert_same_rows
from races.staging import CLAIM, orphans, until

pytestmark = pytest.mark.backends("postgres")

CHANGES = {
    "a delete": "DELETE FROM {t} WHERE id BETWEEN 20 AND 139",
    "an inlined delete": "DELETE FROM {t} WHERE id = 15",
    "a delete of a whole file": "DELETE FROM {t} WHERE id BETWEEN 100 AND 199",
    "an update": "UPDATE {t} SET v = 1 WHERE id BETWEEN 20 AND 39",
    "an insert": "INSERT INTO {t} SELECT range, 0 FROM range(300, 400)",
    "an alter": "ALTER TABLE {t} ADD COLUMN w INTEGER DEFAULT 3",
    "a merge": "CALL ducklake_merge_adjacent_files('lake')",
    "a rewrite": "CALL ducklake_rewrite_data_files('lake', 't', delete_threshold => 0.01)",
    "a flush": "CALL ducklake_flush_inlined_data('lake')",
}
PASSING = ("an insert", "an alter")


@pytest.fixture
def model(lake):
    lake.sql("CREATE TABLE t (id INTEGER, v INTEGER)")
    model = Model(lake)
    model.both(*(f"INSERT INTO {{t}} SELECT range, 0 FROM range({start}, {start + 100})" for start in (0, 100, 200)))
    model.both("DELETE FROM {t} WHERE id BETWEEN 50 AND 69", "DELETE FROM {t} WHERE id = 90")
    return model


def apply_to_plain(model, statement):
    if not statement.startswith("CALL"):
        model.plain(statement)
    model.record()


@pytest.mark.parametrize("change", CHANGES)
def test_duckdb_commits_while_the_files_are_being_written(lake, stage, model, change):
    gate = stage.gate(CLAIM)
    ours = stage.start("compact", "t")
    ours.reach(gate)
    lake.sql(CHANGES[change].replace("{t}", "t"))
    apply_to_plain(model, CHANGES[change])
    gate.open()
    assert ours.finish().report["warnings"] == []
    assert orphans(lake) == set()
    lake.maintain("cleanup")
    model.verify()
    assert len(lake.live_files()) <= 2


@pytest.mark.parametrize("change", [change for change in CHANGES if change != "a flush"])
def test_an_open_transaction_aborts_or_takes_effect(lake, model, change):
    with lake.another_connection() as rival:
        rival.execute("BEGIN")
        rival.execute(CHANGES[change].replace("{t}", "t")).fetchall()
        assert lake.change("compact", "t")["data_files_written"] == 1
        model.record()
        if change in PASSING:
            rival.execute("COMMIT")
            apply_to_plain(model, CHANGES[change])
        else:
            with pytest.raises(duckdb.TransactionException, match="onflict"):
                rival.execute("COMMIT")
    model.verify()


@pytest.mark.parametrize("order", [None, "id DESC"], ids=["unsorted", "sorted"])
def test_a_delete_before_every_claim_does_not_starve_it(lake, stage, model, order):
    if order:
        lake.sql(f"ALTER TABLE t SET SORTED BY ({order})")
    gate, ours = stage.gate(CLAIM), stage.start("compact", "t")
    for row in range(20):
        until(lambda gate=gate: gate.reached.is_set() or ours.ended())
        if ours.ended():
            break
        model.delete(f"id IN ({row}, {row + 100}, {row + 200})")
        passed, gate = gate, stage.gate(CLAIM)
        passed.open()
    assert ours.ended(), "it should have won by now"
    assert ours.finish().report["warnings"] == []
    assert len(lake.live_files()) == 1
    lake.maintain("cleanup")
    model.verify()


def test_an_open_reader_keeps_its_view(lake, model):
    with lake.another_connection() as reader:
        reader.execute("BEGIN")
        rows = reader.execute("SELECT rowid, * FROM t ORDER BY id").fetchall()
        lake.change("compact", "t")
        assert reader.execute("SELECT rowid, * FROM t ORDER BY id").fetchall() == rows


@pytest.mark.parametrize("racer", ["id BETWEEN 30 AND 49", "id = 25"], ids=["two files", "inlined and in a file"])
@pytest.mark.parametrize("cure", ["repair", "compact"])
def test_what_two_racing_duckdb_deletes_leave_is_mended(lake, racer, cure):
    lake.sql("CREATE TABLE t AS SELECT range AS id FROM range(100)")
    model = Model(lake)
    model.both("DELETE FROM {t} WHERE id < 20")
    with lake.another_connection() as rival:
        rival.execute(f"BEGIN; DELETE FROM t WHERE {racer}")
        model.both("DELETE FROM {t} WHERE id BETWEEN 20 AND 59")
        rival.execute("COMMIT")
    model.record()
    assert lake.rows() != model.rows(), "the race should have done damage"
    assert "lakecull repair" in lake.cull("check", "t", status=1).text
    lake.change(cure, "t")
    lake.cull("check", "t")
    lake.maintain("cleanup")
    model.verify()


def test_a_repair_aborts_an_open_delete_that_has_read_the_damage(lake):
    lake.sql("CREATE TABLE t AS SELECT range AS id FROM range(100)", "DELETE FROM t WHERE id < 20")
    with lake.another_connection() as rival:
        rival.execute("BEGIN; DELETE FROM t WHERE id = 25")
        lake.sql("DELETE FROM t WHERE id BETWEEN 20 AND 59")
        rival.execute("COMMIT; BEGIN; DELETE FROM t WHERE id >= 80")
        assert lake.change("repair", "t")["files_repaired"] == 1
        with pytest.raises(duckdb.TransactionException, match="onflict"):
            rival.execute("COMMIT")
    assert_same_rows(lake.scan_rows(), lake.rows(), "lakecull's rows")
    assert lake.count() == 40
