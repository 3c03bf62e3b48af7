//! Takes a change back in a new snapshot, which restores copies of the rows that it removed and removes the rows that it
//! inserted. History is never edited.
//!
//! The result is the table as it would be had the change never run. [`guard`] refuses where restoring a row might not
//! give that, and [`doubles`] where later rows have taken its place. [`trace`] finds the inserted rows where later
//! snapshots have left them.

mod condition;
mod doubles;
mod guard;
mod past;
mod rows;
mod trace;

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use lakecull_core::{
    Error, ErrorKind, Expectations, Matches, NewDataFile, OnceKey, Operation, Positions, ReadSet, Result, SnapshotId,
    TableName, TableState,
};

pub(super) use self::condition::split_list;
use self::doubles::DoublesGuard;
use self::past::{History, PastCommit, rewritten};
use self::rows::{RowSet, files_by_id};
use self::trace::Located;
use super::attempt::Attempt;
use super::commit::commit;
use super::context::ChangeContext;
use super::engine::{Engine, every_row};
use super::options::Options;
use super::plan::{Plan, PlanError, Planner};
use super::removal::{FoundRows, RowRemover};
use super::report::Report;
use crate::rewrite::Rewriter;

impl Engine {
    /// Takes back one of lakecull's own changes to rows, as a new snapshot.
    ///
    /// Fails with [`ErrorKind::Guard`] if a later change might have removed a row that would come back, or has
    /// added one in its place, unless [`Options::force`] is set; and with
    /// [`ErrorKind::Unsupported`] if expiry or another engine's compaction has taken what it needs.
    #[tracing::instrument(skip_all, fields(%table, %snapshot))]
    pub async fn undo(&self, table: &TableName, snapshot: SnapshotId, options: Options) -> Result<Report> {
        let mut context = ChangeContext::new(self, table, Operation::Undo, options)?;
        context.once.push(OnceKey::Undo(snapshot));
        context.identify(async { Ok(vec![snapshot.to_string().into_bytes()]) }).await?;
        let mut planner = UndoPlanner {
            snapshot,
            remover: RowRemover::for_delete(),
            target: None,
            harmless: HashSet::new(),
            doubles: DoublesGuard::default(),
            restored: None,
            last_erasure: None,
        };
        commit(&context, &mut planner).await
    }
}

/// Every commit on the table is a conflict for an undo. So a retry keeps all that it can, to be quick enough to win.
struct UndoPlanner {
    snapshot: SnapshotId,
    remover: RowRemover,
    target: Option<PastCommit>,
    /// The later snapshots that the guard has passed.
    harmless: HashSet<SnapshotId>,
    doubles: DoublesGuard,
    /// The files of the restored rows, and the state whose columns and partitions they follow.
    restored: Option<(Arc<TableState>, Vec<NewDataFile>)>,
    /// The newest erasure that all of these have seen.
    last_erasure: Option<SnapshotId>,
}

#[async_trait]
impl Planner for UndoPlanner {
    async fn plan(&mut self, attempt: &mut Attempt<'_>) -> Result<Plan, PlanError> {
        // Planning asks the catalog for its history, which on SQLite would wait for ever behind our own claim.
        let now = attempt.load(&every_row).await?;
        let (to_remove, restored) = self.work_out(attempt.context, &now).await?;
        Ok(Plan {
            inserted: restored,
            removal: Some(self.remover.remove_found(attempt, &now, &to_remove).await?),
            // A change that commits meanwhile has not been seen by the guard, whichever files it touches.
            read_set: ReadSet::WholeTable,
            condition: Some(format!("snapshot {}", self.snapshot)),
            ..Plan::new(now)
        })
    }
}

