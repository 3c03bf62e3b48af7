//! Gives rows new values.
//!
//! An update is a delete that also writes a new version of each row that it removes. So its planner wraps a delete's,
//! and reads the rows only once their positions are known.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use lakecull_core::predicate::{Assignment, BoundAssignment, Columns, Predicate};
use lakecull_core::{
    DataFile, Error, Expectations, FieldId, Lineage, Matches, NewDataFile, Operation, Result, Schema, TableName,
    TableState, Zone,
};
use lakecull_storage::Uploads;
use serde::{Deserialize, Serialize};

use super::attempt::Attempt;
use super::commit::commit;
use super::context::ChangeContext;
use super::delete::{self, KeyList};
use super::engine::Engine;
use super::options::Options;
use super::plan::{Plan, PlanError, Planner};
use super::progress::Stage;
use super::removal::FoundRows;
use super::report::Report;
use super::stored::{MAX_ROWS_WRITTEN_UNDER_CLAIM, MissingFiles, RowMarks, StoredRows, lineage_of_new_versions};
use super::work::{OnRows, Work, without_predicate};
use crate::read::{FileBatch, Reader};
use crate::workers::{compute, cores};
use crate::write::{confirm_writable, write_rows};

/// On a cluster, the files of a large update are dealt into about this many tasks.
const MOST_TASKS: u64 = 4096;

impl Engine {
    /// Gives new values to the rows for which the predicate is TRUE.
    #[tracing::instrument(skip_all, fields(%table))]
    pub async fn update(
        &self,
        table: &TableName,
        set: Vec<Assignment>,
        predicate: Predicate,
        options: Options,
    ) -> Result<Report> {
        let mut context = ChangeContext::new(self, table, Operation::Update, options)?;
        context.identify(async { Ok(identity(vec![predicate.to_string().into_bytes()], &set)) }).await?;
        commit(&context, &mut UpdatePlanner::new(&mut delete::by_predicate(predicate), set)).await
    }

    /// Gives new values to the rows whose key is in a list.
    #[tracing::instrument(skip_all, fields(%table))]
    pub async fn update_keys(
        &self,
        table: &TableName,
        set: Vec<Assignment>,
        mut keys: KeyList,
        options: Options,
    ) -> Result<Report> {
        let mut context = ChangeContext::new(self, table, Operation::Update, options)?;
        context.identify(async { Ok(identity(keys.identity().await?, &set)) }).await?;
        commit(&context, &mut UpdatePlanner::new(&mut delete::by_keys(keys), set)).await
    }
}

fn identity(mut rows: Vec<Vec<u8>>, set: &[Assignment]) -> Vec<Vec<u8>> {
    rows.extend(set.iter().map(|assignment| assignment.to_string().into_bytes()));
    rows
}

pub(super) struct UpdatePlanner<'a> {
    /// Plans the removal of the old versions.
    delete: &'a mut dyn Planner,
    set: Vec<Assignment>,
    is_checked: bool,
    /// The new versions that the last attempt wrote.
    written: Option<NewVersions>,
    missing: MissingFiles,
}

struct NewVersions {
    table: Arc<TableState>,
    old_rows: RowMarks,
    files: Vec<NewDataFile>,
}

impl<'a> UpdatePlanner<'a> {
    pub(super) fn new(delete: &'a mut dyn Planner, set: Vec<Assignment>) -> Self {
        Self { delete, set, is_checked: false, written: None, missing: MissingFiles::default() }
    }

    async fn add_new_versions(&mut self, attempt: &mut Attempt<'_>, mut plan: Plan) -> Result<Plan> {
        let (context, table) = (attempt.context, &plan.base);
        let Some(removal) = &plan.removal else { return Ok(plan) };
        let reader = context.engine.reader(table);
        let taken = removal.taken_rows(&reader).await?;
        let old_rows = RowMarks::of(table, &taken)?;
        let assigner = Assigner::new(context, table, &self.set)?;
        plan.input_used_zone |= assigner.set.iter().any(|assignment| assignment.value.uses_zone());
        (plan.updated, plan.consulted) = (old_rows.len(), old_rows.consulted());
        if context.max_rows().is_some_and(|limit| plan.updated > limit) {
            return Ok(plan);
        }
        let files = match self.written.take() {
            Some(earlier) if earlier.hold_for(table, &old_rows)? => earlier.files,
            _ => {
                if plan.updated > MAX_ROWS_WRITTEN_UNDER_CLAIM {
                    attempt.release().await;
                }
                let (table, zone, dry_run) = (Arc::clone(table), context.clock.zone, context.options.dry_run);
                let work = UpdateWork { table, assigner: Arc::new(assigner), zone, dry_run };
                let on_rows = context.progress(Stage::Writing, plan.updated);
                // Under a claim, every other writer would wait while the tasks queued for a cluster.
                match context.options.runner.is_some() && attempt.claim.is_none() {
                    true => work.write_on_cluster(context, taken, &on_rows).await?,
                    false => work.write(&context.uploads, &old_rows, &on_rows).await?,
                }
            }
        };
        plan.inserted.clone_from(&files);
        self.written = Some(NewVersions { table: Arc::clone(table), old_rows, files });
        Ok(plan)
    }
}

