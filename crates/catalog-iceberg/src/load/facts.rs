//! What metrics and partition values prove. Whatever is missing is unknown, never zero.

use std::cmp::Ordering;

use lakecull_core::partition::Transform;
use lakecull_core::{ColumnFacts, Facts, FieldId, Result, Schema, Type, Value};

use crate::manifest::{Entry, FieldSummary, Metrics, bound};
use crate::metadata::{Spec, SpecField};

/// A field that facts are wanted about.
#[derive(Clone, Debug)]
pub(super) struct Column {
    pub(super) id: FieldId,
    pub(super) ty: Type,
    /// Writers disagree on whether a NULL struct counts as a NULL of each field in it.
    pub(super) is_top_level: bool,
}

impl Column {
    pub(super) fn new(schema: &Schema, id: FieldId) -> Result<Self> {
        Ok(Self { id, ty: schema.field(id)?.ty.clone(), is_top_level: schema.path(id)?.len() == 1 })
    }

    pub(super) fn facts(&self, metrics: Metrics<'_>, rows: u64) -> ColumnFacts {
        if self.ty.is_nested() {
            return ColumnFacts::UNKNOWN;
        }
        let is_trusted = match self.ty {
            // Java merges the UUID bounds of row groups in another order than Parquet made them in.
            Type::Uuid => false,
            // A NaN or a very long value can leave a row group with values and no bounds.
            Type::Float32 | Type::Float64 | Type::Varchar | Type::Blob | Type::Fixed(_) => !metrics.may_omit_row_groups,
            _ => true,
        };
        let read = |bytes: Option<&[u8]>| bound::decode(bytes.filter(|_| is_trusted)?, &self.ty);
        let (min, max) = sound(read(metrics.lower), read(metrics.upper));
        if !self.is_top_level {
            return ColumnFacts { min, max, ..ColumnFacts::UNKNOWN };
        }
        let nans = if self.ty.is_float() { metrics.nans } else { Some(0) };
        let is_bounded = min.is_some() || max.is_some();
        ColumnFacts {
            may_have_value: is_bounded || metrics.nulls.unwrap_or(0).checked_add(nans.unwrap_or(0)) != Some(rows),
            may_have_null: metrics.nulls != Some(0),
            may_have_nan: nans != Some(0) && metrics.nulls != Some(rows),
            min,
            max,
            bucket: None,
        }
    }
}

/// Bounds that a NaN took part in, or that cross, enclose nothing for certain.
fn sound(min: Option<Value>, max: Option<Value>) -> (Option<Value>, Option<Value>) {
    let crossed = min.as_ref().zip(max.as_ref()).is_some_and(|(min, max)| min.compare(max) == Some(Ordering::Greater));
    if crossed || min.iter().chain(&max).any(Value::is_nan) { (None, None) } else { (min, max) }
}

/// The column that a partition field is computed from, if facts about it are wanted and its values are in its type.
fn source<'a>(columns: &'a [Column], field: &SpecField) -> Option<&'a Column> {
    let keeps_type = matches!(field.transform, Transform::Identity | Transform::Truncate(_));
    // At an older snapshot, a timestamp may still have been a date.
    let differs = |column: &Column| matches!((&column.ty, &field.ty), (Type::Date, Some(Type::Timestamp(_))));
    columns.iter().find(|column| column.id == field.source).filter(|column| !(keeps_type && differs(column)))
}

pub(super) fn of_file(columns: &[Column], spec: &Spec, entry: &Entry<'_>) -> Result<Facts> {
    let mut facts = Facts::default();
    for column in columns {
        facts.learn(column.id, column.facts(entry.metrics(column.id)?, entry.record_count));
    }
    for (field, value) in spec.fields.iter().zip(&entry.partition.values) {
        let Some(column) = source(columns, field) else { continue };
        let (claimed, metrics) = (field.transform.source_facts(value, &column.ty), entry.metrics(column.id)?);
        if !contradicts(metrics, &column.facts(metrics, entry.record_count), &claimed, entry.record_count) {
            // pyiceberg's bounds leave out NaN, and it counts none.
            let may_have_nan = claimed.may_have_nan || (claimed.may_have_value && metrics.nans != Some(0));
            facts.learn(column.id, ColumnFacts { may_have_nan, ..claimed });
        }
    }
    Ok(facts)
}

