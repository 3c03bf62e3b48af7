//! The test that a column's value is in a set. Comparisons, IN, BETWEEN, IS NULL and prefixes all become this.

use std::sync::OnceLock;

use arrow::array::Array;
use arrow::buffer::BooleanBuffer;
use serde::{Deserialize, Serialize};

use super::columns::Columns;
use super::expr::Junction;
use super::kernel::{Integers, Strings, confirm, pack, test_values, uniform, wide, with_integers};
use super::key::{Extent, Key, NAN_KEY, fits_bucket, has_byte_keys};
use super::ranges::Ranges;
use super::sieve::Sieve;
use super::verdict::Possible;
use crate::{ColumnFacts, FieldId, Result, Type, Value};

/// Up to this many ranges, a pass over the values for each is quicker than a lookup for each value.
const FEW_RANGES: usize = 4;
/// No more values than this are hashed to rule out a bucket.
pub(super) const BUCKET_PROBES: usize = 256;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Membership {
    pub(super) field: FieldId,
    pub(super) ty: Type,
    set: Ranges,
    on_null: bool,
    /// For the ranges between pairs of edges. It is made when first needed, since statistics may settle everything.
    #[serde(skip)]
    sieve: OnceLock<Option<Sieve>>,
}

impl Membership {
    pub(super) fn new(field: FieldId, ty: &Type, set: Ranges, on_null: bool) -> Self {
        Self { field, ty: ty.clone(), set: set.within(ty), on_null, sieve: OnceLock::new() }
    }

    /// The AND or OR with other tests on the same column.
    pub(super) fn join(&self, junction: Junction, others: &[&Self]) -> Self {
        let all = || others.iter().copied().chain([self]);
        let on_null =
            if junction == Junction::And { all().all(|test| test.on_null) } else { all().any(|test| test.on_null) };
        Self::new(self.field, &self.ty, Ranges::join(junction, all().map(|test| test.set.clone()).collect()), on_null)
    }

    pub(super) fn as_constant(&self) -> Option<bool> {
        (self.set.edges.is_empty() && self.set.starts_inside == self.on_null).then_some(self.on_null)
    }

