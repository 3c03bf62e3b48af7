"""Each mistake gets a message that names its cause, and the lake stays as it was."""

import sqlite3
from contextlib import closing

import pytest

from harness import Model, fresh_lake, lakecull


@pytest.fixture
def events(lake):
    lake.sql(
        "CREATE TABLE events (id INTEGER, seen TIMESTAMP, tag VARCHAR, key UUID)",
        "INSERT INTO events SELECT n, '2024-01-02', 'tag' || n, NULL FROM range(30) r(n)",
    )
    return lake


@pytest.mark.backends("sqlite", "postgres", "mysql")
def test_an_unknown_table_gets_the_nearest(events):
    message = events.refuses("delete", "evnets", "--all")
    assert "evnets" in message
    assert "events" in message


@pytest.mark.parametrize(
    ("table", "named"), [("nowhere.events", "nowhere"), ("recent", "view"), ("events; DROP TABLE x", "DROP TABLE x")]
)
def test_what_is_no_table_is_named(events, table, named):
    events.sql("CREATE VIEW recent AS FROM events")
    assert named in events.refuses("delete", table, "--all")


@pytest.mark.parametrize(
    ("where", "named"),
    [
        ("sean < '2024-01-01'", ["sean", '"seen"']),
        ("id = 'seven'", ["seven", "INTEGER"]),
        ("seen < '2024-02-30'", ["2024-02-30", "TIMESTAMP"]),
        ("key = 'not-a-uuid'", ["not-a-uuid", "UUID"]),
        ("tag = 7", ["tag", "VARCHAR"]),
        ("id", ["id", "INTEGER"]),
        ("no_such_function(tag) = 'a'", ["no_such_function"]),
        ("id = 1; DELETE FROM events", [";"]),
        ("id = ", ["ends"]),
    ],
)
def test_a_bad_predicate_is_explained(events, where, named):
    message = events.refuses("delete", "events", "--where", where)
    assert all(part in message for part in named), message


def test_a_delete_without_a_condition_is_wrong_usage(events):
    assert "--all" in events.refuses("delete", "events", status=2)


def test_a_snapshot_that_does_not_exist_or_has_expired_is_named(events):
    events.maintain("expire")
    assert "99" in events.refuses("scan", "events", "--snapshot", 99)
    assert "expired" in events.refuses("scan", "events", "--snapshot", 1)


def test_a_long_predicate_works_and_a_bottomless_one_is_refused(events):
    Model(events, "events").cull(" OR ".join(f"id={n}" for n in range(20, 10020)))
    bottomless = "id = 1 OR (id > 0 AND (" * 4000 + "true" + "))" * 4000
    assert "128" in events.refuses("delete", "events", "--where", bottomless)


@pytest.mark.backends("sqlite", "postgres")
@pytest.mark.parametrize("version", ["0.3", "1.1-dev1"])
def test_another_format_version_is_refused(events, version):
    events.catalog(f"UPDATE ducklake_metadata SET value = '{version}' WHERE value = '1.0'")
    message = events.refuses("delete", "events", "--all")
    assert version in message
    assert "1.0" in message


def test_a_missing_catalog_is_not_created(tmp_path):
    for command, *flags in (["delete", "--all"], ["scan"], ["history"], ["check"]):
        run = lakecull(command, f"ducklake:sqlite:{tmp_path}/typo.sqlite", "t", *flags, status=1)
        assert "typo.sqlite" in run.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("content", [b"", b"id,tag\n1,a\n" * 100, b"SQLite format 3\0" + b"\xff" * 500])
def test_a_file_that_is_no_lake_is_left_alone(tmp_path, content):
    path = tmp_path / "other.db"
    path.write_bytes(content)
    assert "other.db" in lakecull("delete", f"ducklake:sqlite:{path}", "t", "--all", status=1).stderr
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == {path: content}


def test_another_programs_database_is_left_alone(tmp_path):
    path = tmp_path / "other.db"
    with closing(sqlite3.connect(path)) as database:
        database.executescript("CREATE TABLE t (id); INSERT INTO t VALUES (1)")
    before = path.read_bytes()
    assert "DuckLake" in lakecull("delete", f"ducklake:sqlite:{path}", "t", "--all", status=1).stderr
    assert path.read_bytes() == before


@pytest.mark.backends("postgres", "mysql")
def test_an_empty_database_is_no_lake(catalog_backend, tmp_path):
    with fresh_lake(catalog_backend, tmp_path) as lake:
        assert "DuckLake" in lake.cull("delete", "t", "--all", status=1).stderr


def test_a_truncated_catalog_is_named(events):
    events.detach()
    path = events.folder / "lake.sqlite"
    content = path.read_bytes()[:6000]
    path.write_bytes(content)
    assert "lake.sqlite" in events.cull("delete", "events", "--all", status=1).stderr
    assert path.read_bytes() == content


def test_input_that_is_missing_or_truncated_is_named(events):
    path = events.parquet("FROM events")
    path.write_bytes(path.read_bytes()[:-20])
    assert path.name in events.refuses("append", "events", "--from", path)
    assert "absent.csv" in events.refuses("append", "events", "--from", events.folder / "absent.csv")


@pytest.mark.parametrize(
    ("content", "flag", "stored"),
    [
        (b"id,tag\n1,new\n", ["--allow-missing-columns"], "new"),
        (b"id,seen,tag,key,op\n1,,new,,U\n", ["--ignore-extra-columns"], "new"),
        ("id,seen,tag,key\n1,,Peče,\n".encode("iso-8859-2"), ["--encoding", "iso-8859-2"], "Peče"),
    ],
)
def test_a_refused_overwrite_names_the_flag_that_settles_it(events, content, flag, stored):
    path = events.folder / "rows.csv"
    path.write_bytes(content)
    assert flag[0] in events.refuses("overwrite", "events", "--from", path, "--on", "id")
    events.change("overwrite", "events", "--from", path, "--on", "id", *flag)
    assert events.sql("SELECT tag, seen FROM events WHERE id = 1") == [(stored, None)]


def test_an_empty_part_stops_an_overwrite(events):
    parts = events.parquet("FROM events LIMIT 5"), events.parquet("FROM events LIMIT 0", "empty.parquet")
    message = events.refuses("overwrite", "events", "--all", "--from", *parts, status=4)
    assert "empty.parquet" in message
    assert "--allow-empty" in message
    assert events.change("overwrite", "events", "--all", "--from", *parts, "--allow-empty")["rows_inserted"] == 5
