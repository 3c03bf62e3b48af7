//! Runs an input's conversions on all cores, with the outcome of running them one after another.
//!
//! A task starts from the [`Conventions`] that were known when it was queued. If it met a value such as `1.234` that
//! they did not settle, or if earlier rows turn out to have decided otherwise, it runs once more.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::Result;
use lakecull_exec::workers::{compute, cores};

use crate::conventions::Conventions;
use crate::part::Chunk;

/// Each task in progress holds a few megabytes.
const MOST_RUNNING: usize = 8;
/// How many further tasks are searched for a value that shows a column's convention. They wait in memory, since a pipe
/// cannot be read twice.
const LOOK_AHEAD: usize = 16;

/// Converts some consecutive rows.
pub(crate) type ConvertTask = Arc<dyn Fn(&Conventions) -> Result<Chunk> + Send + Sync>;

/// Takes the next task, and fails once nobody waits for more.
pub(crate) type Sink<'a> = dyn FnMut(ConvertTask) -> Result<()> + 'a;

/// One run of a task.
struct Attempt {
    task: ConvertTask,
    /// None if the task must run again, because it met a value that it could not read yet.
    outcome: Option<Result<Chunk>>,
    conventions: Conventions,
}

impl Attempt {
    async fn run(task: ConvertTask, conventions: Conventions) -> Result<Self> {
        compute(move || {
            let outcome = Some(task(&conventions)).filter(|_| !conventions.has_open_questions());
            Ok(Self { task, outcome, conventions })
        })
        .await
    }
}

pub(crate) fn run_in_order(tasks: BoxStream<'static, Result<ConvertTask>>) -> BoxStream<'static, Result<Chunk>> {
    let decided = Arc::new(Mutex::new(Conventions::default()));
    let known = Arc::clone(&decided);
    // A reader's error waits its turn, so that the first fault in the input is the one reported.
    let attempts = tasks.map(move |task| {
        let conventions = lock(&known).clone();
        async move { Attempt::run(task?, conventions).await }
    });
    let attempts = attempts.buffered((cores() + 1).min(MOST_RUNNING)).fuse().boxed();
    let queue = Queue { attempts, waiting: VecDeque::new(), decided };
    stream::try_unfold(queue, |mut queue| async move { Ok(queue.next().await?.map(|chunk| (chunk, queue))) }).boxed()
}

struct Queue {
    attempts: BoxStream<'static, Result<Attempt>>,
    waiting: VecDeque<Attempt>,
    /// What the attempts so far have shown, the earliest one winning.
    decided: Arc<Mutex<Conventions>>,
}

impl Queue {
    async fn next(&mut self) -> Result<Option<Chunk>> {
        if self.waiting.is_empty() {
            self.pull().await?;
        }
        let Some(Attempt { task, outcome, conventions }) = self.waiting.pop_front() else { return Ok(None) };
        while !lock(&self.decided).answers(&conventions) && self.waiting.len() < LOOK_AHEAD {
            if !self.pull().await? {
                break;
            }
        }
        let agrees = lock(&self.decided).agrees_with(&conventions);
        if let Some(outcome) = outcome.filter(|_| agrees) {
            return outcome.map(Some);
        }
        let conventions = lock(&self.decided).without_waiting();
        let (chunk, conventions) = compute(move || Ok((task(&conventions)?, conventions))).await?;
        lock(&self.decided).adopt(&conventions);
        Ok(Some(chunk))
    }

    /// Makes the next attempt wait. Returns false at the end of the input.
    async fn pull(&mut self) -> Result<bool> {
        let Some(attempt) = self.attempts.try_next().await? else { return Ok(false) };
        lock(&self.decided).adopt(&attempt.conventions);
        self.waiting.push_back(attempt);
        Ok(true)
    }
}

fn lock(conventions: &Mutex<Conventions>) -> MutexGuard<'_, Conventions> {
    conventions.lock().unwrap_or_else(PoisonError::into_inner)
}
