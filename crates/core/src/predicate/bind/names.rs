//! Finds the column that a name means.

use crate::predicate::error::unsupported;
use crate::schema::NameIndex;
use crate::{Error, Field, Result, Schema, TableName, Type};

/// The names that a condition on one table may use.
pub(super) struct Scope<'a> {
    /// The table's name with all its levels. Any number of the last ones may qualify a column.
    table: Vec<&'a str>,
    columns: NameIndex<'a>,
}

impl<'a> Scope<'a> {
    pub(super) fn new(table: &'a TableName, schema: &'a Schema) -> Self {
        let mut levels: Vec<&str> = table.namespace().iter().map(String::as_str).collect();
        if levels.is_empty() {
            levels.push("main");
        }
        levels.push(table.name());
        Self { table: levels, columns: NameIndex::new(&schema.fields) }
    }

    pub(super) fn has_column(&self, name: &str) -> bool {
        self.columns.find(name).is_some()
    }

    /// As in DuckDB, `a.b` is the table's column `b` if it can be, and otherwise a field of the struct `a`.
    pub(super) fn resolve(&self, parts: &[String]) -> Result<&'a Field> {
        // The positions at which the column's name may stand, the longest qualifier first.
        let positions = || (0..parts.len()).rev().filter(|position| self.names_table(&parts[..*position]));
        let found = positions().find(|position| self.has_column(&parts[*position]));
        let Some(position) = found.or_else(|| positions().next()) else {
            return Err(Error::invalid("a column needs a name"));
        };
        let mut field = match self.columns.resolve(&parts[position]) {
            Err(_) if parts[position].eq_ignore_ascii_case(&Field::row_id().name) => Field::row_id(),
            column => column?,
        };
        for name in &parts[position + 1..] {
            field = field_of(field, name)?;
        }
        Ok(field)
    }

    fn names_table(&self, qualifier: &[String]) -> bool {
        let mut pairs = qualifier.iter().rev().zip(self.table.iter().rev());
        qualifier.len() <= self.table.len() && pairs.all(|(given, level)| given.eq_ignore_ascii_case(level))
    }
}

/// The field of this name in a struct column.
pub(crate) fn field_of<'a>(parent: &'a Field, name: &str) -> Result<&'a Field> {
    match &parent.ty {
        Type::Struct(fields) => {
            Field::resolve(fields, name).map_err(|error| error.context(format!("in the struct \"{}\"", parent.name)))
        }
        Type::Map { .. } | Type::Json | Type::Opaque(_) => {
            Err(unsupported(&format!("looking inside the {} column \"{}\" by a field name", parent.ty, parent.name)))
        }
        ty => Err(Error::invalid(format!("column \"{}\" is {ty}, so it has no field \"{name}\"", parent.name))),
    }
}
