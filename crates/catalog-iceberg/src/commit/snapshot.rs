//! From a change to the manifests, manifest list and snapshot that hold it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use chrono::Utc;
use lakecull_core::{ChangeSet, DeleteSource, Error, ExistingDelete, Expectations, FileChange, Result, WrittenDelete};
use lakecull_storage::Storage;
use uuid::Uuid;

use super::merging::merge_small;
use super::summary::{Changed, summarize, totals};
use super::validate::Validated;
use super::{removals, replace};
use crate::blocking;
use crate::load::{Fetched, FileNotes, TableNotes, each_manifest, notes};
use crate::manifest::{
    ColumnMetrics, Content, Counts, EntryFates, ManifestFile, MetricsPlan, NewEntry, NewManifest, Partition, rewrite,
    write_added, write_list,
};
use crate::metadata::{ENTRIES_PER_MANIFEST, Metadata, Snapshot, to_raw_json};

/// New files to store: their locations and contents.
type Files = Vec<(String, Bytes)>;

/// Builds one snapshot, as often as the head moves. Each try reuses the manifests of the last that still fit.
pub(super) struct SnapshotBuilder {
    id: i64,
    changes: Arc<ChangeSet>,
    /// The data sequence number of the new data files, if it is not the commit's.
    copies_from: Option<i64>,
    added: Option<(Vec<(NewManifest, Bytes)>, Changed)>,
    /// By the path of the manifest that each replaces.
    rewritten: HashMap<Arc<str>, Rewritten>,
    /// The new manifests that the last snapshot that was built names.
    given: HashSet<Arc<str>>,
}

struct Rewritten {
    source: ManifestFile,
    removals: EntryFates,
    manifest: NewManifest,
    bytes: Bytes,
    removed: Changed,
}

impl SnapshotBuilder {
    pub(super) fn new(id: i64, expects: &Expectations, changes: &ChangeSet) -> Result<Self> {
        if !changes.inlined.is_empty() {
            return Err(Error::unsupported("an Iceberg table has no inlined rows"));
        }
        let (copies_from, changes) = (replace::copies_from(expects)?, Arc::new(changes.clone()));
        Ok(Self { id, changes, copies_from, added: None, rewritten: HashMap::new(), given: HashSet::new() })
    }

    /// Whether the last snapshot that was built names this manifest.
    pub(super) fn uses(&self, location: &str) -> bool {
        self.given.contains(location)
    }

    /// The list of the snapshot, and those of its manifests that the last try did not give.
    async fn list(
        &mut self,
        storage: &Storage,
        on: &Validated,
        sequence_number: i64,
    ) -> Result<(Vec<ManifestFile>, Files)> {
        let loaded = notes::<TableNotes>(&on.state.payload)?;
        let added = self.added.iter().flat_map(|(manifests, _)| manifests).map(|(manifest, bytes)| (manifest, bytes));
        let new = added.chain(self.rewritten.values().map(|rewritten| (&rewritten.manifest, &rewritten.bytes)));
        let mut at_hand: Fetched = loaded.fetched.clone();
        at_hand.extend(new.map(|(manifest, bytes)| (Arc::clone(manifest.path()), bytes.clone())));
        let list = self.listed(&loaded.manifests, sequence_number);
        let list = merge_small(storage, &on.head, (self.id, sequence_number), list, &mut at_hand).await;

        let (earlier, mut files) = (std::mem::take(&mut self.given), Files::new());
        for ManifestFile { path, .. } in list.iter().filter(|manifest| manifest.added_by == self.id) {
            self.given.insert(Arc::clone(path));
            let unstored = at_hand.get(path).filter(|_| !earlier.contains(path));
            files.extend(unstored.map(|bytes| (path.to_string(), bytes.clone())));
        }
        Ok((list, files))
    }

