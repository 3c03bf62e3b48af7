//! Orders of tasks that would lose rows, or miss some, in this run or the next.

use std::collections::HashMap;
use std::time::Duration;

use lakecull_core::TableName;
use lakecull_exec::ops::Replace;

use super::action::{Action, Rows};
use super::settings::Mistakes;
use super::task::Task;

/// How long a job must leave its own idempotency keys in the history.
const KEY_LIFE: Duration = Duration::from_secs(24 * 60 * 60);
const KEYS_OR_TWO_JOBS: &str = "give the values in a file with `keys`, or put the two in separate jobs";

/// One step's tasks, with each that reads a table before the one that changes it.
pub(super) fn readers_first<'a>(mut tasks: Vec<Task<'a>>, mistakes: &mut Mistakes) -> Vec<Task<'a>> {
    if !tasks.iter().any(has_subquery) {
        return tasks;
    }
    let mut ordered = Vec::new();
    while let Some(next) = tasks.iter().position(|task| !tasks.iter().any(|other| needs(other, task))) {
        ordered.push(tasks.remove(next));
    }
    if let Some(task) = tasks.first() {
        let why = "this step's tables read each other in subqueries, so one would miss the rows that another has \
                   changed; give the values in a file with `keys`";
        mistakes.add(task.step.line, why);
    }
    ordered.extend(tasks);
    ordered
}

fn needs(reader: &Task<'_>, task: &Task<'_>) -> bool {
    reader.table != task.table && task.table.as_ref().is_some_and(|table| reader.reads(table))
}

/// Finds steps that are each right, and wrong together.
pub(super) fn check(tasks: &[Task<'_>], mistakes: &mut Mistakes) {
    let expires_soon =
        |task: &&Task<'_>| matches!(task.work.action, Action::Expire { older_than: Some(age) } if age < KEY_LIFE);
    let expiries: Vec<_> = tasks.iter().filter(expires_soon).collect();
    let mut changes = HashMap::<&TableName, Vec<&Task<'_>>>::new();
    for task in tasks.iter().filter(|task| task.changes_rows()) {
        let Some(table) = &task.table else { continue };
        let step = task.number;
        for expiry in &expiries {
            if is_keyed(task) && (expiry.table.is_none() || expiry.table == task.table) {
                let why = format!(
                    "this would expire the snapshot that holds the `idempotency_key` of step {step}, so the job could \
                     not be run again; give an `older_than` of 1d or more"
                );
                mistakes.add(expiry.line, why);
            }
        }
        let before = changes.entry(table).or_default();
        for earlier in before.iter() {
            if let Some(remedy) = remedy_for_second_run(earlier, task) {
                let why = format!("{table}: a second run could change the rows that step {step} wrote; {remedy}");
                mistakes.add(earlier.line, why);
            }
        }
        before.push(task);
    }
    for (place, reader) in tasks.iter().enumerate().filter(|(_, task)| has_subquery(task)) {
        let why = changed_before(reader, &tasks[..place]).or_else(|| changed_after(reader, &tasks[place + 1..]));
        if let Some((table, why)) = reader.table.as_ref().zip(why) {
            mistakes.add(reader.line, format!("{table}: {why}"));
        }
    }
}

fn has_subquery(task: &Task<'_>) -> bool {
    task.condition().is_some_and(|filter| !filter.subqueries().is_empty())
}

/// The table that `writer` changes, if a subquery of `reader` reads it.
fn source<'a>(reader: &Task<'_>, writer: &'a Task<'_>) -> Option<&'a TableName> {
    writer.table.as_ref().filter(|table| writer.changes_rows() && reader.reads(table))
}

fn only_removes(task: &Task<'_>) -> bool {
    matches!(task.work.action, Action::Delete(_) | Action::Erase(_) | Action::Dedupe { .. })
}

/// An erasure is counted and confirmed before the first step, and cannot be undone.
fn changed_before(reader: &Task<'_>, earlier: &[Task<'_>]) -> Option<String> {
    if !matches!(reader.work.action, Action::Erase(_)) {
        return None;
    }
    earlier.iter().filter(|writer| writer.number < reader.number).find_map(|writer| {
        let (source, step) = (source(reader, writer)?, writer.number);
        let is_safe_later = !can_widen(reader, writer);
        Some(format!(
            "the subquery reads {source} after step {step} has changed it, so the erasure would take other rows than \
             those that were counted; {}",
            if is_safe_later { "put this step first" } else { KEYS_OR_TWO_JOBS }
        ))
    })
}

