"""A scheduler and two executors over S3. Each process reaches the store through a proxy of its own, with gates."""

import dataclasses
import re
import select
import signal
import socket
import uuid
from contextlib import ExitStack

import pytest

from harness import Model, assert_same_rows, fresh_lake, load
from races.staging import Background, create_files, until
from servers import Proxy, ballista
from servers.proxy import FORBIDDEN

FILES = 80
TASKS = 6
"""Each file counts as a little over 1 MiB, and a task has at least 16."""
WRITE = rb"^PUT \S*-delete\.parquet"
READ = rb"^GET \S*part(=|%3D)"
LEASE = rb"^HEAD \S*/task"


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
        self.cluster = stack.enter_context(ballista(executors, executor_timeout))
        load(lake.con, "httpfs")
        lake.sql(s3.duckdb_secret)
        lake.data_path = f"s3://{s3.bucket}/{uuid.uuid4().hex}/"
        lake.attach()
        create_files(lake, FILES, 50)
        self.model = Model(lake)
        self.first = self.state()

    def state(self):
        return self.lake.snapshot(), self.s3.objects(self.lake.data_path)

    def delete(self, where, *flags):
        ours = Background(
            "delete", self.lake.attach_string, "t", "--where", where, "--json", *self.cluster.flags, *flags
        )
        self.stack.callback(ours.process.kill)
        return ours

    def hold_both(self, start):
        """Starts a delete, and waits until each executor has stored a delete file without knowing it."""
        gates = [link.gate(WRITE, holds_reply=True) for link in self.links]
        ours = start()
        for gate in gates:
            ours.reach(gate)
        return ours, gates

    def kill(self, server):
        server.kill()
        server.wait()

    def deleted(self, where):
        """Checks every snapshot against the plain table, and that storage holds no file that the lake does not."""
        self.model.plain(f"DELETE FROM {{t}} WHERE {where}")
        self.model.record()
        for snapshot, rows in self.model.history.items():
            assert_same_rows(self.lake.rows(at=snapshot), rows, f"DuckDB's rows at {snapshot}")
        assert self.lake.cull("check", "t", "--json").report["findings"] == []


@pytest.fixture
def stage(request, catalog_backend, tmp_path, s3, monkeypatch):
    with ExitStack() as stack:
        lake = stack.enter_context(fresh_lake(catalog_backend, tmp_path))
        yield Stage(lake, s3, stack, monkeypatch, getattr(request, "param", 600))


def count(pattern, *links):
    return sum(bool(re.search(pattern, request)) for link in links for request in link.requests)


def test_executors_scan_and_write_and_the_result_is_the_local_one(stage):
    for where in ("k = 7", "k < 10 OR (part = 3 AND k <> 99)"):
        local = stage.lake.change("delete", "t", "--where", where, "--dry-run")
        for link in (stage.client, *stage.links):
            link.requests.clear()
        report = stage.delete(where).finish().report
        for key in ("rows_deleted", "files_scanned", "files_dropped", "delete_files_written", "bytes_read"):
            assert report[key] == local[key], key
        assert count(READ, stage.client) + count(WRITE, stage.client) == 0
        assert all(count(WRITE, link) > 0 for link in stage.links)
        assert count(WRITE, *stage.links) == report["delete_files_written"]
        stage.deleted(where)


@pytest.mark.parametrize("stage", [15], indirect=True)
def test_an_executor_is_killed_in_a_task(stage):
    ours, gates = stage.hold_both(lambda: stage.delete("k = 7"))
    stage.kill(stage.cluster.executors[0])
    gates[1].open()
    assert ours.finish().report["rows_deleted"] == FILES
    assert count(WRITE, *stage.links) > FILES, "no task ran twice"
    stage.deleted("k = 7")


def test_an_executor_is_killed_with_results_that_nobody_has_fetched(stage):
    slow = stage.links[1].gate(WRITE)
    ours = stage.delete("k = 7")
    ours.reach(slow)
    until(lambda: stage.cluster.tasks_reported() == TASKS - 1)
    stage.kill(stage.cluster.executors[0])
    slow.open()
    assert ours.finish().report["rows_deleted"] == FILES
    assert count(WRITE, stage.links[1]) == FILES
    stage.deleted("k = 7")


def test_a_task_that_storage_refuses_runs_again(stage):
    stage.links[0].gate(WRITE, holds_reply=True).open(FORBIDDEN)
    assert stage.delete("k = 7").finish().report["rows_deleted"] == FILES
    assert count(WRITE, *stage.links) > FILES
    stage.deleted("k = 7")


@pytest.mark.parametrize("stage", [15], indirect=True)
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
        # Frozen, they do not give up on the scheduler before the client does.
        for executor in stage.cluster.executors:
            executor.send_signal(signal.SIGSTOP)
        stage.kill(stage.cluster.scheduler)
    else:
        # Frozen, it cannot pass on a cancellation, so only the lease tells the executors that the delete has ended.
        stage.cluster.scheduler.send_signal(signal.SIGSTOP)
        ours.process.send_signal(signal.SIGINT)
    assert "nothing was committed" in ours.finish(1).stderr

    looks = stage.links[1].gate(LEASE)
    for executor in stage.cluster.executors:
        executor.send_signal(signal.SIGCONT)
    stored.open()
    late.open()
    until(looks.reached.is_set)
    assert stage.state() != stage.first, "no file was written after the client had cleaned up"
    looks.open()
    until(lambda: stage.state() == stage.first)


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
    gates = [link.gate(LEASE) for link in stage.links]
    ours = stage.delete("k = 7")
    for gate in gates:
        ours.reach(gate)
    stage.lake.maintain("merge", "expire", "cleanup")
    stage.model.history.clear()
    for gate in gates:
        gate.open()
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
        ours, gates = stage.hold_both(lambda: stage.delete("k = 7"))
        job = [url for url in stage.state()[1] - stage.first[1] if not url.endswith(".parquet")]
        assert sorted(url.rpartition("/")[2] for url in job) == ["files", "task"]
        stored = [stage.s3.filesystem().open_input_file(url.removeprefix("s3://")).read() for url in job]
        for gate in gates:
            gate.open()
        ours.finish()
    for sent in (b"".join(tap.requests), *stored):
        assert stage.lake.data_path.encode() in sent
        assert stage.s3.secret.encode() not in sent
        assert str(stage.lake.folder).encode() not in sent
