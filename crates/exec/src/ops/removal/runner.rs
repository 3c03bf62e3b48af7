//! Where the files that statistics leave open are scanned.

use std::fmt::Debug;
use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use lakecull_core::predicate::BoundPredicate;
use lakecull_core::{DataFile, Result};

use super::outcome::FileOutcome;
use super::worker::DeleteWorker;

/// Enough to hide the latency of object storage. The scanner bounds the decoding and its memory.
pub(in crate::ops) const FILES_IN_FLIGHT: usize = 64;

/// Has data files [scanned](DeleteWorker::scan) and their delete files written, here or elsewhere. It never commits.
pub trait ScanRunner: Debug + Send + Sync {
    /// One result for each file, in any order. An error ends the change, and so does a missing or second result.
    ///
    /// Whatever is written must be under the worker's [guard](DeleteWorker::uploads) before a result names it.
    fn run<'a>(&'a self, worker: &'a DeleteWorker, scans: &'a [FileScan]) -> BoxStream<'a, Result<ScanResult>>;

    /// Whether it runs in this process, and so can use a test that a query engine supplies.
    fn is_local(&self) -> bool;
}

/// One file to scan.
#[derive(Clone, Debug)]
pub struct FileScan {
    /// The file.
    pub file: Arc<DataFile>,
    /// The part of the selection's predicate that the file's statistics leave open.
    pub predicate: BoundPredicate,
}

/// What a [`ScanRunner`] has found out about one file.
#[derive(Debug)]
pub struct ScanResult {
    /// The file's index among those given.
    pub index: usize,
    /// `NotFound` means that the file or one of its delete files has gone, and makes the change load the table again.
    pub outcome: Result<FileOutcome>,
}

/// Scans on this machine's cores.
#[derive(Clone, Copy, Debug)]
pub struct LocalRunner;

impl ScanRunner for LocalRunner {
    fn run<'a>(&'a self, worker: &'a DeleteWorker, scans: &'a [FileScan]) -> BoxStream<'a, Result<ScanResult>> {
        let scan = move |index: usize| async move {
            let FileScan { file, predicate } = &scans[index];
            Ok(ScanResult { index, outcome: worker.scan(file, predicate.clone()).await })
        };
        stream::iter(0..scans.len()).map(scan).buffer_unordered(FILES_IN_FLIGHT).boxed()
    }

    fn is_local(&self) -> bool {
        true
    }
}
