//! The public [`Predicate`]: a syntax tree that has not met a table yet.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::bind::{self, Answers, Clock, Context};
use super::bound::BoundPredicate;
use super::parse;
use super::syntax::Expr;
use crate::{Error, Result, Schema, TableName};

/// A condition on rows, not yet tied to a table. Cloning is cheap.
///
/// Parse one from SQL text, or build one from [`col`](super::col). A row matches only if the condition is TRUE for
/// it, and not if it is FALSE or NULL. Names and types are checked when an operation first meets the table, before it
/// changes anything.
///
/// It displays as SQL: the text that it was parsed from, or else a text with the same meaning.
///
/// ```
/// # use lakecull_core::predicate::{Predicate, col};
/// let parsed = Predicate::parse("level < 5 AND region IN ('eu', 'us')")?;
/// let built = col("level").lt(5).and(col("region").is_in(["eu", "us"]));
/// assert_eq!(built.to_string(), parsed.to_string());
///
/// let others = !built.or(Predicate::parse("pinned")?);
/// assert_eq!(others.to_string(), "NOT ((level < 5 AND region IN ('eu', 'us')) OR pinned)");
/// assert_eq!(Predicate::always().to_string(), "TRUE");
/// # Ok::<(), lakecull_core::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Predicate {
    pub(super) expr: Arc<Expr>,
    /// The user's own spelling. None if it has a comment or a semicolon, since it then cannot stand inside other SQL.
    text: Option<Arc<str>>,
    /// What its subqueries gave, once they have been run.
    pub(super) answers: Arc<Answers>,
}

impl Predicate {
    /// Parses the text after SQL's `WHERE`, in DuckDB's dialect. Column names are not checked yet.
    ///
    /// # Errors
    ///
    /// - [`Unsupported`](crate::ErrorKind::Unsupported): valid SQL that needs a query engine, such as a join.
    /// - [`InvalidInput`](crate::ErrorKind::InvalidInput): malformed text, or text of more than 64 MiB, 4 million
    ///   terms or 128 levels.
    pub fn parse(sql: &str) -> Result<Self> {
        let parsed = parse::parse(sql)?;
        Ok(Self {
            expr: Arc::new(parsed.expr),
            text: parsed.is_bare.then(|| sql.trim().into()),
            answers: Arc::default(),
        })
    }

    /// Resolves names and folds constants. `table` is the name that may qualify a column.
    #[doc(hidden)]
    pub fn bind(&self, table: &TableName, schema: &Schema, clock: Clock) -> Result<BoundPredicate> {
        bind::bind(&self.expr, Context { table, schema, clock, answers: &self.answers })
    }

    pub(super) fn from_expr(expr: Expr) -> Self {
        Self { expr: Arc::new(expr), text: None, answers: Arc::default() }
    }

    pub(super) fn into_expr(self) -> Expr {
        Arc::unwrap_or_clone(self.expr)
    }
}

impl FromStr for Predicate {
    type Err = Error;

    fn from_str(sql: &str) -> Result<Self> {
        Self::parse(sql)
    }
}

impl fmt::Display for Predicate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.text {
            Some(text) => f.write_str(text),
            None => self.expr.fmt(f),
        }
    }
}
