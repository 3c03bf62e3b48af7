//! What a column's facts prove about a LIKE pattern.

use super::bounds::key_bounds;
use super::outcomes::Outcomes;
use crate::predicate::keys::SortKey;
use crate::predicate::like::LikeTest;
use crate::{ColumnFacts, Type};

pub(super) fn outcomes(test: &LikeTest, facts: &ColumnFacts) -> Outcomes {
    let mut outcomes = Outcomes::default();
    outcomes.allow(facts.may_have_null, test.on_null);
    let bounds = key_bounds(facts, &Type::Varchar);
    if let (Some(SortKey::Bytes(only_value)), Some(1)) = (&bounds.low, bounds.count()) {
        outcomes.allow(facts.may_have_value, test.pattern.matches(only_value) != test.negated);
    } else {
        // A value can fit the pattern only if the bounds reach its prefix, and nothing proves that every value does.
        let (first, last) = test.prefixed.segments_over(&bounds);
        let may_have_prefix = first < last || test.prefixed.is_inside(first);
        outcomes.allow(facts.may_have_value && may_have_prefix, !test.negated);
        outcomes.allow(facts.may_have_value, test.negated);
    }
    outcomes
}
