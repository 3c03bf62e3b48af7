"""`cleanup` among files that it must not take: imported ones, another lake's, and its own under other names."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import pytest

from harness import Lake, binary, connect, lakecull, literal

CREATE = "CREATE TABLE t AS SELECT range AS id FROM range(100)"
REPLACE_ROWS = ["DELETE FROM t", "INSERT INTO t FROM range(50)"]


def cleanup(lake: Lake, *arguments: object) -> dict[str, Any]:
    return lakecull("cleanup", lake.attach_string, "--older-than", "0s", *arguments, "--json").report


def reclaim(lake: Lake) -> dict[str, Any]:
    lakecull("expire", lake.attach_string, "--older-than", "0s")
    return cleanup(lake)


def leave(path: Path, days: int = 0) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"PAR1")
    os.utime(path, (time.time() - days * 86400 - 1,) * 2)
    return path


def scheduled(lake: Lake) -> int:
    return len(lake.catalog("FROM ducklake_files_scheduled_for_deletion"))


def test_only_a_writers_file_in_a_tables_folder_is_an_orphan(lake: Lake):
    lake.sql(CREATE)
    data = Path(lake.data_path)
    (lake.folder / "empty.sqlite").touch()
    (lake.folder / "text.sqlite").write_text("neither a lake nor a database" * 10)
    for name in ("main/t/notes.parquet", "main/ducklake-a.parquet", "main/t2/ducklake-a.parquet"):
        leave(data / name)
    leave(data / "main/t/backup/ducklake-a.parquet")
    kept = lake.files()
    orphans = [leave(data / "main/t/day=1/ducklake-b.parquet"), leave(data / "main/t/ducklake-c.parquet")]
    listed = lake.cull("cleanup", "t", "--older-than", "0s", "--dry-run").text.splitlines()
    assert listed[:2] == list(map(str, orphans))
    assert "would remove 2 files and free 8 B" in listed[2]
    assert listed[3].startswith("orphans: 2 of them")
    report = cleanup(lake)
    assert (report["files_removed"], report["orphans_removed"], report["bytes_freed"]) == (2, 2, 8)
    assert lake.files() == kept
    assert not (data / "main/t/day=1").exists()


@pytest.mark.backends("sqlite", "postgres", "mysql")
def test_the_grace_is_the_lakes_option_and_runs_from_the_release(lake: Lake):
    lake.sql(CREATE, "DELETE FROM t", "CALL lake.set_option('delete_older_than', '1 week')")
    [released] = lake.files()
    os.utime(released, (0, 0))
    young, old = (leave(released.with_name(f"ducklake-{days}.parquet"), days) for days in (6, 8))
    lakecull("expire", lake.attach_string, "--older-than", "0s")
    assert lakecull("cleanup", lake.attach_string, "--json").report["files"] == [str(old)]
    lake.native("UPDATE ducklake_files_scheduled_for_deletion SET schedule_start = '2020-01-01 00:00:00'")
    assert lakecull("cleanup", lake.attach_string, "--json").report["files"] == [str(released)]
    assert (lake.files(), scheduled(lake)) == ({young}, 0)


def test_a_dropped_tables_files_go_and_its_successors_stay(lake: Lake):
    lake.sql(CREATE, "CREATE TABLE u AS FROM range(100)", "DROP TABLE u", "DROP TABLE t", CREATE)
    assert cleanup(lake)["files_removed"] == 0
    assert reclaim(lake)["files_removed"] == 2
    assert (len(lake.files()), len(lake.rows()), scheduled(lake)) == (1, 100, 0)


@pytest.mark.parametrize("expirer", ["lakecull", "duckdb"])
def test_imported_files_stay_after_they_have_expired(lake: Lake, expirer: str):
    lake.sql(CREATE)
    names = ["outside.parquet", "ducklake-outside.parquet", "data/main/t/inside.parquet"]
    imported = [lake.parquet("SELECT range AS id FROM range(100, 200)", name) for name in names]
    lake.sql(*(f"CALL ducklake_add_data_files('lake', 't', {literal(file)})" for file in imported), *REPLACE_ROWS)
    if expirer == "duckdb":
        lake.maintain("expire")
    report = reclaim(lake)
    assert (report["files_removed"], report["files_kept"]) == (1, 3 if expirer == "duckdb" else 0)
    lake.maintain("cleanup")
    assert all(file.exists() for file in imported)


@pytest.mark.parametrize("spelling", ["{data}main/t/./", "{data}main//t/", "{folder}/link/t/", "file://{data}main/t/"])
def test_a_file_that_another_table_imported_stays_under_any_spelling(lake: Lake, spelling: str):
    lake.sql(CREATE, "CREATE TABLE u(id BIGINT)")
    [file] = lake.files()
    (lake.folder / "link").symlink_to(file.parent.parent)
    folder = spelling.format(data=lake.data_path, folder=lake.folder)
    lake.sql(f"CALL ducklake_add_data_files('lake', 'u', {literal(folder + file.name)})", *REPLACE_ROWS)
    assert reclaim(lake)["files_removed"] == 0
    assert (len(lake.rows("u")), scheduled(lake)) == (100, 0)


def test_links_lead_to_nothing_that_is_needed_or_foreign(lake: Lake):
    lake.sql(CREATE, *REPLACE_ROWS, "CREATE TABLE u(id BIGINT)")
    table = Path(lake.data_path) / "main/t"
    shutil.move(table, lake.folder / "moved")
    table.symlink_to(lake.folder / "moved")
    foreign = leave(lake.folder / "elsewhere/ducklake-foreign.parquet")
    (table / "day=1").symlink_to(foreign.parent)
    (table / foreign.name).symlink_to(foreign)
    target = lake.parquet("SELECT range AS id FROM range(30)", "moved/ducklake-target.parquet")
    (lake.folder / "alias.parquet").symlink_to(target)
    lake.sql(f"CALL ducklake_add_data_files('lake', 'u', {literal(lake.folder / 'alias.parquet')})")
    assert reclaim(lake)["files_removed"] == 1
    assert (len(lake.rows()), len(lake.rows("u")), foreign.exists()) == (50, 30, True)


def in_folder(folder: Path, *command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def test_a_relative_data_path_is_followed_only_from_the_lakes_own_folder(tmp_path: Path):
    homes = [tmp_path / "first", tmp_path / "second"]
    script = "; ".join(
        ["ATTACH 'ducklake:sqlite:lake.sqlite' AS lake (DATA_PATH 'data/')", "USE lake", CREATE, *REPLACE_ROWS]
    )
    program = (
        "import sys; sys.path[0] = sys.argv[1]; import harness.duck as d; d.connect(*sys.argv[3:]).execute(sys.argv[2])"
    )
    for home in homes:
        home.mkdir()
        made = in_folder(
            home, sys.executable, "-c", program, str(Path(__file__).parents[1]), script, "ducklake", "sqlite_scanner"
        )
        assert made.returncode == 0, made.stderr
    address = f"ducklake:sqlite:{homes[0]}/lake.sqlite"
    lakecull("expire", address, "--older-than", "0s")

    astray = in_folder(homes[1], binary(), "cleanup", address, "--older-than", "0s")
    assert (astray.returncode, "--override-data-path" in astray.stderr) == (1, True)
    assert "removed 1 file " in in_folder(homes[0], binary(), "cleanup", address, "--older-than", "0s").stdout
    assert [len(list(home.rglob("*.parquet"))) for home in homes] == [1, 2]


@pytest.mark.backends("sqlite", "postgres")
def test_a_lake_beside_this_one_keeps_its_files_in_a_shared_folder(lake: Lake):
    lake.sql(CREATE, *REPLACE_ROWS, "CREATE TABLE own AS FROM range(100)")
    address, option = f"ducklake:sqlite:{lake.folder}/other.sqlite", ""
    if lake.backend == "postgres":
        address, option = lake.attach_string, ", METADATA_SCHEMA 'other'"
    with connect("ducklake", f"{lake.backend}_scanner") as other:
        other.execute(f"ATTACH {literal(address)} AS other (DATA_PATH {literal(lake.data_path)}{option}); USE other")
        other.execute(f"{CREATE}; CREATE TABLE u AS FROM t")
        leave(Path(lake.data_path) / "main/own/ducklake-a.parquet")
        report = reclaim(lake)
        assert (report["files_removed"], report["files_kept"]) == (2, 1)
        assert "has a table in the same folder" in report["warnings"][-1]
        assert other.execute("SELECT sum(id) FROM (FROM t UNION ALL FROM u)").fetchall() == [(9900,)]


def test_a_distant_lake_keeps_its_files_in_a_shared_folder(lake: Lake):
    lake.sql(CREATE)
    (lake.folder / "far").mkdir()
    younger = f"ducklake:sqlite:{lake.folder}/far/lake.sqlite"
    lakecull("append", younger, "t", "--from", lake.parquet("FROM t"), "--create", "--data-path", lake.data_path)
    files = lake.files()
    assert "older than" in lakecull("cleanup", younger, "--older-than", "0s").stderr
    report = cleanup(lake)
    assert (report["files_kept"], "--all-orphans" in report["warnings"][-1]) == (1, True)
    assert lake.files() == files


def test_only_lakeculls_own_orphans_go_unasked(lake: Lake):
    lake.sql(CREATE)

    def forget_the_newest_file() -> None:
        newest = lake.catalog("SELECT max(data_file_id) FROM ducklake_data_file")[0][0]
        lake.native(f"DELETE FROM ducklake_data_file WHERE data_file_id = {newest}")

    lake.change("append", "t", "--from", lake.parquet("FROM t"))
    forget_the_newest_file()
    assert cleanup(lake)["orphans_removed"] == 1
    lake.sql("INSERT INTO t FROM range(100)")
    forget_the_newest_file()
    assert [cleanup(lake, *flags)["orphans_removed"] for flags in ([], ["--all-orphans"])] == [0, 1]
    assert len(lake.files()) == 1
