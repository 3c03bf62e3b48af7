//! The first of the stored rows that a dry run would delete or update.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::{concat_batches, filter_record_batch};
use futures::TryStreamExt;
use lakecull_core::{Error, Field, Matches, Positions, Result, Schema, Selection};

use super::context::ChangeContext;
use super::plan::Plan;
use super::swap::all_rows;
use crate::read::Rows;

/// Stored rows that a dry run would delete or update, with the values that they have now.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    fields: Vec<Field>,
    batch: RecordBatch,
}

// Arrays are compared by their bytes, so one that holds NaN equals itself.
impl Eq for Sample {}

impl Sample {
    /// The rows, in every column whose type can be read.
    pub fn batch(&self) -> &RecordBatch {
        &self.batch
    }

    /// The table's description of those columns.
    #[doc(hidden)]
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }
}

/// Reads as many of the rows that a plan removes as the options ask for.
pub(super) async fn take(context: &ChangeContext, plan: &Plan) -> Result<Option<Sample>> {
    let mut wanted = context.options.sample;
    let Some(removal) = plan.removal.as_ref().filter(|_| wanted > 0) else { return Ok(None) };
    let readable =
        plan.base.schema.fields.iter().filter(|field| plan.base.schema.confirm_readable(&[field.id]).is_ok());
    let fields: Vec<Field> = readable.cloned().collect();
    let output: Vec<_> = fields.iter().map(|field| field.id).collect();
    // The plan's own load has only the condition's columns of inlined rows, and of values that paths give.
    let every_column = |schema: &Schema| {
        if *schema != *plan.base.schema {
            return Err(Error::unavailable("the table's columns changed while it was read; run this again"));
        }
        Ok(Selection { output: output.clone(), ..plan.base.selection.clone() })
    };
    let table = context.engine.load(&plan.base.name, None, &every_column).await?;
    let (reader, schema) = (context.engine.reader(&table), table.schema.to_arrow(&output)?);
    let taken = removal.first_taken_rows(&reader, wanted).await?;

    let mut batches = Vec::new();
    for file in &table.files {
        let positions = match taken.files.get(&file.id).map(Arc::as_ref) {
            Some(Matches::All) => all_rows(file).iter().take(wanted).collect::<Positions>(),
            Some(Matches::Some(positions)) => positions.iter().take(wanted).collect(),
            None => continue,
        };
        let mut rows = reader.read(Arc::clone(file), Rows::At(positions), &output, false);
        while let Some(rows) = rows.try_next().await? {
            wanted = wanted.saturating_sub(rows.batch.num_rows());
            batches.push(rows.batch);
        }
    }
    let keys: HashSet<_> = taken.inlined.iter().take(wanted).collect();
    for rows in &table.inlined {
        let is_taken: BooleanArray = rows.keys.iter().map(|key| keys.contains(key)).collect();
        let columns = schema.fields().iter().map(|field| rows.batch.schema().index_of(field.name()));
        let batch = rows.batch.project(&columns.collect::<Result<Vec<_>, _>>()?)?;
        batches.push(filter_record_batch(&batch, &is_taken)?);
    }
    Ok(Some(Sample { fields, batch: concat_batches(&schema, &batches)? }))
}
