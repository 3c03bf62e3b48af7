//! Builds ANDs and ORs, and simplifies them on the way.

use std::collections::BTreeMap;

use super::range_test::RangeTest;
use super::tree::{BoundPredicate, Node};
use super::tuples;
use crate::FieldId;
use crate::predicate::syntax::Junction;

impl BoundPredicate {
    /// TRUE where both are.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self::all([self, other])
    }

    /// TRUE where either is.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self::any([self, other])
    }

    /// TRUE where every part is. For many parts it is quicker than [`and`](Self::and) on each.
    pub fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::join(Junction::And, parts.into_iter().collect())
    }

    /// TRUE where any part is. For many parts it is quicker than [`or`](Self::or) on each.
    pub fn any(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::join(Junction::Or, parts.into_iter().collect())
    }

    /// The AND or OR of these parts, with all the tests on each column gathered into one part.
    pub(crate) fn join(junction: Junction, parts: Vec<Self>) -> Self {
        let uses_zone = parts.iter().any(Self::uses_zone);
        let mut by_column = BTreeMap::<FieldId, Vec<Self>>::new();
        let mut joined = Vec::new();
        let mut pending = parts;
        pending.reverse();
        while let Some(part) = pending.pop() {
            match (part.node(), part.only_column()) {
                (Node::Junction(inner, parts), _) if *inner == junction => pending.extend(parts.iter().rev().cloned()),
                (_, Some(field)) => by_column.entry(field).or_default().push(part),
                (_, None) => joined.push(part),
            }
        }
        if junction == Junction::Or {
            joined = tuples::into_key_sets(joined);
        }
        joined.extend(by_column.into_values().map(|tests| merge_ranges(junction, tests)));
        cheapest_first(junction, joined).using_zone(uses_zone)
    }
}

/// Joins tests on one column. Its range tests become one, so statistics can prove `x < 12 OR x > 11` of a whole file.
fn merge_ranges(junction: Junction, mut tests: Vec<BoundPredicate>) -> BoundPredicate {
    let range_tests: Vec<&RangeTest> = tests.iter().filter_map(BoundPredicate::as_range_test).collect();
    if let [first, others @ ..] = range_tests.as_slice()
        && !others.is_empty()
    {
        let merged = BoundPredicate::of(Node::Ranges(first.join(junction, others)));
        tests.retain(|test| test.as_range_test().is_none());
        tests.push(merged);
    }
    cheapest_first(junction, tests)
}

/// Joins parts in the order that they should be evaluated. Constants decide the result or drop out.
fn cheapest_first(junction: Junction, mut parts: Vec<BoundPredicate>) -> BoundPredicate {
    let decisive = junction == Junction::Or;
    if parts.iter().any(|part| matches!(part.node(), Node::Constant(matches) if *matches == decisive)) {
        return BoundPredicate::constant(decisive);
    }
    parts.retain(|part| !matches!(part.node(), Node::Constant(_)));
    parts
        .sort_by_key(|part| (part.has_opaque(), part.can_fail(), part.columns().len(), part.as_range_test().is_none()));
    BoundPredicate::list(junction, parts)
}
