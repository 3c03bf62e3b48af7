//! Exact statistics for the catalog, and footer statistics that mislead no reader.

use std::cmp::Ordering;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{Float32Type, Float64Type, TimeUnit};
use foldhash::HashMap;
use lakecull_core::{Field, FieldId, Result, Type, Value, WrittenColumn, add_counts};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::check::{MICROS_PER_SECOND, visit};
use super::encoding_failed;
use super::shape::leaves;
use crate::read::big_endian;

/// Longer bounds would swell the footer, which every reader must fetch. The page index keeps shortened ones.
const LONGEST_FOOTER_BOUND: usize = 256;

/// What the encoder does not tell about float leaves: it counts no NaN, and changes the sign of a zero bound.
#[derive(Default)]
pub(super) struct Floats(HashMap<FieldId, FloatSummary>);

#[derive(Clone, Copy, Default)]
struct FloatSummary {
    nans: u64,
    bounds: Option<(f64, f64)>,
}

impl Floats {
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
pub(super) fn summarise(leaf: &Field, chunk: &mut ColumnCloseResult, floats: &Floats) -> Result<WrittenColumn> {
    let statistics = chunk.metadata.statistics();
    let nulls = statistics.and_then(Statistics::null_count_opt).unwrap_or(0);
    let float = floats.0.get(&leaf.id).copied().unwrap_or_default();
    let bounds = match float.bounds {
        Some((min, max)) => Some((Value::Float(min), Value::Float(max))),
        None => statistics.and_then(|statistics| bounds(statistics, &leaf.ty)),
    };
    let (min, max) = bounds.unzip();
    let is_long =
        |bound: &Option<Value>| matches!(bound, Some(Value::Bytes(bytes)) if bytes.len() > LONGEST_FOOTER_BOUND);
    // Bounds leave out NaN, which DuckDB sorts above every number: it would skip the chunk for `x > max`.
    let misleads = float.nans > 0 || leaf.ty == Type::Interval;
    if misleads {
        chunk.column_index = None;
    }
    if let Some(statistics) = statistics.filter(|_| misleads || is_long(&min) || is_long(&max)) {
        let counts = counts_only(statistics, nulls);
        chunk.metadata =
            chunk.metadata.clone().into_builder().set_statistics(counts).build().map_err(encoding_failed)?;
    }
    let size = chunk.metadata.compressed_size().unsigned_abs();
    let values = chunk.metadata.num_values().unsigned_abs().saturating_sub(nulls);
    Ok(WrittenColumn { field: leaf.id, size, values, nulls, nans: float.nans, min, max })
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
        (_, Type::Interval) => None,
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
