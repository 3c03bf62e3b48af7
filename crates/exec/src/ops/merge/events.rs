//! What a set of events does to stored rows, and which of them are left to insert.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, make_comparator};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp::distinct;
use arrow::compute::{SortOptions, interleave};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Float32Type, Float64Type, SchemaRef};
use lakecull_core::predicate::{Clock, KeyRows, KeySet, RowIndex};
use lakecull_core::{Error, Field, FieldId, Result, Schema, Type};

use super::text_order;
use crate::ops::keyed::{Key, Located, Parts, glance, hold, pick, unnamed};
use crate::read::FileBatch;
use crate::source::{DefaultValues, EventBatch};

/// What all events of one merge have in common.
pub(super) struct Shape {
    pub(super) fields: Vec<Field>,
    pub(super) key: Key,
    order: Option<Field>,
    /// The position of the order column, if the table has it.
    pub(super) stored_order: Option<usize>,
    defaults: DefaultValues,
    clock: Clock,
    arrow: SchemaRef,
}

/// Events that fit in memory, with one chosen for each key. No other event has any of these keys.
pub(super) struct Events {
    shape: Arc<Shape>,
    columns: Parts,
    /// Where the chosen events get each column from.
    sources: Vec<Source>,
    /// The events that have every column.
    complete: BooleanBuffer,
    deletes: BooleanBuffer,
    order: Option<KeyRows>,
    index: RowIndex,
}

/// Which event gives a column its value.
enum Source {
    /// Each event has the column.
    Own,
    /// None has it.
    Nowhere,
    /// For each chosen event, the latest with its key that has the column and that no delete follows.
    Latest(Vec<Option<u32>>),
}

/// Stored rows that may have an event's key.
pub(super) struct Candidates {
    /// By position in the table; none for a column that has not been read. The order column has been, unless these rows
    /// have been compared with it before.
    pub(super) columns: Vec<Option<ArrayRef>>,
    /// The event of each row, if that is known. Otherwise the key has been read.
    pub(super) events: Option<Vec<u32>>,
    pub(super) row_ids: Option<Int64Array>,
    pub(super) places: Vec<u64>,
}

/// What becomes of some [`Candidates`]. Rows are named by their places.
#[derive(Default)]
pub(super) struct Outcome {
    /// Each row that has an event, with that event.
    pub(super) matched: Vec<(u64, u32)>,
    /// The rows that are deleted or updated.
    pub(super) removed: Vec<u64>,
    /// The new versions of the updated ones.
    pub(super) updated: Option<FileBatch>,
    /// The rows that must be looked at again with more of their columns.
    pub(super) undecided: Vec<u64>,
    pub(super) unchanged: u64,
    pub(super) late: u64,
}

/// A row among some [`Candidates`], and its event.
pub(super) type Pair = (u32, u32);

impl Shape {
    pub(super) fn new(
        schema: &Schema,
        key: Key,
        order: Option<Field>,
        defaults: DefaultValues,
        clock: Clock,
    ) -> Result<Self> {
        let stored_order = order.as_ref().and_then(|order| schema.fields.iter().position(|field| field.id == order.id));
        let (fields, arrow) = (schema.fields.clone(), schema.to_arrow(&schema.column_ids())?);
        Ok(Self { fields, key, order, stored_order, defaults, clock, arrow })
    }

    /// Whether a column's values have one small size, which makes them quick to decode.
    pub(super) fn is_narrow(&self, position: usize) -> bool {
        let ty = self.arrow.field(position).data_type();
        ty.is_primitive() || *ty == DataType::Boolean
    }

    /// One batch that can be spooled: the columns, which of them are given, the deletes, and the order values.
    pub(super) fn pack(EventBatch { columns, given, deletes, order }: EventBatch) -> Result<RecordBatch> {
        let flags = given.into_iter().chain([deletes]).map(|bits| Arc::new(BooleanArray::new(bits, None)) as ArrayRef);
        unnamed(columns.into_iter().chain(flags).chain(order).collect())
    }

