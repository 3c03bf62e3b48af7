//! Conditions on rows: parsed or built, bound to a schema, then tested against statistics and against values.
//!
//! ```text
//! SQL text ── parse ──┐                                  ┌── verdict(facts) ──▶ skip, all or scan
//!                     ├─▶ Predicate ── bind ──▶ BoundPredicate
//! col("x").lt(5) ─────┘                                  └── evaluate(columns) ──▶ one bit per row
//! ```
//!
//! Start at [`Predicate`] and [`BoundPredicate`], and for values at [`Expression`] and [`BoundExpression`]. Each module
//! uses only modules above it:
//!
//! | Module | What it holds |
//! |---|---|
//! | `error` | The kinds of refusal that every layer shares |
//! | `syntax` | The syntax tree, its constants, and printing as SQL |
//! | `parse` | From text to the syntax tree |
//! | `keys`, `like` | Values in one sortable form, and sets of them; LIKE patterns |
//! | `function` | Every operator, function and cast: its types, and its loop over rows |
//! | `bound` | The bound trees: ANDs and ORs of tests, with no NOT and no third truth value left; expressions; [`KeySet`]s |
//! | `bind` | From syntax to the bound trees: names, types, constant folding and NULL logic |
//! | `evaluate` | The rows that a condition matches, and the values of an expression |
//! | `statistics` | What bounds and null counts prove about a condition |
//! | `unbound`, `builder`, `expression` | The public [`Predicate`], [`col`], [`Expression`] and [`Assignment`] |
//! | `subquery` | What a caller must read to answer a condition's subqueries |
//! | `history` | Conditions with their literals masked, as a table's history records them |
//!
//! A new function is one entry in `function/table.rs`, and one name in `docs/predicates.md`. If its signature says that
//! it is monotonic, statistics prune through it.

mod bind;
mod bound;
mod builder;
mod error;
mod evaluate;
mod expression;
mod function;
mod history;
mod keys;
mod like;
mod parse;
mod statistics;
mod subquery;
mod syntax;
#[cfg(test)]
mod tests;
mod unbound;

pub use self::bind::{Answers, Clock};
pub use self::bound::{
    BoundExpression, BoundPredicate, Columns, KeyColumn, KeySet, KeySetBuilder, KeySketch, LooseKeys, OpaqueTest,
    Spellings, Structure,
};
pub use self::builder::{Column, Literal, Operand, col};
pub use self::expression::{Assignment, BoundAssignment, Expression};
pub use self::history::RecordedCondition;
pub use self::keys::{KeyRows, RowIndex};
pub use self::statistics::Verdict;
pub use self::subquery::{NamedSchema, Subquery, SubqueryRun};
pub use self::unbound::Predicate;
