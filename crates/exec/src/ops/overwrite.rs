use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use futures::StreamExt;
use lakecull_core::partition::Transform;
use lakecull_core::predicate::{BoundPredicate, Columns, KeyColumn, KeySet, KeySetBuilder, Predicate};
use lakecull_core::{
    Error, ErrorKind, FieldId, Filter, Isolation, NewDataFile, Operation, Result, Schema, TableName, TableState, Type,
    Value, Zone, value,
};

use super::delete::{confirm_key_columns, key_columns_text};
use super::job::{AddedFiles, Job, Prepared, Run, Target, rows_where};
use super::{Engine, Options, Report};
use crate::input::{IfAbsent, Input};
use crate::read::FileBatch;

/// Which rows an overwrite replaces.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Replace {
    /// Those for which this is TRUE. It must be TRUE for every new row too, or a rerun would double that row.
    Where(Predicate),
    /// Those in a partition that a new row falls in, by the table's current partition spec.
    Partitions,
    /// Those that equal a new row in these columns, NULL equalling NULL. No two new rows may be equal in them.
    On(Vec<String>),
    /// All of them.
    All,
}

/// What is checked or collected while the new rows pass.
enum Watcher {
    Within { predicate: Predicate, bound: BoundPredicate, rows_seen: u64 },
    Keys { fields: Vec<FieldId>, builder: KeySetBuilder },
    Partitions,
}

impl Engine {
    /// Deletes rows and adds their replacements, in one snapshot.
    #[tracing::instrument(skip_all, fields(%table))]
    pub async fn overwrite(
        &self,
        table: &TableName,
        input: Input,
        replace: Replace,
        options: Options,
    ) -> Result<Report> {
        let run = Run::new(self, table, Operation::Overwrite, options)?;
        run.finish(prepare(&run, input, replace)).await
    }
}

async fn prepare(run: &Run, input: Input, replace: Replace) -> Result<Prepared> {
    let table = run.engine.describe(&run.table).await?;
    if let Some(report) = run.earlier(&table).await? {
        return Ok(Prepared::AlreadyCommitted(report));
    }
    let mut watcher = Watcher::new(run, &table, replace)?;
    let partition_columns = || table.layout.partitioning.fields.iter().map(|key| key.source);
    let input = match &watcher {
        Watcher::Within { .. } => input,
        Watcher::Keys { fields, .. } => input.placed_by(fields.clone(), IfAbsent::Refuse),
        Watcher::Partitions => input.placed_by(partition_columns(), IfAbsent::Refuse),
    };
    let input = input.placed_by(partition_columns(), IfAbsent::Warn);
    let notes = input.notes();
    let rows = input.rows(Arc::clone(&table.schema), run.clock).map(|batch| {
        let batch = batch?;
        watcher.see(&table.schema, &batch)?;
        Ok(FileBatch { batch, row_ids: None })
    });
    let added = run.write(&table, rows.boxed()).await?;
    refuse_empty(run, &added)?;

    let zone = run.clock.zone;
    let (condition, filter): (String, Box<dyn Filter>) = match watcher {
        Watcher::Within { predicate, .. } => (predicate.to_string(), Box::new(run.matching(predicate))),
        Watcher::Keys { builder, .. } => {
            let keys = builder.finish()?;
            refuse_duplicates(&keys, &table.schema)?;
            let condition = format!("{} IN ({} keys)", key_columns_text(&keys, &table.schema)?, keys.len());
            (condition, Box::new(with_key_in(keys, table, zone)))
        }
        Watcher::Partitions => {
            let keys = partitions_of(&added.files, &table, zone)?;
            let names: Vec<&str> = table.layout.partitioning.fields.iter().map(|field| field.name.as_str()).collect();
            let condition = format!("({}) IN ({} partitions)", names.join(", "), keys.len());
            (condition, Box::new(with_key_in(keys, table, zone)))
        }
    };
    let job = Job::after_reading(Target::Matching(filter), &notes);
    Ok(Job { condition: Some(condition), isolation: Isolation::Serializable, added: Some(added), ..job }.into())
}

pub(super) fn refuse_empty(run: &Run, added: &AddedFiles) -> Result<()> {
    if added.files.is_empty() && !run.options.allow_empty {
        let message = "the input has no rows, so this overwrite could only delete; nothing was committed. If that is \
                       intended, allow empty input (--allow-empty)";
        return Err(Error::new(ErrorKind::Guard, message));
    }
    Ok(())
}

