use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, future, stream};
use lakecull_core::{Error, ErrorKind, Result};
use tokio::sync::RwLock;

use crate::storage::{is_self_managed, joined};
use crate::{Storage, Upload};

const CONCURRENT_REQUESTS: usize = 32;
/// The first few local files have their folder synced beside their content, so that a small change waits once and not
/// twice. Later ones share one sync for each folder.
const FILES_NAMED_EARLY: usize = 4;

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
    /// Files that other processes write and make durable. One that died may have begun its file, or not.
    adopted: Mutex<BTreeSet<String>>,
    /// The files whose names are durable already.
    named: Mutex<BTreeSet<String>>,
    local_files: AtomicUsize,
    guardian: Option<Arc<dyn Guardian>>,
    /// Each write in flight holds this for reading.
    writes: Arc<RwLock<()>>,
}

/// The process that a guard's files are written for.
#[async_trait]
pub trait Guardian: Debug + Send + Sync {
    /// Returns once that process has [adopted](Uploads::adopt) the file, and so will remove it if this one dies.
    async fn announce(&self, location: &str) -> Result<()>;
}

impl Uploads {
    /// An empty guard.
    pub fn new(storage: Storage) -> Self {
        Self::with(storage, None)
    }

    /// An empty guard that creates no file until the guardian knows of it.
    pub fn on_behalf_of(guardian: Arc<dyn Guardian>, storage: Storage) -> Self {
        Self::with(storage, Some(guardian))
    }

    fn with(storage: Storage, guardian: Option<Arc<dyn Guardian>>) -> Self {
        let (files, adopted, named, local_files, writes) = Default::default();
        Self(Arc::new(Shared { storage, files, adopted, named, local_files, guardian, writes }))
    }

    /// Where the files go.
    pub fn storage(&self) -> &Storage {
        &self.0.storage
    }

    /// Writes a new file.
    pub async fn put(&self, location: String, bytes: Bytes) -> Result<()> {
        self.begin(&location).await?;
        let storage = self.0.storage.clone();
        if !self.is_named_early(&location) {
            return self.tracked(async move { storage.put(&location, bytes).await }).await;
        }
        let guard = self.clone();
        let write = async move {
            let mut upload = storage.upload(&location).await?;
            upload.write(bytes).await?;
            guard.finish_and_name(upload).await
        };
        self.tracked(write).await
    }

    /// Starts a new file that is written piece by piece.
    pub async fn upload(&self, location: String) -> Result<GuardedUpload> {
        self.begin(&location).await?;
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
        self.sync_names(locations).await
    }

    /// Guards files that another process is about to write.
    pub fn adopt(&self, locations: impl IntoIterator<Item = String>) {
        locked(&self.0.adopted).extend(locations);
    }

    /// The files that are guarded now.
    pub fn guarded(&self) -> Vec<String> {
        let mut all: Vec<String> = self.files().iter().cloned().collect();
        all.extend(locked(&self.0.adopted).iter().cloned());
        all
    }

    /// Makes every file's name durable.
    pub async fn sync(&self) -> Result<()> {
        let files: Vec<String> = self.files().iter().cloned().collect();
        self.sync_names(files).await
    }

    /// Stops guarding these files, since a snapshot may be about to name them.
    pub fn disarm(&self, locations: &[String]) {
        let (mut files, mut adopted) = (self.files(), locked(&self.0.adopted));
        for location in locations {
            files.remove(location);
            adopted.remove(location);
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

    /// Waits for writes in flight, then removes every guarded file. Returns the files that would not go.
    pub async fn discard(&self) -> Vec<String> {
        drop(self.0.writes.write().await);
        let adopted = std::mem::take(&mut *locked(&self.0.adopted));
        self.files().extend(adopted.iter().cloned());
        let aborts = stream::iter(adopted)
            .map(|location| async move { self.0.storage.abort_uploads(&location).await.err().map(|_| location) });
        let mut left: BTreeSet<String> =
            aborts.buffer_unordered(CONCURRENT_REQUESTS).filter_map(std::future::ready).collect().await;
        left.extend(self.discard_if(|_| true).await);
        left.into_iter().collect()
    }

    /// Removes the guarded files that `unwanted` picks, and returns those that would not go.
    pub async fn discard_if(&self, unwanted: impl Fn(&str) -> bool) -> Vec<String> {
        let doomed: Vec<String> = self.files().iter().filter(|location| unwanted(location)).cloned().collect();
        let removals = stream::iter(doomed).map(|location| async move {
            let storage = &self.0.storage;
            let removed = is_self_managed(&location)
                || storage.remove(&location).await.is_ok()
                || storage.remove(&location).await.is_ok();
            self.files().remove(&location);
            (!removed).then_some(location)
        });
        removals.buffer_unordered(CONCURRENT_REQUESTS).filter_map(std::future::ready).collect().await
    }

    async fn begin(&self, location: &str) -> Result<()> {
        if let Some(guardian) = &self.0.guardian {
            guardian.announce(location).await?;
        }
        locked(&self.0.named).remove(location);
        self.files().insert(location.to_owned());
        Ok(())
    }

    /// Asked once for each file.
    fn is_named_early(&self, location: &str) -> bool {
        self.0.storage.is_local(location) && self.0.local_files.fetch_add(1, Ordering::Relaxed) < FILES_NAMED_EARLY
    }

    /// A local upload's file exists from its start, so its name can be made durable while its content is.
    async fn finish_and_name(self, upload: Upload) -> Result<()> {
        let location = [upload.location().to_owned()];
        let (content, name) = future::join(upload.finish(), self.0.storage.sync_folders(&location)).await;
        content.and(name)?;
        locked(&self.0.named).extend(location);
        Ok(())
    }

    async fn sync_names(&self, mut locations: Vec<String>) -> Result<()> {
        let named = locked(&self.0.named).clone();
        locations.retain(|location| !named.contains(location));
        self.0.storage.sync_folders(&locations).await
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
        for files in [&self.files, &self.adopted] {
            locked(files).iter().for_each(|location| self.storage.remove_detached(location));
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
        let Self { upload, uploads } = self;
        match uploads.is_named_early(upload.location()) {
            true => uploads.tracked(uploads.clone().finish_and_name(upload)).await,
            false => uploads.tracked(upload.finish()).await,
        }
    }
}
