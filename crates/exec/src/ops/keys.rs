//! Conditions that are a set of keys.

use std::sync::Arc;

use lakecull_core::predicate::{BoundPredicate, KeyColumn, KeySet};
use lakecull_core::{ConflictReason, Expectations, Filter, Result, Schema, Selection, TableState, Zone};

use super::engine::rows_where;

/// Selects the rows whose key is in a set.
pub(super) struct KeyFilter {
    pub(super) keys: Arc<KeySet>,
    /// The table as it was when the keys were read.
    pub(super) read_for: Arc<TableState>,
    pub(super) zone: Zone,
}

impl KeyFilter {
    /// The condition as the history shows it: the columns and the number of keys, but no key.
    pub(super) fn condition(&self) -> Result<String> {
        let (schema, fields) = (&self.read_for.schema, self.keys.fields());
        let mut names = Vec::new();
        for field in &fields {
            names.push(schema.path(*field)?.iter().map(|step| step.name.as_str()).collect::<Vec<_>>().join("."));
        }
        // An undo reads the plain form as a list of values of those very columns.
        let is_column = |key: &KeyColumn| schema.fields.iter().any(|column| column.id == key.field);
        let derived = if self.keys.columns().iter().all(is_column) { "" } else { "values from " };
        Ok(format!("{derived}({}) IN ({} keys)", names.join(", "), self.keys.len()))
    }
}

impl Filter for KeyFilter {
    fn select(&self, schema: &Schema) -> Result<Selection> {
        // Keys are read once, in the types of that moment, so they mean nothing if one of their columns has changed.
        for field in self.keys.fields() {
            let then = self.read_for.schema.field(field)?;
            if !schema.field(field).is_ok_and(|now| now.name == then.name && now.ty == then.ty) {
                let expected = Expectations::new(Arc::clone(&self.read_for));
                return Err(expected.conflict(ConflictReason::SchemaChanged, None).into());
            }
        }
        Ok(rows_where(BoundPredicate::keys(Arc::clone(&self.keys)), self.zone))
    }
}
