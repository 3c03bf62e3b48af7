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
    /// An instant among wall-clock times, near a change of the clocks: they reach it by one offset up to `switch`
    /// and by another from there on.
    Split {
        switch: Key<'static>,
        places: Box<[Place; 2]>,
    },
}

impl Place {
    fn after_floor((floor, exact): (i128, bool)) -> Self {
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
    if calendar::is_infinite(instant) {
        return Ok(Place::after_floor(ticks.floor(instant)));
    }
    let shift = Shift::near(instant, |wall_clock| Ok(wall_clock - calendar::to_instant(wall_clock, zone)?))?;
    let [early, late] = shift.offsets.map(|offset| Place::after_floor(ticks.floor(instant + offset)));
    Ok(match shift.at {
        None => early,
        Some(at) => {
            let switch = Key::Integer(ticks.floor(at - 1).0 + 1);
            Place::Split { switch, places: Box::new([early, late]) }
        }
    })
}

/// A zone's offsets two days either side of a time, and where the second takes over if they differ.
struct Shift {
    offsets: [i128; 2],
    at: Option<i128>,
}

impl Shift {
    fn near(time: i128, offset_at: impl Fn(i128) -> Result<i128>) -> Result<Self> {
        // Clocks change on whole seconds.
        let (mut early, mut late) = ((time - 2 * DAY) / SECOND, (time + 2 * DAY) / SECOND);
        let offsets = [offset_at(early * SECOND)?, offset_at(late * SECOND)?];
        if offsets[0] == offsets[1] {
            return Ok(Self { offsets, at: None });
        }
        while late - early > 1 {
            let middle = early.midpoint(late);
            *(if offset_at(middle * SECOND)? == offsets[0] { &mut early } else { &mut late }) = middle;
        }
        Ok(Self { offsets, at: Some(late * SECOND) })
    }
}
