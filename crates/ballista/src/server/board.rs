//! The scheduler's open jobs, and its answer to each call. It keeps them in memory only, and logs none of their content.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use lakecull_core::Result;
use serde_bytes::ByteBuf;
use tokio::sync::watch;

use super::progress::{Due, Progress};
use super::tickets::{Ballista, Tickets};
use crate::wire::{Call, Event, Id, News, Notice, Run, encode};

/// How long a client waits for an event before it is told of progress alone.
const POLL_WAIT: Duration = Duration::from_millis(500);
const REVIEW_EVERY: Duration = Duration::from_millis(200);

pub(super) struct Board {
    ballista: Ballista,
    /// How long a run or an executor may be silent.
    timeout: Duration,
    jobs: Mutex<HashMap<Id, Arc<OpenJob>>>,
    executors: Mutex<HashMap<Id, Instant>>,
}

struct OpenJob {
    work: ByteBuf,
    progress: watch::Sender<Progress>,
}

impl Board {
    pub(super) fn new(ballista: Ballista, timeout: Duration) -> Self {
        Self { ballista, timeout, jobs: Mutex::default(), executors: Mutex::default() }
    }

    pub(super) async fn answer(self: Arc<Self>, call: Call) -> Result<Vec<u8>> {
        let now = Instant::now();
        match call {
            Call::Hello { executor } => {
                locked(&self.executors).extend(executor.map(|executor| (executor, now)));
                encode(&self.executors())
            }
            Call::Goodbye { executor } => {
                locked(&self.executors).remove(&executor);
                encode(&())
            }
            Call::Open { job, work, shares } => {
                self.open(job, work, shares);
                encode(&())
            }
            Call::Poll { job, seen } => encode(&self.poll(job, seen).await),
            Call::Close { job } => {
                self.close(job);
                encode(&())
            }
            Call::Start(run) => encode(&self.change(run.job, |job| job.start(run, now)).flatten()),
            Call::Fetch { job } => encode(&self.job(job).as_ref().map(|job| &job.work)),
            Call::Beat { run, rows } => encode(&self.change(run.job, |job| job.beat(run, rows, now)).unwrap_or(false)),
            Call::Tell { run, notice } => encode(&self.tell(run, notice).await.unwrap_or(false)),
            Call::Finish { run, rows, reply } => {
                self.change(run.job, |job| job.finish(run, rows, reply, now));
                encode(&())
            }
        }
    }

    pub(super) fn executors(&self) -> usize {
        let mut executors = locked(&self.executors);
        executors.retain(|_, heard| heard.elapsed() <= self.timeout);
        executors.len()
    }

    pub(super) fn jobs(&self) -> usize {
        locked(&self.jobs).len()
    }

    fn open(self: &Arc<Self>, id: Id, work: ByteBuf, shares: Vec<ByteBuf>) {
        locked(&self.jobs).entry(id).or_insert_with(|| {
            log::info!("job {id} has {} shares", shares.len());
            tokio::spawn(Arc::clone(self).supervise(id));
            Arc::new(OpenJob { work, progress: watch::Sender::new(Progress::new(shares, Instant::now())) })
        });
    }

    /// Keeps a ticket on its way for each share that needs a run, until the job is closed.
    async fn supervise(self: Arc<Self>, id: Id) {
        let mut tickets = Tickets::new(self.ballista.clone(), id);
        loop {
            let has_executor = self.executors() > 0;
            let review = |job: &mut Progress| (job.review(has_executor, self.timeout, Instant::now()), job.is_closed);
            let Some((Due { shares, replaces_earlier }, false)) = self.change(id, review) else { break };
            if replaces_earlier {
                tickets.withdraw().await;
            }
            if !shares.is_empty() {
                tickets.issue(&shares).await;
            }
            tokio::time::sleep(REVIEW_EVERY).await;
        }
        self.close(id);
        tickets.close().await;
    }

    fn close(&self, id: Id) {
        let closed = locked(&self.jobs).remove(&id);
        if let Some(job) = closed {
            job.progress.send_modify(|job| job.is_closed = true);
            log::info!("job {id} is closed");
        }
    }

    async fn poll(&self, id: Id, seen: usize) -> Option<News> {
        let mut job = self.job(id)?.progress.subscribe();
        self.change(id, |job| job.confirm(seen, Instant::now()))?;
        let _ = tokio::time::timeout(POLL_WAIT, job.wait_for(Progress::has_news)).await;
        Some(job.borrow().news())
    }

    async fn tell(&self, run: Run, notice: Notice) -> Option<bool> {
        let mut job = self.job(run.job)?.progress.subscribe();
        let tell = |job: &mut Progress| job.beat(run, 0, Instant::now()).then(|| job.tell(Event::Notice(notice)));
        let needed = self.change(run.job, tell)??;
        Some(job.wait_for(|job| job.seen >= needed || job.is_closed).await.ok()?.seen >= needed)
    }

    /// None if the job is not open. Those who wait on it are woken only if that could end their wait.
    fn change<T>(&self, id: Id, change: impl FnOnce(&mut Progress) -> T) -> Option<T> {
        let mut result = None;
        self.job(id)?.progress.send_if_modified(|job| {
            let before = (job.seen, job.has_news(), job.is_closed);
            result = Some(change(job));
            before != (job.seen, job.has_news(), job.is_closed)
        });
        result
    }

    fn job(&self, id: Id) -> Option<Arc<OpenJob>> {
        locked(&self.jobs).get(&id).cloned()
    }
}

fn locked<T>(value: &Mutex<T>) -> MutexGuard<'_, T> {
    value.lock().unwrap_or_else(PoisonError::into_inner)
}
