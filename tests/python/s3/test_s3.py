"""Lakes whose files are on a real S3 server, which lakecull reaches through a proxy."""

import dataclasses
import random
import re
import uuid
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness import Model, assert_same_rows, fresh_lake, lakecull, load
from races.staging import Background, create_files, until
from servers import Proxy
from servers.proxy import FORBIDDEN

SLOW_DOWN = b"HTTP/1.1 503 Slow Down\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"


@pytest.fixture(autouse=True)
def proxy(s3, monkeypatch):
    with Proxy("127.0.0.1", s3.port) as proxy:
        for name, value in dataclasses.replace(s3, port=proxy.port).environment.items():
            monkeypatch.setenv(name, value)
        yield proxy


@pytest.fixture
def lake(catalog_backend, tmp_path, s3):
    with fresh_lake(catalog_backend, tmp_path) as lake:
        load(lake.con, "httpfs")
        lake.sql(s3.duckdb_secret)
        lake.data_path = f"s3://{s3.bucket}/{uuid.uuid4().hex}/"
        yield lake


def verify(model):
    """Like `Model.verify`, without the checks that need the files on disk."""
    for snapshot, rows in model.history.items():
        assert_same_rows(model.lake.rows(at=snapshot), rows, f"DuckDB's rows at {snapshot}")
        assert_same_rows(model.lake.scan_rows("t", "--snapshot", snapshot), rows, f"lakecull's rows at {snapshot}")
    assert model.lake.count() == model.rows().total()
    model.lake.cull("check", "t")


def methods(proxy):
    """Takes the requests so far, and counts them by method. A listing is a GET with a query."""
    lines = [re.match(rb"([A-Z]+) (\S+)", request) for request in proxy.requests]
    proxy.requests.clear()
    return Counter("LIST" if b"list-type" in line[2] else line[1].decode() for line in lines if line)


@pytest.mark.backends("sqlite", "postgres")
@pytest.mark.parametrize("scheme", ["s3", "s3a"])
def test_duckdb_and_lakecull_take_turns(lake, scheme):
    lake.data_path = lake.data_path.replace("s3", scheme, 1)
    lake.attach()
    create_files(lake, 4, 1000)
    model = Model(lake)
    assert model.delete("k < 100")["delete_files_written"] == 4
    model.both("DELETE FROM {t} WHERE k >= 900")
    assert model.delete("k < 200 OR part = 3")["files_dropped"] == 1
    lake.sql("CALL ducklake_rewrite_data_files('lake', 't', delete_threshold => 0.01)")
    model.delete("k = 500")
    verify(model)


@pytest.mark.parametrize("folder", ["a b", "50%", "%20%2F", "a#b", "é+ü&x=1", "it's"])
def test_paths_are_literal(lake, s3, folder, tmp_path):
    lake.data_path += f"{folder}/"
    lake.attach()
    values = ["a b", "50%", "x/y", "é#?", "a+b"]
    lake.sql("CREATE TABLE t (p VARCHAR, k INTEGER)", "ALTER TABLE t SET PARTITIONED BY (p)")
    lake.con.execute("INSERT INTO t FROM unnest(?), range(20)", [values])
    model = Model(lake)
    pq.write_table(pa.table({"p": values * 2, "k": [1] * 5 + [99] * 5}), tmp_path / "rows.parquet")
    lake.change("append", "t", "--from", tmp_path / "rows.parquet")
    model.plain(f"INSERT INTO {{t}} FROM '{tmp_path}/rows.parquet'")
    model.record()
    assert model.delete("k < 5")["delete_files_written"] == 10
    verify(model)
    assert len(s3.objects(lake.data_path)) == 20


def test_a_scanned_file_costs_its_footer_and_merged_ranges(lake, proxy):
    lake.attach()
    lake.sql("CREATE TABLE t (part INTEGER, a INTEGER, b INTEGER, padding VARCHAR)")
    for part in range(4):
        lake.sql(f"INSERT INTO t SELECT {part}, range, hash(range) % 1000, md5(range::VARCHAR) FROM range(100000)")

    report = lake.change("delete", "t", "--where", "part < 3 AND (a = 5 OR b = 5)")
    assert (report["files_scanned"], report["files_skipped"]) == (3, 1)
    assert methods(proxy) == {"GET": 2 * 3, "PUT": 3}
    assert report["bytes_read"] < lake.catalog("SELECT min(file_size_bytes) FROM ducklake_data_file")[0][0]

    lake.change("delete", "t", "--where", "part < 3 AND (a = 6 OR b = 6)")
    assert methods(proxy) == {"GET": 3 * 3, "PUT": 3}

    assert lake.change("delete", "t", "--where", "part = 3")["files_dropped"] == 1
    assert not methods(proxy)


def test_files_are_fetched_and_written_side_by_side(lake, proxy):
    lake.attach()
    create_files(lake, 32, 50)
    reads, writes = ([proxy.gate(method) for _ in range(32)] for method in (rb"^GET ", rb"^PUT "))
    ours = Background("delete", lake.attach_string, "t", "--where", "k = 7", "--json")
    for gates in (reads, writes):
        until(lambda gates=gates: all(gate.reached.is_set() for gate in gates) or ours.ended())
        for gate in gates:
            gate.open()
    assert ours.finish().report["rows_deleted"] == 32
    assert methods(proxy)["PUT"] == 32


