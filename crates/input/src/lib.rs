//! Rows and keys as users bring them, turned into the table's own types.
//!
//! A source cuts its input into jobs, in order. Each job converts its part on whichever core is free.

mod defaults;
mod infer;
mod json;
mod key_name;
mod names;
mod options;
mod parquet;
mod parquet_pages;
mod source;
mod target;
#[cfg(test)]
mod tests;
mod text;
mod typed;

use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt, future, stream};
use lakecull_core::partition::Transform;
use lakecull_core::predicate::{Clock, KeyColumn, KeySetBuilder};
use lakecull_core::{Error, FieldId, Result, Schema, Zone, add_counts};
use lakecull_exec::source::{Fingerprint, KeySource, Notes, ReadKeys, RowRequest, RowSource};

pub use self::key_name::KeyName;
pub use self::options::{InputFormat, ReadOptions};
use self::source::Source;
use self::target::{Chunk, Job, Target};
use lakecull_exec::workers::compute;
use lakecull_exec::workers::cores;

/// Each job in progress holds a few megabytes.
const MOST_CONCURRENT_JOBS: usize = 8;

/// Rows or keys to read: files, standard input or Arrow batches.
///
/// Columns are matched to the table's by name, ignoring letter case. A value that the table's type cannot hold
/// exactly is refused.
pub struct Input {
    origin: Origin,
    options: ReadOptions,
    notes: Notes,
    placing: Vec<(FieldId, IfAbsent)>,
}

/// What happens when an input lacks a column, and the column has no default.
#[derive(Clone, Copy, Debug)]
pub(crate) enum IfAbsent {
    Warn,
    Refuse,
}

enum Origin {
    Files(Vec<Source>),
    /// The mutex only makes an input shareable between threads.
    Batches(Option<SchemaRef>, Mutex<BoxStream<'static, Result<RecordBatch>>>),
}

impl Input {
    /// Parquet, CSV or JSON Lines files, or for keys plain lines. The path `-` is standard input.
    pub fn files(paths: impl IntoIterator<Item = impl Into<PathBuf>>, options: ReadOptions) -> Self {
        let sources = paths.into_iter().map(|path| Source::new(path.into())).collect();
        Self { origin: Origin::Files(sources), options, notes: Notes::default(), placing: Vec::new() }
    }

    /// Batches in memory. To create a table from them there must be at least one, even if it is empty.
    pub fn batches(batches: impl IntoIterator<Item = RecordBatch>) -> Self {
        let batches: Vec<RecordBatch> = batches.into_iter().collect();
        Self::from_batches(batches.first().map(RecordBatch::schema), stream::iter(batches).map(Ok).boxed())
    }

    /// A stream of batches. An error in it fails the operation.
    pub fn stream<E>(schema: SchemaRef, batches: impl Stream<Item = Result<RecordBatch, E>> + Send + 'static) -> Self
    where
        E: Into<Box<dyn std::error::Error + Send + Sync>>,
    {
        let batches = batches.map_err(|error| match error.into().downcast::<Error>() {
            Ok(ours) => *ours,
            Err(other) => Error::invalid(format!("the input stream failed: {other}")).with_source(other),
        });
        Self::from_batches(Some(schema), batches.boxed())
    }

    fn from_batches(schema: Option<SchemaRef>, batches: BoxStream<'static, Result<RecordBatch>>) -> Self {
        let origin = Origin::Batches(schema, Mutex::new(batches));
        Self { origin, options: ReadOptions::default(), notes: Notes::default(), placing: Vec::new() }
    }

    /// Names the columns that say where a row goes.
    pub(crate) fn placed_by(mut self, fields: impl IntoIterator<Item = FieldId>, if_absent: IfAbsent) -> Self {
        self.placing.extend(fields.into_iter().map(|field| (field, if_absent)));
        self
    }

    /// Where reading will leave its warnings.
    #[cfg(test)]
    pub(crate) fn notes(&self) -> Notes {
        self.notes.clone()
    }

    /// The columns of a table that would hold this input. The input can still be read afterwards.
    #[doc(hidden)]
    pub async fn infer_schema(&mut self) -> Result<Schema> {
        match &mut self.origin {
            Origin::Batches(Some(schema), _) => infer::from_arrow(schema),
            Origin::Batches(None, _) => Err(Error::invalid("there is no batch to take the table's columns from")),
            Origin::Files(sources) => {
                self.options.validate()?;
                let (mut kept, options) = (sources.clone(), self.options.clone());
                let schema;
                (schema, *sources) =
                    source::off_runtime(move || Ok((infer::from_files(&mut kept, &options)?, kept))).await?;
                Ok(schema)
            }
        }
    }

    /// The rows, matched to the table's columns by name, converted without loss and completed with defaults.
    pub(crate) fn rows(self, table: Arc<Schema>, clock: Clock) -> BoxStream<'static, Result<RecordBatch>> {
        let schema = match table.to_arrow(&table.column_ids()) {
            Ok(schema) => schema,
            Err(error) => return stream::iter([Err(error)]).boxed(),
        };
        let mut target = Target::for_rows(&table, clock, self.options, self.notes);
        target.placing = self.placing;
        let batches = self.origin.chunks(target).and_then(move |chunk| {
            future::ready(RecordBatch::try_new(Arc::clone(&schema), chunk.columns).map_err(Error::from))
        });
        batches.try_filter(|batch| future::ready(batch.num_rows() > 0)).boxed()
    }

