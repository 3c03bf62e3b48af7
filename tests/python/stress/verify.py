"""What must hold after the load, as DuckDB reads the lake."""

from collections import Counter

from harness import Rows, assert_same_rows, assert_sound
from races.staging import orphans

from .load import FILES, Load

SNAPSHOTS_SAMPLED = 10
MOST_ATTEMPTS = 3
"""The third claims first, and so cannot lose."""


def verify(load: Load) -> None:
    """Checks the rows now and at a spread of snapshots, the catalog, and the folder."""
    lake = load.lake
    ours = {commit.snapshot for commit in load.deletes + load.appends}
    assert len(ours) == len(load.deletes) + len(load.appends), "two commits reported the same snapshot"
    assert load.appends, "nothing was appended"
    assert max(delete.attempts for delete in load.deletes) <= MOST_ATTEMPTS, "a delete was starved"
    assert load.own_maintenance["compactions"], f"lakecull's maintenance idled: {load.own_maintenance}"
    if lake.backend == "postgres":
        assert all(load.maintenance[name] for name in ("merges", "rewrites")), f"DuckDB idled: {load.maintenance}"

    expected = _rows_at(load, lake.snapshot())
    assert_same_rows(lake.rows(), expected, "DuckDB's rows")
    assert_same_rows(lake.scan_rows(), expected, "lakecull's rows")
    assert lake.count() == expected.total()
    kept = sorted(ours & {snapshot for (snapshot,) in lake.catalog("SELECT snapshot_id FROM ducklake_snapshot")})
    for snapshot in kept[:: max(1, len(kept) // SNAPSHOTS_SAMPLED)]:
        assert_same_rows(lake.rows(at=snapshot), _rows_at(load, snapshot), f"DuckDB's rows at {snapshot}")
    assert_sound(lake)
    left = orphans(lake)
    assert not left, f"files were left behind: {sorted(left)[:5]}"


def _rows_at(load: Load, snapshot: int) -> Rows:
    gone = {delete.key for delete in load.deletes if delete.snapshot <= snapshot}
    rows: Rows = Counter((str(part), str(key)) for part in range(FILES) for key in range(load.keys) if key not in gone)
    rows.update(("-1", str(append.key)) for append in load.appends if append.snapshot <= snapshot)
    return rows
