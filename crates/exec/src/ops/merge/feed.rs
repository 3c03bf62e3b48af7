//! Reads a merge's input, and keeps it for every attempt.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use lakecull_core::predicate::{BoundPredicate, KeySketch};
use lakecull_core::{Result, TableState};

use super::events::{Events, Shape};
use crate::ops::context::ChangeContext;
use crate::ops::keyed::{Key, Rounds, Spool, Spooled, confirm_orderable};
use crate::source::{EventRequest, EventSource, MergeRules, Notes};
use crate::workers::compute;
use crate::write::confirm_writable;

/// All events of an input.
pub(super) struct Feed {
    /// The table as it was when they were read.
    pub(super) read_for: Arc<TableState>,
    pub(super) shape: Arc<Shape>,
    pub(super) rows: u64,
    /// TRUE for every stored row that has an event's key. If the events are on disk, it is TRUE for a few others too.
    pub(super) keys: BoundPredicate,
    pub(super) kept: Kept,
    /// Whether some events have a column that others lack, so that a superseded one may still give a value.
    pub(super) is_ragged: bool,
    pub(super) warnings: Vec<String>,
    pub(super) used_zone: bool,
}

/// Where the events are.
pub(super) enum Kept {
    /// The input has no rows.
    Nowhere,
    InMemory(Arc<Events>),
    OnDisk(Rounds),
}

impl Feed {
    #[tracing::instrument(name = "read input", skip_all)]
    pub(super) async fn read(
        context: &ChangeContext,
        table: Arc<TableState>,
        source: Box<dyn EventSource>,
        rules: &MergeRules,
    ) -> Result<Self> {
        confirm_writable(&table)?;
        let (key, notes, options) = (Key::named(&table.schema, &rules.on)?, Notes::default(), &context.options);
        let request = EventRequest {
            table: context.table.clone(),
            schema: Arc::clone(&table.schema),
            clock: context.clock,
            key_columns: key.fields.iter().map(|field| field.id).collect(),
            match_nulls: options.match_nulls,
            rules: rules.clone(),
            notes: notes.clone(),
        };
        let mut input = source.events(request).await?;
        input.order.iter().try_for_each(confirm_orderable)?;
        let shape = Arc::new(Shape::new(&table.schema, key.clone(), input.order, input.defaults, context.clock)?);

        let (mut spool, mut rows) = (Spool::new(key.clone(), options.spill_after, table.layout.is_encrypted), 0);
        let mut given = vec![0; table.schema.fields.len()];
        while let Some(events) = input.batches.try_next().await? {
            given.iter_mut().zip(&events.given).for_each(|(count, rows)| *count += rows.count_set_bits() as u64);
            let batch = Shape::pack(events)?;
            rows += batch.num_rows() as u64;
            // A job would wait behind the input's own, and no more of those start meanwhile.
            if spool.has_room_for(&batch) {
                spool.push(batch)?;
            } else {
                spool = compute(move || spool.push(batch).map(|()| spool)).await?;
            }
        }
        let (mut sketch, cancel) = (KeySketch::new(&key.columns(), rows), options.cancel.clone());
        let (spooled, sketch) = compute(move || {
            let spooled = spool.finish(|keys| cancel.check().map(|()| sketch.add(keys)))?;
            Ok((spooled, sketch))
        })
        .await?;

        let (kept, keys) = match spooled {
            Spooled::OnDisk(rounds) => (Kept::OnDisk(rounds), sketch.into_predicate()),
            Spooled::InMemory(batches) => {
                let shape = Arc::clone(&shape);
                compute(move || keep_in_memory(shape, batches)).await?
            }
        };
        let is_ragged = given.iter().any(|count| (1..rows).contains(count));
        Ok(Self {
            read_for: table,
            shape,
            rows,
            keys,
            kept,
            is_ragged,
            warnings: notes.take(),
            used_zone: notes.used_zone(),
        })
    }
}

/// The events, and their keys as a set, which rules out single row groups and pages.
fn keep_in_memory(shape: Arc<Shape>, batches: Vec<RecordBatch>) -> Result<(Kept, BoundPredicate)> {
    let Some(events) = Events::load(shape, batches.into_iter().map(Ok), usize::MAX)? else {
        return Ok((Kept::Nowhere, BoundPredicate::never()));
    };
    let keys = BoundPredicate::keys(Arc::new(events.key_set()?));
    Ok((Kept::InMemory(Arc::new(events)), keys))
}
