//! Where the files that statistics do not settle are scanned.

use std::fmt::Debug;
use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use lakecull_core::{DataFile, Result};

use super::{Fate, Settler};

/// Enough to hide the latency of object storage. The scanner bounds the decoding and its memory.
pub(super) const FILES_IN_FLIGHT: usize = 64;

/// Has data files [scanned](Settler::scan) and their delete files written, here or elsewhere. It never commits.
pub trait ScanRunner: Debug + Send + Sync {
    /// One answer for each file, in any order. An error ends the change, and so does a missing or second answer.
    ///
    /// Whatever is written must be under the settler's [guard](Settler::uploads) before an answer names it.
    fn run<'a>(&'a self, settler: &'a Settler, files: &'a [Arc<DataFile>]) -> BoxStream<'a, Result<Answer>>;

    /// Whether it runs in this process, and so can use a test that a query engine supplies.
    fn is_local(&self) -> bool;
}

/// What a [`ScanRunner`] has found out about one file.
#[derive(Debug)]
pub struct Answer {
    /// The file's place among those given.
    pub index: usize,
    /// `NotFound` means that the file or one of its delete files has gone, and makes the change load the table again.
    pub fate: Result<Fate>,
}

/// Scans on this machine's cores.
#[derive(Clone, Copy, Debug)]
pub struct LocalRunner;

impl ScanRunner for LocalRunner {
    fn run<'a>(&'a self, settler: &'a Settler, files: &'a [Arc<DataFile>]) -> BoxStream<'a, Result<Answer>> {
        let answer = move |index| async move { Ok(Answer { index, fate: settler.scan(&files[index]).await }) };
        stream::iter(0..files.len()).map(answer).buffer_unordered(FILES_IN_FLIGHT).boxed()
    }

    fn is_local(&self) -> bool {
        true
    }
}
