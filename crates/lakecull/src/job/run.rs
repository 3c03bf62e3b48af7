//! Checks every task of a job, and then performs each.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use chrono::Utc;
use lakecull_core::{Error, ErrorKind, Result, TableName, nearest};

use super::action::Action;
use super::file::Step;
use super::report::{JobReport, StepOutcome, StepResult};
use super::settings::Mistakes;
use super::tables::{Finder, Selector};
use super::task::{Pass, Task};
use super::{Job, once, order};
use crate::Lake;

/// The outcome of a dry run that a check has made, and how long it took.
type Preview = (StepOutcome, Duration);

pub(super) async fn run(lake: &Lake, job: &Job) -> Result<JobReport> {
    let Job { file, controls, .. } = job;
    let pass = Pass { lake, controls, now: Utc::now(), dry_run: controls.dry_run };
    let (mut finder, mut mistakes, mut tasks) = (Finder::new(lake), Mistakes::default(), Vec::new());
    for (number, step) in (1..).zip(&file.steps) {
        tasks.extend(controls.cancel.unless_cancelled(tasks_of(number, step, &mut finder, &mut mistakes)).await?);
    }
    order::check(&tasks, &mut mistakes);
    let previews = controls.cancel.unless_cancelled(async { Ok(check(&tasks, pass, &mut mistakes).await) }).await?;
    mistakes.finish(&file.name)?;
    if job.erases() && !pass.dry_run {
        confirm(&previews, pass).await?;
    }

    let (mut results, mut unfinished) = (Vec::new(), Vec::new());
    for (task, preview) in tasks.iter().zip(previews) {
        let started = Instant::now();
        let (outcome, elapsed) = match (reason_to_skip(task, &unfinished, pass), preview) {
            (Some(reason), _) => (StepOutcome::Skipped(reason), Duration::ZERO),
            (None, preview) => match outcome_of(task, &tasks, preview, pass).await {
                Ok(done) => done,
                Err(error) => (StepOutcome::Failed(error), started.elapsed()),
            },
        };
        if task.changes_rows() && matches!(outcome, StepOutcome::Failed(_) | StepOutcome::Skipped(_)) {
            unfinished.push(task);
        }
        let Task { number, step, line, table, .. } = task;
        let (name, table) = (step.name.clone(), table.clone());
        results.push(StepResult { step: *number, name, line: *line, command: step.command, table, outcome, elapsed });
    }
    let branch = file.lake.branch.clone();
    Ok(JobReport { lake: lake.address.clone(), branch, now: pass.now, dry_run: pass.dry_run, results })
}

async fn outcome_of(task: &Task<'_>, tasks: &[Task<'_>], preview: Option<Preview>, pass: Pass<'_>) -> Result<Preview> {
    let started = Instant::now();
    once::confirm_keys_stay(task, tasks, pass).await?;
    // A key that the check found is not looked for again, since it may have expired meanwhile.
    let is_final = |outcome: &StepOutcome| outcome.is_replayed() || matches!(outcome, StepOutcome::Failed(_));
    match preview {
        Some(preview) if pass.dry_run || is_final(&preview.0) => Ok(preview),
        _ => Ok((task.perform(pass).await?, started.elapsed())),
    }
}

/// One task for each table. A table's own entry wins over a pattern that matches it too.
async fn tasks_of<'a>(
    number: usize,
    step: &'a Step,
    finder: &mut Finder<'_>,
    mistakes: &mut Mistakes,
) -> Result<Vec<Task<'a>>> {
    let (mut tasks, mut chosen_by) = (Vec::<Task<'_>>::new(), HashMap::<TableName, (usize, &Selector)>::new());
    let mut overlaps = Vec::new();
    for (selector, work) in &step.entries {
        let Some(selector) = selector else {
            return Ok(vec![Task { number, step, line: step.line, table: None, work }]);
        };
        for table in find(finder, selector, mistakes).await? {
            let task = Task { number, step, line: selector.line, table: Some(table.clone()), work };
            match chosen_by.get(&table).copied() {
                None => {
                    chosen_by.insert(table, (tasks.len(), selector));
                    tasks.push(task);
                }
                Some((index, earlier)) if earlier.is_pattern() && !selector.is_pattern() => {
                    chosen_by.insert(table, (index, selector));
                    tasks[index] = task;
                }
                Some((_, earlier)) if earlier.is_pattern() == selector.is_pattern() && step.has_keys_by_table => {
                    overlaps.push((table, earlier, selector));
                }
                Some(_) => {}
            }
        }
    }
    let mut spared = HashSet::new();
    for selector in &step.except {
        let found = find(finder, selector, mistakes).await?;
        // A mistyped exception would leave the table that it was meant to spare.
        if !found.is_empty() && !found.iter().any(|table| chosen_by.contains_key(table)) {
            let near = nearest(&selector.text, tasks.iter().filter_map(|task| Some(task.table.as_ref()?.name())));
            let hint = near.map(|near| format!("; did you mean {near}?")).unwrap_or_default();
            mistakes.add(selector.line, format!("`except`: {} is none of this step's tables{hint}", selector.text));
        }
        spared.extend(found);
    }
    for (table, earlier, later) in overlaps {
        let is_settled = earlier.is_pattern() && chosen_by.get(&table).is_some_and(|(_, last)| !last.is_pattern());
        if !is_settled && !spared.contains(&table) {
            let (first, second) = (&earlier.text, &later.text);
            mistakes.add(later.line, format!("both {first} and {second} mean {table}; give it one entry, by its name"));
        }
    }
    tasks.retain(|task| task.table.as_ref().is_none_or(|table| !spared.contains(table)));
    if tasks.is_empty() && !chosen_by.is_empty() {
        mistakes.add(step.line, "`except` leaves this step no table");
    }
    Ok(order::readers_first(tasks, mistakes))
}

