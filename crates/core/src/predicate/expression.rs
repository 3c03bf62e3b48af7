//! The public [`Expression`] and [`Assignment`]: values that have not met a table yet.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::bind::{self, Answers, Clock, Context};
use super::bound::BoundExpression;
use super::builder::{Column, Literal, Operand};
use super::function::CastMode;
use super::parse;
use super::syntax::{Constant, Expr, Kind};
use crate::{ColumnDefault, Error, Field, FieldId, Result, Schema, TableName, Type};

/// A value that is computed from a row, not yet tied to a table. Cloning is cheap.
///
/// It is written in the language of a [`Predicate`](super::Predicate), without subqueries.
#[derive(Clone, Debug)]
pub struct Expression(pub(super) Arc<Expr>);

impl Expression {
    /// Parses SQL text such as `price * 2`, in DuckDB's dialect. Names and types are not checked yet.
    pub fn parse(sql: &str) -> Result<Self> {
        Ok(Self(Arc::new(parse::parse(sql)?.expr)))
    }

    /// Resolves names and types. `table` is the name that may qualify a column.
    #[doc(hidden)]
    pub fn bind(&self, table: &TableName, schema: &Schema, clock: Clock) -> Result<BoundExpression> {
        self.bind_as(table, schema, clock, None)
    }

    fn bind_as(
        &self,
        table: &TableName,
        schema: &Schema,
        clock: Clock,
        cast: Option<(&Type, CastMode)>,
    ) -> Result<BoundExpression> {
        bind::bind_value(&self.0, Context { table, schema, clock, answers: &Answers::default() }, cast)
    }
}

impl Field {
    /// What a new row gets in this column if it is given no value.
    pub fn bind_default(&self, clock: Clock) -> Result<BoundExpression> {
        let (default, mode) = match &self.write_default {
            ColumnDefault::Value(value) => return Ok(BoundExpression::constant(value.clone(), self.ty.clone())),
            ColumnDefault::WallClock(text) => (Ok(Expression::from(Literal::from(text.as_str()))), CastMode::Exact),
            // The table's owner chose the type and the default together, as in `day DATE DEFAULT now()`.
            ColumnDefault::Expression(sql) => (Expression::parse(sql), CastMode::Written),
        };
        let nowhere = TableName::new(Vec::<String>::new(), "");
        default?.bind_as(&nowhere, &Schema::default(), clock, Some((&self.ty, mode)))
    }
}

/// The value itself, which is never read as SQL.
impl From<Literal> for Expression {
    fn from(value: Literal) -> Self {
        Self(Arc::new(Operand::from(value).0))
    }
}

impl From<Column> for Expression {
    fn from(column: Column) -> Self {
        Self(Arc::new(column.0))
    }
}

impl FromStr for Expression {
    type Err = Error;

    fn from_str(sql: &str) -> Result<Self> {
        Self::parse(sql)
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A column and its new value, as after SQL's `SET`. The value reads the row as it was before any assignment.
///
/// ```
/// # use lakecull_core::predicate::{Assignment, Literal};
/// assert_eq!(Assignment::parse("qty = qty + 1")?.column(), "qty");
/// assert_eq!(Assignment::new("note", Literal::from("it's").into()).to_string(), "note = 'it''s'");
/// # Ok::<(), lakecull_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Assignment {
    column: String,
    /// The way from a struct column down to the field that is set. Empty if the whole column is.
    pub(super) fields: Vec<String>,
    pub(super) value: Expression,
}

/// An [`Assignment`] that is resolved against one schema.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct BoundAssignment {
    /// The top-level column that is set.
    pub field: FieldId,
    /// Its new value, in the column's type.
    pub value: BoundExpression,
}

impl Assignment {
    /// Sets the column of this name, which is never read as SQL.
    pub fn new(column: &str, value: Expression) -> Self {
        Self { column: column.to_owned(), fields: Vec::new(), value }
    }

    /// Parses `column = expression`, `column.field = expression`, or `column = DEFAULT`.
    pub fn parse(sql: &str) -> Result<Self> {
        let (column, fields, value) = parse::parse_assignment(sql)?;
        Ok(Self { column, fields, value: Expression(Arc::new(value)) })
    }

    /// The column's name.
    pub fn column(&self) -> &str {
        &self.column
    }

    /// What stands before the `=`.
    pub(super) fn target(&self) -> Expr {
        Expr::new(Kind::Name([&self.column].into_iter().chain(&self.fields).cloned().collect()))
    }

    /// Resolves names and types. A value that the column cannot hold exactly fails, when its row is computed.
    #[doc(hidden)]
    pub fn bind(&self, table: &TableName, schema: &Schema, clock: Clock) -> Result<BoundAssignment> {
        let field = schema.column(&self.column)?;
        let value = match &self.value.0.kind {
            _ if !self.fields.is_empty() => {
                let whole =
                    with_field(field, Expr::new(Kind::Name(vec![field.name.clone()])), &self.fields, &self.value.0)?;
                Expression(Arc::new(whole)).bind_as(table, schema, clock, Some((&field.ty, CastMode::Exact)))
            }
            Kind::Name(parts) if matches!(&parts[..], [word] if word.eq_ignore_ascii_case("DEFAULT") && schema.column(word).is_err()) => {
                field.bind_default(clock)
            }
            _ => self.value.bind_as(table, schema, clock, Some((&field.ty, CastMode::Exact))),
        };
        let value = value.map_err(|error| error.context(format!("the value for column \"{}\"", field.name)))?;
        Ok(BoundAssignment { field: field.id, value })
    }
}

/// The struct `old`, with `new` at the end of the path.
fn with_field(field: &Field, old: Expr, path: &[String], new: &Expr) -> Result<Expr> {
    let Some((name, rest)) = path.split_first() else { return Ok(new.clone()) };
    let (changed, mut members) = (bind::field_of(field, name)?, Vec::new());
    for member in field.ty.children() {
        let old = Expr::new(Kind::Field(Box::new(old.clone()), member.name.clone()));
        members.push(Expr::constant(Constant::Text(member.name.as_str().into())));
        members.push(if member.id == changed.id { with_field(member, old, rest, new)? } else { old });
    }
    Ok(Expr::call("{}", members))
}

impl FromStr for Assignment {
    type Err = Error;

    fn from_str(sql: &str) -> Result<Self> {
        Self::parse(sql)
    }
}

impl fmt::Display for Assignment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} = {}", self.target(), self.value)
    }
}
