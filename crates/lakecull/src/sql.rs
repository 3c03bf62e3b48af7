use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{Schema as ArrowSchema, SchemaRef};
use futures::StreamExt;
use futures::stream::BoxStream;
use lakecull_core::{Error, Field, FieldId, Result, Type, value};
use lakecull_datafusion::datafusion::prelude::SessionContext;
use lakecull_datafusion::{LakeCatalog, Outcome};
use lakecull_exec::ops::Options;

use crate::{Change, Lake, Report, Rows};

/// What a SQL statement gave.
#[derive(Debug)]
#[non_exhaustive]
pub enum SqlOutcome {
    /// The rows of a query.
    Rows(Rows),
    /// The plan of an EXPLAIN.
    Plan(String),
    /// The report of an UPDATE, DELETE, INSERT or TRUNCATE.
    #[non_exhaustive]
    Changed {
        /// What it did.
        report: Report,
    },
    /// The plan and the report of one that ran under EXPLAIN ANALYZE.
    #[non_exhaustive]
    Analyzed {
        /// The plan, with its metrics.
        plan: String,
        /// What it did.
        report: Report,
    },
}

impl Lake {
    /// Runs one SELECT, INSERT, UPDATE, DELETE, TRUNCATE or EXPLAIN, with this lake as the default catalog.
    ///
    /// Values compare by DataFusion's rules, but an UPDATE's assignments are those of [`Table::update`](crate::Table::update).
    /// A retry of a statement with a subquery runs the whole statement again.
    pub fn sql(&self, statement: impl Into<String>) -> Change<SqlOutcome> {
        let (engine, statement) = (self.engine.clone(), statement.into());
        Change::new(move |options| async move {
            refuse_cluster(&options)?;
            Ok(match lakecull_datafusion::run(engine, options, &statement).await? {
                Outcome::Rows(schema, batches) => SqlOutcome::Rows(in_table_types(&schema, batches)?),
                Outcome::Plan(plan) => SqlOutcome::Plan(plan),
                Outcome::Changed(report) => SqlOutcome::Changed { report: *report },
                Outcome::Analyzed(plan, report) => SqlOutcome::Analyzed { plan, report: *report },
            })
        })
    }

    /// Makes this lake the catalog `name` of a DataFusion context, and teaches the context to plan DELETE on it.
    ///
    /// The options that are set on the result hold for every statement that changes one of the lake's tables, so
    /// an idempotency key is refused, and cancelling stops all later ones. The context's own query planner goes on
    /// planning everything else, so install that one first.
    pub fn register(&self, context: &SessionContext, name: impl Into<String>) -> Change<()> {
        let (engine, context, name) = (self.engine.clone(), context.clone(), name.into());
        Change::new(move |options| async move {
            refuse_cluster(&options)?;
            if options.idempotency_key.is_some() {
                // Every statement after the first would be taken for its rerun, and do nothing.
                return Err(Error::invalid("an idempotency key names one change, so give it to `Lake::sql` instead"));
            }
            context.register_catalog(name, Arc::new(LakeCatalog::open(engine, options).await?));
            lakecull_datafusion::install(&context);
            Ok(())
        })
    }
}

fn refuse_cluster(options: &Options) -> Result<()> {
    match options.runner.is_none() {
        true => Ok(()),
        false => Err(Error::unsupported("SQL statements do not run on a cluster; use a table's delete or delete_keys")),
    }
}

/// A query's rows in the Arrow forms that a scan has. A type that no table can hold becomes text.
fn in_table_types(schema: &SchemaRef, batches: BoxStream<'static, Result<RecordBatch>>) -> Result<Rows> {
    let fields = schema
        .fields()
        .iter()
        .map(|field| Field::new(FieldId(0), field.name(), value::type_of(field).unwrap_or(Type::Varchar)));
    let fields: Vec<Field> = fields.collect();
    let schema = Arc::new(ArrowSchema::new(fields.iter().map(Field::to_arrow).collect::<Result<Vec<_>>>()?));
    let wanted = Arc::clone(&schema);
    let batches = batches.map(move |batch| {
        let (batch, exactly) = (batch?, CastOptions { safe: false, ..CastOptions::default() });
        let columns = batch.columns().iter().zip(wanted.fields());
        let columns = columns.map(|(values, field)| cast_with_options(values, field.data_type(), &exactly));
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(Arc::clone(&wanted), columns.collect::<Result<_, _>>()?, &options)?)
    });
    Ok(Rows { schema, fields, snapshot: None, batches: batches.boxed() })
}
