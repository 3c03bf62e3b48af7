//! Whether a change that was planned from one snapshot may be committed on another.

use std::collections::HashSet;
use std::sync::Arc;

use lakecull_core::{
    Conflict, ConflictReason, DataFile, DataFileId, Error, Expectations, ReadSet, Result, SnapshotId, TableName,
    TableState,
};
use lakecull_storage::Storage;

use super::replace::{keeps_rows, moved_past_a_delete};
use crate::history;
use crate::load::{self, Fetched, TableNotes, each_manifest, manifests_of, notes, scope_of};
use crate::manifest::{Content, ManifestFile, read_entries};
use crate::metadata::{Metadata, Snapshot, is_relative};
use crate::registry::Registry;

/// How many snapshots are searched for the winner of a conflict, which is needed only for the message.
const MOST_SUSPECTS: usize = 16;

/// A head on which the expectations hold.
pub(super) struct Validated {
    pub(super) head: Arc<Metadata>,
    /// The head's snapshot, as far as the change's selection goes.
    pub(super) state: Arc<TableState>,
}

/// Checks the expectations against `head`, which is what the table's name leads to now. A conflict is an error.
pub(super) async fn validate(
    registry: &Arc<dyn Registry>,
    storage: &Storage,
    expects: &Expectations,
    head: Option<Arc<Metadata>>,
) -> Result<Validated> {
    let (base, refuse) = (&expects.base, |reason| expects.conflict(reason, None));
    let loaded = notes::<TableNotes>(&base.payload)?;
    let head = head.filter(|head| head.id() == base.id).ok_or_else(|| refuse(ConflictReason::TableReplaced))?;
    registry.check_usable(&base.name, &head)?;
    if let Some(earlier) = history::find(&head, &expects.once) {
        return Err(refuse(ConflictReason::KeyCommitted).with_winner(Some(earlier.snapshot)).into());
    }
    if head.version != loaded.metadata.version {
        return Err(refuse(ConflictReason::FormatChanged).into());
    }
    // An erasure changes past snapshots in place. An undo that read one of them would bring erased rows back.
    let is_blind = expects.files.is_empty() && !expects.sees_added_rows();
    if !is_blind && head.erasure_mark() != loaded.metadata.erasure_mark() {
        return Err(refuse(ConflictReason::HistoryRewritten).into());
    }
    // The schema comes first, since the predicate that picks the files is bound to it.
    let schema = Arc::clone(head.schema(head.schema_id)?);
    let outline = load::outline(base.name.clone(), &head, schema, base.selection.clone())?;
    let table_only = Expectations { adds_rows: expects.adds_rows, ..Expectations::new(Arc::clone(base)) };
    if let Some(conflict) = table_only.verify(Some(&outline))? {
        return Err(conflict.into());
    }
    if outline.snapshot == base.snapshot {
        return Ok(Validated { head, state: Arc::clone(base) });
    }

    // A plain append depends on no file and no row, so it may follow any history.
    let between = match head.since(base.snapshot.map(SnapshotId::get)) {
        Some(between) => between,
        // Where the catalog shows no history, the files alone must tell.
        None if is_blind || !head.keeps_history => Vec::new(),
        None => return Err(refuse(ConflictReason::HistoryRewritten).into()),
    };
    let is_serializable = expects.sees_added_rows() || (!is_blind && head.is_serializable(expects.operation));
    // A compaction adds files but no rows. Once any snapshot has added rows, though, a compaction may have moved them.
    let may_have_grown = !head.keeps_history || between.iter().any(|snapshot| may_add_rows(snapshot));
    let watches_rows = is_serializable && !keeps_rows(expects) && may_have_grown;
    let read_set = match expects.read_set {
        ReadSet::WholeTable => ReadSet::WholeTable,
        _ if watches_rows => ReadSet::Matching,
        _ => ReadSet::TouchedFiles,
    };
    let state = load::fill(storage, Arc::clone(&head), outline, &loaded.fetched).await?;
    if let Some(conflict) = (Expectations { read_set, ..expects.clone() }).verify(Some(&state))? {
        let winner = winner(storage, &head, &between, &conflict).await;
        return Err(conflict.with_winner(winner.map(SnapshotId::new)).into());
    }
    if let Some(file) = moved_past_a_delete(storage, expects, &state).await? {
        return Err(expects.conflict(ConflictReason::DeletesChanged, Some(file)).into());
    }
    if let Some(file) = copied_without_its_row_ids(expects, &state) {
        return Err(expects.conflict(ConflictReason::FormatChanged, Some(file)).into());
    }
    Ok(Validated { head, state: Arc::new(state) })
}

/// The first commit after an upgrade to version 3 gives every row an id. A copy that was made before would lose them.
fn copied_without_its_row_ids<'a>(expects: &Expectations, now: &'a TableState) -> Option<&'a DataFile> {
    let is_copied = |file: &DataFile| keeps_rows(expects) || expects.copied.contains(&file.id);
    let lacked_ids = expects.files.iter().filter(|file| file.first_row_id.is_none() && is_copied(file));
    let lacked_ids: HashSet<&DataFileId> = lacked_ids.map(|file| &file.id).collect();
    now.files.iter().map(Arc::as_ref).find(|file| file.first_row_id.is_some() && lacked_ids.contains(&file.id))
}

/// Refuses to write to a relative folder, unless the table's metadata file shows that this is its working folder.
pub(crate) async fn check_folders(storage: &Storage, name: &TableName, head: &Metadata) -> Result<()> {
    let Some(folder) = head.folders().into_iter().find(|folder| is_relative(folder)) else { return Ok(()) };
    if is_relative(&head.location) && storage.size(&head.location).await.is_ok() {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{name} keeps files in the relative folder {folder}, and its readers may have another working folder; make its \
         location, write.data.path and write.metadata.path absolute"
    )))
}

fn may_add_rows(snapshot: &Snapshot) -> bool {
    let summary = snapshot.summary();
    match summary.get("operation").map(String::as_str) {
        Some("replace") => false,
        Some("delete") => summary.get("added-data-files").is_some_and(|count| count != "0"),
        _ => true,
    }
}

/// The first of the snapshots in between, which come newest first, that touched the file in conflict.
async fn winner(storage: &Storage, head: &Arc<Metadata>, between: &[&Snapshot], conflict: &Conflict) -> Option<i64> {
    if let [only] = between {
        return Some(only.id);
    }
    for snapshot in between.iter().rev().take(MOST_SUSPECTS) {
        if touches(storage, head, snapshot, conflict.file()?).await.ok()? {
            return Some(snapshot.id);
        }
    }
    None
}

async fn touches(storage: &Storage, head: &Arc<Metadata>, snapshot: &Snapshot, file: &str) -> Result<bool> {
    let manifests: Arc<[ManifestFile]> = manifests_of(storage, head, snapshot).await?.into();
    let own = (0..manifests.len()).filter(|index| manifests[*index].added_by == snapshot.id).collect();
    let (head, id, file) = (Arc::clone(head), snapshot.id, file.to_owned());
    let search = move |_, manifest: &ManifestFile, bytes: &bytes::Bytes| {
        let mut found = false;
        read_entries(bytes, manifest, head.spec(manifest.spec_id)?, |entry| {
            if entry.snapshot == id {
                found |=
                    if entry.content == Content::Data { Some(entry.path) } else { scope_of(&entry)? } == Some(&file);
            }
            Ok(())
        })?;
        Ok(found)
    };
    Ok(each_manifest(storage, &manifests, own, &Fetched::new(), search).await?.contains(&true))
}
