//! What is particular to a commit that only moves rows.
//!
//! Its copies take the data sequence number of the snapshot that they were made from. So the equality deletes that were
//! applied to them do not apply again, and those committed since do.

use std::sync::Arc;

use bytes::Bytes;
use lakecull_core::{DataFile, Expectations, Operation, Result, TableState};
use lakecull_storage::Storage;

use crate::load::{FileNotes, TableNotes, each_manifest, notes};
use crate::manifest::{Content, ManifestFile, read_entries};

pub(super) fn keeps_rows(expects: &Expectations) -> bool {
    expects.operation.is_some_and(Operation::keeps_rows)
}

/// The data sequence number of a change's new files; none if they take that of their commit.
pub(super) fn copies_from(expects: &Expectations) -> Result<Option<i64>> {
    let table = &notes::<TableNotes>(&expects.base.payload)?.metadata;
    let planned = expects.base.snapshot.and_then(|id| table.snapshot(id.get()));
    // A snapshot from before an upgrade to version 2 has no number, and counts as 0.
    Ok(planned.filter(|_| keeps_rows(expects)).map(|snapshot| snapshot.sequence_number.unwrap_or(0)))
}

/// A source whose rows may move to another partition, if an equality delete for a single partition has been committed
/// since the plan. That delete would reach other rows after the move than before it.
pub(super) async fn moved_past_a_delete<'a>(
    storage: &Storage,
    expects: &'a Expectations,
    now: &TableState,
) -> Result<Option<&'a DataFile>> {
    let Some(planned) = copies_from(expects)? else { return Ok(None) };
    let TableNotes { metadata, manifests, fetched } = notes(&now.payload)?;
    let spec_id = metadata.current_spec()?.id;
    // A registered file may hold rows of other partitions than its own.
    let may_move = |file: &&Arc<DataFile>| {
        metadata.has_registered_files()
            || !notes::<FileNotes>(&file.payload).is_ok_and(|file| file.partition.spec_id == spec_id)
    };
    let Some(source) = expects.files.iter().find(may_move) else { return Ok(None) };

    let is_newer = |manifest: &ManifestFile| manifest.holds_deletes && manifest.sequence_number > planned;
    let newer = (0..manifests.len()).filter(|index| is_newer(&manifests[*index])).collect();
    let table = Arc::clone(metadata);
    let has_one = move |_, manifest: &ManifestFile, bytes: &Bytes| {
        let (spec, mut found) = (table.spec(manifest.spec_id)?, false);
        read_entries(bytes, manifest, spec, |entry| {
            found |= entry.is_live && entry.content == Content::Equality && entry.sequence_number > planned;
            Ok(())
        })?;
        Ok(found && !spec.is_unpartitioned())
    };
    Ok(each_manifest(storage, manifests, newer, fetched, has_one).await?.contains(&true).then_some(source))
}
