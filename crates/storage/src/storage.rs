use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::{fs, io};

use bytes::Bytes;
use futures::future::try_join_all;
use lakecull_core::{Error, ErrorKind, ListedFile, Result};
use object_store::{ObjectStore, ObjectStoreExt};
use tokio::sync::Semaphore;

use crate::disk::Disk;
use crate::location::Location;
use crate::meter::Meter;
use crate::remote::{self, Store};
use crate::routes::{Routes, Target};
use crate::upload::PART_SIZE;
use crate::{Access, AwsAccount, LocalFile, Upload, Usage, cloud, local, ranges};

pub(crate) const CONCURRENT_REQUESTS: usize = 96;

/// Reads and writes files by location: a local path, or a URL whose path is literal. Cloning is cheap.
///
/// A missing file is `NotFound`, one shorter than a requested range is `Corrupt`, and any other failure is
/// `Unavailable`. Each message names the location. Calls wait their turn, so callers may start any number at once.
#[derive(Clone, Debug, Default)]
pub struct Storage {
    shared: Arc<Shared>,
    pub(crate) meter: Arc<Meter>,
}

#[derive(Debug)]
struct Shared {
    routes: Routes,
    requests: Semaphore,
    disk: Disk,
}

impl Default for Shared {
    fn default() -> Self {
        Self { routes: Routes::default(), requests: Semaphore::new(CONCURRENT_REQUESTS), disk: Disk::default() }
    }
}

impl Storage {
    /// Serves locations that start with `prefix` from `store`, here and in every clone. The longest prefix wins.
    ///
    /// The store is given the location's whole path: all that follows the bucket, or the leading `/` of a local path.
    /// Durability and retries are then the store's own.
    pub fn register(&self, prefix: &str, store: Arc<dyn ObjectStore>) {
        self.shared.routes.register(prefix, Store { client: store, versioning: None, secrets: Vec::new() });
    }

    /// Like [`register`](Self::register), with a store built from `object_store` configuration keys, which override
    /// the environment's. A bare scheme such as `s3://` covers every bucket.
    pub fn configure(&self, prefix: &str, options: &[(String, String)]) -> Result<()> {
        self.grant(prefix, &Access { options: options.to_vec(), delegate: None })
    }

    /// Like [`configure`](Self::configure), perhaps with a service that renews the keys or signs each request.
    pub fn grant(&self, prefix: &str, access: &Access) -> Result<()> {
        let Location::Remote(bucket, _) = Location::parse(prefix)? else {
            return Err(Error::invalid(format!("{prefix} is a local path, which takes no storage options")));
        };
        cloud::check(bucket.scheme, &access.options)?;
        self.shared.routes.configure(prefix, access);
        Ok(())
    }

    /// Like [`grant`](Self::grant), for single files. It overrides a configured prefix, but no registered store.
    pub fn grant_files(&self, locations: &[&str], access: &Access) {
        self.shared.routes.configure_files(locations, access);
    }

    /// The AWS identity that S3 would be reached as with these options. It shares its credentials with the stores.
    pub fn aws_account(&self, options: &[(String, String)]) -> Result<AwsAccount> {
        self.shared.routes.aws_account(options)
    }

    /// Whether [`configure`](Self::configure) chose the encryption of new files here. Another process would not apply it.
    pub fn has_encryption_options(&self, folder: &str) -> bool {
        self.shared.routes.has_encryption_options(folder)
    }

    /// The same stores, with counts that start at zero.
    #[must_use]
    pub fn metered(&self) -> Self {
        Self { shared: Arc::clone(&self.shared), meter: Arc::default() }
    }

    /// The counts so far.
    pub fn usage(&self) -> Usage {
        self.meter.usage()
    }

    /// Adds to the counts what another process has done on this one's behalf.
    pub fn count(&self, usage: Usage) {
        self.meter.add(usage);
    }

    /// Whether a request for this location is cheap enough that fetching ahead gains nothing.
    pub fn is_local(&self, location: &str) -> bool {
        self.shared.routes.is_local(location)
    }