#[async_trait]
impl Planner for UpdatePlanner<'_> {
    async fn plan(&mut self, attempt: &mut Attempt<'_>) -> Result<Plan, PlanError> {
        // A mistake in an assignment should not wait for the scan.
        if !std::mem::replace(&mut self.is_checked, true) {
            let set = self.set.clone();
            let check =
                move |context: &ChangeContext, table: &TableState| Assigner::new(context, table, &set).map(drop);
            attempt.early_check = Some(Box::new(check));
        }
        let plan = self.delete.plan(attempt).await?;
        self.add_new_versions(attempt, plan).await.map_err(|error| self.missing.judge(error))
    }
}

impl NewVersions {
    /// Whether working them out again would give the same files. If any old row differs, they would lose its change.
    fn hold_for(&self, table: &TableState, old_rows: &RowMarks) -> Result<bool> {
        let same_layout = Expectations { adds_rows: true, ..Expectations::new(Arc::clone(&self.table)) };
        Ok(same_layout.verify(Some(table))?.is_none()
            && self.table.layout.lineage == table.layout.lineage
            && self.old_rows.same_rows(old_rows))
    }
}

/// Writes the new versions of some rows.
#[derive(Serialize, Deserialize)]
pub(super) struct UpdateWork {
    #[serde(serialize_with = "without_predicate")]
    table: Arc<TableState>,
    assigner: Arc<Assigner>,
    zone: Zone,
    dry_run: bool,
}

#[async_trait]
impl Work for UpdateWork {
    /// Live rows of several files, whose new versions share files.
    type Task = Vec<(Arc<DataFile>, Arc<Matches>)>;
    type Output = Vec<NewDataFile>;
    type Worker = Uploads;
    /// The writer uses every core, and has its own memory budget.
    const AT_ONCE: usize = 1;

    fn sources(task: &Self::Task) -> Vec<&DataFile> {
        task.iter().map(|(file, _)| &**file).collect()
    }

    fn worker(&self, uploads: Uploads) -> Uploads {
        uploads
    }

    async fn run(&self, uploads: &Uploads, task: Self::Task, on_rows: OnRows<'_>) -> Result<Self::Output> {
        let files = task.iter().map(|(file, _)| Arc::clone(file)).collect();
        let table = Arc::new(TableState { files, ..TableState::clone(&self.table) });
        let files = task.into_iter().map(|(file, rows)| (file.id.clone(), rows)).collect();
        self.write(uploads, &RowMarks::of(&table, &FoundRows { files, ..FoundRows::default() })?, on_rows).await
    }
}

impl UpdateWork {
    async fn write(&self, uploads: &Uploads, old_rows: &RowMarks, on_rows: OnRows<'_>) -> Result<Vec<NewDataFile>> {
        let reader = Reader::new(uploads.storage().clone(), Arc::clone(&self.table));
        let old = old_rows.read(&reader, &self.assigner.needed_columns()?, lineage_of_new_versions(&self.table));
        let new = old.map_ok(|rows| {
            let assigner = Arc::clone(&self.assigner);
            compute(move || assigner.apply(rows))
        });
        let new = new.try_buffered(cores()).inspect_ok(|rows| on_rows(rows.batch.num_rows() as u64));
        write_rows(&self.table, self.zone, (!self.dry_run).then_some(uploads), new.boxed()).await
    }

