"""`erase` where a server owns the history."""

import pytest

from harness.traces import KEY, WHERE, people
from iceberg.erasure import assert_as_before_without_her, erase, traces, views
from iceberg.rest import Fault
from iceberg.table import arrow

KEPT = [*range(12), *range(13, 15), *range(16, 20)]


@pytest.fixture
def table(catalog, rest):
    catalog.create([people(0, 10), people(10, 20, 15)])
    table = rest.table()
    table.change("delete", "--where", "id = 12", "--message", f"not {KEY}")
    return table


def ids(table):
    return sorted(table.read()["id"].to_pylist())


def test_it_is_refused_until_the_history_is_chosen(table):
    message = table.refuses("erase", "--where", WHERE)
    assert "--history rewrite" in message
    assert "--history expire" in message


def test_a_rewrite_keeps_every_snapshot_and_reference(table):
    second = table.metadata["snapshots"][1]["snapshot-id"]
    table.pyiceberg.manage_snapshots().create_tag(second, "v1").create_branch(second, "side").commit()
    before = views(table)
    receipt = erase(table, "--history", "rewrite")
    assert any("REST catalog" in place for place in receipt["not_checked"])
    assert_as_before_without_her(table, before)
    assert erase(table, "--history", "rewrite")["snapshot"] is None
    table.delete("id = 3")


@pytest.mark.parametrize("through_rest", [True, False])
def test_an_expiry_keeps_only_the_snapshots_that_never_held_her(table, catalog, through_rest):
    table = table if through_rest else catalog.table()
    first, second = (snapshot["snapshot-id"] for snapshot in table.metadata["snapshots"][:2])
    table.pyiceberg.manage_snapshots().create_tag(second, "v1").commit()
    assert "the tag v1" in table.refuses("erase", "--where", WHERE, "--history", "expire")
    table.pyiceberg.manage_snapshots().remove_tag("v1").commit()

    fence = erase(table, "--history", "expire")["snapshot"]
    assert [snapshot["snapshot-id"] for snapshot in table.metadata["snapshots"]] == [first, fence]
    assert (ids(table), traces(table), len(views(table))) == (KEPT, [], 3)
    assert erase(table, "--history", "expire")["snapshot"] is None


@pytest.mark.parametrize("choice", ["rewrite", "expire"])
def test_a_commit_that_gets_in_first_is_kept_and_erased_from(table, rest, catalog, choice):
    rest.faults.append(Fault(before=lambda: catalog.table().pyiceberg.append(arrow(people(20, 22, 21)))))
    assert erase(table, "--history", choice)["rows_erased"] == 2
    assert (ids(table), traces(table)) == ([*KEPT, 20], [])


def test_a_lost_answer_is_settled_by_the_table(table, rest):
    rest.faults.append(Fault(status=0))
    assert erase(table, "--history", "rewrite")["rows_erased"] == 1
    assert (ids(table), traces(table)) == (KEPT, [])


def test_a_refusal_changes_nothing_and_a_doubt_is_finished_by_the_next_run(table, rest):
    rest.faults.append(Fault(status=400, applied=False))
    assert "refused the new history" in table.refuses("erase", "--where", WHERE, "--history", "rewrite")
    rest.faults.append(Fault(status=504, applied=False))
    assert "run it again" in table.cull("erase", "--where", WHERE, "--history", "rewrite", status=5).stderr
    erase(table, "--history", "rewrite")
    assert (ids(table), traces(table)) == (KEPT, [])
