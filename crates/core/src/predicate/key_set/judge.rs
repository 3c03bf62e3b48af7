//! What facts prove about rows and a key set.

use std::borrow::Cow;

use super::KeySet;
use super::part::Part;
use crate::partition::Transform;
use crate::predicate::key::{Extent, Key, NAN_KEY, fits_bucket};
use crate::predicate::membership::BUCKET_PROBES;
use crate::predicate::verdict::Possible;
use crate::{ColumnFacts, Facts};

/// No more keys than this are looked at one by one for a set of rows.
const PROBES: usize = BUCKET_PROBES;
const NAN: Key<'static> = Key::Integer(NAN_KEY as i128);

impl KeySet {
    pub(in crate::predicate) fn possible(&self, facts: &Facts) -> Possible {
        let results = self.columns.iter().map(|column| match &column.transform {
            Transform::Identity => Cow::Borrowed(facts.column(column.field)),
            transform => Cow::Owned(transform.result_facts(facts.column(column.field), &column.ty, self.zone)),
        });
        let results: Vec<Cow<'_, ColumnFacts>> = results.collect();
        let reaches: Vec<Reach<'_>> =
            self.parts.iter().zip(&results).map(|(part, facts)| Reach::new(part, facts)).collect();

        // Rows are drawn from every combination of their parts' values. If as many keys are too, each row has a key.
        let combinations = reaches.iter().try_fold(1_u128, |product, reach| product.checked_mul(reach.count()?));
        let Some(narrowest) = reaches.iter().min_by_key(|reach| reach.candidate_count()) else {
            return Possible::EITHER;
        };
        let admitted = |id: &u32| reaches.iter().all(|reach| reach.admits(&reach.part.stored.get(*id)));
        let keys = match narrowest.candidate_count() {
            _ if combinations == Some(0) => return Possible::EITHER,
            count if reaches.len() == 1 && (count > PROBES || narrowest.facts.bucket.is_none()) => count,
            count if count <= PROBES => {
                narrowest.candidates.iter().copied().flatten().filter(|id| admitted(id)).count()
            }
            _ if combinations == Some(1) => self.lookup(reaches.iter().map(Reach::only)).iter().len(),
            _ => return Possible::EITHER,
        };
        Possible { holds: keys > 0, fails: combinations != Some(keys as u128) }
    }
}

/// The values that one part can have among some rows.
struct Reach<'a> {
    part: &'a Part,
    facts: &'a ColumnFacts,
    extent: Extent<'a>,
    may_have_nan: bool,
    /// The keys that have such a value in this part, buckets aside: the NULLs, the ordinary values and the NaNs.
    candidates: [&'a [u32]; 3],
}

impl<'a> Reach<'a> {
    fn new(part: &'a Part, facts: &'a ColumnFacts) -> Self {
        let extent = Extent::of(facts, &part.stored.ty);
        let may_have_nan = facts.may_have_nan && part.stored.ty.is_float();
        let candidates = [
            if facts.may_have_null { part.null_ids() } else { &[] },
            if facts.may_have_value { part.ids_within(&extent) } else { &[] },
            if may_have_nan { part.ids_within(&Extent { low: Some(NAN), high: None }) } else { &[] },
        ];
        Self { part, facts, extent, may_have_nan, candidates }
    }

    fn candidate_count(&self) -> usize {
        self.candidates.iter().map(|ids| ids.len()).sum()
    }

    /// How many values there are, if that is finite.
    fn count(&self) -> Option<u128> {
        let ordinary = if self.facts.may_have_value { self.extent.count()? } else { 0 };
        ordinary.checked_add(u128::from(self.facts.may_have_null) + u128::from(self.may_have_nan))
    }

    /// The value, when there is just one.
    fn only(&self) -> Key<'a> {
        match &self.extent.low {
            Some(low) if self.facts.may_have_value => low.clone(),
            _ if self.may_have_nan => NAN,
            _ => Key::Null,
        }
    }

    fn admits(&self, key: &Key<'_>) -> bool {
        let ty = &self.part.stored.ty;
        match key {
            Key::Null => self.facts.may_have_null,
            _ if ty.is_float() && *key == NAN => self.may_have_nan,
            _ => self.facts.may_have_value && self.extent.contains(key) && fits_bucket(key, ty, self.facts),
        }
    }
}
