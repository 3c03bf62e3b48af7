//! The text of intervals.

use super::Value;
use super::calendar::{MICROS_PER_DAY, MICROS_PER_SECOND};
use super::temporal::{Cursor, show_micros};
use super::text::{OUT_OF_RANGE, Why};

const FORM: &str = "write amounts and units, as in 1 year 2 days 03:00:00";
const INEXACT: &str = "it does not come to whole months, days and microseconds; use a smaller unit";
const BILLION: i128 = 1_000_000_000;

#[derive(Clone, Copy)]
enum Unit {
    Months(i64),
    Days(i64),
    Micros(i64),
}

const UNITS: [(&[&str], Unit); 13] = [
    (&["millennium", "millennia", "millenniums", "mil", "mils"], Unit::Months(12_000)),
    (&["century", "centuries", "cent", "c"], Unit::Months(1_200)),
    (&["decade", "decades", "dec", "decs"], Unit::Months(120)),
    (&["year", "years", "yr", "yrs", "y"], Unit::Months(12)),
    (&["quarter", "quarters"], Unit::Months(3)),
    (&["month", "months", "mon", "mons"], Unit::Months(1)),
    (&["week", "weeks", "w"], Unit::Days(7)),
    (&["day", "days", "d"], Unit::Days(1)),
    (&["hour", "hours", "hr", "hrs", "h"], Unit::Micros(3600 * MICROS_PER_SECOND)),
    (&["minute", "minutes", "min", "mins", "m"], Unit::Micros(60 * MICROS_PER_SECOND)),
    (&["second", "seconds", "sec", "secs", "s"], Unit::Micros(MICROS_PER_SECOND)),
    (&["millisecond", "milliseconds", "msec", "msecs", "ms"], Unit::Micros(1_000)),
    (&["microsecond", "microseconds", "usec", "usecs", "us"], Unit::Micros(1)),
];

/// The parts so far. Each term adds less than 2^100, and is checked before the next.
#[derive(Default)]
struct Sum {
    months: i128,
    days: i128,
    micros: i128,
}

pub(super) fn parse(text: &str) -> Result<Value, Why> {
    let (text, ago) = match text.as_bytes().split_last_chunk::<4>() {
        Some((text, word)) if word.eq_ignore_ascii_case(b" ago") => (text, true),
        _ => (text.as_bytes(), false),
    };
    let mut cursor = Cursor(text.trim_ascii_end());
    cursor.eat(b'@');
    let mut sum = Sum::default();
    loop {
        cursor.spaces();
        sum.add_term(&mut cursor)?;
        let value = sum.to_value(if ago { -1 } else { 1 }).ok_or(OUT_OF_RANGE)?;
        if cursor.0.is_empty() {
            return Ok(value);
        }
    }
}

impl Sum {
    fn add_term(&mut self, cursor: &mut Cursor<'_>) -> Result<(), Why> {
        let sign = if !cursor.eat(b'+') && cursor.eat(b'-') { -1 } else { 1 };
        let whole = i128::from(cursor.number(1, 18).ok_or(FORM)?);
        if cursor.0.starts_with(b":") {
            let nanos = whole * 3600 * BILLION + i128::from(cursor.past_the_hour()?);
            self.micros += sign * divide_exactly(nanos, 1_000)?;
            return if cursor.0.is_empty() { Ok(()) } else { Err(FORM.into()) };
        }
        let billionths = if cursor.eat(b'.') { i128::from(cursor.billionths()?) } else { 0 };
        cursor.spaces();
        let (name, rest) = cursor.0.split_at(cursor.0.iter().take_while(|byte| byte.is_ascii_alphabetic()).count());
        cursor.0 = rest;
        let named = |names: &[&str]| names.iter().any(|known| known.as_bytes().eq_ignore_ascii_case(name));
        let (_, unit) = UNITS.iter().find(|(names, _)| named(names)).ok_or(FORM)?;

        let (part, size) = match *unit {
            Unit::Months(size) => (&mut self.months, i128::from(size)),
            Unit::Days(size) => (&mut self.days, size.into()),
            Unit::Micros(size) => (&mut self.micros, size.into()),
        };
        *part += sign * (whole * size + billionths * size / BILLION);
        let left_over = sign * (billionths * size % BILLION);
        match *unit {
            // DuckDB turns a fraction of a month or a quarter into days, and drops what remains of a longer unit.
            Unit::Months(1 | 3) => self.days += divide_exactly(left_over * 30, BILLION)?,
            Unit::Days(_) => self.micros += divide_exactly(left_over * i128::from(MICROS_PER_DAY), BILLION)?,
            _ if left_over != 0 => return Err(INEXACT.into()),
            _ => {}
        }
        Ok(())
    }

    fn to_value(&self, sign: i128) -> Option<Value> {
        Some(Value::Interval {
            months: (sign * self.months).try_into().ok()?,
            days: (sign * self.days).try_into().ok()?,
            micros: (sign * self.micros).try_into().ok()?,
        })
    }
}

fn divide_exactly(amount: i128, divisor: i128) -> Result<i128, Why> {
    if amount % divisor == 0 { Ok(amount / divisor) } else { Err(INEXACT.into()) }
}

pub(super) fn show(months: i32, days: i32, micros: i64) -> String {
    let mut parts: Vec<String> = [(months / 12, "year"), (months % 12, "month"), (days, "day")]
        .into_iter()
        .filter(|(count, _)| *count != 0)
        .map(|(count, unit)| format!("{count} {unit}{}", if count.unsigned_abs() == 1 { "" } else { "s" }))
        .collect();
    if micros != 0 || parts.is_empty() {
        parts.push(format!("{}{}", if micros < 0 { "-" } else { "" }, show_micros(micros.unsigned_abs())));
    }
    parts.join(" ")
}