    /// The snapshot, and those of its files that no earlier try has given.
    pub(super) async fn build(&mut self, storage: &Storage, on: &Validated) -> Result<(Snapshot, Files)> {
        let (head, loaded) = (&on.head, notes::<TableNotes>(&on.state.payload)?);
        if self.added.is_none() {
            let (head, id, changes, from) = (Arc::clone(head), self.id, Arc::clone(&self.changes), self.copies_from);
            self.added = Some(blocking(move || added_manifests(&head, id, &changes, from)).await?);
        }
        self.rewrite(storage, on, loaded).await?;

        let sequence_number = next_sequence_number(head.version, head.last_sequence_number)?;
        let (mut manifests, mut files) = self.list(storage, on, sequence_number).await?;
        let next_row_id = if head.version >= 3 { assign_row_ids(&mut manifests, head.next_row_id)? } else { 0 };

        let mut removed = Changed::default();
        self.rewritten.values().try_for_each(|rewritten| removed.merge(&rewritten.removed))?;
        let (nothing, before) = (Changed::default(), totals(storage, head, loaded).await?);
        let added = self.added.as_ref().map_or(&nothing, |(_, changed)| changed);
        let list = format!("{}snap-{}-1-{}.avro", head.metadata_folder(), self.id, Uuid::new_v4());
        let snapshot = Snapshot {
            id: self.id,
            parent: head.head,
            sequence_number: (head.version >= 2).then_some(sequence_number),
            // Readers refuse a log whose times go backwards.
            timestamp_ms: Utc::now().timestamp_millis().max(head.last_updated_ms),
            manifest_list: Some(list.clone()),
            summary: Some(to_raw_json(&summarize(before, added, &removed, &self.changes))?),
            schema_id: Some(head.schema_id),
            first_row_id: (head.version >= 3).then_some(head.next_row_id),
            added_rows: (head.version >= 3).then(|| next_row_id.saturating_sub(head.next_row_id)),
        };
        files.push((list, write_list(head.version, &snapshot, &manifests)?));
        Ok((snapshot, files))
    }

    /// The old manifests in their order, then the new. A manifest with only DELETED entries is listed by the snapshot
    /// that wrote it, because other writers look there for conflicts, and is left out of later ones.
    fn listed(&self, old: &[ManifestFile], sequence_number: i64) -> Vec<ManifestFile> {
        let kept = old.iter().filter(|manifest| manifest.has_live_files()).filter_map(|manifest| {
            match self.rewritten.get(&manifest.path) {
                None => Some(manifest.clone()),
                Some(new) if new.manifest.is_empty() => None,
                Some(new) => Some(new.manifest.listed(sequence_number)),
            }
        });
        let added = self.added.iter().flat_map(|(manifests, _)| manifests);
        kept.chain(added.map(|(manifest, _)| manifest.listed(sequence_number))).collect()
    }

    /// Rewrites the manifests that lose an entry, and no others.
    async fn rewrite(&mut self, storage: &Storage, on: &Validated, loaded: &TableNotes) -> Result<()> {
        let removals = removals::plan(storage, &self.changes, self.copies_from, on).await?;
        let mut earlier = std::mem::take(&mut self.rewritten);
        let mut needed = Vec::new();
        for (index, entries) in &removals {
            let source = &loaded.manifests[*index];
            match earlier.remove(&source.path) {
                Some(old) if old.source == *source && old.removals == *entries => {
                    self.rewritten.insert(Arc::clone(&source.path), old);
                }
                _ => needed.push(*index),
            }
        }
        let (head, id) = (Arc::clone(&on.head), self.id);
        let work = move |index, source: &ManifestFile, bytes: &Bytes| {
            let (removals, mut removed) = (removals[&index].clone(), Changed::default());
            let written = rewrite(&head, id, (source, bytes), &removals, |entry| {
                removed.count(entry.content, entry.record_count, entry.counted_size(), &entry.partition)
            });
            let (manifest, bytes) =
                written.map_err(|error| error.context(format!("in the manifest {}", source.path)))?;
            Ok(Rewritten { source: source.clone(), removals, manifest, bytes, removed })
        };
        for rewritten in each_manifest(storage, &loaded.manifests, needed, &loaded.fetched, work).await? {
            self.rewritten.insert(Arc::clone(&rewritten.source.path), rewritten);
        }
        Ok(())
    }
}

pub(crate) fn next_sequence_number(version: u8, last: i64) -> Result<i64> {
    if version == 1 { Ok(0) } else { last.checked_add(1).ok_or_else(run_out) }
}

