//! `ts::DATE` and `year(ts)`. Both rise with the column, so a test on either is a test on ranges of the column.

use super::calendar::{self, DAY, INFINITY, Ticks};
use super::expr::{Comparison, Junction};
use super::fold::make_date;
use super::key::Key;
use super::place::{Place, among_instants};
use super::ranges::Ranges;
use crate::{Result, Type, Zone};

const DATE: Ticks = Ticks { nanos: DAY, infinity: i32::MAX as i128 };
const DAYS_IN_400_YEARS: i128 = 146_097;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Part {
    Date,
    Year,
}

/// A part of a date or timestamp column.
#[derive(Clone, Copy, Debug)]
pub(super) struct Derived {
    pub(super) part: Part,
    pub(super) ticks: Ticks,
    /// For a column of instants, the zone whose calendar counts.
    pub(super) zone: Option<Zone>,
}

impl Derived {
    pub(super) fn ty(&self) -> &'static Type {
        match self.part {
            Part::Date => &Type::Date,
            Part::Year => &Type::Int64,
        }
    }

    /// The column's values whose part is in the set. The year of an infinity is NULL, so `on_null` decides those.
    pub(super) fn sources(&self, set: Ranges, on_null: bool) -> Result<Ranges> {
        let set = set.within(self.ty());
        let mut edges = Vec::with_capacity(set.edges.len());
        for edge in set.edges.iter().filter_map(Key::as_integer) {
            let start = self.start_of(edge)?;
            let place = match self.zone {
                Some(zone) => among_instants(start, self.ticks, zone)?,
                None => Place::after_floor(self.ticks.floor(start)),
            };
            edges.extend(place.keys(Comparison::GtEq).edges);
        }
        edges.sort_unstable();
        let mut sources = Ranges::uniform(set.starts_inside);
        edges.into_iter().for_each(|edge| sources.toggle_at(edge));
        let infinities = Ranges::points([-self.ticks.infinity, self.ticks.infinity].map(Key::Integer).into());
        Ok(match (self.part, on_null) {
            (Part::Date, _) => sources,
            (Part::Year, true) => Ranges::join(Junction::Or, vec![sources, infinities]),
            (Part::Year, false) => Ranges::join(Junction::And, vec![sources, infinities.complement()]),
        })
    }

    /// The first wall-clock time of a day or a year.
    fn start_of(&self, part: i128) -> Result<i128> {
        Ok(match self.part {
            // What follows `-infinity` is every finite time.
            Part::Date if part == 1 - DATE.infinity => 1 - INFINITY,
            Part::Date => DATE.to_nanos(part),
            Part::Year => {
                let within_cycle = make_date(part.rem_euclid(400), 1, 1).ok_or_else(calendar::out_of_range)?;
                within_cycle + part.div_euclid(400) * DAYS_IN_400_YEARS * DAY
            }
        })
    }
}
