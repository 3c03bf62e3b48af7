"""New files land where the lake's readers look for them, or nowhere."""

import shutil
from pathlib import Path

import pytest

from harness import Model, connect, fresh_lake, lakecull, literal

FILL = "INSERT INTO t FROM range(100)"


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The working folder and home folder of the lake's owner."""
    folder = tmp_path / "home"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("HOME", str(folder))
    return folder


@pytest.fixture
def elsewhere(tmp_path):
    """Another folder, which happens to hold one called `data`."""
    (tmp_path / "elsewhere/data").mkdir(parents=True)
    return tmp_path / "elsewhere"


@pytest.fixture
def one_row(tmp_path):
    (tmp_path / "new.csv").write_text("id\n7\n")
    return tmp_path / "new.csv"


@pytest.fixture
def new_lake(catalog_backend, home):
    """Makes a lake with this data path and an empty table `t`."""
    with fresh_lake(catalog_backend, home) as lake:

        def attach(data_path):
            lake.data_path = data_path
            lake.attach()
            lake.sql("CREATE TABLE t (id BIGINT)")
            return lake

        yield attach


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


@pytest.mark.parametrize(("data_path", "moves"), [("data/", "cwd"), ("~/data/", "HOME")])
@pytest.mark.parametrize(
    "setup",
    [
        [FILL],
        [],
        ["INSERT INTO t VALUES (1)"],
        ["CREATE TABLE u AS FROM range(100)"],
        [
            "COPY (SELECT 1::BIGINT AS id) TO '{home}/i.parquet'",
            "CALL ducklake_add_data_files('lake', 't', '{home}/i.parquet')",
        ],
    ],
    ids=["own files", "empty lake", "inlined rows", "files of another table", "imported files"],
)
def test_only_the_owners_folder_is_written_to(new_lake, home, tmp_path, one_row, monkeypatch, data_path, moves, setup):
    lake = new_lake(data_path)
    lake.sql(*(statement.format(home=home) for statement in setup))
    before = lake.value("SELECT coalesce(sum(id), 0) FROM t")
    wrong = tmp_path / "wrong"
    (wrong / "data" if moves == "cwd" else wrong).mkdir(parents=True)
    with monkeypatch.context() as patch:
        if moves == "cwd":
            patch.chdir(wrong)
        else:
            patch.setenv("HOME", str(wrong))
        assert "--override-data-path" in lake.cull("append", "t", "--from", one_row, status=1).stderr
    assert files_in(wrong) == []
    lake.change("append", "t", "--from", one_row)
    assert lake.value("SELECT sum(id) FROM t") == before + 7


@pytest.mark.backends("postgres")
def test_an_empty_lake_on_a_server_needs_its_folder_to_exist(new_lake, home, one_row):
    lake = new_lake("data/")
    assert "create that folder" in lake.refuses("append", "t", "--from", one_row)
    (home / "data/main/t").mkdir(parents=True)
    lake.change("append", "t", "--from", one_row)
    assert lake.sql("FROM t") == [(7,)]


@pytest.mark.backends("sqlite", "postgres", "mysql")
def test_an_override_must_lead_to_the_files(new_lake, home, elsewhere, one_row, monkeypatch):
    lake = new_lake("data/")
    lake.sql(FILL)
    with monkeypatch.context() as patch:
        patch.chdir(elsewhere)
        for change in (["append", "--from", one_row], ["overwrite", "--all", "--from", one_row], ["delete", "--all"]):
            for mistyped in (home / "date", elsewhere / "data"):
                lake.cull(change[0], "t", *change[1:], "--override-data-path", mistyped, status=1)
        lake.change("append", "t", "--from", one_row, "--override-data-path", "~/data")
    assert lake.value("SELECT sum(id) FROM t") == 4957
    assert not (home / "date").exists()
    assert files_in(elsewhere) == []


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ("(DATA_PATH 'lake/data/')", 0),
        ("(DATA_PATH './lake/data/')", 0),
        ("(DATA_PATH 'lake/data/')", 1),
        ("(DATA_PATH 'data/')", 1),
    ],
)
def test_the_catalogs_folder_is_not_always_the_working_folder(home, one_row, monkeypatch, options, rows):
    (home / "lake").mkdir()
    with connect("ducklake", "sqlite_scanner") as con:
        con.execute(f"ATTACH 'ducklake:sqlite:lake/meta.sqlite' AS lake {options}; CREATE TABLE lake.t (id BIGINT)")
        if rows:
            con.execute("INSERT INTO lake.t VALUES (1)")
    monkeypatch.chdir(home / "lake")
    run = lakecull("append", "ducklake:sqlite:meta.sqlite", "t", "--from", one_row, status=1)
    assert "--override-data-path" in run.stderr
    assert list(home.rglob("*.parquet")) == []


@pytest.mark.backends("sqlite", "postgres", "mysql")
@pytest.mark.parametrize("setup", [[FILL, "DELETE FROM t"], ["INSERT INTO t VALUES (0)"]], ids=["emptied", "inlined"])
def test_a_lake_without_live_files_is_known_by_its_tables_folders(new_lake, home, elsewhere, one_row, setup):
    lake = new_lake("data/")
    lake.sql(*setup)
    for mistyped in (home, elsewhere / "data"):
        lake.refuses("append", "t", "--from", one_row, "--override-data-path", mistyped)
    lake.change("append", "u", "--create", "--from", one_row)
    assert lake.sql("FROM u") == [(7,)]


