//! Rows and keys as users bring them, turned into the table's own types.
#![allow(unused_variables, clippy::todo)]

mod notes;
mod options;

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::Stream;
use futures::stream::BoxStream;
use lakecull_core::predicate::{Clock, KeySet};
use lakecull_core::{Result, Schema, Zone};

pub(crate) use notes::Notes;
pub use options::{InputFormat, ReadOptions};

/// Rows or keys to read: files, standard input or Arrow batches.
#[derive(Debug)]
pub struct Input(());

impl Input {
    /// Parquet, CSV or JSON Lines files, or for keys plain lines. The path `-` is standard input.
    pub fn files(paths: impl IntoIterator<Item = impl Into<PathBuf>>, options: ReadOptions) -> Self {
        todo!()
    }

    /// Batches in memory. There must be at least one, even if it is empty.
    pub fn batches(batches: impl IntoIterator<Item = RecordBatch>) -> Self {
        todo!()
    }

    /// A stream of batches.
    pub fn stream<E>(schema: SchemaRef, batches: impl Stream<Item = Result<RecordBatch, E>> + Send + 'static) -> Self
    where
        E: Into<Box<dyn std::error::Error + Send + Sync>>,
    {
        todo!()
    }

    /// Where reading will leave its warnings.
    pub(crate) fn notes(&self) -> Notes {
        Notes::default()
    }

    /// The columns of a table that would hold this input. The input can still be read afterwards.
    pub(crate) async fn infer_schema(&mut self) -> Result<Schema> {
        todo!()
    }

    /// The rows, matched to the table's columns by name, converted without loss and completed with defaults.
    pub(crate) fn rows(self, table: Arc<Schema>, clock: Clock) -> BoxStream<'static, Result<RecordBatch>> {
        todo!()
    }

    /// The keys, in the types of the table's columns. A key with a blank part is counted and left out.
    pub(crate) async fn keys(self, table: Arc<Schema>, on: &[KeyName], zone: Zone) -> Result<ReadKeys> {
        todo!()
    }
}

/// A key column: its name in the input and in the table.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeyName {
    /// The name in the input.
    pub input: String,
    /// The name in the table.
    pub table: String,
}

impl KeyName {
    /// A key column, from its two names.
    pub fn new(input: impl Into<String>, table: impl Into<String>) -> Self {
        Self { input: input.into(), table: table.into() }
    }

    /// Reads a list such as `tenant, uid=user_id`, where the input's name comes before the `=`.
    pub fn parse_list(text: &str) -> Result<Vec<Self>> {
        todo!()
    }
}

/// The keys of an input.
#[derive(Debug)]
pub(crate) struct ReadKeys {
    pub(crate) set: KeySet,
    /// Keys that are not blank, repeats included.
    pub(crate) read: u64,
    pub(crate) blank: u64,
}
