//! Which snapshot readers saw at a time.

use chrono::{DateTime, SecondsFormat, Utc};
use lakecull_core::{Error, Result, SnapshotId};
use serde::Deserialize;

use super::{MAIN, Metadata, not_metadata};

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Document {
    snapshot_log: Option<Vec<Logged>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Logged {
    snapshot_id: i64,
    timestamp_ms: i64,
}

impl Metadata {
    /// The main branch's log decides, since a rollback or a published branch takes effect after its snapshot's time.
    pub(crate) fn snapshot_at(&self, time: DateTime<Utc>) -> Result<SnapshotId> {
        let document: Document = serde_json::from_slice(&self.text).map_err(not_metadata)?;
        let newest_first: Vec<(i64, i64)> =
            match document.snapshot_log.filter(|log| !log.is_empty() && self.branch == MAIN) {
                Some(log) => log.iter().rev().map(|logged| (logged.snapshot_id, logged.timestamp_ms)).collect(),
                None => self.ancestry().map(|snapshot| (snapshot.id, snapshot.timestamp_ms)).collect(),
            };
        let shown = |time: DateTime<Utc>| time.to_rfc3339_opts(SecondsFormat::AutoSi, true);
        if let Some(at) = newest_first.iter().position(|(_, since)| *since <= time.timestamp_millis()) {
            let (id, since) = newest_first[at];
            // pyiceberg's expiry leaves gaps in the log. The snapshot after one is new, and has lost its parent.
            let next = newest_first[..at].last().and_then(|(next, _)| self.snapshot(*next));
            let next = next.filter(|next| next.timestamp_ms > since);
            return match next.filter(|next| next.parent.and_then(|parent| self.snapshot(parent)).is_none()) {
                None => Ok(SnapshotId::new(id)),
                Some(next) => Err(Error::not_found(format!(
                    "snapshots between {id} and {} have expired, and one of them may be that of {}; choose one with \
                     `Scan::snapshot`",
                    next.id,
                    shown(time)
                ))),
            };
        }
        let oldest = newest_first.last().and_then(|(_, since)| DateTime::from_timestamp_millis(*since));
        let oldest =
            oldest.map(|since| format!("; the oldest that remains is of {}", shown(since))).unwrap_or_default();
        Err(Error::not_found(format!("the table has no snapshot as old as {}{oldest}", shown(time))))
    }
}
