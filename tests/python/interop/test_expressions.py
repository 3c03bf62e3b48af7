"""Expressions in whole commands: deleted rows, pruning, `rowid`, subqueries, keys, defaults and the history."""

import pytest

from harness import Model


@pytest.fixture
def model(lake):
    """Three files of 100 ids and days each, and three inlined rows."""
    rows = (
        "SELECT n AS id, n % 10 AS k, CASE WHEN n % 50 = 7 THEN NULL ELSE 'User' || n % 20 END AS name, "
        "TIMESTAMP '2024-01-01 08:00' + INTERVAL (n) DAY AS ts, n::VARCHAR AS zip, {{'id': n * 2}} AS owner "
        "FROM range({}, {}) r(n)"
    )
    lake.sql(f"CREATE TABLE t AS {rows.format(0, 100)}")
    lake.sql(*(f"INSERT INTO t {rows.format(*span)}" for span in [(100, 200), (200, 300), (300, 303)]))
    banned = "FROM (VALUES (1::TINYINT, 'User1'), (2, 'User3'), (NULL, 'User4')) v(k, name)"
    lake.sql(f"CREATE TABLE banned AS {banned}")
    lake.plain.execute(f"CREATE OR REPLACE TABLE memory.main.banned AS {banned}")
    return Model(lake)


def ids(lake, where, *flags):
    return sorted(lake.scan("t", f"--where={where}", "--columns=id", *flags)["id"].to_pylist())


def test_only_a_live_row_can_fail(lake, model):
    model.both("UPDATE {t} SET zip = 'n/a' WHERE id % 10 = 3")
    assert "'n/a'" in lake.refuses("delete", "t", "--where", "zip::INT < 20")
    model.probe("zip <> 'n/a' AND zip::INT < 20", "CASE WHEN k <> 3 THEN zip::INT < 20 END")
    assert len(ids(lake, "zip::INT < 20 AND id % 10 <> 3")) == 18
    model.delete("zip = 'n/a' AND id > 3")
    lake.refuses("delete", "t", "--where", "zip::INT < 20")
    model.delete("id = 3")
    model.cull("zip::INT < 20", "zip::INT + k > 250")


@pytest.mark.parametrize(
    "where",
    [
        "ts + INTERVAL 30 DAY < '2024-05-10 08:00'",
        "date_trunc('day', ts) < '2024-04-10'",
        "epoch_ms(ts) < epoch_ms(TIMESTAMP '2024-04-10')",
        "id * 2 + 1 < 200",
        "id < (SELECT max(k) FROM banned) * 50",
        "id IN (SELECT id FROM t WHERE id < 100)",
    ],
)
def test_statistics_drop_a_file_unread_through_a_function(lake, model, where):
    report = lake.change("delete", "t", "--where", where)
    assert (report["rows_deleted"], report["files_dropped"], report["files_scanned"]) == (100, 1, 0)


def test_rowid_is_the_id_that_duckdb_shows(lake, model):
    lake.sql("UPDATE t SET k = 0 WHERE id BETWEEN 90 AND 130", "DELETE FROM t WHERE id = 105")
    where = "rowid % 7 = 0 OR t.rowid > 300"
    expected = [one for (one,) in lake.sql(f"SELECT id FROM t WHERE {where} ORDER BY 1")]
    assert ids(lake, where) == ids(lake, f"rowid IN (SELECT rowid FROM t WHERE {where})") == expected
    assert lake.change("delete", "t", "--where", where)["rows_deleted"] == len(expected)
    assert lake.sql(f"FROM t WHERE {where}") == []