/// Whether metrics show rows that a partition value denies, or fail to confirm a NULL one. pyiceberg gives a file that
/// it registers the partition of its bounds, whatever NULLs it holds, and the NULL partition if it has no bounds.
fn contradicts(metrics: Metrics<'_>, measured: &ColumnFacts, claimed: &ColumnFacts, rows: u64) -> bool {
    // The bounds of strings are cut short, and so may lie outside any range.
    let is_beyond = |bound: &Option<Value>, limit: &Option<Value>, side| match bound.as_ref().zip(limit.as_ref()) {
        Some((Value::Bytes(_), _)) | None => false,
        Some((bound, limit)) => bound.compare(limit) == Some(side),
    };
    let is_all_null = !claimed.may_have_value && !claimed.may_have_nan;
    (metrics.nulls > Some(0) && !claimed.may_have_null)
        || (is_all_null && metrics.nulls != Some(rows))
        || (measured.min.is_some() && !claimed.may_have_value)
        || is_beyond(&measured.min, &claimed.min, Ordering::Less)
        || is_beyond(&measured.max, &claimed.max, Ordering::Greater)
}

pub(super) fn of_manifest(columns: &[Column], spec: &Spec, summaries: &[FieldSummary]) -> Facts {
    let mut facts = Facts::default();
    if summaries.len() == spec.fields.len() {
        for (field, summary) in spec.fields.iter().zip(summaries) {
            if let Some(column) = source(columns, field) {
                facts.learn(column.id, of_summary(field, summary, &column.ty).unwrap_or(ColumnFacts::UNKNOWN));
            }
        }
    }
    facts
}

/// Only a file's metrics can [contradict](contradicts) its partition, so nothing is concluded about NULL or
/// NaN, or from a NULL partition.
fn of_summary(field: &SpecField, summary: &FieldSummary, source: &Type) -> Option<ColumnFacts> {
    let read = |bytes: &Option<Vec<u8>>| bound::decode(bytes.as_deref()?, field.ty.as_ref()?);
    let (lower, upper) = sound(read(&summary.lower), read(&summary.upper));
    let (lower, upper) = lower.zip(upper).filter(|_| !summary.contains_null)?;
    let (first, last) = (field.transform.source_facts(&lower, source), field.transform.source_facts(&upper, source));
    // A value that gives no range may have wrapped round, and then its rows can lie anywhere.
    let is_ordered = first.min.is_some() && last.min.is_some() && (*source != Type::Uuid || lower == upper);
    Some(ColumnFacts {
        min: first.min.filter(|_| is_ordered),
        max: last.max.filter(|_| is_ordered),
        may_have_value: true,
        may_have_null: true,
        may_have_nan: true,
        bucket: first.bucket.filter(|_| lower == upper),
    })
}

/// Whether no row of one set can equal a row of the other in this column. NULL equals NULL here, and NaN equals NaN.
pub(super) fn never_equal(one: &ColumnFacts, other: &ColumnFacts, ty: &Type) -> bool {
    let below = |max: &Option<Value>, min: &Option<Value>| {
        max.as_ref().zip(min.as_ref()).is_some_and(|(max, min)| max.compare(min) == Some(Ordering::Less))
    };
    let values_meet =
        one.may_have_value && other.may_have_value && !below(&one.max, &other.min) && !below(&other.max, &one.min);
    let nans_meet = ty.is_float() && one.may_have_nan && other.may_have_nan;
    !(values_meet || nans_meet || (one.may_have_null && other.may_have_null))
}

#[cfg(test)]
mod tests;
