//! A condition after binding: ANDs and ORs of tests that each either match a row or do not.
//!
//! Start at [`BoundPredicate`] in `tree`. Its leaves are a [`RangeTest`], a LIKE test, a [`ColumnComparison`], a
//! [`KeySet`] or an [`OpaqueTest`]. A [`ComputedTest`] runs any of those on the values of [`BoundExpression`]s instead
//! of columns. `join` simplifies ANDs and ORs as they are built, and `serial` sends a tree to another process. This
//! module only describes the tests: `evaluate` and `statistics` run them. `sketch` stands in for a key set that
//! would not fit in memory.

mod columns;
mod comparison;
mod computed;
mod join;
mod key_set;
mod listing;
mod range_test;
mod rebind;
mod serial;
mod sketch;
mod spelling;
mod term;
mod tree;
mod tuples;

pub use self::columns::Columns;
pub(crate) use self::comparison::{AcceptedOrders, Coercion, ColumnComparison, ComparedColumn};
pub(crate) use self::computed::{ComputedTest, computed_id, computed_index};
pub use self::key_set::{KeyColumn, KeySet, KeySetBuilder};
pub(crate) use self::range_test::{RangeTest, inclusive};
pub use self::sketch::KeySketch;
pub use self::spelling::{LooseKeys, Spellings};
pub use self::term::BoundExpression;
pub(crate) use self::term::Formula;
pub(crate) use self::tree::Node;
pub use self::tree::{BoundPredicate, OpaqueTest, Structure};
