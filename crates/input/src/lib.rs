//! Rows and keys as users bring them, turned into the table's own types.
//!
//! An input has one or more parts: its files, or its stream of batches. A format's reader cuts each part into tasks,
//! and each task converts its rows on whichever core is free.

mod compression;
mod conventions;
mod defaults;
mod events;
mod expansion;
mod files;
mod fingerprint;
mod folders;
mod infer;
mod input_file;
mod ipc;
mod json;
mod json_value;
mod key_name;
mod listing;
mod names;
mod options;
mod parquet;
mod part;
mod pattern;
mod read;
mod remote;
mod schema;
mod source;
mod target;
mod task;
#[cfg(test)]
mod tests;
mod text;
mod typed;
mod values;
mod workbook;

use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema as ArrowSchema, SchemaRef};
use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt, future, stream};
use lakecull_core::predicate::KeySetBuilder;
use lakecull_core::{Error, Field, Result, Schema, Zone, add_counts};
use lakecull_exec::source::{Fingerprint, KeySource, Notes, ReadKeys, RowRequest, RowSource};
use lakecull_exec::workers::compute;
use lakecull_storage::Storage;

use crate::files::Files;
pub use crate::json_value::embed_json;
pub use crate::key_name::KeyName;
use crate::listing::Listing;
pub use crate::options::{EpochUnit, InputFormat, ReadOptions};
use crate::part::Chunk;
use crate::source::Source;
use crate::target::Target;
pub use crate::text::needs_csv_quotes;
pub use crate::typed::convert_array;

/// Rows or keys to read: files, standard input or Arrow batches.
///
/// Columns are matched to the table's by name, ignoring letter case. A column that the table lacks is refused, and so
/// is a value that the table's type cannot hold exactly. [`ReadOptions`] settles what an input leaves open.
pub struct Input {
    origin: Origin,
    options: ReadOptions,
    /// Kept once it is known, because taking it turns a stream into a file.
    content_digest: Option<Fingerprint>,
}

enum Origin {
    Files(Files),
    Batches(Vec<RecordBatch>),
    /// The mutex only makes an input shareable between threads.
    Stream(SchemaRef, Mutex<BoxStream<'static, Result<RecordBatch>>>),
}

impl Input {
    /// Parquet, Arrow, CSV, JSON or `.xlsx` files, or for keys plain lines. Any of them may be compressed with gzip or
    /// zstd.
    ///
    /// A path is a file, a folder, a pattern such as `out/**/*.csv`, the URL of any of these in object storage, or `-`
    /// for standard input. Folders and wildcards leave out names that start with `.` or `_`, and fail with
    /// [`NotFound`](lakecull_core::ErrorKind::NotFound) if no file remains. A folder in a path that is named like
    /// `day=2026-03-01` gives its files that column. URLs are read through the stores of the lake that is changed.
    pub fn files(paths: impl IntoIterator<Item = impl Into<PathBuf>>, options: ReadOptions) -> Self {
        Self::new(Origin::Files(Files::Named(paths.into_iter().map(Into::into).collect(), None))).options(options)
    }

    /// Reads URLs through a lake's stores, unless it has been given some. The lake's counts leave the input out.
    #[doc(hidden)]
    #[must_use]
    pub fn or_storage(mut self, lake: &Storage) -> Self {
        if let Origin::Files(Files::Named(_, storage @ None)) = &mut self.origin {
            *storage = Some(lake.metered());
        }
        self
    }

    /// Batches in memory. To create a table from them there must be at least one, even if it is empty.
    pub fn batches(batches: impl IntoIterator<Item = RecordBatch>) -> Self {
        Self::new(Origin::Batches(batches.into_iter().collect()))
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
        Self::new(Origin::Stream(schema, Mutex::new(batches.boxed())))
    }

    fn new(origin: Origin) -> Self {
        Self { origin, options: ReadOptions::default(), content_digest: None }
    }

    /// Replaces the options. Batches need them to have other columns than the table has.
    #[must_use]
    pub fn options(self, options: ReadOptions) -> Self {
        Self { options, ..self }
    }

