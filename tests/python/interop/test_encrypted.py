"""Lakes that DuckDB made with `ENCRYPTED`."""

import pytest

from harness import Model, assert_sound, connect, fresh_lake, lakecull, text_rows
from harness.traces import CREATE, MARK, WHERE, erase, insert, places, traces, views, without_her

ROWS = "SELECT i AS id, 'secret' || i // 50 AS part, 'secret' || i AS note, [i, NULL] AS l FROM range({}, {}) r(i)"


@pytest.fixture
def lake(catalog_backend, tmp_path):
    # DuckDB encrypts with the cipher in `httpfs`.
    con = connect("ducklake", f"{catalog_backend}_scanner", "httpfs")
    with con, fresh_lake(catalog_backend, tmp_path, con) as fresh:
        fresh.attach("ENCRYPTED")
        yield fresh


def keys(lake):
    both = "SELECT encryption_key FROM ducklake_data_file UNION ALL SELECT encryption_key FROM ducklake_delete_file"
    return [key for (key,) in lake.catalog(both)]


def assert_nothing_shows(lake, duckdbs_keys=()):
    """DuckDB gives all files of one insert the same key. Each other file must have its own."""
    ours = [key for key in keys(lake) if key not in duckdbs_keys]
    assert None not in ours
    assert 0 < len(set(ours)) == len(ours)
    for path in lake.files():
        raw = path.read_bytes()
        assert (raw[:4], raw[-4:]) == (b"PARE", b"PARE")
        assert not any(
            word in raw + bytes(path.relative_to(lake.folder)) for word in (b"secret", b"note", b"file_path")
        )


@pytest.mark.backends("sqlite", "postgres")
def test_every_change_writes_encrypted_files_that_duckdb_reads(lake):
    lake.sql(f"CREATE TABLE t AS {ROWS.format(0, 0)}", "ALTER TABLE t SET PARTITIONED BY (part)")
    lake.sql(f"INSERT INTO t {ROWS.format(0, 150)}", "DELETE FROM t WHERE id < 20", "DELETE FROM t WHERE id = 60")
    lake.sql(f"INSERT INTO t {ROWS.format(150, 153)}")
    model, printed, duckdbs_keys = Model(lake), [], keys(lake)

    def change(command, *flags, like):
        run = lake.cull(command, "t", *flags, "--json")
        printed.append(run.text + run.stderr)
        model.plain(like)
        model.record()
        assert_nothing_shows(lake, duckdbs_keys)
        return run.report

    change("delete", "--where", "id % 10 = 1", like="DELETE FROM {t} WHERE id % 10 = 1")
    update = "UPDATE {t} SET note = 'secret' WHERE id % 10 = 2"
    change("update", "--set", "note = 'secret'", "--where", "id % 10 = 2", like=update)
    feed = lake.parquet(ROWS.format(148, 170))
    change(
        "merge",
        "--from",
        feed,
        "--on",
        "id",
        like=f"DELETE FROM {{t}} WHERE id >= 148; INSERT INTO {{t}} FROM '{feed}'",
    )
    change("append", "--from", feed, like=f"INSERT INTO {{t}} FROM '{feed}'")
    change("dedupe", "--on", "id", like="CREATE OR REPLACE TABLE {t} AS SELECT DISTINCT * FROM {t}")
    model.plain("CREATE OR REPLACE TABLE memory.main.kept AS FROM {t} WHERE id < 40")
    deleted = change("delete", "--where", "id < 40", like="DELETE FROM {t} WHERE id < 40")
    change("undo", "--snapshot", deleted["snapshot"], like="INSERT INTO {t} FROM memory.main.kept")
    change("overwrite", "--from", feed, "--on", "id", like="SELECT 1")
    assert change("compact", like="SELECT 1")["snapshot"]
    model.verify()
    assert "no damage" in lake.cull("check", "t").text
    assert not any(key in text for key in keys(lake) for text in printed)

    before = lake.files()
    for command in ("expire", "cleanup"):
        lakecull(command, lake.attach_string, "--older-than", "0s")
    assert lake.files() < before
    model.both("DELETE FROM {t} WHERE id % 3 = 0")
    lake.maintain("flush", "merge", "rewrite")
    assert lake.rows() == lake.scan_rows() == model.rows()