/// A second run reads what the later steps of the first have left.
fn changed_after(reader: &Task<'_>, later: &[Task<'_>]) -> Option<String> {
    if commits_always(reader) && is_keyed(reader) {
        return None;
    }
    later.iter().find_map(|writer| {
        let (source, step) = (source(reader, writer)?, writer.number);
        let is_reported = reader.table == writer.table && remedy_for_second_run(reader, writer).is_some();
        (can_widen(reader, writer) && !is_reported).then(|| {
            format!(
                "the subquery reads {source}, which step {step} then changes, so a second run could choose other rows; \
                 {KEYS_OR_TWO_JOBS}"
            )
        })
    })
}

/// Whether `reader` may choose more rows once `writer` has changed a table that its subquery reads.
fn can_widen(reader: &Task<'_>, writer: &Task<'_>) -> bool {
    match &writer.work.action {
        Action::Update(set, _) => set.iter().any(|one| chooses_by(reader, one.column())),
        _ if only_removes(writer) => reader.condition().is_some_and(|filter| filter.may_widen_as_rows_go()),
        _ => true,
    }
}

/// A change that matches no row commits no key, so it runs again.
fn commits_always(task: &Task<'_>) -> bool {
    matches!(task.work.action, Action::Append(_) | Action::Overwrite(..) | Action::Merge { delete_when: None, .. })
}

fn is_keyed(task: &Task<'_>) -> bool {
    task.work.options.idempotency_key.is_some()
}

/// None if running `earlier` again leaves what `later` did.
fn remedy_for_second_run(earlier: &Task<'_>, later: &Task<'_>) -> Option<&'static str> {
    let action = &earlier.work.action;
    let is_once = commits_always(earlier);
    if is_once && is_keyed(earlier) {
        return None;
    }
    let writes = matches!(action, Action::Update(..) | Action::Merge { .. } | Action::Overwrite(..));
    let is_unsafe = match &later.work.action {
        Action::Append(_) | Action::Overwrite(..) | Action::Merge { .. } if is_keyed(later) => true,
        Action::Update(set, _) => {
            (writes && is_keyed(later) && !is_keyed(earlier)) || set.iter().any(|one| chooses_by(earlier, one.column()))
        }
        // A merge may set any column but its key.
        Action::Merge { on, .. } => {
            let is_other = |column: &&str| !on.iter().any(|key| key.eq_ignore_ascii_case(column));
            !matches!(action, Action::Merge { .. })
                && (earlier.condition().is_some_and(|filter| !filter.to_string().eq_ignore_ascii_case("true"))
                    || key_columns(action).iter().any(is_other))
        }
        _ => false,
    };
    is_unsafe.then_some(match (action, &later.work.action) {
        _ if is_once => "give this step an `idempotency_key` too",
        (Action::Update(..), Action::Update(..)) => "make the two one `update`, with CASE and an `idempotency_key`",
        (Action::Delete(_), Action::Append(_) | Action::Merge { .. } | Action::Overwrite(..)) => {
            "replace rows with one `overwrite`, or put this step after that one"
        }
        _ => "put this step after that one, or in a job of its own",
    })
}

/// Whether the column may decide which rows the task changes. A condition with a subquery cannot be bound before it
/// runs, so this looks for the name among its words.
fn chooses_by(task: &Task<'_>, column: &str) -> bool {
    let text = task.condition().map(|filter| filter.to_string().to_lowercase()).unwrap_or_default();
    let name = column.to_lowercase().replace('"', "\"\"");
    let is_letter = |letter: char| letter.is_alphanumeric() || letter == '_';
    let is_word = |at: usize| !text[..at].ends_with(is_letter) && !text[at + name.len()..].starts_with(is_letter);
    text.match_indices(name.as_str()).any(|(at, _)| is_word(at))
        || key_columns(&task.work.action).iter().any(|key| key.eq_ignore_ascii_case(column))
}

fn key_columns(action: &Action) -> Vec<&str> {
    match action {
        Action::Delete(Rows::Keys(keys)) | Action::Erase(Rows::Keys(keys)) | Action::Update(_, Rows::Keys(keys)) => {
            keys.on.iter().map(|key| key.table()).collect()
        }
        Action::Dedupe { on, .. } | Action::Merge { on, .. } | Action::Overwrite(_, Replace::On(on)) => {
            on.iter().map(String::as_str).collect()
        }
        _ => Vec::new(),
    }
}
