//! Exact statistics for the catalog, and footer statistics that mislead no reader.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{SortOptions, sort_to_indices};
use arrow::datatypes::{Float32Type, Float64Type, TimeUnit};
use foldhash::HashMap;
use lakecull_core::{Field, FieldId, Result, Type, Value, WrittenColumn, add_counts};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::check::{MICROS_PER_SECOND, visit};
use super::encoding_failed;
use super::schema::leaves;
use crate::parquet_file::columns::big_endian;

/// Longer bounds would swell the footer, which every reader must fetch. The page index keeps shortened ones.
const LONGEST_FOOTER_BOUND: usize = 256;

/// What the encoder does not tell about float leaves: it counts no NaN, and changes the sign of a zero bound.
#[derive(Default)]
pub(super) struct FloatStatistics(HashMap<FieldId, FloatSummary>);

#[derive(Clone, Copy, Default)]
struct FloatSummary {
    nans: u64,
    bounds: Option<(f64, f64)>,
}

impl FloatStatistics {
    pub(super) fn observe(&mut self, column: &Field, array: &ArrayRef) -> Result<()> {
        if !leaves(column).iter().any(|leaf| leaf.ty.is_float()) {
            return Ok(());
        }
        visit(column, array, &mut |field, values| {
            if let Some(values) = values.as_primitive_opt::<Float64Type>() {
                self.0.entry(field.id).or_default().add(values.iter().flatten());
            } else if let Some(values) = values.as_primitive_opt::<Float32Type>() {
                self.0.entry(field.id).or_default().add(values.iter().flatten().map(f64::from));
            }
            Ok(())
        })
    }
}

impl FloatSummary {
    fn add(&mut self, values: impl Iterator<Item = f64>) {
        for value in values {
            if value.is_nan() {
                self.nans += 1;
            } else {
                let (min, max) = self.bounds.get_or_insert((value, value));
                *min = std::cmp::min_by(*min, value, f64::total_cmp);
                *max = std::cmp::max_by(*max, value, f64::total_cmp);
            }
        }
    }
}

/// The statistics of a finished chunk. Bounds that must not reach the footer are taken out of it.
pub(super) fn summarise(
    leaf: &Field,
    chunk: &mut ColumnCloseResult,
    floats: &FloatStatistics,
) -> Result<WrittenColumn> {
    let statistics = chunk.metadata.statistics();
    let nulls = statistics.and_then(Statistics::null_count_opt).unwrap_or(0);
    let float = floats.0.get(&leaf.id).copied().unwrap_or_default();
    let bounds = match float.bounds {
        Some((min, max)) => Some((Value::Float(min), Value::Float(max))),
        None => statistics.and_then(|statistics| bounds(statistics, &leaf.ty)),
    };
    let (min, max) = bounds.unzip();
    let column = WrittenColumn { nans: float.nans, min, max, ..counted(leaf, chunk, nulls) };
    hide_unfit_bounds(leaf, chunk, &column)?;
    Ok(column)
}

/// The size and the counts of a chunk that has no NaN, without bounds.
pub(crate) fn counted(leaf: &Field, chunk: &ColumnCloseResult, nulls: u64) -> WrittenColumn {
    let size = chunk.metadata.compressed_size().unsigned_abs();
    let values = chunk.metadata.num_values().unsigned_abs().saturating_sub(nulls);
    WrittenColumn { field: leaf.id, size, values, nulls, nans: 0, min: None, max: None }
}

/// Takes the bounds out of a chunk's footer entry if they would mislead a reader, or are too long.
fn hide_unfit_bounds(leaf: &Field, chunk: &mut ColumnCloseResult, column: &WrittenColumn) -> Result<()> {
    // Bounds leave out NaN, which DuckDB sorts above every number: it would skip the chunk for `x > max`.
    let misleads = column.nans > 0 || matches!(leaf.ty, Type::Interval | Type::Opaque(_));
    if misleads {
        chunk.column_index = None;
    }
    let Some(statistics) = chunk.metadata.statistics() else { return Ok(()) };
    let is_long = |bound: Option<&[u8]>| bound.is_some_and(|bytes| bytes.len() > LONGEST_FOOTER_BOUND);
    if misleads || is_long(statistics.min_bytes_opt()) || is_long(statistics.max_bytes_opt()) {
        let counts = counts_only(statistics, column.nulls);
        chunk.metadata =
            chunk.metadata.clone().into_builder().set_statistics(counts).build().map_err(encoding_failed)?;
    }
    Ok(())
}

/// The statistics of a column's leaves, taken from its values. A copied chunk needs them if its footer is not exact.
#[derive(Default)]
pub(crate) struct Measurements {
    floats: FloatStatistics,
    leaves: HashMap<FieldId, Measured>,
}

#[derive(Clone, Default)]
struct Measured {
    values: u64,
    min: Option<Value>,
    max: Option<Value>,
}

