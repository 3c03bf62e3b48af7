//! One run of one share, on an executor.

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use async_trait::async_trait;
use futures::TryStreamExt;
use lakecull_core::{Error, ErrorKind, Result};
use lakecull_exec::ops::{Cancel, Job, Task};
use lakecull_exec::workers::compute;
use lakecull_storage::{Guardian, Storage, Uploads};
use serde_bytes::ByteBuf;
use tokio::runtime::Handle;
use tokio::sync::{OnceCell, RwLock};

use crate::link::Link;
use crate::wire::{self, Call, Failure, Id, Notice, Reply, Run};

/// A job can hold millions of keys, so it is kept this long for its next share.
const JOB_KEPT: Duration = Duration::from_secs(2);
const BEAT_EVERY: Duration = Duration::from_millis(500);

pub(super) struct Worker {
    link: Link,
    storage: Storage,
    /// Ballista's own runtime has few threads, and drops its tasks without letting them clean up.
    runtime: Handle,
    jobs: Mutex<HashMap<Id, Weak<OnceCell<Job>>>>,
    stopping: Cancel,
    /// Each run holds this for reading.
    runs: RwLock<()>,
}

impl Worker {
    pub(super) fn new(link: Link) -> Self {
        let (storage, jobs, stopping, runs) = Default::default();
        Self { link, storage, runtime: Handle::current(), jobs, stopping, runs }
    }

    /// Runs a share, unless another run has it. If no report gets through, the scheduler has it run again.
    pub(super) async fn run(self: Arc<Self>, job: Id, share: u32) {
        let runtime = self.runtime.clone();
        let _ = runtime
            .spawn(async move {
                let _running = self.runs.read().await;
                if let Err(error) = self.run_and_report(Run { job, share, id: Id::fresh() }).await {
                    log::warn!("share {share} of job {job} was not reported: {error}");
                }
            })
            .await;
    }

    /// Ends every run, and waits until each has handed its files over, or removed them and given its share back.
    pub(super) async fn stop(&self) {
        self.stopping.cancel();
        log::info!("stopping once its tasks are given back");
        drop(self.runs.write().await);
    }

    async fn run_and_report(&self, run: Run) -> Result<()> {
        let Some(tasks) = self.link.call::<Option<ByteBuf>>(&Call::Start(run)).await? else { return Ok(()) };
        let (job, rows) = (self.cell_for(run.job), AtomicU64::new(0));
        let client = Arc::new(Client { link: self.link.clone(), run });
        let uploads = Uploads::on_behalf_of(Arc::clone(&client) as _, self.storage.metered());
        let work = async {
            let reply = self.stopping.unless_cancelled(self.reply(run, &job, tasks, &uploads, &rows)).await?;
            // A stop waits for this. A client that missed a removed file would take it that the storage is not shared.
            self.hand_over(&client, &uploads).await?;
            Ok::<_, Error>(reply)
        };
        let reply = tokio::select! {
            reply = work => reply,
            unwanted = self.beat(run, &rows) => Err(unwanted),
        };
        tokio::spawn(async move {
            tokio::time::sleep(JOB_KEPT).await;
            drop(job);
        });
        // Once the reply is out, the files may be committed, so they stay even if it seems not to arrive.
        drop(if reply.is_ok() { uploads.disarm_all() } else { uploads.discard().await });
        let reply = reply.map(ByteBuf::from).map_err(|error| {
            // The message may hold a value, so only the client gets it.
            log::warn!("share {} of job {} failed: {:?}", run.share, run.job, error.kind());
            match error.kind() {
                ErrorKind::Cancelled => {
                    Failure { kind: ErrorKind::Unavailable, message: "its executor stopped".into() }
                }
                kind => Failure { kind, message: error.to_string() },
            }
        });
        self.link.call(&Call::Finish { run, rows: rows.into_inner(), reply }).await
    }

