//! Snapshots that are visible before they are whole.
//!
//! DuckDB runs a CREATE TABLE in the middle of each inlined delete, which on MySQL commits the snapshot's row ahead of
//! the positions. Its list of changes comes last.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use lakecull_core::Result;
use lakecull_sql::{ErrorClass, Rows, SqlError};

/// How many of the newest snapshots are looked at, since another DuckDB may commit on top of an unfinished one. If the
/// writer of one has died, it delays this many commits.
const SNAPSHOTS_WATCHED: u32 = 3;

/// The unfinished snapshot that was seen last, and when it was first seen. The snapshot's recorded time is of no use,
/// being that of its transaction's start.
#[derive(Debug, Default)]
pub(crate) struct HalfCommits(Mutex<Option<(i64, Instant)>>);

impl HalfCommits {
    /// A query for the newest unfinished snapshot, given the two tables' names. It is run once the claim is held.
    pub(crate) fn query(snapshots: &str, changes: &str) -> String {
        format!(
            "SELECT MAX(snapshot_id) FROM \
             (SELECT snapshot_id FROM {snapshots} ORDER BY snapshot_id DESC LIMIT {SNAPSHOTS_WATCHED} OFFSET 1) AS recent \
             WHERE NOT EXISTS (SELECT 1 FROM {changes} AS changes WHERE changes.snapshot_id = recent.snapshot_id)"
        )
    }

    /// Reports the catalog as busy, until the same snapshot has been unfinished for as long as `limit`.
    pub(crate) fn wait_for(&self, answer: &Rows, limit: Duration) -> Result<()> {
        let Some(snapshot) = answer.first().map(|row| row.optional_integer(0)).transpose()?.flatten() else {
            return Ok(());
        };
        let mut seen = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let since = seen.filter(|(id, _)| *id == snapshot).map_or_else(Instant::now, |(_, since)| since);
        *seen = Some((snapshot, since));
        if since.elapsed() >= limit {
            return Ok(());
        }
        Err(SqlError::new(ErrorClass::Busy, format!("another writer has not finished snapshot {snapshot}")).into())
    }
}

#[cfg(test)]
mod tests {
    use lakecull_sql::Cell;

    use super::*;

    #[test]
    fn each_unfinished_snapshot_is_waited_for_up_to_the_limit() {
        let (limit, mut results) = (Duration::from_secs(10), [Rows::default(), Rows::default(), Rows::default()]);
        results
            .iter_mut()
            .zip([Cell::Null, Cell::Integer(7), Cell::Integer(8)])
            .for_each(|(rows, id)| rows.push(&[id]));
        let watch = HalfCommits(Mutex::new(Some((7, Instant::now() - limit))));
        assert_eq!(results.map(|answer| watch.wait_for(&answer, limit).is_ok()), [true, true, false]);
    }
}
