//! The proleptic Gregorian calendar, and the units in which dates and times are counted.
//!
//! chrono's calendar is not used for arithmetic, since its years end at 262,142 and DuckDB's run into the millions.

use arrow::datatypes::TimeUnit;

use crate::Type;

pub(crate) const SECONDS_PER_DAY: i64 = 86_400;
pub(crate) const MICROS_PER_SECOND: i64 = 1_000_000;
pub(crate) const MICROS_PER_DAY: i64 = SECONDS_PER_DAY * MICROS_PER_SECOND;
pub(crate) const NANOS_PER_SECOND: i64 = 1_000_000_000;
pub(crate) const NANOS_PER_DAY: i64 = SECONDS_PER_DAY * NANOS_PER_SECOND;

/// The calendar repeats every 400 years, weekdays included.
const DAYS_PER_ERA: i64 = 146_097;
/// Counting years from March puts the leap day last. This is the distance from 0000-03-01 to 1970-01-01.
const DAYS_BEFORE_1970: i64 = 719_468;

/// A day of the calendar. Year 0 is 1 BC. Nothing overflows while the year has at most 15 digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CivilDate {
    pub(crate) year: i64,
    pub(crate) month: i64,
    pub(crate) day: i64,
}

impl CivilDate {
    /// The day that lies this many days after 1970-01-01.
    pub(crate) fn from_days(days: i64) -> Self {
        let days = days + DAYS_BEFORE_1970;
        let (era, mut rest) = (days.div_euclid(DAYS_PER_ERA), days.rem_euclid(DAYS_PER_ERA));
        let mut year = era * 400;
        // The last century of an era and the last year of four are a day longer, hence the caps.
        for (years, length, cap) in [(100, 36_524, 3), (4, 1_461, 24), (1, 365, 3)] {
            let whole = (rest / length).min(cap);
            year += whole * years;
            rest -= whole * length;
        }
        let since_march = (5 * rest + 2) / 153;
        let day = rest - days_from_march(since_march) + 1;
        Self { year: year + i64::from(since_march >= 10), month: (since_march + 2) % 12 + 1, day }
    }

    /// The first day of the month that lies this many months after January 1970.
    pub(crate) fn from_months(months: i64) -> Self {
        Self { year: 1970 + months.div_euclid(12), month: months.rem_euclid(12) + 1, day: 1 }
    }

    /// Days since 1970-01-01.
    pub(crate) fn to_days(self) -> i64 {
        let year = self.year - i64::from(self.month <= 2);
        let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
        year * 365 + leap_days + days_from_march((self.month + 9) % 12) + self.day - 1 - DAYS_BEFORE_1970
    }

    /// The same day of a later or earlier month, or that month's last day if it is shorter.
    pub(crate) fn add_months(self, months: i64) -> Self {
        let first = Self::from_months(self.months_since_1970() + months);
        Self { day: self.day.min(first.days_in_month()), ..first }
    }

    /// Whole months since January 1970.
    pub(crate) fn months_since_1970(self) -> i64 {
        (self.year - 1970) * 12 + self.month - 1
    }

    /// Whether the calendar has such a day.
    pub(crate) fn exists(self) -> bool {
        (1..=12).contains(&self.month) && (1..=self.days_in_month()).contains(&self.day)
    }

    fn days_in_month(self) -> i64 {
        match self.month {
            2 => 28 + i64::from(is_leap(self.year)),
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        }
    }
}

/// The days in this many months from 1 March on. Their lengths repeat every five months, or 153 days.
fn days_from_march(months: i64) -> i64 {
    (153 * months + 2) / 5
}

fn is_leap(year: i64) -> bool {
    year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)
}

pub(crate) fn per_second(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => MICROS_PER_SECOND,
        TimeUnit::Nanosecond => NANOS_PER_SECOND,
    }
}

/// How many of a date's, time's or timestamp's units make a day.
pub(crate) fn per_day(ty: &Type) -> Option<i64> {
    match ty {
        Type::Date => Some(1),
        Type::TimeTz => Some(MICROS_PER_DAY),
        Type::Time(unit) | Type::Timestamp(unit) | Type::TimestampTz(unit) => Some(per_second(*unit) * SECONDS_PER_DAY),
        _ => None,
    }
}

/// The number that stands for `infinity` in a type. Its negation stands for `-infinity`.
pub(crate) fn infinity(ty: &Type) -> Option<i64> {
    match ty {
        Type::Date => Some(i32::MAX.into()),
        Type::Timestamp(_) | Type::TimestampTz(_) => Some(i64::MAX),
        _ => None,
    }
}

pub(crate) fn is_infinite(value: i64, ty: &Type) -> bool {
    infinity(ty).is_some_and(|infinity| value == infinity || value == -infinity)
}