@pytest.mark.parametrize(
    ("fate", "holds_reply"), [(SLOW_DOWN, False), ("cut", True), (None, False)], ids=["throttled", "cut", "silent"]
)
def test_passing_trouble_is_retried(lake, proxy, monkeypatch, fate, holds_reply):
    lake.attach()
    create_files(lake, 2, 50)
    model = Model(lake)
    monkeypatch.setenv("AWS_TIMEOUT", "2s")
    gates = [proxy.gate(method, holds_reply) for method in (rb"^GET ", rb"^PUT ") for _ in range(4 if fate else 1)]
    for gate in gates if fate else []:
        gate.open(fate)
    model.delete("k = 7")
    assert all(gate.reached.is_set() for gate in gates)
    verify(model)


def test_a_refused_write_takes_the_other_files_with_it(lake, s3, proxy):
    lake.attach()
    create_files(lake, 6, 50)
    before = (lake.snapshot(), s3.objects(lake.data_path))
    proxy.gate(rb"^PUT ", holds_reply=True).open(FORBIDDEN)
    run = lake.cull("delete", "t", "--where", "k = 7", status=1)
    assert lake.data_path in run.stderr
    assert (lake.snapshot(), s3.objects(lake.data_path)) == before


def test_a_large_file_goes_up_in_parts(lake, proxy, tmp_path):
    noise = random.Random(1)
    rows = pa.table({"k": range(2000), "noise": [noise.randbytes(10_000) for _ in range(2000)]})
    pq.write_table(rows, tmp_path / "rows.parquet")
    lake.change("append", "t", "--create", "--data-path", lake.data_path, "--from", tmp_path / "rows.parquet")
    assert methods(proxy) == {"POST": 2, "PUT": 3}
    lake.attach()
    assert lake.sql("FROM t ORDER BY k") == [tuple(row.values()) for row in rows.to_pylist()]


def test_a_wrong_key_is_explained_and_never_printed(lake):
    lake.attach()
    create_files(lake, 1, 50)
    wrong = {"AWS_SECRET_ACCESS_KEY": "hunter2-key", "AWS_SESSION_TOKEN": "hunter2-token"}
    run = lakecull("delete", lake.attach_string, "t", "--where", "k = 7", status=1, env=wrong)
    assert "credentials" in run.stderr
    assert "hunter2" not in run.text + run.stderr


@pytest.mark.parametrize(("damage", "complaint"), [("removed", "does not exist"), ("truncated", "truncated")])
def test_a_damaged_object_is_named(lake, s3, damage, complaint):
    lake.attach()
    create_files(lake, 1, 50)
    [url] = s3.objects(lake.data_path)
    s3.filesystem().delete_file(url.removeprefix("s3://"))
    if damage == "truncated":
        with s3.filesystem().open_output_stream(url.removeprefix("s3://")) as stump:
            stump.write(b"PAR1")
    run = lake.cull("delete", "t", "--where", "k = 7", status=1)
    assert url in run.stderr
    assert complaint in run.stderr


def test_a_cleanup_removes_in_batches_and_nothing_after_a_broken_listing(lake, s3, proxy):
    lake.attach()
    create_files(lake, 1, 50)
    [live] = s3.objects(lake.data_path)
    lake.change("append", "t", "--from", lake.parquet("SELECT range::INT AS part, 0 AS k FROM range(1, 1004)"))
    lake.change("delete", "t", "--where", "part > 0")
    lakecull("expire", lake.attach_string, "--older-than", "0s")
    stored = s3.objects(lake.data_path)

    proxy.gate(rb"continuation-token").open(FORBIDDEN)
    assert "cannot list" in lake.cull("cleanup", "t", "--older-than", "0s", status=1).stderr
    assert s3.objects(lake.data_path) == stored

    methods(proxy)
    assert lake.change("cleanup", "t", "--older-than", "0s")["files_removed"] == 1003
    assert methods(proxy) == {"LIST": 2, "POST": 2}
    assert (s3.objects(lake.data_path), len(lake.rows())) == ({live}, 50)


def test_a_cleanup_keeps_a_file_that_is_named_under_another_scheme(lake, s3):
    lake.attach()
    lake.sql("CREATE TABLE t AS FROM range(50)", "CREATE TABLE u (range BIGINT)")
    [url] = s3.objects(lake.data_path)
    lake.sql(f"CALL ducklake_add_data_files('lake', 'u', '{url.replace('s3', 's3a', 1)}')", "DELETE FROM t")
    lakecull("expire", lake.attach_string, "--older-than", "0s")
    report = lake.change("cleanup", "t", "--older-than", "0s")
    assert (report["files_removed"], report["files_kept"], len(lake.rows("u"))) == (0, 1, 50)


def test_compaction_copies_and_decodes_remote_row_groups(lake):
    lake.attach()
    rows = "SELECT n AS id, md5(n::VARCHAR) AS text FROM range({}, {}) r(n)"
    lake.sql(f"CREATE TABLE t AS {rows.format(0, 150_000)}", f"INSERT INTO t {rows.format(200_000, 200_100)}")
    lake.sql("DELETE FROM t WHERE id BETWEEN 140000 AND 200010")
    summary = "SELECT count(*), bit_xor(hash(rowid, snapshot_id, id, text)) FROM t AT (VERSION => {})"
    queries = [summary.format(snapshot) for snapshot in range(1, lake.snapshot() + 1)]
    before = [lake.sql(query) for query in queries]
    report = lake.change("compact", "t")
    assert (report["files_rewritten"], report["data_files_written"], report["rows_purged"]) == (2, 1, 10_011)
    lake.maintain("cleanup")
    assert [lake.sql(query) for query in queries] == before
    lake.cull("check", "t")
