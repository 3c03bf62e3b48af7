"""A scheduler and two executors over S3. Each process reaches the store through a proxy of its own, with gates."""

import dataclasses
import os
import pty
import re
import select
import signal
import socket
import subprocess
import threading
import uuid
from contextlib import ExitStack, suppress

import pytest

from harness import Model, assert_same_rows, binary
from races.staging import Background, create_files, until
from servers import Proxy, ballista
from servers.proxy import FORBIDDEN
from servers.versions import VersionedBucket

FILES = 32
"""Each counts as a little over 1 MiB and a task has at least 16, so they make a task for each executor and one more."""
WRITE = rb"^PUT \S*-delete\.parquet"
COPY = rb"^PUT \S*part(=|%3D)\S*(?<!-delete)\.parquet"
READ = rb"^GET [^\s?]*part(=|%3D)"
REMOVAL = rb"^(DELETE|POST) "
FINISH = 9
"""How the call that reports a task begins."""
LEAST_TIMEOUT = 3

waits_out_the_timeout = pytest.mark.parametrize("stage", [LEAST_TIMEOUT], indirect=True)


class Lossy(Proxy):
    """An executor's way to the scheduler. It can lose one task's report, however often that is sent."""

    loses_a_report = False
    lost = b""

    def _relay(self, client: socket.socket, server: socket.socket) -> None:
        server.sendall(client.recv(len(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"), socket.MSG_WAITALL))
        while True:
            if select.select([client, server], [], [])[0][0] is server:
                if not (data := server.recv(1 << 20)):
                    return
                client.sendall(data)
                continue
            if not (header := client.recv(9, socket.MSG_WAITALL)):
                return
            length = int.from_bytes(header[:3])
            payload = client.recv(length, socket.MSG_WAITALL) if length else b""
            if self.loses_a_report and header[3] == 0 and payload[:1] == bytes([FINISH]):
                self.lost = self.lost or payload
                if payload == self.lost:
                    return
            server.sendall(header + payload)


class Stage:
    """A table whose scan takes several tasks, and a cluster for it."""

    def __init__(self, lake, s3, stack, monkeypatch, executor_timeout):
        self.lake, self.s3, self.stack = lake, s3, stack
        self.client, *self.links = (stack.enter_context(Proxy("127.0.0.1", s3.port)) for _ in range(3))
        client, *executors = (
            dataclasses.replace(s3, port=link.port).environment for link in (self.client, *self.links)
        )
        for name, value in client.items():
            monkeypatch.setenv(name, value)
        self.ways = []
        self.cluster = stack.enter_context(ballista(executors, executor_timeout, route=self._route))
        lake.sql(s3.duckdb_secret)
        lake.data_path = f"s3://{s3.bucket}/{uuid.uuid4().hex}/"
        lake.attach()
        create_files(lake, FILES, 50)
        self.model = Model(lake)
        self.first = self.state()

    def _route(self, port):
        self.ways.append(self.stack.enter_context(Lossy("127.0.0.1", port)))
        return self.ways[-1].port

    def state(self):
        return self.lake.snapshot(), self.s3.objects(self.lake.data_path)

    def start(self, command, *flags):
        ours = Background(command, self.lake.attach_string, "t", "--json", *self.cluster.flags, *flags)
        self.stack.callback(ours.process.kill)
        return ours

    def delete(self, where, *flags):
        return self.start("delete", "--where", where, *flags)

    def hold_both(self, start, write=WRITE):
        """Starts a change, and waits until each executor has stored a file without knowing it."""
        gates = [link.gate(write, holds_reply=True) for link in self.links]
        ours = start()
        for gate in gates:
            ours.reach(gate)
        return ours, gates

    def kill(self, server):
        server.kill()
        server.wait()

    def signal(self, number, *servers):
        for server in servers:
            server.send_signal(number)

    def deleted(self, where):
        self.changed(f"DELETE FROM {{t}} WHERE {where}")

    def changed(self, statement):
        """Checks every snapshot against the plain table, and that storage holds no file that the lake does not."""
        self.model.plain(statement)
        self.model.record()
        for snapshot, rows in self.model.history.items():
            assert_same_rows(self.lake.rows(at=snapshot), rows, f"DuckDB's rows at {snapshot}")
        assert self.lake.cull("check", "t", "--json").report["findings"] == []


@pytest.fixture
def stage(request, unattached_lake, s3, monkeypatch):
    with ExitStack() as stack:
        yield Stage(unattached_lake, s3, stack, monkeypatch, getattr(request, "param", 600))


def count(pattern, *links):
    return sum(bool(re.search(pattern, request)) for link in links for request in link.requests)


def test_executors_scan_and_write_and_the_result_is_the_local_one(stage):
    for where in ("k = 7", "k < 10 OR (part = 3 AND k <> 99)"):
        local = stage.lake.change("delete", "t", "--where", where, "--dry-run")
        for link in (stage.client, *stage.links):
            link.requests.clear()
        ours, gates = stage.hold_both(lambda where=where: stage.delete(where))
        for gate in gates:
            gate.open()
        report = ours.finish().report
        for key in ("rows_deleted", "files_scanned", "files_dropped", "delete_files_written", "bytes_read"):
            assert report[key] == local[key], key
        assert count(READ, stage.client) + count(WRITE, stage.client) == 0
        assert count(WRITE, *stage.links) == report["delete_files_written"]
        stage.deleted(where)


@waits_out_the_timeout
def test_an_executor_is_killed_in_a_task(stage):
    ours, gates = stage.hold_both(lambda: stage.delete("k = 7"))
    stage.kill(stage.cluster.executors[0])
    gates[1].open()
    assert ours.finish().report["rows_deleted"] == FILES
    assert count(WRITE, *stage.links) > FILES, "no task ran twice"
    stage.deleted("k = 7")


@waits_out_the_timeout
@pytest.mark.parametrize("command", ["update", "compact", "erase"])
def test_an_executor_is_killed_while_it_copies_rows(stage, command):
    flags, statement = {
        "update": (["--set", "k = -k", "--where", "k = 7"], "UPDATE {t} SET k = -k WHERE k = 7"),
        "compact": ([], "FROM {t}"),
        "erase": (["--where", "k = 7"], "DELETE FROM {t} WHERE k = 7"),
    }[command]
    if command == "update":
        stage.lake.sql("CALL lake.set_option('target_file_size', '100B')")
    stage.model.delete("k = 9")
    stage.client.requests.clear()
    ours, gates = stage.hold_both(lambda: stage.start(command, *flags), COPY)
    stage.kill(stage.cluster.executors[0])
    gates[1].open()
    report = ours.finish().report
    assert count(COPY, *stage.links) > report["data_files_written"] + report.get("history_files_written", 0)
    assert (report["data_files_written"], count(COPY, stage.client)) == (FILES, 0)
    if command == "erase":
        assert (report["complete"], report["rows_erased"]) == (True, FILES)
        for snapshot, rows in stage.model.history.items():
            stage.model.history[snapshot] = type(rows)(row for row in rows.elements() if row[1] != "7")
    else:
        assert count(READ, stage.client) == 0
    stage.changed(statement)


def test_a_dead_executors_copies_stay_neither_as_versions_nor_as_unfinished_uploads(unattached_lake, s3, monkeypatch):
    lake, bucket = unattached_lake, VersionedBucket.create(s3, f"versions-{uuid.uuid4().hex[:8]}")
    with ExitStack() as stack:
        stage = Stage(lake, dataclasses.replace(s3, bucket=bucket.name), stack, monkeypatch, LEAST_TIMEOUT)
        # The first file is sent in parts, and both make one task.
        lake.sql("CREATE TABLE large AS SELECT range AS k, hash(range) AS a, hash(-range) AS b FROM range(600000)")
        lake.sql("INSERT INTO large SELECT range, 0, 0 FROM range(20)")
        parts = [link.gate(rb"^PUT \S*partNumber=", holds_reply=True) for link in stage.links]
        ours = Background("erase", lake.attach_string, "large", "--where", "k = 7", "--json", *stage.cluster.flags)
        stack.callback(ours.process.kill)
        until(lambda: any(gate.reached.is_set() for gate in parts) or ours.ended())
        victim = [gate.reached.is_set() for gate in parts].index(True)
        until(lambda: any("-erase-" in url for url in stage.state()[1]))
        assert len(bucket.unfinished_uploads()) == 1
        stage.kill(stage.cluster.executors[victim])
        parts[1 - victim].open()
        assert ours.finish().report["complete"]
        assert bucket.unfinished_uploads() == []
        assert len([key for key, _ in bucket.versions() if "/large/" in key]) == 2
        assert lake.count("large") == 600_018


def test_an_erasure_is_verified_on_the_cluster_and_no_dry_run_stores_anything(stage):
    assert stage.start("erase", "--where", "k = 7", "--dry-run").finish().report["rows_erased"] == FILES
    assert stage.delete("k = 7", "--dry-run").finish().report["rows_deleted"] == FILES
    update = stage.start("update", "--set", "k = -k", "--where", "k = 7", "--dry-run")
    assert update.finish().report["rows_updated"] == FILES
    assert count(rb"^(PUT|POST|DELETE) ", stage.client, *stage.links) == 0
    assert stage.start("erase", "--where", "k = 7").finish().report["complete"]
    copy_read = rb"^GET [^\s?]*-erase-"
    assert count(copy_read, stage.client) == 0
    assert count(copy_read, *stage.links) >= FILES


@waits_out_the_timeout
def test_a_lost_report_times_out_and_its_task_runs_again(stage):
    stage.ways[0].loses_a_report = True
    ours, gates = stage.hold_both(lambda: stage.delete("k = 7"))
    for gate in gates:
        gate.open()
    assert ours.finish().report["rows_deleted"] == FILES
    assert stage.ways[0].lost
    assert count(WRITE, *stage.links) > FILES
    stage.deleted("k = 7")


@waits_out_the_timeout
def test_an_executor_that_wakes_after_the_commit_removes_what_it_writes(stage):
    late, other = (link.gate(WRITE) for link in stage.links)
    ours = stage.delete("k = 7")
    ours.reach(late)
    stage.signal(signal.SIGSTOP, stage.cluster.executors[0])
    other.open()
    assert ours.finish().report["rows_deleted"] == FILES
    committed = stage.state()
    late.open()
    until(lambda: stage.state() != committed)
    stage.signal(signal.SIGCONT, stage.cluster.executors[0])
    until(lambda: stage.state() == committed)
    stage.deleted("k = 7")


def test_an_executor_that_is_stopped_gives_its_task_back_at_once(stage):
    ours, gates = stage.hold_both(lambda: stage.delete("k = 7"))
    stage.cluster.executors[0].terminate()
    for gate in gates:
        gate.open()
    assert (ours.finish().report["rows_deleted"], stage.cluster.executors[0].wait()) == (FILES, 0)
    stage.deleted("k = 7")


def test_an_executor_that_is_stopped_does_not_remove_the_file_that_the_client_looks_for(stage):
    look, other = stage.client.gate(rb"^HEAD \S*-delete\.parquet"), stage.links[1].gate(WRITE)
    ours = stage.delete("k = 7")
    ours.reach(look)
    stage.cluster.executors[0].terminate()
    until(lambda: "stopping" in (stage.cluster.folder / "executor-1/server.log").read_text())
    look.open()
    other.open()
    assert (ours.finish().report["rows_deleted"], stage.cluster.executors[0].wait()) == (FILES, 0)
    assert (count(WRITE, *stage.links), count(REMOVAL, *stage.links)) == (FILES, 0)
    stage.deleted("k = 7")


@pytest.mark.parametrize(("command", "write", "shown"), [("delete", WRITE, b"scanning"), ("erase", COPY, b"rewriting")])
def test_progress_moves_while_a_task_is_held(stage, command, write, shown):
    held = stage.links[0].gate(write)
    others = stage.links[1].gate(write)
    ours, theirs = pty.openpty()
    arguments = [binary(), command, stage.lake.attach_string, "t", "--where", "k = 7", *stage.cluster.flags]
    environment = {**os.environ, "TERM": "xterm"}
    process = subprocess.Popen(arguments, stdin=subprocess.DEVNULL, stdout=theirs, stderr=theirs, env=environment)
    stage.stack.callback(process.kill)
    os.close(theirs)
    seen = bytearray()

    def watch():
        """A terminal that nobody reads would block the bar."""
        with os.fdopen(ours, "rb", buffering=0) as terminal, suppress(OSError):
            while more := terminal.read(1024):
                seen.extend(more)

    threading.Thread(target=watch, daemon=True).start()
    until(held.reached.is_set)
    others.open()
    until(lambda: re.search(shown + rb" [^\r\n]* [5-9]\d% of 1,600 rows", bytes(seen)))
    held.open()
    assert process.wait() == 0


def test_a_task_that_storage_refuses_runs_again(stage):
    ours, gates = stage.hold_both(lambda: stage.delete("k = 7"))
    gates[0].open(FORBIDDEN)
    gates[1].open()
    assert ours.finish().report["rows_deleted"] == FILES
    assert count(WRITE, *stage.links) > FILES
    stage.deleted("k = 7")


@waits_out_the_timeout
def test_every_executor_is_killed(stage):
    ours, _ = stage.hold_both(lambda: stage.delete("k = 7"))
    for executor in stage.cluster.executors:
        stage.kill(executor)
    assert "nothing was committed" in ours.finish(1).stderr
    assert stage.state() == stage.first


@pytest.mark.parametrize("ending", ["scheduler killed", "client interrupted"])
def test_a_delete_that_ends_early_commits_nothing_and_leaves_nothing(stage, ending):
    stored, late = stage.links[0].gate(WRITE, holds_reply=True), stage.links[1].gate(WRITE)
    ours = stage.delete("k = 7")
    ours.reach(stored)
    ours.reach(late)
    if ending == "scheduler killed":
        stage.kill(stage.cluster.scheduler)
    else:
        ours.process.send_signal(signal.SIGINT)
    assert "nothing was committed" in ours.finish(1).stderr

    stored.open()
    late.open()
    # An executor removes nothing until its writes have landed, which for this one is after the client has gone.
    until(lambda: count(REMOVAL, stage.links[1]) and stage.state() == stage.first)


def test_a_conflict_is_returned_or_retried_without_a_second_scan(stage):
    for k, retries, status in ((7, 0, 3), (8, 5, 0)):
        for link in stage.links:
            link.requests.clear()
        ours, gates = stage.hold_both(lambda k=k, retries=retries: stage.delete(f"k = {k}", f"--retries={retries}"))
        stage.model.delete(f"part = 5 AND k = {k + 10}")
        stage.model.both(f"INSERT INTO {{t}} SELECT {100 + k}, range FROM range(50)")
        stage.client.requests.clear()
        for gate in gates:
            gate.open()
        report = ours.finish(status).report
    assert (report["attempts"], report["rows_deleted"]) == (2, FILES + 2)
    assert count(WRITE, *stage.links) == FILES + 2
    assert count(READ, stage.client) == 0
    stage.deleted("k = 8")


def test_a_file_that_is_compacted_away_is_followed(stage):
    stage.model.both("INSERT INTO {t} SELECT 5, range FROM range(50)")
    stage.signal(signal.SIGSTOP, *stage.cluster.executors)
    ours = stage.delete("k = 7")
    until(lambda: stage.cluster.count("jobs") == 1)
    stage.lake.maintain("merge", "expire", "cleanup")
    stage.model.history.clear()
    # A task of the other executor could be under way when the attempt ends, and its files would be written again.
    stage.signal(signal.SIGCONT, stage.cluster.executors[0])
    assert ours.finish().report["rows_deleted"] == FILES + 1
    assert count(WRITE, *stage.links) == FILES
    stage.deleted("k = 7")


def test_a_broken_connection_to_the_scheduler_is_made_again(stage):
    with Proxy("127.0.0.1", stage.cluster.port) as link:
        stage.cluster = dataclasses.replace(stage.cluster, port=link.port)
        ours, gates = stage.hold_both(lambda: stage.delete("k = 7"))
        poll = link.gate(rb".")
        poll.open("cut")
        ours.reach(poll)
        for gate in gates:
            gate.open()
        assert ours.finish().report["rows_deleted"] == FILES
    assert count(WRITE, *stage.links) == FILES


class Tap(Proxy):
    """Keeps all that clients send."""

    def _relay(self, client: socket.socket, server: socket.socket) -> None:
        while data := (sender := select.select([client, server], [], [])[0][0]).recv(1 << 20):
            if sender is client:
                self.requests.append(data)
            (server if sender is client else client).sendall(data)


def test_no_secret_and_no_catalog_travels(stage):
    with Tap("127.0.0.1", stage.cluster.port) as tap:
        stage.cluster = dataclasses.replace(stage.cluster, port=tap.port)
        stage.delete("k = 7").finish()
    sent = b"".join(tap.requests)
    assert stage.lake.data_path.encode() in sent
    assert stage.s3.secret.encode() not in sent
    assert str(stage.lake.folder).encode() not in sent