    /// The columns of a table that would hold this input. The input can still be read afterwards.
    #[doc(hidden)]
    pub async fn infer_schema(&mut self) -> Result<Schema> {
        match &mut self.origin {
            Origin::Stream(schema, _) => schema::from_arrow(schema),
            Origin::Batches(batches) => match batches.first() {
                Some(batch) => schema::from_arrow(batch.schema_ref()),
                None => Err(Error::invalid("there is no batch to take the table's columns from")),
            },
            Origin::Files(files) => files.look_ahead(&self.options, infer::from_files).await,
        }
    }

    async fn content_digest(&mut self) -> Result<Fingerprint> {
        if let Some(digest) = self.content_digest {
            return Ok(digest);
        }
        let digest = match &mut self.origin {
            Origin::Files(files) => files.look_ahead(&self.options, fingerprint::of_files).await?,
            Origin::Batches(batches) => fingerprint::of_batches(batches.clone()).await?,
            Origin::Stream(schema, batches) => {
                let batches = batches.get_mut().unwrap_or_else(PoisonError::into_inner);
                let (digest, copy) = fingerprint::of_stream(schema, batches).await?;
                let sources = vec![Source::for_copy(read::BATCHES_NAME, copy)];
                self.origin = Origin::Files(Files::Listed(Listing { sources, warnings: Vec::new() }));
                digest
            }
        };
        Ok(*self.content_digest.insert(digest))
    }

    async fn fingerprint_with(&mut self, on: &[KeyName]) -> Result<Fingerprint> {
        fingerprint::combine(self.content_digest().await?, &self.options, on)
    }
}

#[async_trait]
impl RowSource for Input {
    async fn fingerprint(&mut self) -> Result<Fingerprint> {
        self.fingerprint_with(&[]).await
    }

    fn rows(self: Box<Self>, request: RowRequest) -> BoxStream<'static, Result<RecordBatch>> {
        let schema = match request.schema.fields.iter().map(Field::to_arrow).collect::<Result<Vec<_>>>() {
            Ok(fields) => Arc::new(ArrowSchema::new(fields)),
            Err(error) => return stream::iter([Err(error)]).boxed(),
        };
        let batches = self.origin.chunks(Target::for_rows(request, self.options)).and_then(move |chunk| {
            future::ready(RecordBatch::try_new(Arc::clone(&schema), chunk.columns).map_err(Error::from))
        });
        batches.try_filter(|batch| future::ready(batch.num_rows() > 0)).boxed()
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
        self.input.fingerprint_with(&self.on).await
    }

    async fn keys(self: Box<Self>, schema: Arc<Schema>, zone: Zone, notes: Notes) -> Result<ReadKeys> {
        let target = Target::for_keys(&schema, &self.on, zone, self.input.options, notes)?;
        let parts = self.on.iter().map(|key| key.bind(&schema, target.clock));
        let mut builder = KeySetBuilder::of_expressions(parts.collect::<Result<_>>()?, zone)?;
        let (mut read, mut blank) = (0, 0);
        let mut chunks = self.input.origin.chunks(target);
        while let Some(chunk) = chunks.try_next().await? {
            read = add_counts(read, chunk.columns.first().map_or(0, |part| part.len() as u64))?;
            blank = add_counts(blank, chunk.blank)?;
            builder = compute(move || builder.push(&chunk.columns).map(|()| builder)).await?;
        }
        Ok(ReadKeys { set: compute(move || builder.finish()).await?, read, blank })
    }
}

impl Origin {
    fn chunks(self, target: Target) -> BoxStream<'static, Result<Chunk>> {
        let target = Arc::new(target);
        task::run_in_order(match self {
            Self::Files(files) => read::files(files, target),
            Self::Batches(batches) => read::batches(stream::iter(batches).map(Ok).boxed(), target),
            Self::Stream(_, batches) => {
                read::batches(batches.into_inner().unwrap_or_else(PoisonError::into_inner), target)
            }
        })
    }
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut input = f.debug_tuple("Input");
        match &self.origin {
            Origin::Files(files) => input.field(files),
            Origin::Batches(batches) => input.field(&batches.first().map(RecordBatch::schema)),
            Origin::Stream(schema, _) => input.field(schema),
        };
        input.field(&self.options).finish()
    }
}
