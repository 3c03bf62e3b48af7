use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use futures::{FutureExt, StreamExt, stream};
use lakecull_core::{Error, ErrorKind, Result};
use tokio::sync::RwLock;

use crate::storage::joined;
use crate::{Storage, Upload};

const CONCURRENT_REQUESTS: usize = 32;

/// The files that an operation has written and not yet committed. Cloning is cheap, and clones share the files.
///
/// When the last clone is dropped, whatever is still listed is removed. Each write holds a clone and runs as a task of
/// its own, so even after the operation's future is dropped, no file appears behind the cleanup.
#[derive(Clone, Debug)]
pub struct Uploads(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    storage: Storage,
    files: Mutex<BTreeSet<String>>,
    /// Folders that other processes write to, each with the file whose removal tells them to stop.
    lent: Mutex<BTreeMap<String, String>>,
    reclaimed: Mutex<Vec<String>>,
    /// Each write in flight holds this for reading.
    writes: Arc<RwLock<()>>,
}

impl Uploads {
    /// An empty guard.
    pub fn new(storage: Storage) -> Self {
        let (files, lent, reclaimed, writes) = Default::default();
        Self(Arc::new(Shared { storage, files, lent, reclaimed, writes }))
    }

    /// Where the files go.
    pub fn storage(&self) -> &Storage {
        &self.0.storage
    }

    /// Writes a new file.
    pub async fn put(&self, location: String, bytes: Bytes) -> Result<()> {
        self.files().insert(location.clone());
        let storage = self.0.storage.clone();
        self.tracked(async move { storage.put(&location, bytes).await }).await
    }

    /// Starts a new file that is written piece by piece.
    pub async fn upload(&self, location: String) -> Result<GuardedUpload> {
        self.files().insert(location.clone());
        let storage = self.0.storage.clone();
        let upload = self.tracked(async move { storage.upload(&location).await }).await?;
        Ok(GuardedUpload { uploads: self.clone(), upload })
    }

    /// Writes new files and makes them durable. No write is in flight when this returns, even with an error.
    pub async fn put_durably(&self, files: Vec<(String, Bytes)>) -> Result<()> {
        let locations: Vec<String> = files.iter().map(|(location, _)| location.clone()).collect();
        let puts = stream::iter(files).map(|(location, bytes)| self.put(location, bytes));
        let outcomes: Vec<Result<()>> = puts.buffer_unordered(CONCURRENT_REQUESTS).boxed().collect().await;
        outcomes.into_iter().collect::<Result<()>>()?;
        self.0.storage.sync_folders(&locations).await
    }

    /// Guards whatever other processes write into a new folder, until it is [reclaimed](Self::reclaim).
    ///
    /// `lease` is a file in it. After writing, each process must look for that file, and if it has gone, remove what
    /// it wrote. Every file is then either listed here or removed there.
    pub fn lend(&self, folder: String, lease: String) {
        locked(&self.0.lent).insert(folder, lease);
    }

    /// Ends the lease of a folder, and guards each file that it holds. Returns their locations and lengths.
    pub async fn reclaim(&self, folder: &str) -> Result<Vec<(String, u64)>> {
        let lease = locked(&self.0.lent).get(folder).cloned();
        // The lease is removed before the listing, so a process whose file the listing misses finds the lease gone.
        if let Some(lease) = lease {
            self.0.storage.remove(&lease).await?;
            self.files().remove(&lease);
        }
        let found = self.0.storage.list(folder).await?;
        self.rearm(found.iter().map(|(location, _)| location.clone()).collect());
        locked(&self.0.lent).remove(folder);
        locked(&self.0.reclaimed).push(folder.to_owned());
        Ok(found)
    }

    /// Makes every file's name durable.
    pub async fn sync(&self) -> Result<()> {
        let files: Vec<String> = self.files().iter().cloned().collect();
        self.0.storage.sync_folders(&files).await
    }

    /// Stops guarding these files, since a snapshot may be about to name them.
    pub fn disarm(&self, locations: &[String]) {
        let mut files = self.files();
        for location in locations {
            files.remove(location);
        }
    }

    /// Stops guarding every file, and returns them.
    pub fn disarm_all(&self) -> Vec<String> {
        std::mem::take(&mut *self.files()).into_iter().collect()
    }

    /// Guards files again, after proof that no snapshot names them.
    pub fn rearm(&self, locations: Vec<String>) {
        self.files().extend(locations);
    }

    /// Waits for writes in flight, then removes every guarded file. Returns the files that would not go, and any lent
    /// folder that could not be looked into.
    pub async fn discard(&self) -> Vec<String> {
        drop(self.0.writes.write().await);
        let lent: Vec<String> = locked(&self.0.lent).keys().cloned().collect();
        let mut left = Vec::new();
        for folder in lent {
            if self.reclaim(&folder).await.is_err() {
                locked(&self.0.lent).remove(&folder);
                left.push(folder);
            }
        }
        left.extend(self.discard_if(|_| true).await);
        let reclaimed = std::mem::take(&mut *locked(&self.0.reclaimed));
        reclaimed.iter().for_each(|folder| self.0.storage.remove_empty_folder(folder));
        left
    }

    /// Removes the guarded files that `unwanted` picks, and returns those that would not go.
    pub async fn discard_if(&self, unwanted: impl Fn(&str) -> bool) -> Vec<String> {
        let doomed: Vec<String> = self.files().iter().filter(|location| unwanted(location)).cloned().collect();
        let removals = stream::iter(doomed).map(|location| async move {
            let storage = &self.0.storage;
            let removed = storage.remove(&location).await.is_ok() || storage.remove(&location).await.is_ok();
            self.files().remove(&location);
            (!removed).then_some(location)
        });
        removals.buffer_unordered(CONCURRENT_REQUESTS).filter_map(std::future::ready).collect().await
    }

    async fn tracked<T: Send + 'static>(&self, write: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
        let in_flight = Arc::clone(&self.0.writes)
            .try_read_owned()
            .map_err(|_| Error::new(ErrorKind::Cancelled, "the operation is removing its files"))?;
        let guard = self.clone();
        let task = tokio::spawn(async move {
            let result = write.await;
            drop((in_flight, guard));
            result
        });
        joined(task.await)?
    }

    fn files(&self) -> MutexGuard<'_, BTreeSet<String>> {
        locked(&self.0.files)
    }
}

fn locked<T>(value: &Mutex<T>) -> MutexGuard<'_, T> {
    value.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Drop for Shared {
    fn drop(&mut self) {
        locked(&self.files).iter().for_each(|location| self.storage.remove_detached(location));
        for (folder, lease) in std::mem::take(&mut *locked(&self.lent)) {
            let Ok(runtime) = tokio::runtime::Handle::try_current() else {
                tracing::warn!("files that no snapshot names may have been left in {folder}");
                continue;
            };
            let guard = Uploads::new(self.storage.clone());
            let discard = async move {
                guard.lend(folder, lease);
                for location in guard.discard().await {
                    tracing::warn!("{location}, which no snapshot names, was left behind");
                }
            };
            runtime.spawn(discard.boxed());
        }
    }
}

/// A guarded file that is being written.
#[derive(Debug)]
pub struct GuardedUpload {
    upload: Upload,
    uploads: Uploads,
}

impl GuardedUpload {
    /// Appends bytes.
    pub async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.upload.write(bytes).await
    }

    /// Completes the file.
    pub async fn finish(self) -> Result<()> {
        self.uploads.tracked(self.upload.finish()).await
    }
}
