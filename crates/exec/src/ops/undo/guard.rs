//! Stops an undo from restoring rows that a later change would have removed, had they been in the table.

use std::collections::HashSet;

use futures::TryStreamExt;
use lakecull_core::predicate::{BoundPredicate, Columns};
use lakecull_core::{CommitRecord, Error, ErrorKind, HistoryEntry, Operation, Result, Schema, SnapshotId};

use super::condition::PastCondition;
use super::past::History;
use super::rows::{RowSet, columns_holding};
use super::trace;

/// Fails unless the records of all later changes show that none of them would have removed one of the `restored` rows.
///
/// The newest such change is named, because that is the one to undo first. Snapshots that pass are added to
/// `harmless`, and those in it are not judged again.
pub(super) async fn confirm_restorable(
    history: &History<'_>,
    undone: SnapshotId,
    restored: &RowSet,
    harmless: &mut HashSet<SnapshotId>,
) -> Result<()> {
    let entries = history.starting_at(undone);
    for (index, entry) in entries.iter().enumerate().skip(1).rev() {
        let outcome = match &entry.record {
            _ if history.is_undone(entry.snapshot) || harmless.contains(&entry.snapshot) => continue,
            None => judge_foreign_commit(history, &entries[..index], entry).await,
            Some(record) => match record.undoes() {
                Some(other) if entries.iter().any(|later| later.snapshot == other) => continue,
                Some(older) => judge_undo_of_older_change(history, older, undone, restored).await,
                None => judge_own_commit(history, entry.snapshot, record, restored).await,
            },
        };
        let objection = match outcome {
            Ok(None) => {
                harmless.insert(entry.snapshot);
                continue;
            }
            Ok(Some(objection)) => objection,
            Err(error) if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::NotFound) => {
                format!("may have replaced or deleted the rows that would come back, and cannot be checked ({error})")
            }
            Err(error) => return Err(error),
        };
        return Err(refusal(undone, entry, &objection));
    }
    Ok(())
}

/// The error of an undo that a `later` snapshot stands in the way of.
pub(super) fn refusal(undone: SnapshotId, later: &HistoryEntry, objection: &str) -> Error {
    let can_be_undone = later.record.as_ref().is_some_and(|record| record.operation != Operation::Undo);
    let later = later.snapshot;
    let remedy = if can_be_undone { format!("Undo snapshot {later} first, or use") } else { "Use".to_owned() };
    let message = format!(
        "snapshot {undone} was not undone, because the later snapshot {later} {objection}. {remedy} `Change::force` to \
         undo it regardless"
    );
    Error::new(ErrorKind::Guard, message)
}

/// `earlier` runs from the snapshot that is being undone to the one before `entry`.
async fn judge_foreign_commit(
    history: &History<'_>,
    earlier: &[HistoryEntry],
    entry: &HistoryEntry,
) -> Result<Option<String>> {
    let removes_rows = match entry.removes_rows {
        Some(removes_rows) => removes_rows,
        None => lost_rows(history, earlier, entry.snapshot).await?,
    };
    let objection = "is another engine's delete or update, whose condition is not recorded and may cover the rows that \
                     would come back";
    Ok(removes_rows.then(|| objection.to_owned()))
}

/// Whether the table has fewer rows at a snapshot than it had before.
///
/// DuckDB can date a delete as early as the commits that overtook it. So the earlier count is taken before any of
/// lakecull's own commits that lead up to the snapshot, and carried forward by their records.
async fn lost_rows(history: &History<'_>, earlier: &[HistoryEntry], snapshot: SnapshotId) -> Result<bool> {
    let start = earlier.iter().rposition(|entry| entry.record.is_none()).unwrap_or(0);
    let count = async |snapshot| history.engine.reader(&history.state(snapshot).await?).count().await;
    let mut expected = i128::from(count(earlier[start].snapshot).await?);
    for record in earlier[start + 1..].iter().filter_map(|entry| entry.record.as_ref()) {
        expected += i128::from(record.rows_inserted) - i128::from(record.rows_deleted);
    }
    Ok(i128::from(count(snapshot).await?) != expected)
}

/// The undo of an older change removed the rows that this had inserted, except those that were out of the table.
async fn judge_undo_of_older_change(
    history: &History<'_>,
    older: SnapshotId,
    undone: SnapshotId,
    restored: &RowSet,
) -> Result<Option<String>> {
    let Some((first, since)) = history.starting_at(older).split_first() else {
        return Ok(Some(format!(
            "undid snapshot {older}, which has expired and may have added the rows that would come back"
        )));
    };
    if !first.adds_rows {
        return Ok(None);
    }
    let commit = history.commit(older, &history.footprint(older).await?).await?;
    let between = since.iter().position(|entry| entry.snapshot == undone).map_or(since, |end| &since[..end]);
    let mut trace = trace::follow(history, &commit.inserted, between).await?;
    let added_them = !trace::take(&mut trace.live, restored).is_empty() || !trace.replaced_by.is_empty();
    Ok(added_them.then(|| format!("undid snapshot {older}, which had added rows that would come back")))
}

async fn judge_own_commit(
    history: &History<'_>,
    snapshot: SnapshotId,
    record: &CommitRecord,
    restored: &RowSet,
) -> Result<Option<String>> {
    if record.operation == Operation::Append || record.operation.keeps_rows() {
        return Ok(None);
    }
    let condition = PastCondition::load(history, snapshot, record).await?;
    let schema = &condition.table.schema;
    // Keys have to be read back from data, so the rest of the condition is tried first.
    if !any_row_matches(history, restored, schema, &condition.filter).await?
        || !any_row_matches(history, restored, schema, &condition.with_keys(history).await?).await?
    {
        return Ok(None);
    }
    let verb = match record.operation {
        Operation::Delete | Operation::Dedupe => "deleted",
        Operation::Update | Operation::Merge => "changed",
        _ => "replaced",
    };
    let text = record.condition.as_deref().unwrap_or("none recorded");
    Ok(Some(format!("might have {verb} rows that would come back (its condition: {text})")))
}

pub(super) async fn any_row_matches(
    history: &History<'_>,
    rows: &RowSet,
    schema: &Schema,
    predicate: &BoundPredicate,
) -> Result<bool> {
    if predicate.columns().is_empty() {
        return Ok(!predicate.is_never() && !rows.is_empty());
    }
    let schema = columns_holding(schema, predicate.columns())?;
    let mut batches = rows.read(history.engine, &schema, history.zone);
    while let Some(batch) = batches.try_next().await? {
        if predicate.evaluate(&Columns::from_batch(&schema, &batch, predicate.columns())?)?.count_set_bits() > 0 {
            return Ok(true);
        }
    }
    Ok(false)
}
