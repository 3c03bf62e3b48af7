//! The text of intervals.

use super::reason::{OUT_OF_RANGE, Reason};
use super::temporal::show_micros;
use crate::value::calendar::{MICROS_PER_DAY, MICROS_PER_SECOND};
use crate::value::cursor::Cursor;
use crate::value::repr::Value;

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

/// The sum of the terms so far. It cannot overflow: a term adds less than 2^100, and the range is checked after each.
#[derive(Default)]
struct Sum {
    months: i128,
    days: i128,
    micros: i128,
}

pub(super) fn parse(text: &str) -> Result<Value, Reason> {
    let (text, ago) = match text.as_bytes().split_last_chunk::<4>() {
        Some((text, word)) if word.eq_ignore_ascii_case(b" ago") => (text, true),
        _ => (text.as_bytes(), false),
    };
    let mut cursor = Cursor::new(text.trim_ascii_end());
    cursor.eat(b'@');
    let mut sum = Sum::default();
    loop {
        cursor.eat_spaces();
        sum.add_term(&mut cursor)?;
        let value = sum.to_value(if ago { -1 } else { 1 }).ok_or(OUT_OF_RANGE)?;
        if cursor.rest.is_empty() {
            return Ok(value);
        }
    }
}

impl Sum {
    /// Reads one term, such as `2 days`, `-1.5 hours` or a final `03:00:00`.
    fn add_term(&mut self, cursor: &mut Cursor<'_>) -> Result<(), Reason> {
        let sign = if !cursor.eat(b'+') && cursor.eat(b'-') { -1 } else { 1 };
        let whole = i128::from(cursor.number(1, 18).ok_or(FORM)?);
        if cursor.rest.starts_with(b":") {
            let nanos = whole * 3600 * BILLION + i128::from(cursor.past_the_hour()?);
            self.micros += sign * divide_exactly(nanos, 1_000)?;
            return if cursor.rest.is_empty() { Ok(()) } else { Err(FORM.into()) };
        }
        let billionths = if cursor.eat(b'.') { i128::from(cursor.billionths()?) } else { 0 };
        cursor.eat_spaces();
        let (name, rest) =
            cursor.rest.split_at(cursor.rest.iter().take_while(|byte| byte.is_ascii_alphabetic()).count());
        cursor.rest = rest;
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

fn divide_exactly(amount: i128, divisor: i128) -> Result<i128, Reason> {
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
