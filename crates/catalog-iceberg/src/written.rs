use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use futures::{StreamExt, stream};
use lakecull_core::{Error, Result};
use lakecull_storage::Storage;

use crate::{CONCURRENT_REQUESTS, joined};

/// Metadata files that no catalog names yet. Whatever is still listed when this is dropped is removed.
pub(crate) struct Written(Arc<Shared>);

struct Shared {
    storage: Storage,
    files: Mutex<BTreeSet<String>>,
}

impl Written {
    pub(crate) fn new(storage: Storage) -> Self {
        Self(Arc::new(Shared { storage, files: Mutex::default() }))
    }

    /// Writes new files and makes them durable. No write is in flight when this returns, even with an error.
    pub(crate) async fn store(&self, files: Vec<(String, Bytes)>) -> Result<()> {
        let locations: Vec<String> = files.iter().map(|(location, _)| location.clone()).collect();
        self.rearm(locations.clone());
        // The task keeps the list alive, so that no file appears behind the cleanup if the caller is dropped.
        let shared = Arc::clone(&self.0);
        let task = tokio::spawn(async move {
            let storage = &shared.storage;
            let puts = stream::iter(files).map(|(location, bytes)| async move { storage.put(&location, bytes).await });
            let outcomes: Vec<Result<()>> = puts.buffer_unordered(CONCURRENT_REQUESTS).collect().await;
            outcomes.into_iter().collect::<Result<()>>()?;
            storage.sync_folders(&locations).await
        });
        joined(task.await)
    }

    /// Stops guarding the files, since the catalog may be about to name them.
    pub(crate) fn disarm(&self) -> Vec<String> {
        std::mem::take(&mut *self.files()).into_iter().collect()
    }

    /// Guards files again, after proof that the catalog does not name them.
    pub(crate) fn rearm(&self, locations: Vec<String>) {
        self.files().extend(locations);
    }

    /// Removes the files that `unwanted` picks, and returns those that would not go.
    pub(crate) async fn discard(&self, unwanted: impl Fn(&str) -> bool) -> Vec<String> {
        let doomed: Vec<String> = self.files().iter().filter(|location| unwanted(location)).cloned().collect();
        let removals = stream::iter(doomed).map(|location| async move {
            let storage = &self.0.storage;
            let removed = storage.remove(&location).await.is_ok() || storage.remove(&location).await.is_ok();
            self.files().remove(&location);
            (!removed).then_some(location)
        });
        removals.buffer_unordered(CONCURRENT_REQUESTS).filter_map(std::future::ready).collect().await
    }

    /// Removes every file, and names in the error those that would not go.
    pub(crate) async fn fail(&self, error: Error) -> Error {
        error.with_files_left(self.discard(|_| true).await)
    }

    fn files(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.0.files.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        for location in self.files.get_mut().unwrap_or_else(PoisonError::into_inner).iter() {
            self.storage.remove_detached(location);
        }
    }
}