    /// A blocking reader for a location that [is local](Self::is_local). Nothing is opened until the first read.
    pub fn local_file(&self, location: &str) -> Option<LocalFile> {
        match Location::parse(location) {
            Ok(Location::Local(path)) if self.is_local(location) => {
                Some(LocalFile::new(location, path, Arc::clone(&self.meter)))
            }
            _ => None,
        }
    }

    /// These ranges of a file. Ranges close together are fetched as one, and the rest concurrently.
    pub async fn read_ranges(&self, location: &str, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let target = self.shared.routes.resolve(location)?;
        let gap = if matches!(target, Target::Local(_)) { local::LARGEST_GAP } else { remote::LARGEST_GAP };
        let spans = ranges::merge(ranges, gap);
        let fetched = match target {
            _ if spans.is_empty() => Vec::new(),
            Target::Local(path) => {
                let spans = spans.clone();
                self.on_disk("read", location, move || local::read_spans(&path, &spans)).await?
            }
            Target::Remote(store, path) => {
                let read = |span| self.request(&store, "read", location, store.read_span(&path, span));
                try_join_all(spans.iter().cloned().map(read)).await?
            }
        };
        self.meter.read(fetched.iter().map(Bytes::len).sum());
        ranges::cut(location, ranges, &spans, &fetched)
    }

    /// A whole file, in one request.
    pub async fn read(&self, location: &str) -> Result<Bytes> {
        let bytes = match self.shared.routes.resolve(location)? {
            Target::Local(path) => self.on_disk("read", location, move || fs::read(path)).await?.into(),
            Target::Remote(store, path) => {
                self.request(&store, "read", location, async { store.client.get(&path).await?.bytes().await }).await?
            }
        };
        self.meter.read(bytes.len());
        Ok(bytes)
    }

    /// Writes a new file, and any folders it needs. It is durable once [`sync_folders`](Self::sync_folders) has
    /// covered it too.
    pub async fn put(&self, location: &str, bytes: Bytes) -> Result<()> {
        let length = bytes.len();
        match self.shared.routes.resolve(location)? {
            Target::Local(path) => self.on_disk("write", location, move || local::put(&path, &bytes)).await?,
            // Parts go up side by side, and each has the whole timeout to itself.
            target @ Target::Remote(..) if length >= PART_SIZE => {
                let mut upload = Upload::start(self.clone(), location, target).await?;
                upload.write(bytes).await?;
                return upload.finish().await;
            }
            Target::Remote(store, path) => {
                self.request(&store, "write", location, store.client.put(&path, bytes.into())).await?;
            }
        }
        self.meter.wrote(length);
        Ok(())
    }

    /// Like [`put`](Self::put), piece by piece.
    pub async fn upload(&self, location: &str) -> Result<Upload> {
        Upload::start(self.clone(), location, self.shared.routes.resolve(location)?).await
    }

    /// Makes the names of these new files durable. The folders that were created for them are so already.
    pub async fn sync_folders(&self, locations: &[String]) -> Result<()> {
        let mut folders = BTreeSet::new();
        for location in locations {
            if let Target::Local(path) = self.shared.routes.resolve(location)? {
                folders.insert(local::folder_of(&path).to_owned());
            }
        }
        let syncs = folders.into_iter().map(|folder| async move {
            self.on_disk("sync", &folder.display().to_string(), move || local::sync_folder(&folder)).await
        });
        try_join_all(syncs).await.map(drop)
    }

    /// Removes a file. One that does not exist counts as removed.
    pub async fn remove(&self, location: &str) -> Result<()> {
        match self.shared.routes.resolve(location)? {
            Target::Local(path) => self.on_disk("remove", location, move || local::remove(&path)).await,
            Target::Remote(store, path) => self.request(&store, "remove", location, store.remove(&path)).await,
        }
    }

