//! Rows that are kept in the catalog, in one table for each version of the schema.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use lakecull_core::value::{repeat, to_array};
use lakecull_core::{
    Carried, Error, ErrorKind, Field, FieldId, InlinedRowKey, InlinedRows, Result, RowId, SnapshotId, Type, Value, Zone,
};
use lakecull_sql::{Cell, Dialect, Row, Rows};

use super::definition::{Definition, InlinedTable};
use crate::db::Db;
use crate::format::InlinedColumns;
use crate::script::{Results, Script, Slot};

/// PostgreSQL cuts a longer name short.
const POSTGRES_NAME_BYTES: usize = 63;
/// The row id and the two snapshots, which come before the table's own columns.
const SYSTEM_COLUMNS: usize = 3;

/// Asks each inlined table how many live rows it holds, and what its columns are called.
pub(super) struct CountQuery<'a>(Vec<(&'a InlinedTable, [Slot; 2])>);

/// An inlined table that holds live rows.
pub(super) struct NonEmptyTable<'a> {
    table: &'a InlinedTable,
    /// The snapshot that wrote its oldest live row.
    first_written: i64,
    /// As the database has them, without the system columns.
    column_names: Vec<String>,
}

impl<'a> CountQuery<'a> {
    pub(super) fn ask(db: &Db, script: &mut Script, definition: &'a Definition) -> Result<Self> {
        let names = definition.format.inlined_columns();
        let (begin, live) = (names.begin_snapshot, definition.wanted(names.live_at(definition.past)));
        let ask = |table: &'a InlinedTable| {
            let count = format!("SELECT COUNT(*), MIN({begin}) FROM {} WHERE {live}", db.named_table(&table.name)?);
            Ok((table, [script.add(count), script.add(db.column_names(&table.name)?)]))
        };
        definition.inlined_tables.iter().map(ask).collect::<Result<_>>().map(Self)
    }

    /// The tables that hold live rows, and how many such rows there are in all.
    pub(super) fn read(self, results: &Results) -> Result<(Vec<NonEmptyTable<'a>>, u64)> {
        let (mut tables, mut total) = (Vec::new(), 0);
        for (table, [count, names]) in self.0 {
            let Some(row) = results[count].first() else { continue };
            let Some(first_written) = row.optional_integer(1)? else { continue };
            total = lakecull_core::add_counts(total, row.count(0)?)?;
            let names = results[names].iter().skip(SYSTEM_COLUMNS).map(|row| row.text(0).map(str::to_owned));
            tables.push(NonEmptyTable { table, first_written, column_names: names.collect::<Result<_>>()? });
        }
        Ok((tables, total))
    }
}

impl NonEmptyTable<'_> {
    /// The fields that its columns hold. Nothing in an inlined table names a field id, so these are the table's
    /// columns at the snapshot that the catalog gives, or else at the one that wrote its rows. Either must have the
    /// inlined table's column names, since a wrong pairing would test one column's values as another's.
    fn fields(&self, definition: &Definition, dialect: Dialect) -> Result<Vec<Field>> {
        let is_named = |(field, stored): (&Field, &String)| {
            let longest = if dialect == Dialect::Postgres { POSTGRES_NAME_BYTES } else { usize::MAX };
            field.name[..field.name.floor_char_boundary(longest)].eq_ignore_ascii_case(stored)
        };
        for snapshot in self.table.columns_at.into_iter().chain([self.first_written]) {
            let fields = definition.columns.schema(Some(snapshot))?.fields;
            if fields.len() == self.column_names.len() && fields.iter().zip(&self.column_names).all(is_named) {
                return Ok(fields);
            }
        }
        Err(Error::corrupt(format!(
            "the rows inlined in {} have the columns {}, which {} did not have when they were written; rewrite the \
             table in DuckDB",
            self.table.name,
            self.column_names.join(", "),
            definition.table.name
        )))
    }
}

/// Asks for the keys of the live rows in some inlined tables, and for some of their columns.
pub(super) struct RowsQuery<'a> {
    definition: &'a Definition,
    columns: Vec<FieldId>,
    /// With each table, the wanted columns that it has, as they were when it was made.
    tables: Vec<(&'a InlinedTable, Vec<Field>, Slot)>,
}

