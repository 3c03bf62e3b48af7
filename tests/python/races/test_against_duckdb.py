"""A delete and a DuckDB transaction start from one snapshot, and commit in each order."""

import itertools
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import duckdb
import pytest

from harness import Model, connect, literal
from races.staging import CLAIM, COMMIT, END_OF_LOAD, Stage, orphans, someone_is_blocked, until

pytestmark = pytest.mark.backends("postgres")

MERGE = "CALL ducklake_merge_adjacent_files('lake')"
REWRITE = "CALL ducklake_rewrite_data_files('lake', 't', delete_threshold => 0.01)"
FLUSH = "CALL ducklake_flush_inlined_data('lake')"
EXPIRE_AND_CLEAN = (
    "CALL ducklake_expire_snapshots('lake', older_than => now() + INTERVAL 1 HOUR)",
    "CALL ducklake_cleanup_old_files('lake', cleanup_all => true)",
)
MASK = "DELETE FROM {t} WHERE id BETWEEN 50 AND 69"
INLINE_A_DELETE = "DELETE FROM {t} WHERE id = 90"
INLINE_ROWS = "INSERT INTO {t} VALUES (500, 0), (501, 0), (502, 0)"
RECREATE = "DROP TABLE {t}; CREATE TABLE {t} AS SELECT (99 - range)::INTEGER AS id, 7 AS v FROM range(100)"


@dataclass(frozen=True)
class Race:
    """On a table whose two files hold the ids below 100 and from 100 to 199."""

    duckdb: str
    setup: str | None = None
    where: str = "id BETWEEN 10 AND 29"
    conflicts: bool = True
    """Whether the delete must start again if DuckDB commits first."""


RACES = {
    "first deletes on a file": Race("DELETE FROM {t} WHERE id BETWEEN 20 AND 39"),
    "deletes on a masked file": Race("DELETE FROM {t} WHERE id BETWEEN 20 AND 39", MASK),
    "a delete of the whole file": Race("DELETE FROM {t} WHERE id < 100", MASK, "id BETWEEN 10 AND 119"),
    "a delete while we drop the file": Race("DELETE FROM {t} WHERE id BETWEEN 20 AND 39", MASK, "id < 100"),
    "an inlined delete of the same row": Race("DELETE FROM {t} WHERE id = 15"),
    "an inlined delete of another row": Race("DELETE FROM {t} WHERE id = 5", INLINE_A_DELETE),
    "a delete of the same inlined row": Race("DELETE FROM {t} WHERE id = 501", INLINE_ROWS, "id >= 501"),
    "a merge": Race(MERGE),
    "a rewrite": Race(REWRITE, MASK),
    "a flush of rows": Race(FLUSH, INLINE_ROWS, "id = 501"),
    "a flush of deletes": Race(FLUSH, INLINE_A_DELETE),
    "a flush of deletes on a masked file": Race(FLUSH, f"{MASK}; {INLINE_A_DELETE}"),
    "an update of the same inlined row": Race("UPDATE {t} SET v = 1 WHERE id = 501", INLINE_ROWS, "id = 501"),
    "an update of the same rows in a file": Race("UPDATE {t} SET v = 1 WHERE id BETWEEN 20 AND 39"),
    "an alter": Race("ALTER TABLE {t} ADD COLUMN w INTEGER DEFAULT 3"),
    "a drop and re-creation": Race(RECREATE),
    "a delete on another file": Race("DELETE FROM {t} WHERE id BETWEEN 120 AND 139", conflicts=False),
    "an insert": Race("INSERT INTO {t} SELECT range, 0 FROM range(300, 400)", conflicts=False),
}


class Rival:
    """A DuckDB with an open transaction, behind a proxy of its own."""

    def __init__(self, stage):
        self.stage = stage
        self.con = connect("ducklake", "postgres_scanner")
        self.con.execute(f"ATTACH {literal(stage.address)} AS lake; USE lake; BEGIN")

    def run(self, statement):
        self.con.execute(statement.replace("{t}", "t")).fetchall()

    def commit(self):
        try:
            self.con.execute("COMMIT")
        except duckdb.TransactionException as error:
            if not re.search("conflict|deadlock|serialize", str(error), re.IGNORECASE):
                raise
            return False
        return True


