//! What a change leaves in the table's history.

use lakecull_core::{CommitRecord, Operation};
use uuid::Uuid;

use super::context::ChangeContext;
use super::plan::Plan;
use super::report::Report;

/// The record of one try at a commit.
pub(super) fn new(context: &ChangeContext, plan: &Plan, report: &Report) -> CommitRecord {
    CommitRecord {
        tag: Uuid::new_v4(),
        operation: context.operation,
        author: context.options.author.clone(),
        message: context.options.message.clone(),
        condition: plan.condition.clone().map(shortened),
        once: context.once.clone(),
        rows_deleted: report.rows_deleted,
        rows_inserted: report.rows_inserted,
    }
}

/// Whether an undo of the staged change would work, if nothing came after it.
pub(super) fn is_undoable(context: &ChangeContext, plan: &Plan) -> bool {
    matches!(context.operation, Operation::Delete | Operation::Overwrite) && plan.base.keeps_history
}

fn shortened(mut condition: String) -> String {
    if condition.len() > CommitRecord::MAX_CONDITION_BYTES {
        condition.truncate(condition.floor_char_boundary(CommitRecord::MAX_CONDITION_BYTES - '…'.len_utf8()));
        condition.push('…');
    }
    condition
}
