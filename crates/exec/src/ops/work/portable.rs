//! Every kind of [`Work`] under one set of types, which a [`Runner`](super::Runner) can send without looking inside.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::{DataFile, Error, Result};
use lakecull_storage::Uploads;
use serde::{Deserialize, Serialize};

use super::{OnRows, TaskResults, Work, run_here};
use crate::ops::compact::CompactWork;
use crate::ops::erase::{EraseSearch, ListedWork, SwapWork};
use crate::ops::key_list::SpellingWork;
use crate::ops::removal::{RewriteWork, ScanWork};
use crate::ops::update::UpdateWork;

/// What all tasks of one step share. It may hold the change's keys, so it has no `Debug` and belongs in no file.
#[derive(Serialize, Deserialize)]
pub struct Job(AnyWork);

/// One piece of a [`Job`]. It may hold the values and the encryption keys of files.
#[derive(Serialize, Deserialize)]
pub struct Task(AnyTask);

/// What a [`Task`] has found or written.
#[derive(Serialize, Deserialize)]
pub struct TaskOutput(AnyOutput);

pub(in crate::ops) trait Portable: Work {
    fn into_job(self) -> Job;
    fn to_task(task: Self::Task) -> Task;
    fn from_task(task: Task) -> Result<Self::Task>;
    fn to_output(output: Self::Output) -> TaskOutput;
    fn from_output(output: TaskOutput) -> Result<Self::Output>;
}

macro_rules! portable {
    ($($kind:ident($work:ty)),*) => {
        #[derive(Serialize, Deserialize)]
        enum AnyWork { $($kind(Arc<$work>)),* }

        #[derive(Serialize, Deserialize)]
        enum AnyTask { $($kind(Box<<$work as Work>::Task>)),* }

        #[derive(Serialize, Deserialize)]
        enum AnyOutput { $($kind(Box<<$work as Work>::Output>)),* }

        impl Job {
            /// Runs some of its tasks in this process, and writes their files under the guard.
            pub fn run<'a>(
                &self,
                tasks: Vec<Task>,
                uploads: &Uploads,
                on_rows: OnRows<'a>,
            ) -> TaskResults<'a, TaskOutput> {
                match &self.0 { $(AnyWork::$kind(work) => run(work, tasks, uploads, on_rows)),* }
            }
        }

        impl Task {
            /// The data files that it reads.
            pub fn sources(&self) -> Vec<&DataFile> {
                match &self.0 { $(AnyTask::$kind(task) => <$work>::sources(task)),* }
            }
        }

        $(impl Portable for $work {
            fn into_job(self) -> Job {
                Job(AnyWork::$kind(Arc::new(self)))
            }

            fn to_task(task: Self::Task) -> Task {
                Task(AnyTask::$kind(Box::new(task)))
            }

            fn from_task(task: Task) -> Result<Self::Task> {
                if let AnyTask::$kind(task) = task.0 { Ok(*task) } else { Err(of_another_job()) }
            }

            fn to_output(output: Self::Output) -> TaskOutput {
                TaskOutput(AnyOutput::$kind(Box::new(output)))
            }

            fn from_output(output: TaskOutput) -> Result<Self::Output> {
                if let AnyOutput::$kind(output) = output.0 { Ok(*output) } else { Err(of_another_job()) }
            }
        })*
    };
}

portable!(
    Scan(ScanWork),
    Rewrite(RewriteWork),
    Update(UpdateWork),
    Compact(CompactWork),
    Spellings(SpellingWork),
    Search(EraseSearch),
    Swap(SwapWork),
    Listed(ListedWork)
);

fn run<'a, W: Portable>(
    work: &Arc<W>,
    tasks: Vec<Task>,
    uploads: &Uploads,
    on_rows: OnRows<'a>,
) -> TaskResults<'a, TaskOutput> {
    match tasks.into_iter().map(W::from_task).collect() {
        Ok(tasks) => {
            let results = run_here(Arc::clone(work), tasks, uploads, on_rows);
            results.map_ok(|(index, output)| (index, output.map(W::to_output))).boxed()
        }
        Err(error) => stream::iter([Err(error)]).boxed(),
    }
}

fn of_another_job() -> Error {
    Error::unavailable("the cluster has mixed up two jobs; nothing was committed")
}