@pytest.mark.parametrize(
    "where",
    [
        "k IN (SELECT k FROM banned)",
        "k NOT IN (SELECT k FROM banned)",
        "k NOT IN (SELECT b.k FROM banned AS b WHERE k > 1)",
        "name NOT IN (SELECT DISTINCT name FROM banned)",
        "name NOT IN (SELECT name FROM banned WHERE k > 100)",
        "(name IN (SELECT name FROM banned)) IS NULL",
        "(k IN (SELECT k FROM banned)) IS NOT TRUE AND id < 30",
        "lower(name) = ANY (SELECT lower(name) FROM banned) OR id = 7",
        "(k, name) IN (SELECT k, name FROM banned)",
        "(k, name) NOT IN (SELECT k, name FROM banned WHERE k IS NOT NULL)",
        "id NOT IN (SELECT max(id) FROM t GROUP BY lower(name), k % 2)",
        "name NOT IN (SELECT min(name) FROM t WHERE id < 9 GROUP BY id)",
        "k / 2 IN (SELECT k FROM banned)",
        "ts > (SELECT max(ts) FROM t) - INTERVAL 30 DAY",
        "id > (SELECT min(k) FROM banned WHERE k > 100)",
        "id IN (SELECT id + 1 FROM t WHERE k IN (SELECT k FROM banned WHERE k = (SELECT min(k) FROM banned)))",
    ],
)
def test_a_subquery_matches_the_rows_of_sql(lake, model, where):
    plain = where.replace("FROM banned", "FROM memory.main.banned").replace("FROM t", "FROM memory.main.plain")
    expected = [one for (one,) in lake.plain.execute(f"SELECT id FROM memory.main.plain WHERE {plain}").fetchall()]
    assert ids(lake, where) == sorted(expected)
    assert lake.change("delete", "t", "--where", where)["rows_deleted"] == len(expected)
    assert lake.count() == 303 - len(expected)


def test_every_command_with_a_condition_takes_a_subquery(lake, model):
    where = "k IN (SELECT k FROM banned)"
    rows = lake.parquet("FROM t WHERE id IN (1, 2, 11)")
    assert lake.change("update", "t", "--set", "zip = zip || '!'", "--where", where)["rows_updated"] == 62
    assert lake.change("dedupe", "t", "--on", "name", "--where", where)["rows_deleted"] == 58
    assert lake.change("overwrite", "t", "--from", rows, "--where", where)["rows_deleted"] == 4
    assert (
        lake.change("delete", "t", "--keys", rows, "--on", "id", "--where", f"{where} AND id > 1")["rows_deleted"] == 2
    )
    lake.change("compact", "t", "--where", where)
    assert ids(lake, where) == [1]


def test_a_subquery_on_the_scanned_table_reads_the_same_snapshot(lake, model):
    before = lake.snapshot()
    model.delete("id > 250")
    assert ids(lake, "id = (SELECT max(id) FROM t)", "--snapshot", before) == [302]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("k IN (SELECT k FROM banned WHERE banned.name = t.name)", "lakecull sql"),
        ("id IN (SELECT id FROM banned)", "lakecull sql"),
        ("EXISTS (SELECT 1 FROM banned)", "lakecull sql"),
        ("k IN (SELECT k FROM baned)", "banned"),
        ("k IN (SELECT nme FROM banned)", 'did you mean "name"'),
        ("k IN (SELECT name FROM banned)", "no common type"),
    ],
)
def test_a_subquery_that_cannot_run_says_why(lake, model, where, message):
    assert message in lake.refuses("delete", "t", "--where", where)


def test_keys_are_compared_with_an_expression(lake, model):
    keys = lake.parquet("FROM (VALUES ('user1', 2), ('User2', 4), ('user2', 604), ('user9', 1)) v(name, n)")
    report = lake.change("delete", "t", "--keys", keys, "--on", "name=concat(lower(name), ''), n=owner.id")
    assert (report["rows_deleted"], report["keys_unmatched"]) == (2, 2)
    report = lake.change("delete", "t", "--keys", keys, "--on", "name=lower(name)")
    assert (report["rows_deleted"], report["keys_unmatched"]) == (45, 1)
    model.plain("DELETE FROM {t} WHERE name IN ('User1', 'User2', 'User9')")
    model.record()
    model.verify()
    assert 'did you mean "name"' in lake.refuses("delete", "t", "--keys", keys, "--on", "name=lower(nme)")


