"""A catalog in a DuckDB file, which DuckDB and lakecull must take turns to open."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Lake, Model, binary, connect, identifier, lakecull, literal
from harness.backends import Database
from harness.samples import SAMPLES, typed
from harness.traces import CREATE, WHERE, erase, in_folder, insert, places, views, without_her


class LakeInFile(Lake):
    def __init__(self, folder, name="it's.ducklake"):
        self.file = folder / name
        super().__init__(
            "duckdb", Database(f"ducklake:{self.file}", f"duckdb:{self.file}"), folder, connect("ducklake")
        )

    def cull(self, *arguments, **options):
        self.detach()
        try:
            return super().cull(*arguments, **options)
        finally:
            self.con.execute(f"ATTACH {literal(self.attach_string)} AS lake; USE lake")

    def catalog_tables(self):
        return {name for (name,) in self.sql("SELECT table_name FROM duckdb_tables() WHERE table_name ^@ 'ducklake_'")}


@pytest.fixture
def lake(tmp_path):
    lake = LakeInFile(tmp_path)
    lake.attach()
    yield lake
    lake.con.close()


def test_inlined_variants_and_wide_integers_are_carried_into_a_file(lake):
    lake.sql(
        "CREATE TABLE t (id INTEGER, v VARIANT, h HUGEINT[])",
        "INSERT INTO t VALUES (1, {'a': [DATE '2024-01-02']}::VARIANT, [9007199254740993]), (2, NULL, NULL)",
    )
    columns = "*, variant_typeof(v.a[1])"
    before = lake.rows(columns=columns)
    lake.change("update", "t", "--set", "id = id", "--all")
    assert (lake.rows(columns=columns), len(lake.files())) == (before, 1)


def test_every_command_works_on_a_lake_that_lakecull_creates(tmp_path):
    lake, rows = LakeInFile(tmp_path / "new"), tmp_path / "rows.csv"
    rows.write_text("id,n\n" + "".join(f"{key},0\n" for key in range(20)))
    lake.change("append", "t", "--from", rows, "--create")
    assert lake.value("SELECT data_path FROM lake.settings()") == f"{lake.file}.files/"
    lake.data_path = f"{lake.file}.files/"
    model = Model(lake)
    model.both("INSERT INTO {t} VALUES (20, 0), (20, 0), (21, 0)")
    rows.write_text("id,n\n1,5\n30,5\n")
    for (command, *flags), plain in [
        (["dedupe", "--on", "id"], "DELETE FROM {t} WHERE id = 20; INSERT INTO {t} VALUES (20, 0)"),
        (["update", "--set", "n = id", "--where", "id > 18"], "UPDATE {t} SET n = id WHERE id > 18"),
        (["merge", "--from", rows, "--on", "id"], "UPDATE {t} SET n = 5 WHERE id = 1; INSERT INTO {t} VALUES (30, 5)"),
        (["overwrite", "--from", rows, "--on", "id"], "SELECT 1"),
        (["delete", "--where", "id = 2"], "DELETE FROM {t} WHERE id = 2"),
        (["undo", "--snapshot", None], "INSERT INTO {t} VALUES (2, 0)"),
        (["compact"], "SELECT 1"),
        (["repair"], "SELECT 1"),
    ]:
        lake.change(command, "t", *(lake.snapshot() if flag is None else flag for flag in flags))
        model.plain(plain)
        model.record()
    model.verify()
    assert "overwrite" in lake.cull("history", "t").text
    lake.cull("expire", "--older-than", "0s")
    assert lake.change("cleanup", "t", "--older-than", "0s")["files_removed"] > 0
    lake.cull("check", "t")
    model.verify()


def test_inlined_values_of_every_type_are_read_exactly(lake):
    pools = {kind: [typed(sample, kind) for sample in [*samples, None]] for kind, samples in SAMPLES.items()}
    pools["VARCHAR"] += ["'a' || chr(0) || chr(13) || chr(10) || '.quit'", "'changes: 1'"]
    pools["STRUCT(d DATE, f DOUBLE, b BLOB)"] = [r"(DATE '2024-01-02', 'nan'::DOUBLE, '\x00a'::BLOB)", "NULL"]
    pools['STRUCT("it\'s" VARCHAR)'] = [f"row({text})" for text in pools["VARCHAR"]]
    pools["MAP(VARCHAR, VARCHAR[])"] = [r"MAP {'a=b': ['it''s', NULL, 'NULL', '', '\'], '': []}", "MAP {}"]
    lake.sql(f"CREATE TABLE t (id INTEGER, {', '.join(f'c{index} {kind}' for index, kind in enumerate(pools))})")
    for row in range(max(map(len, pools.values()))):
        lake.sql(f"INSERT INTO t VALUES ({row}, {', '.join(pool[row % len(pool)] for pool in pools.values())})")
    assert lake.files() == set()
    model = Model(lake)
    elsewhere = {"TZ": "Asia/Kolkata", "LC_ALL": "th_TH.UTF-8"}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in elsewhere.items():
            patch.setenv(name, value)
        model.cull("c0 AND id > 2")


def test_no_name_or_value_becomes_a_command(lake, tmp_path):
    text = f"x';\r\n.output {tmp_path}/obeyed\n\x03\n.output {tmp_path}/obeyed\n\"$$ -- \\"
    lake.sql(f"CREATE TABLE t (id INTEGER, {identifier(text)} VARCHAR)", f"INSERT INTO t VALUES (1, {literal(text)})")
    model = Model(lake)
    lake.change("append", "t", "--from", lake.parquet("FROM t"), "--message", text)
    model.plain("INSERT INTO {t} FROM {t}")
    assert lake.sql("SELECT commit_message FROM lake.snapshots() ORDER BY snapshot_id")[-1] == (text,)
    assert lake.catalog("SELECT max_value FROM ducklake_file_column_stats WHERE column_id = 2") == [(text,)]
    model.cull(f"{identifier(text)} = {literal(text)}")
    assert "line break" in lake.refuses("scan", "t", "--metadata-schema", text)
    assert not (tmp_path / "obeyed").exists()


def test_an_erasure_leaves_nothing_in_the_file_or_its_log(lake, tmp_path):
    lake.con.execute("SET force_compression = 'uncompressed'")
    lake.sql(CREATE, insert(0, 100, 7), insert(100, 105, 101), "CREATE TABLE __ducklake_metadata_lake.mine AS SELECT 1")
    lake.detach()
    lake.attach()
    lake.sql(insert(105, 108, 106))
    before, last = views(lake, lake.snapshot()), lake.snapshot()
    layout = "SELECT tags FROM duckdb_databases() WHERE path IS NOT NULL AND type = 'duckdb'"
    # As after a crash, the last insert stays in the log.
    lake.sql("PRAGMA disable_checkpoint_on_shutdown")
    lake.detach()
    version = lake.sql(f"ATTACH {literal(lake.file)} AS plain (READ_ONLY)", layout)
    lake.sql("DETACH plain")
    assert {lake.file.name, f"{lake.file.name}.wal"} <= set(in_folder(tmp_path))
    lake.file.chmod(0o640)
    (tmp_path / f"{lake.file.name}.rewrite").mkdir()
    (tmp_path / f"{lake.file.name}.rewrite/catalog").write_text("left by an interrupted run")

    assert erase(lake)["rows_erased"] == 3
    assert views(lake, last) == without_her(before)
    assert lake.sql("FROM __ducklake_metadata_lake.mine") == [(1,)]
    lake.detach()
    assert in_folder(tmp_path) == []
    assert {path.name for path in tmp_path.iterdir()} == {lake.file.name, "data"}
    assert lake.file.stat().st_mode & 0o777 == 0o640
    assert lake.sql(f"ATTACH {literal(lake.file)} AS plain (READ_ONLY)", layout) == version


def test_the_receipt_admits_a_file_that_was_not_rewritten(lake, tmp_path):
    lake.sql(CREATE, insert(0, 5, 1))
    os.link(lake.file, tmp_path / "link")
    run = lake.cull("erase", "t", "--where", WHERE, "--json", status=6)
    assert places(run.report) == {"catalog_pages"}
    assert "hard link" in run.stderr
    (tmp_path / "link").unlink()
    erase(lake)


def test_cleanup_keeps_the_files_of_lakes_that_share_the_data_path(lake, tmp_path):
    lake.sql("CREATE TABLE t AS FROM range(100)", "CREATE TABLE u AS FROM range(100)")
    lake.detach()
    for address, table, options in [
        (lake.attach_string, "t", ", METADATA_SCHEMA 'other'"),
        (f"ducklake:{tmp_path}/other.ducklake", "u", ""),
    ]:
        attach = f"ATTACH {literal(address)} AS other (DATA_PATH {literal(lake.data_path)}{options})"
        lake.sql(attach, f"CREATE TABLE other.{table} AS FROM range(50)", "DETACH other")
    assert lake.cull("scan", "t", "--count", "--metadata-schema", "other").text.strip() == "50"
    files = lake.files()
    for table in ("t", "u"):
        lake.change("cleanup", table, "--older-than", "0s")
    assert lake.files() == files


def test_writers_take_turns(lake):
    lake.sql("CREATE TABLE t AS FROM range(100) r(id)")
    lake.detach()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda key: lakecull("delete", lake.url, "t", "--where", f"id = {key}"), range(4)))
    lake.attach()
    assert lake.sql("SELECT min(id), count(id) FROM t") == [(4, 96)]


def test_it_names_the_program_that_holds_the_file_and_waits_for_it(lake):
    lake.sql("CREATE TABLE t AS FROM range(100) r(id)")
    command = [binary(), "delete", lake.attach_string, "t", "--where", "id < 10"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as waiting:
        warning = waiting.stderr.readline()
        lake.detach()
        assert waiting.wait() == 0
    assert f"(PID {os.getpid()})" in warning
    assert "DETACH" in warning
    lake.attach()
    assert lake.count() == 90


@pytest.mark.parametrize("env", [{"PATH": "/nowhere"}, {"LAKECULL_DUCKDB": sys.executable}])
def test_without_the_program_it_says_how_to_get_it(lake, env):
    lake.detach()
    message = lakecull("scan", lake.attach_string, "t", status=1, env={"LAKECULL_DUCKDB": "", **env}).stderr
    assert "pip install duckdb-cli" in message


def test_a_missing_file_is_not_created_and_a_bare_sqlite_file_needs_no_program(tmp_path):
    assert "no catalog file" in lakecull("scan", f"ducklake:{tmp_path}/typo.ducklake", "t", status=1).stderr
    assert list(tmp_path.iterdir()) == []
    lakecull("append", f"sqlite:{tmp_path}/meta.ducklake", "t", "--create", "--from", "-", stdin=b"id\n1\n")
    assert lakecull("scan", f"ducklake:{tmp_path}/meta.ducklake", "t", env={"PATH": "/nowhere"}).text == "id\n1\n"
