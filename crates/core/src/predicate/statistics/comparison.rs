//! What the facts of two columns prove about comparing them.

use std::cmp::Ordering;

use super::bounds::{NAN, key_bounds};
use super::outcomes::Outcomes;
use crate::predicate::bound::{Coercion, ColumnComparison, ComparedColumn};
use crate::predicate::keys::{KeyBounds, SortKey};
use crate::{ColumnFacts, Facts};

pub(super) fn outcomes(test: &ColumnComparison, facts: &Facts) -> Outcomes {
    let [left, right] = test.sides.each_ref().map(|side| facts.column(side.field));
    let left_bounds = coerced_bounds(&test.sides[0], left);
    let right_bounds = coerced_bounds(&test.sides[1], right);

    let mut outcomes = Outcomes::default();
    outcomes.allow(left.may_have_null && right.may_have_null, test.accepted.both_null);
    outcomes.allow(left.may_have_null && right_bounds.is_some(), test.accepted.one_null);
    outcomes.allow(right.may_have_null && left_bounds.is_some(), test.accepted.one_null);
    if let (Some(left), Some(right)) = (&left_bounds, &right_bounds) {
        let (left_to_right, right_to_left) = (least_order(left, right), least_order(right, left));
        let [less, equal, greater] = test.accepted.orders;
        outcomes.allow(left_to_right.is_lt(), less);
        outcomes.allow(left_to_right.is_le() && right_to_left.is_le(), equal);
        outcomes.allow(right_to_left.is_lt(), greater);
    }
    outcomes
}

/// The order of the smallest value on one side to the greatest on the other.
fn least_order(one: &KeyBounds<'_>, other: &KeyBounds<'_>) -> Ordering {
    match (&one.low, &other.high) {
        (Some(low), Some(high)) => low.cmp(high),
        _ => Ordering::Less,
    }
}

/// Bounds on the coerced keys, NaN included. None if every row is NULL.
fn coerced_bounds<'a>(column: &ComparedColumn, facts: &'a ColumnFacts) -> Option<KeyBounds<'a>> {
    let may_have_nan = facts.may_have_nan && column.ty.is_float();
    if !facts.may_have_value && !may_have_nan {
        return None;
    }
    let KeyBounds { low, high } = key_bounds(facts, &column.ty);
    let high = if may_have_nan { Some(NAN) } else { high };
    let coerce = |bound: Option<SortKey<'a>>| match (bound?, column.coercion) {
        // Around a change of the clocks, a later wall-clock time can be an earlier instant, so the bound is lost.
        (_, Coercion::Instant(..)) => None,
        (SortKey::Integer(key), coercion) => coercion.apply(key).ok().map(SortKey::Integer),
        (key, _) => Some(key),
    };
    Some(KeyBounds { low: coerce(low), high: coerce(high) })
}