    /// Removes a file from a destructor: at once on local disk, otherwise in the background.
    pub(crate) fn remove_detached(&self, location: &str) {
        let warn = |error: Error| tracing::warn!("a file that no snapshot names was left behind: {error}");
        if let Ok(Target::Local(path)) = self.shared.routes.resolve(location) {
            local::remove(&path).unwrap_or_else(|error| warn(local::failure("remove", location, error)));
        } else if is_self_managed(location) {
            tracing::debug!("{location} is left for the store to remove");
        } else if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let (storage, location) = (self.clone(), location.to_owned());
            runtime.spawn(async move { storage.remove(&location).await.unwrap_or_else(warn) });
        } else {
            warn(Error::unavailable(format!("cannot remove {location} outside a Tokio runtime")));
        }
    }

    /// Only local disk has folders of their own. One that is not empty stays.
    pub(crate) fn remove_empty_folder(&self, folder: &str) {
        if let Ok(Target::Local(path)) = self.shared.routes.resolve(folder) {
            let _ = fs::remove_dir(path);
        }
    }

    /// A file's length.
    pub async fn size(&self, location: &str) -> Result<u64> {
        Ok(match self.shared.routes.resolve(location)? {
            Target::Local(path) => self.on_disk("read", location, move || fs::metadata(path)).await?.len(),
            Target::Remote(store, path) => self.request(&store, "read", location, store.client.head(&path)).await?.size,
        })
    }

    /// The location and length of every file below a folder, sorted. Each location starts with `folder`, as given.
    pub async fn list(&self, folder: &str) -> Result<Vec<(String, u64)>> {
        Ok(self.list_files(folder).await?.into_iter().map(|file| (file.location, file.size)).collect())
    }

    /// Like [`list`](Self::list), with each file's time. A listing that breaks off is an error, never a shorter list.
    pub async fn list_files(&self, folder: &str) -> Result<Vec<ListedFile>> {
        if is_self_managed(folder) {
            return Err(Error::unsupported(format!(
                "cannot list {folder}: S3 Tables lets no client list a table's files"
            )));
        }
        let base = if folder.is_empty() || folder.ends_with('/') { folder.to_owned() } else { format!("{folder}/") };
        let mut files = match self.target(&base)? {
            Target::Local(path) => self.on_disk("list", folder, move || local::list(&path.join("."))).await?,
            Target::Remote(store, path) => self.request(&store, "list", folder, store.list(&path)).await?,
        };
        files.iter_mut().for_each(|file| file.location.insert_str(0, &base));
        files.sort_unstable_by(|left, right| left.location.cmp(&right.location));
        Ok(files)
    }

    pub(crate) fn target(&self, location: &str) -> Result<Target> {
        self.shared.routes.resolve(location)
    }

    /// Does file system work in one hop to a blocking thread.
    pub(crate) async fn on_disk<T: Send + 'static>(
        &self,
        verb: &str,
        location: &str,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.meter.request();
        self.shared.disk.call(work).await?.map_err(|error| local::failure(verb, location, error))
    }

    pub(crate) async fn request<T>(
        &self,
        store: &Store,
        verb: &str,
        location: &str,
        request: impl Future<Output = object_store::Result<T>>,
    ) -> Result<T> {
        let _turn = self.shared.requests.acquire().await;
        self.meter.request();
        request.await.map_err(|error| store.failure(verb, location, &error))
    }
}

/// Whether the location is in S3 Tables, which lets no client list or remove files, and itself removes those that no
/// snapshot names.
pub fn is_self_managed(location: &str) -> bool {
    matches!(Location::parse(location), Ok(Location::Remote(bucket, _)) if is_table_bucket(bucket.name))
}

/// AWS keeps this suffix for the storage of S3 Tables.
pub(crate) fn is_table_bucket(name: &str) -> bool {
    name.ends_with("--table-s3")
}

/// The result of a spawned task, whose panic goes on in the caller.
pub fn joined<T>(result: Result<T, tokio::task::JoinError>) -> Result<T> {
    result.map_err(|error| match error.try_into_panic() {
        Ok(panic) => std::panic::resume_unwind(panic),
        Err(_) => Error::new(ErrorKind::Cancelled, "the runtime is shutting down"),
    })
}
