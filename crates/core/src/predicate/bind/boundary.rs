//! Where a constant falls among the values of a column's type. Nothing is rounded: it may fall between two.

use std::borrow::Cow;

use super::literal::LiteralReader;
use crate::predicate::error::unsupported;
use crate::predicate::keys::{Ranges, SortKey, float_key, interval_key};
use crate::predicate::syntax::{Comparison, Constant, Junction};
use crate::value::numeric::scale_of;
use crate::value::time_math::{self, DAY, MICROSECOND, SECOND, TimeScale};
use crate::{Error, Result, Type, Zone};

/// The point at which a constant divides a column's values into the smaller and the greater.
pub(super) enum Boundary {
    /// The constant equals the value with this key.
    At(SortKey<'static>),
    /// It lies between this key and the one before it, as 4.5 does for the integer 5.
    Before(SortKey<'static>),
    /// An instant is compared with wall-clock times, or the reverse, near a change of the clocks. The first boundary
    /// applies to the keys before `switch`, and the second to the others.
    Split { switch: SortKey<'static>, boundaries: Box<[Boundary; 2]> },
}

impl Boundary {
    /// From the greatest integer key that does not exceed the constant, and whether it equals the constant.
    pub(super) fn after_floor((floor, exact): (i128, bool)) -> Self {
        if exact { Self::At(SortKey::Integer(floor)) } else { Self::Before(SortKey::Integer(floor.saturating_add(1))) }
    }

    /// The keys for which `key <comparison> constant` is TRUE.
    pub(super) fn matching(self, comparison: Comparison) -> Ranges {
        match (self, comparison) {
            (Self::Split { switch, boundaries }, _) => {
                let [early, late] = boundaries.map(|boundary| boundary.matching(comparison));
                either_side(switch, early, late)
            }
            (boundary, Comparison::NotEq) => boundary.matching(Comparison::Eq).complement(),
            (boundary, Comparison::Lt) => boundary.matching(Comparison::GtEq).complement(),
            (boundary, Comparison::LtEq) => boundary.matching(Comparison::Gt).complement(),
            (Self::At(key), Comparison::Eq) => Ranges::points(vec![key]),
            (Self::Before(_), Comparison::Eq) => Ranges::uniform(false),
            (Self::At(key), Comparison::Gt) => Ranges::starting_at(key.next()),
            (Self::At(key), Comparison::GtEq) | (Self::Before(key), _) => Ranges::starting_at(key),
        }
    }
}

/// `early` before the switch, and `late` from it on.
fn either_side(switch: SortKey<'static>, early: Ranges, late: Ranges) -> Ranges {
    let after = Ranges::starting_at(switch);
    let early = Ranges::join(Junction::And, vec![early, after.clone().complement()]);
    Ranges::join(Junction::Or, vec![early, Ranges::join(Junction::And, vec![late, after])])
}

impl LiteralReader {
    /// Finds the boundary of a constant, which must not be NULL, among the values of a type.
    pub(super) fn locate(&self, constant: &Constant, ty: &Type) -> Result<Boundary> {
        let bytes = |bytes: &[u8]| Boundary::At(SortKey::Bytes(Cow::Owned(bytes.to_vec())));
        let ticks_of = |nanos: i128, unit: i128| Boundary::after_floor((nanos.div_euclid(unit), nanos % unit == 0));
        let mismatch = || {
            let remedy = if matches!(ty, Type::Varchar) { "; put text in single quotes" } else { "" };
            Error::invalid(format!("{ty} cannot be compared with {}{remedy}", constant.excerpt()))
        };
        Ok(match (constant, ty) {
            (_, Type::List(_) | Type::Struct(_) | Type::Map { .. } | Type::Opaque(_)) => {
                return Err(unsupported(&format!("comparing values of type {ty}")));
            }
            (Constant::Text(text) | Constant::Varchar(text), Type::Varchar | Type::Json) => bytes(text.as_bytes()),
            (Constant::Text(text), Type::Fixed(_)) => self.locate(&self.read(text, &Type::Blob)?, ty)?,
            (Constant::Text(text), _) => self.locate(&self.read(text, ty)?, ty)?,
            (Constant::Blob(blob), Type::Blob | Type::Fixed(_)) => bytes(blob),
            (Constant::Uuid(uuid), Type::Uuid) => bytes(uuid),
            (Constant::Boolean(value), Type::Boolean) => Boundary::At(SortKey::Integer((*value).into())),
            (Constant::Number(number), Type::Boolean) => Boundary::after_floor(number.floor_at(0)),
            (Constant::Time(nanos), Type::Time(unit)) => ticks_of(*nanos, time_math::nanos_in(*unit)),
            (Constant::TimeTz(nanos), Type::TimeTz) => ticks_of(*nanos, MICROSECOND),
            (Constant::Interval(interval), Type::Interval) => {
                Boundary::At(SortKey::Integer(interval_key(interval.months, interval.days, interval.micros)))
            }
            (Constant::Date(nanos) | Constant::Timestamp(nanos) | Constant::Instant(nanos), _) => {
                let time_scale = TimeScale::of(ty).ok_or_else(mismatch)?;
                match (matches!(constant, Constant::Instant(_)), matches!(ty, Type::TimestampTz(_))) {
                    (true, false) => among_wall_clocks(*nanos, time_scale, self.zone())?,
                    (false, true) => {
                        Boundary::after_floor(time_scale.floor(time_math::to_instant(*nanos, self.zone())?))
                    }
                    _ => Boundary::after_floor(time_scale.floor(*nanos)),
                }
            }
            (_, Type::Float32 | Type::Float64) => {
                let value = constant.to_float(*ty == Type::Float32).ok_or_else(mismatch)?;
                Boundary::At(SortKey::Integer(float_key(value).into()))
            }
            _ => {
                let scale = scale_of(ty).ok_or_else(mismatch)?;
                match constant.to_number() {
                    Some(number) => Boundary::after_floor(number.floor_at(scale)),
                    // Only the infinities and NaN have no digits.
                    None if constant.to_float(false).ok_or_else(mismatch)? < 0.0 => {
                        Boundary::Before(SortKey::Integer(i128::MIN))
                    }
                    None => Boundary::Before(SortKey::Integer(i128::MAX)),
                }
            }
        })
    }
}

/// The boundary of an instant in a column of wall-clock times, each of which SQL turns into an instant.
fn among_wall_clocks(instant: i128, time_scale: TimeScale, zone: Zone) -> Result<Boundary> {
    across_zone(instant, time_scale, |wall_clock| time_math::to_instant(wall_clock, zone))
}

/// The boundary of a wall-clock time in a column of instants, each of which SQL turns into a wall-clock time.
pub(super) fn among_instants(wall_clock: i128, time_scale: TimeScale, zone: Zone) -> Result<Boundary> {
    across_zone(wall_clock, time_scale, |instant| time_math::to_wall_clock(instant, zone))
}

/// Converting the constant instead of each row is right only while the offset stays the same, so this searches for a
/// change of the clocks near the constant. It assumes at most one change in four days, on a whole second.
fn across_zone(time: i128, time_scale: TimeScale, convert_row: impl Fn(i128) -> Result<i128>) -> Result<Boundary> {
    let boundary = |offset: i128| Boundary::after_floor(time_scale.floor(time + offset));
    if time.abs() > i128::from(i64::MAX) * MICROSECOND {
        return Ok(boundary(0));
    }
    let offset_at = |second: i128| Ok::<_, Error>(second * SECOND - convert_row(second * SECOND)?);
    let (mut early, mut late) = ((time - 2 * DAY) / SECOND, (time + 2 * DAY) / SECOND);
    let offsets = [offset_at(early)?, offset_at(late)?];
    if offsets[0] == offsets[1] {
        return Ok(boundary(offsets[0]));
    }
    while late - early > 1 {
        let middle = early.midpoint(late);
        if offset_at(middle)? == offsets[0] {
            early = middle;
        } else {
            late = middle;
        }
    }
    let (last_before_switch, _) = time_scale.floor(late * SECOND - 1);
    Ok(Boundary::Split {
        switch: SortKey::Integer(last_before_switch + 1),
        boundaries: Box::new(offsets.map(boundary)),
    })
}
