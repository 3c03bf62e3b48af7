//! Sets of keys, as sorted ranges.

use serde::{Deserialize, Serialize};

use super::expr::Junction;
use super::key::{Extent, Key, has_byte_keys, limits};
use crate::Type;

/// A set of keys, given by where membership changes. A key at an edge belongs to what follows the edge.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Ranges {
    /// Whether the keys before the first edge are members.
    pub(super) starts_inside: bool,
    pub(super) edges: Vec<Key<'static>>,
}

impl Ranges {
    /// Every key, or none.
    pub(super) fn uniform(inside: bool) -> Self {
        Self { starts_inside: inside, edges: Vec::new() }
    }

    /// This key and those after it.
    pub(super) fn starting_at(key: Key<'static>) -> Self {
        Self { starts_inside: false, edges: vec![key] }
    }

    pub(super) fn points(mut keys: Vec<Key<'static>>) -> Self {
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
    pub(super) fn prefixed(prefix: &[u8]) -> Self {
        let mut edges = vec![Key::bytes(prefix).into_owned()];
        if let Some(last) = prefix.iter().rposition(|byte| *byte != u8::MAX) {
            let mut end = prefix[..=last].to_vec();
            end[last] += 1;
            edges.push(Key::Bytes(end.into()));
        }
        Self { starts_inside: false, edges }
    }

    pub(super) fn complement(self) -> Self {
        Self { starts_inside: !self.starts_inside, ..self }
    }

    /// The intersection or the union of any number of sets, in one sweep over their edges.
    pub(super) fn join(junction: Junction, mut sets: Vec<Self>) -> Self {
        if sets.len() == 1 {
            return sets.swap_remove(0);
        }
        let needed = if junction == Junction::And { sets.len() } else { 1 };
        let mut covering = sets.iter().filter(|set| set.starts_inside).count();
        let mut changes = Vec::with_capacity(sets.iter().map(|set| set.edges.len()).sum());
        for set in sets {
            changes.extend(set.edges.into_iter().zip([!set.starts_inside, set.starts_inside].into_iter().cycle()));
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

    /// Adds an edge that is not before the last one. Two in one place cancel.
    pub(super) fn toggle_at(&mut self, key: Key<'static>) {
        if self.edges.pop_if(|last| *last == key).is_none() {
            self.edges.push(key);
        }
    }

    /// Drops the edges that no two values of the type lie on either side of.
    pub(super) fn within(mut self, ty: &Type) -> Self {
        let (least, greatest) = match limits(ty) {
            Some(range) => (Key::Integer(*range.start()), Some(Key::Integer(*range.end()))),
            None if has_byte_keys(ty) => (Key::bytes(&[]), None),
            None => return self,
        };
        self.edges.truncate(greatest.map_or(usize::MAX, |greatest| self.segment_of(&greatest)));
        let first = self.segment_of(&least);
        self.starts_inside = self.is_inside(first);
        self.edges.drain(..first);
        self
    }

    pub(super) fn contains(&self, key: &Key<'_>) -> bool {
        self.is_inside(self.segment_of(key))
    }

    /// The edges cut the keys into segments, numbered from 0.
    pub(super) fn segment_of(&self, key: &Key<'_>) -> usize {
        self.edges.partition_point(|edge| edge <= key)
    }

    pub(super) fn is_inside(&self, segment: usize) -> bool {
        self.starts_inside ^ (segment % 2 == 1)
    }

    /// The first and last segments that the extent touches.
    pub(super) fn segments_over(&self, extent: &Extent<'_>) -> (usize, usize) {
        let first = extent.low.as_ref().map_or(0, |low| self.segment_of(low));
        (first, extent.high.as_ref().map_or(self.edges.len(), |high| self.segment_of(high)))
    }

    /// The members, or the keys that are not, in these segments; None if there are more than `limit`.
    pub(super) fn list(&self, inside: bool, (first, last): (usize, usize), limit: usize) -> Option<Vec<Key<'static>>> {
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
