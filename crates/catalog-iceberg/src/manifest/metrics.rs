//! The metrics of a new file.

use std::collections::HashMap;

use lakecull_core::{Field, FieldId, Result, Schema, Type, Value, WrittenColumn, add_counts};

use super::{DELETED_PATH, bound};
use crate::metadata::{Metadata, MetricsMode};

/// What a new entry says about one column.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ColumnMetrics {
    pub(super) field: i32,
    pub(super) size: Option<u64>,
    pub(super) values: Option<u64>,
    pub(super) nulls: Option<u64>,
    pub(super) nans: Option<u64>,
    pub(super) lower: Option<Vec<u8>>,
    pub(super) upper: Option<Vec<u8>>,
}

impl ColumnMetrics {
    /// Equal, uncut bounds: how readers that predate `referenced_data_file` see a position file's scope.
    pub(crate) fn only_path(path: &str) -> Self {
        Self { field: DELETED_PATH.0, lower: Some(path.into()), upper: Some(path.into()), ..Self::default() }
    }
}

/// How much the table wants recorded about each leaf that has one value per row.
pub(crate) struct MetricsPlan<'a>(HashMap<FieldId, (&'a Type, MetricsMode)>);

impl<'a> MetricsPlan<'a> {
    pub(crate) fn new(table: &'a Metadata) -> Result<Self> {
        Ok(Self::of(table, table.schema(table.schema_id)?))
    }

    /// For a file with these columns.
    pub(crate) fn of(table: &Metadata, columns: &'a Schema) -> Self {
        let mut plan = HashMap::new();
        for (index, column) in columns.fields.iter().enumerate() {
            let mut pending: Vec<(String, &Field)> = vec![(column.name.clone(), column)];
            while let Some((name, field)) = pending.pop() {
                if let Type::Struct(children) = &field.ty {
                    pending.extend(children.iter().map(|child| (format!("{name}.{}", child.name), child)));
                } else {
                    plan.insert(field.id, (&field.ty, table.metrics_mode(&name, index)));
                }
            }
        }
        Self(plan)
    }

    pub(crate) fn describe(&self, column: &WrittenColumn) -> Result<ColumnMetrics> {
        let mut metrics = ColumnMetrics { field: column.field.0, size: Some(column.size), ..ColumnMetrics::default() };
        let Some((ty, mode)) = self.0.get(&column.field).filter(|(_, mode)| *mode != MetricsMode::None) else {
            return Ok(metrics);
        };
        metrics.values = Some(add_counts(column.values, column.nulls)?);
        metrics.nulls = Some(column.nulls);
        metrics.nans = ty.is_float().then_some(column.nans);
        // Readers disagree on the order of UUIDs, so a range would make some of them skip a file that matches.
        if let (MetricsMode::Bounds(limit), true) = (mode, **ty != Type::Uuid || column.min == column.max) {
            let usable = |value: &&Value| value.is_ordinary();
            metrics.lower = column.min.as_ref().filter(usable).and_then(|min| bound::lower(min, ty, *limit));
            metrics.upper = column.max.as_ref().filter(usable).and_then(|max| bound::upper(max, ty, *limit));
        }
        Ok(metrics)
    }
}
