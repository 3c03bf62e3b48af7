//! What statistics prove about a bound predicate, for a file, a row group or a page alike.
//!
//! Start at [`BoundPredicate::verdict`]. Each kind of test has a file that says which [`Outcomes`] it could have among
//! the rows. `bounds` turns a column's facts into sort keys for them.

mod bounds;
mod comparison;
mod computed;
mod key_set;
mod like;
mod outcomes;
mod range_test;
mod span;

use self::outcomes::Outcomes;
use super::bound::{BoundPredicate, Node};
use super::syntax::Junction;
use crate::Facts;

/// What facts prove about a set of rows.
#[derive(Clone, Debug)]
pub enum Verdict {
    /// The predicate is TRUE for none.
    Skip,
    /// It is TRUE for all.
    All,
    /// It is TRUE for exactly those rows for which this residual predicate is.
    Scan(BoundPredicate),
}

impl BoundPredicate {
    /// What the facts prove about a set of rows, which must not be empty. Missing facts lead to [`Verdict::Scan`].
    pub fn verdict(&self, facts: &Facts) -> Verdict {
        match simplify(self, facts) {
            Simplified::Constant(true) => Verdict::All,
            Simplified::Constant(false) => Verdict::Skip,
            Simplified::Unchanged => Verdict::Scan(self.clone()),
            Simplified::Residual(residual) => Verdict::Scan(residual.using_zone(self.uses_zone())),
        }
    }
}

/// What is left of a predicate once the tests that the facts decide are taken out.
enum Simplified {
    Constant(bool),
    Unchanged,
    Residual(BoundPredicate),
}

fn simplify(predicate: &BoundPredicate, facts: &Facts) -> Simplified {
    let outcomes = match predicate.node() {
        Node::Constant(matches) => return Simplified::Constant(*matches),
        Node::Junction(junction, parts) => return simplify_junction(*junction, parts, facts),
        Node::Ranges(test) => range_test::outcomes(test, facts.column(test.field)),
        Node::Like(test) => like::outcomes(test, facts.column(test.field)),
        Node::Comparison(test) => comparison::outcomes(test, facts),
        Node::Keys(keys) => key_set::outcomes(keys, facts),
        Node::NotKeys(keys) => key_set::outcomes(keys, facts).negated(),
        Node::Computed(test) => computed::outcomes(test, facts),
        Node::Opaque(_) => Outcomes::EITHER,
    };
    match (outcomes.may_match, outcomes.may_fail) {
        (true, false) => Simplified::Constant(true),
        (false, true) => Simplified::Constant(false),
        // Facts that allow neither outcome allow no row at all, so they are wrong and prove nothing.
        (true, true) | (false, false) => Simplified::Unchanged,
    }
}

fn simplify_junction(junction: Junction, parts: &[BoundPredicate], facts: &Facts) -> Simplified {
    // TRUE decides an OR, and FALSE an AND.
    let decisive = junction == Junction::Or;
    // This runs for every file, so the list is not allocated until some part changes.
    let mut remaining: Option<Vec<BoundPredicate>> = None;
    for (index, part) in parts.iter().enumerate() {
        match simplify(part, facts) {
            Simplified::Constant(matches) if matches == decisive => return Simplified::Constant(decisive),
            Simplified::Constant(_) => {
                remaining.get_or_insert_with(|| parts[..index].to_vec());
            }
            Simplified::Residual(residual) => remaining.get_or_insert_with(|| parts[..index].to_vec()).push(residual),
            Simplified::Unchanged => {
                if let Some(remaining) = &mut remaining {
                    remaining.push(part.clone());
                }
            }
        }
    }
    match remaining {
        None => Simplified::Unchanged,
        Some(remaining) if remaining.is_empty() => Simplified::Constant(!decisive),
        Some(remaining) => Simplified::Residual(BoundPredicate::list(junction, remaining)),
    }
}
