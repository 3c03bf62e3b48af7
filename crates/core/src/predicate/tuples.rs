//! Turns many terms such as `(a = 1 AND b = 2) OR (a = 3 AND b = 4)` into a key set, so a row costs one lookup.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::bound::{BoundPredicate, Node};
use super::expr::Junction;
use super::key::Key;
use super::key_set::{KeyColumn, KeySetBuilder};
use super::membership::Membership;
use crate::partition::Transform;
use crate::{FieldId, Result, Zone};

/// Fewer terms are quick enough one by one, and leave sharper residuals.
const MANY: usize = 16;

/// Terms whose OR is the same as that of these.
pub(super) fn gather(terms: Vec<BoundPredicate>) -> Vec<BoundPredicate> {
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
        match (alike.len() >= MANY).then(|| key_set(&alike)) {
            Some(Ok(keys)) => gathered.push(keys),
            // A nested column, tested for NULL, cannot be part of a key.
            Some(Err(_)) | None => gathered.extend(alike),
        }
    }
    gathered
}

/// The tests of an AND in which each holds for just one value, with that value.
fn equalities(term: &BoundPredicate) -> Option<Vec<(&Membership, Key<'static>)>> {
    let Node::Junction(Junction::And, tests) = term.node() else { return None };
    tests.iter().map(|test| test.as_membership().and_then(|test| Some((test, test.only_key()?)))).collect()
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
