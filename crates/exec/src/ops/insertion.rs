//! The part of a plan that adds an input's rows.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::StreamExt;
use lakecull_core::{Error, ErrorKind, Expectations, FieldId, NewDataFile, Operation, Result, TableState};

use super::context::ChangeContext;
use super::plan::Plan;
use super::progress::Stage;
use crate::read::FileBatch;
use crate::source::{Notes, RowRequest, RowSource};
use crate::write::write_rows;

/// An input's rows in new data files. An input can be read only once, so every attempt commits the same files.
pub(super) struct Insertion {
    /// The schema and partition spec that the files follow.
    written_for: Arc<TableState>,
    files: Vec<NewDataFile>,
    warnings: Vec<String>,
    used_zone: bool,
}

impl Insertion {
    /// Writes the rows, or in a dry run only checks them.
    ///
    /// The input must have the `key_columns`. Each batch is shown to `inspect` before it is written.
    #[tracing::instrument(name = "write", skip_all)]
    pub(super) async fn write(
        context: &ChangeContext,
        table: &Arc<TableState>,
        source: Box<dyn RowSource>,
        key_columns: Vec<FieldId>,
        mut inspect: impl FnMut(&RecordBatch) -> Result<()> + Send,
    ) -> Result<Self> {
        let (notes, options) = (Notes::default(), &context.options);
        let replaces_rows = context.operation == Operation::Overwrite;
        let request = RowRequest {
            schema: Arc::clone(&table.schema),
            clock: context.clock,
            key_columns,
            partition_columns: table.layout.partitioning.fields.iter().map(|key| key.source).collect(),
            replaces_rows,
            allow_empty: options.allow_empty,
            notes: notes.clone(),
        };
        let mut rows_done = 0;
        let rows = source.rows(request).map(|batch| {
            let batch = batch?;
            inspect(&batch)?;
            rows_done += batch.num_rows() as u64;
            options.tell(Stage::Writing, rows_done, None);
            Ok(FileBatch { batch, row_ids: None })
        });
        let files = write_rows(table, context.clock.zone, context.destination(), rows.boxed()).await?;
        if replaces_rows && files.is_empty() && !options.allow_empty {
            let message = "the input has no rows, so this overwrite could only delete; nothing was committed. If that \
                           is intended, use `Change::allow_empty`";
            return Err(Error::new(ErrorKind::Guard, message));
        }
        Ok(Self { written_for: Arc::clone(table), files, warnings: notes.take(), used_zone: notes.used_zone() })
    }

    /// A plan that adds the files to `table`. It is a conflict if they were written for other columns or partitions.
    pub(super) fn plan(&self, table: &Arc<TableState>) -> Result<Plan> {
        let same_layout = Expectations { adds_rows: true, ..Expectations::new(Arc::clone(&self.written_for)) };
        if let Some(conflict) = same_layout.verify(Some(table))? {
            return Err(conflict.into());
        }
        Ok(Plan {
            inserted: self.files.clone(),
            warnings: self.warnings.clone(),
            input_used_zone: self.used_zone,
            ..Plan::new(Arc::clone(table))
        })
    }
}

/// The error for an input that is asked for again, after an attempt has failed to read it.
pub(super) fn input_consumed() -> Error {
    Error::invalid("the input cannot be read a second time; run the change again")
}
