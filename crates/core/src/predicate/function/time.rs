//! The clock, the parts of a time, and times made from numbers.

use arrow::datatypes::TimeUnit;

use super::batch::Batch;
use super::call::{Argument, Call, Signature};
use super::cast::{self, CastMode, to_float, whole_number};
use super::types::{TIMESTAMP, TIMESTAMPTZ, is_point_in_time, meet};
use crate::predicate::error::unsupported;
use crate::value::calendar::CivilDate;
use crate::value::excerpt;
use crate::value::time_math::{self, DAY, INFINITY, Interval, MICROSECOND, SECOND, TruncUnit, out_of_range};
use crate::{Error, Result, Type, Zone};

const MILLISECOND: i128 = 1_000 * MICROSECOND;
pub(super) const MINUTE: i128 = 60 * SECOND;
pub(super) const HOUR: i128 = 60 * MINUTE;

/// The type of an argument that must be a date or a timestamp.
pub(super) fn point(call: &Call<'_>, index: usize) -> Result<Type> {
    Some(call.type_or(index, TIMESTAMP)?).filter(is_point_in_time).ok_or_else(|| call.mismatch())
}

/// The type of a time that is computed from one of this type. Unlike in DuckDB, nanoseconds are kept.
pub(super) fn timestamp_for(ty: &Type) -> Type {
    match ty {
        Type::Timestamp(TimeUnit::Nanosecond) | Type::TimestampTz(_) => ty.clone(),
        _ => TIMESTAMP,
    }
}

/// The clock, as an instant, a wall-clock time or a date.
pub(super) fn now(call: &Call<'_>, ty: Type) -> Result<Signature> {
    let instant = i128::from(call.request.now) * MICROSECOND;
    let time = if ty == TIMESTAMPTZ { instant } else { time_math::to_wall_clock(instant, call.zone())? };
    let time = if ty == Type::Date { time - time.rem_euclid(DAY) } else { time };
    Ok(Signature::new([], ty, move |batch| batch.make_times(|_| Ok(time))))
}

pub(super) fn date(call: &Call<'_>) -> Result<Signature> {
    cast::signature(call, &call.type_or(0, Type::Varchar)?, &Type::Date, CastMode::Written)
}

/// A finite wall-clock time.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    /// Since 1970.
    pub(super) days: i64,
    /// Since midnight.
    pub(super) nanos: i64,
}

impl Moment {
    /// None for the infinities.
    #[inline]
    pub(super) fn of(time: i128, zone: Zone) -> Result<Option<Self>> {
        const NANOS_PER_DAY: i64 = 86_400_000_000_000;
        let wall_clock = time_math::to_wall_clock(time, zone)?;
        // Dividing is several times quicker in 64 bits, which reach from 1678 to 2262.
        Ok(match i64::try_from(wall_clock) {
            Ok(near) => Some(Self { days: near.div_euclid(NANOS_PER_DAY), nanos: near.rem_euclid(NANOS_PER_DAY) }),
            Err(_) if time_math::is_infinite(wall_clock) => None,
            Err(_) => {
                let [days, nanos] = [wall_clock.div_euclid(DAY), wall_clock.rem_euclid(DAY)].map(i64::try_from);
                Some(Self { days: days.map_err(|_| out_of_range())?, nanos: nanos.unwrap_or(0) })
            }
        })
    }

    pub(super) fn date(self) -> CivilDate {
        CivilDate::from_days(self.days)
    }

