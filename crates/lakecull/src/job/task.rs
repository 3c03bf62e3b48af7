//! One step's work on one table.

use chrono::{DateTime, Utc};
use lakecull_core::predicate::{Assignment, Clock, Predicate};
use lakecull_core::{Error, Result, TableName};
use lakecull_exec::ops::{Engine, Replace};

use super::Controls;
use super::action::{Action, Rows, Work};
use super::file::Step;
use super::report::StepOutcome;
use crate::{Change, Cleanup, Dedupe, Expire, Lake, Merge, Table};

pub(super) struct Task<'a> {
    /// The step's place in the file, from 1.
    pub(super) number: usize,
    pub(super) step: &'a Step,
    pub(super) line: usize,
    pub(super) table: Option<TableName>,
    pub(super) work: &'a Work,
}

/// What all tasks of one pass over a job share.
#[derive(Clone, Copy)]
pub(super) struct Pass<'a> {
    pub(super) lake: &'a Lake,
    pub(super) controls: &'a Controls,
    pub(super) now: DateTime<Utc>,
    pub(super) dry_run: bool,
}

impl Task<'_> {
    pub(super) fn changes_rows(&self) -> bool {
        !matches!(
            self.work.action,
            Action::Compact(_) | Action::Repair | Action::Expire { .. } | Action::Cleanup { .. }
        )
    }

    /// Whether a subquery of its condition may read this table.
    pub(super) fn reads(&self, table: &TableName) -> bool {
        let may_be = |name: TableName| {
            let is_same = |left: &str, right: &str| left.eq_ignore_ascii_case(right);
            is_same(name.name(), table.name())
                && (name.namespace().is_empty() || is_same(&name.namespace().join("."), &table.namespace().join(".")))
        };
        self.condition().into_iter().flat_map(Predicate::subqueries).any(|query| may_be(query.table()))
    }

    pub(super) fn condition(&self) -> Option<&Predicate> {
        match &self.work.action {
            Action::Delete(rows) | Action::Erase(rows) | Action::Update(_, rows) => match rows {
                Rows::Where(predicate) => Some(predicate),
                Rows::Keys(keys) => keys.filter.as_ref(),
            },
            Action::Dedupe { filter, .. } | Action::Merge { delete_when: filter, .. } => filter.as_ref(),
            Action::Overwrite(_, Replace::Where(predicate)) => Some(predicate),
            _ => None,
        }
    }

    /// Finds what would make the task fail, and changes nothing. Gives the outcome of a dry run if that took one.
    pub(super) async fn check(&self, pass: Pass<'_>) -> Result<Option<StepOutcome>> {
        let pass = Pass { dry_run: true, ..pass };
        match &self.work.action {
            // Whether these are valid depends on the table's rows or on its history.
            Action::Erase(_)
            | Action::Merge { .. }
            | Action::Overwrite(..)
            | Action::Append(_)
            | Action::Expire { .. } => return self.perform(pass).await.map(Some),
            Action::Cleanup { .. } => {
                if let Some(table) = &self.table {
                    pass.lake.engine.describe(table).await?;
                }
            }
            action => {
                let empty = Lake { engine: pass.lake.engine.without_rows(), ..pass.lake.clone() };
                let outcome = self.perform(Pass { lake: &empty, ..pass }).await?;
                if outcome.is_replayed() {
                    return Ok(Some(outcome));
                }
                if let (Action::Update(set, _), Some(table)) = (action, &self.table)
                    && self.work.options.idempotency_key.is_none()
                {
                    let clock = Clock { now: pass.now, zone: self.work.options.zone };
                    confirm_repeatable(&pass.lake.engine, table, set, clock).await?;
                }
            }
        }
        Ok(None)
    }

    pub(super) async fn perform(&self, pass: Pass<'_>) -> Result<StepOutcome> {
        let table = self.table.clone().map(|name| pass.lake.table(name)).transpose()?;
        let action = &self.work.action;
        match (action, &table) {
            (Action::Expire { older_than }, _) => {
                let expire = table.map_or_else(|| pass.lake.expire(), |table| table.expire()).dry_run(pass.dry_run);
                older_than.iter().copied().fold(expire, Expire::older_than).await.map(StepOutcome::Expired)
            }
            (Action::Cleanup { older_than, orphans, all_orphans }, _) => {
                let mut cleanup = table.map_or_else(|| pass.lake.cleanup(), |table| table.cleanup());
                cleanup = if *all_orphans { cleanup.all_orphans() } else { cleanup.orphans(*orphans) };
                cleanup = older_than.iter().copied().fold(cleanup, Cleanup::older_than);
                if let Some(callback) = pass.controls.progress.clone() {
                    cleanup = cleanup.on_progress(move |progress| callback.0(progress));
                }
                cleanup.dry_run(pass.dry_run).cancel_with(&pass.controls.cancel).await.map(StepOutcome::Cleaned)
            }
            (_, None) => Err(Error::invalid("the step names no table")),
            (Action::Erase(rows), Some(table)) => {
                let erase = match rows {
                    Rows::Where(predicate) => table.erase(predicate),
                    Rows::Keys(keys) => table.erase_keys(keys.keys()),
                };
                self.configured(erase, pass).await.map(StepOutcome::Erased)
            }
            (Action::Compact(filter), Some(table)) => {
                let compact = filter.as_ref().map_or_else(|| table.compact(), |filter| table.compact_where(filter));
                self.configured(compact, pass).await.map(StepOutcome::Compacted)
            }
            (Action::Repair, Some(table)) => self.configured(table.repair(), pass).await.map(StepOutcome::Repaired),
            (_, Some(table)) => {
                let change = change(action, table).ok_or_else(|| Error::invalid("the step changes no rows"))?;
                self.configured(change, pass).await.map(StepOutcome::Changed)
            }
        }
    }

    fn configured<T: 'static>(&self, mut change: Change<T>, pass: Pass<'_>) -> Change<T> {
        let controls = pass.controls;
        change.options = self.work.options.clone();
        let options = &mut change.options;
        (options.now, options.progress) = (Some(pass.now), controls.progress.clone());
        options.author = options.author.take().or_else(|| controls.default_author.clone());
        if let Some(limit) = controls.row_limit.filter(|_| self.changes_rows()) {
            (options.max_rows, options.max_percent) = (None, None);
            limit.set(options);
        }
        change = controls.retries.into_iter().fold(change, Change::retries);
        change = controls.author.iter().fold(change, Change::author);
        change = controls.message.iter().fold(change, Change::message);
        change = self.work.cluster.as_deref().into_iter().fold(change, Change::cluster);
        change.dry_run(pass.dry_run).cancel_with(&controls.cancel)
    }
}

