//! The heavy steps of a change, as tasks that run on this machine or on a cluster.
//!
//! A step is a [`Work`]: what all of its tasks share, and the code for one task. That same code runs in both places, so
//! both give the same results. To let a cluster run another step, implement the trait and add it to `portable`.

mod portable;

use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::{DataFile, Error, Result, Selection, TableState};
use lakecull_storage::Uploads;
use serde::{Serialize, Serializer};

use self::portable::Portable;
pub use self::portable::{Job, Task, TaskOutput};
use super::context::ChangeContext;
use super::progress::Stage;

/// Told of rows as they are dealt with.
pub type OnRows<'a> = &'a (dyn Fn(u64) + Send + Sync);

/// For each task, in any order, its index and its result. An error in place of both ends the change.
pub type TaskResults<'a, T> = BoxStream<'a, Result<(usize, Result<T>)>>;

/// Has other processes [run](Job::run) tasks. It never commits.
pub trait Runner: Debug + Send + Sync {
    /// One result for each task. A task may run several times, and each run writes files under new names.
    ///
    /// Every file that any run writes must be [adopted](Uploads::adopt) by `uploads` before it is created.
    fn run<'a>(
        &'a self,
        job: Job,
        tasks: Vec<Task>,
        uploads: &'a Uploads,
        on_rows: OnRows<'a>,
    ) -> TaskResults<'a, TaskOutput>;
}

/// What the tasks of one step share. It says nothing of the catalog, or of credentials.
#[async_trait]
pub(super) trait Work: Send + Sync + 'static {
    type Task: Send + 'static;
    type Output: Send + 'static;
    /// What the tasks in one process share, such as a memory budget.
    type Worker: Send + Sync + 'static;
    /// How many tasks one process has under way.
    const AT_ONCE: usize;

    /// The data files that a task reads.
    fn sources(task: &Self::Task) -> Vec<&DataFile>;

    /// A worker that reads from the guard's storage, and writes under the guard.
    fn worker(&self, uploads: Uploads) -> Self::Worker;

    async fn run(&self, worker: &Self::Worker, task: Self::Task, on_rows: OnRows<'_>) -> Result<Self::Output>;
}

impl ChangeContext {
    /// Runs tasks where the options say.
    pub(super) fn run<'a, W: Portable>(
        &'a self,
        work: W,
        tasks: Vec<W::Task>,
        on_rows: OnRows<'a>,
    ) -> TaskResults<'a, W::Output> {
        run_on(self.options.runner.as_deref(), work, tasks, &self.uploads, on_rows)
    }

    /// Like [`run`](Self::run), with the outputs in the order of their tasks. The first error ends it.
    pub(super) async fn run_all<W: Portable>(
        &self,
        work: W,
        tasks: Vec<W::Task>,
        on_rows: OnRows<'_>,
    ) -> Result<Vec<W::Output>> {
        outputs_in_order(self.run(work, tasks, on_rows)).await
    }

    /// An [`OnRows`] that tells the caller how far a stage of `total` rows has come.
    pub(super) fn progress(&self, stage: Stage, total: u64) -> impl Fn(u64) + Send + Sync {
        let done = AtomicU64::new(0);
        move |rows| {
            let done = done.fetch_add(rows, Ordering::Relaxed).saturating_add(rows);
            self.options.tell(stage, done.min(total), Some(total));
        }
    }
}

/// Runs tasks on a runner, or here if there is none.
pub(super) fn run_on<'a, W: Portable>(
    runner: Option<&'a dyn Runner>,
    work: W,
    tasks: Vec<W::Task>,
    uploads: &'a Uploads,
    on_rows: OnRows<'a>,
) -> TaskResults<'a, W::Output> {
    if tasks.is_empty() {
        return stream::empty().boxed();
    }
    let Some(runner) = runner else { return run_here(Arc::new(work), tasks, uploads, on_rows) };
    let is_answered = vec![false; tasks.len()];
    let results = runner.run(work.into_job(), tasks.into_iter().map(W::to_task).collect(), uploads, on_rows);
    let checked = stream::try_unfold((results, is_answered), |(mut results, mut is_answered)| async move {
        let Some((index, output)) = results.try_next().await? else {
            return if is_answered.contains(&false) { Err(unusable("no answer for a task")) } else { Ok(None) };
        };
        match is_answered.get_mut(index).map(|answered| std::mem::replace(answered, true)) {
            Some(false) => Ok(Some(((index, output.and_then(W::from_output)), (results, is_answered)))),
            Some(true) => Err(unusable("two answers for a task")),
            None => Err(unusable("an answer for a task that it was not given")),
        }
    });
    checked.boxed()
}

/// The first error ends it.
pub(super) async fn outputs_in_order<T>(mut results: TaskResults<'_, T>) -> Result<Vec<T>> {
    let mut outputs = Vec::new();
    while let Some((index, output)) = results.try_next().await? {
        outputs.push((index, output?));
    }
    outputs.sort_unstable_by_key(|(index, _)| *index);
    Ok(outputs.into_iter().map(|(_, output)| output).collect())
}

fn run_here<'a, W: Work>(
    work: Arc<W>,
    tasks: Vec<W::Task>,
    uploads: &Uploads,
    on_rows: OnRows<'a>,
) -> TaskResults<'a, W::Output> {
    let worker = Arc::new(work.worker(uploads.clone()));
    let run = move |(index, task)| {
        let (work, worker) = (Arc::clone(&work), Arc::clone(&worker));
        async move { Ok((index, work.run(&worker, task, on_rows).await)) }
    };
    stream::iter(tasks.into_iter().enumerate()).map(run).buffer_unordered(W::AT_ONCE).boxed()
}

fn unusable(fault: &str) -> Error {
    Error::unavailable(format!("the cluster gave {fault}; nothing was committed"))
}

/// The rows in the files that some tasks read.
pub(super) fn source_rows<W: Work>(tasks: &[W::Task]) -> u64 {
    tasks.iter().flat_map(W::sources).fold(0, |rows, file| file.record_count.saturating_add(rows))
}

/// Serialises a table for tasks that are given their rows, and so have no use for a predicate with millions of keys.
pub(super) fn without_predicate<S: Serializer>(table: &Arc<TableState>, serializer: S) -> Result<S::Ok, S::Error> {
    let selection = Selection { zone: table.selection.zone, ..Selection::nothing() };
    TableState { selection, ..TableState::clone(table) }.serialize(serializer)
}
