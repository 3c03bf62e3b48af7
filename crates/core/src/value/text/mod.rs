//! DuckDB's text for a value, both ways.
//!
//! [`Value::parse`] and [`Value::to_text`] are the entry points. `nested` handles lists, structs and maps, and hands
//! every other value to `scalar`, which picks the module for its type.

mod binary;
mod interval;
mod nested;
mod number;
mod reason;
mod scalar;
mod temporal;

use self::nested::Syntax;
use self::reason::not_valid;
use super::repr::Value;
use super::zone::Zone;
use crate::{Carried, Error, Result, Type};

impl Value {
    /// Reads DuckDB's text for a value of this type, nested ones included. Never NULL at the top level.
    ///
    /// Text that the type cannot hold exactly is an error, except that a float takes the nearest value of its width.
    /// An instant without an offset is read in `zone`. JSON is taken as it is, since a bound may be cut short.
    pub fn parse(text: &str, ty: &Type, zone: Zone) -> Result<Self> {
        if matches!(ty, Type::Opaque(_)) && !matches!(ty.carried(), Some(Carried::WideInteger { .. })) {
            return Err(Error::unsupported(format!("values of type {ty} cannot be read exactly")));
        }
        let parsed =
            if ty.is_nested() { nested::parse(text, ty, zone, Syntax::Display) } else { scalar::parse(text, ty, zone) };
        parsed.map_err(|reason| Error::invalid(not_valid(text, ty, &reason)))
    }

    /// Reads a struct as DuckLake keeps one in an inlined row: `{'a': 'it''s', 'b': CAST('2024-01-02' AS DATE)}`.
    ///
    /// Its names and scalar fields are SQL literals, and so are those of structs directly inside it. Lists and maps,
    /// with all they hold, are as in [`parse`](Self::parse), and so is a value of any other type.
    pub fn parse_sql_struct(text: &str, ty: &Type, zone: Zone) -> Result<Self> {
        match ty {
            Type::Struct(_) => nested::parse(text, ty, zone, Syntax::Sql)
                .map_err(|reason| Error::invalid(not_valid(text, ty, &reason))),
            _ => Self::parse(text, ty, zone),
        }
    }

    /// DuckDB's text for the value, which [`parse`](Self::parse) reads back. Instants are shown in UTC.
    pub fn to_text(&self, ty: &Type) -> Result<String> {
        nested::show(self, ty)
    }
}
