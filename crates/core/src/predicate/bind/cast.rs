//! Casts of constants.

use arrow::datatypes::TimeUnit;

use super::fold::ConstantFolder;
use crate::predicate::error::unsupported;
use crate::predicate::syntax::{Constant, Number};
use crate::value::excerpt;
use crate::value::numeric::{integer_range, scale_of, to_f32};
use crate::value::time_math::{self, DAY, TimeScale, TruncUnit};
use crate::{Error, Result, Type, Value, Zone};

impl ConstantFolder {
    pub(super) fn cast(&self, constant: &Constant, ty: &Type) -> Result<Constant> {
        let unknown = || unsupported(&format!("the cast of {} to {ty}", constant.excerpt()));
        let no_fit = || Error::invalid(format!("{} does not fit the type {ty}", constant.excerpt()));
        Ok(match (constant, ty) {
            (Constant::Null, _) => Constant::Null,
            (Constant::Text(text) | Constant::Varchar(text), _) => self.read(text, ty)?,
            (Constant::Boolean(value), _) if scale_of(ty).is_some() => Constant::integer((*value).into()),
            (Constant::Number(number), Type::Boolean) => Constant::Boolean(number.digits != 0),
            // DuckDB's text for a fraction depends on how the literal was written.
            (Constant::Number(number), Type::Varchar) if number.exactly_at(0).is_none() => return Err(unknown()),
            (Constant::Boolean(_) | Constant::Number(_) | Constant::Date(_) | Constant::Uuid(_), Type::Varchar) => {
                let (ty, value) = constant.to_value()?;
                Constant::Varchar(value.to_text(&ty)?.into())
            }
            (_, Type::Float64) => Constant::Double(constant.to_float(false).ok_or_else(unknown)?),
            (_, Type::Float32) => match constant.to_float(true).ok_or_else(unknown)? {
                wide if wide.is_finite() && to_f32(wide).is_infinite() => return Err(no_fit()),
                wide => Constant::Float(to_f32(wide)),
            },
            (Constant::Number(_) | Constant::Scientific(_) | Constant::Float(_) | Constant::Double(_), _) => {
                let scale = scale_of(ty).ok_or_else(unknown)?;
                let digits = round(constant, ty, scale).filter(|digits| fits(*digits, ty)).ok_or_else(no_fit)?;
                Constant::Number(Number::decimal(digits, scale))
            }
            (Constant::Date(nanos) | Constant::Timestamp(nanos) | Constant::Instant(nanos), _) => {
                let ticks = TimeScale::of(ty).ok_or_else(unknown)?;
                let nanos = match (constant, ty) {
                    (Constant::Instant(_), Type::TimestampTz(_)) => *nanos,
                    (Constant::Instant(_), _) => time_math::to_wall_clock(*nanos, self.zone())?,
                    (_, Type::TimestampTz(_)) => time_math::to_instant(*nanos, self.zone())?,
                    _ => *nanos,
                };
                let nanos = if *ty == Type::Date { TruncUnit::Fixed(DAY).start_on_wall_clock(nanos)? } else { nanos };
                let (count, true) = ticks.floor(nanos) else { return Err(no_fit()) };
                Constant::from_value(&Value::Integer(count), ty)?
            }
            _ if constant.to_value()?.0 == *ty => constant.clone(),
            _ => return Err(unknown()),
        })
    }

    /// Reads text as a value of this type, which must hold it exactly.
    pub(super) fn read(&self, text: &str, ty: &Type) -> Result<Constant> {
        let value = Value::parse(text, ty, self.clock.zone)?;
        if *ty == Type::TimeTz {
            self.confirm_utc(text)?;
        }
        if matches!(ty, Type::TimestampTz(_)) && !self.uses_zone.get() {
            // Text with an offset of its own reads the same in any zone.
            let elsewhere = Value::parse(text, ty, Zone::NOWHERE);
            self.uses_zone.set(elsewhere.ok().as_ref() != Some(&value));
        }
        Constant::from_value(&value, ty)
    }

    /// Refuses a TIMETZ that is not in UTC. A table keeps these values in UTC, and to DuckDB `11:00+01` differs from
    /// `10:00+00`, so converting it would match other rows.
    fn confirm_utc(&self, time: &str) -> Result<()> {
        let has_offset = time.contains(['+', '-', 'Z', 'z']);
        let is_at_zero = Value::parse(time, &Type::Time(TimeUnit::Microsecond), Zone::UTC).is_ok();
        if is_at_zero && (has_offset || self.zone() == Zone::UTC) {
            return Ok(());
        }
        Err(Error::invalid(format!("'{}' is not in UTC; write a TIMETZ as in '10:00:00+00'", excerpt(time))))
    }
}

/// The digits of a number after a cast to an integer or decimal type, rounded as DuckDB does.
///
/// Halves go away from zero, but from a float to an integer they go to the even neighbour. A float that would need
/// rounding to fit a decimal gives None, since DuckDB rounds its binary value and not the digits that were written.
fn round(constant: &Constant, ty: &Type, scale: u8) -> Option<i128> {
    let number = match constant {
        Constant::Number(number) => *number,
        _ if matches!(ty, Type::Decimal { .. }) => return constant.to_number()?.exactly_at(scale),
        _ => Number::from_float(constant.to_float(false)?.round_ties_even(), false)?,
    };
    if let Some(digits) = number.exactly_at(scale) {
        return Some(digits);
    }
    let (tenths, _) = Number { digits: number.digits.checked_abs()?, ..number }.floor_at(scale + 1);
    Some(tenths.checked_add(5)? / 10 * number.digits.signum())
}

fn fits(digits: i128, ty: &Type) -> bool {
    integer_range(ty).is_some_and(|range| range.contains(&digits))
}