    /// Runs the tasks, and gives the encoded [`Reply`].
    async fn reply(
        &self,
        run: Run,
        job: &OnceCell<Job>,
        tasks: ByteBuf,
        uploads: &Uploads,
        rows: &AtomicU64,
    ) -> Result<Vec<u8>> {
        let job = job.get_or_try_init(|| self.fetch(run.job)).await?;
        let tasks: Vec<Task> = wire::decode(tasks.into_vec())?;
        let first_source = |task: &Task| task.sources().first().map(|file| file.stored.location.clone());
        let mut first_sources: Vec<_> = tasks.iter().map(first_source).collect();

        let on_rows = |more| _ = rows.fetch_add(more, Ordering::Relaxed);
        let (mut results, mut outputs, mut suspect) = (job.run(tasks, uploads, &on_rows), Vec::new(), None);
        while let Some((index, output)) = results.try_next().await? {
            match output {
                Ok(output) => outputs.push((index, Ok(output))),
                Err(gone) if gone.kind() == ErrorKind::NotFound => {
                    suspect = first_sources[index].take();
                    outputs.push((index, Err(gone.to_string())));
                }
                Err(error) => return Err(error),
            }
        }
        outputs.sort_unstable_by_key(|(index, _)| *index);
        let unseen = match suspect {
            Some(location) if !self.storage.exists(&location).await? => Some(location),
            _ => None,
        };

        uploads.sync().await?;
        let outputs = outputs.into_iter().map(|(_, output)| output).collect();
        wire::encode(&Reply { outputs, unseen, usage: uploads.storage().usage() })
    }

    /// Returns once the client knows that the run's files are complete, and has seen one of them.
    async fn hand_over(&self, client: &Client, uploads: &Uploads) -> Result<()> {
        // A task that met a missing file may have left its own unfinished.
        for location in uploads.guarded() {
            if self.storage.exists(&location).await? {
                return client.tell(Notice::Wrote(location)).await;
            }
        }
        Ok(())
    }

    /// Tells the scheduler that the run is alive, until that is of no use.
    async fn beat(&self, run: Run, rows: &AtomicU64) -> Error {
        loop {
            tokio::time::sleep(BEAT_EVERY).await;
            match self.link.call(&Call::Beat { run, rows: rows.load(Ordering::Relaxed) }).await {
                Ok(true) => {}
                Ok(false) => return unwanted(),
                Err(error) => return error,
            }
        }
    }

    async fn fetch(&self, job: Id) -> Result<Job> {
        let bytes = self.link.call::<Option<ByteBuf>>(&Call::Fetch { job }).await?.ok_or_else(unwanted)?;
        // Indexing many keys takes seconds, in which the run must go on beating.
        compute(move || wire::decode(bytes.into_vec())).await
    }

    fn cell_for(&self, job: Id) -> Arc<OnceCell<Job>> {
        let mut cells = self.jobs.lock().unwrap_or_else(PoisonError::into_inner);
        cells.retain(|_, cell| cell.strong_count() > 0);
        let cell = cells.get(&job).and_then(Weak::upgrade).unwrap_or_default();
        cells.insert(job, Arc::downgrade(&cell));
        cell
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Worker")
    }
}

/// The client of a run, as reached through the scheduler.
#[derive(Debug)]
struct Client {
    link: Link,
    run: Run,
}

impl Client {
    async fn tell(&self, notice: Notice) -> Result<()> {
        let is_seen: bool = self.link.call(&Call::Tell { run: self.run, notice }).await?;
        if is_seen { Ok(()) } else { Err(unwanted()) }
    }
}

#[async_trait]
impl Guardian for Client {
    async fn announce(&self, location: &str) -> Result<()> {
        self.tell(Notice::WillWrite(location.to_owned())).await
    }
}

fn unwanted() -> Error {
    Error::new(ErrorKind::Cancelled, "the job has ended, or has given the share to another run")
}
