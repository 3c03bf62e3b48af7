//! Keeps a snapshot's manifests few, as the table's `commit.manifest` properties ask.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use lakecull_core::Result;
use lakecull_storage::Storage;

use crate::blocking;
use crate::load::{Fetched, each_manifest};
use crate::manifest::{ManifestFile, Merged, merge};
use crate::metadata::{MergePolicy, Metadata};

/// The list of a new snapshot, with its small manifests merged. `at_hand` has the bytes of those that are not stored yet,
/// and gains those of the merged ones.
pub(super) async fn merge_small(
    storage: &Storage,
    head: &Arc<Metadata>,
    (snapshot, sequence_number): (i64, i64),
    list: Vec<ManifestFile>,
    at_hand: &mut Fetched,
) -> Vec<ManifestFile> {
    let bins = head.merge_policy().map_or_else(Vec::new, |policy| bins(&list, policy));
    if bins.is_empty() {
        return list;
    }
    let list: Arc<[ManifestFile]> = list.into();
    let mut places: Vec<Option<ManifestFile>> = list.iter().cloned().map(Some).collect();
    for bin in bins {
        // The commit is right without the merge, and the next one tries again.
        let merged = merge_bin(storage, head, snapshot, &list, &bin, at_hand).await;
        let merged = merged.inspect_err(|error| tracing::warn!("some manifests were not merged: {error}"));
        for Merged { sources, manifest, bytes } in merged.unwrap_or_default() {
            let listed = manifest.listed(sequence_number);
            at_hand.insert(Arc::clone(&listed.path), bytes);
            let mut first = Some(listed);
            for source in sources {
                places[bin[source]] = first.take();
            }
        }
    }
    places.into_iter().flatten().collect()
}

async fn merge_bin(
    storage: &Storage,
    head: &Arc<Metadata>,
    snapshot: i64,
    list: &Arc<[ManifestFile]>,
    bin: &[usize],
    at_hand: &Fetched,
) -> Result<Vec<Merged>> {
    let keep = |_, manifest: &ManifestFile, bytes: &Bytes| Ok((manifest.clone(), bytes.clone()));
    let (sources, head) = (each_manifest(storage, list, bin.to_vec(), at_hand, keep).await?, Arc::clone(head));
    blocking(move || merge(&head, snapshot, &sources)).await
}

/// The neighbours to merge, by their indexes in the list.
///
/// The last bin of each spec and kind is still filling, so it waits until it has the policy's count. That keeps a commit
/// from copying the same entries as the one before.
fn bins(list: &[ManifestFile], policy: MergePolicy) -> Vec<Vec<usize>> {
    let files = |manifest: &ManifestFile| manifest.added.files.saturating_add(manifest.existing.files);
    let mut small: BTreeMap<(i32, bool), Vec<usize>> = BTreeMap::new();
    for (index, manifest) in list.iter().enumerate() {
        if manifest.length < policy.most_bytes && files(manifest) < policy.most_files {
            small.entry((manifest.spec_id, manifest.holds_deletes)).or_default().push(index);
        }
    }
    let mut bins = Vec::new();
    for alike in small.into_values() {
        let total = alike.iter().map(|index| list[*index].length).fold(0, u64::saturating_add);
        if alike.len() < policy.least_count && total <= policy.most_bytes {
            continue;
        }
        let (mut bin, mut bin_bytes, mut bin_files) = (Vec::new(), 0, 0);
        for index in alike {
            let manifest = &list[index];
            if manifest.length > policy.most_bytes - bin_bytes || files(manifest) > policy.most_files - bin_files {
                bins.push(std::mem::take(&mut bin));
                (bin_bytes, bin_files) = (0, 0);
            }
            bin.push(index);
            bin_bytes += manifest.length;
            bin_files += files(manifest);
        }
        bins.extend((bin.len() >= policy.least_count).then_some(bin));
    }
    bins.retain(|bin| bin.len() > 1);
    bins
}
