use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use futures::{StreamExt, stream};
use lakecull_core::{Error, ErrorKind, Result};
use lakecull_storage::{Storage, Upload};
use tokio::sync::RwLock;

use crate::joined;

const CONCURRENT_REMOVALS: usize = 32;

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
    /// Each write in flight holds this for reading.
    writes: Arc<RwLock<()>>,
}

impl Uploads {
    /// An empty guard.
    pub fn new(storage: Storage) -> Self {
        Self(Arc::new(Shared { storage, files: Mutex::default(), writes: Arc::default() }))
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

    /// Makes every file's name durable.
    pub(crate) async fn sync(&self) -> Result<()> {
        let files: Vec<String> = self.files().iter().cloned().collect();
        self.0.storage.sync_folders(&files).await
    }

    /// Stops guarding these files, since a snapshot may be about to name them.
    pub(crate) fn disarm(&self, locations: &[String]) {
        let mut files = self.files();
        for location in locations {
            files.remove(location);
        }
    }

    /// Guards files again, after proof that no snapshot names them.
    pub(crate) fn rearm(&self, locations: Vec<String>) {
        self.files().extend(locations);
    }

    /// Waits for writes in flight, then removes every guarded file. Returns those that would not go.
    pub(crate) async fn discard(&self) -> Vec<String> {
        drop(self.0.writes.write().await);
        let doomed: Vec<String> = self.files().iter().cloned().collect();
        let removals = stream::iter(doomed).map(|location| async move {
            let storage = &self.0.storage;
            let removed = storage.remove(&location).await.is_ok() || storage.remove(&location).await.is_ok();
            self.files().remove(&location);
            (!removed).then_some(location)
        });
        removals.buffer_unordered(CONCURRENT_REMOVALS).filter_map(std::future::ready).collect().await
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
        joined(task.await)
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
