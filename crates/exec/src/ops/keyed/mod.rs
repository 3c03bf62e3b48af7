//! Brings rows with equal keys together, for a merge or a dedupe, in bounded memory.
//!
//! Rows go into a [`Spool`]. If they outgrow memory, it divides them into rounds by ranges of their key, so that each
//! round fits and no key is in two. Ranges, unlike hashes, keep the files that are written from the rounds prunable.

mod divider;
mod parts;
mod spool;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{concat, take, take_record_batch};
use lakecull_core::partition::Transform;
use lakecull_core::predicate::{KeyColumn, KeyRows, RowIndex};
use lakecull_core::{Error, Field, Result, Schema, Type, Value};

pub(super) use self::parts::{Located, Parts};
pub(super) use self::spool::{Rounds, Spool, Spooled};
use crate::write::row_bytes;

/// What a row costs beyond its values while its key is indexed and searched for.
const INDEX_BYTES_PER_ROW: usize = 64;

/// The columns of a key, and where batches have them.
#[derive(Clone)]
pub(super) struct Key {
    pub(super) fields: Vec<Field>,
    pub(super) positions: Vec<usize>,
    types: Vec<Type>,
}

impl Key {
    /// The key that these names make, in batches that hold all of the table's columns.
    pub(super) fn named(schema: &Schema, names: &[String]) -> Result<Self> {
        let mut key = Self { fields: Vec::new(), positions: Vec::new(), types: Vec::new() };
        for name in names {
            let field = schema.column(name)?;
            if key.fields.contains(field) {
                return Err(Error::invalid(format!("the key names column \"{}\" twice; name it once", field.name)));
            }
            if !KeyRows::accepts(&field.ty) {
                let Field { name, ty, .. } = field;
                return Err(Error::unsupported(format!("column \"{name}\" is a {ty}, which cannot be part of a key")));
            }
            key.positions.extend(schema.fields.iter().position(|other| other.id == field.id));
            key.types.push(field.ty.clone());
            key.fields.push(field.clone());
        }
        if names.is_empty() {
            return Err(Error::invalid("the key has no columns; name at least one"));
        }
        Ok(key)
    }

    /// The same key, in batches that begin with it.
    pub(super) fn leading(&self) -> Self {
        Self { positions: (0..self.fields.len()).collect(), ..self.clone() }
    }

    pub(super) fn columns(&self) -> Vec<KeyColumn> {
        let column =
            |field: &Field| KeyColumn { field: field.id, ty: field.ty.clone(), transform: Transform::Identity };
        self.fields.iter().map(column).collect()
    }

    /// Its columns' names, with commas between them.
    pub(super) fn names(&self) -> String {
        self.fields.iter().map(|field| field.name.as_str()).collect::<Vec<_>>().join(", ")
    }

    pub(super) fn arrays(&self, columns: &[ArrayRef]) -> Vec<ArrayRef> {
        self.positions.iter().map(|position| Arc::clone(&columns[*position])).collect()
    }

    pub(super) fn rows(&self, columns: &[ArrayRef]) -> Result<KeyRows> {
        KeyRows::new(&self.arrays(columns), &self.types)
    }

    /// One row's key, for a message.
    pub(super) fn describe(&self, columns: &[ArrayRef], row: usize) -> Result<String> {
        let parts = self.fields.iter().zip(&self.positions).map(|(field, position)| {
            column_equals(&field.name, &Value::from_array(&columns[*position], row)?, &field.ty)
        });
        Ok(parts.collect::<Result<Vec<_>>>()?.join(", "))
    }
}

/// A column and its value, for a message.
pub(super) fn column_equals(name: &str, value: &Value, ty: &Type) -> Result<String> {
    Ok(if value.is_null() { format!("{name} IS NULL") } else { format!("{name} = {:?}", value.to_text(ty)?) })
}

/// Fails unless rows can be ordered by this column.
pub(super) fn confirm_orderable(Field { name, ty, .. }: &Field) -> Result<()> {
    if KeyRows::accepts(ty) {
        return Ok(());
    }
    Err(Error::unsupported(format!("rows cannot be ordered by column \"{name}\", which is a {ty}")))
}

/// A batch whose columns are known by position.
pub(super) fn unnamed(columns: Vec<ArrayRef>) -> Result<RecordBatch> {
    let columns = columns.into_iter().enumerate().map(|(position, array)| (position.to_string(), array, true));
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}

/// A copy of these rows of an array.
pub(super) fn pick(array: &dyn Array, rows: &[u32]) -> Result<ArrayRef> {
    Ok(take(array, &UInt32Array::from(rows.to_vec()), None)?)
}

/// As [`pick`], but a run of neighbours is not copied. The result then keeps all of the array alive, so it must not be held.
pub(super) fn glance(array: &dyn Array, rows: &[u32]) -> Result<ArrayRef> {
    match rows.first() {
        Some(first) if rows.iter().zip(*first..).all(|(row, next)| *row == next) => {
            Ok(array.slice(*first as usize, rows.len()))
        }
        _ => pick(array, rows),
    }
}

/// Joins the batches of a round, in order, and has `index` choose a row for each key. None if there is no batch.
pub(super) fn reduce(
    batches: impl IntoIterator<Item = Result<RecordBatch>>,
    most_bytes: usize,
    mut index: impl FnMut(&RecordBatch) -> Result<RowIndex>,
) -> Result<Option<(RecordBatch, RowIndex)>> {
    let held = hold(batches, most_bytes, &mut index)?;
    if held.is_empty() {
        return Ok(None);
    }
    let all = join(held)?;
    let index = index(&all)?;
    Ok(Some((all, index)))
}

/// The batches of a round, in order.
///
/// One key can have more rows than fit in memory. So once the batches pass `most_bytes`, the rows that `index` has not
/// chosen so far are dropped.
pub(super) fn hold(
    batches: impl IntoIterator<Item = Result<RecordBatch>>,
    mut most_bytes: usize,
    mut index: impl FnMut(&RecordBatch) -> Result<RowIndex>,
) -> Result<Vec<RecordBatch>> {
    let (mut held, mut bytes) = (Vec::new(), 0);
    for batch in batches {
        if bytes > most_bytes {
            let all = join(std::mem::take(&mut held))?;
            let mut chosen: Vec<u32> = index(&all)?.rows().collect();
            chosen.sort_unstable();
            let chosen = take_record_batch(&all, &UInt32Array::from(chosen))?;
            bytes = memory_for(&chosen);
            most_bytes = most_bytes.max(2 * bytes);
            held.push(chosen);
        }
        let batch = batch?;
        bytes += memory_for(&batch);
        held.push(batch);
    }
    Ok(held)
}

/// Concatenates a column at a time, so that each column's pieces are freed before the next is copied.
fn join(batches: Vec<RecordBatch>) -> Result<RecordBatch> {
    unnamed(by_column(batches).into_iter().map(concatenated).collect::<Result<_>>()?)
}

/// The arrays of each column.
fn by_column(batches: Vec<RecordBatch>) -> Vec<Vec<ArrayRef>> {
    let mut pieces = vec![Vec::new(); batches.first().map_or(0, RecordBatch::num_columns)];
    for batch in batches {
        pieces.iter_mut().zip(batch.columns()).for_each(|(pieces, array)| pieces.push(Arc::clone(array)));
    }
    pieces
}

/// A single piece is not copied.
fn concatenated(pieces: Vec<ArrayRef>) -> Result<ArrayRef> {
    Ok(concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>())?)
}

fn memory_for(batch: &RecordBatch) -> usize {
    batch.num_rows() * (row_bytes(batch) + INDEX_BYTES_PER_ROW)
}