@pytest.fixture
def rival(lake):
    with Stage(lake) as stage:
        rival = Rival(stage)
        yield rival
    rival.con.close()


@pytest.fixture
def background():
    with ThreadPoolExecutor(1) as executor:
        yield executor.submit


def duckdb_commits_before_our_claim(lake, stage, rival, background, where):
    gate = stage.gate(CLAIM)
    ours = stage.delete(where)
    ours.reach(gate)
    assert rival.commit()
    gate.open()
    return ours, True


def duckdb_commits_while_we_wait_for_its_claim(lake, stage, rival, background, where):
    gate = rival.stage.gate(COMMIT)
    theirs = background(rival.commit)
    until(gate.reached.is_set)
    ours = stage.delete(where)
    until(lambda: someone_is_blocked(lake) or ours.ended())
    gate.open()
    assert theirs.result()
    return ours, True


def we_commit_before_duckdbs_claim(lake, stage, rival, background, where):
    ours = stage.delete(where)
    # A flush locks inlined rows before its commit, and then the delete cannot finish first.
    until(lambda: ours.ended() or someone_is_blocked(lake))
    return ours, rival.commit()


def we_commit_while_duckdb_waits_for_our_claim(lake, stage, rival, background, where):
    gate = stage.gate(COMMIT)
    ours = stage.delete(where)
    until(lambda: gate.reached.is_set() or someone_is_blocked(lake) or ours.ended())
    theirs = background(rival.commit)
    until(lambda: someone_is_blocked(lake) or theirs.done())
    gate.open()
    return ours, theirs.result()


DUCKDB_FIRST = [duckdb_commits_before_our_claim, duckdb_commits_while_we_wait_for_its_claim]
WE_FIRST = [we_commit_before_duckdbs_claim, we_commit_while_duckdb_waits_for_our_claim]


def prepare(lake, setup=None):
    lake.sql("CREATE TABLE t (id INTEGER, v INTEGER)")
    model = Model(lake)
    model.both(*(f"INSERT INTO {{t}} SELECT range, 0 FROM range({start}, {start + 100})" for start in (0, 100)))
    if setup:
        model.both(*setup.split("; "))
    return model


@pytest.mark.parametrize("order", DUCKDB_FIRST + WE_FIRST)
@pytest.mark.parametrize("race", RACES.values(), ids=RACES)
def test_the_result_is_that_of_the_commits_in_turn(lake, stage, rival, background, race, order):
    model = prepare(lake, race.setup)
    base = lake.snapshot()
    rival.run(race.duckdb)
    ours, duckdb_committed = order(lake, stage, rival, background, race.where)
    report = ours.finish().report

    assert lake.snapshot() == base + 1 + duckdb_committed
    for snapshot in range(base + 1, lake.snapshot() + 1):
        if snapshot == report["snapshot"]:
            assert report["rows_deleted"] == model.rows(race.where).total()
            model.plain(f"DELETE FROM {{t}} WHERE {race.where}")
        elif "{t}" in race.duckdb:
            model.plain(race.duckdb)
        model.history[snapshot] = model.rows()
    if order in DUCKDB_FIRST:
        assert (report["snapshot"], report["attempts"]) == (base + 2, 1 + race.conflicts)
    model.verify()
    assert not orphans(lake)
    lake.sql(*EXPIRE_AND_CLEAN)
    model.verify()


@pytest.mark.parametrize("name", [name for name, race in RACES.items() if race.conflicts])
def test_without_retries_the_loser_leaves_nothing(lake, stage, name):
    race = RACES[name]
    prepare(lake, race.setup)
    before = lake.files()
    gate = stage.gate(CLAIM)
    ours = stage.delete(race.where, "--retries=0")
    ours.reach(gate)
    our_files = lake.files() - before
    lake.sql("BEGIN", race.duckdb.replace("{t}", "t"), "COMMIT")
    winner, rows = lake.snapshot(), lake.rows()
    gate.open()
    assert "main.t" in ours.finish(3).stderr
    assert (lake.snapshot(), lake.rows()) == (winner, rows)
    assert not our_files & lake.files()