    fn order_in(&self, packed: &RecordBatch) -> Result<Option<KeyRows>> {
        let values = &packed.columns()[2 * self.fields.len() + 1..];
        self.order.as_ref().map(|order| KeyRows::new(values, std::slice::from_ref(&order.ty))).transpose()
    }

    /// Says whether an event supersedes an earlier line with its key: by a greater order value, or an equal one.
    fn succession<'a>(&'a self, packed: &'a RecordBatch) -> Result<impl Fn(usize, usize) -> Result<bool> + 'a> {
        let order = self.order_in(packed)?;
        let is_own_text =
            self.stored_order.is_none() && self.order.as_ref().is_some_and(|order| order.ty == Type::Varchar);
        let texts = packed.columns().last().filter(|_| is_own_text).and_then(|order| order.as_string_opt::<i32>());
        let key = |row| self.key.describe(packed.columns(), row);
        Ok(move |held: usize, row: usize| match (texts, &order) {
            (Some(texts), _) => match text_order::compare(texts.value(row), texts.value(held)) {
                Some(order) => Ok(order.is_ge()),
                None => Err(Error::invalid(format!(
                    "the input's rows with the key {} have the `Merge::order_by` values {:?} and {:?}, and which is later \
                     is unclear; write them as numbers or ISO 8601 times, or say how with `ReadOptions::date_format`",
                    key(row)?,
                    texts.value(held),
                    texts.value(row)
                ))),
            },
            (None, Some(order)) => Ok(order.compare(row, order, held).is_ge()),
            (None, None) => Err(Error::invalid(format!(
                "the input has more than one row with the key {}; say which wins with `Merge::order_by`, or add the \
                 columns that tell them apart to `Merge::on`",
                key(row)?
            ))),
        })
    }

    /// Chooses each key's latest event.
    fn choose(&self, packed: &RecordBatch) -> Result<RowIndex> {
        RowIndex::new(self.key.rows(packed.columns())?, self.succession(packed)?)
    }

    /// Where the chosen events get each column from, so that one batch gives the rows that several would.
    fn sources(
        &self,
        packed: &RecordBatch,
        index: &RowIndex,
        given: &[BooleanBuffer],
        deletes: &BooleanBuffer,
    ) -> Result<Vec<Source>> {
        let (rows, supersedes) = (packed.num_rows(), self.succession(packed)?);
        let is_mixed = |given: &BooleanBuffer| (1..rows).contains(&given.count_set_bits());
        let chosen =
            if given.iter().any(is_mixed) { index.find(&self.key.rows(packed.columns())?) } else { Vec::new() };
        let latest = |given: &BooleanBuffer| {
            let mut latest: Vec<Option<u32>> = vec![None; rows];
            for (row, chosen) in
                (0u32..).zip(&chosen).filter(|(row, _)| given.value(*row as usize) || deletes.value(*row as usize))
            {
                let held = &mut latest[chosen.unwrap_or(row) as usize];
                if held.map_or(Ok(true), |held| supersedes(held as usize, row as usize))? {
                    *held = Some(row);
                }
            }
            Ok(Source::Latest(
                latest.into_iter().map(|event| event.filter(|event| !deletes.value(*event as usize))).collect(),
            ))
        };
        let source = |given: &BooleanBuffer| match given.count_set_bits() {
            0 => Ok(Source::Nowhere),
            count if count == rows => Ok(Source::Own),
            _ => latest(given),
        };
        given.iter().map(source).collect()
    }

    /// The writer refuses a NULL too, but cannot say whose it is.
    fn new_rows(&self, columns: Vec<ArrayRef>, row_ids: Option<Int64Array>) -> Result<FileBatch> {
        for (field, column) in self.fields.iter().zip(&columns) {
            if !field.nullable && column.null_count() > 0 {
                let row = (0..column.len()).find(|row| column.is_null(*row)).unwrap_or(0);
                return Err(Error::invalid(format!(
                    "the input's row with the key {} has no value for column \"{}\", which is NOT NULL",
                    self.key.describe(&columns, row)?,
                    field.name
                )));
            }
        }
        Ok(FileBatch { batch: RecordBatch::try_new(Arc::clone(&self.arrow), columns)?, row_ids })
    }
}

