"""A SQLite catalog, shared with the other copies of SQLite in the same process."""

import logging
import os
import select
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import lakecull
import pyarrow as pa
import pytest

PATIENCE = 60


def sqlite(path="lake.sqlite"):
    return closing(sqlite3.connect(path, isolation_level=None, check_same_thread=False))


def is_locked_out(statement, path="lake.sqlite"):
    """Whether a lock keeps another process from running the statement."""
    script = "import sqlite3, sys; sqlite3.connect(sys.argv[1], timeout=0).execute(sys.argv[2]).fetchall()"
    done = subprocess.run([sys.executable, "-c", script, path, statement], capture_output=True, text=True)
    assert done.returncode == 0 or "database is locked" in done.stderr, done.stderr
    return done.returncode != 0


def helpers(parent=None):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            is_child = f"\nPPid:\t{parent or os.getpid()}\n" in (process / "status").read_text(errors="replace")
            if is_child and b"serve_sqlite" in (process / "cmdline").read_bytes():
                found.append(int(process.name))
    assert found
    return found


def has_ended(watched):
    try:
        return bool(select.select([watched], [], [], PATIENCE)[0])
    finally:
        os.close(watched)


def row_five_after(work):
    """An input that runs `work` once the call that reads it is under way."""

    def batches():
        work()
        yield pa.record_batch({"id": [5]})

    return pa.RecordBatchReader.from_batches(pa.schema({"id": pa.int64()}), batches())


def test_a_commit_waits_for_a_transaction_that_began_during_the_call(table, rows, monkeypatch):
    warnings = []
    with sqlite() as other:

        def commit_the_other(message):
            warnings.append(message)
            other.execute("COMMIT")

        monkeypatch.setattr(logging.getLogger("lakecull"), "warning", commit_the_other)
        table.append(row_five_after(lambda: other.executescript("BEGIN IMMEDIATE; CREATE TABLE ours AS SELECT 7")))
        assert ["waiting for another program" in warning for warning in warnings] == [True]
        assert other.execute("SELECT * FROM ours").fetchall() == [(7,)]
        assert other.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert rows(table) == [(1, "a"), (2, "b"), (3, "c"), (4, "d"), (5, None)]


@pytest.mark.parametrize(
    ("address", "mode"), [("ducklake:lake.sqlite", "DELETE"), ("ducklake:sqlite:lake.sqlite", "WAL")]
)
def test_a_lock_of_this_process_outlasts_a_call(table, rows, address, mode):
    with sqlite() as other:
        other.executescript(f"PRAGMA journal_mode = {mode}; BEGIN IMMEDIATE")
        table = lakecull.connect(address).table("t")
        assert len(rows(table)) == table.delete(all=True, dry_run=True).rows_deleted == 4
        assert is_locked_out("BEGIN IMMEDIATE")
        other.execute("COMMIT")
        assert table.delete(all=True).rows_deleted == 4
        assert not is_locked_out("BEGIN IMMEDIATE")


def test_an_erasure_does_not_open_a_catalog_that_lies_in_the_tables_folder():
    path = "data/main/t/lake.sqlite"
    table = lakecull.connect(f"ducklake:sqlite:{path}").table("t")
    table.append(pa.table({"id": [1, 2]}), create=True, data_path="data")
    with sqlite(path) as other:
        # In this mode even an idle connection holds a lock.
        other.executescript("PRAGMA journal_mode = WAL; SELECT * FROM ducklake_table")
        assert table.erase("id = 1").complete
        assert is_locked_out("PRAGMA journal_mode = DELETE", path)


def test_an_unread_duckdb_result_from_the_same_lake_goes_in(lake):
    lake.sql("CREATE TABLE t AS SELECT range AS id FROM range(300000)")
    table, copy = map(lakecull.connect(lake.attach_string).table, ["t", "copied"])
    assert copy.append(lake.con.sql("FROM t"), create=True).rows_inserted == 300_000
    assert table.delete(keys=lake.con.sql("FROM t WHERE id > 1"), on="id").rows_deleted == 299_998
    assert lake.sql("FROM t ORDER BY id") == [(0,), (1,)]


def test_a_helper_that_dies_is_replaced(table):
    def kill_helpers():
        for helper in helpers():
            watched = os.pidfd_open(helper)
            os.kill(helper, signal.SIGKILL)
            assert has_ended(watched)

    kill_helpers()
    assert table.append(row_five_after(kill_helpers)).rows_inserted == 1
    assert table.count() == 5


def test_a_helper_leaves_signals_to_its_parent_and_ends_with_it_though_a_fork_lives_on(table, programs):
    script = """
import lakecull, os, sys
table = lakecull.connect("ducklake:sqlite:lake.sqlite").table("t")
print(table.count(), flush=True)
input()
print(table.count(), flush=True)
if os.fork() == 0:
    sys.stdin.read()
os._exit(0)
"""
    words = [programs / "python", "-c", script]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as python:
        assert python.stdout.readline() == "4\n"
        helper = helpers(python.pid)[0]
        watched = os.pidfd_open(helper)
        assert os.getpgid(helper) != os.getpgid(python.pid)
        status = dict(line.split(":", 1) for line in Path(f"/proc/{helper}/status").read_text().splitlines())
        assert all(int(status["SigIgn"], 16) >> (number - 1) & 1 for number in (signal.SIGINT, signal.SIGTERM))
        print(file=python.stdin, flush=True)
        assert python.stdout.readline() == "4\n"
        assert has_ended(watched)


def test_a_helper_that_cannot_start_says_why(table, monkeypatch):
    monkeypatch.setattr("lakecull._native.VERSION", "0")
    with pytest.raises(lakecull.UnavailableError, match=r"helper process.* another version of lakecull"):
        table.count()


def test_a_helper_needs_neither_the_hosts_program_nor_its_folder(table, monkeypatch):
    Path("signal.py").write_text("raise SystemExit('imported from the working folder')")
    monkeypatch.setattr(sys, "executable", "/nowhere/uwsgi")
    assert table.count() == 4