def test_an_undo_cannot_take_computed_keys_for_plain_ones(lake, model):
    first = lake.change("delete", "t", "--where", "id = 1")["snapshot"]
    lake.sql("UPDATE t SET name = 'USER1' WHERE name = 'User1'")
    lake.change("delete", "t", "--keys", lake.parquet("SELECT 'user1' AS name"), "--on", "name=lower(name)")
    assert "values from (name) IN (1 keys)" in lake.cull("history", "t").text
    lake.cull("undo", "t", "--snapshot", first, status=None)
    assert lake.sql("FROM t WHERE id = 1") == []


def test_defaults_are_evaluated_as_duckdb_does(lake):
    lake.sql("CREATE TABLE d (id INTEGER, due DATE, code VARCHAR, n DECIMAL(4,1), token VARCHAR)")
    defaults = {
        "due": "DATE '2024-01-31' + INTERVAL 1 MONTH",
        "code": "upper(trim(' a ')) || 7",
        "n": "10 / 4",
        "token": "'t-' || uuid()",
    }
    lake.sql(*(f"ALTER TABLE d ALTER {column} SET DEFAULT ({sql})" for column, sql in defaults.items()))
    lake.sql("INSERT INTO d (id) VALUES (1)")
    lake.change("append", "d", "--from", lake.parquet("SELECT unnest([2, 3]) AS id"), "--allow-missing-columns")
    assert lake.sql("SELECT count(DISTINCT (due, code, n)), count(DISTINCT token), count(*) FROM d") == [(1, 3, 3)]


def test_the_history_holds_no_text_of_an_expression(lake, model):
    where = "name ILIKE 'secret%' OR zip = 4711 || '' OR k IN (SELECT k FROM banned WHERE name <> 'secret')"
    lake.change("delete", "t", "--where", where)
    recorded = str(lake.catalog("SELECT * FROM ducklake_snapshot_changes"))
    assert "FROM banned WHERE name <> <text>" in recorded
    assert "secret" not in recorded
    assert "zip = (<text> || <text>)" in recorded


@pytest.mark.parametrize(
    ("by", "erased"),
    [
        (["--where", "k IN (SELECT k FROM banned)"], "k IN (1, 2)"),
        (["--where", "name IN (SELECT name FROM t WHERE id = 21)"], "name = 'User1'"),
        (["--keys", "{keys}", "--on", "name=lower(name)"], "name = 'User1'"),
    ],
)
def test_an_erasure_takes_subqueries_and_computed_keys(lake, model, by, erased):
    before, keys = lake.snapshot(), lake.parquet("SELECT 'user1' AS name")
    model.delete("id = 1")
    report = lake.change("erase", "t", *(flag.format(keys=keys) for flag in by))
    assert report["complete"]
    assert lake.rows(at=before) - model.rows(f"({erased}) IS NOT TRUE") == {}
    assert lake.rows() == model.rows(f"({erased}) IS NOT TRUE")


def test_structs_are_set_whole_or_by_field_and_maps_are_looked_into(lake):
    row = "SELECT n AS id, {'a': n, 'b': 'x', 'c': {'d': DATE '2024-01-01', 'e': 1}} AS st, MAP {'k': n} AS m"
    lake.sql(f"CREATE TABLE s AS {row} FROM range(50) r(n)")
    lake.change("update", "s", "--set", "st.c.e = id * 2", "--where", "m['k'] = 7")
    lake.change(
        "update", "s", "--set", "st = {'b': NULL, 'a': 2, 'c': NULL}", "--where", "m['k'] = 8 AND m['z'] IS NULL"
    )
    assert lake.sql("SELECT st::VARCHAR FROM s WHERE id IN (7, 8) ORDER BY id") == [
        ("{'a': 7, 'b': x, 'c': {'d': 2024-01-01, 'e': 14}}",),
        ("{'a': 2, 'b': NULL, 'c': NULL}",),
    ]
    assert '"b"' in lake.refuses("update", "s", "--set", "st = {'a': 2}", "--all")
