use std::sync::Arc;

use lakecull_core::predicate::{BoundPredicate, KeySet, Predicate};
use lakecull_core::{Filter, Operation, Result, Schema, TableName, TableState};

use super::job::{Job, Prepared, Run, Target, schema_changed};
use super::{Engine, KeyCounts, Options, Report};
use crate::input::{Input, KeyName};

/// The rows to delete, by key.
#[derive(Debug)]
pub struct KeyList {
    /// The keys.
    pub input: Input,
    /// The columns that make a key.
    pub on: Vec<KeyName>,
    /// A condition that the rows must meet as well.
    pub filter: Option<Predicate>,
}

impl Engine {
    /// Deletes the rows for which the predicate is TRUE.
    #[tracing::instrument(skip_all, fields(%table))]
    pub async fn delete(&self, table: &TableName, predicate: Predicate, options: Options) -> Result<Report> {
        let run = Run::new(self, table, Operation::Delete, options)?;
        let condition = Some(predicate.to_string());
        let target = Target::Matching(Box::new(run.matching(predicate)));
        let job = Job { condition, isolation: run.options.isolation, ..Job::new(target) };
        run.finish(async { Ok(job.into()) }).await
    }

    /// Deletes the rows whose key is in a list.
    #[tracing::instrument(skip_all, fields(%table))]
    pub async fn delete_keys(&self, table: &TableName, keys: KeyList, options: Options) -> Result<Report> {
        let run = Run::new(self, table, Operation::Delete, options)?;
        run.finish(prepare_keys(&run, keys)).await
    }
}

async fn prepare_keys(run: &Run, KeyList { input, on, filter }: KeyList) -> Result<Prepared> {
    let table = run.engine.describe(&run.table).await?;
    if let Some(report) = run.earlier(&table).await? {
        return Ok(Prepared::AlreadyCommitted(report));
    }
    let filter_text = filter.as_ref().map(|filter| format!(" AND ({filter})")).unwrap_or_default();
    let narrowed = run.matching(filter.unwrap_or_else(Predicate::always));
    // A mistake in the condition should not wait for a long key file.
    narrowed.select(&table.schema)?;

    let notes = input.notes();
    let keys = input.keys(Arc::clone(&table.schema), &on, run.clock.zone).await?;
    let set = Arc::new(keys.set);
    let distinct = set.len() as u64;
    let counts = KeyCounts { read: keys.read, blank: keys.blank, distinct, unmatched: distinct };
    let condition = format!("{} IN ({distinct} keys){filter_text}", key_columns_text(&set, &table.schema)?);

    let job_keys = Some((Arc::clone(&set), counts));
    let filter = move |schema: &Schema| {
        confirm_key_columns(&set, &table, schema)?;
        let mut selection = narrowed.select(schema)?;
        selection.predicate = selection.predicate.and(BoundPredicate::keys(Arc::clone(&set)));
        Ok(selection)
    };
    let job = Job::after_reading(Target::Matching(Box::new(filter)), &notes);
    Ok(Job { condition: Some(condition), isolation: run.options.isolation, keys: job_keys, ..job }.into())
}

/// Keys are read once, in the types of that moment, so they mean nothing if one of their columns has changed.
pub(super) fn confirm_key_columns(keys: &KeySet, read_for: &Arc<TableState>, schema: &Schema) -> Result<()> {
    for column in keys.columns() {
        let then = read_for.schema.field(column.field)?;
        if !schema.field(column.field).is_ok_and(|now| now.name == then.name && now.ty == then.ty) {
            return Err(schema_changed(read_for));
        }
    }
    Ok(())
}

/// The key's columns as the history shows them.
pub(super) fn key_columns_text(keys: &KeySet, schema: &Schema) -> Result<String> {
    let names = keys.columns().iter().map(|column| Ok(schema.field(column.field)?.name.as_str()));
    Ok(format!("({})", names.collect::<Result<Vec<_>>>()?.join(", ")))
}
