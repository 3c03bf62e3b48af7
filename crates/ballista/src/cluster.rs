//! One attempt's scan, from the client's side.

use std::collections::HashMap;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::{Error, Result};
use lakecull_exec::ops::{DeleteTask, DeleteWorker, FileOutcome, FileScan, ScanResult, ScanRunner};
use lakecull_storage::Uploads;
use uuid::Uuid;

use crate::client::Client;
use crate::wire::{self, Reply, Ticket};
use crate::{Address, plan, shares};

/// Ballista reruns the tasks of a lost executor only while their job runs. Results lost after that take another job.
const MOST_JOBS: usize = 3;

/// Scans on a Ballista cluster whose scheduler and executors have lakecull's [`codec`](crate::codec).
#[derive(Clone, Debug)]
pub struct Cluster {
    scheduler: Address,
}

impl Cluster {
    /// The cluster of this scheduler, which is first contacted when a file needs scanning.
    pub fn new(scheduler: Address) -> Self {
        Self { scheduler }
    }

    #[tracing::instrument(name = "cluster", skip_all, fields(files = files.len()))]
    async fn scan(&self, worker: &DeleteWorker, files: &[FileScan]) -> Result<Vec<ScanResult>> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        if worker.uploads().storage().has_encryption_options(worker.task().folder()) {
            return Err(Error::unsupported(
                "the catalog sets this table's encryption, and executors are sent no keys; leave out `Change::cluster`",
            ));
        }
        let client = Client::connect(&self.scheduler).await?;
        let delete_task = worker.task().in_subfolder(&format!("deletes-{}", Uuid::now_v7()));
        let (folder, uploads) = (delete_task.folder(), worker.uploads());
        let shares = shares::divide(&files.iter().map(|scan| scan.file.stored.size).collect::<Vec<_>>());
        let tickets = publish(uploads, &delete_task, files, &shares).await?;
        let replies = collect(client, folder, &tickets).await?;

        // This also puts under guard the files of tasks that failed or ran twice, which no commit will name.
        let stored: HashMap<String, u64> = uploads.reclaim(folder).await?.into_iter().collect();
        let mut answers = Vec::with_capacity(files.len());
        for (share, Reply { outcomes, usage }) in shares.into_iter().zip(replies) {
            if outcomes.len() != share.len() {
                return Err(unusable(&format!("{} answers for {} files", outcomes.len(), share.len())));
            }
            let mut written = outcomes.iter().flatten().filter_map(FileOutcome::delete_file);
            if let Some(lost) = written.find(|file| stored.get(&file.location) != Some(&file.size)) {
                return Err(unusable(&format!("the delete file {}, which is not in storage", lost.location)));
            }
            uploads.storage().count(usage);
            let answer = |(index, outcome): (usize, Result<_, _>)| ScanResult {
                index,
                outcome: outcome.map_err(Error::not_found),
            };
            answers.extend(share.into_iter().zip(outcomes).map(answer));
        }
        // A file that has gone ends the attempt, and the next keeps only what was answered before it.
        answers.sort_by_key(|answer| answer.outcome.is_err());
        Ok(answers)
    }
}

impl ScanRunner for Cluster {
    fn run<'a>(&'a self, worker: &'a DeleteWorker, files: &'a [FileScan]) -> BoxStream<'a, Result<ScanResult>> {
        stream::once(self.scan(worker, files)).map_ok(|answers| stream::iter(answers).map(Ok)).try_flatten().boxed()
    }

    fn is_local(&self) -> bool {
        false
    }
}

/// Writes the job's two files, and gives a ticket for each share.
async fn publish(
    uploads: &Uploads,
    delete_task: &DeleteTask,
    files: &[FileScan],
    shares: &[Vec<usize>],
) -> Result<Vec<Ticket>> {
    let folder = delete_task.folder();
    // Better to learn now than after the scan that this is not allowed.
    uploads.storage().list(folder).await?;
    uploads.lend(folder.to_owned(), wire::delete_task_file(folder));
    uploads.put(wire::delete_task_file(folder), wire::encode(delete_task)?.into()).await?;

    let mut list = uploads.upload(wire::list_file(folder)).await?;
    let (mut tickets, mut start) = (Vec::with_capacity(shares.len()), 0);
    for (task, share) in (0..).zip(shares) {
        let part = wire::encode(&share.iter().map(|index| &files[*index].file).collect::<Vec<_>>())?;
        let end = start + part.len() as u64;
        list.write(part.into()).await?;
        tickets.push(Ticket { task, bytes: start..end });
        start = end;
    }
    list.finish().await?;
    Ok(tickets)
}

/// One reply for each ticket, in order.
async fn collect(mut client: Client, folder: &str, tickets: &[Ticket]) -> Result<Vec<Reply>> {
    let mut replies: Vec<Option<Reply>> = tickets.iter().map(|_| None).collect();
    let mut trouble = None;
    for _ in 0..MOST_JOBS {
        let open: Vec<_> = tickets.iter().zip(&replies).filter(|(_, reply)| reply.is_none()).map(|it| it.0).collect();
        if open.is_empty() {
            break;
        }
        let plan = plan::encode(folder, &open).map_err(|error| Error::unsupported(error.to_string()))?;
        let mut fetched = client.run(plan, open.len()).await?;
        trouble = fetched.trouble;
        for (ticket, reply) in tickets.iter().zip(&mut replies) {
            if let Some(bytes) = fetched.replies.remove(&ticket.task) {
                *reply = Some(wire::decode(&bytes)?);
            }
        }
    }
    let missing = replies.iter().filter(|reply| reply.is_none()).count();
    replies.into_iter().collect::<Option<_>>().ok_or_else(|| {
        let cause = trouble.map(|cause| format!(" ({cause})")).unwrap_or_default();
        unusable(&format!("no answer for {missing} of {} tasks{cause}", tickets.len()))
    })
}

fn unusable(result: &str) -> Error {
    Error::unavailable(format!("the cluster gave {result}; nothing was committed. See the executors' logs"))
}