    /// A task takes neighbouring files, at least a target file's worth, so that an update makes few small files.
    async fn write_on_cluster(
        self,
        context: &ChangeContext,
        taken: FoundRows,
        on_rows: OnRows<'_>,
    ) -> Result<Vec<NewDataFile>> {
        let sources = self.table.files.iter().filter_map(|file| Some((file, taken.files.get(&file.id)?)));
        let total = sources.clone().fold(0, |bytes, (file, _)| file.stored.size.saturating_add(bytes));
        let task_bytes = self.table.layout.target_file_size.max(total / MOST_TASKS);
        let (mut tasks, mut bytes) = (Vec::<Vec<_>>::new(), 0);
        for (file, rows) in sources {
            let source = (Arc::clone(file), Arc::clone(rows));
            match tasks.last_mut().filter(|_| bytes < task_bytes) {
                Some(task) => task.push(source),
                None => {
                    bytes = 0;
                    tasks.push(vec![source]);
                }
            }
            bytes = file.stored.size.saturating_add(bytes);
        }
        let inlined = RowMarks::of(&self.table, &FoundRows { inlined: taken.inlined, ..FoundRows::default() })?;
        let of_inlined = self.write(&context.uploads, &inlined, on_rows).await?;
        Ok(context.run_all(self, tasks, on_rows).await?.into_iter().flatten().chain(of_inlined).collect())
    }
}

/// Turns old rows into new ones.
#[derive(Serialize, Deserialize)]
struct Assigner {
    schema: Arc<Schema>,
    set: Vec<BoundAssignment>,
}

impl Assigner {
    fn new(context: &ChangeContext, table: &TableState, assignments: &[Assignment]) -> Result<Self> {
        confirm_writable(table)?;
        let mut set: Vec<BoundAssignment> = Vec::new();
        for assignment in assignments {
            let bound = assignment.bind(&context.table, &table.schema, context.clock)?;
            if set.iter().any(|earlier| earlier.field == bound.field) {
                return Err(Error::invalid(format!("column \"{}\" is set twice; set it once", assignment.column())));
            }
            if bound.value.columns().contains(&FieldId::ROW_ID) && table.layout.lineage == Lineage::Fresh {
                return Err(Error::unsupported(format!(
                    "the rows of {} have no rowid, which needs Iceberg's format version 3",
                    table.name
                )));
            }
            set.push(bound);
        }
        if set.is_empty() {
            return Err(Error::invalid("the update sets no column; give at least one assignment"));
        }
        Ok(Self { schema: Arc::clone(&table.schema), set })
    }

    /// The columns that keep their values, and those that an assignment reads.
    fn needed_columns(&self) -> Result<Vec<FieldId>> {
        let fields: Vec<FieldId> = self.set.iter().flat_map(|assignment| assignment.value.columns()).copied().collect();
        let read = self.schema.columns_holding(&fields)?;
        let is_needed = |id: &FieldId| read.contains(id) || self.set.iter().all(|assignment| assignment.field != *id);
        Ok(self.schema.column_ids().into_iter().filter(is_needed).collect())
    }

    fn operands(&self, old: &StoredRows, fields: &[FieldId]) -> Result<Columns> {
        let stored: Vec<FieldId> = fields.iter().copied().filter(|id| *id != FieldId::ROW_ID).collect();
        let columns = Columns::from_batch(&self.schema, &old.batch, &stored)?;
        let mut arrays =
            stored.iter().map(|id| Ok((*id, Arc::clone(columns.get(*id)?)))).collect::<Result<Vec<_>>>()?;
        arrays.extend(old.row_ids.clone().map(|ids| (FieldId::ROW_ID, Arc::new(ids) as ArrayRef)));
        Ok(Columns::new(old.places.len(), arrays))
    }

    fn apply(&self, old: StoredRows) -> Result<FileBatch> {
        let columns = self.schema.fields.iter().map(|field| {
            let Some(assignment) = self.set.iter().find(|assignment| assignment.field == field.id) else {
                return Ok(Arc::clone(old.batch.column(old.batch.schema_ref().index_of(&field.name)?)));
            };
            let values = assignment.value.evaluate(&self.operands(&old, assignment.value.columns())?);
            values.map_err(|error| error.context(format!("setting column \"{}\"", field.name)))
        });
        let columns = columns.collect::<Result<_>>()?;
        Ok(FileBatch {
            batch: RecordBatch::try_new(self.schema.to_arrow(&self.schema.column_ids())?, columns)?,
            row_ids: old.row_ids,
        })
    }
}
