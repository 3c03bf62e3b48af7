//! Values as people spell them.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::sync::Arc;

use arrow::array::{ArrayRef, PrimitiveArray, PrimitiveBuilder, StringBuilder};
use arrow::datatypes::{ArrowPrimitiveType, Decimal128Type, Int32Type, Int64Type};
use lakecull_core::value::excerpt;
use lakecull_core::value::to_array;
use lakecull_core::{Error, Result, Type, Value, Zone};

use super::date::{self, DateFormat};
use super::number::{self, Evidence, Number};
use crate::target::{Misfit, Target};

/// What other programs write for a missing value.
const MISSING: [&str; 9] = ["null", "\\n", "na", "n/a", "#n/a", "none", "nil", "nan", "-"];

pub(crate) struct Spelling<'a> {
    target: &'a Target,
    dates: Option<DateFormat<'a>>,
    /// Semicolons are used where the comma marks decimals, and so a point may group thousands.
    points_may_group: bool,
}

impl<'a> Spelling<'a> {
    pub(crate) fn new(target: &'a Target, points_may_group: bool) -> Self {
        let dates = target.options.date_format.as_deref().and_then(|format| DateFormat::parse(format).ok());
        Self { target, dates, points_may_group }
    }

    /// A run of one column's values, which may settle each other's decimal separator.
    pub(crate) fn column<'t>(
        &self,
        texts: impl Iterator<Item = Option<&'t str>> + Clone,
        ty: &Type,
    ) -> Result<ArrayRef, Misfit> {
        if *ty == Type::Varchar {
            // Spare capacity would be memory that the writer does not count.
            let mut strings =
                StringBuilder::with_capacity(texts.size_hint().0, texts.clone().flatten().map(str::len).sum());
            strings.extend(texts);
            return Ok(Arc::new(strings.finish()));
        }
        if let Some(numbers) = self.simple_numbers(texts.clone(), ty) {
            return Ok(numbers);
        }
        let evidence = OnceCell::new();
        let evidence = || *evidence.get_or_init(|| Evidence::of(texts.clone().flatten()));
        let mut values = Vec::with_capacity(texts.size_hint().0);
        for (row, text) in texts.clone().enumerate() {
            let text = text.filter(|text| !self.target.options.is_null(text));
            values.push(text.map_or(Ok(Value::Null), |text| self.among(text, ty, &evidence)).map_err(Misfit::at(row))?);
        }
        Ok(to_array(&values, ty)?)
    }

    /// Most columns of numbers are written by programs, and need none of the care that follows.
    fn simple_numbers<'t>(&self, texts: impl Iterator<Item = Option<&'t str>>, ty: &Type) -> Option<ArrayRef> {
        fn all<'t, T: ArrowPrimitiveType>(
            texts: impl Iterator<Item = Option<&'t str>>,
            parse: impl Fn(&str) -> Option<T::Native>,
        ) -> Option<PrimitiveArray<T>> {
            let mut numbers = PrimitiveBuilder::<T>::with_capacity(texts.size_hint().0);
            for text in texts {
                numbers.append_option(text.map_or(Some(None), |text| parse(text).map(Some))?);
            }
            Some(numbers.finish())
        }
        let point_is_decimal = self.target.options.decimal_separator.map_or(!self.points_may_group, |mark| mark == '.');
        Some(match *ty {
            Type::Int32 => Arc::new(all::<Int32Type>(texts, |text| text.parse().ok())?),
            Type::Int64 => Arc::new(all::<Int64Type>(texts, |text| text.parse().ok())?),
            Type::Decimal { precision, scale } if point_is_decimal => {
                let decimals = all::<Decimal128Type>(texts, |text| number::simple_decimal(text, precision, scale))?;
                Arc::new(decimals.with_data_type(ty.to_arrow().ok()?))
            }
            _ => return None,
        })
    }

    /// A value that stands alone.
    pub(crate) fn value(&self, text: &str, ty: &Type) -> Result<Value> {
        self.among(text, ty, &Evidence::default)
    }

    /// A number or boolean in a program's own syntax, where the point can mean only one thing.
    pub(crate) fn literal(&self, text: &str, ty: &Type) -> Result<Value> {
        if let Some(number) = Number::split(text).filter(|_| is_numeric(ty)) {
            self.check_exponent(&number, text, ty)?;
        }
        Value::parse(text, ty, self.target.clock.zone)
    }

    /// The digits of a number, with a point and no grouping; none if the text is no number.
    pub(crate) fn plain_numbers<'t>(
        &self,
        texts: impl Iterator<Item = &'t str> + Clone,
    ) -> impl Iterator<Item = Result<Option<Cow<'t, str>>>> {
        let (evidence, all) = (OnceCell::new(), texts.clone());
        texts.map(move |text| {
            let evidence = || *evidence.get_or_init(|| Evidence::of(all.clone()));
            Number::split(text).map_or(Ok(None), |number| self.plain(&number, &Type::Float64, &evidence))
        })
    }

    fn among(&self, text: &str, ty: &Type, evidence: &dyn Fn() -> Evidence) -> Result<Value> {
        let zone = self.target.clock.zone;
        let value = match ty {
            Type::TimestampTz(_) => self.instant(text, ty),
            Type::Date | Type::Timestamp(_) => date::parse(text, ty, self.dates.as_ref(), zone),
            Type::Time(_) => Value::parse(&date::on_24_hour_clock(text), ty, zone),
            Type::Json => match serde_json::from_str::<&serde_json::value::RawValue>(text) {
                Ok(_) => Value::parse(text, ty, zone),
                Err(why) => Err(Error::invalid(format!("'{}' is not valid JSON: {why}", excerpt(text)))),
            },
            _ => match is_numeric(ty).then(|| Number::split(text)).flatten() {
                Some(number) => {
                    self.check_exponent(&number, text, ty)?;
                    match self.plain(&number, ty, evidence)? {
                        Some(plain) => Value::parse(&plain, ty, zone),
                        None => Err(Error::invalid(format!(
                            "'{}' is not a valid {ty}: only the --decimal-separator may stand between digits, \
                             other than in groups of three",
                            excerpt(text)
                        ))),
                    }
                }
                None => Value::parse(text, ty, zone),
            },
        };
        value.map_err(|error| match MISSING.iter().any(|word| word.eq_ignore_ascii_case(text)) {
            true => {
                Error::invalid(format!("'{text}' is not a valid {ty}; if it stands for NULL, pass --null '{text}'"))
            }
            false => error,
        })
    }

    fn instant(&self, text: &str, ty: &Type) -> Result<Value> {
        let (zone, notes) = (self.target.clock.zone, &self.target.notes);
        let read = |zone| date::parse(text, ty, self.dates.as_ref(), zone);
        let (instant, must_be_one_instant) = (read(zone)?, self.target.is_keys() && zone != Zone::UTC);
        if (notes.used_zone() && !must_be_one_instant) || read(Zone::NOWHERE).is_ok_and(|other| other == instant) {
            return Ok(instant);
        }
        notes.note_zone();
        if must_be_one_instant && date::is_at_clock_change(&instant, &read(Zone::UTC)?, ty, zone) {
            return Err(Error::invalid(format!(
                "the clocks of {zone} skip '{}' or show it twice; write it with its offset, or give a fixed \
                 --time-zone such as +01:00",
                excerpt(text)
            )));
        }
        Ok(instant)
    }

    fn plain<'t>(
        &self,
        number: &Number<'t>,
        ty: &Type,
        evidence: &dyn Fn() -> Evidence,
    ) -> Result<Option<Cow<'t, str>>> {
        // In an integer column, 1.000 is as likely a thousand as one.
        let trusts_point = !self.points_may_group && (ty.is_float() || matches!(ty, Type::Decimal { .. }));
        let separator =
            self.target.options.decimal_separator.map_or_else(|| number.separator(trusts_point, evidence), Ok)?;
        Ok(number.plain(separator))
    }

    fn check_exponent(&self, number: &Number<'_>, text: &str, ty: &Type) -> Result<()> {
        let is_doubtful = match ty {
            Type::Int64 | Type::UInt64 | Type::Decimal { scale: 0, .. } if number.may_be_a_long_float() => true,
            _ if self.target.is_keys() => number.omits_digits(),
            Type::Float32 | Type::Float64 => false,
            Type::Decimal { .. } => number.omits_digits() && number.is_long(),
            _ => number.omits_digits(),
        };
        if is_doubtful && !self.target.options.allow_exponent { Err(number::rounded(text)) } else { Ok(()) }
    }
}

pub(super) fn is_numeric(ty: &Type) -> bool {
    use Type::{Decimal, Float32, Float64, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64};
    matches!(ty, Int8 | Int16 | Int32 | Int64 | UInt8 | UInt16 | UInt32 | UInt64 | Float32 | Float64 | Decimal { .. })
}