    #[inline]
    pub(super) fn part(self, part: Part) -> i64 {
        let ordinal = |year: i64, length: i64| if year > 0 { (year - 1) / length + 1 } else { year / length - 1 };
        // A week belongs to the year of its Thursday.
        let thursday = || Self { days: self.days + 4 - self.part(Part::IsoWeekday), ..self };
        match part {
            Part::Millennium => ordinal(self.date().year, 1_000),
            Part::Century => ordinal(self.date().year, 100),
            Part::Decade => self.date().year / 10,
            Part::Year => self.date().year,
            Part::IsoYear => thursday().date().year,
            Part::Quarter => (self.date().month + 2) / 3,
            Part::Month => self.date().month,
            Part::Week => (thursday().part(Part::DayOfYear) + 6) / 7,
            Part::Day => self.date().day,
            Part::Weekday => (self.days + 4).rem_euclid(7),
            Part::IsoWeekday => (self.days + 3).rem_euclid(7) + 1,
            Part::DayOfYear => self.days - CivilDate { month: 1, day: 1, ..self.date() }.to_days() + 1,
            Part::Hour => self.nanos / 3_600_000_000_000,
            Part::Minute => self.nanos / 60_000_000_000 % 60,
            Part::Second => self.nanos / 1_000_000_000 % 60,
            Part::Millisecond => self.nanos / 1_000_000 % 60_000,
            Part::Microsecond => self.nanos / 1_000 % 60_000_000,
        }
    }
}

/// From the longest to the shortest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Part {
    Millennium,
    Century,
    Decade,
    Year,
    IsoYear,
    Quarter,
    Month,
    Week,
    Day,
    /// From 0 for Sunday.
    Weekday,
    /// From 1 for Monday.
    IsoWeekday,
    DayOfYear,
    Hour,
    Minute,
    Second,
    /// This and the next include the seconds.
    Millisecond,
    Microsecond,
}

impl Part {
    /// The part that a call's first argument names.
    fn of(call: &Call<'_>) -> Result<Self> {
        let name = call.constant_text(0, "a unit such as 'day'")?;
        Ok(match name.to_ascii_lowercase().as_str() {
            "millennium" | "millennia" => Self::Millennium,
            "century" | "centuries" => Self::Century,
            "decade" | "decades" => Self::Decade,
            "year" | "years" | "y" | "yr" | "yrs" => Self::Year,
            "isoyear" => Self::IsoYear,
            "quarter" | "quarters" => Self::Quarter,
            "month" | "months" | "mon" | "mons" => Self::Month,
            "week" | "weeks" | "w" | "weekofyear" => Self::Week,
            "day" | "days" | "d" | "dayofmonth" => Self::Day,
            "dow" | "dayofweek" | "weekday" => Self::Weekday,
            "isodow" => Self::IsoWeekday,
            "doy" | "dayofyear" => Self::DayOfYear,
            "hour" | "hours" | "h" | "hr" | "hrs" => Self::Hour,
            "minute" | "minutes" | "m" | "min" | "mins" => Self::Minute,
            "second" | "seconds" | "s" | "sec" | "secs" => Self::Second,
            "millisecond" | "milliseconds" | "ms" | "msec" | "msecs" => Self::Millisecond,
            "microsecond" | "microseconds" | "us" | "usec" | "usecs" => Self::Microsecond,
            _ => return Err(unsupported(&format!("{} with the unit '{}'", call.name(), excerpt(name)))),
        })
    }

    /// The stretch of time that it counts, for the parts that `date_trunc` and `date_diff` take.
    fn unit(self, call: &Call<'_>) -> Result<TruncUnit> {
        Ok(match self {
            Self::Year => TruncUnit::Months(12),
            Self::Quarter => TruncUnit::Months(3),
            Self::Month => TruncUnit::Months(1),
            Self::Week => TruncUnit::Week,
            Self::Day => TruncUnit::Fixed(DAY),
            Self::Hour => TruncUnit::Fixed(HOUR),
            Self::Minute => TruncUnit::Fixed(MINUTE),
            Self::Second => TruncUnit::Fixed(SECOND),
            Self::Millisecond => TruncUnit::Fixed(MILLISECOND),
            Self::Microsecond => TruncUnit::Fixed(MICROSECOND),
            _ => return Err(unsupported(&format!("{} with that unit", call.name()))),
        })
    }
}

/// `date_part('month', x)`, also written `extract(month FROM x)`.
pub(super) fn date_part(call: &Call<'_>) -> Result<Signature> {
    let mut signature = match call.constant_text(0, "a unit such as 'day'")?.eq_ignore_ascii_case("epoch") {
        true => epoch(call, 1)?,
        false => part_at(call, Part::of(call)?, 1)?,
    };
    signature.arguments.insert(0, Type::Varchar);
    Ok(signature)
}

