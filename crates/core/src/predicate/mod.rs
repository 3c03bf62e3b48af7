//! Conditions on rows: parsed or built, bound to a schema, then tested against statistics and against values.
//!
//! ```text
//! SQL text ── parse ──┐                                  ┌── verdict(facts) ──▶ skip, all or scan
//!                     ├─▶ Predicate ── bind ──▶ BoundPredicate
//! col("x").lt(5) ─────┘                                  └── evaluate(columns) ──▶ one bit per row
//! ```
//!
//! Start at [`Predicate`] and [`BoundPredicate`]. Each module uses only modules above it:
//!
//! | Module | What it holds |
//! |---|---|
//! | `error` | The kinds of refusal that every layer shares |
//! | `syntax` | The syntax tree, its constants, the function names, and printing as SQL |
//! | `parse` | From text to the syntax tree |
//! | `keys` | Values in one sortable form; sets of them as ranges and as [`KeySet`]s |
//! | `bound` | The bound tree: ANDs and ORs of tests, with no NOT and no third truth value left |
//! | `bind` | From syntax to the bound tree: names, types, constant folding and NULL logic |
//! | `evaluate` | The rows that a bound tree matches |
//! | `statistics` | What bounds and null counts prove about a bound tree |
//! | `unbound`, `builder` | The public [`Predicate`], and [`col`] |
//! | `history` | Conditions with their literals masked, as a table's history records them |
//!
//! A new operator or function is named in `syntax` and given its meaning in `bind`. If it can be rewritten as ranges
//! of one column, as `year(ts)` is in `bind/extract.rs`, that is all. Otherwise it also needs a kind of test in
//! `bound`, with one file in `evaluate` and one in `statistics`.

mod bind;
mod bound;
mod builder;
mod error;
mod evaluate;
mod history;
mod keys;
mod parse;
mod statistics;
mod syntax;
#[cfg(test)]
mod tests;
mod unbound;

pub use self::bind::Clock;
pub use self::bound::{BoundPredicate, Columns, OpaqueTest, Structure};
pub use self::builder::{Column, Literal, Operand, col};
pub use self::history::RecordedCondition;
pub use self::keys::{KeyColumn, KeyRows, KeySet, KeySetBuilder, KeySketch, RowIndex};
pub use self::statistics::Verdict;
pub use self::unbound::Predicate;
