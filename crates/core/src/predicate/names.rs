//! Finds the column that a name means.

use super::parse::unsupported;
use crate::{Error, Field, Result, Schema, TableName, Type};

/// As in DuckDB, `a.b` is the table's column `b` if it can be, and otherwise a field of the struct `a`.
pub(super) fn resolve<'a>(parts: &[String], table: &TableName, schema: &'a Schema) -> Result<&'a Field> {
    let default = table.namespace().is_empty().then_some("main");
    let full: Vec<&str> = table.namespace().iter().map(String::as_str).chain(default).chain([table.name()]).collect();
    let qualifies = |length: &usize| {
        parts[..*length].iter().zip(&full[full.len() - length..]).all(|(part, name)| part.eq_ignore_ascii_case(name))
    };
    let mut first_error = None;
    for length in (0..parts.len().min(full.len() + 1)).rev().filter(qualifies) {
        match schema.column(&parts[length]) {
            Ok(column) => return parts[length + 1..].iter().try_fold(column, |parent, name| field_of(parent, name)),
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    Err(first_error.unwrap_or_else(|| Error::invalid("a column needs a name")))
}

pub(super) fn field_of<'a>(parent: &'a Field, name: &str) -> Result<&'a Field> {
    match &parent.ty {
        Type::Struct(fields) => {
            Field::resolve(fields, name).map_err(|error| error.context(format!("in the struct \"{}\"", parent.name)))
        }
        Type::Map { .. } | Type::Json | Type::Opaque(_) => {
            Err(unsupported(&format!("looking inside the {} column \"{}\"", parent.ty, parent.name)))
        }
        ty => Err(Error::invalid(format!("column \"{}\" is {ty}, so it has no field \"{name}\"", parent.name))),
    }
}
