//! The test that a column's value is in a set. Comparisons, IN, BETWEEN, IS NULL and prefixes all become this.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use crate::predicate::keys::{BitmapFilter, Ranges, SortKey};
use crate::predicate::syntax::Junction;
use crate::{FieldId, Type, Value};

/// A hashed filter lists every member, so it is made only if the ranges hold at most this many keys on average.
const MOST_HASHED_PER_RANGE: usize = 16;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct RangeTest {
    pub(crate) field: FieldId,
    pub(crate) ty: Type,
    pub(crate) set: Ranges,
    /// Whether a NULL matches.
    pub(crate) on_null: bool,
    /// Made when first needed, since statistics may decide every file without a scan.
    #[serde(skip)]
    filter: OnceLock<Option<BitmapFilter>>,
}

impl RangeTest {
    pub(crate) fn new(field: FieldId, ty: &Type, set: Ranges, on_null: bool) -> Self {
        Self { field, ty: ty.clone(), set: set.within(ty), on_null, filter: OnceLock::new() }
    }

    /// The AND or OR with other tests on the same column.
    pub(crate) fn join(&self, junction: Junction, others: &[&Self]) -> Self {
        let tests = || others.iter().copied().chain([self]);
        let on_null = match junction {
            Junction::And => tests().all(|test| test.on_null),
            Junction::Or => tests().any(|test| test.on_null),
        };
        let set = Ranges::join(junction, tests().map(|test| test.set.clone()).collect());
        Self::new(self.field, &self.ty, set, on_null)
    }

    /// The answer, if it is the same for every value and for NULL.
    pub(crate) fn as_constant(&self) -> Option<bool> {
        (self.set.edges.is_empty() && self.set.starts_inside == self.on_null).then_some(self.on_null)
    }

    /// The key that matches, if just one does. It may be NULL.
    pub(crate) fn only_key(&self) -> Option<SortKey<'static>> {
        match (self.members(1)?.pop(), self.on_null) {
            (Some(key), false) => Some(key),
            (None, true) => Some(SortKey::Null),
            _ => None,
        }
    }

    /// The values that match, if there are at most `limit`, NULL is not one, and each has just one stored form.
    pub(crate) fn points(&self, limit: usize) -> Option<Vec<Value>> {
        if self.on_null {
            return None;
        }
        self.members(limit)?.iter().map(|key| key.to_value(&self.ty)).collect()
    }

    fn members(&self, limit: usize) -> Option<Vec<SortKey<'static>>> {
        self.set.list(true, (0, self.set.edges.len()), limit)
    }

    /// A filter for the keys from the first edge to the second, the third to the fourth, and so on. None if they are
    /// too many.
    pub(crate) fn filter(&self) -> Option<&BitmapFilter> {
        let (pairs, _) = self.set.edges.as_chunks::<2>();
        self.filter.get_or_init(|| exact_filter(pairs).or_else(|| hashed_filter(pairs))).as_ref()
    }
}

fn exact_filter(pairs: &[[SortKey<'_>; 2]]) -> Option<BitmapFilter> {
    let (low, _) = inclusive(pairs.first()?)?;
    let (_, high) = inclusive(pairs.last()?)?;
    BitmapFilter::exact(low, high, pairs.len(), pairs.iter().filter_map(inclusive))
}

fn hashed_filter(pairs: &[[SortKey<'_>; 2]]) -> Option<BitmapFilter> {
    let mut count = 0_usize;
    for [start, end] in pairs {
        count = count.checked_add(start.count_until(end)?.try_into().ok()?)?;
    }
    if count > MOST_HASHED_PER_RANGE * pairs.len() {
        return None;
    }
    // A range of strings can be counted only if it holds just its start.
    let strings = pairs.iter().filter_map(|[start, _]| start.as_bytes()).map(SortKey::bytes);
    let integers = pairs.iter().filter_map(inclusive).flat_map(|(low, high)| low..=high).map(SortKey::Integer);
    Some(BitmapFilter::hashed(count, strings.chain(integers)))
}

/// The first and the last integer from one edge up to the next. None for edges that are not integers.
pub(crate) fn inclusive([start, end]: &[SortKey<'_>; 2]) -> Option<(i128, i128)> {
    Some((start.as_integer()?, end.as_integer()? - 1))
}