/// A shorthand such as `month(x)`.
pub(super) fn part(call: &Call<'_>, part: Part) -> Result<Signature> {
    part_at(call, part, 0)
}

fn part_at(call: &Call<'_>, part: Part, index: usize) -> Result<Signature> {
    Ok(match call.type_or(index, TIMESTAMP)? {
        Type::Time(unit) if part >= Part::Hour => Signature::new([Type::Time(unit)], Type::Int64, move |batch| {
            let times = batch.integers(index)?;
            batch.make_integers(|row| {
                let nanos = (times.get(row) * time_math::nanos_in(unit)).try_into().map_err(|_| out_of_range())?;
                Ok(i128::from(Moment { days: 0, nanos }.part(part)))
            })
        }),
        Type::Interval => Signature::new([Type::Interval], Type::Int64, move |batch| {
            let intervals = batch.intervals(index)?;
            batch.make_integers(|row| {
                let Interval { months, days, micros } = intervals.get(row);
                Ok(match part {
                    Part::Year => i128::from(months / 12),
                    Part::Month => (months % 12).into(),
                    Part::Day => days.into(),
                    _ if part >= Part::Hour => Moment { days: 0, nanos: micros * 1_000 }.part(part).into(),
                    _ => return Err(unsupported("that part of an interval")),
                })
            })
        }),
        _ => {
            let ty = point(call, index)?;
            let zone = call.zone_of(&ty);
            let signature = Signature::new([ty], Type::Int64, move |batch| {
                let times = batch.times(index)?;
                batch.make_integers(|row| Ok(Moment::of(times.get(row), zone)?.map(|moment| moment.part(part).into())))
            });
            if part <= Part::IsoYear { signature.monotonic_in(zone) } else { signature }
        }
    })
}

/// Seconds since 1970, since midnight, or in an interval.
pub(super) fn epoch(call: &Call<'_>, index: usize) -> Result<Signature> {
    let seconds = |nanos: i128| match nanos % MICROSECOND {
        0 => to_float(nanos / MICROSECOND, 0, false) / 1e6,
        _ => to_float(nanos, 9, false),
    };
    Ok(match call.type_or(index, TIMESTAMP)? {
        Type::Interval => Signature::new([Type::Interval], Type::Float64, move |batch| {
            let intervals = batch.intervals(index)?;
            batch.make_floats(|row| {
                let Interval { months, days, micros } = intervals.get(row);
                // A year counts 365.25 days, and any other month 30.
                let hours = i128::from(months / 12) * 8_766 + (i128::from(months % 12) * 30 + i128::from(days)) * 24;
                Ok(seconds(hours * HOUR) + seconds(i128::from(micros) * MICROSECOND))
            })
        }),
        Type::Time(unit) => Signature::new([Type::Time(unit)], Type::Float64, move |batch| {
            let times = batch.integers(index)?;
            batch.make_floats(|row| Ok(seconds(times.get(row) * time_math::nanos_in(unit))))
        }),
        _ => Signature::new([point(call, index)?], Type::Float64, move |batch| {
            let times = batch.times(index)?;
            batch.make_floats(|row| Ok(finite(times.get(row)).map(seconds)))
        })
        .monotonic_if(true),
    })
}

fn finite(time: i128) -> Option<i128> {
    (!time_math::is_infinite(time)).then_some(time)
}

/// The whole units since 1970, each of so many nanoseconds.
pub(super) fn epoch_in(call: &Call<'_>, unit: i128) -> Result<Signature> {
    let signature = Signature::new([point(call, 0)?], Type::Int64, move |batch| {
        let times = batch.times(0)?;
        batch.make_integers(|row| Ok(finite(times.get(row)).map(|time| time / unit)))
    });
    Ok(signature.monotonic_if(true))
}

/// `epoch_ms` goes both ways.
pub(super) fn epoch_ms(call: &Call<'_>) -> Result<Signature> {
    if is_point_in_time(&call.argument(0)?.ty) { epoch_in(call, MILLISECOND) } else { Ok(from_count(MILLISECOND)) }
}