impl Events {
    /// From [packed](Shape::pack) batches in the input's order. None if there are none.
    pub(super) fn load(
        shape: Arc<Shape>,
        batches: impl Iterator<Item = Result<RecordBatch>>,
        most_bytes: usize,
    ) -> Result<Option<Self>> {
        let held = hold(batches, most_bytes, |packed| shape.choose(packed))?;
        if held.is_empty() {
            return Ok(None);
        }
        let width = shape.fields.len();
        let columns = Parts::new(held, |position| position >= width || shape.key.positions.contains(&position))?;
        let packed = columns.outline()?;
        let index = shape.choose(&packed)?;
        let bits = |position: usize| packed.column(position).as_boolean().values().clone();
        let given: Vec<_> = (width..2 * width).map(bits).collect();
        let complete = given.iter().fold(BooleanBuffer::new_set(packed.num_rows()), |all, given| &all & given);
        let deletes = bits(2 * width);
        let sources = shape.sources(&packed, &index, &given, &deletes)?;
        Ok(Some(Self { order: shape.order_in(&packed)?, shape, columns, sources, complete, deletes, index }))
    }

    /// The number of events, those that were not chosen included.
    pub(super) fn len(&self) -> usize {
        self.deletes.len()
    }

    pub(super) fn distinct_keys(&self) -> u64 {
        self.index.rows().len() as u64
    }

    pub(super) fn key_set(&self) -> Result<KeySet> {
        KeySet::of_index(self.shape.key.columns(), &self.index)
    }

    pub(super) fn key_fields(&self) -> Vec<FieldId> {
        self.shape.key.fields.iter().map(|field| field.id).collect()
    }

    /// Whether each event deletes or has every column, so that no new row needs a stored value.
    pub(super) fn are_whole(&self) -> bool {
        !(&self.complete | &self.deletes).has_false()
    }

    /// The rows of these key columns that have an event, each with that event.
    pub(super) fn pairs(&self, key: &[ArrayRef]) -> Result<Vec<Pair>> {
        Ok(self.index.pairs(&self.shape.key.leading().rows(key)?))
    }

    /// Decides all that can be decided from the columns at hand. `likeliest` is the column to compare first.
    ///
    /// `is_last` says that the columns which are not at hand are known to be equal, and that no new row needs them.
    pub(super) fn apply(&self, stored: &Candidates, likeliest: Option<usize>, is_last: bool) -> Result<Outcome> {
        let mut outcome = Outcome::default();
        let (mut equal, mut changed) = (self.upserts(stored, &mut outcome)?, Vec::new());
        for position in likeliest.into_iter().chain(self.compared().filter(|position| Some(*position) != likeliest)) {
            let Some(old) = stored.columns[position].as_ref().filter(|_| !equal.is_empty()) else { continue };
            let differs = self.differ(position, old, stored, &equal)?;
            changed.extend(differs.set_indices().map(|at| equal[at]));
            equal = (!&differs).set_indices().map(|at| equal[at]).collect();
        }
        let place = |(row, _): &Pair| stored.places[*row as usize];
        if is_last {
            outcome.unchanged = equal.len() as u64;
        } else {
            let needs_old_values;
            (changed, needs_old_values) =
                changed.into_iter().partition::<Vec<_>, _>(|(_, event)| self.complete.value(*event as usize));
            outcome.undecided.extend(equal.iter().chain(&needs_old_values).map(place));
        }
        if !changed.is_empty() {
            changed.sort_unstable();
            outcome.removed.extend(changed.iter().map(place));
            outcome.updated = Some(self.new_versions(stored, &changed)?);
        }
        Ok(outcome)
    }

    /// From a sample of whole rows: the column that most often differs from its event's, and how many rows would be
    /// left undecided if only that were read.
    pub(super) fn survey(&self, sample: &Candidates) -> Result<(Option<usize>, usize)> {
        let upserts = self.upserts(sample, &mut Outcome::default())?;
        let complete: Vec<Pair> =
            upserts.iter().copied().filter(|(_, event)| self.complete.value(*event as usize)).collect();
        let (mut best, mut most) = (None, 0);
        for position in self.compared() {
            let Some(old) = &sample.columns[position] else { continue };
            let differing = self.differ(position, old, sample, &complete)?.count_set_bits();
            // The order column is read in any case.
            if differing > most || (differing == most && most > 0 && Some(position) == self.shape.stored_order) {
                (best, most) = (Some(position), differing);
            }
        }
        Ok((best, upserts.len() - most))
    }

