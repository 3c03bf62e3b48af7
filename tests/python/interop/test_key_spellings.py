"""Keys that a table spells another way, and the list of keys that matched nothing."""

import csv

import pyarrow.parquet as pq
import pytest

from harness.traces import CREATE, KEY, erase, insert, places, traces

SPELLINGS = ["ZZ-Ada-Key", f" {KEY}\t", "zoe\u0308@x.org"]


@pytest.fixture
def keys(tmp_path):
    def write(*lines):
        path = tmp_path.parent / f"{tmp_path.name}-keys.csv"
        path.write_text("".join(f"{line}\n" for line in lines))
        return path

    return write


@pytest.fixture
def unmatched(tmp_path):
    return tmp_path.parent / f"{tmp_path.name}-unmatched.csv"


def add(lake, id, email, inlined=False):
    filler = "" if inlined else f" UNION ALL SELECT {id}00 + i, 'u', 'n' FROM range(20) r(i)"
    lake.sql(f"INSERT INTO t SELECT {id}, '{email}', 'n'{filler}")


def emails(lake):
    return [email for (email,) in lake.sql("SELECT email FROM t WHERE email NOT LIKE 'u%' ORDER BY id")]


@pytest.mark.parametrize("inlined", [False, True], ids=["file", "inlined"])
@pytest.mark.parametrize("stored", SPELLINGS)
def test_erase_stops_at_another_spelling_even_in_a_deleted_row(lake, keys, stored, inlined):
    lake.sql(CREATE)
    add(lake, 1, stored, inlined)
    lake.sql("DELETE FROM t WHERE id = 1")
    message = lake.refuses("erase", "t", "--keys", keys("email", KEY, "zoë@x.org"), "--on", "email", status=4)
    assert all(words in message for words in ("1 of the keys", "--ignore-case", "--exact"))
    assert stored.strip().lower() not in message.lower()


def test_a_key_that_matches_once_does_not_hide_its_other_spelling(lake, keys):
    lake.sql(CREATE, insert(0, 20, 5))
    add(lake, 30, "ZZ-ADA-KEY")
    arguments = ("--keys", keys("email", KEY), "--on", "email")
    assert "--exact" in lake.refuses("erase", "t", *arguments, status=4)
    assert erase(lake, *arguments, "--where", "id < 20")["rows_erased"] == 1
    assert erase(lake, *arguments, "--exact")["rows_erased"] == 0
    assert emails(lake) == ["ZZ-ADA-KEY"]


def test_ignore_case_erases_every_spelling_and_counts_each_key_once(lake, keys, unmatched):
    lake.sql("CREATE TABLE t (email VARCHAR, id INT)", "INSERT INTO t VALUES ('zz-ada-KEY', 0)", "DROP TABLE t", CREATE)
    for id, email in enumerate([*SPELLINGS, KEY, "zoe@x.org"], 1):
        add(lake, id, email, inlined=id == 2)
    listed = keys("email", KEY, "nobody", KEY.upper(), "ZOË@x.org")
    receipt = erase(lake, "--keys", listed, "--on", "email", "--ignore-case", "--unmatched", unmatched)
    assert [receipt[key] for key in ("rows_erased", "keys_distinct", "keys_unmatched")] == [5, 4, 1]
    assert (emails(lake), traces(lake), unmatched.read_text()) == (["zoe@x.org"], [], "email\nnobody\n")


def test_ignore_case_finds_a_spelling_that_only_an_orphan_has(lake, keys):
    lake.sql(CREATE, insert(0, 20))
    [(file, _)] = lake.live_files()
    pq.write_table(pq.read_table(lake.parquet("SELECT 1 AS id, 'ZZ-ADA-KEY' AS email")), file.parent / "lost.parquet")
    run = lake.cull("erase", "t", "--keys", keys("email", KEY), "--on", "email", "--ignore-case", "--json", status=6)
    assert places(run.report) == {"orphan_file"}


def test_delete_matches_exactly_unless_told_otherwise(lake, keys, unmatched):
    lake.sql(CREATE)
    for id, email in enumerate([*SPELLINGS, KEY], 1):
        add(lake, id, email, inlined=id == 2)
    listed = keys("mail,id", f"{KEY},1", f"{KEY},2", f"{KEY},3", f"{KEY},4")
    arguments = ("--keys", listed, "--on", "mail=email,id", "--unmatched", unmatched)
    assert lake.change("delete", "t", *arguments, "--dry-run")["keys_unmatched"] == 3
    assert unmatched.read_text() == f"mail,id\n{KEY},1\n{KEY},2\n{KEY},3\n"
    report = lake.change("delete", "t", *arguments, "--ignore-case")
    assert (report["rows_deleted"], report["keys_unmatched"], emails(lake)) == (3, 1, SPELLINGS[2:])
    assert unmatched.read_text() == f"mail,id\n{KEY},3\n"


@pytest.mark.parametrize("command", ["delete", "erase"])
@pytest.mark.parametrize(
    ("kind", "stored", "missing"),
    [
        ("BIGINT", "20", ["25", "11", "-3"]),
        ("DOUBLE", "0.5", ["-0.25", "1024.5"]),
        ("DATE", "2025-01-01", ["1969-12-31"]),
        ("VARCHAR", "a", ["007", ' b, "c"', "#d;e", "f|g"]),
    ],
)
def test_the_unmatched_keys_can_be_given_as_a_list_again(lake, keys, unmatched, command, kind, stored, missing):
    lake.sql(f"CREATE TABLE t (n INT, k {kind})", "DROP TABLE t", f"CREATE TABLE t (k {kind})")
    lake.sql(f"INSERT INTO t SELECT '{stored}' FROM range(20)")
    with (listed := keys()).open("w", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows([["k"], [missing[0]], [stored], *zip(missing)])
    report = lake.cull(command, "t", "--keys", listed, "--on", "k", "--unmatched", unmatched, "--json").report
    assert report["keys_unmatched"] == len(missing)

    lake.con.executemany("INSERT INTO t VALUES (?)", [[key] for key in missing])
    again = lake.change("delete", "t", "--keys", unmatched, "--on", "k")
    assert (again["rows_deleted"], again["keys_read"]) == (len(missing), len(missing))


def test_an_unmatched_file_that_cannot_be_written_stops_the_change(lake, keys):
    lake.sql(CREATE, insert(0, 20, 5))
    arguments = ("--keys", listed := keys("email", KEY), "--on", "email", "--unmatched")
    assert "that is the key list" in lake.refuses("delete", "t", *arguments, listed)
    assert "--unmatched" in lake.refuses("erase", "t", *arguments, listed.parent / "no" / "folder.csv")