async fn find(finder: &mut Finder<'_>, selector: &Selector, mistakes: &mut Mistakes) -> Result<Vec<TableName>> {
    match finder.find(selector).await {
        Err(error) if error.kind() == ErrorKind::InvalidInput => {
            mistakes.add(selector.line, error);
            Ok(Vec::new())
        }
        found => found,
    }
}

/// Only a request that is wrong stops the job. A guard, damage or an outage is left to fail its own table, in its turn.
async fn check(tasks: &[Task<'_>], pass: Pass<'_>, mistakes: &mut Mistakes) -> Vec<Option<Preview>> {
    let (mut previews, mut keys) = (Vec::new(), HashSet::new());
    for task in tasks {
        let table = task.table.as_ref().map(|table| format!("{table}: ")).unwrap_or_default();
        if task.work.options.idempotency_key.as_ref().is_some_and(|key| !keys.insert((&task.table, key))) {
            mistakes
                .add(task.line, format!("{table}an earlier step has the same `idempotency_key`; give each its own"));
        }
        let started = Instant::now();
        // Rows that could not be counted, and so not confirmed, must not be erased.
        let mut needs_check = matches!(task.work.action, Action::Erase(_));
        let mut checked = task.check(pass).await;
        let is_settled = match &checked {
            Ok(outcome) => outcome.as_ref().is_some_and(StepOutcome::is_replayed),
            Err(error) => is_mistake(error),
        };
        if !is_settled && let Err(error) = once::confirm_known(task, pass).await {
            (checked, needs_check) = (Err(error), true);
        }
        let outcome = checked.unwrap_or_else(|error| {
            if is_mistake(&error) {
                mistakes.add(task.line, format!("{table}{error}"));
            }
            needs_check.then_some(StepOutcome::Failed(error))
        });
        previews.push(outcome.map(|outcome| (outcome, started.elapsed())));
    }
    previews
}

fn is_mistake(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::NotFound | ErrorKind::Unsupported)
}

async fn confirm(previews: &[Option<Preview>], pass: Pass<'_>) -> Result<()> {
    let Some(ask) = &pass.controls.confirm else { return Ok(()) };
    let counts = previews.iter().filter_map(|preview| match preview {
        Some((StepOutcome::Erased(counts), _)) => Some(counts.clone()),
        _ => None,
    });
    let answer = ask(counts.collect());
    match pass.controls.cancel.unless_cancelled(async { Ok(answer.await) }).await? {
        true => Ok(()),
        false => Err(Error::new(ErrorKind::Guard, "the erasure was not confirmed; nothing was changed")),
    }
}

/// A change waits for the next run if going ahead could alter what an unfinished one does then, or depends on it.
fn reason_to_skip(task: &Task<'_>, unfinished: &[&Task<'_>], pass: Pass<'_>) -> Option<String> {
    if pass.controls.cancel.is_cancelled() {
        return Some("the job was stopped".to_owned());
    }
    let table = task.table.as_ref().filter(|_| task.changes_rows())?;
    unfinished.iter().find_map(|earlier| {
        let (step, other) = (earlier.number, earlier.table.as_ref()?);
        if other == table {
            Some(format!("step {step} did not finish on this table"))
        } else if task.reads(other) {
            Some(format!("it reads {other}, on which step {step} did not finish"))
        } else {
            earlier.reads(table).then(|| format!("step {step} did not finish on {other}, and needs these rows"))
        }
    })
}