    /// The chosen events that match no stored row and are no deletes, in the input's order and in steps of at most
    /// `step`; and how many are deletes.
    pub(super) fn unmatched(&self, is_matched: &[bool], step: usize) -> (Vec<Vec<u32>>, u64) {
        let mut is_left = vec![false; self.len()];
        self.index.rows().for_each(|event| is_left[event as usize] = !is_matched[event as usize]);
        let unmatched = (0..=u32::MAX).zip(is_left).filter_map(|(event, is_left)| is_left.then_some(event));
        let (deletes, inserts): (Vec<u32>, Vec<u32>) = unmatched.partition(|event| self.deletes.value(*event as usize));
        (self.columns.steps(&inserts, step), deletes.len() as u64)
    }

    /// The rows that these events insert.
    pub(super) fn inserts(&self, events: &[u32]) -> Result<FileBatch> {
        let Shape { fields, defaults, clock, .. } = &*self.shape;
        let chosen = self.columns.locate(events);
        let column = |(position, field): (usize, &Field)| {
            if matches!(self.sources[position], Source::Own) {
                return self.columns.pick(position, &chosen);
            }
            let sources: Vec<_> = events.iter().map(|event| self.source(position, *event)).collect();
            self.values(position, &chosen, &sources, || defaults(field, *clock, events.len()))
        };
        self.shape.new_rows(fields.iter().enumerate().map(column).collect::<Result<_>>()?, None)
    }

    /// Finds each row's event, settles the late events and the deletes, and returns the rest.
    fn upserts(&self, stored: &Candidates, outcome: &mut Outcome) -> Result<Vec<Pair>> {
        let pairs: Vec<Pair> = match &stored.events {
            Some(events) => (0..=u32::MAX).zip(events.iter().copied()).collect(),
            None => {
                let at_hand = |position: &usize| stored.columns[*position].clone();
                self.pairs(&self.shape.key.positions.iter().filter_map(at_hand).collect::<Vec<_>>())?
            }
        };
        let is_late = self.lateness(stored)?;

        let mut upserts = Vec::new();
        for (row, event) in pairs {
            let place = stored.places[row as usize];
            outcome.matched.push((place, event));
            if is_late((row, event)) {
                outcome.late += 1;
            } else if self.deletes.value(event as usize) {
                outcome.removed.push(place);
            } else {
                upserts.push((row, event));
            }
        }
        Ok(upserts)
    }

    /// The positions of the columns outside the key.
    fn compared(&self) -> impl Iterator<Item = usize> {
        (0..self.shape.fields.len()).filter(|position| !self.shape.key.positions.contains(position))
    }

