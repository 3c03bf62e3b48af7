//! Which snapshot was the newest at a time.

use chrono::{DateTime, SecondsFormat, Utc};
use lakecull_core::{Error, Result, SnapshotId};

use super::instant;
use crate::db::Transaction;

pub(crate) async fn snapshot_at(reader: &mut Transaction<'_>, time: DateTime<Utc>) -> Result<SnapshotId> {
    // SQLite keeps times as text, each in its writer's zone, so the database cannot compare them.
    let query = format!("SELECT snapshot_id, snapshot_time FROM {} ORDER BY snapshot_id", reader.db.table("snapshot"));
    let (results, slot) = reader.ask(query).await?;
    let mut snapshots = Vec::new();
    for row in results[slot].iter() {
        snapshots.push((row.integer(0)?, row.optional_text(1)?.and_then(instant)));
    }
    let shown = |time: DateTime<Utc>| time.to_rfc3339_opts(SecondsFormat::AutoSi, true);
    let Some(at) = snapshots.iter().rposition(|(_, made)| made.is_some_and(|made| made <= time)) else {
        let oldest = snapshots.first().and_then(|(_, made)| *made);
        let oldest = oldest.map(|made| format!("; the oldest that remains is of {}", shown(made))).unwrap_or_default();
        return Err(Error::not_found(format!("the lake has no snapshot as old as {}{oldest}", shown(time))));
    };
    let id = snapshots[at].0;
    match snapshots.get(at + 1) {
        Some((next, _)) if next.abs_diff(id) > 1 => Err(Error::not_found(format!(
            "the snapshots between {id} and {next} have expired, and one of them may be that of {}; choose one with \
             `Scan::snapshot`",
            shown(time)
        ))),
        _ => Ok(SnapshotId::new(id)),
    }
}
