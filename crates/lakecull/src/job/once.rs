//! Steps with an idempotency key. The key lives in a snapshot, so its absence proves nothing once snapshots have expired.

use chrono::{DateTime, SecondsFormat, Utc};
use lakecull_core::predicate::BoundPredicate;
use lakecull_core::{Error, ErrorKind, HistoryEntry, OnceKey, Result, Schema, Selection, TableState};
use lakecull_exec::ops::Engine;

use super::action::Action;
use super::report::StepOutcome;
use super::task::{Pass, Task};

/// Fails if the task may have been done by a snapshot that has expired.
pub(super) async fn confirm_known(task: &Task<'_>, pass: Pass<'_>) -> Result<()> {
    let (Some(name), Some(key)) = (&task.table, &task.work.options.idempotency_key) else { return Ok(()) };
    let engine = &pass.lake.engine;
    let table = engine.describe(name).await?;
    // The key comes first: history that is there afterwards was there during the search.
    if holder(engine, &table, key).await?.is_some() {
        return Ok(());
    }
    let history = engine.catalog().history(&table.name).await?;
    if let Some(since) = task.work.key_since
        && reaches(engine, &table, &history, since).await?
    {
        return Ok(());
    }
    if is_whole(engine, &table, &history).await? {
        return Ok(());
    }
    let oldest = history
        .first()
        .and_then(|oldest| oldest.time)
        .map(|time| format!(" (the table's history starts at {})", time.to_rfc3339_opts(SecondsFormat::AutoSi, true)));
    let (older, remedy) = match task.work.key_since {
        None => ("older ones", "give `key_since`, a time before which no run used this key, such as the day it names"),
        Some(_) => ("some from `key_since` on", "make `key_since` the time of this run"),
    };
    Err(Error::invalid(format!(
        "this step may have run already: no snapshot has its `idempotency_key`, but {older} may have expired{}. If it \
         has run, take it out; if not, {remedy}",
        oldest.unwrap_or_default()
    )))
}

/// Fails if the task is an expiry that would take a key of this job, which then could not be run again.
///
/// Only a dry run can tell, since the age may come from the lake's, a table's or a branch's settings.
pub(super) async fn confirm_keys_stay(task: &Task<'_>, tasks: &[Task<'_>], pass: Pass<'_>) -> Result<()> {
    if !matches!(task.work.action, Action::Expire { .. }) {
        return Ok(());
    }
    let (engine, mut held) = (&pass.lake.engine, Vec::new());
    for keyed in tasks {
        if let (Some(name), Some(key)) = (&keyed.table, &keyed.work.options.idempotency_key)
            && (task.table.is_none() || task.table == keyed.table)
        {
            let table = engine.describe(name).await?;
            if let Some(entry) = holder(engine, &table, key).await? {
                held.push((entry.snapshot, keyed.number));
            }
        }
    }
    if held.is_empty() {
        return Ok(());
    }
    let StepOutcome::Expired(plan) = task.perform(Pass { dry_run: true, ..pass }).await? else { return Ok(()) };
    let Some((snapshot, step)) = held.into_iter().find(|(snapshot, _)| plan.snapshots.contains(snapshot)) else {
        return Ok(());
    };
    let why = format!(
        "this would expire snapshot {snapshot}, which holds the `idempotency_key` of step {step}, so no snapshot was \
         expired; give a longer `older_than`, or take out step {step}, which is done"
    );
    Err(Error::new(ErrorKind::Guard, why))
}

async fn holder(engine: &Engine, table: &TableState, key: &str) -> Result<Option<HistoryEntry>> {
    let keys = [OnceKey::Caller(key.to_owned())];
    engine.catalog().find_commit(table, &keys).await
}

/// Whether every snapshot from this time on remains.
async fn reaches(engine: &Engine, table: &TableState, history: &[HistoryEntry], time: DateTime<Utc>) -> Result<bool> {
    if history.first().and_then(|oldest| oldest.time).is_some_and(|oldest| oldest <= time) {
        return Ok(true);
    }
    // Where the lake numbers its snapshots, they expire in that order, so another table's can vouch for this one.
    if table.next_snapshot.is_none() {
        return Ok(false);
    }
    match engine.catalog().snapshot_at(&table.name, time).await {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        found => found.map(|_| true),
    }
}

/// Whether the history provably starts with the table's first snapshot.
async fn is_whole(engine: &Engine, table: &TableState, history: &[HistoryEntry]) -> Result<bool> {
    let Some(oldest) = history.first() else { return Ok(table.snapshot.is_none()) };
    // A DuckLake's table is created by a snapshot.
    if oldest.summary.starts_with("created") {
        return Ok(true);
    }
    // On Iceberg a missing parent proves nothing, since pyiceberg's expiry clears it. But an append gives its files its
    // own sequence number, and only the first snapshot has the number 1.
    if !oldest.summary.starts_with("append: ") {
        return Ok(false);
    }
    let first = engine.load(&table.name, Some(oldest.snapshot), &every_file).await?;
    Ok(!first.files.is_empty() && first.files.iter().all(|file| file.version == Some(1)))
}

fn every_file(_: &Schema) -> Result<Selection> {
    Ok(Selection { predicate: BoundPredicate::always(), ..Selection::nothing() })
}
