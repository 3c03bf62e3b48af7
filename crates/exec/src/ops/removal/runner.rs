//! The two steps of a removal that a cluster can run: scanning files, and copying those that are to be rewritten.

use std::sync::Arc;

use async_trait::async_trait;
use lakecull_core::predicate::{BoundPredicate, Verdict};
use lakecull_core::{DataFile, NewDataFile, Result, TableState, Zone};
use lakecull_storage::Uploads;
use serde::{Deserialize, Serialize};

use super::outcome::FileOutcome;
use super::worker::{DeleteTask, DeleteWorker};
use crate::ops::work::{OnRows, Work, without_predicate};
use crate::read::Reader;
use crate::rewrite::{RewriteTask, Rewriter};

/// Enough to hide the latency of object storage. The scanner bounds the decoding and its memory.
pub(in crate::ops) const FILES_IN_FLIGHT: usize = 64;

/// Finds each file's matches, decides its outcome, and writes its delete file.
#[derive(Serialize, Deserialize)]
pub(in crate::ops) struct ScanWork(pub(super) DeleteTask);

#[async_trait]
impl Work for ScanWork {
    type Task = Arc<DataFile>;
    type Output = FileOutcome;
    type Worker = DeleteWorker;
    const AT_ONCE: usize = FILES_IN_FLIGHT;

    fn sources(file: &Self::Task) -> Vec<&DataFile> {
        vec![file]
    }

    fn worker(&self, uploads: Uploads) -> DeleteWorker {
        DeleteWorker::new(self.0.clone(), uploads)
    }

    async fn run(&self, worker: &DeleteWorker, file: Self::Task, on_rows: OnRows<'_>) -> Result<FileOutcome> {
        // A predicate can hold millions of keys, so it is narrowed here and does not travel with each file.
        let predicate = match self.0.table.selection.predicate.verdict(&file.facts) {
            Verdict::Skip => BoundPredicate::never(),
            Verdict::All => BoundPredicate::always(),
            Verdict::Scan(rest) => rest,
        };
        worker.scan(&file, predicate).await.inspect(|_| on_rows(file.record_count))
    }
}

/// Copies each file without the rows that go.
#[derive(Serialize, Deserialize)]
pub(in crate::ops) struct RewriteWork {
    #[serde(serialize_with = "without_predicate")]
    pub(super) table: Arc<TableState>,
    pub(super) zone: Zone,
}

#[async_trait]
impl Work for RewriteWork {
    type Task = RewriteTask;
    type Output = Vec<NewDataFile>;
    type Worker = Rewriter;
    /// The rewriter uses every core on one file. A few more at once hide the latency of small ones.
    const AT_ONCE: usize = 8;

    fn sources(task: &RewriteTask) -> Vec<&DataFile> {
        vec![&task.source]
    }

    fn worker(&self, uploads: Uploads) -> Rewriter {
        let reader = Reader::new(uploads.storage().clone(), Arc::clone(&self.table));
        Rewriter::new(reader, Arc::clone(&self.table), self.zone, Some(uploads))
    }

    async fn run(&self, rewriter: &Rewriter, task: RewriteTask, on_rows: OnRows<'_>) -> Result<Self::Output> {
        let rows = task.source.record_count;
        rewriter.rewrite(task).await.inspect(|_| on_rows(rows))
    }
}