fn from_count(unit: i128) -> Signature {
    let signature = Signature::new([Type::Int64], TIMESTAMP, move |batch| {
        let counts = batch.integers(0)?;
        batch.make_times(|row| Ok(counts.get(row) * unit))
    });
    signature.monotonic_if(true)
}

pub(super) fn to_timestamp(call: &Call<'_>) -> Result<Signature> {
    let signature = if call.constant(0).is_some() && !call.type_or(0, Type::Float64)?.is_float() {
        // The digits of a constant are kept, which a DOUBLE would round.
        Signature::new([Type::Decimal { precision: 38, scale: 6 }], TIMESTAMPTZ, |batch| {
            let micros = batch.integers(0)?;
            batch.make_times(|row| Ok(micros.get(row).saturating_mul(MICROSECOND).clamp(1 - INFINITY, INFINITY - 1)))
        })
    } else {
        Signature::new([Type::Float64], TIMESTAMPTZ, |batch| {
            let seconds = batch.floats(0)?;
            batch.make_times(|row| {
                let micros = whole_number((seconds.get(row) * 1e6).round_ties_even());
                Ok(i128::from(micros.and_then(|micros| i64::try_from(micros).ok()).ok_or_else(out_of_range)?)
                    * MICROSECOND)
            })
        })
    };
    Ok(signature.monotonic_if(true))
}

/// The midnight of the date that the first three arguments give.
fn dates(batch: &Batch<'_>) -> Result<impl Fn(usize) -> Result<i128> + use<>> {
    let parts = [batch.integers(0)?, batch.integers(1)?, batch.integers(2)?];
    Ok(move |row| {
        let [year, month, day] = parts.each_ref().map(|part| i32::try_from(part.get(row)).unwrap_or(i32::MAX).into());
        let date = CivilDate { year, month, day };
        if date.exists() { Ok(time_math::midnight(date)) } else { Err(out_of_range()) }
    })
}

pub(super) fn make_date(_: &Call<'_>) -> Result<Signature> {
    Ok(Signature::new(vec![Type::Int64; 3], Type::Date, |batch| batch.make_times(dates(batch)?)))
}

/// From microseconds since 1970, or from six fields.
pub(super) fn make_timestamp(call: &Call<'_>) -> Result<Signature> {
    if call.count() == 1 {
        return Ok(from_count(MICROSECOND));
    }
    Ok(Signature::new([vec![Type::Int64; 5], vec![Type::Float64]].concat(), TIMESTAMP, |batch| {
        let (date, hours, minutes, seconds) = (dates(batch)?, batch.integers(3)?, batch.integers(4)?, batch.floats(5)?);
        batch.make_times(|row| {
            match (hours.get(row), minutes.get(row), whole_number((seconds.get(row) * 1e6).round())) {
                (hour @ 0..24, minute @ 0..60, Some(micros @ 0..60_000_000)) => {
                    Ok(date(row)? + hour * HOUR + minute * MINUTE + micros * MICROSECOND)
                }
                _ => Err(out_of_range()),
            }
        })
    }))
}

pub(super) fn last_day(call: &Call<'_>) -> Result<Signature> {
    let ty = point(call, 0)?;
    let zone = call.zone_of(&ty);
    let signature = Signature::new([ty], Type::Date, move |batch| {
        let times = batch.times(0)?;
        let last = |moment: Moment| time_math::midnight(CivilDate { day: 1, ..moment.date() }.add_months(1)) - DAY;
        batch.make_times(|row| Ok(Moment::of(times.get(row), zone)?.map(last)))
    });
    Ok(signature.monotonic_in(zone))
}

pub(super) fn date_trunc(call: &Call<'_>) -> Result<Signature> {
    let (unit, ty) = (Part::of(call)?.unit(call)?, point(call, 1)?);
    let (zone, result) = (call.zone_of(&ty), timestamp_for(&ty));
    let signature = Signature::new([Type::Varchar, ty], result, move |batch| {
        let times = batch.times(1)?;
        batch.make_times(|row| unit.start_in_zone(times.get(row), zone))
    });
    Ok(signature.monotonic_in(zone))
}

