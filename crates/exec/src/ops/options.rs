use std::sync::Arc;

use chrono::{DateTime, Utc};
use lakecull_core::{Error, Isolation, Result, WriteMode, Zone};

use super::cancel::Cancel;
use super::erase::EraseOptions;
use super::progress::{Progress, ProgressCallback, Stage};
use super::work::Runner;

/// How a change is made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Count, and write nothing.
    pub dry_run: bool,
    /// How many of the rows that a dry run would delete or update its report holds.
    pub sample: usize,
    /// Refuse to delete more rows than this; for an append or undo, to add more as well.
    pub max_rows: Option<u64>,
    /// The same limit, as a percentage of the live rows. The lower of the two holds.
    pub max_percent: Option<f64>,
    /// What `now()` means; by default, the start of the change.
    pub now: Option<DateTime<Utc>>,
    /// How often to start again after a conflict.
    pub retries: u32,
    /// Which concurrent changes a delete tolerates.
    pub isolation: Isolation,
    /// Whether an overwrite accepts input without rows.
    pub allow_empty: bool,
    /// Whether NULL in the key of an overwrite, a merge or a dedupe equals NULL.
    pub match_nulls: bool,
    /// Whether an undo goes ahead although later changes may have meant the same rows, and an erasure despite doubts.
    pub force: bool,
    /// Whether rows are masked or their files rewritten; by default, as the table says.
    pub mode: Option<WriteMode>,
    /// The bytes of rows and keys that a merge or a dedupe holds in memory. Beyond this, they go to temporary files.
    pub spill_after: usize,
    /// The zone of times without an offset.
    pub zone: Zone,
    /// Whether the caller chose that zone, so that it is no assumption.
    pub zone_is_given: bool,
    /// Recorded with the snapshot.
    pub author: Option<String>,
    /// Recorded with the snapshot.
    pub message: Option<String>,
    /// Commit nothing if a snapshot of the table already carries this key.
    pub idempotency_key: Option<String>,
    /// What only an erasure takes.
    pub erase: EraseOptions,
    /// Told how far the work has come.
    pub progress: Option<ProgressCallback>,
    /// Stops the work.
    pub cancel: Cancel,
    /// Scans and rewrites files in other processes. Without one, this process does.
    pub runner: Option<Arc<dyn Runner>>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            dry_run: false,
            sample: 0,
            max_rows: None,
            max_percent: None,
            now: None,
            retries: 0,
            isolation: Isolation::default(),
            allow_empty: false,
            match_nulls: false,
            force: false,
            mode: None,
            spill_after: 256 << 20,
            zone: Zone::UTC,
            zone_is_given: false,
            author: None,
            message: None,
            idempotency_key: None,
            erase: EraseOptions::default(),
            progress: None,
            cancel: Cancel::new(),
            runner: None,
        }
    }
}

impl Options {
    /// The catalog stores these texts beside other details, in a column that holds 64 KB on MySQL.
    const MAX_TEXT_BYTES: usize = 4096;

    pub(super) fn validate(&self) -> Result<()> {
        if self.idempotency_key.as_deref() == Some("") {
            return Err(Error::invalid("the idempotency key is empty; give one that names this run, or none"));
        }
        if self.max_percent.is_some_and(|percent| !percent.is_finite() || percent < 0.0) {
            return Err(Error::invalid("the percentage of `Change::row_limit` must be a number, and not negative"));
        }
        let texts = [("author", &self.author), ("message", &self.message), ("idempotency key", &self.idempotency_key)];
        match texts.into_iter().find(|(_, text)| text.as_ref().is_some_and(|text| text.len() > Self::MAX_TEXT_BYTES)) {
            Some((name, _)) => {
                Err(Error::invalid(format!("the {name} is over {} bytes; shorten it", Self::MAX_TEXT_BYTES)))
            }
            None => Ok(()),
        }
    }

    pub(super) fn tell(&self, stage: Stage, rows_done: u64, rows_total: Option<u64>) {
        if let Some(ProgressCallback(callback)) = &self.progress {
            callback(Progress { stage, rows_done, rows_total });
        }
    }
}
