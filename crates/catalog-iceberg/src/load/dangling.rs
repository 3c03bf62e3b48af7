//! Delete files that no data file needs any more.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use lakecull_core::Result;
use lakecull_storage::Storage;

use super::deletes::{self, DeleteIndex};
use super::{EntryAddress, TableNotes, each_manifest};
use crate::manifest::{Content, ManifestFile, read_entries};

/// The deletes of a snapshot that apply to none of its data files once the `leaving` entries have gone.
///
/// Equality deletes after the sequence number `copies_from` are not among them, since they may apply to files that the
/// same commit adds.
pub(crate) async fn dangling_deletes(
    storage: &Storage,
    loaded: &TableNotes,
    leaving: HashSet<EntryAddress>,
    copies_from: i64,
) -> Result<HashSet<EntryAddress>> {
    let TableNotes { metadata, manifests, fetched } = loaded;
    let live = |holds_deletes: bool| -> Vec<usize> {
        let fits = |manifest: &ManifestFile| manifest.holds_deletes == holds_deletes && manifest.has_live_files();
        (0..manifests.len()).filter(|at| fits(&manifests[*at])).collect()
    };
    let table = Arc::clone(metadata);
    let read = move |at, manifest: &ManifestFile, bytes: &Bytes| deletes::read(&table, at, manifest, bytes);
    let (mut index, mut dangling) = (DeleteIndex::new(Arc::clone(metadata)), HashSet::new());
    for delete in each_manifest(storage, manifests, live(true), fetched, read).await?.into_iter().flatten() {
        let may_reach_copies = delete.content == Content::Equality && delete.sequence_number > copies_from;
        if !may_reach_copies && !leaving.contains(&delete.address) {
            dangling.insert(delete.address);
            index.insert(delete);
        }
    }
    if dangling.is_empty() {
        return Ok(dangling);
    }

    let table = Arc::clone(metadata);
    let find_used = move |at, manifest: &ManifestFile, bytes: &Bytes| {
        let mut used = HashSet::new();
        read_entries(bytes, manifest, table.spec(manifest.spec_id)?, |mut file| {
            if file.is_live && !leaving.contains(&EntryAddress { manifest: at, ordinal: file.ordinal }) {
                if table.has_registered_files() {
                    file.note_if_registered();
                }
                used.extend(index.applying(&file)?.iter().map(|delete| delete.address));
            }
            Ok(())
        })?;
        Ok(used)
    };
    for address in each_manifest(storage, manifests, live(false), fetched, find_used).await?.iter().flatten() {
        dangling.remove(address);
    }
    Ok(dangling)
}
