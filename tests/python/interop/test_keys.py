"""Deleting by keys from files of several row groups, whose keys are counted in different ways."""

import pytest

GROUP = 2048
ROWS = 4 * GROUP


@pytest.fixture(autouse=True)
def table(lake):
    lake.sql(
        f"CALL lake.set_option('parquet_row_group_size', {GROUP})",
        f"CREATE TABLE t AS SELECT n AS id, n % 4 AS few, md5(n::VARCHAR) AS code FROM range({ROWS}) r(n)",
    )


def delete(lake, ids, column="id", *flags):
    """Deletes by the keys that rows with these ids would have, from a Parquet file."""
    value = {"id": "n", "few": "n", "code": "md5(n::VARCHAR)"}[column]
    keys = lake.parquet(f"SELECT {value} AS {column} FROM unnest({list(ids)}) r(n)")
    return lake.change("delete", "t", "--keys", keys, "--on", column, *flags)


@pytest.mark.parametrize("column", ["id", "code"])
@pytest.mark.parametrize("gone", [[], [7], [8, 5000]], ids=["untouched", "another row gone", "listed rows gone"])
@pytest.mark.parametrize(
    "ids", [[8, 9, 5000], [8, *range(GROUP, 2 * GROUP), 5000], range(ROWS)], ids=["some", "a whole group", "all"]
)
def test_a_key_is_matched_only_if_it_deletes_a_live_row(lake, column, gone, ids):
    lake.sql(*(f"DELETE FROM t WHERE id = {one}" for one in gone))
    report = delete(lake, [*ids, ROWS + 5], column)
    deleted = set(ids) - set(gone)
    assert (report["rows_deleted"], report["keys_unmatched"]) == (len(deleted), len(ids) + 1 - len(deleted))
    assert {int(one) for (one,) in lake.rows(columns="id")} == set(range(ROWS)) - set(ids) - set(gone)


def test_keys_in_a_dictionary_and_keys_beside_a_condition_are_counted_too(lake):
    assert delete(lake, [1, 2, 3], "id", "--where", "few = 2")["keys_unmatched"] == 2
    assert delete(lake, [4, 5, 6], "id", "--where", "id > 5")["keys_unmatched"] == 2
    report = delete(lake, [1, 9], "few")
    assert (report["rows_deleted"], report["keys_unmatched"]) == (GROUP, 1)


def test_keys_rule_out_row_groups_and_their_column_is_read_once(lake):
    def by_predicate(ids):
        where = f"id IN ({', '.join(map(str, ids))})"
        return lake.change("delete", "t", "--where", where, "--dry-run")["bytes_read"]

    in_one_group, in_each = [5, 9], range(5, ROWS, GROUP)
    read = [delete(lake, ids, "id", "--dry-run")["bytes_read"] for ids in (in_one_group, in_each)]
    assert read == [by_predicate(in_one_group), by_predicate(in_each)]
    assert read[0] < read[1] / 2
