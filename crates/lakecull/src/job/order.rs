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

/// One step's tasks, with each that reads a table before the one that changes it.
pub(super) fn readers_first<'a>(mut tasks: Vec<Task<'a>>, mistakes: &mut Mistakes) -> Vec<Task<'a>> {
    let has_subquery = |task: &Task<'_>| task.condition().is_some_and(|filter| !filter.subqueries().is_empty());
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
    let mut removals = Vec::<(usize, &TableName)>::new();
    for task in tasks.iter().filter(|task| task.changes_rows()) {
        let Some(table) = &task.table else { continue };
        let step = task.number;
        for expiry in &expiries {
            if is_keyed(task) && (expiry.table.is_none() || expiry.table == task.table) {
                let why = format!(
                    "this would expire the snapshot that holds the `idempotency_key` of step {step}, so a second run \
                     would repeat that step; give an `older_than` of 1d or more"
                );
                mistakes.add(expiry.line, why);
            }
        }
        if matches!(task.work.action, Action::Erase(_))
            && let Some((earlier, source)) = removals.iter().find(|(at, source)| *at < step && task.reads(source))
        {
            let why = format!(
                "{table}: the subquery reads {source} after step {earlier} has removed rows from it, so the erasure \
                 would miss rows; put this step first"
            );
            mistakes.add(task.line, why);
        }
        if matches!(task.work.action, Action::Erase(_) | Action::Delete(_)) {
            removals.push((step, table));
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
}

fn is_keyed(task: &Task<'_>) -> bool {
    task.work.options.idempotency_key.is_some()
}

/// None if running `earlier` again leaves what `later` did.
fn remedy_for_second_run(earlier: &Task<'_>, later: &Task<'_>) -> Option<&'static str> {
    let action = &earlier.work.action;
    // A change that matches no row commits no key, so it runs again.
    let is_once = matches!(action, Action::Append(_) | Action::Overwrite(..) | Action::Merge { delete_when: None, .. });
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
