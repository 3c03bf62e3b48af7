//! A snapshot's summary: what it added and removed, and what the table then holds.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use lakecull_core::{ChangeSet, Effect, Operation, Result, add_counts};
use lakecull_storage::Storage;

use crate::history;
use crate::load::{TableNotes, each_manifest};
use crate::manifest::{Content, Counts, ManifestFile, Partition, read_entries};
use crate::metadata::{Metadata, Snapshot, Summary};

/// For each measure, its keys when added, when removed, and in total if there is one.
const KEYS: [(&str, &str, Option<&str>); MEASURES] = [
    ("added-data-files", "deleted-data-files", Some("total-data-files")),
    ("added-records", "deleted-records", Some("total-records")),
    ("added-delete-files", "removed-delete-files", Some("total-delete-files")),
    ("added-position-deletes", "removed-position-deletes", Some("total-position-deletes")),
    ("added-equality-deletes", "removed-equality-deletes", Some("total-equality-deletes")),
    ("added-files-size", "removed-files-size", Some("total-files-size")),
    ("added-position-delete-files", "removed-position-delete-files", None),
    ("added-dvs", "removed-dvs", None),
    ("added-equality-delete-files", "removed-equality-delete-files", None),
];
const MEASURES: usize = 9;

/// Counts over some files, in the order of [`KEYS`].
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally([u64; MEASURES]);

/// Which of a measure's keys.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Change {
    Added,
    Removed,
    Total,
}

/// Files that a snapshot adds, or that it removes.
#[derive(Clone, Debug, Default)]
pub(super) struct Changed {
    tally: Tally,
    partitions: HashSet<Partition>,
}

impl Tally {
    pub(crate) fn of(content: Content, rows: u64, size: u64) -> Self {
        Self(match content {
            Content::Data => [1, rows, 0, 0, 0, size, 0, 0, 0],
            Content::Positions => [0, 0, 1, rows, 0, size, 1, 0, 0],
            Content::Vector => [0, 0, 1, rows, 0, size, 0, 1, 0],
            Content::Equality => [0, 0, 1, 0, rows, size, 0, 0, 1],
        })
    }

    /// Corrects the counts that a summary has, after files that counted as `before` have come to count as `after`.
    pub(crate) fn correct(summary: &mut Summary, change: Change, before: Self, after: Self) {
        for (index, (added, removed, total)) in KEYS.into_iter().enumerate() {
            let key = match change {
                Change::Added => Some(added),
                Change::Removed => Some(removed),
                Change::Total => total,
            };
            if let Some(text) = key.and_then(|key| summary.get_mut(key))
                && let Ok(count) = text.parse::<u64>()
            {
                *text = count.saturating_add(after.0[index]).saturating_sub(before.0[index]).to_string();
            }
        }
    }

    pub(crate) fn add(&mut self, other: Self) -> Result<()> {
        self.0.iter_mut().zip(other.0).try_for_each(|(sum, more)| add_counts(*sum, more).map(|total| *sum = total))
    }

    /// A snapshot's own totals, if it has them all and its manifest list bears them out.
    fn recorded(snapshot: &Snapshot, manifests: &[ManifestFile]) -> Option<Self> {
        let (summary, mut tally) = (snapshot.summary(), Self::default());
        for (total, key) in tally.0.iter_mut().zip(KEYS).filter_map(|(total, (.., key))| Some((total, key?))) {
            *total = summary.get(key)?.parse().ok()?;
        }
        let [data_files, records, delete_files, positions, keys, size, ..] = tally.0;
        let listed = |deletes| Counts::live(manifests.iter().filter(|manifest| manifest.holds_deletes == deletes)).ok();
        let agrees = listed(false)? == Counts { files: data_files, rows: records }
            && listed(true)? == Counts { files: delete_files, rows: positions.checked_add(keys)? }
            && size >= data_files;
        agrees.then_some(tally)
    }
}

impl Changed {
    pub(super) fn count(&mut self, content: Content, rows: u64, size: u64, partition: &Partition) -> Result<()> {
        if !self.partitions.contains(partition) {
            self.partitions.insert(partition.clone());
        }
        self.tally.add(Tally::of(content, rows, size))
    }

    pub(super) fn merge(&mut self, other: &Self) -> Result<()> {
        self.partitions.extend(other.partitions.iter().cloned());
        self.tally.add(other.tally)
    }
}

/// The totals of the head's snapshot. DuckDB leaves some out and miscounts others, and then the manifests decide.
pub(super) async fn totals(storage: &Storage, head: &Arc<Metadata>, loaded: &TableNotes) -> Result<Tally> {
    let manifests = &loaded.manifests;
    if let Some(tally) = head.ancestry().next().and_then(|parent| Tally::recorded(parent, manifests)) {
        return Ok(tally);
    }
    let head = Arc::clone(head);
    let recount = move |_, manifest: &ManifestFile, bytes: &Bytes| {
        let mut tally = Tally::default();
        read_entries(bytes, manifest, head.spec(manifest.spec_id)?, |entry| {
            if entry.is_live {
                tally.add(Tally::of(entry.content, entry.record_count, entry.counted_size()))
            } else {
                Ok(())
            }
        })?;
        Ok(tally)
    };
    let live = (0..manifests.len()).filter(|index| manifests[*index].has_live_files()).collect();
    let mut total = Tally::default();
    each_manifest(storage, manifests, live, &loaded.fetched, recount)
        .await?
        .into_iter()
        .try_for_each(|one| total.add(one))?;
    Ok(total)
}

/// Other writers look for conflicting rows only in `append` and `overwrite` snapshots, so one that adds a data file is
/// never a `delete`. They take a `replace` to change no row.
fn operation(changes: &ChangeSet) -> &'static str {
    if changes.effect == Effect::KeepsRows {
        "replace"
    } else if matches!(changes.record.operation, Operation::Append | Operation::Merge) && changes.files.is_empty() {
        "append"
    } else if changes.added.is_empty() {
        "delete"
    } else {
        "overwrite"
    }
}

pub(super) fn summarize(before: Tally, added: &Changed, removed: &Changed, changes: &ChangeSet) -> Summary {
    let mut summary = Summary::new();
    let mut set = |key: &str, value: String| summary.insert(key.to_owned(), value);
    set("operation", operation(changes).to_owned());
    set("engine-name", "lakecull".to_owned());
    set("engine-version", env!("CARGO_PKG_VERSION").to_owned());
    set("changed-partition-count", added.partitions.union(&removed.partitions).count().to_string());
    for (index, (added_key, removed_key, total_key)) in KEYS.into_iter().enumerate() {
        let (more, fewer) = (added.tally.0[index], removed.tally.0[index]);
        let total = before.0[index].checked_add(more).and_then(|sum| sum.checked_sub(fewer));
        let deltas = [(added_key, more), (removed_key, fewer)].into_iter().filter(|(_, count)| *count > 0);
        for (key, count) in deltas.chain(total_key.zip(total)) {
            set(key, count.to_string());
        }
    }
    history::write_record(&changes.record, &mut summary);
    summary
}