/// Gives each new data manifest a range of row ids, even if its rows store older ones, and returns the next free id.
///
/// After an upgrade to version 3 each old manifest takes one too, and its rows get their ids now.
pub(crate) fn assign_row_ids(manifests: &mut [ManifestFile], mut next_row_id: i64) -> Result<i64> {
    for manifest in manifests.iter_mut().filter(|manifest| !manifest.holds_deletes && manifest.first_row_id.is_none()) {
        manifest.first_row_id = Some(next_row_id);
        next_row_id = next_row_id.checked_add_unsigned(Counts::live([&*manifest])?.rows).ok_or_else(run_out)?;
    }
    Ok(next_row_id)
}

fn run_out() -> Error {
    Error::corrupt("the table's sequence numbers or row ids have run out")
}

fn added_manifests(
    head: &Metadata,
    snapshot: i64,
    changes: &ChangeSet,
    copies_from: Option<i64>,
) -> Result<(Vec<(NewManifest, Bytes)>, Changed)> {
    let (plan, spec_id) = (MetricsPlan::new(head)?, head.current_spec()?.id);
    let mut data = Vec::new();
    for file in &changes.added {
        data.push(NewEntry {
            path: file.stored.location.clone(),
            partition: Partition { spec_id, values: file.partition.clone() },
            record_count: file.record_count,
            size: file.stored.size,
            columns: file.columns.iter().map(|column| plan.describe(column)).collect::<Result<_>>()?,
            sort_order: file.sort_order,
            sequence_number: copies_from,
            ..NewEntry::default()
        });
    }
    let mut deletes = Vec::new();
    for change in &changes.files {
        if let FileChange::Mask { file, with } = change {
            let partition = &notes::<FileNotes>(&file.payload)?.partition;
            deletes.push(delete_entry(head.version, (&file.stored.location, partition), &file.deletes, with)?);
        }
    }
    let partitions: HashMap<&str, &Partition> = data.iter().map(|entry| (&*entry.path, &entry.partition)).collect();
    for (path, with) in &changes.carried {
        let missing = || Error::invalid(format!("the change masks rows of {path}, which it does not add"));
        deletes.push(delete_entry(head.version, (path, partitions.get(&**path).ok_or_else(missing)?), &[], with)?);
    }

    let (mut manifests, mut changed) = (Vec::new(), Changed::default());
    for mut entries in [data, deletes] {
        for entry in &entries {
            let size = entry.counted_size();
            changed.count(entry.content, entry.record_count, size, &entry.partition)?;
        }
        entries.sort_by(|left, right| left.partition.order(&right.partition));
        for of_spec in entries.chunk_by(|left, right| left.partition.spec_id == right.partition.spec_id) {
            let spec = head.spec(of_spec[0].partition.spec_id)?;
            for some in of_spec.chunks(ENTRIES_PER_MANIFEST) {
                manifests.push(write_added(head, snapshot, spec, some)?);
            }
        }
    }
    Ok((manifests, changed))
}

fn delete_entry(
    version: u8,
    (path, partition): (&str, &Partition),
    older: &[ExistingDelete],
    with: &WrittenDelete,
) -> Result<NewEntry> {
    let mut positional = older.iter().filter(|old| !matches!(old.source, DeleteSource::Equality { .. }));
    let (content, columns) = match (version, &with.blob) {
        (2, None) => (Content::Positions, vec![ColumnMetrics::only_path(path)]),
        // Readers look at the vector alone, so a position that it lacked would come back to life.
        (3, Some(_)) if positional.all(|old| with.absorbs.contains(&old.id)) => (Content::Vector, Vec::new()),
        _ => {
            return Err(Error::invalid(format!(
                "the new delete file of {path} is not one for format version {version}"
            )));
        }
    };
    Ok(NewEntry {
        content,
        path: with.stored.location.clone(),
        partition: partition.clone(),
        record_count: with.count,
        size: with.stored.size,
        columns,
        referenced_file: Some(path.to_owned()),
        blob: with.blob.clone(),
        ..NewEntry::default()
    })
}