    /// The keys, in the types of the table's columns. A key with a blank part is counted and left out.
    pub(crate) async fn keys(self, table: Arc<Schema>, on: &[KeyName], zone: Zone) -> Result<ReadKeys> {
        let target = Target::for_keys(&table, on, zone, self.options, self.notes)?;
        let parts = target.fields.iter().map(|field| KeyColumn {
            field: field.id,
            ty: field.ty.clone(),
            transform: Transform::Identity,
        });
        let mut builder = KeySetBuilder::new(parts.collect(), zone)?;
        let (mut read, mut blank) = (0, 0);
        let mut chunks = self.origin.chunks(target);
        while let Some(chunk) = chunks.try_next().await? {
            read = add_counts(read, chunk.columns.first().map_or(0, |part| part.len() as u64))?;
            blank = add_counts(blank, chunk.blank)?;
            builder = compute(move || builder.push(&chunk.columns).map(|()| builder)).await?;
        }
        Ok(ReadKeys { set: compute(move || builder.finish()).await?, read, blank })
    }
}

#[async_trait]
impl RowSource for Input {
    async fn fingerprint(&mut self) -> Result<Fingerprint> {
        Ok(Fingerprint::default())
    }

    fn rows(self: Box<Self>, request: RowRequest) -> BoxStream<'static, Result<RecordBatch>> {
        let input = self.placed_by(request.key_columns, IfAbsent::Refuse);
        let input = input.placed_by(request.partition_columns, IfAbsent::Warn);
        Self::rows(Self { notes: request.notes, ..input }, request.schema, request.clock)
    }
}

/// An input, and its columns that make a key.
#[derive(Debug)]
pub struct KeyInput {
    /// The keys.
    pub input: Input,
    /// The columns that make a key.
    pub on: Vec<KeyName>,
}

#[async_trait]
impl KeySource for KeyInput {
    async fn fingerprint(&mut self) -> Result<Fingerprint> {
        Ok(Fingerprint::default())
    }

    async fn keys(self: Box<Self>, schema: Arc<Schema>, zone: Zone, notes: Notes) -> Result<ReadKeys> {
        Input { notes, ..self.input }.keys(schema, &self.on, zone).await
    }
}

impl Origin {
    fn chunks(self, target: Target) -> BoxStream<'static, Result<Chunk>> {
        let target = Arc::new(target);
        let jobs: BoxStream<'static, Result<Job>> = match self {
            Self::Files(sources) => source::jobs(sources, target),
            Self::Batches(_, batches) => {
                let mut rows_before = 0;
                let batches = batches.into_inner().unwrap_or_else(PoisonError::into_inner);
                let jobs = batches.map_ok(move |batch| {
                    stream::iter(typed::jobs(&target, "the input", &batch, &mut rows_before)).map(Ok)
                });
                jobs.try_flatten().boxed()
            }
        };
        // A source's error waits its turn, so that the first fault in the input is the one reported.
        let chunks = jobs.map(|job| async move { compute(job?).await });
        chunks.buffered((cores() + 1).min(MOST_CONCURRENT_JOBS)).boxed()
    }
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.origin {
            Origin::Files(sources) => f.debug_tuple("Input").field(sources).field(&self.options).finish(),
            Origin::Batches(schema, _) => f.debug_tuple("Input").field(schema).finish(),
        }
    }
}
