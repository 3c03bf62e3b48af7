//! `ts::DATE` and `year(ts)`. Both rise with the column, so a test on either is a test on ranges of the column.
//!
//! The function is never computed for a row, and statistics prune as well as they do for the column itself.

use super::boundary::{Boundary, among_instants};
use crate::predicate::keys::{Ranges, SortKey};
use crate::predicate::syntax::{Comparison, Junction};
use crate::value::calendar::CivilDate;
use crate::value::time_math::{self, INFINITY, TimeScale};
use crate::{Result, Type, Zone};

/// No timestamp of any unit reaches this year, so later ones need not be told apart.
const BEYOND_EVERY_YEAR: i64 = 1_000_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum DatePart {
    Date,
    Year,
}

/// A part of a date or timestamp column.
#[derive(Clone, Copy, Debug)]
pub(super) struct Extract {
    pub(super) part: DatePart,
    pub(super) scale: TimeScale,
    /// For a column of instants, the zone whose calendar counts.
    pub(super) zone: Option<Zone>,
}

impl Extract {
    pub(super) fn ty(&self) -> &'static Type {
        match self.part {
            DatePart::Date => &Type::Date,
            DatePart::Year => &Type::Int64,
        }
    }

    /// The column's values whose part is in the set. The year of an infinity is NULL, so `on_null` decides those.
    pub(super) fn preimage(&self, set: Ranges, on_null: bool) -> Result<Ranges> {
        let set = set.within(self.ty());
        let mut edges = Vec::with_capacity(set.edges.len());
        for edge in set.edges.iter().filter_map(SortKey::as_integer) {
            let start = self.start_of(edge);
            let boundary = match self.zone {
                Some(zone) => among_instants(start, self.scale, zone)?,
                None => Boundary::after_floor(self.scale.floor(start)),
            };
            edges.extend(boundary.matching(Comparison::GtEq).edges);
        }
        edges.sort_unstable();
        let mut preimage = Ranges::uniform(set.starts_inside);
        for edge in edges {
            preimage.toggle_at(edge);
        }
        let infinities = Ranges::points([-self.scale.infinity, self.scale.infinity].map(SortKey::Integer).into());
        Ok(match (self.part, on_null) {
            (DatePart::Date, _) => preimage,
            (DatePart::Year, true) => Ranges::join(Junction::Or, vec![preimage, infinities]),
            (DatePart::Year, false) => Ranges::join(Junction::And, vec![preimage, infinities.complement()]),
        })
    }

    /// The first wall-clock time of a day or a year.
    fn start_of(&self, part: i128) -> i128 {
        match self.part {
            // Every finite timestamp comes after `-infinity`, even one that is earlier than the first DATE.
            DatePart::Date if part == 1 - TimeScale::DATE.infinity => 1 - INFINITY,
            DatePart::Date => TimeScale::DATE.to_nanos(part),
            DatePart::Year => {
                let year = i64::try_from(part).unwrap_or(i64::MAX).clamp(-BEYOND_EVERY_YEAR, BEYOND_EVERY_YEAR);
                time_math::midnight(CivilDate { year, month: 1, day: 1 })
            }
        }
    }
}
