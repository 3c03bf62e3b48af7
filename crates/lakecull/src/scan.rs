use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use arrow::array::RecordBatch;
use arrow::datatypes::{SchemaRef, TimeUnit};
use chrono::{DateTime, Utc};
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use lakecull_core::predicate::{Clock, Predicate};
use lakecull_core::{Error, Field, Result, Schema, Selection, SnapshotId, TableState, Type, Value, Zone};
use lakecull_exec::ops::Sample;

use crate::convert::narrowed;
use crate::{IntoPredicate, Keys, Table};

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
    keys: Option<Keys>,
    when: When,
    columns: Option<Vec<String>>,
    limit: Option<u64>,
    zone: Zone,
}

/// Which snapshot a scan reads.
#[derive(Debug)]
enum When {
    Newest,
    Snapshot(SnapshotId),
    Time(DateTime<Utc>),
    /// A time that is read once the zone is known.
    Text(String),
}

impl Scan {
    pub(crate) fn new(table: Table) -> Self {
        Self { table, filter: None, keys: None, when: When::Newest, columns: None, limit: None, zone: Zone::UTC }
    }

    /// Keeps only the rows for which this is TRUE. A subquery on this table reads the same snapshot.
    pub fn filter(self, predicate: impl IntoPredicate) -> Self {
        Self { filter: Some(narrowed(self.filter, predicate)), ..self }
    }

    /// Keeps only the rows whose key is in a list: those that [`Table::delete_keys`] would delete.
    pub fn keys(self, keys: Keys) -> Self {
        Self { keys: Some(keys), ..self }
    }

    /// Stops after this many rows. They are the first in the table's files, which have no promised order.
    pub fn limit(self, rows: u64) -> Self {
        Self { limit: Some(rows), ..self }
    }

    /// Reads the snapshot that was the newest at this time. If that has expired, or the table did not exist yet, the scan
    /// is [`NotFound`](crate::ErrorKind::NotFound).
    pub fn at(self, time: DateTime<Utc>) -> Self {
        Self { when: When::Time(time), ..self }
    }

    /// Like [`at`](Self::at), for a time such as `2026-03-01 12:00`. A date alone means the start of that day, and a time
    /// without an offset is read in the scan's [zone](Self::time_zone).
    pub fn at_text(self, time: impl Into<String>) -> Self {
        Self { when: When::Text(time.into()), ..self }
    }

    /// Reads this snapshot instead of the newest.
    pub fn snapshot(self, snapshot: SnapshotId) -> Self {
        Self { when: When::Snapshot(snapshot), ..self }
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
        let (engine, limit) = (self.table.engine.clone(), self.limit);
        let state = self.columns(Vec::<String>::new()).load().await?;
        Ok(engine.reader(&state).count().await?.min(limit.unwrap_or(u64::MAX)))
    }

    /// Streams the rows, in bounded memory.
    pub async fn stream(self) -> Result<Rows> {
        let (engine, limit) = (self.table.engine.clone(), self.limit);
        let state = self.load().await?;
        let output = &state.selection.output;
        state.schema.confirm_readable(output)?;
        Ok(Rows {
            schema: state.schema.to_arrow(output)?,
            fields: output.iter().map(|id| state.schema.field(*id).cloned()).collect::<Result<_>>()?,
            snapshot: state.snapshot,
            batches: limit.into_iter().fold(engine.reader(&state).scan(), limited),
        })
    }

    /// All the rows, in memory.
    pub async fn collect(self) -> Result<Vec<RecordBatch>> {
        self.stream().await?.try_collect().await
    }

    async fn load(self) -> Result<Arc<TableState>> {
        let Self { table, mut filter, keys, when, columns, zone, .. } = self;
        let mut keys = keys.map(|keys| keys.into_list(table.engine.storage())).transpose()?;
        if let Some(condition) = keys.as_mut().and_then(|keys| keys.filter.take()) {
            filter = Some(narrowed(filter, condition));
        }
        let predicate = filter.transpose()?.unwrap_or_else(Predicate::always);
        table.engine.catalog().confirm_branch(&table.name).await?;
        let snapshot_at = |time| table.engine.catalog().snapshot_at(&table.name, time);
        let snapshot = match when {
            When::Newest => None,
            When::Snapshot(snapshot) => Some(snapshot),
            When::Time(time) => Some(snapshot_at(time).await?),
            When::Text(text) => Some(snapshot_at(instant(&text, zone)?).await?),
        };
        let clock = Clock { now: Utc::now(), zone };
        let predicate = table.engine.answer(&table.name, snapshot, predicate, clock).await?;
        let select = |schema: &Schema| {
            let output = match &columns {
                Some(names) => schema.columns(names)?.into_iter().map(|field| field.id).collect(),
                None => schema.column_ids(),
            };
            Ok(Selection { predicate: predicate.bind(&table.name, schema, clock)?, output, zone })
        };
        match keys {
            Some(keys) => table.engine.load_by_keys(&table.name, snapshot, keys, &select).await,
            None => table.engine.load(&table.name, snapshot, &select).await,
        }
    }
}

fn instant(text: &str, zone: Zone) -> Result<DateTime<Utc>> {
    let time = match Value::parse(text, &Type::TimestampTz(TimeUnit::Microsecond), zone) {
        Ok(Value::Integer(micros)) => i64::try_from(micros).ok().and_then(DateTime::from_timestamp_micros),
        _ => None,
    };
    time.ok_or_else(|| {
        Error::invalid(format!(
            "'{text}' is not a time for `Scan::at`; write it as 2026-03-01, 2026-03-01 12:00 or 2026-03-01T12:00:00+01:00"
        ))
    })
}

/// Ends with the last wanted row, and does not wait for another batch.
fn limited(batches: BoxStream<'static, Result<RecordBatch>>, rows: u64) -> BoxStream<'static, Result<RecordBatch>> {
    let next = |(mut batches, missing): (BoxStream<'static, Result<RecordBatch>>, u64)| async move {
        if missing == 0 {
            return Ok(None);
        }
        let Some(batch) = batches.try_next().await? else { return Ok(None) };
        let length = usize::try_from(missing).map_or(batch.num_rows(), |missing| missing.min(batch.num_rows()));
        Ok(Some((batch.slice(0, length), (batches, missing - length as u64))))
    };
    stream::try_unfold((batches, rows), next).boxed()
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

/// For [`encode`](Rows::encode).
impl From<&Sample> for Rows {
    fn from(sample: &Sample) -> Self {
        let batch = sample.batch().clone();
        let (schema, fields) = (batch.schema(), sample.fields().to_vec());
        Self { schema, fields, snapshot: None, batches: stream::iter([Ok(batch)]).boxed() }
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
