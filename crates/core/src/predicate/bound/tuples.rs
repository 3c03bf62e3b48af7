//! Turns many terms such as `(a = 1 AND b = 2) OR (a = 3 AND b = 4)` into a key set, so a row costs one lookup.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::key_set::{KeyColumn, KeySetBuilder};
use super::range_test::RangeTest;
use super::tree::{BoundPredicate, Node};
use crate::partition::Transform;
use crate::predicate::keys::SortKey;
use crate::predicate::syntax::Junction;
use crate::{FieldId, Result, Zone};

/// Fewer terms stay apart. They are quick enough one by one, and statistics can rule out each by itself.
const MANY: usize = 16;

/// Rewrites the terms of an OR: many tuples of equalities on the same columns become one key set.
pub(super) fn into_key_sets(terms: Vec<BoundPredicate>) -> Vec<BoundPredicate> {
    if terms.len() < MANY {
        return terms;
    }
    let mut by_columns = BTreeMap::<Vec<FieldId>, Vec<BoundPredicate>>::new();
    let mut gathered = Vec::new();
    for term in terms {
        match equalities(&term) {
            Some(tuple) => by_columns.entry(tuple.iter().map(|(test, _)| test.field).collect()).or_default().push(term),
            None => gathered.push(term),
        }
    }
    for alike in by_columns.into_values() {
        // Making the set fails if a column is nested, as in `tags IS NULL`. The terms then stay as they are.
        if alike.len() >= MANY
            && let Ok(keys) = key_set(&alike)
        {
            gathered.push(keys);
        } else {
            gathered.extend(alike);
        }
    }
    gathered
}

/// If the term is an AND of tests that each match just one value: each test with its value.
fn equalities(term: &BoundPredicate) -> Option<Vec<(&RangeTest, SortKey<'static>)>> {
    let Node::Junction(Junction::And, tests) = term.node() else { return None };
    tests.iter().map(|test| test.as_range_test().and_then(|test| Some((test, test.only_key()?)))).collect()
}

fn key_set(terms: &[BoundPredicate]) -> Result<BoundPredicate> {
    let mut tuples = terms.iter().filter_map(equalities).peekable();
    let columns = tuples.peek().into_iter().flatten().map(|(test, _)| KeyColumn {
        field: test.field,
        ty: test.ty.clone(),
        transform: Transform::Identity,
    });
    let mut keys = KeySetBuilder::new(columns.collect(), Zone::UTC)?;
    for tuple in tuples {
        keys.insert(tuple.iter().map(|(_, key)| key.clone()))?;
    }
    Ok(BoundPredicate::keys(Arc::new(keys.finish()?)))
}