/// The type in which two times meet.
pub(super) fn common_point(call: &Call<'_>, left: &Argument, right: &Argument) -> Result<Type> {
    let common = if left.is_untyped() && right.is_untyped() { Some(TIMESTAMP) } else { meet(left, right) };
    common.filter(is_point_in_time).ok_or_else(|| call.mismatch())
}

/// How many boundaries of a unit lie between two times. Weeks count whole sevens of days.
pub(super) fn date_diff(call: &Call<'_>) -> Result<Signature> {
    let (unit, ty) = (Part::of(call)?.unit(call)?, common_point(call, call.argument(1)?, call.argument(2)?)?);
    let zone = call.zone_of(&ty);
    let count = move |time: i128| {
        Ok::<_, Error>(match (unit, Moment::of(time, zone)?) {
            (_, None) => None,
            (TruncUnit::Months(months), Some(moment)) => {
                Some(moment.date().months_since_1970().div_euclid(months).into())
            }
            (TruncUnit::Week | TruncUnit::Fixed(DAY), Some(moment)) => Some(i128::from(moment.days)),
            (TruncUnit::Fixed(_), _) => Some(unit.start_in_zone(time, zone)?),
        })
    };
    let divisor = match unit {
        TruncUnit::Week => 7,
        TruncUnit::Fixed(length) if length < DAY => length,
        _ => 1,
    };
    let signature = Signature::new([Type::Varchar, ty.clone(), ty], Type::Int64, move |batch| {
        let (starts, ends) = (batch.times(1)?, batch.times(2)?);
        batch.make_integers(|row| {
            Ok(count(starts.get(row))?.zip(count(ends.get(row))?).map(|(start, end)| (end - start) / divisor))
        })
    });
    Ok(signature.monotonic_in(zone))
}

/// `timezone(zone, time)`, also written `time AT TIME ZONE zone`.
pub(super) fn timezone(call: &Call<'_>) -> Result<Signature> {
    let name = call.constant_text(0, "the name of a time zone")?;
    // SQL engines disagree on the sign of an offset here, so only names are taken.
    if name.contains(['+', '-']) && !name.contains('/') {
        return Err(unsupported("AT TIME ZONE with an offset instead of a name"));
    }
    let zone: Zone = name.parse()?;
    // DuckDB takes a DATE as an instant here, where a reader would expect its midnight in the named zone.
    let ty = Some(call.argument(1)?.ty.clone()).filter(|ty| matches!(ty, Type::Timestamp(_) | Type::TimestampTz(_)));
    let ty = ty.ok_or_else(|| call.mismatch())?;
    let (result, convert): (_, fn(i128, Zone) -> Result<i128>) = match timestamp_for(&ty) {
        Type::TimestampTz(unit) => (Type::Timestamp(unit), time_math::to_wall_clock),
        Type::Timestamp(unit) => (Type::TimestampTz(unit), time_math::to_instant),
        _ => return Err(call.mismatch()),
    };
    let signature = Signature::new([Type::Varchar, ty], result, move |batch| {
        let times = batch.times(1)?;
        batch.make_times(|row| convert(times.get(row), zone))
    });
    Ok(signature.monotonic_in(zone))
}

/// `to_days` and its like. The count must be whole, since DuckDB would silently drop a fraction.
pub(super) fn to_interval(months: i32, days: i32, micros: i64) -> Result<Signature> {
    Ok(Signature::new([Type::Float64], Type::Interval, move |batch| {
        let counts = batch.floats(0)?;
        batch.make_intervals(|row| {
            let count = counts.get(row);
            let whole = whole_number(count).filter(|_| count.fract() == 0.0);
            whole.and_then(|whole| Interval { months, days, micros }.times(whole)).ok_or_else(|| {
                Error::invalid(format!(
                    "{count} of this unit has no exact result; give a whole number of a smaller one"
                ))
            })
        })
    }))
}
