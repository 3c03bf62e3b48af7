//! A condition after binding: ANDs and ORs of tests that each either match a row or do not.
//!
//! Start at [`BoundPredicate`] in `tree`. Its leaves are a [`RangeTest`], a [`LikeTest`], a [`ColumnComparison`], a key
//! set or an [`OpaqueTest`]. `join` simplifies ANDs and ORs as they are built, and `serial` sends a tree to another
//! process. This module only describes the tests: `evaluate` and `statistics` run them.

mod columns;
mod comparison;
mod join;
mod like;
mod range_test;
mod serial;
mod tree;
mod tuples;

pub use self::columns::Columns;
pub(crate) use self::comparison::{AcceptedOrders, Coercion, ColumnComparison, ComparedColumn};
pub(crate) use self::like::{LikeTest, Pattern};
pub(crate) use self::range_test::{RangeTest, inclusive};
pub(crate) use self::tree::Node;
pub use self::tree::{BoundPredicate, OpaqueTest, Structure};
