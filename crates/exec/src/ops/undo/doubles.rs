//! Stops an undo from restoring rows beside later ones that have taken their place, as after a delete and a reload.

use std::collections::HashSet;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::predicate::BoundPredicate;
use lakecull_core::{CommitRecord, DataFileId, Error, ErrorKind, HistoryEntry, Result, Schema, Selection, SnapshotId};

use super::condition::PastCondition;
use super::guard::any_row_matches;
use super::past::History;
use super::rows::{RowSet, columns_holding};
use super::trace::Located;
use crate::ops::engine::rows_where;

/// The files that are searched at once.
const FILES_AT_ONCE: usize = 16;

/// Looks for live rows that the undone change would have matched. It keeps what it has learnt for the next attempt.
#[derive(Default)]
pub(super) struct DoublesGuard {
    /// The change's condition, and the columns that it is bound to.
    condition: Option<(Arc<Schema>, BoundPredicate)>,
    /// The files that hold no such row.
    cleared: HashSet<DataFileId>,
}

impl DoublesGuard {
    /// Fails if a later snapshot has added a row that certainly matches. The undo takes `own_rows` away, so they may.
    pub(super) async fn confirm_none(
        &mut self,
        history: &History<'_>,
        (undone, record): (SnapshotId, &CommitRecord),
        restored: &RowSet,
        own_rows: &Located,
    ) -> Result<()> {
        let entries = history.starting_at(undone);
        // The undo of a later change brings back only rows that some other snapshot added.
        let brings_new_rows = |entry: &HistoryEntry| {
            let undoes = entry.record.as_ref().and_then(CommitRecord::undoes);
            entry.adds_rows
                && !history.is_undone(entry.snapshot)
                && entries.iter().all(|other| Some(other.snapshot) != undoes)
        };
        let suspects: Vec<_> = entries.windows(2).filter(|pair| brings_new_rows(&pair[1])).collect();
        if suspects.is_empty() {
            return Ok(());
        }

        let schema = &history.now.schema;
        let condition = match &self.condition {
            Some((bound_to, condition)) if bound_to == schema => condition.clone(),
            _ => {
                let condition = PastCondition::load(history, undone, record).await?;
                let condition = condition.certain_matches(history, restored).await?;
                *self = Self { condition: Some((Arc::clone(schema), condition.clone())), cleared: HashSet::new() };
                condition
            }
        };
        if condition.is_never() || !self.has_live_match(history, &condition, own_rows).await? {
            return Ok(());
        }

        // The rows may also be older than the change, if it ran under snapshot isolation and did not see them.
        let columns = columns_holding(schema, condition.columns())?;
        for pair in suspects.into_iter().rev() {
            let (previous, entry) = (pair[0].snapshot, &pair[1]);
            let added = match &entry.record {
                // Its new files may also hold copies of older rows.
                Some(record) if record.rows_deleted > 0 => {
                    history.commit(entry.snapshot, &history.footprint(entry.snapshot).await?).await?.inserted
                }
                _ => history.rows_since(previous, entry.snapshot, &columns).await?,
            };
            if any_row_matches(history, &added, schema, &condition).await? {
                let message = format!(
                    "snapshot {undone} was not undone, because the later snapshot {} has added rows that match its \
                     condition. If they are new rows, use `Change::force`. If they reload the old ones, remove them first",
                    entry.snapshot
                );
                return Err(Error::new(ErrorKind::Guard, message));
            }
        }
        Ok(())
    }

    async fn has_live_match(
        &mut self,
        history: &History<'_>,
        condition: &BoundPredicate,
        own_rows: &Located,
    ) -> Result<bool> {
        // This load has statistics for the condition. If it finds a newer table, the commit conflicts and we plan again.
        let filter = |schema: &Schema| {
            let is_current = *schema == *history.now.schema;
            Ok(if is_current { rows_where(condition.clone(), history.zone) } else { Selection::nothing() })
        };
        let table = history.engine.load(&history.now.name, None, &filter).await?;
        let reader = history.engine.reader(&table);
        if reader.inlined().try_next().await?.is_some() {
            return Ok(true);
        }
        let files: Vec<_> = table.files.iter().filter(|file| !self.cleared.contains(&file.id)).cloned().collect();
        let search = move |file| {
            let (reader, condition) = (reader.clone(), table.selection.predicate.clone());
            async move { reader.live(&file, &condition).await.map(|matches| (file, matches)) }
        };
        let mut searched = stream::iter(files).map(search).buffer_unordered(FILES_AT_ONCE).boxed();
        while let Some((file, matches)) = searched.try_next().await? {
            if !matches.is_empty() && !own_rows.get(&file.id).is_some_and(|own| matches.is_subset(own)) {
                return Ok(true);
            }
            self.cleared.insert(file.id.clone());
        }
        Ok(false)
    }
}
