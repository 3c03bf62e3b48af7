use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use lakecull_core::{Operation, Result, Schema, Selection, TableName};

use super::job::{Job, Prepared, Run, Target};
use super::{Engine, Options, Report};
use crate::input::{IfAbsent, Input};
use crate::read::FileBatch;

/// The columns of a table that would hold this input. The input can still be read afterwards.
pub async fn infer_schema(input: &mut Input) -> Result<Schema> {
    input.infer_schema().await
}

impl Engine {
    /// Adds rows.
    #[tracing::instrument(skip_all, fields(%table))]
    pub async fn append(&self, table: &TableName, input: Input, options: Options) -> Result<Report> {
        let run = Run::new(self, table, Operation::Append, options)?;
        run.finish(prepare(&run, input)).await
    }
}

async fn prepare(run: &Run, input: Input) -> Result<Prepared> {
    let table = run.engine.describe(&run.table).await?;
    if let Some(report) = run.earlier(&table).await? {
        return Ok(Prepared::AlreadyCommitted(report));
    }
    let input = input.placed_by(table.layout.partitioning.fields.iter().map(|key| key.source), IfAbsent::Warn);
    let notes = input.notes();
    let rows = input.rows(Arc::clone(&table.schema), run.clock).map_ok(|batch| FileBatch { batch, row_ids: None });
    let added = Some(run.write(&table, rows.boxed()).await?);
    let no_rows = Target::Matching(Box::new(|_: &Schema| Ok(Selection::nothing())));
    Ok(Job { loaded: Some(table), added, ..Job::after_reading(no_rows, &notes) }.into())
}
