//! Undo never edits history: it appends the rows that a commit removed, and deletes those that it added.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{BooleanArray, Int64Array};
use arrow::compute::filter_record_batch;
use async_trait::async_trait;
use futures::TryStreamExt;
use lakecull_core::predicate::BoundPredicate;
use lakecull_core::{
    DataFile, DataFileId, Error, Footprint, HistoryEntry, Matches, NewDataFile, OnceKey, Operation, Positions, Result,
    Schema, Selection, SnapshotId, TableName, TableState, add_counts,
};

use super::attempt::Attempt;
use super::commit::commit;
use super::context::ChangeContext;
use super::engine::{Engine, every_row};
use super::options::Options;
use super::plan::{Plan, PlanError, Planner};
use super::removal::{FoundRows, RowRemover};
use super::report::Report;
use crate::read::{FileBatch, Rows};
use crate::rewrite::Rewriter;

impl Engine {
    /// Takes back one of lakecull's own deletes or overwrites, as a new snapshot.
    #[tracing::instrument(skip_all, fields(%table, %snapshot))]
    pub async fn undo(&self, table: &TableName, snapshot: SnapshotId, options: Options) -> Result<Report> {
        let mut context = ChangeContext::new(self, table, Operation::Undo, options)?;
        context.once.push(OnceKey::Undo(snapshot));
        context.identify(async { Ok(vec![snapshot.to_string().into_bytes()]) }).await?;
        commit(&context, &mut UndoPlanner { snapshot, remover: RowRemover::for_delete() }).await
    }
}

struct UndoPlanner {
    snapshot: SnapshotId,
    remover: RowRemover,
}

#[async_trait]
impl Planner for UndoPlanner {
    /// What has to be undone depends on what came after, so each attempt works it out from the start.
    async fn plan(&mut self, attempt: &mut Attempt<'_>) -> Result<Plan, PlanError> {
        let now = attempt.load(&every_row).await?;
        let past = Past::load(attempt.context, &now, self.snapshot).await?;
        let (files, still_live) = past.added_rows(&now).await?;
        let added = FoundRows { files, ..FoundRows::default() };
        Ok(Plan {
            inserted: past.restore_removed_rows(&now).await?,
            removal: Some(self.remover.remove_found(attempt, &now, &added).await?),
            condition: Some(format!("snapshot {}", self.snapshot)),
            warnings: warnings(&past, &now, still_live).await?,
            ..Plan::new(now)
        })
    }
}

/// The commit to undo, between the states on either side of it.
struct Past<'a> {
    context: &'a ChangeContext,
    snapshot: SnapshotId,
    footprint: Footprint,
    before: Arc<TableState>,
    after: Arc<TableState>,
}

async fn warnings(past: &Past<'_>, now: &TableState, still_live: u64) -> Result<Vec<String>> {
    let (context, snapshot, mut warnings) = (past.context, past.snapshot, Vec::new());
    let changed_since = past.footprint.record.rows_inserted.saturating_sub(still_live);
    if changed_since > 0 {
        warnings.push(format!(
            "{changed_since} of the rows that snapshot {snapshot} added have since been updated, replaced or deleted; \
             those changes stay, beside the restored rows"
        ));
    }
    let history = context.engine.catalog.history(&context.table).await?;
    for overwrite in past.later(&history, Operation::Overwrite).into_iter().rev().filter(|_| changed_since == 0) {
        if context.engine.catalog.find_commit(now, &[OnceKey::Undo(overwrite)]).await?.is_none() {
            warnings.push(format!(
                "snapshot {overwrite} has overwritten part of the table since; if that part held the restored rows, \
                 they now stand beside their replacements"
            ));
            break;
        }
    }
    if let Some(overwrite) = past.overwrite_undone_since(&history) {
        warnings.push(format!(
            "the earlier overwrite of snapshot {overwrite} has been undone since; if it added the restored rows, they \
             now stand beside the rows that it replaced"
        ));
    }
    Ok(warnings)
}

impl<'a> Past<'a> {
    async fn load(context: &'a ChangeContext, now: &TableState, snapshot: SnapshotId) -> Result<Self> {
        let footprint = context.engine.catalog.footprint(now, snapshot).await?;
        let operation = footprint.record.operation;
        if !matches!(operation, Operation::Delete | Operation::Overwrite) {
            return Err(Error::invalid(format!(
                "snapshot {snapshot} is an {operation}, and only a delete or an overwrite can be undone; delete its \
                 rows instead"
            )));
        }
        let surviving_columns = |schema: &Schema| {
            let output = schema.column_ids().into_iter().filter(|id| now.schema.field(*id).is_ok()).collect();
            Ok(Selection { predicate: BoundPredicate::always(), output, zone: context.clock.zone })
        };
        let name = &context.table;
        let before = context.engine.load(name, Some(footprint.parent), &surviving_columns).await?;
        let after = context.engine.load(name, Some(snapshot), &every_row).await?;
        let past = Self { context, snapshot, footprint, before, after };
        if past.before.id == now.id && past.after.id == now.id { Ok(past) } else { Err(past.rewritten()) }
    }

