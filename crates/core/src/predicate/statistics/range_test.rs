//! What a column's facts prove about a set of ranges.

use super::bounds::{MOST_PROBES, NAN, fits_bucket, key_bounds};
use super::outcomes::Outcomes;
use crate::ColumnFacts;
use crate::predicate::bound::RangeTest;

pub(super) fn outcomes(test: &RangeTest, facts: &ColumnFacts) -> Outcomes {
    let mut outcomes = Outcomes::default();
    outcomes.allow(facts.may_have_null, test.on_null);
    if test.ty.is_float() {
        outcomes.allow(facts.may_have_nan, test.set.contains(&NAN));
    }
    if !facts.may_have_value {
        return outcomes;
    }

    let bounds = key_bounds(facts, &test.ty);
    let (first, last) = test.set.segments_over(&bounds);
    if first == last {
        outcomes.allow(true, test.set.is_inside(first));
        return outcomes;
    }
    // The bounds span both members and other values. Only a bucket can still rule out one kind, if it has few keys.
    for inside in [true, false] {
        let few_keys = facts.bucket.and_then(|_| test.set.list(inside, (first, last), MOST_PROBES));
        let may_occur = match few_keys {
            Some(keys) => keys.iter().any(|key| bounds.contains(key) && fits_bucket(key, &test.ty, facts)),
            None => true,
        };
        outcomes.allow(may_occur, inside);
    }
    outcomes
}
