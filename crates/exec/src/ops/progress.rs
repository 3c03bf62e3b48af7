use std::fmt;
use std::sync::Arc;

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
    /// Data files are being copied without the rows that go.
    Rewriting,
    /// The catalog is being claimed and changed.
    Committing,
    /// A cleanup is listing storage and reading the catalog.
    Listing,
    /// Files are being removed. The counts are of files, not rows.
    Removing,
    /// An erasure is having the catalog's database give up its deleted records.
    Vacuuming,
    /// An erasure is searching everything again, for its receipt.
    Verifying,
}

/// A function that is told of [`Progress`].
#[derive(Clone)]
pub struct ProgressCallback(pub Arc<dyn Fn(Progress) + Send + Sync>);

impl fmt::Debug for ProgressCallback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ProgressCallback")
    }
}
