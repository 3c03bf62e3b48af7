//! Sets of sort keys, as sorted ranges.

use serde::{Deserialize, Serialize};

use super::sort_key::{KeyBounds, SortKey, has_byte_keys, key_range};
use crate::Type;
use crate::predicate::syntax::Junction;

/// A set of keys, given by its edges: the keys at which membership changes.
///
/// `3 <= x < 8` starts outside and has the edges 3 and 8, so a key at an edge belongs to what follows the edge. The
/// edges cut all keys into segments, here `..3`, `3..8` and `8..`, which are numbered from 0.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Ranges {
    /// Whether the keys before the first edge are members.
    pub(crate) starts_inside: bool,
    pub(crate) edges: Vec<SortKey<'static>>,
}

impl Ranges {
    /// Every key, or none.
    pub(crate) fn uniform(inside: bool) -> Self {
        Self { starts_inside: inside, edges: Vec::new() }
    }

    /// This key and those after it.
    pub(crate) fn starting_at(key: SortKey<'static>) -> Self {
        Self { starts_inside: false, edges: vec![key] }
    }

    pub(crate) fn points(mut keys: Vec<SortKey<'static>>) -> Self {
        keys.sort_unstable();
        keys.dedup();
        let mut set = Self::uniform(false);
        for key in keys {
            let next = key.next();
            // A neighbour of the previous key extends its range.
            set.toggle_at(key);
            set.toggle_at(next);
        }
        set
    }

    /// The byte strings that begin with this.
    pub(crate) fn prefixed(prefix: &[u8]) -> Self {
        let mut edges = vec![SortKey::bytes(prefix).into_owned()];
        if let Some(last) = prefix.iter().rposition(|byte| *byte != u8::MAX) {
            let mut end = prefix[..=last].to_vec();
            end[last] += 1;
            edges.push(SortKey::Bytes(end.into()));
        }
        Self { starts_inside: false, edges }
    }

    pub(crate) fn complement(self) -> Self {
        Self { starts_inside: !self.starts_inside, ..self }
    }

    /// The intersection or the union of any number of sets, in one sweep over their edges.
    pub(crate) fn join(junction: Junction, mut sets: Vec<Self>) -> Self {
        if sets.len() == 1 {
            return sets.swap_remove(0);
        }
        // A key is a member of the result if at least `needed` of the sets cover it.
        let needed = if junction == Junction::And { sets.len() } else { 1 };
        let mut covering = sets.iter().filter(|set| set.starts_inside).count();
        let mut changes = Vec::with_capacity(sets.iter().map(|set| set.edges.len()).sum());
        for set in sets {
            let mut inside = set.starts_inside;
            for edge in set.edges {
                inside = !inside;
                changes.push((edge, inside));
            }
        }
        // The stable sort merges runs that are in order already.
        changes.sort_by(|left, right| left.0.cmp(&right.0));
        let mut joined = Self::uniform(covering >= needed);
        for (key, enters) in changes {
            let was_inside = covering >= needed;
            covering = if enters { covering + 1 } else { covering - 1 };
            if was_inside != (covering >= needed) {
                joined.toggle_at(key);
            }
        }
        joined
    }

    /// Adds an edge, which must not be before the last one. Two edges at one key cancel each other.
    pub(crate) fn toggle_at(&mut self, key: SortKey<'static>) {
        if self.edges.pop_if(|last| *last == key).is_none() {
            self.edges.push(key);
        }
    }

    /// Drops the edges outside the type's range, so that `x < 1000` on a TINYINT becomes every key.
    pub(crate) fn within(mut self, ty: &Type) -> Self {
        let (least, greatest) = match key_range(ty) {
            Some(range) => (SortKey::Integer(*range.start()), Some(SortKey::Integer(*range.end()))),
            None if has_byte_keys(ty) => (SortKey::bytes(&[]), None),
            None => return self,
        };
        self.edges.truncate(greatest.map_or(usize::MAX, |greatest| self.segment_of(&greatest)));
        let first = self.segment_of(&least);
        self.starts_inside = self.is_inside(first);
        self.edges.drain(..first);
        self
    }

    pub(crate) fn contains(&self, key: &SortKey<'_>) -> bool {
        self.is_inside(self.segment_of(key))
    }

    /// The number of the segment that holds the key.
    pub(crate) fn segment_of(&self, key: &SortKey<'_>) -> usize {
        self.edges.partition_point(|edge| edge <= key)
    }

    pub(crate) fn is_inside(&self, segment: usize) -> bool {
        self.starts_inside ^ (segment % 2 == 1)
    }

    /// The first and last segments that reach within the bounds.
    pub(crate) fn segments_over(&self, bounds: &KeyBounds<'_>) -> (usize, usize) {
        let first = bounds.low.as_ref().map_or(0, |low| self.segment_of(low));
        (first, bounds.high.as_ref().map_or(self.edges.len(), |high| self.segment_of(high)))
    }

    /// The keys in these segments that are members, or without `inside` those that are not. None if there are more than
    /// `limit`.
    pub(crate) fn list(
        &self,
        inside: bool,
        (first, last): (usize, usize),
        limit: usize,
    ) -> Option<Vec<SortKey<'static>>> {
        let mut keys = Vec::new();
        if (last - first) / 2 > limit {
            return None;
        }
        for segment in (first..=last).filter(|segment| self.is_inside(*segment) == inside) {
            let start = self.edges.get(segment.checked_sub(1)?)?;
            let count = usize::try_from(start.count_until(self.edges.get(segment)?)?).ok()?;
            if count > limit - keys.len() {
                return None;
            }
            keys.extend(std::iter::successors(Some(start.clone()), |key| Some(key.next())).take(count));
        }
        Some(keys)
    }
}
