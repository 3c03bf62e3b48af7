use std::collections::BTreeMap;

use roaring::{MultiOps, RoaringTreemap};
use serde::{Deserialize, Serialize};

use crate::SnapshotId;

/// Physical row positions in one data file, counted from 0 across all row groups, deleted rows included.
pub type Positions = RoaringTreemap;

/// Deleted positions, grouped by the snapshot that deleted them. A format that dates nothing has one group.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DatedPositions(BTreeMap<Option<SnapshotId>, Positions>);

impl DatedPositions {
    /// One group.
    pub fn new(date: Option<SnapshotId>, positions: Positions) -> Self {
        let mut dated = Self::default();
        dated.add(date, positions);
        dated
    }

    /// Adds positions to the group of that date.
    pub fn add(&mut self, date: Option<SnapshotId>, positions: Positions) {
        if !positions.is_empty() {
            *self.0.entry(date).or_default() |= positions;
        }
    }

    /// The groups, oldest first. None is empty.
    pub fn groups(&self) -> impl DoubleEndedIterator<Item = (Option<SnapshotId>, &Positions)> {
        self.0.iter().map(|(date, positions)| (*date, positions))
    }

    /// Every position, whatever its date.
    pub fn all(&self) -> Positions {
        self.0.values().union()
    }

    /// The positions that were deleted at or before a snapshot; all of them if none is given.
    pub fn through(&self, snapshot: Option<SnapshotId>) -> Positions {
        if snapshot.is_some() { self.0.range(..=snapshot).map(|(_, positions)| positions).union() } else { self.all() }
    }

    /// Joins several sources into groups that share no position: each keeps its earliest date.
    pub fn merge(sources: impl IntoIterator<Item = Self>) -> Self {
        let mut merged = Self::default();
        for (date, positions) in sources.into_iter().flat_map(|source| source.0) {
            merged.add(date, positions);
        }
        let mut seen = Positions::new();
        merged.0.retain(|_, positions| {
            *positions -= &seen;
            seen |= &*positions;
            !positions.is_empty()
        });
        merged
    }
}