@pytest.mark.backends("mysql")
def test_keys_go_through_mysql(lake):
    lake.sql(f"CALL lake.set_option('data_inlining_row_limit', 0); CREATE TABLE t AS {ROWS.format(0, 100)}")
    model = Model(lake)
    model.cull("id % 10 = 1")
    lake.change("compact", "t")
    model.verify()
    assert_nothing_shows(lake)


def test_duckdb_can_skip_through_large_chunks(lake):
    """Filters make DuckDB skip pages, which it does wrongly in an encrypted file."""
    columns = "i AS id, i % 3 * 2 AS few, if(i < 50000, 'a', i::VARCHAR) AS late, [i % 2 * 2] AS l"
    rows = f"SELECT {columns} FROM range(100000) r(i)"
    lake.sql(f"CREATE TABLE t AS {rows} LIMIT 0")
    lake.change("append", "t", "--from", lake.parquet(rows))
    for where in ("id % 2 = 0", "id % 3 = 0"):
        lake.change("delete", "t", "--where", where)
    for where in ("few = 1", "few = 2", "late = '99997'", "late = '9x'", "id > 99990"):
        query = f"SELECT count(*), sum(id), max(late), sum(l[1]) FROM {{}} WHERE {where}"
        expected = text_rows(lake.con, query.format(f"(FROM ({rows}) WHERE id % 2 > 0 AND id % 3 > 0)"))
        assert text_rows(lake.con, query.format("t")) == expected
    assert_sound(lake)


def test_a_repair_merges_deletes_into_an_encrypted_file(lake):
    lake.sql(f"CREATE TABLE t AS {ROWS.format(0, 100)}")
    model = Model(lake)
    model.both("DELETE FROM {t} WHERE id < 20", "DELETE FROM {t} WHERE id = 60")
    lake.native(
        "INSERT INTO ducklake_inlined_delete_1 SELECT file_id, 5, begin_snapshot FROM ducklake_inlined_delete_1"
    )
    assert lake.change("repair", "t")["files_repaired"] == 1
    model.verify()
    assert_nothing_shows(lake)


def test_an_erasure_leaves_neither_the_old_files_nor_their_keys(lake):
    lake.sql(CREATE, insert(0, 100, 5), insert(100, 200, 150), insert(200, 203, 201))
    lake.sql("DELETE FROM t WHERE id BETWEEN 20 AND 40", "DELETE FROM t WHERE id BETWEEN 140 AND 160")
    last, old_keys, old_files = lake.snapshot(), keys(lake), lake.files()
    before = views(lake, last)
    assert erase(lake)["rows_erased"] == 3
    assert views(lake, last) == without_her(before)
    assert (traces(lake), lake.files() & old_files) == ([], set())
    catalog = b"".join(path.read_bytes() for path in lake.folder.glob("lake.sqlite*"))
    assert [key.encode() in catalog for key in old_keys + keys(lake)] == [False] * 4 + [True] * 4
    assert_nothing_shows(lake)


def test_an_orphan_cannot_be_searched_and_is_reported(lake):
    lake.sql(CREATE, insert(0, 100, 5))
    [(data, _)] = lake.live_files()
    data.with_name("ducklake-orphan.parquet").write_bytes(data.read_bytes())
    run = lake.cull("erase", "t", "--where", WHERE, "--json", status=6)
    assert places(run.report) == {"orphan_file"}
    assert MARK not in run.text


@pytest.mark.parametrize(
    ("key", "words"),
    [("'AAAAAAAAAAAAAAAAAAAAAA=='", "key does not open"), ("'AAAAAAAAAAAA'", "not 16 bytes"), ("NULL", "no key")],
)
def test_a_wrong_key_is_named_and_not_shown(lake, key, words):
    lake.sql(f"CREATE TABLE t AS {ROWS.format(0, 100)}")
    lake.native(f"UPDATE ducklake_data_file SET encryption_key = {key}")
    message = lake.refuses("delete", "t", "--where", "id = 7")
    assert words in message
    assert "AAAA" not in message
