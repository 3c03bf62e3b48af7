//! One task, on an executor.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use futures::TryStreamExt;
use lakecull_core::{DataFile, Error, ErrorKind, Result};
use lakecull_exec::ops::{Answer, LocalRunner, Orders, ScanRunner, Settler};
use lakecull_storage::{Storage, Uploads};
use tokio::sync::OnceCell;

use crate::wire::{self, Reply, Ticket};

/// Orders can hold millions of keys, so they are kept this long for the job's next task.
const ORDERS_KEPT: Duration = Duration::from_secs(10);
const LEASE_CHECKED_EVERY: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub(crate) struct Worker {
    storage: Storage,
    orders_by_folder: Mutex<HashMap<String, Weak<OnceCell<Orders>>>>,
}

impl Worker {
    /// Settles the ticket's files, and gives the encoded [`Reply`]. After an error its delete files are removed.
    pub(crate) async fn run(&self, folder: &str, ticket: &Ticket) -> Result<Vec<u8>> {
        let orders = self.cell_for(folder);
        let uploads = Uploads::new(self.storage.metered());
        let reply = tokio::select! {
            reply = self.settle(folder, ticket, &orders, &uploads) => reply,
            ended = self.end_of_lease(folder) => Err(ended),
        };
        tokio::spawn(async move {
            tokio::time::sleep(ORDERS_KEPT).await;
            drop(orders);
        });
        // Once the reply is out, the files may be committed. After a failure, the client finds any that would not go.
        drop(if reply.is_ok() { uploads.disarm_all() } else { uploads.discard().await });
        reply
    }

    async fn settle(
        &self,
        folder: &str,
        ticket: &Ticket,
        orders: &OnceCell<Orders>,
        uploads: &Uploads,
    ) -> Result<Vec<u8>> {
        self.confirm_lease(folder).await?;
        let orders = orders.get_or_try_init(|| self.read_orders(folder)).await?;
        let listed = self.storage.read_ranges(&wire::list_file(folder), std::slice::from_ref(&ticket.bytes)).await?;
        let files: Vec<Arc<DataFile>> = wire::decode(&listed.concat())?;

        let settler = Settler::new(orders.clone(), uploads.clone());
        let mut answers = LocalRunner.run(&settler, &files);
        let mut fates = Vec::with_capacity(files.len());
        while let Some(Answer { index, fate }) = answers.try_next().await? {
            match fate {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                fate => fates.push((index, fate.map_err(|gone| gone.to_string()))),
            }
        }
        fates.sort_unstable_by_key(|(index, _)| *index);
        uploads.sync().await?;
        self.confirm_lease(folder).await?;
        let fates = fates.into_iter().map(|(_, fate)| fate).collect();
        wire::encode(&Reply { fates, usage: uploads.storage().usage() })
    }

    async fn confirm_lease(&self, folder: &str) -> Result<()> {
        match self.storage.size(&wire::orders_file(folder)).await {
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

    async fn read_orders(&self, folder: &str) -> Result<Orders> {
        let bytes = self.storage.read(&wire::orders_file(folder)).await?;
        // Indexing many keys takes seconds, which other tasks should not spend waiting.
        let decoded = tokio::task::spawn_blocking(move || wire::decode(&bytes)).await;
        decoded.map_err(|error| Error::unavailable(format!("the orders could not be read: {error}")))?
    }

    fn cell_for(&self, folder: &str) -> Arc<OnceCell<Orders>> {
        let mut cells = self.orders_by_folder.lock().unwrap_or_else(PoisonError::into_inner);
        cells.retain(|_, cell| cell.strong_count() > 0);
        let cell = cells.get(folder).and_then(Weak::upgrade).unwrap_or_default();
        cells.insert(folder.to_owned(), Arc::downgrade(&cell));
        cell
    }
}