    /// The key for which it holds, if there is just one.
    pub(super) fn only_key(&self) -> Option<Key<'static>> {
        let mut keys = self.set.list(true, (0, self.set.edges.len()), 1)?;
        keys.extend(self.on_null.then_some(Key::Null));
        keys.pop().filter(|_| keys.is_empty())
    }

    pub(super) fn points(&self, limit: usize) -> Option<Vec<Value>> {
        let keys = self.set.list(true, (0, self.set.edges.len()), limit).filter(|_| !self.on_null)?;
        keys.iter().map(|key| key.to_value(&self.ty)).collect()
    }

    pub(super) fn possible(&self, facts: &ColumnFacts) -> Possible {
        let mut possible = Possible::default();
        possible.allow(facts.may_have_null, self.on_null);
        if self.ty.is_float() {
            possible.allow(facts.may_have_nan, self.set.contains(&Key::Integer(NAN_KEY.into())));
        }
        if facts.may_have_value {
            let extent = Extent::of(facts, &self.ty);
            let (first, last) = self.set.segments_over(&extent);
            for inside in [true, false] {
                let in_bucket = || {
                    let keys = facts.bucket.and_then(|_| self.set.list(inside, (first, last), BUCKET_PROBES));
                    keys.is_none_or(|keys| {
                        keys.iter().any(|key| extent.contains(key) && fits_bucket(key, &self.ty, facts))
                    })
                };
                possible.allow(if first == last { self.set.is_inside(first) == inside } else { in_bucket() }, inside);
            }
        }
        possible
    }

    pub(super) fn evaluate(&self, columns: &Columns) -> Result<BooleanBuffer> {
        test_values(columns.get(self.field)?, self.on_null, &|values| {
            let odd = if self.set.edges.is_empty() {
                uniform(values.len(), false)
            } else if has_byte_keys(&self.ty) {
                self.odd_strings(values)?
            } else {
                self.odd_integers(values)?
            };
            Ok(if self.set.starts_inside { !&odd } else { odd })
        })
    }

    /// The values that have an odd number of edges at or before them.
    fn odd_integers(&self, values: &dyn Array) -> Result<BooleanBuffer> {
        let integers = Integers::of(values)?;
        let (pairs, unpaired) = self.set.edges.as_chunks::<2>();
        let is_odd = |key: i128| self.set.segment_of(&Key::Integer(key)) % 2 == 1;
        let mut passes = Vec::new();
        if pairs.len() <= FEW_RANGES {
            passes.extend(pairs.iter().filter_map(inclusive).map(|(low, high)| integers.between(low, high)));
        } else {
            passes.push(match self.sieve() {
                Some(sieve) if sieve.is_exact() => sieve.integers(&integers),
                Some(sieve) => confirm(&sieve.integers(&integers), |row| is_odd(integers.get(row))),
                None => with_integers!(&integers, |values| pack(values, |value| is_odd(wide(value)))),
            });
        }
        passes.extend(unpaired.iter().filter_map(Key::as_integer).map(|low| integers.between(low, i128::MAX)));
        Ok(union(passes, values.len()))
    }

    fn odd_strings(&self, values: &dyn Array) -> Result<BooleanBuffer> {
        let strings = Strings::of(values)?;
        let (pairs, unpaired) = self.set.edges.as_chunks::<2>();
        let is_odd = |value: &[u8]| self.set.segment_of(&Key::bytes(value)) % 2 == 1;
        let mut passes = Vec::new();
        if pairs.len() <= FEW_RANGES {
            passes.extend(pairs.iter().map(|[start, end]| {
                let (low, high) = (start.as_bytes().unwrap_or_default(), end.as_bytes().unwrap_or_default());
                match start.count_until(end) {
                    Some(1) => strings.equal_to(low),
                    _ => strings.test(|value| low <= value && value < high),
                }
            }));
        } else {
            passes.push(match self.sieve() {
                Some(sieve) => confirm(&sieve.strings(&strings), |row| is_odd(strings.get(row))),
                None => strings.test(is_odd),
            });
        }
        passes.extend(unpaired.iter().filter_map(Key::as_bytes).map(|low| strings.test(|value| low <= value)));
        Ok(union(passes, values.len()))
    }

    fn sieve(&self) -> Option<&Sieve> {
        let (pairs, _) = self.set.edges.as_chunks::<2>();
        let dense = || {
            let (low, high) = (inclusive(pairs.first()?)?.0, inclusive(pairs.last()?)?.1);
            Sieve::dense(low, high, pairs.len(), pairs.iter().filter_map(inclusive))
        };
        let hashed = || {
            let count = pairs.iter().try_fold(0_u128, |sum, [start, end]| sum.checked_add(start.count_until(end)?))?;
            let count = usize::try_from(count).ok().filter(|count| *count <= 16 * pairs.len())?;
            let strings = pairs.iter().filter_map(|[start, _]| start.as_bytes()).map(Key::bytes);
            let integers = pairs.iter().filter_map(inclusive).flat_map(|(low, high)| low..=high).map(Key::Integer);
            Some(Sieve::hashed(count, strings.chain(integers)))
        };
        self.sieve.get_or_init(|| dense().or_else(hashed)).as_ref()
    }
}

fn inclusive([start, end]: &[Key<'_>; 2]) -> Option<(i128, i128)> {
    Some((start.as_integer()?, end.as_integer()? - 1))
}

fn union(passes: Vec<BooleanBuffer>, rows: usize) -> BooleanBuffer {
    passes.into_iter().reduce(|left, right| &left | &right).unwrap_or_else(|| uniform(rows, false))
}
