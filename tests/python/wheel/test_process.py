"""Living in somebody else's process: threads, signals, forks and terminals."""

import _thread
import logging
import multiprocessing
import operator
import os
import pty
import select
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import lakecull
import pyarrow as pa
import pytest

from races.staging import COMMIT
from servers import Proxy

PATIENCE = 60
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def reader(batches):
    return pa.RecordBatchReader.from_batches(pa.schema({"id": pa.int64()}), batches)


def in_fork(work):
    """What `work` returns or raises in a forked process."""

    def report(pipe):
        try:
            pipe.send(work())
        except Exception as error:
            pipe.send(error)

    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(target=report, args=(theirs,))
    child.start()
    try:
        assert ours.poll(PATIENCE), "the child hangs"
        return ours.recv()
    finally:
        child.kill()
        child.join()


@contextmanager
def held_append(table):
    """Another thread's append, which waits for its input until the block ends."""
    reached, released = threading.Event(), threading.Event()

    def batches():
        reached.set()
        assert released.wait(PATIENCE)
        yield pa.record_batch({"id": [5]})

    with ThreadPoolExecutor() as pool:
        append = pool.submit(table.append, reader(batches()))
        assert reached.wait(PATIENCE)
        try:
            yield
        finally:
            released.set()
        assert append.result().rows_inserted == 1


def test_other_threads_run_and_change_the_table_during_a_call(table, rows):
    with held_append(table):
        assert table.delete("id < 4").rows_deleted == 3
    assert rows(table) == [(4, "d"), (5, None)]


def test_handles_and_scans_work_in_a_fork_and_in_its_fork(table, rows):
    scan = table.scan()
    table.delete("id % 4 = 1")

    def child():
        return pa.table(scan).num_rows, table.delete("id % 4 = 2").rows_deleted, in_fork(grandchild)

    def grandchild():
        return table.delete("id % 4 = 3").rows_deleted

    assert in_fork(child) == (4, 1, 1)
    assert (pa.table(scan).num_rows, rows(table)) == (4, [(4, "d")])


def open_files():
    """Those of this process and of its children."""
    files = set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if f"Pid:\t{os.getpid()}\n" in (process / "status").read_text(errors="replace"):
                files |= {os.path.realpath(file) for file in (process / "fd").iterdir()}
    return files


def test_no_connection_outlives_a_call_or_stays_with_a_scan(table):
    scan = table.scan()
    catalog = str(Path("lake.sqlite").resolve())
    for _ in range(20):
        table.count()
        assert catalog not in open_files()
    assert pa.table(scan).num_rows == 4


def test_what_a_fork_cannot_inherit_is_refused(table):
    stream = pa.RecordBatchReader.from_stream(table.scan())
    assert "before a fork" in str(in_fork(stream.read_all))
    with held_append(table):
        assert isinstance(in_fork(table.count), lakecull.UnavailableError)


@pytest.mark.parametrize(("number", "raised"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, TimeoutError)])
def test_a_signal_stops_the_change_and_removes_its_files(table, tmp_path, number, raised):
    files, history = set(tmp_path.rglob("*.parquet")), table.history()

    def endless():
        batch = pa.record_batch({"id": pa.array(range(200_000))})
        while set(tmp_path.rglob("*.parquet")) == files:
            yield batch
        os.kill(os.getpid(), number)
        while True:
            yield batch.slice(0, 1)

    def time_out(*_):
        raise TimeoutError

    handlers = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: time_out}
    previous = signal.signal(number, handlers[number])
    try:
        with pytest.raises(raised) as caught:
            table.append(reader(endless()))
    finally:
        signal.signal(number, previous)
    assert (caught.value.report, set(tmp_path.rglob("*.parquet")), table.history()) == (None, files, history)


@pytest.mark.backends("postgres")
def test_ctrl_c_during_the_commit_carries_the_report(lake, caplog):
    lake.sql("CREATE TABLE t AS SELECT range AS id FROM range(100)")
    url = urlsplit(lake.url)
    with Proxy(url.hostname, url.port) as proxy, ThreadPoolExecutor() as pool:
        gate = proxy.gate(COMMIT, holds_reply=True)

        def interrupt(*_):
            gate.open()
            raise KeyboardInterrupt

        previous = signal.signal(signal.SIGINT, interrupt)
        pool.submit(lambda: gate.reached.wait(PATIENCE) and os.kill(os.getpid(), signal.SIGINT))
        address = lake.url.replace(f":{url.port}/", f":{proxy.port}/") + "?sslmode=disable"
        try:
            with pytest.raises(KeyboardInterrupt) as caught:
                lakecull.connect(address).table("t").delete("id < 10")
        finally:
            signal.signal(signal.SIGINT, previous)
    assert (caught.value.report.snapshot, lake.count()) == (lake.snapshot(), 90)
    assert any(record.levelno == logging.WARNING and "too late" in record.message for record in caplog.records)


@pytest.mark.parametrize(("number", "raised"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, TimeoutError)])
def test_a_signal_during_a_read_stops_it_and_is_not_lost(table, number, raised):
    stream, handled = pa.RecordBatchReader.from_stream(table.scan()), []

    def handler(*_):
        handled.append(raised())
        raise handled[-1]

    def read():
        try:
            # No Python code runs between these two, so the stream is the first to see the signal.
            list(map(operator.call, [partial(_thread.interrupt_main, number), stream.read_all]))
        except pa.ArrowException:
            time.sleep(0)

    previous = signal.signal(number, handler)
    try:
        with pytest.raises(raised) as caught:
            read()
    finally:
        signal.signal(number, previous)
    assert (handled, signal.getsignal(signal.SIGVTALRM)) == ([caught.value], signal.SIG_DFL)


def test_ctrl_c_stops_the_command(table, programs):
    os.mkfifo("rows.csv")
    words = [programs / "lakecull", "append", "ducklake:sqlite:lake.sqlite", "t", "--from", "rows.csv"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as command, open("rows.csv", "w"):
        command.send_signal(signal.SIGINT)
        assert command.wait(PATIENCE) == 1
        assert "nothing was committed" in command.stderr.read()


def test_a_terminal_shows_progress(table, programs):
    os.mkfifo("rows.csv")
    script = "import lakecull; lakecull.connect('ducklake:sqlite:lake.sqlite').table('t').append('rows.csv')"
    ours, theirs = pty.openpty()
    with subprocess.Popen([programs / "python", "-c", script], stderr=theirs, env={"TERM": "xterm"}) as python:
        with open("rows.csv", "w") as pipe:
            shown = b""
            while b"reading" not in shown and b"writing" not in shown:
                assert select.select([ours], [], [], PATIENCE)[0], shown
                shown += os.read(ours, 1000)
            pipe.write("id,name\n5,e\n")
        assert python.wait(PATIENCE) == 0
    os.close(ours)
    os.close(theirs)
    assert table.count() == 5
