"""An erasure as a step of a history: every snapshot must read as before, less the rows."""

from collections import Counter
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .history import History

_INCOMPLETE = 6


def erase(history: "History", where: str) -> None:
    """Has lakecull erase, and takes the matching versions and their earlier ones out of the plain table's past."""
    lake, plain = history.lake, history.plain
    # A forced undo can double an id, and the plain table then no longer knows which row is which.
    beside = "a.id = b.id AND a.rowid < b.rowid AND coalesce(a.born < b.died, true) AND coalesce(b.born < a.died, true)"
    if plain.execute(f"SELECT 1 FROM t a JOIN t b ON {beside} LIMIT 1").fetchall():
        return
    # Nothing then ties a match to its earlier versions, so those would not be the ones that the plain table knows.
    if history.may_be_renumbered and plain.execute(f"SELECT 1 FROM t WHERE born > life AND ({where})").fetchall():
        return
    run = lake.cull("erase", "t", f"--where={where}", "--imported", "remove", "--json", status=None)
    if run.status == 1 and "another column was called" in run.stderr:
        assert lake.snapshot() == history.snapshot, "a refused erasure made a snapshot"
        history.tally["erasures refused for a reused column name"] += 1
        return
    # Other tests' transactions on a shared server can hold the vacuum back.
    excused = {"catalog_pages"} if lake.backend == "postgres" else set()
    assert run.status in (0, _INCOMPLETE), run.stderr
    assert {remnant["place"] for remnant in run.report["remaining"]} <= excused, run.text

    matches = f"(SELECT id, life, born FROM t WHERE {where}) later"
    doomed = (
        f"({where}) OR EXISTS (FROM {matches} WHERE (later.id, later.life) = (t.id, t.life) AND t.died <= later.born)"
    )
    versions = plain.execute(f"DELETE FROM t WHERE {doomed} RETURNING id, born, died").fetchall()
    for snapshot, rows in history.rows_at.items():
        seen = {str(id) for id, born, died in versions if born <= snapshot and (died is None or died > snapshot)}
        history.rows_at[snapshot] = Counter({row: count for row, count in rows.items() if row[0] not in seen})

    live = sum(died is None for _, _, died in versions)
    report = run.report
    assert report["rows_deleted"] == live, f"erase reports {report['rows_deleted']} live rows, not {live}"
    # Maintenance makes copies of versions, and expiry removes some.
    assert history.maintained_at or report["rows_erased"] == len(versions), f"{report['rows_erased']} rows erased"
    assert report["snapshot"] == (history.snapshot + 1 if report["rows_erased"] else None)
    history.tally["erasures that changed rows"] += bool(report["rows_erased"])

    # A commit that lost rows has lost its condition too, and may no longer have a row in common with another.
    history.opaque.update(history.undoable, *history.blockers.values())
    history.blockers.clear()
    history.record()