impl Measurements {
    /// Takes in the next values of a top-level column.
    pub(crate) fn observe(&mut self, column: &Field, array: &ArrayRef) -> Result<()> {
        self.floats.observe(column, array)?;
        visit(column, array, &mut |field, values| {
            let present = values.len() - values.null_count();
            if field.ty.is_nested() || present == 0 {
                return Ok(());
            }
            let leaf = self.leaves.entry(field.id).or_default();
            leaf.values += present as u64;
            if !field.ty.is_float() {
                let first = |descending| {
                    let order = sort_to_indices(values, Some(SortOptions { descending, nulls_first: false }), Some(1))?;
                    Value::from_array(values, order.value(0) as usize)
                };
                widen(&mut leaf.min, Some(first(false)?), Ordering::Less);
                widen(&mut leaf.max, Some(first(true)?), Ordering::Greater);
            }
            Ok(())
        })
    }

    /// The statistics of one leaf, whose values are those of `chunk`. Bounds that must not reach the footer are taken
    /// out of the chunk.
    pub(crate) fn summarise(&self, leaf: &Field, chunk: &mut ColumnCloseResult) -> Result<WrittenColumn> {
        let Measured { values, mut min, mut max } = self.leaves.get(&leaf.id).cloned().unwrap_or_default();
        let float = self.floats.0.get(&leaf.id).copied().unwrap_or_default();
        if let Some((least, greatest)) = float.bounds {
            (min, max) = (Some(Value::Float(least)), Some(Value::Float(greatest)));
        }
        let nulls = chunk.metadata.num_values().unsigned_abs().saturating_sub(values);
        let column = WrittenColumn { nans: float.nans, min, max, ..counted(leaf, chunk, nulls) };
        hide_unfit_bounds(leaf, chunk, &column)?;
        Ok(column)
    }
}

fn counts_only(statistics: &Statistics, nulls: u64) -> Statistics {
    fn counts<T>(nulls: u64) -> ValueStatistics<T> {
        ValueStatistics::new(None, None, None, Some(nulls), false)
    }
    match statistics {
        Statistics::Float(_) => Statistics::Float(counts(nulls)),
        Statistics::Double(_) => Statistics::Double(counts(nulls)),
        Statistics::ByteArray(_) => Statistics::ByteArray(counts(nulls)),
        Statistics::FixedLenByteArray(_) => Statistics::FixedLenByteArray(counts(nulls)),
        other => other.clone(),
    }
}

fn bounds(statistics: &Statistics, ty: &Type) -> Option<(Value, Value)> {
    fn both<T>(of: &ValueStatistics<T>, value: impl Fn(&T) -> Value) -> Option<(Value, Value)> {
        Some((value(of.min_opt()?), value(of.max_opt()?)))
    }
    fn integer(value: impl Into<i128>) -> Value {
        Value::Integer(value.into())
    }
    match (statistics, ty) {
        (_, Type::Interval | Type::Opaque(_)) => None,
        (Statistics::Boolean(of), _) => both(of, |value| integer(*value)),
        (Statistics::Int32(of), Type::UInt32) => both(of, |value| integer(value.cast_unsigned())),
        (Statistics::Int32(of), _) => both(of, |value| integer(*value)),
        (Statistics::Int64(of), Type::UInt64) => both(of, |value| integer(value.cast_unsigned())),
        (Statistics::Int64(of), Type::Timestamp(TimeUnit::Second) | Type::TimestampTz(TimeUnit::Second)) => {
            let is_infinite = |micros: i64| micros == i64::MAX || micros == -i64::MAX;
            both(of, |micros| integer(if is_infinite(*micros) { *micros } else { micros / MICROS_PER_SECOND }))
        }
        (Statistics::Int64(of), _) => both(of, |value| integer(*value)),
        (Statistics::FixedLenByteArray(of), Type::Decimal { .. }) => {
            both(of, |value| integer(big_endian(value.data())))
        }
        (Statistics::FixedLenByteArray(of), _) => both(of, |value| Value::Bytes(value.data().into())),
        (Statistics::ByteArray(of), _) => both(of, |value| Value::Bytes(value.data().into())),
        _ => None,
    }
}

/// Adds a row group's statistics to its file's.
pub(super) fn merge(total: &mut WrittenColumn, part: WrittenColumn) -> Result<()> {
    total.size = add_counts(total.size, part.size)?;
    total.values = add_counts(total.values, part.values)?;
    total.nulls = add_counts(total.nulls, part.nulls)?;
    total.nans = add_counts(total.nans, part.nans)?;
    widen(&mut total.min, part.min, Ordering::Less);
    widen(&mut total.max, part.max, Ordering::Greater);
    Ok(())
}

fn widen(bound: &mut Option<Value>, candidate: Option<Value>, outward: Ordering) {
    let is_wider = match (&candidate, &*bound) {
        // Iceberg's readers put -0.0 below 0.0.
        (Some(Value::Float(new)), Some(Value::Float(old))) => new.total_cmp(old) == outward,
        (Some(new), Some(old)) => new.compare(old) == Some(outward),
        (_, old) => old.is_none(),
    };
    if is_wider {
        *bound = candidate;
    }
}
