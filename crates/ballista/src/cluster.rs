//! One job, from the client's side.

use std::time::Duration;

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::{Error, Result};
use lakecull_exec::ops::{Job, OnRows, Runner, Task, TaskOutput, TaskResults};
use lakecull_storage::Uploads;
use serde_bytes::ByteBuf;

use crate::link::Link;
use crate::wire::{self, Call, Event, Failure, Id, News, Notice, Reply};
use crate::{Access, Address, shares};

/// The scheduler forgets a job whose client is silent, so closing one is not worth a long wait.
const CLOSING_PATIENCE: Duration = Duration::from_secs(2);

/// Runs tasks on the executors of a `lakecull-scheduler`.
#[derive(Clone, Debug)]
pub struct Cluster {
    scheduler: Address,
    access: Access,
}

impl Cluster {
    /// The cluster of this scheduler, which is first contacted when there is a task.
    pub fn new(scheduler: Address, access: Access) -> Self {
        Self { scheduler, access }
    }

    async fn open<'a>(
        &self,
        job: Job,
        tasks: Vec<Task>,
        uploads: &'a Uploads,
        on_rows: OnRows<'a>,
    ) -> Result<OpenJob<'a>> {
        tasks.iter().flat_map(Task::sources).try_for_each(|file| refuse_encryption(uploads, &file.stored.location))?;
        let (address, link) = (&self.scheduler, Link::new(&self.scheduler, &self.access)?);
        if link.greet::<usize>(&Call::Hello { executor: None }).await? == 0 {
            return Err(Error::unavailable(format!(
                "the scheduler at {address} has no executor; start one with `lakecull-executor --scheduler {address}`"
            )));
        }
        let size = |task: &Task| task.sources().iter().fold(0, |size, file| file.stored.size.saturating_add(size));
        let places = shares::divide(&tasks.iter().map(size).collect::<Vec<_>>());
        let encoded = |places: &Vec<usize>| {
            wire::encode(&places.iter().map(|place| &tasks[*place]).collect::<Vec<_>>()).map(ByteBuf::from)
        };
        let (work, shares) = (wire::encode(&job)?.into(), places.iter().map(encoded).collect::<Result<_>>()?);
        drop((job, tasks));
        let (id, unanswered) = (Id::fresh(), places.len());
        let job = OpenJob { link, id, uploads, on_rows, places, unanswered, seen: 0, rows: 0, is_closed: false };
        job.link.call::<()>(&Call::Open { job: id, work, shares }).await?;
        Ok(job)
    }
}

impl Runner for Cluster {
    fn run<'a>(
        &'a self,
        job: Job,
        tasks: Vec<Task>,
        uploads: &'a Uploads,
        on_rows: OnRows<'a>,
    ) -> TaskResults<'a, TaskOutput> {
        let results = |job: OpenJob<'a>| {
            let batches = stream::try_unfold(job, |mut job| async move {
                if job.is_closed {
                    return Ok(None);
                }
                let results = job.poll().await;
                if results.is_err() || job.unanswered == 0 {
                    job.is_closed = true;
                    close(job.link.clone(), job.id).await;
                }
                Ok::<_, Error>(Some((stream::iter(results?).map(Ok), job)))
            });
            batches.try_flatten()
        };
        let results = stream::once(self.open(job, tasks, uploads, on_rows)).map_ok(results).try_flatten();
        results.map_err(|error: Error| error.context("nothing was committed")).boxed()
    }
}

/// Nothing here is spawned, so once this is dropped no notice is confirmed, and the guard has every file that may stay.
struct OpenJob<'a> {
    link: Link,
    id: Id,
    uploads: &'a Uploads,
    on_rows: OnRows<'a>,
    /// For each share, the indexes of its tasks.
    places: Vec<Vec<usize>>,
    unanswered: usize,
    seen: usize,
    rows: u64,
    is_closed: bool,
}

impl OpenJob<'_> {
    /// Confirms the events so far, and deals with the next. Returns the results among them.
    async fn poll(&mut self) -> Result<Vec<(usize, Result<TaskOutput>)>> {
        let news: Option<News> = self.link.call(&Call::Poll { job: self.id, seen: self.seen }).await?;
        let News { events, rows } = news.ok_or_else(|| self.link.lost("it has forgotten the job"))?;
        if rows > self.rows {
            (self.on_rows)(rows - std::mem::replace(&mut self.rows, rows));
        }
        self.seen += events.len();
        let (mut results, mut sightings) = (Vec::new(), Vec::new());
        for event in events {
            match event {
                Event::Notice(Notice::WillWrite(location)) => {
                    refuse_encryption(self.uploads, &location)?;
                    self.uploads.adopt([location]);
                }
                Event::Notice(Notice::Wrote(location)) => sightings.push((location, true)),
                Event::Replied { share, reply } => {
                    let Reply { outputs, unseen, usage } = wire::decode(reply.into_vec())?;
                    let places = self.places.get(share as usize).into_iter().flatten().copied();
                    results.extend(places.zip(outputs.into_iter().map(|output| output.map_err(Error::not_found))));
                    sightings.extend(unseen.map(|location| (location, false)));
                    self.uploads.storage().count(usage);
                    self.unanswered = self.unanswered.saturating_sub(1);
                }
                Event::Failed(Failure { kind, message }) => {
                    return Err(Error::new(kind, format!("a task on {} failed: {message}", self.link.address)));
                }
            }
        }
        let checks: Vec<_> = sightings.iter().map(|(location, exists)| self.see_alike(location, *exists)).collect();
        try_join_all(checks).await?;
        // A file that has gone ends the attempt, and the next keeps only what was answered before it.
        results.sort_by_key(|(_, output)| output.is_err());
        Ok(results)
    }

    /// One path can lead two machines to different disks.
    async fn see_alike(&self, location: &str, exists_there: bool) -> Result<()> {
        let exists_here = self.uploads.storage().exists(location).await?;
        if exists_here == exists_there {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "only {} can see {location}; give the executors the same storage, under the same paths, as the client",
            if exists_here { "the client" } else { "an executor" }
        )))
    }
}

impl Drop for OpenJob<'_> {
    fn drop(&mut self) {
        if let (false, Ok(runtime)) = (self.is_closed, tokio::runtime::Handle::try_current()) {
            runtime.spawn(close(self.link.clone(), self.id));
        }
    }
}

fn refuse_encryption(uploads: &Uploads, location: &str) -> Result<()> {
    if !uploads.storage().has_encryption_options(location) {
        return Ok(());
    }
    Err(Error::unsupported(
        "the catalog sets the storage's encryption for this table, which executors would not apply; leave out \
         `Change::cluster`",
    ))
}

async fn close(link: Link, job: Id) {
    let _ = tokio::time::timeout(CLOSING_PATIENCE, link.call_once::<()>(&Call::Close { job })).await;
}
