use std::fmt;
use std::sync::Arc;

use lakecull_core::{Error, ErrorKind, Isolation, Result, Zone};
use tokio::sync::watch;

use super::{LocalRunner, ScanRunner};

/// How a change is made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Count, and write nothing.
    pub dry_run: bool,
    /// Refuse to delete more rows than this; for an append or undo, to add more as well.
    pub max_rows: Option<u64>,
    /// How often to start again after a conflict.
    pub retries: u32,
    /// Which concurrent changes a delete tolerates.
    pub isolation: Isolation,
    /// Whether an overwrite accepts input without rows.
    pub allow_empty: bool,
    /// The zone of times without an offset.
    pub zone: Zone,
    /// Recorded with the snapshot.
    pub author: Option<String>,
    /// Recorded with the snapshot.
    pub message: Option<String>,
    /// Commit nothing if a snapshot of the table already carries this key.
    pub idempotency_key: Option<String>,
    /// Told how far the work has come.
    pub progress: Option<ProgressCallback>,
    /// Stops the work.
    pub cancel: Cancel,
    /// Scans the files that statistics do not settle.
    pub runner: Arc<dyn ScanRunner>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            dry_run: false,
            max_rows: None,
            retries: 0,
            isolation: Isolation::default(),
            allow_empty: false,
            zone: Zone::UTC,
            author: None,
            message: None,
            idempotency_key: None,
            progress: None,
            cancel: Cancel::new(),
            runner: Arc::new(LocalRunner),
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

/// How far a change has come. A retry starts its stages again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// What is being done.
    pub stage: Stage,
    /// Rows dealt with in this stage.
    pub rows_done: u64,
    /// Rows that the stage has in all, where that is known.
    pub rows_total: Option<u64>,
}

/// A part of a change that can take long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// New rows are being written.
    Writing,
    /// Data files are being searched, and delete files written.
    Scanning,
    /// The catalog is being claimed and changed.
    Committing,
}

/// A function that is told of [`Progress`].
#[derive(Clone)]
pub struct ProgressCallback(pub Arc<dyn Fn(Progress) + Send + Sync>);

impl fmt::Debug for ProgressCallback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ProgressCallback")
    }
}

/// Asks a change to stop. Clones share one request.
///
/// Unlike dropping the future, this always yields an answer: a change that has not sent its commit removes its files
/// and fails with `Cancelled`; one that has waits for the outcome and reports it.
#[derive(Clone, Debug, Default)]
pub struct Cancel(watch::Sender<bool>);

impl Cancel {
    /// A request that has not been made yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes the request.
    pub fn cancel(&self) {
        self.0.send_replace(true);
    }

    /// Whether the request has been made.
    pub fn is_cancelled(&self) -> bool {
        *self.0.borrow()
    }

    /// Runs work that commits nothing. If the request comes first, drops it and fails with `Cancelled`.
    pub async fn unless_cancelled<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut requests = self.0.subscribe();
        tokio::select! {
            biased;
            _ = requests.wait_for(|cancelled| *cancelled) => {
                Err(Error::new(ErrorKind::Cancelled, "stopped on request; nothing was committed"))
            }
            result = work => result,
        }
    }
}
