//! Conditions on rows: parsed or built, bound to a schema, then judged on statistics and on values.
//!
//! A [`Predicate`] is syntax. Binding it folds its constants and turns each test into one that either holds for a row
//! or does not: SQL's three truth values and `NOT` are dealt with there, once. Tests on one column become a sorted
//! set of ranges in that column's own unit, which statistics and rows are then both held against.

mod bind;
mod bound;
mod builder;
mod calendar;
mod cast;
mod columns;
mod constant;
mod derived;
mod display;
mod expr;
mod fold;
mod kernel;
mod key;
mod key_set;
mod like;
mod mask;
mod membership;
mod names;
mod number;
mod pair;
mod parse;
mod place;
mod ranges;
mod recorded;
mod serial;
mod sieve;
#[cfg(test)]
mod tests;
mod tokens;
mod tuples;
mod verdict;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use chrono::{DateTime, Utc};

pub use self::bound::{BoundPredicate, OpaqueTest, Structure, Structure as Shape};
pub use self::builder::{Column, Literal, Operand, col};
pub use self::columns::Columns;
use self::expr::Expr;
pub use self::key_set::{KeyColumn, KeySet, KeySetBuilder};
pub use self::recorded::RecordedCondition;
pub use self::verdict::Verdict;
use crate::{Error, Result, Schema, TableName, Zone};

/// A condition on rows, not yet tied to a table. Cloning is cheap. It displays as SQL.
///
/// Parse one from text, or build one from [`col`]:
///
/// ```
/// # use lakecull_core::predicate::{Predicate, col};
/// let parsed = Predicate::parse("level < 5 AND region IN ('eu', 'us')")?;
/// let built = col("level").lt(5).and(col("region").is_in(["eu", "us"]));
/// assert_eq!(built.to_string(), parsed.to_string());
/// # Ok::<(), lakecull_core::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Predicate {
    expr: Arc<Expr>,
    /// The user's own spelling, where it can stand inside other SQL.
    text: Option<Arc<str>>,
}

/// What gives meaning to times in a predicate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Clock {
    /// The value of `now()`, fixed for the whole operation.
    pub now: DateTime<Utc>,
    /// The zone of a time without an offset.
    pub zone: Zone,
}

impl Predicate {
    /// Parses the text after SQL's `WHERE`.
    ///
    /// SQL that needs a query engine is [`Unsupported`](crate::ErrorKind::Unsupported). Malformed text is
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput), as is text of more than 64 MiB, 4 million terms or 128 levels.
    pub fn parse(sql: &str) -> Result<Self> {
        let parsed = parse::parse(sql)?;
        Ok(Self { expr: Arc::new(parsed.expr), text: parsed.is_bare.then(|| sql.trim().into()) })
    }

    /// Resolves names and folds constants. `table` is the name that may qualify a column.
    #[doc(hidden)]
    pub fn bind(&self, table: &TableName, schema: &Schema, clock: Clock) -> Result<BoundPredicate> {
        bind::bind(&self.expr, table, schema, clock)
    }

    /// The text that a table's history records: each text, blob and UUID literal shows as `<text>`, `<blob>` or
    /// `<uuid>`. A quoted literal stays only where the schema shows it to be a number, a boolean or a time.
    #[doc(hidden)]
    pub fn masked(&self, schema: &Schema) -> String {
        match mask::masked(&self.expr, schema) {
            Some(masked) => masked.to_string(),
            None => self.to_string(),
        }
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
