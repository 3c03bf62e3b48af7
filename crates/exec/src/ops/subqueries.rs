//! Runs the subqueries of a condition, before the condition is bound.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::TryStreamExt;
use lakecull_core::predicate::{Answers, Clock, Columns, Predicate, Subquery};
use lakecull_core::{Error, ErrorKind, Result, Schema, Selection, SnapshotId, TableName, TableState};

use super::engine::{Engine, every_row, no_rows};
use crate::workers::compute;

/// The subqueries in the conditions of one change. Cloning shares them.
///
/// One on another table runs once, so that every attempt means the same rows. One on the changed table makes the
/// change depend on all of that table, and runs again after a conflict.
#[derive(Clone, Default)]
pub(super) struct Subqueries(Arc<Mutex<State>>);

#[derive(Clone, Default)]
struct State {
    /// Each after those that it depends on.
    wanted: Vec<Subquery>,
    answers: Arc<Answers>,
    /// Every file of the changed table, as of just before a subquery read it.
    whole_table: Option<Arc<TableState>>,
}

/// The table whose condition holds the subqueries.
#[derive(Clone, Copy)]
pub(super) struct Outer<'a> {
    pub(super) table: &'a TableName,
    /// The snapshot at which it is read; the newest if none.
    pub(super) snapshot: Option<SnapshotId>,
    pub(super) clock: Clock,
}

impl Engine {
    /// The predicate with its subqueries run, ready to be bound. One on the same table reads this snapshot.
    pub async fn answer(
        &self,
        table: &TableName,
        snapshot: Option<SnapshotId>,
        predicate: Predicate,
        clock: Clock,
    ) -> Result<Predicate> {
        let subqueries = Subqueries::default();
        subqueries.want(&predicate);
        subqueries.run(self, Outer { table, snapshot, clock }, false).await?;
        Ok(subqueries.answered(predicate))
    }
}

impl Subqueries {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Has the next [`run`](Self::run) answer this predicate's subqueries.
    pub(super) fn want(&self, predicate: &Predicate) {
        let mut state = self.state();
        let unanswered: Vec<_> = predicate.subqueries().into_iter().filter(|query| !state.answers.has(query)).collect();
        state.wanted.extend(unanswered);
    }

    pub(super) fn answered(&self, predicate: Predicate) -> Predicate {
        predicate.with_answers(Arc::clone(&self.state().answers))
    }

    /// The state that a commit must find unchanged, if a subquery has read the changed table.
    pub(super) fn whole_table(&self) -> Option<Arc<TableState>> {
        self.state().whole_table.clone()
    }

    /// Forgets the answers if they came from the changed table.
    pub(super) fn forget_stale(&self) {
        let mut state = self.state();
        if state.whole_table.take().is_some() {
            state.answers = Arc::default();
        }
    }

    /// Answers those that have no answer yet.
    pub(super) async fn run(&self, engine: &Engine, outer: Outer<'_>, is_change: bool) -> Result<()> {
        let State { wanted, mut answers, mut whole_table } = self.state().clone();
        if wanted.iter().all(|query| answers.has(query)) {
            return Ok(());
        }
        let table = engine.load(outer.table, outer.snapshot, &no_rows).await?;
        for query in &wanted {
            if answers.has(query) {
                continue;
            }
            let mut own = describe(engine, &query.table(), &table).await?;
            let is_same = own.id == table.id;
            if is_same {
                own = Arc::clone(&table);
            }
            if is_same && is_change && whole_table.is_none() {
                whole_table = Some(engine.load(outer.table, None, &every_row).await?);
            }
            let around = match query.outer_table() {
                Some(name) => describe(engine, &name, &table).await?,
                None => Arc::clone(&table),
            };
            let snapshot = outer.snapshot.filter(|_| is_same);
            let read = read(engine, query, &mut answers, [&around, &own], Outer { snapshot, ..outer });
            read.await.map_err(|error| error.context(format!("the subquery on {}", own.name)))?;
        }
        let mut state = self.state();
        (state.answers, state.whole_table) = (answers, whole_table);
        Ok(())
    }
}

/// A name without a schema is looked for beside the outer table first.
async fn describe(engine: &Engine, name: &TableName, outer: &TableState) -> Result<Arc<TableState>> {
    if !name.namespace().is_empty() {
        return engine.describe(name).await;
    }
    let beside = TableName::new(outer.name.namespace(), name.name());
    match (engine.describe(&beside).await, engine.describe(name).await) {
        (Ok(one), Ok(other)) if one.id != other.id => Err(Error::invalid(format!(
            "the subquery's table could be {} or {}; give its schema too",
            one.name, other.name
        ))),
        (Err(error), found) if error.kind() == ErrorKind::NotFound => found.map_err(|_| error),
        (found, _) => found,
    }
}

async fn read(
    engine: &Engine,
    query: &Subquery,
    answers: &mut Arc<Answers>,
    [around, own]: [&TableState; 2],
    at: Outer<'_>,
) -> Result<()> {
    let mut run = query.start(answers, (&around.name, &around.schema), (&own.name, &own.schema), at.clock)?;
    let (fields, predicate) = (Arc::new(run.fields()), run.filter().clone());
    let select = |schema: &Schema| {
        if *schema != *own.schema {
            return Err(Error::unavailable("its columns changed while it was read; run this again"));
        }
        Ok(Selection { predicate: predicate.clone(), output: schema.columns_holding(&fields)?, zone: at.clock.zone })
    };
    let mut batches = engine.reader(&engine.load(&own.name, at.snapshot, &select).await?).scan();
    while let Some(batch) = batches.try_next().await? {
        let (schema, fields) = (Arc::clone(&own.schema), Arc::clone(&fields));
        run = compute(move || run.push(&Columns::from_batch(&schema, &batch, &fields)?).map(|()| run)).await?;
    }
    let mut all = Arc::unwrap_or_clone(std::mem::take(answers));
    *answers = Arc::new(compute(move || run.finish(&mut all).map(|()| all)).await?);
    Ok(())
}
