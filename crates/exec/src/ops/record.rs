//! What a change leaves in the table's history.

use lakecull_core::predicate::Verdict;
use lakecull_core::{CommitRecord, DataFile, DeleteSource, FileFormat, Operation, TableState};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::context::ChangeContext;
use super::plan::Plan;
use super::report::Report;
use crate::source::Fingerprint;
use crate::write::confirm_writable;

/// Enough to catch a reused key, and too little to single out the value in a condition such as `email = '…'`.
const REQUEST_DIGEST_BYTES: usize = 4;

/// The record of one try at a commit.
pub(super) fn new(context: &ChangeContext, plan: &Plan, report: &Report) -> CommitRecord {
    let tag = Uuid::new_v4();
    let has_condition = matches!(context.operation, Operation::Delete | Operation::Overwrite);
    CommitRecord {
        tag,
        operation: context.operation,
        author: context.options.author.clone(),
        message: context.options.message.clone(),
        condition: plan.condition.clone().map(shortened),
        clock: has_condition.then_some(context.clock),
        request: context.request.map(|request| request_digest(tag, &request)),
        once: context.once.clone(),
        rows_deleted: report.rows_deleted,
        rows_inserted: report.rows_inserted,
    }
}

/// A request as the commit with this tag records it. The tag is a salt, so equal requests do not look alike.
pub(super) fn request_digest(tag: Uuid, request: &Fingerprint) -> String {
    let digest = Sha256::new().chain_update(tag.as_bytes()).chain_update(request).finalize();
    digest[..REQUEST_DIGEST_BYTES].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Whether an undo of the staged change would work, if nothing came after it.
pub(super) fn is_undoable(context: &ChangeContext, plan: &Plan) -> bool {
    // A delete can drop a file unread, but its undo has to read it.
    let is_untouched = |file: &DataFile| matches!(plan.base.selection.predicate.verdict(&file.facts), Verdict::Skip);
    allows_undo(&plan.base, context.operation)
        && plan.base.files.iter().all(|file| is_readable(file) || is_untouched(file))
}

/// Whether the catalog and the table's columns allow an undo of this kind of change.
pub(super) fn allows_undo(table: &TableState, operation: Operation) -> bool {
    operation != Operation::Undo && table.keeps_history && confirm_writable(table).is_ok()
}

fn is_readable(file: &DataFile) -> bool {
    file.format == FileFormat::Parquet
        && !file.deletes.iter().any(|delete| matches!(delete.source, DeleteSource::Unreadable { .. }))
}

/// A condition, cut short if it is too long to record.
fn shortened(mut condition: String) -> String {
    if condition.len() > CommitRecord::MAX_CONDITION_BYTES {
        condition.truncate(condition.floor_char_boundary(CommitRecord::MAX_CONDITION_BYTES - '…'.len_utf8()));
        condition.push('…');
    }
    condition
}