impl Watcher {
    fn new(run: &Run, table: &TableState, replace: Replace) -> Result<Self> {
        let predicate = match replace {
            Replace::Where(predicate) => predicate,
            Replace::All => Predicate::always(),
            Replace::On(names) => return Self::keys(&table.schema, &names, run.clock.zone),
            Replace::Partitions if table.layout.partitioning.fields.is_empty() => {
                return Err(Error::invalid(format!(
                    "{} is not partitioned; say what to replace with --where, --on or --all",
                    table.name
                )));
            }
            Replace::Partitions => return Ok(Self::Partitions),
        };
        let bound = predicate.bind(&run.table, &table.schema, run.clock)?;
        Ok(Self::Within { predicate, bound, rows_seen: 0 })
    }

    fn keys(schema: &Schema, names: &[String], zone: Zone) -> Result<Self> {
        let mut columns: Vec<KeyColumn> = Vec::new();
        for name in names {
            let field = schema.column(name)?;
            if columns.iter().any(|column| column.field == field.id) {
                return Err(Error::invalid(format!("the key names column \"{}\" twice; name it once", field.name)));
            }
            columns.push(KeyColumn { field: field.id, ty: field.ty.clone(), transform: Transform::Identity });
        }
        if columns.is_empty() {
            return Err(Error::invalid("the key has no columns; name at least one"));
        }
        let fields = columns.iter().map(|column| column.field).collect();
        Ok(Self::Keys { fields, builder: KeySetBuilder::new(columns, zone)? })
    }

    fn see(&mut self, schema: &Schema, batch: &RecordBatch) -> Result<()> {
        match self {
            Self::Partitions => Ok(()),
            Self::Keys { fields, builder } => {
                let columns = Columns::from_batch(schema, batch, fields)?;
                builder.push(&fields.iter().map(|id| columns.get(*id).cloned()).collect::<Result<Vec<_>>>()?)
            }
            Self::Within { bound, rows_seen, .. } => {
                let columns = Columns::from_batch(schema, batch, bound.columns())?;
                let Some(outside) = (!&bound.evaluate(&columns)?).set_indices().next() else {
                    *rows_seen += batch.num_rows() as u64;
                    return Ok(());
                };
                let values = bound.columns().iter().map(|id| {
                    let field = schema.field(*id)?;
                    assignment(&field.name, &Value::from_array(columns.get(*id)?, outside)?, &field.ty)
                });
                Err(Error::invalid(format!(
                    "input row {} ({}) does not meet the overwrite's condition, so a rerun would double it; widen the \
                     condition or leave the row out",
                    *rows_seen + outside as u64 + 1,
                    values.collect::<Result<Vec<_>>>()?.join(", ")
                )))
            }
        }
    }
}

fn refuse_duplicates(keys: &KeySet, schema: &Schema) -> Result<()> {
    let Some(key) = keys.duplicate() else { return Ok(()) };
    let parts = keys.columns().iter().zip(key);
    let parts = parts.map(|(column, value)| assignment(&schema.field(column.field)?.name, value, &column.ty));
    Err(Error::invalid(format!(
        "the input has more than one row with the key {}; keep one of them, or add the columns that tell them apart \
         to the key (--on)",
        parts.collect::<Result<Vec<_>>>()?.join(", ")
    )))
}

fn assignment(name: &str, value: &Value, ty: &Type) -> Result<String> {
    Ok(if value.is_null() { format!("{name} IS NULL") } else { format!("{name} = {:?}", value.to_text(ty)?) })
}

/// Partitions as keys of rows, since inlined rows and older files have no usable partition value.
fn partitions_of(files: &[NewDataFile], table: &TableState, zone: Zone) -> Result<KeySet> {
    let mut columns = Vec::new();
    let mut parts: Vec<ArrayRef> = Vec::new();
    for (index, key) in table.layout.partitioning.fields.iter().enumerate() {
        let ty = table.schema.field(key.source)?.ty.clone();
        let values: Vec<Value> = files.iter().filter_map(|file| file.partition.get(index).cloned()).collect();
        parts.push(value::to_array(&values, &key.transform.result_type(&ty)?)?);
        columns.push(KeyColumn { field: key.source, ty, transform: key.transform.clone() });
    }
    let mut builder = KeySetBuilder::new(columns, zone)?;
    builder.push(&parts)?;
    builder.finish()
}

fn with_key_in(keys: KeySet, read_for: Arc<TableState>, zone: Zone) -> impl Filter {
    let keys = Arc::new(keys);
    move |schema: &Schema| {
        confirm_key_columns(&keys, &read_for, schema)?;
        Ok(rows_where(BoundPredicate::keys(Arc::clone(&keys)), zone))
    }
}
