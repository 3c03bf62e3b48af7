use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};
use lakecull_core::predicate::{Clock, Predicate};
use lakecull_core::{Field, Result, Schema, Selection, SnapshotId, TableState, Zone};

use crate::convert::narrowed;
use crate::{IntoPredicate, Table};

/// A read of one snapshot of a table, with its deletes applied. Commits made while it runs do not show in it.
///
/// An unknown column or a malformed filter is [`InvalidInput`](crate::ErrorKind::InvalidInput), an expired snapshot is
/// [`NotFound`](crate::ErrorKind::NotFound), and a missing or damaged file is [`Corrupt`](crate::ErrorKind::Corrupt).
///
/// ```no_run
/// # async fn example(events: lakecull::Table) -> lakecull::Result<()> {
/// let batches = events.scan().filter("user_id = 42").columns(["ts", "kind"]).collect().await?;
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
#[must_use]
pub struct Scan {
    table: Table,
    filter: Option<Result<Predicate>>,
    snapshot: Option<SnapshotId>,
    columns: Option<Vec<String>>,
    zone: Zone,
}

impl Scan {
    pub(crate) fn new(table: Table) -> Self {
        Self { table, filter: None, snapshot: None, columns: None, zone: Zone::UTC }
    }

    /// Keeps only the rows for which this is TRUE. A subquery on this table reads the same snapshot.
    pub fn filter(self, predicate: impl IntoPredicate) -> Self {
        Self { filter: Some(narrowed(self.filter, predicate)), ..self }
    }

    /// Reads this snapshot instead of the newest.
    pub fn snapshot(self, snapshot: SnapshotId) -> Self {
        Self { snapshot: Some(snapshot), ..self }
    }

    /// Returns these top-level columns instead of all.
    pub fn columns(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { columns: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// The zone of times without an offset. The default is UTC.
    pub fn time_zone(self, zone: Zone) -> Self {
        Self { zone, ..self }
    }

    /// Counts the rows, reading only the files that statistics leave open.
    pub async fn count(self) -> Result<u64> {
        let engine = self.table.engine.clone();
        let state = self.columns(Vec::<String>::new()).load().await?;
        engine.reader(&state).count().await
    }

    /// Streams the rows, in bounded memory.
    pub async fn stream(self) -> Result<Rows> {
        let engine = self.table.engine.clone();
        let state = self.load().await?;
        let output = &state.selection.output;
        Ok(Rows {
            schema: state.schema.to_arrow(output)?,
            fields: output.iter().map(|id| state.schema.field(*id).cloned()).collect::<Result<_>>()?,
            snapshot: state.snapshot,
            batches: engine.reader(&state).scan(),
        })
    }

    /// All the rows, in memory.
    pub async fn collect(self) -> Result<Vec<RecordBatch>> {
        self.stream().await?.try_collect().await
    }

    async fn load(self) -> Result<Arc<TableState>> {
        let Self { table, filter, snapshot, columns, zone } = self;
        let predicate = filter.transpose()?.unwrap_or_else(Predicate::always);
        let clock = Clock { now: chrono::Utc::now(), zone };
        let predicate = table.engine.answer(&table.name, snapshot, predicate, clock).await?;
        let select = |schema: &Schema| {
            let output = match &columns {
                Some(names) => schema.columns(names)?.into_iter().map(|field| field.id).collect(),
                None => schema.column_ids(),
            };
            Ok(Selection { predicate: predicate.bind(&table.name, schema, clock)?, output, zone })
        };
        table.engine.load(&table.name, snapshot, &select).await
    }
}

/// The rows of a [`Scan`], as a stream of Arrow batches.
pub struct Rows {
    pub(crate) schema: SchemaRef,
    pub(crate) fields: Vec<Field>,
    pub(crate) snapshot: Option<SnapshotId>,
    pub(crate) batches: BoxStream<'static, Result<RecordBatch>>,
}

impl Rows {
    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    /// The snapshot that is being read; none for a SQL query, and for an Iceberg table that has never been written to.
    pub fn snapshot(&self) -> Option<SnapshotId> {
        self.snapshot
    }
}

impl Stream for Rows {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.batches.poll_next_unpin(context)
    }
}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").field("schema", &self.schema).field("snapshot", &self.snapshot).finish_non_exhaustive()
    }
}
