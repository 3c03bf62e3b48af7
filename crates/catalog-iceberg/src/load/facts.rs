//! What metrics and partition values prove. Whatever is missing is unknown, never zero.

use std::cmp::Ordering;

use lakecull_core::partition::Transform;
use lakecull_core::{ColumnFacts, Facts, FieldId, Result, Schema, Type, Value};

use crate::manifest::{Entry, FieldSummary, ManifestFile, Metrics, bound};
use crate::metadata::{Metadata, Spec, SpecField};

/// A field that facts are wanted about.
#[derive(Clone, Debug)]
pub(super) struct Column {
    pub(super) id: FieldId,
    pub(super) ty: Type,
    /// Only a top-level column's counts are used: writers disagree on whether a NULL struct makes its fields NULL.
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
        // Java merges the UUID bounds of row groups in another order than Parquet made them in.
        let is_trusted = self.ty != Type::Uuid && !self.may_exceed_bounds(metrics);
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

    /// Whether a row group can hold values of this column and have no bounds. A NaN or a very long value causes that.
    fn may_lack_bounds(&self) -> bool {
        matches!(self.ty, Type::Float32 | Type::Float64 | Type::Varchar | Type::Blob | Type::Fixed(_))
    }

    fn may_exceed_bounds(&self, metrics: Metrics<'_>) -> bool {
        metrics.may_omit_row_groups && self.may_lack_bounds()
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
        if let Some(believed) = believed(claimed, column, metrics, entry) {
            facts.learn(column.id, believed);
        }
    }
    Ok(facts)
}

/// The facts that may be used to delete rows of a file that they did not rule out.
///
/// pyiceberg assigns a registered file's metrics by column name, while readers go by the file's field ids. The two can
/// differ, so the file's own footer must decide about every column that has metrics.
pub(super) fn fit_for_deleting(facts: Facts, columns: &[Column], entry: &Entry<'_>) -> Result<Facts> {
    if !entry.may_be_registered() || !entry.is_parquet() {
        return Ok(facts);
    }
    let mut fit = Facts::default();
    for column in columns {
        let metrics = entry.metrics(column.id)?;
        if metrics.nulls.is_none() && metrics.lower.is_none() {
            fit.learn(column.id, facts.column(column.id).clone());
        }
    }
    Ok(fit)
}

/// The part of a partition value's claim that can be relied on.
///
/// A writer sorts rows into partitions, but pyiceberg's `add_files` infers the partition of a finished file from its
/// bounds. The value then says nothing of NULLs, NaNs, or row groups without bounds, and is NULL if there are no bounds.
fn believed(mut claimed: ColumnFacts, column: &Column, metrics: Metrics<'_>, entry: &Entry<'_>) -> Option<ColumnFacts> {
    let rows = entry.record_count;
    if contradicts(metrics, &column.facts(metrics, rows), &claimed, rows) {
        return None;
    }
    // A file without bounds for the column, such as one from a Hive folder, cannot have got its value from them.
    // `add_files` refuses to infer a bucket.
    if entry.may_be_registered() && metrics.lower.is_some() && claimed.bucket.is_none() {
        if column.may_exceed_bounds(metrics) {
            return None;
        }
        claimed.may_have_null |= metrics.nulls != Some(0);
    }
    claimed.may_have_nan |= claimed.may_have_value && metrics.nans != Some(0);
    Some(claimed)
}

/// Whether metrics show rows that a partition value denies, or fail to confirm a NULL partition.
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

/// What a manifest list's summary of partition values proves about every file of a manifest.
pub(super) fn of_manifest(columns: &[Column], table: &Metadata, manifest: &ManifestFile) -> Result<Facts> {
    let (spec, mut facts) = (table.spec(manifest.spec_id)?, Facts::default());
    let summaries = manifest.partitions.as_deref().filter(|summaries| summaries.len() == spec.fields.len());
    for (field, summary) in spec.fields.iter().zip(summaries.unwrap_or_default()) {
        let Some(column) = source(columns, field) else { continue };
        // Only its entry tells whether a registered file holds values that its partition denies.
        let is_inferred = table.has_registered_files() && !matches!(field.transform, Transform::Bucket(_));
        if !(is_inferred && column.may_lack_bounds()) {
            facts.learn(column.id, of_summary(field, summary, &column.ty).unwrap_or(ColumnFacts::UNKNOWN));
        }
    }
    Ok(facts)
}

/// Concludes nothing about NULL or NaN, or from a NULL partition, since only a file's counts can confirm those.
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
