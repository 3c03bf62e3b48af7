//! Finds the rows that a bound predicate matches. Start at [`BoundPredicate::evaluate`].
//!
//! Each kind of test has a file. `values` takes care of NULLs and dictionaries for the tests on one column.
//! `computed` evaluates expressions.

mod comparison;
mod computed;
mod key_set;
mod like;
mod range_test;
mod values;

use arrow::array::Array;
use arrow::buffer::BooleanBuffer;

use super::bound::{BoundPredicate, Columns, Node, OpaqueTest};
use super::function::{Failures, first_failure};
use super::keys::bits::{uniform, with_nulls};
use super::syntax::Junction;
use crate::{Error, Result};

impl BoundPredicate {
    /// The rows for which it is TRUE. `columns` must hold every field of [`columns`](Self::columns).
    ///
    /// It fails if a value cannot be computed in a row, unless the rest of the condition decides that row.
    pub fn evaluate(&self, columns: &Columns) -> Result<BooleanBuffer> {
        match self.node() {
            Node::Constant(matches) => Ok(uniform(columns.rows(), *matches)),
            Node::Ranges(test) => range_test::evaluate(test, columns),
            Node::Like(test) => like::evaluate(test, columns),
            Node::Comparison(test) => comparison::evaluate(test, columns),
            Node::Keys(keys) => key_set::evaluate(keys, columns),
            Node::NotKeys(keys) => Ok(!&key_set::evaluate(keys, columns)?),
            Node::Opaque(test) => evaluate_opaque(test.as_ref(), columns),
            Node::Junction(junction, parts) if !self.can_fail() => evaluate_junction(*junction, parts, columns),
            Node::Junction(..) | Node::Computed(_) => {
                let mut failures = Failures::new();
                let matches = computed::test(self, columns, &uniform(columns.rows(), true), &mut failures)?;
                first_failure(&failures).map(|()| matches)
            }
        }
    }
}

/// Stops as soon as the remaining parts cannot change any row's answer.
fn evaluate_junction(junction: Junction, parts: &[BoundPredicate], columns: &Columns) -> Result<BooleanBuffer> {
    let is_and = junction == Junction::And;
    let final_count = if is_and { 0 } else { columns.rows() };
    let mut matches = uniform(columns.rows(), is_and);
    for part in parts {
        let next = part.evaluate(columns)?;
        matches = if is_and { &matches & &next } else { &matches | &next };
        if matches.count_set_bits() == final_count {
            break;
        }
    }
    Ok(matches)
}

fn evaluate_opaque(test: &dyn OpaqueTest, columns: &Columns) -> Result<BooleanBuffer> {
    let truths = test.evaluate(columns)?;
    if truths.len() != columns.rows() {
        return Err(Error::invalid(format!("a test gave {} answers for {} rows", truths.len(), columns.rows())));
    }
    Ok(with_nulls(truths.values().clone(), truths.nulls(), false))
}
