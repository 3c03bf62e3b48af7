//! Rows that are kept in the catalog, in one table for each version of the schema.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use lakecull_core::value::{repeat, to_array};
use lakecull_core::{
    Error, ErrorKind, Field, FieldId, InlinedRowKey, InlinedRows, Result, RowId, SnapshotId, Type, Value, Zone,
};
use lakecull_sql::{Cell, Dialect, Row, Rows};

use super::Definition;
use super::definition::Store;
use crate::db::{Db, live_at};
use crate::script::{Answers, Script, Slot};

/// Asks how many live rows each store holds.
pub(super) struct Census<'a>(Vec<(&'a Store, Slot)>);

impl<'a> Census<'a> {
    pub(super) fn ask(db: &Db, script: &mut Script, definition: &'a Definition) -> Result<Self> {
        let live = live_at(definition.past);
        let ask = |store: &'a Store| {
            Ok((store, script.add(format!("SELECT COUNT(*) FROM {} WHERE {live}", db.named_table(&store.name)?))))
        };
        definition.stores.iter().map(ask).collect::<Result<_>>().map(Self)
    }

    /// The stores that hold any, and how many there are in all.
    pub(super) fn read(self, answers: &Answers) -> Result<(Vec<&'a Store>, u64)> {
        let (mut stores, mut total) = (Vec::new(), 0);
        for (store, slot) in self.0 {
            let rows = answers[slot].first().map_or(Ok(0), |row| row.count(0))?;
            stores.extend((rows > 0).then_some(store));
            total = lakecull_core::add_counts(total, rows)?;
        }
        Ok((stores, total))
    }
}

/// Asks for some columns of the live rows in some stores.
pub(super) struct RowsQuery<'a> {
    definition: &'a Definition,
    columns: Vec<FieldId>,
    /// With each store, the wanted columns that it has, as they were then.
    stores: Vec<(&'a Store, Vec<Field>, Slot)>,
}

impl<'a> RowsQuery<'a> {
    pub(super) fn ask(
        db: &Db,
        script: &mut Script,
        definition: &'a Definition,
        stores: &[&'a Store],
        columns: &[FieldId],
    ) -> Result<Self> {
        let mut query = Self { definition, columns: columns.to_vec(), stores: Vec::new() };
        for store in stores {
            let mut fields = Vec::new();
            if !columns.is_empty() {
                let at = store.columns_at.ok_or_else(|| {
                    Error::corrupt(format!("the catalog does not say which columns {} has", store.name))
                })?;
                fields = definition.columns.schema(Some(at))?.fields;
            }
            let (mut table, live) = (db.named_table(&store.name)?, live_at(definition.past));
            let mut names = fields.iter().map(|field| db.dialect.name(&field.name)).collect::<Result<Vec<_>>>()?;
            if db.dialect == Dialect::Postgres && !names.is_empty() {
                // DuckDB quotes only some names, and PostgreSQL folds the others to lower case, so go by position.
                names = (0..names.len()).map(|position| format!("c{position}")).collect();
                table = format!("{table} AS store (row_id, begin_snapshot, end_snapshot, {})", names.join(", "));
            }
            let wanted = fields.iter().zip(names).filter(|(field, _)| columns.contains(&field.id));
            let mut selected = vec!["row_id, begin_snapshot".to_owned()];
            selected.extend(wanted.map(|(field, name)| expression(name, &field.ty, db.dialect)));
            fields.retain(|field| columns.contains(&field.id));
            let slot = script.add(format!("SELECT {} FROM {table} WHERE {live} ORDER BY 1, 2", selected.join(", ")));
            query.stores.push((store, fields, slot));
        }
        Ok(query)
    }

    pub(super) fn read(self, answers: &Answers, dialect: Dialect, zone: Zone) -> Result<Vec<InlinedRows>> {
        let filled = self.stores.iter().filter(|(_, _, slot)| !answers[*slot].is_empty());
        filled.map(|(store, fields, slot)| self.rows(store, fields, &answers[*slot], dialect, zone)).collect()
    }

    fn rows(&self, store: &Store, stored: &[Field], rows: &Rows, dialect: Dialect, zone: Zone) -> Result<InlinedRows> {
        let schema = &self.definition.schema;
        let arrow_schema = schema.to_arrow(&self.columns)?;
        let mut arrays = Vec::new();
        for id in &self.columns {
            let field = schema.field(*id)?;
            let Some((index, then)) = stored.iter().enumerate().find(|(_, then)| then.id == *id) else {
                arrays.push(repeat(field.initial_value()?, &field.ty, rows.len())?);
                continue;
            };
            let value = |row: Row<'_>| match decode(row.cell(2 + index), &then.ty, dialect)? {
                value if then.ty == field.ty => Ok(value),
                value => value.evolve(&then.ty, &field.ty, zone),
            };
            let array = rows.iter().map(value).collect::<Result<Vec<_>>>().and_then(|all| to_array(&all, &field.ty));
            arrays.push(array.map_err(|error| {
                let place = format!("column \"{}\" of the rows inlined in {} cannot be read", field.name, store.name);
                error.with_kind(ErrorKind::Unsupported).context(place)
            })?);
        }
        let key = |row: Row<'_>| {
            let (row, since) = (RowId(row.integer(0)?), SnapshotId::new(row.integer(1)?));
            Ok(InlinedRowKey { store: Arc::clone(&store.name), row, since })
        };
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        let batch = RecordBatch::try_new_with_options(arrow_schema, arrays, &options)?;
        Ok(InlinedRows { keys: rows.iter().map(key).collect::<Result<_>>()?, batch })
    }
}

/// Selects a column in a form that loses nothing and depends on no setting of the server.
fn expression(name: String, ty: &Type, dialect: Dialect) -> String {
    match (dialect, ty) {
        // MySQL prints a FLOAT with six digits.
        (Dialect::MySql, Type::Float32) => format!("{name} + 0e0"),
        (Dialect::Postgres, Type::Interval) => {
            let part = |unit: &str| format!("EXTRACT({unit} FROM {name})::bigint");
            let [years, months, days, hours, minutes, micros] =
                ["year", "month", "day", "hour", "minute", "microseconds"].map(part);
            format!(
                "({years} * 12 + {months}) || ' ' || {days} || ' ' || (({hours} * 60 + {minutes}) * 60000000 + {micros})"
            )
        }
        _ => name,
    }
}

/// The value of a cell that was selected by [`expression`].
pub(crate) fn decode(cell: Cell<'_>, ty: &Type, dialect: Dialect) -> Result<Value> {
    let bytes = match cell {
        Cell::Null => return Ok(Value::Null),
        Cell::Integer(number) => return Value::parse(&number.to_string(), ty, Zone::UTC),
        Cell::Bytes(bytes) if *ty == Type::Blob => return Ok(Value::Bytes(bytes.into())),
        Cell::Bytes(bytes) => bytes,
    };
    let text = str::from_utf8(bytes).map_err(|_| Error::corrupt("a value is not UTF-8 text"))?;
    match (dialect, ty) {
        (Dialect::Postgres, Type::Interval) => {
            interval(text).ok_or_else(|| Error::corrupt(format!("'{text}' is not the three parts of an interval")))
        }
        _ if ty.is_nested() => Value::parse_sql_struct(text, ty, Zone::UTC),
        _ => Value::parse(text, ty, Zone::UTC),
    }
}

fn interval(text: &str) -> Option<Value> {
    let (months, rest) = text.split_once(' ')?;
    let (days, micros) = rest.split_once(' ')?;
    Some(Value::Interval { months: months.parse().ok()?, days: days.parse().ok()?, micros: micros.parse().ok()? })
}
