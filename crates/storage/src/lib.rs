//! Durable, counted access to local and object storage.
#![allow(unused_variables, clippy::todo)]

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use lakecull_core::Result;
use object_store::ObjectStore;

/// Reads and writes files by location: a local path, or a URL whose path is literal. Cloning is cheap.
///
/// A missing file is `NotFound`, one shorter than a requested range is `Corrupt`, and any other failure is
/// `Unavailable`. Each message names the location.
#[derive(Clone, Debug, Default)]
pub struct Storage(());

/// What a [`Storage`] has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Requests of any kind.
    pub requests: u64,
    /// Bytes fetched.
    pub bytes_read: u64,
    /// Bytes stored.
    pub bytes_written: u64,
}

impl Storage {
    /// Serves locations that start with `prefix` from `store`, here and in every clone. The longest prefix wins.
    ///
    /// The store is given the location's whole path: all that follows the bucket, or the leading `/` of a local path.
    pub fn register(&self, prefix: &str, store: Arc<dyn ObjectStore>) {
        todo!()
    }

    /// Like [`register`](Self::register), with a store built from `object_store` configuration keys.
    pub fn configure(&self, prefix: &str, options: &[(String, String)]) -> Result<()> {
        todo!()
    }

    /// The same stores, with counts that start at zero.
    #[must_use]
    pub fn metered(&self) -> Self {
        todo!()
    }

    /// The counts so far.
    pub fn usage(&self) -> Usage {
        todo!()
    }

    /// Whether a request for this location is cheap enough that fetching ahead gains nothing.
    pub fn is_local(&self, location: &str) -> bool {
        todo!()
    }

    /// These ranges of a file. Ranges close together are fetched as one, and the rest concurrently.
    pub async fn read_ranges(&self, location: &str, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        todo!()
    }

    /// A whole file, in one request.
    pub async fn read(&self, location: &str) -> Result<Bytes> {
        todo!()
    }

    /// Writes a new file, and any folders it needs. It is durable once [`sync_folders`](Self::sync_folders) has
    /// covered it too.
    pub async fn put(&self, location: &str, bytes: Bytes) -> Result<()> {
        todo!()
    }

    /// Like [`put`](Self::put), piece by piece.
    pub async fn upload(&self, location: &str) -> Result<Upload> {
        todo!()
    }

    /// Makes the names of these new files durable, along with any folders that were created for them.
    pub async fn sync_folders(&self, locations: &[String]) -> Result<()> {
        todo!()
    }

    /// Removes a file. One that does not exist counts as removed.
    pub async fn remove(&self, location: &str) -> Result<()> {
        todo!()
    }

    /// Removes a file from a destructor: at once on local disk, otherwise in the background.
    pub fn remove_detached(&self, location: &str) {
        todo!()
    }

    /// A file's length.
    pub async fn size(&self, location: &str) -> Result<u64> {
        todo!()
    }

    /// The location and length of every file below a folder. Each location starts with `folder`, as given.
    pub async fn list(&self, folder: &str) -> Result<Vec<(String, u64)>> {
        todo!()
    }
}

/// A file being written. Dropping it abandons the upload, but may leave the file.
#[derive(Debug)]
pub struct Upload(());

impl Upload {
    /// Appends bytes, with a bounded amount held in memory.
    pub async fn write(&mut self, bytes: Bytes) -> Result<()> {
        todo!()
    }

    /// Completes the file.
    pub async fn finish(self) -> Result<()> {
        todo!()
    }
}
