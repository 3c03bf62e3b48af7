//! The snapshot that an erasure adds to a branch, so that transactions from before it notice.
//!
//! Without a new head, a stale append would commit a list of manifests that have been removed. Without DELETED entries
//! for the old data files, Java would commit a stale delete on one of them, and that delete would be lost.

use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::{CommitRecord, Result};
use lakecull_storage::Uploads;

use super::history::{list_location, with_exact_summary, write_manifest};
use super::past::{Manifest, Mention};
use super::plan::{Fate, Plan};
use crate::commit::{assign_row_ids, new_snapshot_id, next_sequence_number};
use crate::manifest::{Content, ManifestFile, NewEntry, Revised, RevisedFile, Status, write_list};
use crate::metadata::{Snapshot, Summary, to_raw_json};
use crate::{CONCURRENT_REQUESTS, history};

/// Writes one fence after the other, since they share the table's counters.
pub(super) struct Fencer<'a> {
    plan: &'a Plan<'a>,
    record: &'a CommitRecord,
    timestamp_ms: i64,
    uploads: &'a Uploads,
    sequence_number: i64,
    next_row_id: i64,
    fences: Vec<(String, Snapshot)>,
}

impl<'a> Fencer<'a> {
    pub(super) fn new(plan: &'a Plan<'a>, record: &'a CommitRecord, timestamp_ms: i64, uploads: &'a Uploads) -> Self {
        let (sequence_number, next_row_id) = (plan.past.metadata.last_sequence_number, plan.past.metadata.next_row_id);
        Self { plan, record, timestamp_ms, uploads, sequence_number, next_row_id, fences: Vec::new() }
    }

    /// Adds a snapshot that holds what `head` holds after the erasure. `summary` has the totals of that.
    pub(super) async fn add(&mut self, branch: &str, head: i64, mut summary: Summary) -> Result<()> {
        let (table, id) = (&self.plan.past.metadata, new_snapshot_id());
        self.sequence_number = next_sequence_number(table.version, self.sequence_number)?;
        let live = self.plan.past.list(head).filter(|(_, manifest)| manifest.listed.has_live_files());
        let writes: Vec<_> = live.map(|(_, manifest)| self.carry_over(manifest, id)).collect();
        let manifests: Vec<Option<ManifestFile>> =
            stream::iter(writes).buffered(CONCURRENT_REQUESTS).try_collect().await?;
        let mut manifests: Vec<ManifestFile> = manifests.into_iter().flatten().collect();

        let first_row_id = self.next_row_id;
        if table.version >= 3 {
            self.next_row_id = assign_row_ids(&mut manifests, first_row_id)?;
        }
        let ours =
            [("operation", "replace"), ("engine-name", "lakecull"), ("engine-version", env!("CARGO_PKG_VERSION"))];
        summary.extend(ours.map(|(key, value)| (key.to_owned(), value.to_owned())));
        history::write_record(self.record, &mut summary);
        let list = list_location(self.plan, id);
        let snapshot = Snapshot {
            id,
            parent: Some(head),
            sequence_number: (table.version >= 2).then_some(self.sequence_number),
            timestamp_ms: self.timestamp_ms,
            manifest_list: Some(list.clone()),
            summary: Some(to_raw_json(&summary)?),
            schema_id: Some(table.schema_id),
            first_row_id: (table.version >= 3).then_some(first_row_id),
            added_rows: (table.version >= 3).then_some(self.next_row_id - first_row_id),
        };
        self.uploads.put(list, write_list(table.version, &snapshot, &manifests)?).await?;
        self.fences.push((branch.to_owned(), snapshot));
        Ok(())
    }

    pub(super) fn finish(self) -> Vec<(String, Snapshot)> {
        self.fences
    }

    async fn carry_over(&self, manifest: &Manifest, fence: i64) -> Result<Option<ManifestFile>> {
        let plan = self.plan;
        if !plan.revises(manifest) {
            return Ok(Some(with_exact_summary(plan, manifest)));
        }
        let written = write_manifest(plan, manifest, |entry| stand_ins(plan, entry, fence), self.uploads).await?;
        let (added_by, sequence_number, first_row_id) = (fence, self.sequence_number, None);
        Ok(written.map(|written| ManifestFile { sequence_number, added_by, first_row_id, ..written }))
    }
}

fn stand_ins<'p>(plan: &'p Plan<'_>, entry: &Mention, fence: i64) -> Vec<Revised<'p>> {
    // Copies are not ADDED: if the fence were rolled back, Java's expiry would remove the files that it added.
    let existing = |file| Revised { status: Status::Existing, snapshot: entry.snapshot, file };
    let parts = match plan.fate(entry) {
        _ if entry.status == Status::Deleted => return Vec::new(),
        Fate::Stays | Fate::LosesMetrics => return vec![existing(RevisedFile::Same)],
        Fate::GivesWayTo(parts) => parts,
    };
    // A stale writer would replace the old vector of a data file that stays, which would leave that file with two. Java
    // stops if it finds that a vector has been added meanwhile.
    let stand_in = |new: &'p NewEntry| {
        let stays = |path: &String| plan.past.by_id.contains_key(path.as_str());
        if new.content == Content::Vector && new.referenced_file.as_ref().is_some_and(stays) {
            Revised { status: Status::Added, snapshot: fence, file: RevisedFile::Other(new) }
        } else {
            existing(RevisedFile::Other(new))
        }
    };
    let old = &plan.past.files[entry.file];
    let gone = Revised { status: Status::Deleted, snapshot: fence, file: RevisedFile::WithoutMetrics };
    parts.iter().map(stand_in).chain((old.content == Content::Data && plan.may_be_named(old)).then_some(gone)).collect()
}

/// The part of a summary that a child with the same files has too.
pub(super) fn totals(mut summary: Summary) -> Summary {
    summary.retain(|key, _| key.starts_with("total-"));
    summary
}
