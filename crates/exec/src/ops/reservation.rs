//! Choosing a snapshot id that a busy lake will not reach while delete files are being written for it.
//!
//! A DuckLake delete file that replaces another holds the id of the snapshot that commits it, and any commit in the lake
//! takes the next id. A few such files are written again under the claim. For many, that would hold every other writer up,
//! so they are dated for an id far ahead, and the commit skips to it.

use lakecull_core::SnapshotId;

/// Ids to go ahead by for each file: far more than a lake can commit while one is written.
const IDS_PER_FILE: i64 = 100;
/// Only another writer's skip is likely to overtake a reservation, so each goes further than the last.
const GROWTH: i64 = 16;
const MAX_RESERVATIONS: u32 = 4;
/// Ids must survive being read as JSON numbers.
const MAX_ID: i64 = 1 << 53;

/// The id that one change has dated its delete files for, if that is not simply the next. Nobody else knows of it.
#[derive(Default)]
pub(super) struct Reservation {
    id: Option<SnapshotId>,
    made: u32,
}

impl Reservation {
    /// The id to commit as, when `next` is the lake's next.
    pub(super) fn or(&self, next: SnapshotId) -> SnapshotId {
        self.id.map_or(next, |id| id.max(next))
    }

    /// An id to date this many files for outside the claim. None if the lake has overtaken too many of them.
    pub(super) fn ahead_of(&mut self, next: SnapshotId, files: usize) -> Option<SnapshotId> {
        if self.or(next) == next {
            let distance = i64::try_from(files).ok()?.checked_mul(IDS_PER_FILE * GROWTH.pow(self.made))?;
            let id = next.get().checked_add(distance).filter(|id| *id < MAX_ID && self.made < MAX_RESERVATIONS)?;
            *self = Self { id: Some(SnapshotId::new(id)), made: self.made + 1 };
        }
        self.id
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reservation_lasts_until_it_is_overtaken_and_then_goes_further() {
        let mut reservation = Reservation::default();
        let mut ahead_of = |next| reservation.ahead_of(SnapshotId::new(next), 10).map(SnapshotId::get);
        assert_eq!([ahead_of(5), ahead_of(900), ahead_of(2_000)], [Some(1_005), Some(1_005), Some(18_000)]);
        assert_eq!([ahead_of(20_000), ahead_of(300_000), ahead_of(9_000_000)], [Some(276_000), Some(4_396_000), None]);
        assert_eq!(Reservation::default().ahead_of(SnapshotId::new(MAX_ID - 5), 10), None);
    }
}
