//! The statistics of a whole table, which DuckDB's optimiser trusts.
//!
//! A bound that is too narrow loses rows, and a NULL bound is taken for "no values yet". Only a missing row is safe,
//! so a column whose bounds are not known loses its row. Deletes leave all of this alone: the row count then exceeds
//! the live rows, and that is what stops DuckDB from answering `min()` and `max()` with these bounds.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap};

use lakecull_core::{FieldId, Lineage, NewDataFile, Result, Type, Value, WrittenColumn, Zone};
use lakecull_sql::{Dialect, Row, Rows};

use super::batch::Batch;
use crate::columns::{field_id, needs_zone};
use crate::db::{Transaction, advance, or_null};
use crate::load::Definition;
use crate::script::Script;

/// DuckDB cuts string and blob bounds to this length.
const MAX_BOUND_BYTES: usize = 256;

pub(super) struct TableStatistics {
    /// Whether the table has had no rows yet. Only then can a column's row be started.
    is_new: bool,
    records: i64,
    next_row_id: i64,
    bytes: i64,
    stored: Rows,
    files_added: u64,
    /// With each column's summary, the number of files that it covers.
    added: BTreeMap<FieldId, (ColumnSummary, u64)>,
}

impl TableStatistics {
    pub(super) async fn read(writer: &mut Transaction<'_>, table: i64) -> Result<Self> {
        let mut script = Script::default();
        let mut select = |columns: &str, from: &str| {
            script.add(format!("SELECT {columns} FROM {} WHERE table_id = {table}", writer.db.table(from)))
        };
        let counters = select("record_count, next_row_id, file_size_bytes", "table_stats");
        let columns = select("column_id, contains_null, contains_nan, min_value, max_value", "table_column_stats");
        let results = writer.run(script).await?;
        let counters = results[counters].first();
        let counter = |column| counters.map_or(Ok(0), |row| row.integer(column));
        Ok(Self {
            is_new: counters.is_none(),
            records: counter(0)?,
            next_row_id: counter(1)?,
            bytes: counter(2)?,
            stored: results[columns].clone(),
            files_added: 0,
            added: BTreeMap::new(),
        })
    }

    /// Counts a file in, and returns the id of its first row unless it stores its own.
    pub(super) fn add_file(&mut self, file: &NewDataFile) -> Result<Option<i64>> {
        self.files_added += 1;
        self.records = advance(self.records, file.record_count)?;
        self.bytes = advance(self.bytes, file.stored.size)?;
        if file.lineage != Lineage::Fresh {
            return Ok(None);
        }
        let next = advance(self.next_row_id, file.record_count)?;
        Ok(Some(std::mem::replace(&mut self.next_row_id, next)))
    }

    pub(super) fn add_column(&mut self, field: FieldId, summary: ColumnSummary) {
        let widened = match self.added.remove(&field) {
            Some((so_far, files)) => (so_far.union(summary), files + 1),
            None => (summary, 1),
        };
        self.added.insert(field, widened);
    }

    pub(super) fn write(
        mut self,
        batch: &mut Batch<'_, '_>,
        definition: &Definition,
        leaves: &HashMap<FieldId, &Type>,
    ) -> Result<()> {
        let (db, table) = (batch.db, definition.table.id);
        let mut columns = Vec::new();
        self.added.retain(|_, (_, files)| *files == self.files_added);
        if self.is_new {
            columns.extend(self.added.into_iter().map(|(field, (summary, _))| (field, summary)));
        } else {
            for row in self.stored.iter() {
                let field = field_id(row.integer(0)?)?;
                let (Some((added, _)), Some(ty)) = (self.added.remove(&field), leaves.get(&field)) else { continue };
                let retyped = definition.columns.types_of(field).len() > 1;
                columns.extend(ColumnSummary::stored(row, ty, retyped).map(|stored| (field, stored.union(added))));
            }
        }

        for name in ["table_stats", "table_column_stats"] {
            batch.execute(format!("DELETE FROM {} WHERE table_id = {table}", db.table(name)));
        }
        batch.insert("table_stats", &format!("{table},{},{},{}", self.records, self.next_row_id, self.bytes));
        for (field, summary) in columns {
            // A geometry's extent and a variant's shape are not known here.
            let Some(ty) = leaves.get(&field).filter(|ty| !ty.has_opaque()) else { continue };
            let [min, max] = summary.bounds(ty, db.dialect);
            // Blob bounds are hex from files but escaped from inlined rows, and nothing says which.
            if !summary.has_values || (min.is_some() && max.is_some() && **ty != Type::Blob) {
                let values = format!(
                    "{table},{},{},{},{},{},NULL",
                    field.0,
                    summary.has_null,
                    or_null(summary.has_nan.filter(|_| ty.is_float())),
                    db.dialect.text_or_null(min.as_deref())?,
                    db.dialect.text_or_null(max.as_deref())?
                );
                batch.insert("table_column_stats", &values);
            }
        }
        Ok(())
    }
}

