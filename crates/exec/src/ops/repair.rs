//! Mends deletes that contradict each other, as DuckDB leaves them when two of its deletes race.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::{
    Carry, DataFileId, DeleteSource, Error, ErrorKind, FileEntry, FileScope, OldDelete, Operation, Positions, Result,
    SnapshotId, Swap, TableName,
};

use super::attempt::Attempt;
use super::commit::commit;
use super::context::ChangeContext;
use super::engine::{Engine, every_row};
use super::options::Options;
use super::plan::{Moves, Plan, PlanError, Planner};
use super::progress::Stage;
use super::swap::{Swapper, deaths};

const FILES_IN_FLIGHT: usize = 32;

/// What a repair did, or in a dry run would do.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Repair {
    /// The table's full name.
    pub table: TableName,
    /// The new snapshot; none if nothing was committed.
    pub snapshot: Option<SnapshotId>,
    /// The location of each data file whose deletes were merged. It may be one that only earlier snapshots see.
    pub files_repaired: Vec<String>,
    /// Tries at the commit.
    pub attempts: u32,
    /// Trouble that did not stop the repair.
    pub warnings: Vec<String>,
}

impl Engine {
    /// Gives each data file whose deletes contradict each other one delete file that holds them all, in every snapshot.
    #[tracing::instrument(skip_all, fields(%table))]
    pub async fn repair(&self, table: &TableName, options: Options) -> Result<Repair> {
        let context = ChangeContext::for_maintenance(self, table, Operation::Repair, options)?;
        let mut planner = RepairPlanner::default();
        let report = commit(&context, &mut planner).await?;
        let (snapshot, attempts, warnings) = (report.snapshot, report.attempts, report.warnings);
        Ok(Repair { table: report.table, snapshot, files_repaired: planner.damaged, attempts, warnings })
    }
}

#[derive(Default)]
struct RepairPlanner {
    /// The files that earlier attempts have looked at, as they were then.
    examined: HashMap<DataFileId, (Arc<FileEntry>, Diagnosis)>,
    /// The locations of the damaged files in the last plan.
    damaged: Vec<String>,
}

#[derive(Clone)]
enum Diagnosis {
    Sound,
    /// There is no cure in a dry run.
    Damaged(Option<Box<Swap>>),
    /// One of its delete files is not in storage. Another writer may have just replaced it.
    Unread,
}

#[async_trait]
impl Planner for RepairPlanner {
    async fn plan(&mut self, attempt: &mut Attempt<'_>) -> Result<Plan, PlanError> {
        let context = attempt.context;
        let table = attempt.load(&every_row).await?;
        let mut suspects = context.engine.catalog.file_entries(&table, FileScope::EverySnapshot).await?;
        suspects.retain(is_suspect);
        if let Some(entry) = suspects.iter().find(|entry| entry.past.is_none()) {
            return Err(Error::unsupported(format!(
                "{} has several deletion vectors, and earlier snapshots of {} cannot be edited; compact the table, \
                 which applies them all",
                entry.file.stored.location, table.name
            ))
            .into());
        }

        let swapper = Swapper::new(&table, context.clock.zone, context.uploads.clone());
        let rows = suspects.iter().map(|entry| entry.file.record_count).fold(0, u64::saturating_add);
        let examinations: Vec<_> = suspects.into_iter().map(|entry| self.examine(context, &swapper, entry)).collect();
        let mut done = 0_u64;
        let examined = stream::iter(examinations).buffered(FILES_IN_FLIGHT).inspect_ok(|(entry, _)| {
            done = done.saturating_add(entry.file.record_count);
            context.options.tell(Stage::Scanning, done, Some(rows));
        });
        let examined: Vec<_> = examined.try_collect().await?;

        let (mut moves, mut unread) = (Moves::default(), None);
        self.damaged.clear();
        for (entry, diagnosis) in examined {
            let location = &entry.file.stored.location;
            match &diagnosis {
                Diagnosis::Sound => {}
                Diagnosis::Damaged(cure) => {
                    self.damaged.push(location.clone());
                    moves.swaps.extend(cure.as_deref().cloned());
                }
                Diagnosis::Unread => unread = Some(Error::not_found(format!("a delete file of {location} has gone"))),
            }
            self.examined.insert(entry.file.id.clone(), (entry, diagnosis));
        }
        match unread {
            Some(error) => Err(PlanError::Stale(error)),
            None => Ok(Plan { moves, ..Plan::new(table) }),
        }
    }
}

impl RepairPlanner {
    async fn examine(
        &self,
        context: &ChangeContext,
        swapper: &Swapper,
        entry: FileEntry,
    ) -> Result<(Arc<FileEntry>, Diagnosis)> {
        let earlier = self.examined.get(&entry.file.id).filter(|(then, _)| then.conflict_with(Some(&entry)).is_none());
        if let Some(earlier) = earlier.filter(|(_, diagnosis)| !matches!(diagnosis, Diagnosis::Unread)) {
            return Ok(earlier.clone());
        }
        let entry = Arc::new(entry);
        let deletes = match swapper.deletes(&entry).await {
            Err(error) if error.kind() == ErrorKind::NotFound && earlier.is_none() => {
                return Ok((entry, Diagnosis::Unread));
            }
            deletes => deletes?,
        };
        if !is_damaged(&entry, &deletes) {
            return Ok((entry, Diagnosis::Sound));
        }
        if context.options.dry_run {
            return Ok((entry, Diagnosis::Damaged(None)));
        }
        let diagnosis = match swapper.write_deletes(&entry.file.stored, deaths(&entry, &deletes)?).await? {
            Some(with) => Diagnosis::Damaged(Some(Box::new(Swap::Deletes { source: Arc::clone(&entry), with }))),
            None => Diagnosis::Sound,
        };
        Ok((entry, diagnosis))
    }
}

/// Whether the catalog alone leaves open that a file is damaged.
fn is_suspect(entry: &FileEntry) -> bool {
    match &entry.past {
        None => entry.file.deletes.iter().filter(|delete| delete.carry == Carry::Always).count() > 1,
        Some(past) => {
            let inlined = entry.file.deletes.iter().find(|delete| matches!(delete.source, DeleteSource::Inlined(_)));
            past.deletes_overlap || inlined.is_some_and(|one| one.count.is_none() || entry.all_deletes().count() > 1)
        }
    }
}

/// Whether some snapshot sees two delete files on the file, or one position deleted twice.
fn is_damaged(entry: &FileEntry, deletes: &[OldDelete]) -> bool {
    let (inlined, files): (Vec<_>, Vec<_>) = deletes.iter().partition(|delete| delete.entry.source.file().is_none());
    let union = |deletes: &[&OldDelete]| deletes.iter().fold(Positions::new(), |all, one| all | one.positions.all());
    entry.past.as_ref().is_some_and(|past| past.deletes_overlap)
        // The catalog gives no count for inlined deletes that repeat a position.
        || inlined.iter().any(|delete| delete.entry.count.is_none())
        || !union(&inlined).is_disjoint(&union(&files))
}
