//! What facts prove about a key set.
//!
//! The facts give each column of the key a domain: the values that it can have among the rows. No row matches if no
//! key lies in all the domains. Every row matches if there is a key for each combination of the domains' values.

use std::borrow::Cow;

use super::bounds::{MOST_PROBES, NAN, fits_bucket, key_bounds};
use super::outcomes::Outcomes;
use crate::partition::Transform;
use crate::predicate::bound::{KeyColumn, KeySet};
use crate::predicate::keys::{IndexedColumn, KeyBounds, SortKey};
use crate::{ColumnFacts, Facts};

pub(super) fn outcomes(keys: &KeySet, facts: &Facts) -> Outcomes {
    let transformed = |KeyColumn { field, ty, transform }: &KeyColumn| match transform {
        Transform::Identity => Cow::Borrowed(facts.column(*field)),
        _ => Cow::Owned(transform.result_facts(facts.column(*field), ty, keys.zone())),
    };
    let facts: Vec<Cow<'_, ColumnFacts>> = keys.columns().iter().map(transformed).collect();
    let domains: Vec<Domain<'_>> =
        keys.values().iter().zip(&facts).map(|(column, facts)| Domain::new(column, facts)).collect();

    let combinations = domains.iter().try_fold(1_u128, |product, domain| product.checked_mul(domain.size()?));
    // Facts that allow no row at all are wrong, and prove nothing.
    if combinations == Some(0) {
        return Outcomes::EITHER;
    }
    match count_keys_within(keys, &domains, combinations) {
        Some(count) => Outcomes { may_match: count > 0, may_fail: combinations != Some(count as u128) },
        None => Outcomes::EITHER,
    }
}

/// How many keys lie in all the domains. None if that would take too long to count.
fn count_keys_within(keys: &KeySet, domains: &[Domain<'_>], combinations: Option<u128>) -> Option<usize> {
    let narrowest = domains.iter().min_by_key(|domain| domain.candidate_count())?;
    let candidates = narrowest.candidate_count();
    // With one column the candidates are the answer, unless there is a bucket and they are few enough to hash.
    if domains.len() == 1 && (candidates > MOST_PROBES || narrowest.facts.bucket.is_none()) {
        return Some(candidates);
    }
    if candidates <= MOST_PROBES {
        let is_within =
            |number: &&u32| domains.iter().all(|domain| domain.contains(&domain.column.stored.get(**number)));
        return Some(narrowest.candidates.iter().copied().flatten().filter(is_within).count());
    }
    if combinations == Some(1) {
        return Some(keys.find(domains.iter().map(Domain::only_value)).is_some().into());
    }
    None
}

/// The values that one column of the key can have among some rows.
struct Domain<'a> {
    column: &'a IndexedColumn,
    facts: &'a ColumnFacts,
    bounds: KeyBounds<'a>,
    may_have_nan: bool,
    /// The numbers of the keys that have such a value in this column, ignoring buckets: NULL, within the bounds, NaN.
    candidates: [&'a [u32]; 3],
}

impl<'a> Domain<'a> {
    fn new(column: &'a IndexedColumn, facts: &'a ColumnFacts) -> Self {
        let bounds = key_bounds(facts, &column.stored.ty);
        let may_have_nan = facts.may_have_nan && column.stored.ty.is_float();
        let candidates = [
            if facts.may_have_null { column.null_numbers() } else { &[] },
            if facts.may_have_value { column.numbers_within(&bounds) } else { &[] },
            if may_have_nan { column.numbers_within(&KeyBounds { low: Some(NAN), high: None }) } else { &[] },
        ];
        Self { column, facts, bounds, may_have_nan, candidates }
    }

    fn candidate_count(&self) -> usize {
        self.candidates.iter().map(|numbers| numbers.len()).sum()
    }

    /// How many values there are, if that is finite.
    fn size(&self) -> Option<u128> {
        let ordinary = if self.facts.may_have_value { self.bounds.count()? } else { 0 };
        ordinary.checked_add(u128::from(self.facts.may_have_null) + u128::from(self.may_have_nan))
    }

    /// The value of a domain whose size is 1.
    fn only_value(&self) -> SortKey<'a> {
        match &self.bounds.low {
            Some(low) if self.facts.may_have_value => low.clone(),
            _ if self.may_have_nan => NAN,
            _ => SortKey::Null,
        }
    }

    fn contains(&self, key: &SortKey<'_>) -> bool {
        let ty = &self.column.stored.ty;
        match key {
            SortKey::Null => self.facts.may_have_null,
            _ if ty.is_float() && *key == NAN => self.may_have_nan,
            _ => self.facts.may_have_value && self.bounds.contains(key) && fits_bucket(key, ty, self.facts),
        }
    }
}
