//! A change that an earlier commit has made already, known by its idempotency key or by the snapshot that it undid.

use lakecull_core::{CommitRecord, Error, ErrorKind, HistoryEntry, OnceKey, Result, TableState};

use super::context::ChangeContext;
use super::record::{allows_undo, request_digest};
use super::report::Report;
use super::undo::split_list;

/// The commit that carries one of the change's keys. Called after every load outside a claim.
pub(super) async fn find_earlier(context: &ChangeContext, table: &TableState) -> Result<Option<HistoryEntry>> {
    if context.options.idempotency_key.is_some() && !table.keeps_history {
        return Err(Error::unsupported(format!(
            "the catalog of {} serves only its newest snapshot, so it would forget the key at the next commit; leave \
             out `Change::idempotency_key`",
            table.name
        )));
    }
    if context.once.is_empty() {
        return Ok(None);
    }
    context.engine.catalog.find_commit(table, &context.once).await
}

/// The result of the earlier commit. Fails if that was another request, or has been undone.
pub(super) async fn report(context: &ChangeContext, table: &TableState, earlier: &HistoryEntry) -> Result<Report> {
    let snapshot = earlier.snapshot;
    let record = earlier.record.as_ref().ok_or_else(|| Error::corrupt(format!("snapshot {snapshot} has no record")))?;
    if !is_same_request(context, record) {
        return Err(Error::invalid(format!(
            "the idempotency key belongs to the {} of snapshot {snapshot}, which was another request, so this {} was \
             not run; give it a key of its own",
            record.operation, context.operation
        )));
    }
    let history = context.engine.catalog.history(&table.name).await?;
    if let Some(undo) =
        history.iter().find(|entry| entry.record.as_ref().and_then(CommitRecord::undoes) == Some(snapshot))
    {
        let message = format!(
            "snapshot {snapshot} made this {} under the same idempotency key, but snapshot {} has undone it; use a new \
             key to make it again",
            record.operation, undo.snapshot
        );
        return Err(Error::new(ErrorKind::Guard, message));
    }
    // A later change might stand in the way of an undo.
    let is_newest = history.last().is_some_and(|newest| newest.snapshot == snapshot);
    Ok(Report {
        snapshot: Some(snapshot),
        replayed: true,
        rows_deleted: record.rows_deleted.saturating_sub(record.rows_updated),
        rows_inserted: record.rows_inserted.saturating_sub(record.rows_updated),
        rows_updated: record.rows_updated,
        undoable: is_newest && allows_undo(table, record.operation),
        ..Report::new(table.name.clone(), context.operation)
    })
}

fn is_same_request(context: &ChangeContext, record: &CommitRecord) -> bool {
    if record.operation != context.operation {
        return false;
    }
    if let Some(undone) = record.undoes() {
        return context.once.contains(&OnceKey::Undo(undone));
    }
    if let Some((recorded, request)) = record.request.as_ref().zip(context.request) {
        return request_digest(record.tag, &request).starts_with(recorded);
    }
    // The first release recorded no request, but left the literals in its conditions.
    let Some((recorded, wording)) = record.condition.as_deref().zip(context.wording.as_deref()) else { return true };
    let list =
        ["keys", "partitions"].into_iter().find_map(|noun| Some(format!("{noun}{}", split_list(recorded, noun)?.2)));
    let recorded = list.as_deref().unwrap_or(recorded);
    recorded == wording || recorded.strip_suffix('…').is_some_and(|start| wording.starts_with(start))
}