/// The change of an action whose outcome is a plain report.
fn change(action: &Action, table: &Table) -> Option<Change> {
    Some(match action {
        Action::Delete(Rows::Where(predicate)) => table.delete(predicate),
        Action::Delete(Rows::Keys(keys)) => table.delete_keys(keys.keys()),
        Action::Update(set, Rows::Where(predicate)) => table.update(set, predicate),
        Action::Update(set, Rows::Keys(keys)) => table.update_keys(set, keys.keys()),
        Action::Merge { files, on, order_by, delete_when } => {
            let merge = order_by.iter().fold(Merge::on(on), Merge::order_by);
            table.merge(files.input(), delete_when.iter().fold(merge, Merge::delete_when))
        }
        Action::Dedupe { on, order_by, filter } => {
            let dedupe = order_by.iter().fold(Dedupe::on(on), Dedupe::order_by);
            table.dedupe(filter.iter().fold(dedupe, Dedupe::filter))
        }
        Action::Overwrite(files, replace) => table.overwrite(files.input(), replace.clone()),
        Action::Append(files) => table.append(files.input()),
        _ => return None,
    })
}

/// An update such as `n = n + 1` would do more each time that the job is run.
async fn confirm_repeatable(engine: &Engine, table: &TableName, set: &[Assignment], clock: Clock) -> Result<()> {
    let schema = &engine.describe(table).await?.schema;
    let bound = set.iter().map(|one| one.bind(table, schema, clock)).collect::<Result<Vec<_>>>()?;
    let read: Vec<_> = bound.iter().flat_map(|one| one.value.columns()).copied().collect();
    let read = schema.columns_holding(&read)?;
    match set.iter().zip(&bound).find(|(_, one)| read.contains(&one.field)) {
        None => Ok(()),
        Some((one, _)) => Err(Error::invalid(format!(
            "`set` both reads and writes \"{}\", so a second run could change the rows again; give an `idempotency_key` \
             that names this run",
            one.column()
        ))),
    }
}
