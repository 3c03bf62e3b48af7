use std::collections::VecDeque;
use std::fmt;
use std::fs::File;
use std::sync::Arc;

use bytes::Bytes;
use lakecull_core::Result;
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStoreExt};
use tokio::task::JoinSet;

use crate::remote::Store;
use crate::routes::Target;
use crate::storage::joined;
use crate::{Storage, local};

/// Every part but the last has exactly this size, as some S3-compatible stores demand.
pub(crate) const PART_SIZE: usize = 8 << 20;
const PARTS_IN_FLIGHT: usize = 4;
const LOCAL_BUFFER_SIZE: usize = 256 << 10;

/// A file being written. Dropping it abandons the upload, but may leave the file.
///
/// It keeps no file open between calls, so a writer can have one for each of thousands of partitions.
pub struct Upload {
    storage: Storage,
    location: String,
    target: Target,
    pending: VecDeque<Bytes>,
    pending_size: usize,
    unsynced: usize,
    multipart: Option<Box<dyn MultipartUpload>>,
    /// Parts on their way to a store, or the sync of a local file's bytes so far.
    parts: JoinSet<Result<()>>,
}

impl Upload {
    pub(crate) async fn start(storage: Storage, location: &str, target: Target) -> Result<Self> {
        if let Target::Local(path) = &target {
            let path = path.clone();
            storage.on_disk("write", location, move || local::create(&path).map(drop)).await?;
        }
        let (pending, parts) = (VecDeque::new(), JoinSet::new());
        Ok(Self {
            storage,
            location: location.to_owned(),
            target,
            pending,
            pending_size: 0,
            unsynced: 0,
            multipart: None,
            parts,
        })
    }

    pub(crate) fn location(&self) -> &str {
        &self.location
    }

    /// Appends bytes, with a bounded amount held in memory. After an error the upload can only be dropped.
    pub async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.pending_size += bytes.len();
        self.unsynced += bytes.len();
        self.storage.meter.wrote(bytes.len());
        self.pending.push_back(bytes);
        match &self.target {
            Target::Local(path) if self.pending_size >= LOCAL_BUFFER_SIZE => {
                let (path, pieces) = (path.clone(), self.take(self.pending_size));
                let file = self.storage.on_disk("write", &self.location, move || local::append(&path, &pieces)).await?;
                self.sync_ahead(file)
            }
            Target::Remote(store, path) if self.pending_size >= PART_SIZE => {
                let (store, path) = (Arc::clone(store), path.clone());
                while self.pending_size >= PART_SIZE {
                    self.send_part(&store, &path).await?;
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Completes the file.
    pub async fn finish(mut self) -> Result<()> {
        let (store, path) = match &self.target {
            Target::Remote(store, path) => (Arc::clone(store), path.clone()),
            Target::Local(path) => {
                let (path, pieces) = (path.clone(), self.take(self.pending_size));
                let complete = move || local::append(&path, &pieces)?.sync_data();
                self.storage.on_disk("write", &self.location, complete).await?;
                // A failure is reported to one sync only, which may have been an earlier one.
                return self.await_parts(0).await;
            }
        };
        if self.multipart.is_some() && self.pending_size > 0 {
            self.send_part(&store, &path).await?;
        }
        self.await_parts(0).await?;
        let completion = match &mut self.multipart {
            Some(multipart) => multipart.complete(),
            None => Box::pin(store.client.put(&path, self.pending.drain(..).collect())),
        };
        self.storage.request(&store, "write", &self.location, completion).await?;
        self.multipart = None;
        Ok(())
    }

    /// Lets the disk work while the rest is made, so that the last sync has little left to do.
    fn sync_ahead(&mut self, file: File) -> Result<()> {
        if let Some(synced) = self.parts.try_join_next() {
            joined(synced)??;
        }
        if self.unsynced >= PART_SIZE && self.parts.is_empty() {
            self.unsynced = 0;
            let (storage, location) = (self.storage.clone(), self.location.clone());
            self.parts.spawn(async move { storage.on_disk("write", &location, move || file.sync_data()).await });
        }
        Ok(())
    }

    async fn send_part(&mut self, store: &Arc<Store>, path: &Path) -> Result<()> {
        self.await_parts(PARTS_IN_FLIGHT - 1).await?;
        let payload = self.take(PART_SIZE).into_iter().collect();
        let multipart = match self.multipart.take() {
            Some(multipart) => multipart,
            None => self.storage.request(store, "write", &self.location, store.client.put_multipart(path)).await?,
        };
        let part = self.multipart.insert(multipart).put_part(payload);
        let (storage, store, location) = (self.storage.clone(), Arc::clone(store), self.location.clone());
        self.parts.spawn(async move { storage.request(&store, "write", &location, part).await });
        Ok(())
    }

    async fn await_parts(&mut self, may_remain: usize) -> Result<()> {
        while self.parts.len() > may_remain
            && let Some(sent) = self.parts.join_next().await
        {
            joined(sent)??;
        }
        Ok(())
    }

    /// Up to `size` of the oldest pending bytes.
    fn take(&mut self, mut size: usize) -> Vec<Bytes> {
        let mut pieces = Vec::new();
        while size > 0
            && let Some(mut piece) = self.pending.pop_front()
        {
            if piece.len() > size {
                self.pending.push_front(piece.split_off(size));
            }
            size -= piece.len();
            self.pending_size -= piece.len();
            pieces.push(piece);
        }
        pieces
    }
}

/// A store keeps, and bills, the parts of an unfinished upload until it is aborted.
impl Drop for Upload {
    fn drop(&mut self) {
        if let (Some(mut multipart), Ok(runtime)) = (self.multipart.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move { multipart.abort().await });
        }
    }
}

impl fmt::Debug for Upload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Upload").field("location", &self.location).finish_non_exhaustive()
    }
}
