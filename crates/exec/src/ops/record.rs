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

/// The length of the digest of a request that holds no secret.
const DIGEST_DIGITS: usize = 32;
/// The length for a request with keys or masked literals. Whoever reads the history can test guesses against the digest,
/// so it is short enough for one wrong value in 65,536 to fit as well. A reused key goes unnoticed equally often.
const SHORT_DIGEST_DIGITS: usize = 4;

/// The record of one try at a commit.
pub(super) fn new(context: &ChangeContext, plan: &Plan, report: &Report) -> CommitRecord {
    let tag = Uuid::new_v4();
    let has_condition =
        matches!(context.operation, Operation::Delete | Operation::Overwrite | Operation::Update | Operation::Merge);
    let digits = if hides_values(context, plan) { SHORT_DIGEST_DIGITS } else { DIGEST_DIGITS };
    CommitRecord {
        tag,
        operation: context.operation,
        author: context.options.author.clone(),
        message: context.options.message.clone(),
        condition: plan.condition.clone().map(shortened),
        clock: has_condition.then_some(context.clock),
        request: context.request.map(|request| request_digest(tag, &request)[..digits].to_owned()),
        once: context.once.clone(),
        rows_deleted: report.rows_deleted.saturating_add(report.rows_updated),
        rows_inserted: report.rows_inserted.saturating_add(report.rows_updated),
        rows_updated: report.rows_updated,
    }
}

/// Whether the request may hold values that neither the recorded condition nor the snapshot's own rows show.
fn hides_values(context: &ChangeContext, plan: &Plan) -> bool {
    match (context.operation, context.wording.as_deref()) {
        (Operation::Undo, _) | (Operation::Overwrite, Some("keys" | "partitions")) => false,
        // A plain append's request is its rows. A SQL statement always plans a removal, and its text is not recorded.
        (Operation::Append, _) => plan.removal.is_some(),
        (_, wording) => wording.is_none() || wording != plan.condition.as_deref(),
    }
}

/// The commit with this tag records the start of this. The tag is a salt, so equal requests do not look alike.
pub(super) fn request_digest(tag: Uuid, request: &Fingerprint) -> String {
    let digest = Sha256::new().chain_update(tag.as_bytes()).chain_update(request).finalize();
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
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
    operation != Operation::Undo && !operation.keeps_rows() && table.keeps_history && confirm_writable(table).is_ok()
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
