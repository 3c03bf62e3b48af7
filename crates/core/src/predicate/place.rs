//! Where a constant falls among the values of a column's type. Nothing is rounded: it may fall between two.

use std::borrow::Cow;

use super::calendar::{self, DAY, MICROSECOND, SECOND, Ticks};
use super::constant::{Constant, scale_of};
use super::expr::{Comparison, Junction};
use super::fold::Folder;
use super::key::{Key, float_key, interval_key};
use super::parse::unsupported;
use super::ranges::Ranges;
use crate::{Error, Result, Type, Zone};

pub(super) enum Place {
    At(Key<'static>),
    /// Between this key and the one before it.
    Before(Key<'static>),
    /// An instant among wall-clock times or the reverse, near a change of the clocks: one offset holds up to `switch`
    /// and another from there on.
    Split {
        switch: Key<'static>,
        places: Box<[Place; 2]>,
    },
}

impl Place {
    pub(super) fn after_floor((floor, exact): (i128, bool)) -> Self {
        if exact { Self::At(Key::Integer(floor)) } else { Self::Before(Key::Integer(floor.saturating_add(1))) }
    }

    /// The keys that stand in this relation to the constant.
    pub(super) fn keys(self, comparison: Comparison) -> Ranges {
        match (self, comparison) {
            (Self::Split { switch, places }, _) => {
                let [early, late] = places.map(|place| place.keys(comparison));
                either_side(switch, early, late)
            }
            (place, Comparison::NotEq) => place.keys(Comparison::Eq).complement(),
            (place, Comparison::Lt) => place.keys(Comparison::GtEq).complement(),
            (place, Comparison::LtEq) => place.keys(Comparison::Gt).complement(),
            (Self::At(key), Comparison::Eq) => Ranges::points(vec![key]),
            (Self::Before(_), Comparison::Eq) => Ranges::uniform(false),
            (Self::At(key), Comparison::Gt) => Ranges::starting_at(key.next()),
            (Self::At(key), Comparison::GtEq) | (Self::Before(key), _) => Ranges::starting_at(key),
        }
    }
}

/// `early` before the switch, and `late` from it on.
fn either_side(switch: Key<'static>, early: Ranges, late: Ranges) -> Ranges {
    let after = Ranges::starting_at(switch);
    let early = Ranges::join(Junction::And, vec![early, after.clone().complement()]);
    Ranges::join(Junction::Or, vec![early, Ranges::join(Junction::And, vec![late, after])])
}

impl Folder {
    /// The constant must not be NULL.
    pub(super) fn place(&self, constant: &Constant, ty: &Type) -> Result<Place> {
        let bytes = |bytes: &[u8]| Place::At(Key::Bytes(Cow::Owned(bytes.to_vec())));
        let ticks_of = |nanos: i128, unit: i128| Place::after_floor((nanos.div_euclid(unit), nanos % unit == 0));
        let mismatch = || {
            let remedy = if matches!(ty, Type::Varchar) { "; put text in single quotes" } else { "" };
            Error::invalid(format!("{ty} cannot be compared with {}{remedy}", constant.abridged()))
        };
        Ok(match (constant, ty) {
            (_, Type::List(_) | Type::Struct(_) | Type::Map { .. } | Type::Opaque(_)) => {
                return Err(unsupported(&format!("comparing values of type {ty}")));
            }
            (Constant::Text(text) | Constant::Varchar(text), Type::Varchar | Type::Json) => bytes(text.as_bytes()),
            (Constant::Text(text), Type::Fixed(_)) => self.place(&self.read(text, &Type::Blob)?, ty)?,
            (Constant::Text(text), _) => self.place(&self.read(text, ty)?, ty)?,
            (Constant::Blob(blob), Type::Blob | Type::Fixed(_)) => bytes(blob),
            (Constant::Uuid(uuid), Type::Uuid) => bytes(uuid),
            (Constant::Boolean(value), Type::Boolean) => Place::At(Key::Integer((*value).into())),
            (Constant::Number(number), Type::Boolean) => Place::after_floor(number.floor_at(0)),
            (Constant::Time(nanos), Type::Time(unit)) => ticks_of(*nanos, calendar::nanos_in(*unit)),
            (Constant::TimeTz(nanos), Type::TimeTz) => ticks_of(*nanos, MICROSECOND),
            (Constant::Interval(interval), Type::Interval) => {
                Place::At(Key::Integer(interval_key(interval.months, interval.days, interval.micros)))
            }
            (Constant::Date(nanos) | Constant::Timestamp(nanos) | Constant::Instant(nanos), _) => {
                let ticks = Ticks::of(ty).ok_or_else(mismatch)?;
                match (matches!(constant, Constant::Instant(_)), matches!(ty, Type::TimestampTz(_))) {
                    (true, false) => among_wall_clocks(*nanos, ticks, self.zone())?,
                    (false, true) => Place::after_floor(ticks.floor(calendar::to_instant(*nanos, self.zone())?)),
                    _ => Place::after_floor(ticks.floor(*nanos)),
                }
            }
            (_, Type::Float32 | Type::Float64) => {
                let value = constant.to_float(*ty == Type::Float32).ok_or_else(mismatch)?;
                Place::At(Key::Integer(float_key(value).into()))
            }
            _ => {
                let scale = scale_of(ty).ok_or_else(mismatch)?;
                match constant.to_number() {
                    Some(number) => Place::after_floor(number.floor_at(scale)),
                    None if constant.to_float(false).ok_or_else(mismatch)? < 0.0 => {
                        Place::Before(Key::Integer(i128::MIN))
                    }
                    None => Place::Before(Key::Integer(i128::MAX)),
                }
            }
        })
    }
}

/// SQL compares by turning each row's wall-clock time into an instant, which a change of the clocks puts out of order.
fn among_wall_clocks(instant: i128, ticks: Ticks, zone: Zone) -> Result<Place> {
    across_zone(instant, ticks, |wall_clock| calendar::to_instant(wall_clock, zone))
}

/// The place of a wall-clock time among instants that are each turned into one.
pub(super) fn among_instants(wall_clock: i128, ticks: Ticks, zone: Zone) -> Result<Place> {
    across_zone(wall_clock, ticks, |instant| calendar::to_wall_clock(instant, zone))
}

/// Assumes that the clocks change at most once within two days of the time, and on a whole second.
fn across_zone(time: i128, ticks: Ticks, convert_row: impl Fn(i128) -> Result<i128>) -> Result<Place> {
    let place = |offset: i128| Place::after_floor(ticks.floor(time + offset));
    if time.abs() > i128::from(i64::MAX) * MICROSECOND {
        return Ok(place(0));
    }
    let offset_at = |second: i128| Ok::<_, Error>(second * SECOND - convert_row(second * SECOND)?);
    let (mut early, mut late) = ((time - 2 * DAY) / SECOND, (time + 2 * DAY) / SECOND);
    let offsets = [offset_at(early)?, offset_at(late)?];
    if offsets[0] == offsets[1] {
        return Ok(place(offsets[0]));
    }
    while late - early > 1 {
        let middle = early.midpoint(late);
        if offset_at(middle)? == offsets[0] {
            early = middle;
        } else {
            late = middle;
        }
    }
    let (last_before_switch, _) = ticks.floor(late * SECOND - 1);
    Ok(Place::Split { switch: Key::Integer(last_before_switch + 1), places: Box::new(offsets.map(place)) })
}
