"""Changes on a branch: main stays as it was until another engine publishes them."""

import re
from pathlib import Path

import pytest

from harness import lakecull
from iceberg.rest import Fault

ROWS = "SELECT i AS id, i // 5 AS p FROM range(10) t(i)"
AUDIT = ("--branch", "audit")
MAIN_KEYS = ("current-snapshot-id", "snapshot-log")


def ids(table, *flags):
    return sorted(map(int, table.cull("scan", "--columns", "id", *flags).text.split()[1:]))


def head(table, branch="audit"):
    return table.metadata["refs"][branch]["snapshot-id"]


def ids_by_pyiceberg(table, branch):
    return sorted(table.pyiceberg.scan(snapshot_id=head(table, branch)).to_arrow()["id"].to_pylist())


def publish(table):
    """Runs the manual's own steps."""
    manual = (Path(__file__).parents[3] / "docs/iceberg.md").read_text()
    [steps] = [block for block in re.findall(r"```python\n(.*?)```", manual, re.S) if "audit" in block]
    exec(steps, {"table": table.pyiceberg})


@pytest.mark.parametrize(("version", "through_rest"), [(1, False), (2, True), (3, False)])
def test_every_change_stays_on_its_branch(rest, version, through_rest):
    table = rest.catalog.create([ROWS], version, ["p"])
    table = rest.table() if through_rest else table
    before = table.metadata
    deleted = table.cull("delete", "--where", "id = 3", *AUDIT, "--json").report
    assert (deleted["snapshot"], deleted["branch"], ids(table, *AUDIT).count(3)) == (head(table), "audit", 0)
    assert deleted["undo"].endswith(" --branch audit")
    table.cull("undo", "--snapshot", deleted["snapshot"], *AUDIT)
    with table.edit() as metadata:
        metadata["refs"]["audit"]["min-snapshots-to-keep"] = 7
    assert "branch: audit" in table.cull("update", "--set", "id = 40", "--where", "id = 4", *AUDIT).text
    for _ in range(2):
        table.cull("append", "--from", table.parquet("SELECT 50 AS id, 0 AS p"), "--idempotency-key", "k", *AUDIT)
    table.cull("compact", *AUDIT)
    table.cull("check", *AUDIT)

    assert ids(table, *AUDIT) == ids_by_pyiceberg(table, "audit") == [0, 1, 2, 3, 5, 6, 7, 8, 9, 40, 50]
    assert table.metadata["refs"]["audit"]["min-snapshots-to-keep"] == 7
    assert [table.metadata[key] for key in MAIN_KEYS] == [before[key] for key in MAIN_KEYS]
    assert [len(table.cull("history", *flags, "--json").report["snapshots"]) for flags in ((), AUDIT)] == [1, 6]
    assert ids(table, "--at", "2999-01-01", *AUDIT)[-1] == 50
    assert ids(table, "--at", "2999-01-01") == list(range(10))


def test_a_published_branch_becomes_main_unless_main_has_moved(catalog):
    table = catalog.create([ROWS])
    table.cull("delete", "--where", "id < 3", *AUDIT)
    table.cull("expire", "--older-than", "0s")
    table.cull("cleanup", "--older-than", "0s")
    table.assert_holds(ROWS)
    publish(table)
    table.assert_holds(f"{ROWS} WHERE id >= 3")
    assert list(table.metadata["refs"]) == ["main"]

    table.cull("delete", "--where", "id = 5", *AUDIT)
    table.delete("id = 6")
    with pytest.raises(AssertionError, match="main has moved"):
        publish(table)
    assert ids(table, *AUDIT) == [3, 4, 6, 7, 8, 9]


def test_a_branch_is_published_to_a_main_without_a_snapshot(catalog):
    table = catalog.create([ROWS + " LIMIT 0"])
    table.cull("append", "--from", table.parquet(ROWS), *AUDIT)
    publish(table)
    table.assert_holds(ROWS)


@pytest.mark.parametrize(("rival_on", "audit", "main"), [(AUDIT, 8, 10), ((), 8, 9)])
def test_a_rival_that_commits_while_the_branch_starts_loses_nothing(rest, rival_on, audit, main):
    direct = rest.catalog.create([ROWS], properties={"commit.retry.min-wait-ms": "1"})
    rest.faults.append(Fault(before=lambda: direct.cull("delete", "--where", "id = 1", *rival_on)))
    rest.table().cull("delete", "--where", "id = 2", *AUDIT)
    assert [len(ids_by_pyiceberg(direct, branch)) for branch in ("audit", "main")] == [audit, main]


def test_what_a_branch_cannot_mean_is_refused(rest):
    table = rest.catalog.create([ROWS])
    table.pyiceberg.manage_snapshots().create_tag(head(table, "main"), "v1").commit()
    assert f"--snapshot {head(table, 'v1')}" in table.refuses("delete", "--all", "--branch", "v1")
    assert table.cull("delete", "--where", "id = 1", *AUDIT, "--dry-run", "--json").report["rows_deleted"] == 1
    for command in ("scan", "history", "describe", "check"):
        assert "has no branch 'audit'" in table.refuses(command, *AUDIT)
    for command in (["expire"], ["cleanup"], ["erase", "--where", "id = 1"]):
        assert "every branch" in table.refuses(*command, *AUDIT)
    table.refuses("delete", "--all", "--branch", "", status=2)
    rest.vended = {"config": {"nessie.is-nessie-catalog": "true"}}
    assert "Nessie" in rest.table().refuses("delete", "--all", *AUDIT)
    lake = f"ducklake:sqlite:{rest.catalog.folder}/lake.sqlite"
    assert "no branches" in lakecull("scan", lake, "t", *AUDIT, status=1).stderr