@pytest.mark.parametrize("order", DUCKDB_FIRST + WE_FIRST)
def test_a_rename_takes_a_finished_delete_along_and_stops_a_later_one(lake, stage, rival, background, order):
    model = prepare(lake)
    base, all_rows = lake.snapshot(), model.rows()
    rival.run("ALTER TABLE t RENAME TO u")
    ours, duckdb_committed = order(lake, stage, rival, background, "id < 20")
    run = ours.finish(0 if order in WE_FIRST else 1)
    assert duckdb_committed
    assert lake.rows("u") == (model.rows("id >= 20") if order in WE_FIRST else all_rows), run
    assert lake.rows("t", base) == all_rows
    assert not orphans(lake)


@pytest.mark.parametrize(("compaction", "setup"), [(MERGE, None), (REWRITE, MASK)], ids=["merge", "rewrite"])
@pytest.mark.parametrize("moment", ["before the scan", "before the claim"])
def test_files_are_compacted_expired_and_cleaned_up_under_a_delete(lake, stage, compaction, setup, moment):
    model = prepare(lake, setup)
    [(loaded_file, _), _] = lake.live_files()
    gate = stage.gate(END_OF_LOAD, holds_reply=True) if moment == "before the scan" else stage.gate(CLAIM)
    ours = stage.delete("id BETWEEN 10 AND 29")
    ours.reach(gate)
    lake.sql(compaction)
    # The newest snapshot never expires.
    compacted = lake.snapshot()
    lake.sql("CREATE TABLE later (x INTEGER)", *EXPIRE_AND_CLEAN)
    assert not lake.catalog(f"SELECT 1 FROM ducklake_snapshot WHERE snapshot_id = {compacted}")
    assert not loaded_file.exists()
    gate.open()
    report = ours.finish().report
    assert (report["rows_deleted"], report["attempts"]) == (20, 1 if moment == "before the scan" else 2)
    model.plain("DELETE FROM {t} WHERE id BETWEEN 10 AND 29")
    model.verify()
    assert not orphans(lake)


def test_a_claim_does_not_wait_out_a_flush_that_holds_its_rows(lake, stage, rival):
    prepare(lake, INLINE_ROWS)
    lake.sql("CREATE TABLE u AS FROM range(100) r(id)")
    rival.run(FLUSH)
    blocked = stage.delete("id = 501")
    until(lambda: someone_is_blocked(lake))
    assert lake.change("delete", "u", "--where", "id = 1")["rows_deleted"] == 1
    assert not blocked.ended()
    rival.commit()
    assert blocked.finish().report["rows_deleted"] == 1


def test_a_merge_during_a_statement_that_reads_its_own_table_loses_no_row(lake, stage):
    model = prepare(lake)
    # The table is described twice, loaded for each of its two uses, and then loaded whole once the query has run.
    loads = itertools.count(1)
    gate = stage.gate(lambda request: b"ORDER BY snapshot_id DESC" in request and next(loads) == 5)
    ours = stage.start("sql", "DELETE FROM t WHERE id NOT IN (SELECT max(id) FROM t)")
    ours.reach(gate)
    lake.sql(MERGE)
    gate.open()
    report = ours.finish().report
    assert (report["rows_deleted"], report["attempts"]) == (199, 2)
    assert lake.rows() == model.rows("id = 199")


def test_a_statement_sees_one_snapshot(lake, stage):
    prepare(lake)
    loads = itertools.count(1)
    gate = stage.gate(lambda request: b"ORDER BY snapshot_id DESC" in request and next(loads) == 3)
    ours = stage.start("sql", "SELECT sum(id) FROM t UNION ALL SELECT sum(id) FROM t WHERE v = 0", json=False)
    ours.reach(gate)
    lake.sql(MASK.format(t="t"))
    gate.open()
    assert ours.finish().text.split()[1:] == ["19900", "19900"]
