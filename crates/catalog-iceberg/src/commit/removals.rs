//! Which manifest entries a change removes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use lakecull_core::{ChangeSet, DataFile, DataFileId, Error, FileChange, Result};
use lakecull_storage::Storage;

use super::validate::Validated;
use crate::load::{EntryAddress, FileNotes, TableNotes, dangling_deletes, each_manifest, notes};
use crate::manifest::{Content, EntryFate, EntryFates, ManifestFile, read_entries};

/// By the index of the manifest in the head's list.
type ByManifest = BTreeMap<usize, EntryFates>;

/// Shared position files and equality files stay, since other data files may need them. Only a change that moves rows,
/// and so has `copies_from`, reads the whole table to find those that none does.
pub(super) async fn plan(
    storage: &Storage,
    changes: &ChangeSet,
    copies_from: Option<i64>,
    on: &Validated,
) -> Result<ByManifest> {
    let live: HashMap<&DataFileId, &Arc<DataFile>> = on.state.files.iter().map(|file| (&file.id, file)).collect();
    let mut leaving = HashSet::new();
    for change in &changes.files {
        let file = live.get(&change.file().id).ok_or_else(|| {
            Error::invalid(format!("the change touches {}, which its expectations omit", change.file().stored.location))
        })?;
        leaving.extend(removed_entries(change, notes(&file.payload)?));
    }
    if let Some(copies_from) = copies_from {
        leaving.extend(dangling_deletes(storage, notes(&on.state.payload)?, leaving.clone(), copies_from).await?);
    }
    let mut removals = ByManifest::new();
    for address in leaving {
        removals.entry(address.manifest).or_default().insert(address.ordinal, EntryFate::MarkDeleted);
    }
    if on.head.version >= 3 {
        spare_shared_puffin_files(storage, on, &mut removals).await?;
    }
    Ok(removals)
}

fn removed_entries(change: &FileChange, file: &FileNotes) -> Vec<EntryAddress> {
    let own = file.own_deletes.iter();
    match change {
        FileChange::Retire { .. } | FileChange::Rewrite { .. } => {
            own.map(|(_, address)| *address).chain([file.address]).collect()
        }
        FileChange::Mask { with, .. } => {
            let absorbed = own.filter(|(id, _)| id.as_ref().is_none_or(|id| with.absorbs.contains(id)));
            absorbed.map(|(_, address)| *address).collect()
        }
    }
}

/// Spark packs many deletion vectors into one Puffin file, and Java's expiry removes the file of every DELETED entry. So
/// a vector gets no such entry while another in its file is live.
async fn spare_shared_puffin_files(storage: &Storage, on: &Validated, removals: &mut ByManifest) -> Result<()> {
    let TableNotes { manifests, fetched, .. } = notes(&on.state.payload)?;
    let touched = || removals.keys().map(|index| &manifests[*index]).filter(|manifest| manifest.holds_deletes);
    let oldest = touched().map(|manifest| manifest.min_sequence_number).min();
    let newest = touched().map(|manifest| manifest.sequence_number).max();
    let Some((oldest, newest)) = oldest.zip(newest) else { return Ok(()) };
    // The vectors of one file were committed together, so only manifests that span that commit can list them.
    let may_share = |manifest: &ManifestFile| {
        manifest.holds_deletes
            && manifest.has_live_files()
            && manifest.min_sequence_number <= newest
            && manifest.sequence_number >= oldest
    };
    let chosen = (0..manifests.len()).filter(|index| may_share(&manifests[*index])).collect();

    let head = Arc::clone(&on.head);
    let live_vectors = move |index, manifest: &ManifestFile, bytes: &Bytes| {
        let mut vectors = Vec::new();
        read_entries(bytes, manifest, head.spec(manifest.spec_id)?, |entry| {
            if entry.is_live && entry.content == Content::Vector {
                vectors.push((EntryAddress { manifest: index, ordinal: entry.ordinal }, entry.path.to_owned()));
            }
            Ok(())
        })?;
        Ok(vectors)
    };
    let vectors = each_manifest(storage, manifests, chosen, fetched, live_vectors).await?;
    let is_removed = |at: &EntryAddress| removals.get(&at.manifest).is_some_and(|some| some.contains_key(&at.ordinal));
    let (removed, staying): (Vec<_>, Vec<_>) = vectors.into_iter().flatten().partition(|(at, _)| is_removed(at));
    let in_use: HashSet<String> = staying.into_iter().map(|(_, path)| path).collect();
    for (at, _) in removed.into_iter().filter(|(_, path)| in_use.contains(path)) {
        removals.entry(at.manifest).or_default().insert(at.ordinal, EntryFate::Omit);
    }
    Ok(())
}