impl UndoPlanner {
    /// The rows to remove, and the files of the rows that come back.
    async fn work_out(
        &mut self,
        context: &ChangeContext,
        now: &Arc<TableState>,
    ) -> Result<(FoundRows, Vec<NewDataFile>)> {
        let snapshot = self.snapshot;
        if !now.keeps_history {
            let name = &now.name;
            return Err(Error::unsupported(format!(
                "snapshot {snapshot} cannot be undone: the catalog of {name} serves no history"
            )));
        }
        let history = History::load(&context.engine, now, context.clock.zone).await?;
        // What an earlier attempt has read or copied may hold rows that have been erased since.
        if std::mem::replace(&mut self.last_erasure, history.last_erasure) != history.last_erasure {
            (self.target, self.restored, self.doubles) = (None, None, DoublesGuard::default());
        }
        let footprint = history.footprint(snapshot).await?;
        if footprint.record.operation == Operation::Erase {
            return Err(Error::invalid(format!("snapshot {snapshot} is an erasure, which can never be undone")));
        }
        if footprint.record.operation == Operation::Undo {
            return Err(Error::invalid(format!(
                "snapshot {snapshot} is an undo, which cannot be undone; make the original change again instead"
            )));
        }
        if footprint.record.operation.keeps_rows() {
            let operation = footprint.record.operation;
            return Err(Error::invalid(format!(
                "snapshot {snapshot} is a run of {operation}, which changes no row, so there is nothing to undo"
            )));
        }
        let cannot = |error: Error| match error.kind() {
            ErrorKind::Unsupported => error.context(format!("snapshot {snapshot} cannot be undone")),
            _ => error,
        };

        // A merge takes its sources out of past snapshots too, which only a new comparison would notice.
        let live_files = files_by_id(now);
        let is_current =
            |target: &PastCommit| target.inserted.files.iter().all(|(file, _)| live_files.contains_key(&file.id));
        let target = match self.target.take().filter(is_current) {
            Some(target) => target,
            None => history.commit(snapshot, &footprint).await.map_err(cannot)?,
        };
        let own_rows = self.inserted_rows(context, &history, &target.inserted).await.map_err(cannot)?;
        let mut to_remove = FoundRows::default();
        for (id, positions) in own_rows.clone() {
            let file = live_files.get(&id).ok_or_else(|| cannot(rewritten(snapshot)))?;
            let matches = if positions.len() == file.record_count { Matches::All } else { Matches::Some(positions) };
            to_remove.files.insert(id, Arc::new(matches));
        }
        if !context.options.force && !target.removed.is_empty() {
            guard::confirm_restorable(&history, snapshot, &target.removed, &mut self.harmless).await?;
            // Nothing can have taken the place of updated rows whose new versions are all still there.
            let record = &footprint.record;
            let still_there = own_rows.values().map(Positions::len).sum::<u64>() == record.rows_inserted;
            if !still_there || record.rows_deleted > record.rows_updated {
                self.doubles.confirm_none(&history, (snapshot, record), &target.removed, &own_rows).await?;
            }
        }
        let restored = self.restore(context, now, &target.removed).await.map_err(cannot)?;
        self.target = Some(target);
        Ok((to_remove, restored))
    }

    /// Where the rows that the snapshot inserted are now.
    async fn inserted_rows(
        &self,
        context: &ChangeContext,
        history: &History<'_>,
        inserted: &RowSet,
    ) -> Result<Located> {
        let Some((_, later)) = history.starting_at(self.snapshot).split_first() else {
            return Err(Error::unsupported("it has just expired or been rolled back"));
        };
        let mut rows = trace::located(inserted);
        if !inserted.is_live_in(history.engine, history.now).await? {
            let trace = trace::follow(history, inserted, later).await?;
            if let Some(entry) = later.iter().rfind(|entry| trace.replaced_by.contains(&entry.snapshot))
                && !context.options.force
            {
                let objection = "has replaced rows that it added, perhaps by new versions of them, which would stay";
                return Err(guard::refusal(self.snapshot, entry, objection));
            }
            rows = trace.live;
        }
        Ok(rows)
    }

    /// Copies the removed rows into new files, unless an earlier attempt's files still fit the table.
    ///
    /// The old files are never listed again: on Iceberg, expiry deletes a file that an expired snapshot dropped.
    async fn restore(
        &mut self,
        context: &ChangeContext,
        now: &Arc<TableState>,
        rows: &RowSet,
    ) -> Result<Vec<NewDataFile>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        if let Some((written_for, files)) = &self.restored {
            let same_layout = Expectations { adds_rows: true, ..Expectations::new(Arc::clone(written_for)) };
            if same_layout.verify(Some(now))?.is_none() && written_for.layout.lineage == now.layout.lineage {
                return Ok(files.clone());
            }
        }
        let (reader, uploads) = (context.engine.reader(&rows.table), context.destination().cloned());
        let rewriter = Rewriter::new(reader, Arc::clone(now), context.clock.zone, uploads);
        let files = rewriter.gather(rows.files.clone(), rows.inlined_batches()?).await?;
        self.restored = Some((Arc::clone(now), files.clone()));
        Ok(files)
    }
}
