//! The files that some of a table's snapshots lead to.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use lakecull_core::{ErrorKind, Result};
use lakecull_storage::Storage;

use crate::CONCURRENT_REQUESTS;
use crate::load::{Fetched, each_manifest, manifests_of};
use crate::manifest::{ManifestFile, read_entries};
use crate::metadata::{Metadata, Snapshot};

/// All that is needed to read some snapshots. Locations are spelt as the metadata has them.
pub(crate) struct Reach {
    pub(crate) lists: Vec<String>,
    /// Each once, however many snapshots list it.
    pub(crate) manifests: Arc<[ManifestFile]>,
    /// The data and delete files that are live in any of the snapshots.
    pub(crate) files: HashSet<String>,
}

/// What to do about a manifest or manifest list that is missing or damaged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum IfGone {
    Fail,
    /// Leave out what only it leads to, as for snapshots that have expired or were never committed.
    PassOver,
}

impl IfGone {
    fn excuse<T: Default>(self, outcome: Result<T>) -> Result<T> {
        match outcome {
            Err(error)
                if self == Self::PassOver && matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Corrupt) =>
            {
                Ok(T::default())
            }
            other => other,
        }
    }
}

impl Reach {
    pub(crate) fn into_locations(self) -> impl Iterator<Item = String> {
        let manifests: Vec<String> = self.manifests.iter().map(|manifest| manifest.path.to_string()).collect();
        self.lists.into_iter().chain(manifests).chain(self.files)
    }
}

/// Reads the snapshots' manifest lists, and each of their manifests once.
pub(crate) async fn walk(
    storage: &Storage,
    table: &Arc<Metadata>,
    snapshots: Vec<&Snapshot>,
    if_gone: IfGone,
) -> Result<Reach> {
    let lists = snapshots.iter().filter_map(|snapshot| snapshot.manifest_list.clone()).collect();
    let read_list = |snapshot| manifests_of(storage, table, snapshot).map(move |list| if_gone.excuse(list));
    let reads: Vec<_> = snapshots.into_iter().map(read_list).collect();
    let (mut reads, mut distinct) = (stream::iter(reads).buffer_unordered(CONCURRENT_REQUESTS), BTreeMap::new());
    while let Some(list) = reads.try_next().await? {
        distinct.extend(list.into_iter().map(|manifest| (Arc::clone(&manifest.path), manifest)));
    }
    let manifests: Arc<[ManifestFile]> = distinct.into_values().collect();

    // Each version of a manifest repeats most of the last, so the paths are pooled as they are read.
    let files = Arc::new(Mutex::new(HashSet::new()));
    let (specs, pool) = (Arc::clone(table), Arc::clone(&files));
    let note_files = move |_, manifest: &ManifestFile, bytes: &Bytes| {
        let mut paths = Vec::new();
        read_entries(bytes, manifest, specs.spec(manifest.spec_id)?, |entry| {
            paths.extend(entry.is_live.then(|| entry.path.to_owned()));
            Ok(())
        })?;
        pool.lock().unwrap_or_else(PoisonError::into_inner).extend(paths);
        Ok(())
    };
    let none = Fetched::new();
    stream::iter(0..manifests.len())
        .map(|index| each_manifest(storage, &manifests, vec![index], &none, note_files.clone()))
        .buffer_unordered(CONCURRENT_REQUESTS)
        .map(|read| if_gone.excuse(read).map(drop))
        .try_collect::<()>()
        .await?;
    let files = std::mem::take(&mut *files.lock().unwrap_or_else(PoisonError::into_inner));
    Ok(Reach { lists, manifests, files })
}

/// Every file that a table's present metadata needs or names: those of every snapshot on any branch, the statistics
/// files, and the metadata files in its log.
pub(crate) async fn all_files(storage: &Storage, table: &Arc<Metadata>) -> Result<Vec<String>> {
    let reach = walk(storage, table, table.snapshots().collect(), IfGone::Fail).await?;
    Ok(table.own_files()?.into_iter().chain(reach.into_locations()).collect())
}