/// What some rows hold in one column.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct ColumnSummary {
    has_values: bool,
    has_null: bool,
    has_nan: Option<bool>,
    min: Option<Value>,
    max: Option<Value>,
}

impl ColumnSummary {
    pub(super) fn of(column: &WrittenColumn) -> Self {
        let (min, max) = (column.min.clone(), column.max.clone());
        Self { has_values: column.values > 0, has_null: column.nulls > 0, has_nan: Some(column.nans > 0), min, max }
    }

    /// None if the row's bounds cannot be relied on.
    fn stored(row: Row<'_>, ty: &Type, retyped: bool) -> Option<Self> {
        // The text of a FLOAT means another number as a DOUBLE, and numbers are in another order as JSON.
        if retyped && (ty.is_float() || *ty == Type::Json) {
            return None;
        }
        let bound = |column| {
            let text = row.optional_text(column).ok()?.filter(|text| !needs_zone(text, ty))?;
            match ty {
                Type::Varchar | Type::Json => Some(Value::Bytes(text.as_bytes().into())),
                _ => Value::parse(text, ty, Zone::UTC).ok().filter(Value::is_ordinary),
            }
        };
        let (has_null, has_nan) = (row.flag(1).ok()? != Some(false), row.flag(2).ok()?);
        Some(Self { has_values: true, has_null, has_nan, min: Some(bound(3)?), max: Some(bound(4)?) })
    }

    fn union(self, other: Self) -> Self {
        let outer =
            |ours: Option<Value>, theirs: Option<Value>, side: Ordering| match (self.has_values, other.has_values) {
                (false, _) => theirs,
                (_, false) => ours,
                _ => ours
                    .zip(theirs)
                    .map(|(ours, theirs)| if theirs.compare(&ours) == Some(side) { theirs } else { ours }),
            };
        Self {
            has_values: self.has_values || other.has_values,
            has_null: self.has_null || other.has_null,
            has_nan: match (self.has_nan, other.has_nan) {
                (Some(true), _) | (_, Some(true)) => Some(true),
                (ours, theirs) => ours.and(theirs),
            },
            min: outer(self.min, other.min, Ordering::Less),
            max: outer(self.max, other.max, Ordering::Greater),
        }
    }

    /// The text of the lower and the upper bound, where the catalog can hold one.
    pub(super) fn bounds(&self, ty: &Type, dialect: Dialect) -> [Option<String>; 2] {
        // A MySQL database may be utf8mb3, where a four-byte character fails the commit.
        let storable = |letter: char| letter != '\0' && (dialect != Dialect::MySql || letter.len_utf8() < 4);
        [(&self.min, false), (&self.max, true)].map(|(value, is_upper)| {
            bound_text(value.as_ref()?, ty, is_upper).filter(|text| text.chars().all(storable))
        })
    }
}

fn bound_text(value: &Value, ty: &Type, is_upper: bool) -> Option<String> {
    match (ty, value) {
        (Type::Interval | Type::TimeTz | Type::Opaque(_), _) => None,
        (Type::Boolean, Value::Integer(bit)) => Some(bit.to_string()),
        (Type::Varchar | Type::Json, Value::Bytes(bytes)) => {
            let text = str::from_utf8(bytes).ok()?;
            let prefix = &bytes[..text.floor_char_boundary(MAX_BOUND_BYTES)];
            String::from_utf8(cut(bytes, prefix, is_upper, 0x7f)?).ok()
        }
        (Type::Blob, Value::Bytes(bytes)) => {
            let prefix = &bytes[..bytes.len().min(MAX_BOUND_BYTES)];
            Some(cut(bytes, prefix, is_upper, 0xff)?.iter().map(|byte| format!("{byte:02X}")).collect())
        }
        _ => value.to_text(ty).ok(),
    }
}

/// A prefix is a lower bound as it is. As an upper bound, it ends at its last byte below `highest`, raised by one.
fn cut(whole: &[u8], prefix: &[u8], is_upper: bool, highest: u8) -> Option<Vec<u8>> {
    let mut bound = prefix.to_vec();
    if is_upper && prefix.len() < whole.len() {
        bound.truncate(prefix.iter().rposition(|byte| *byte < highest)? + 1);
        *bound.last_mut()? += 1;
    }
    Some(bound)
}
