//! A change that an earlier commit has made already.

use lakecull_core::{CommitRecord, Error, HistoryEntry, OnceKey, Result, TableState};

use super::context::ChangeContext;
use super::report::Report;

/// The commit that carries one of the change's keys. Called after every load outside a claim.
pub(super) async fn find_earlier(context: &ChangeContext, table: &TableState) -> Result<Option<HistoryEntry>> {
    if context.once.is_empty() {
        return Ok(None);
    }
    context.engine.catalog.find_commit(table, &context.once).await
}

/// The result of the earlier commit, if that made the same change.
pub(super) async fn report(context: &ChangeContext, table: &TableState, earlier: &HistoryEntry) -> Result<Report> {
    let snapshot = earlier.snapshot;
    let mut report =
        Report { snapshot: Some(snapshot), replayed: true, ..Report::new(table.name.clone(), context.operation) };
    if let Some(CommitRecord { operation, rows_deleted, rows_inserted, .. }) = earlier.record {
        (report.rows_deleted, report.rows_inserted) = (rows_deleted, rows_inserted);
        if operation != context.operation {
            return Err(Error::invalid(format!(
                "the idempotency key belongs to the {operation} of snapshot {snapshot}, so this {} was not run; give \
                 it a key of its own",
                context.operation
            )));
        }
    }
    if let Some(undo) = context.engine.catalog.find_commit(table, &[OnceKey::Undo(snapshot)]).await? {
        let undo = undo.snapshot;
        report.warnings.push(format!("snapshot {undo} has undone snapshot {snapshot}; use a new key to do it again"));
    }
    Ok(report)
}