    /// The rows that the commit removed, with their ids, in the columns of that time.
    ///
    /// Only the files that it recorded are compared, because DuckDB dates some of its own deletes too early.
    async fn restore_removed_rows(&self, now: &Arc<TableState>) -> Result<Vec<NewDataFile>> {
        let (reader, later_reader) =
            (self.context.engine.reader(&self.before), self.context.engine.reader(&self.after));
        let (before, after) = (files_by_id(&self.before), files_by_id(&self.after));
        let every_row = BoundPredicate::always();
        let mut found = 0;
        let mut from_files = Vec::new();
        for id in &self.footprint.files {
            let file = *before.get(id).ok_or_else(|| self.rewritten())?;
            let mut removed = reader.live(file, &every_row).await?;
            if let Some(later) = after.get(id) {
                removed -= later_reader.live(later, &every_row).await?;
            }
            found = add_counts(found, removed.len())?;
            from_files.push((Arc::clone(file), removed));
        }

        let ended: HashSet<_> = self.footprint.inlined.iter().collect();
        let mut from_catalog = Vec::new();
        for rows in &self.before.inlined {
            let wanted: BooleanArray = rows.keys.iter().map(|key| Some(ended.contains(key))).collect();
            let ids = rows.keys.iter().filter(|key| ended.contains(key)).map(|key| key.row.0);
            let (batch, row_ids) = (filter_record_batch(&rows.batch, &wanted)?, Int64Array::from_iter_values(ids));
            found = add_counts(found, row_ids.len() as u64)?;
            from_catalog.extend((!row_ids.is_empty()).then_some(FileBatch { batch, row_ids: Some(row_ids) }));
        }
        if found != self.footprint.record.rows_deleted {
            return Err(self.rewritten());
        }

        let rewriter =
            Rewriter::new(reader, Arc::clone(now), self.context.clock.zone, self.context.destination().cloned());
        rewriter.gather(from_files, from_catalog).await
    }

    /// Where the rows that the commit added are now, and how many of them are still live.
    async fn added_rows(&self, now: &Arc<TableState>) -> Result<(HashMap<DataFileId, Arc<Matches>>, u64)> {
        let (reader, live_files) = (self.context.engine.reader(now), files_by_id(now));
        let mut targets = HashMap::new();
        let mut live = 0;
        for file in self.footprint.added.iter().filter_map(|id| live_files.get(id)) {
            live = add_counts(live, reader.live(file, &BoundPredicate::always()).await?.len())?;
            targets.insert(file.id.clone(), Arc::new(Matches::All));
        }
        if live == self.footprint.record.rows_inserted {
            return Ok((targets, live));
        }

        // A later change may have removed some of the rows and been undone, which put them into that undo's files.
        let ids = self.added_row_ids()?;
        let history = self.context.engine.catalog.history(&self.context.table).await?;
        for undo in self.later(&history, Operation::Undo) {
            let restored = self.context.engine.catalog.footprint(now, undo).await?.added;
            for file in restored.iter().filter_map(|id| live_files.get(id)) {
                let alive = reader.live(file, &BoundPredicate::always()).await?;
                let batches: Vec<FileBatch> =
                    reader.read(Arc::clone(file), Rows::At(alive.clone()), &[], true).try_collect().await?;
                let row_ids = batches.iter().filter_map(|rows| rows.row_ids.as_ref()).flat_map(|ids| ids.values());
                let was_added = |id: &i64| u64::try_from(*id).is_ok_and(|id| ids.contains(id));
                let ours: Positions =
                    alive.iter().zip(row_ids).filter(|(_, id)| was_added(id)).map(|(at, _)| at).collect();
                live = add_counts(live, ours.len())?;
                targets.insert(file.id.clone(), Arc::new(Matches::Some(ours)));
            }
        }
        Ok((targets, live))
    }

    /// lakecull's later commits of one kind, oldest first.
    fn later(&self, history: &[HistoryEntry], operation: Operation) -> Vec<SnapshotId> {
        let later = history.iter().skip_while(|entry| entry.snapshot != self.snapshot).skip(1);
        let of_kind = later.filter(|entry| entry.record.as_ref().is_some_and(|record| record.operation == operation));
        of_kind.map(|entry| entry.snapshot).collect()
    }

    /// An overwrite from before the commit that was undone after it.
    fn overwrite_undone_since(&self, history: &[HistoryEntry]) -> Option<SnapshotId> {
        let (before, since) = history.split_at(history.partition_point(|entry| entry.snapshot < self.snapshot));
        let keys: Vec<&OnceKey> =
            since.iter().filter_map(|entry| entry.record.as_ref()).flat_map(|record| &record.once).collect();
        let mut overwrites = before
            .iter()
            .filter(|entry| entry.record.as_ref().is_some_and(|record| record.operation == Operation::Overwrite));
        overwrites.rfind(|entry| keys.contains(&&OnceKey::Undo(entry.snapshot))).map(|entry| entry.snapshot)
    }

    fn added_row_ids(&self) -> Result<roaring::RoaringTreemap> {
        let older = files_by_id(&self.before);
        let mut ids = roaring::RoaringTreemap::new();
        for file in self.after.files.iter().filter(|file| !older.contains_key(&file.id)) {
            let first = file.first_row_id.and_then(|id| u64::try_from(id.0).ok()).ok_or_else(|| self.rewritten())?;
            ids.insert_range(first..add_counts(first, file.record_count)?);
        }
        if ids.len() == self.footprint.record.rows_inserted { Ok(ids) } else { Err(self.rewritten()) }
    }

    fn rewritten(&self) -> Error {
        Error::unsupported(format!(
            "snapshot {} cannot be undone: maintenance has rewritten the files or history that it changed. Its rows \
             may still be read at snapshot {} (scan --snapshot) and appended",
            self.snapshot, self.footprint.parent
        ))
    }
}

fn files_by_id(table: &TableState) -> HashMap<&DataFileId, &Arc<DataFile>> {
    table.files.iter().map(|file| (&file.id, file)).collect()
}
