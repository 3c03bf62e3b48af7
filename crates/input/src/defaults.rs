//! The values of columns that the input lacks.

use arrow::array::ArrayRef;
use foldhash::HashMap;
use lakecull_core::predicate::{BoundExpression, Clock, Columns};
use lakecull_core::value::repeat;
use lakecull_core::{ColumnDefault, Error, Field, FieldId, Result, Value};

/// One field's default in so many rows.
pub(crate) fn column(field: &Field, clock: Clock, rows: usize) -> Result<ArrayRef> {
    let mut defaults = Defaults::default();
    defaults.add(field, clock);
    defaults.column(field, rows)
}

/// The defaults of some fields, each bound once. One that cannot be is an error only where it is needed.
#[derive(Debug, Default)]
pub(crate) struct Defaults(HashMap<FieldId, Result<BoundExpression, String>>);

impl Defaults {
    pub(crate) fn add(&mut self, field: &Field, clock: Clock) {
        if !matches!(field.write_default, ColumnDefault::Value(_)) {
            self.0.insert(field.id, field.bind_default(clock).map_err(|error| error.to_string()));
        }
    }

    pub(crate) fn column(&self, field: &Field, rows: usize) -> Result<ArrayRef> {
        match self.0.get(&field.id) {
            Some(Ok(default)) => default.evaluate(&Columns::new(rows, Vec::new())),
            _ => repeat(&self.value(field)?, &field.ty, rows),
        }
    }

    /// The default of one row.
    pub(crate) fn value(&self, field: &Field) -> Result<Value> {
        match (&field.write_default, self.0.get(&field.id)) {
            (ColumnDefault::Value(value), _) => Ok(value.clone()),
            (_, Some(Ok(default))) => match default.as_constant() {
                Some(value) => Ok(value.clone()),
                None => Value::from_array(&self.column(field, 1)?, 0),
            },
            (ColumnDefault::WallClock(sql) | ColumnDefault::Expression(sql), bound) => {
                Err(Error::unsupported(format!(
                    "there is no column \"{}\", and lakecull cannot evaluate its default, {sql}: {}; add the column to the input",
                    field.name,
                    bound.and_then(|bound| bound.as_ref().err()).map_or("it is unknown", String::as_str),
                )))
            }
        }
    }
}
