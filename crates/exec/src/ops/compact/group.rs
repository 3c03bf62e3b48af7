//! The planner of one commit: it writes some bins once, and after a conflict only brings them up to date.
//!
//! So a retry is quick enough to run under the claim, where no writer can overtake it. A bin that cannot be brought up to
//! date is given up, and the others are committed without it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use futures::TryStreamExt;
use lakecull_core::{Conflict, DataFile, DataFileId, ErrorKind, FileEntry, FileScope, Result, TableState};

use super::Run;
use super::bins::Bin;
use super::copies::{CompactWork, Copies};
use crate::ops::attempt::Attempt;
use crate::ops::context::ChangeContext;
use crate::ops::plan::{Plan, PlanError, Planner};
use crate::ops::swap::Swapper;

pub(super) struct GroupPlanner<'a> {
    run: &'a Run,
    /// The state that the bins were packed from, unless a commit has come between.
    surveyed: Option<Arc<TableState>>,
    /// Empty after the first attempt.
    unwritten: Vec<Bin>,
    /// The state that the copies were written for.
    written_for: Option<Arc<TableState>>,
    outcome: Outcome,
}

/// What became of a group's bins.
#[derive(Default)]
pub(super) struct Outcome {
    pub(super) committed: Vec<Copies>,
    pub(super) lost: Vec<Bin>,
    /// The sources of the lost bins in which a file was missing.
    pub(super) unreadable: Vec<Arc<FileEntry>>,
}

#[async_trait]
impl Planner for GroupPlanner<'_> {
    async fn plan(&mut self, attempt: &mut Attempt<'_>) -> Result<Plan, PlanError> {
        let context = attempt.context;
        let table = if let Some(written_for) = self.written_for.clone() {
            let table = attempt.load_to_commit(&*self.run.filter).await?;
            self.catch_up(context, &written_for, &table, attempt.last_conflict.as_ref()).await?;
            table
        } else {
            let table = match self.surveyed.take() {
                Some(table) => attempt.adopt(table).await?,
                None => {
                    let table = attempt.load(&*self.run.filter).await?;
                    self.refresh(context, &table).await?;
                    table
                }
            };
            self.write(context, &table).await?;
            self.written_for = Some(Arc::clone(&table));
            table
        };
        let condition = self.run.predicate.as_ref().map(|predicate| predicate.masked(&table.schema));
        let mut plan = Plan { condition, ..Plan::new(table) };
        self.outcome.committed.iter().for_each(|copies| copies.add_to(&mut plan.moves));
        Ok(plan)
    }
}

impl<'a> GroupPlanner<'a> {
    pub(super) fn new(run: &'a Run, surveyed: Option<Arc<TableState>>, bins: Vec<Bin>) -> Self {
        Self { run, surveyed, unwritten: bins, written_for: None, outcome: Outcome::default() }
    }

    /// Only true once the last plan has been committed.
    pub(super) fn into_outcome(self) -> Outcome {
        self.outcome
    }

    /// Reads the sources' entries again, since the survey may be hours old.
    async fn refresh(&mut self, context: &ChangeContext, table: &TableState) -> Result<()> {
        let wanted: HashSet<_> = self.unwritten.iter().flat_map(|bin| &bin.sources).map(|one| &one.file.id).collect();
        let files = table.files.iter().filter(|file| wanted.contains(&file.id)).cloned().collect();
        let narrowed = TableState { files, ..table.clone() };
        let entries = context.engine.catalog.file_entries(&narrowed, FileScope::Loaded).await?;
        let mut entries: HashMap<_, _> = entries.into_iter().map(|one| (one.file.id.clone(), Arc::new(one))).collect();
        for bin in &mut self.unwritten {
            bin.sources = bin.sources.iter().filter_map(|source| entries.remove(&source.file.id)).collect();
        }
        self.unwritten.retain(Bin::is_worthwhile);
        Ok(())
    }

    async fn write(&mut self, context: &ChangeContext, table: &TableState) -> Result<()> {
        let (run, bins) = (self.run, std::mem::take(&mut self.unwritten));
        let table = Arc::new(TableState { files: Vec::new(), ..table.clone() });
        let on_rows = |rows| run.on_rows(rows);
        run.on_rows(0);
        let mut written = context.run(CompactWork { table, zone: context.clock.zone }, bins.clone(), &on_rows);
        let mut in_order: Vec<Option<Copies>> = bins.iter().map(|_| None).collect();
        while let Some((index, copies)) = written.try_next().await? {
            let bin = &bins[index];
            let failed_before = |one: &Arc<FileEntry>| run.unreadable.get(&one.file.id) == Some(&one.file.deletes);
            match copies {
                Ok(mut copies) => {
                    copies.bin = bin.clone();
                    in_order[index] = Some(copies);
                }
                // Other maintenance may have replaced and removed the file. The next survey will tell.
                Err(error) if error.kind() == ErrorKind::NotFound && !bin.sources.iter().all(failed_before) => {
                    self.outcome.unreadable.extend(bin.sources.iter().cloned());
                    self.outcome.lost.push(bin.clone());
                }
                Err(error) => return Err(error),
            }
        }
        self.outcome.committed.extend(in_order.into_iter().flatten());
        Ok(())
    }

    async fn catch_up(
        &mut self,
        context: &ChangeContext,
        written_for: &TableState,
        table: &TableState,
        conflict: Option<&Conflict>,
    ) -> Result<()> {
        let swapper = swapper(context, table);
        let live: HashMap<&DataFileId, &Arc<DataFile>> = table.files.iter().map(|file| (&file.id, file)).collect();
        let as_it_is_now = |source: &Arc<FileEntry>| {
            let (before, now) = (&source.file, *live.get(&source.file.id)?);
            // If the load does not show what the commit objected to, trying again would only meet it again.
            let is_unexplained = conflict.and_then(Conflict::file_id) == Some(&now.id) && before.deletes == now.deletes;
            let still_fits =
                source.past.is_some() || (same_layout(written_for, table) && before.first_row_id == now.first_row_id);
            (still_fits && !is_unexplained).then_some(now)
        };
        for mut copies in std::mem::take(&mut self.outcome.committed) {
            let is_usable = match copies.bin.sources.iter().map(as_it_is_now).collect::<Option<Vec<_>>>() {
                Some(now) => match copies.catch_up(&now, table, &swapper).await {
                    Err(error) if error.kind() == ErrorKind::NotFound => false,
                    other => other?,
                },
                None => false,
            };
            if is_usable {
                self.outcome.committed.push(copies);
            } else {
                self.outcome.lost.push(copies.bin);
            }
        }
        Ok(())
    }
}

fn swapper(context: &ChangeContext, table: &TableState) -> Swapper {
    Swapper::new(table, context.clock.zone, context.uploads.clone())
}

/// Whether new files that were written for one state are right for the other.
fn same_layout(then: &TableState, now: &TableState) -> bool {
    then.id == now.id
        && then.schema == now.schema
        && then.layout.partitioning == now.layout.partitioning
        && then.layout.lineage == now.layout.lineage
}
