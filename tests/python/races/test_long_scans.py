"""A delete from many masked files is overtaken by another commit, and skips snapshot ids. DuckDB must not mind."""

import os

import duckdb
import pytest

from harness import Model, literal
from races.staging import Background, create_files, orphans, until

FILES = 70


def overtaken_delete(lake, model, meanwhile=lambda: None):
    """Deletes k = 1. Unmatched keys are listed between the scan and the claim, so a pipe is a gate there."""
    keys, gate = lake.folder / "keys.csv", lake.folder / "gate"
    keys.write_text("k\n1\n")
    os.mkfifo(gate)
    before = len(lake.files())
    ours = Background("delete", lake.attach_string, "t", "--keys", str(keys), "--on=k", f"--unmatched={gate}", "--json")
    try:
        until(lambda: ours.ended() or len(lake.files()) >= before + FILES)
        lake.sql("CREATE TABLE neighbour (id INTEGER)")
        model.record()
        overtaker = lake.snapshot()
        meanwhile()
        assert not ours.ended()
        gate.read_text()
        report = ours.finish().report
    finally:
        ours.process.kill()
    assert report["delete_files_written"] == FILES
    assert report["snapshot"] == lake.snapshot() > overtaker + 1000
    model.history[overtaker + 1] = model.history[report["snapshot"] - 1] = model.rows()
    model.plain("DELETE FROM {t} WHERE k = 1")
    model.record()
    return report["snapshot"]


@pytest.fixture
def model(lake):
    create_files(lake, FILES, 30)
    model = Model(lake)
    model.delete("k = 0")
    return model


@pytest.mark.backends("sqlite", "postgres", "mysql")
def test_duckdb_reads_changes_and_maintains_a_lake_with_skipped_ids(lake, model):
    snapshot = overtaken_delete(lake, model)
    assert not orphans(lake)
    assert lake.value("SELECT max(snapshot_id) FROM lake.snapshots()") == snapshot
    if lake.backend != "mysql":
        time = lake.value(f"SELECT snapshot_time::VARCHAR FROM lake.snapshots() WHERE snapshot_id = {snapshot}")
        assert lake.value(f"SELECT count(*) FROM t AT (TIMESTAMP => {literal(time)}::TIMESTAMPTZ)") == FILES * 28
    model.both("DELETE FROM {t} WHERE part < 2 AND k BETWEEN 10 AND 25")
    assert lake.snapshot() == snapshot + 1
    model.verify()
    model.verify_feed()

    assert lake.change("undo", "t", "--snapshot", snapshot, "--force")["rows_inserted"] == FILES
    model.plain(f"INSERT INTO {{t}} SELECT range, 1 FROM range({FILES})")
    model.record()
    if lake.backend != "mysql":
        lake.maintain("rewrite", "expire", "cleanup")
        assert lake.value("SELECT count(*) FROM lake.snapshots()") == 1
    model.history = {}
    model.verify()


@pytest.mark.backends("postgres")
def test_an_open_duckdb_transaction_never_commits_into_the_gap(lake, model):
    with lake.another_connection() as deleter, lake.another_connection() as creator:

        def begin():
            deleter.execute("BEGIN; DELETE FROM t WHERE part = 0 AND k BETWEEN 10 AND 25")
            creator.execute("BEGIN; CREATE TABLE late (id INTEGER)")

        snapshot = overtaken_delete(lake, model, begin)
        with pytest.raises(duckdb.TransactionException, match="onflict"):
            deleter.execute("COMMIT")
        creator.execute("COMMIT")
    assert lake.snapshot() == snapshot + 1
    model.verify()