    /// Says whether an event is older than a stored row.
    fn lateness(&self, stored: &Candidates) -> Result<impl Fn(Pair) -> bool + '_> {
        let values = self.shape.stored_order.and_then(|position| stored.columns[position].clone());
        let old = values
            .zip(self.shape.order.as_ref())
            .map(|(values, order)| KeyRows::new(&[values], std::slice::from_ref(&order.ty)));
        let orders = self.order.as_ref().zip(old.transpose()?);
        Ok(move |(row, event): Pair| {
            orders.as_ref().is_some_and(|(new, old)| new.compare(event as usize, old, row as usize).is_lt())
        })
    }

    /// The event from which a chosen one gets a column.
    fn source(&self, position: usize, event: u32) -> Option<u32> {
        match &self.sources[position] {
            Source::Own => Some(event),
            Source::Nowhere => None,
            Source::Latest(latest) => latest[event as usize],
        }
    }

    /// The same for updates. The chosen event is not late, but the one that has the column may be.
    fn sources_over(&self, position: usize, stored: &Candidates, pairs: &[Pair]) -> Result<Vec<Option<u32>>> {
        let is_late = self.lateness(stored)?;
        let source = |(row, event): &Pair| {
            self.source(position, *event).filter(|source| source == event || !is_late((*row, *source)))
        };
        Ok(pairs.iter().map(source).collect())
    }

    /// The pairs whose event gives a column another value than it has.
    fn differ(&self, position: usize, old: &ArrayRef, stored: &Candidates, pairs: &[Pair]) -> Result<BooleanBuffer> {
        let sources = self.sources_over(position, stored, pairs)?;
        let (rows, events): (Vec<u32>, Vec<u32>) =
            pairs.iter().zip(&sources).map(|((row, event), source)| (*row, source.unwrap_or(*event))).unzip();
        let new = self.columns.glance(position, &self.columns.locate(&events))?;
        let differs = differences(&glance(old, &rows)?, &new)?;
        Ok(&differs & &sources.iter().map(Option::is_some).collect())
    }

    fn new_versions(&self, stored: &Candidates, pairs: &[Pair]) -> Result<FileBatch> {
        let (rows, events): (Vec<u32>, Vec<u32>) = pairs.iter().copied().unzip();
        let chosen = self.columns.locate(&events);
        let columns = stored.columns.iter().enumerate().map(|(position, old)| {
            if matches!(self.sources[position], Source::Own) {
                return self.columns.pick(position, &chosen);
            }
            let unread = || Error::corrupt("a column that keeps its value has not been read");
            self.values(position, &chosen, &self.sources_over(position, stored, pairs)?, || {
                pick(old.as_ref().ok_or_else(unread)?, &rows)
            })
        });
        let row_ids = stored.row_ids.as_ref().map(|ids| pick(ids, &rows)).transpose()?;
        self.shape.new_rows(columns.collect::<Result<_>>()?, row_ids.map(|ids| ids.as_primitive().clone()))
    }

    /// A column of these events, which are often the `chosen` ones themselves. Where there is none, the value comes from
    /// `otherwise`, which has one for each row.
    fn values(
        &self,
        position: usize,
        chosen: &Located<'_>,
        events: &[Option<u32>],
        otherwise: impl FnOnce() -> Result<ArrayRef>,
    ) -> Result<ArrayRef> {
        let givers: Vec<u32> = events.iter().flatten().copied().collect();
        if givers == chosen.rows {
            return self.columns.pick(position, chosen);
        }
        if givers.is_empty() {
            return otherwise();
        }
        let given = self.columns.pick(position, &self.columns.locate(&givers))?;
        if givers.len() == events.len() {
            return Ok(given);
        }
        let (mut places, mut taken) = (Vec::with_capacity(events.len()), 0);
        for (at, event) in events.iter().enumerate() {
            places.push(if event.is_some() { (0, taken) } else { (1, at) });
            taken += usize::from(event.is_some());
        }
        Ok(interleave(&[given.as_ref(), otherwise()?.as_ref()], &places)?)
    }
}

/// The rows in which two arrays of one type would not read the same. NaN equals NaN, but `-0.0` is not `0.0`.
fn differences(old: &ArrayRef, new: &ArrayRef) -> Result<BooleanBuffer> {
    fn either_is_a_number<T: ArrowPrimitiveType<Native: Into<f64>>>(old: &ArrayRef, new: &ArrayRef) -> BooleanBuffer {
        let is_nan = |value: Option<T::Native>| value.is_some_and(|value| value.into().is_nan());
        old.as_primitive::<T>()
            .iter()
            .zip(new.as_primitive::<T>())
            .map(|(old, new)| !(is_nan(old) && is_nan(new)))
            .collect()
    }
    if old.data_type().is_nested() {
        let compare = make_comparator(old, new, SortOptions::default())?;
        return Ok(BooleanBuffer::collect_bool(old.len(), |row| compare(row, row).is_ne()));
    }
    let differs = distinct(old, new)?.into_parts().0;
    Ok(match old.data_type() {
        DataType::Float32 => &differs & &either_is_a_number::<Float32Type>(old, new),
        DataType::Float64 => &differs & &either_is_a_number::<Float64Type>(old, new),
        _ => differs,
    })
}