def test_a_catalog_path_with_a_tilde_makes_no_folder_of_that_name(home, one_row):
    run = lakecull("append", "ducklake:sqlite:~/meta.sqlite", "t", "--create", "--from", one_row, status=1)
    assert "in full" in run.stderr
    assert list(home.iterdir()) == []


def test_a_stale_copy_of_the_files_is_not_the_lake(lake, one_row):
    lake.sql("CREATE TABLE t (id BIGINT)")
    lake.refuses("append", "t", "--from", one_row, "--override-data-path", lake.folder / "copy")
    lake.sql(FILL)
    shutil.copytree(lake.data_path, lake.folder / "copy")
    lake.sql(FILL)
    lake.refuses("append", "t", "--from", one_row, "--override-data-path", lake.folder / "copy")


def test_a_moved_or_unmounted_lake_takes_no_files_at_its_old_path(lake, one_row):
    lake.sql("CREATE TABLE t (id BIGINT)", FILL)
    Path(lake.data_path).rename(lake.folder / "moved")
    Path(lake.data_path).mkdir()
    assert "--override-data-path" in lake.refuses("append", "t", "--from", one_row)


@pytest.mark.parametrize("data_path", ["data", "~/data"])
def test_a_new_lake_records_its_full_path(home, elsewhere, one_row, monkeypatch, data_path):
    address = f"ducklake:sqlite:{home}/lake.sqlite"
    for _ in range(2):
        lakecull("append", address, "t", "--create", "--data-path", data_path, "--from", one_row)
    monkeypatch.chdir(elsewhere)
    monkeypatch.setenv("HOME", str(elsewhere))
    lakecull("append", address, "t", "--from", one_row)
    con = connect("ducklake", "sqlite_scanner")
    assert con.execute(f"ATTACH {literal(address)} AS lake; SELECT sum(id) FROM lake.t").fetchall() == [(21,)]
    assert len(files_in(home / "data")) == 3


@pytest.mark.parametrize(
    "spelling",
    ["{data}main/t/../t/{name}", "{data}/main//t/./{name}", "file://{data}main/t/{name}", "link/t/{name}"],
)
def test_check_knows_a_file_by_any_spelling(lake, monkeypatch, spelling):
    lake.sql("CREATE TABLE t (id BIGINT)", FILL)
    [(file, _)] = lake.live_files()
    monkeypatch.chdir(lake.folder)
    Path("link").symlink_to(f"{lake.data_path}main")
    path = spelling.format(data=lake.data_path, name=file.name)
    lake.catalog(f"UPDATE ducklake_data_file SET path = {literal(path)}, path_is_relative = false")
    file.with_name("stray.parquet").write_text("")
    findings = lake.cull("check", "t").text
    assert "stray.parquet" in findings
    assert file.name not in findings


PARTITIONS = {
    "text": (
        "p VARCHAR",
        "p",
        """(' !"#$%&''()*+,-./:;<=>?@[\\]^_`{|}~é'), (''), (NULL), ('NULL'), ('a.'), ('..'), (repeat('x', 253)),
           ('Нижегородская область')""",
    ),
    "an odd name": ('"a b/c=~.é" INTEGER', '"a b/c=~.é"', "(-1)"),
    "doubles": ("p DOUBLE", "p", "('nan'), ('-inf'), (1), (1e15), (1e16), (1e-5)"),
    "other types": (
        "a BOOLEAN, b FLOAT, c DECIMAL(9, 3), d DATE, e TIMESTAMP, f TIMESTAMPTZ, g TIME, h UUID, i BLOB, j INTERVAL, "
        "k TIMESTAMP_NS, l JSON",
        "a, b, c, d, e, f, g, h, i, j, k, l",
        """(true, 0.1, 2.5, '0044-03-15 (BC)', '2024-01-02 03:04:05.12', '2024-01-02 03:04:05+00', '01:02:03.5',
            '3ddec094-c977-4a1f-b2c0-1dacd96bb9d3', 'a\\x00\\x5Cb', '1 year 2 days', '2024-01-01 00:00:00.123456789',
            '{"a":1}')""",
    ),
    "transforms": (
        '"Year" INTEGER, a TIMESTAMP, b DATE',
        '"Year", year(a), year(b), month(a), bucket(4, a), bucket(3, b)',
        "(7, '2024-01-02', '2023-01-01'), (NULL, NULL, NULL)",
    ),
}


@pytest.mark.parametrize(("columns", "keys", "values"), PARTITIONS.values(), ids=PARTITIONS)
def test_partition_folders_are_duckdbs(lake, columns, keys, values):
    lake.sql("CALL lake.set_option('data_inlining_row_limit', 0)", f"CREATE TABLE t ({columns})")
    lake.sql(f"ALTER TABLE t SET PARTITIONED BY ({keys})", f"INSERT INTO t VALUES {values}")
    duckdbs, rows = lake.files(), lake.rows()
    lake.change("append", "t", "--from", lake.parquet("FROM t"))
    assert {path.parent for path in lake.files() - duckdbs} == {path.parent for path in duckdbs}
    lake.maintain("merge")
    assert len(lake.live_files()) == len(duckdbs)
    assert lake.rows() == rows + rows


def test_a_partition_value_that_no_folder_can_hold_is_refused(lake):
    lake.sql("CREATE TABLE t (p VARCHAR)", "ALTER TABLE t SET PARTITIONED BY (p)")
    long = lake.parquet("SELECT repeat('x', 254) AS p")
    assert "hive_file_pattern" in lake.refuses("append", "t", "--from", long)
    lake.sql("CALL lake.set_option('hive_file_pattern', false, table_name => 't')")
    lake.change("append", "t", "--from", long)
    assert Model(lake).rows() == {("x" * 254,): 1}
