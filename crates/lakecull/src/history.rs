use chrono::{DateTime, Utc};
use lakecull_core::{HistoryEntry, OnceKey, Operation, SnapshotId};

/// One snapshot in a table's history. Details that only lakecull records are none for other writers' snapshots.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commit(pub(crate) HistoryEntry);

impl Commit {
    /// The snapshot.
    pub fn snapshot(&self) -> SnapshotId {
        self.0.snapshot
    }

    /// When it was committed.
    pub fn time(&self) -> Option<DateTime<Utc>> {
        self.0.time
    }

    /// Who committed it, if they said.
    pub fn author(&self) -> Option<&str> {
        self.0.author.as_deref()
    }

    /// Their message.
    pub fn message(&self) -> Option<&str> {
        self.0.message.as_deref()
    }

    /// What the catalog says it did to the table, in a few words.
    pub fn summary(&self) -> &str {
        &self.0.summary
    }

    /// The kind of change.
    pub fn operation(&self) -> Option<Operation> {
        self.0.record.as_ref().map(|record| record.operation)
    }

    /// The condition, for people to read. Text, blob and UUID literals are masked, a list of keys shows only its size,
    /// and a long condition is cut short.
    pub fn condition(&self) -> Option<&str> {
        self.0.record.as_ref()?.condition.as_deref()
    }

    /// Live rows that it removed.
    pub fn rows_deleted(&self) -> Option<u64> {
        self.0.record.as_ref().map(|record| record.rows_deleted.saturating_sub(record.rows_updated))
    }

    /// Rows that it added.
    pub fn rows_inserted(&self) -> Option<u64> {
        self.0.record.as_ref().map(|record| record.rows_inserted.saturating_sub(record.rows_updated))
    }

    /// Rows that it gave new values. They count as neither removed nor added.
    pub fn rows_updated(&self) -> Option<u64> {
        self.0.record.as_ref().map(|record| record.rows_updated)
    }

    /// The idempotency key that it was made with.
    pub fn idempotency_key(&self) -> Option<&str> {
        self.0.record.as_ref()?.once.iter().find_map(|key| match key {
            OnceKey::Caller(key) => Some(key.as_str()),
            OnceKey::Undo(_) => None,
        })
    }
}