impl<'a> RowsQuery<'a> {
    pub(super) fn ask(
        db: &Db,
        script: &mut Script,
        definition: &'a Definition,
        tables: &[NonEmptyTable<'a>],
        columns: &[FieldId],
    ) -> Result<Self> {
        let mut query = Self { definition, columns: columns.to_vec(), tables: Vec::new() };
        for table in tables {
            let (mut fields, mut expressions) = (Vec::new(), Vec::new());
            let stored = if columns.is_empty() { Vec::new() } else { table.fields(definition, db.dialect)? };
            // DuckDB quotes only some names and PostgreSQL folds the others, so the database's spelling is used.
            for (index, (field, name)) in stored.into_iter().zip(&table.column_names).enumerate() {
                if columns.contains(&field.id) {
                    let column = match db.dialect {
                        // By number, since the `duckdb` program cannot be sent a name with a line break.
                        Dialect::DuckDb => format!("#{}", SYSTEM_COLUMNS + index + 1),
                        _ => db.dialect.name(name)?,
                    };
                    expressions.push(expression(column, &field.ty, db.dialect));
                    fields.push(field);
                }
            }
            query.tables.push((table.table, fields, script.add(select(db, definition, table.table, &expressions)?)));
        }
        Ok(query)
    }

    pub(super) fn ask_keys(
        db: &Db,
        script: &mut Script,
        definition: &'a Definition,
        tables: impl Iterator<Item = &'a InlinedTable>,
    ) -> Result<Self> {
        let ask = |table| Ok((table, Vec::new(), script.add(select(db, definition, table, &[])?)));
        Ok(Self { definition, columns: Vec::new(), tables: tables.map(ask).collect::<Result<_>>()? })
    }

    pub(super) fn read(self, results: &Results, dialect: Dialect, zone: Zone) -> Result<Vec<InlinedRows>> {
        let filled = self.tables.iter().filter(|(_, _, slot)| !results[*slot].is_empty());
        filled.map(|(table, fields, slot)| self.rows(table, fields, &results[*slot], dialect, zone)).collect()
    }

    fn rows(
        &self,
        table: &InlinedTable,
        stored: &[Field],
        rows: &Rows,
        dialect: Dialect,
        zone: Zone,
    ) -> Result<InlinedRows> {
        let schema = &self.definition.schema;
        let arrow_schema = schema.to_arrow(&self.columns)?;
        let mut arrays = Vec::new();
        for id in &self.columns {
            let field = schema.field(*id)?;
            if *id == FieldId::ROW_ID {
                let ids = rows.iter().map(|row| Ok(Value::Integer(row.integer(0)?.into())));
                arrays.push(to_array(&ids.collect::<Result<Vec<_>>>()?, &field.ty)?);
                continue;
            }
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
                let place = format!("column \"{}\" of the rows inlined in {} cannot be read", field.name, table.name);
                error.with_kind(ErrorKind::Unsupported).context(place)
            })?);
        }
        let key = |row: Row<'_>| {
            let (row, since) = (RowId(row.integer(0)?), SnapshotId::new(row.integer(1)?));
            Ok(InlinedRowKey { store: Arc::clone(&table.name), row, since })
        };
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        let batch = RecordBatch::try_new_with_options(arrow_schema, arrays, &options)?;
        Ok(InlinedRows { keys: rows.iter().map(key).collect::<Result<_>>()?, batch })
    }
}

/// A query for the row id, the snapshot and these expressions of each live row.
fn select(db: &Db, definition: &Definition, table: &InlinedTable, expressions: &[String]) -> Result<String> {
    let names @ InlinedColumns { row_id, begin_snapshot, .. } = definition.format.inlined_columns();
    let more: String = expressions.iter().flat_map(|expression| [", ", expression]).collect();
    let (table, live) = (db.named_table(&table.name)?, definition.wanted(names.live_at(definition.past)));
    Ok(format!("SELECT {row_id}, {begin_snapshot}{more} FROM {table} WHERE {live} ORDER BY 1, 2"))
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
        // Its text would lose the types inside it, so it comes in the form that other databases keep it in.
        (Dialect::DuckDb, _) if ty.carried() == Some(Carried::Variant) => {
            let parts = format!("(CAST(variant_to_parquet_variant({name}) AS STRUCT(metadata BLOB, value BLOB)))");
            format!("CASE WHEN {name} IS NOT NULL THEN CAST({parts}.metadata || {parts}.value AS VARCHAR) END")
        }
        // The `duckdb` program prints NaN as invalid JSON, and a nested value without its types.
        (Dialect::DuckDb, _) => format!("CAST({name} AS VARCHAR)"),
        _ => name,
    }
}

/// The value of a cell that was selected by [`expression`].
pub(crate) fn decode(cell: Cell<'_>, ty: &Type, dialect: Dialect) -> Result<Value> {
    let is_binary = *ty == Type::Blob || ty.carried() == Some(Carried::Variant);
    let bytes = match cell {
        Cell::Null => return Ok(Value::Null),
        Cell::Integer(number) => return Value::parse(&number.to_string(), ty, Zone::UTC),
        Cell::Bytes(bytes) if is_binary && dialect != Dialect::DuckDb => return Ok(Value::Bytes(bytes.into())),
        Cell::Bytes(bytes) => bytes,
    };
    let text = str::from_utf8(bytes).map_err(|_| Error::corrupt("a value is not UTF-8 text"))?;
    match (dialect, ty) {
        (Dialect::Postgres, Type::Interval) => {
            interval(text).ok_or_else(|| Error::corrupt(format!("'{text}' is not the three parts of an interval")))
        }
        // MySQL keeps a 128-bit integer as a double.
        (Dialect::MySql, Type::Opaque(_)) if text.contains(['.', 'e']) => {
            Value::parse(text, &Type::Float64, Zone::UTC)?.evolve(&Type::Float64, ty, Zone::UTC)
        }
        _ if is_binary => Value::parse(text, &Type::Blob, Zone::UTC),
        // A DuckDB file holds the value itself, and not the SQL that DuckDB writes for a struct elsewhere.
        _ if ty.is_nested() && dialect != Dialect::DuckDb => Value::parse_sql_struct(text, ty, Zone::UTC),
        _ => Value::parse(text, ty, Zone::UTC),
    }
}

fn interval(text: &str) -> Option<Value> {
    let (months, rest) = text.split_once(' ')?;
    let (days, micros) = rest.split_once(' ')?;
    Some(Value::Interval { months: months.parse().ok()?, days: days.parse().ok()?, micros: micros.parse().ok()? })
}
