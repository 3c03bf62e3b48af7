//! Every file that a table's metadata accounts for.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::{Error, Inventory, Result};
use lakecull_storage::Storage;

use crate::CONCURRENT_REQUESTS;
use crate::load::{Fetched, each_manifest, manifests_of};
use crate::manifest::{ManifestFile, read_entries};
use crate::metadata::Metadata;

/// The files of every snapshot on any branch, and the metadata files.
pub(crate) async fn take(storage: &Storage, table: Arc<Metadata>) -> Result<Inventory> {
    if table.folders().len() > 1 {
        return Err(Error::unsupported(
            "the table's properties put its files outside its own location, where other tables may keep theirs, so \
             lakecull cannot tell which files are unreferenced",
        ));
    }
    let lists: Vec<_> = table.snapshots().map(|snapshot| manifests_of(storage, &table, snapshot)).collect();
    let mut lists = stream::iter(lists).buffer_unordered(CONCURRENT_REQUESTS);
    let mut distinct = BTreeMap::new();
    while let Some(list) = lists.try_next().await? {
        distinct.extend(list.into_iter().map(|manifest| (Arc::clone(&manifest.path), manifest)));
    }
    let mut known = table.own_files()?;
    known.extend(distinct.keys().map(ToString::to_string));

    let manifests: Arc<[ManifestFile]> = distinct.into_values().collect();
    let specs = Arc::clone(&table);
    let live_paths = move |_, manifest: &ManifestFile, bytes: &Bytes| {
        let mut paths = Vec::new();
        read_entries(bytes, manifest, specs.spec(manifest.spec_id)?, |entry| {
            paths.extend(entry.is_live.then(|| entry.path.to_owned()));
            Ok(())
        })?;
        Ok(paths)
    };
    let all = (0..manifests.len()).collect();
    known.extend(each_manifest(storage, &manifests, all, &Fetched::new(), live_paths).await?.into_iter().flatten());
    Ok(Inventory { known: known.into_iter().collect() })
}
