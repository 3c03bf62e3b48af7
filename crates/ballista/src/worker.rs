//! One task, on an executor.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use futures::TryStreamExt;
use lakecull_core::{DataFile, Error, ErrorKind, Result};
use lakecull_exec::ops::{DeleteTask, DeleteWorker, FileScan, LocalRunner, ScanResult, ScanRunner};
use lakecull_storage::{Storage, Uploads};
use tokio::sync::OnceCell;

use crate::wire::{self, Reply, Ticket};

/// A delete task can hold millions of keys, so it is kept this long for the job's next task.
const DELETE_TASK_KEPT: Duration = Duration::from_secs(10);
const LEASE_CHECKED_EVERY: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub(crate) struct Worker {
    storage: Storage,
    delete_tasks: Mutex<HashMap<String, Weak<OnceCell<DeleteTask>>>>,
}

impl Worker {
    /// Scans the ticket's files, and gives the encoded [`Reply`]. After an error its delete files are removed.
    pub(crate) async fn run(&self, folder: &str, ticket: &Ticket) -> Result<Vec<u8>> {
        let delete_task = self.cell_for(folder);
        let uploads = Uploads::new(self.storage.metered());
        let reply = tokio::select! {
            reply = self.scan(folder, ticket, &delete_task, &uploads) => reply,
            ended = self.end_of_lease(folder) => Err(ended),
        };
        tokio::spawn(async move {
            tokio::time::sleep(DELETE_TASK_KEPT).await;
            drop(delete_task);
        });
        // Once the reply is out, the files may be committed. After a failure, the client finds any that would not go.
        drop(if reply.is_ok() { uploads.disarm_all() } else { uploads.discard().await });
        reply
    }

    async fn scan(
        &self,
        folder: &str,
        ticket: &Ticket,
        delete_task: &OnceCell<DeleteTask>,
        uploads: &Uploads,
    ) -> Result<Vec<u8>> {
        self.confirm_lease(folder).await?;
        let delete_task = delete_task.get_or_try_init(|| self.read_delete_task(folder)).await?;
        let listed = self.storage.read_ranges(&wire::list_file(folder), std::slice::from_ref(&ticket.bytes)).await?;
        let files: Vec<Arc<DataFile>> = wire::decode(&listed.concat())?;

        let worker = DeleteWorker::new(delete_task.clone(), uploads.clone());
        let scan = |file: Arc<DataFile>| FileScan { predicate: delete_task.predicate_for(&file), file };
        let scans: Vec<FileScan> = files.into_iter().map(scan).collect();
        let mut answers = LocalRunner.run(&worker, &scans);
        let mut outcomes = Vec::with_capacity(scans.len());
        while let Some(ScanResult { index, outcome }) = answers.try_next().await? {
            match outcome {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                outcome => outcomes.push((index, outcome.map_err(|gone| gone.to_string()))),
            }
        }
        outcomes.sort_unstable_by_key(|(index, _)| *index);
        uploads.sync().await?;
        self.confirm_lease(folder).await?;
        let outcomes = outcomes.into_iter().map(|(_, outcome)| outcome).collect();
        wire::encode(&Reply { outcomes, usage: uploads.storage().usage() })
    }

    async fn confirm_lease(&self, folder: &str) -> Result<()> {
        match self.storage.size(&wire::delete_task_file(folder)).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Err(Error::invalid(format!(
                "{error}, as this executor sees it. Unless the delete has ended, give the executors the same storage, \
                 under the same paths, as the client"
            ))),
            other => other.map(drop),
        }
    }

    /// Ballista does not stop a running task of a job that has been cancelled.
    async fn end_of_lease(&self, folder: &str) -> Error {
        loop {
            tokio::time::sleep(LEASE_CHECKED_EVERY).await;
            match self.confirm_lease(folder).await {
                Err(error) if error.kind() != ErrorKind::Unavailable => return error,
                _ => {}
            }
        }
    }

    async fn read_delete_task(&self, folder: &str) -> Result<DeleteTask> {
        let bytes = self.storage.read(&wire::delete_task_file(folder)).await?;
        // Indexing many keys takes seconds, which other tasks should not spend waiting.
        let decoded = tokio::task::spawn_blocking(move || wire::decode(&bytes)).await;
        decoded.map_err(|error| Error::unavailable(format!("the delete task could not be read: {error}")))?
    }

    fn cell_for(&self, folder: &str) -> Arc<OnceCell<DeleteTask>> {
        let mut cells = self.delete_tasks.lock().unwrap_or_else(PoisonError::into_inner);
        cells.retain(|_, cell| cell.strong_count() > 0);
        let cell = cells.get(folder).and_then(Weak::upgrade).unwrap_or_default();
        cells.insert(folder.to_owned(), Arc::downgrade(&cell));
        cell
    }
}
