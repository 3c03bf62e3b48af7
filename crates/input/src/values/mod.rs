//! Reads values as people spell them.

mod date;
mod epoch;
mod number;

use std::sync::Arc;

use arrow::array::{ArrayRef, PrimitiveArray, PrimitiveBuilder, StringBuilder};
use arrow::datatypes::{ArrowPrimitiveType, Decimal128Type, Int32Type, Int64Type};
use lakecull_core::value::{excerpt, to_array};
use lakecull_core::{Error, Field, FieldId, Result, Type, Value, Zone};

use self::date::DateParser;
pub(crate) use self::number::{Number, looks_rounded, rounded};
use crate::conventions::{Answer, Convention, Conventions, Question};
use crate::json_value;
use crate::options::DateFormat;
use crate::target::Target;

/// What other programs write for a missing value.
const MISSING: [&str; 9] = ["null", "\\n", "na", "n/a", "#n/a", "none", "nil", "nan", "-"];

/// A fault in one row of a column.
#[derive(Debug)]
pub(crate) struct ValueError {
    /// None if the column is at fault as a whole.
    pub(crate) row: Option<usize>,
    pub(crate) error: Error,
}

impl ValueError {
    pub(crate) fn at(row: usize) -> impl Fn(Error) -> Self {
        move |error| Self { row: Some(row), error }
    }
}

impl<E: Into<Error>> From<E> for ValueError {
    fn from(error: E) -> Self {
        Self { row: None, error: error.into() }
    }
}

/// What a file's format says about the point in `1.234`, in a column that can hold fractions.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum BarePoint {
    /// Commas divide the fields, so the point marks decimals.
    Decimal,
    /// It marks decimals unless another value of the column shows otherwise.
    LikelyDecimal,
    /// Semicolons are used where the comma marks decimals, so the point may well group thousands.
    Unclear,
}

pub(crate) struct ValueParser<'a> {
    pub(crate) target: &'a Target,
    pub(crate) conventions: &'a Conventions,
    dates: Option<DateFormat<'a>>,
    point: BarePoint,
}

impl<'a> ValueParser<'a> {
    pub(crate) fn new(target: &'a Target, conventions: &'a Conventions, point: BarePoint) -> Self {
        let dates = target.options.date_format.as_deref().and_then(|format| DateFormat::parse(format).ok());
        Self { target, conventions, dates, point }
    }

    /// The same parser, for dates that a program has spelt and the user's format does not describe.
    pub(crate) fn for_iso_dates(&self) -> Self {
        Self { dates: None, ..*self }
    }

    /// Whether the options say how a number spells a date.
    pub(crate) fn reads_numbers_as_dates(&self) -> bool {
        self.target.options.epoch.is_some() || matches!(self.dates, Some(DateFormat::Pattern(_)))
    }

    /// Whether the text could be a value of this type, under some convention.
    pub(crate) fn could_be(text: &str, ty: &Type, target: &Target) -> bool {
        let field = Field::new(FieldId(0), "", ty.clone());
        ValueParser::new(target, &Conventions::default(), BarePoint::LikelyDecimal).value(text, &field).is_ok()
    }

    /// A run of one column's values. The caller has turned the markers of NULL into none.
    pub(crate) fn column<'t>(
        &self,
        texts: impl Iterator<Item = Option<&'t str>> + Clone,
        field: &Field,
    ) -> Result<ArrayRef, ValueError> {
        if field.ty == Type::Varchar {
            // Spare capacity would be memory that the writer does not count.
            let mut strings =
                StringBuilder::with_capacity(texts.size_hint().0, texts.clone().flatten().map(str::len).sum());
            strings.extend(texts);
            return Ok(Arc::new(strings.finish()));
        }
        if let Some(numbers) = self.simple_numbers(texts.clone(), field) {
            return Ok(numbers);
        }
        let mut values = Vec::with_capacity(texts.size_hint().0);
        for (row, text) in texts.enumerate() {
            values.push(text.map_or(Ok(Value::Null), |text| self.value(text, field)).map_err(ValueError::at(row))?);
        }
        Ok(to_array(&values, &field.ty)?)
    }

    /// Most columns of numbers are written by programs, and need none of the care that [`value`](Self::value) takes.
    fn simple_numbers<'t>(
        &self,
        texts: impl Iterator<Item = Option<&'t str>> + Clone,
        field: &Field,
    ) -> Option<ArrayRef> {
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
        Some(match field.ty {
            Type::Int32 => Arc::new(all::<Int32Type>(texts, |text| text.parse().ok())?),
            Type::Int64 => Arc::new(all::<Int64Type>(texts, |text| text.parse().ok())?),
            Type::Decimal { precision, scale } => {
                let decimals =
                    all::<Decimal128Type>(texts.clone(), |text| number::simple_decimal(text, precision, scale))?;
                let with_point = texts.flatten().find(|text| text.contains('.'));
                if with_point.is_some_and(|text| !self.has_decimal_point(text, field)) {
                    return None;
                }
                Arc::new(decimals.with_data_type(field.ty.to_arrow().ok()?))
            }
            _ => return None,
        })
    }

    /// Whether the column is known to have decimal points, once this value of it has had its say.
    fn has_decimal_point(&self, text: &str, field: &Field) -> bool {
        match self.target.options.decimal_separator {
            Some(separator) => separator == '.',
            None => {
                self.value(text, field).is_ok()
                    && self.conventions.is_shown(Question::DecimalSeparator(field.id), Convention::DecimalPoint)
            }
        }
    }

    pub(crate) fn value(&self, text: &str, field: &Field) -> Result<Value> {
        let (ty, zone) = (&field.ty, self.target.clock.zone);
        if let Some(unit) = self.target.options.epoch
            && is_dated(ty)
            && text.trim().parse::<f64>().is_ok_and(f64::is_finite)
            && !self.date_parser(field).follows_pattern(text)
        {
            // Programs print floats with an exponent too, but with all their digits, and not with a spreadsheet's `E+`.
            let is_rounded = text.contains("E+") && Number::split(text).is_some_and(|number| number.omits_digits());
            if is_rounded && !self.target.options.allow_exponent {
                return Err(rounded(text));
            }
            return epoch::parse(text.trim(), unit, ty);
        }
        let value = match ty {
            Type::TimestampTz(_) => self.instant(text, field),
            Type::Date | Type::Timestamp(_) => self.date_parser(field).parse(text, zone),
            Type::Time(_) => Value::parse(&date::on_24_hour_clock(text), ty, zone),
            Type::Json => json_value::validate(text).and_then(|()| Value::parse(text, ty, zone)),
            _ if ty.is_nested() && self.target.replaces_rows() && !self.target.options.allow_missing_columns => {
                Value::parse(text, ty, zone)
                    .and_then(|value| check_no_field_is_omitted(text, &value, ty).map(|()| value))
            }
            _ => match is_numeric(ty).then(|| Number::split(text)).flatten() {
                Some(number) => self.number(&number, text, field),
                None => Value::parse(text, ty, zone),
            },
        };
        if value.is_err() && MISSING.iter().any(|word| word.eq_ignore_ascii_case(text)) {
            return Err(Error::invalid(format!(
                "'{text}' is not a valid {ty}; if it stands for NULL, use `ReadOptions::null({text:?})`"
            )));
        }
        value
    }

    /// A number or boolean in a program's own syntax, where the point can mean only one thing.
    pub(crate) fn literal(&self, text: &str, field: &Field) -> Result<Value> {
        let ty = &field.ty;
        if is_dated(ty) {
            return self.value(text, field);
        }
        if let Some(number) = Number::split(text).filter(|_| is_numeric(ty)) {
            self.check_exponent(&number, text, ty)?;
        }
        Value::parse(text, ty, self.target.clock.zone)
    }

    fn number(&self, number: &Number<'_>, text: &str, field: &Field) -> Result<Value> {
        let (ty, zone) = (&field.ty, self.target.clock.zone);
        self.check_exponent(number, text, ty)?;
        let Some(separator) = self.separator(number, text, field)? else { return Value::parse("0", ty, zone) };
        match number.plain(separator) {
            Some(plain) => Value::parse(&plain, ty, zone),
            None => Err(Error::invalid(format!(
                "'{}' is not a valid {ty}: only the decimal separator, '{separator}', may stand between digits, other \
                 than in groups of three",
                excerpt(text)
            ))),
        }
    }

    /// The decimal separator; none if later rows must tell.
    fn separator(&self, number: &Number<'_>, text: &str, field: &Field) -> Result<Option<char>> {
        if let Some(separator) = self.target.options.decimal_separator {
            return Ok(Some(separator));
        }
        let Some(mark) = number.last_mark() else { return Ok(Some('.')) };
        // In an integer column, 1.000 is as likely a thousand as one.
        let has_fractions = field.ty.is_float() || matches!(field.ty, Type::Decimal { scale: 1.., .. });
        let point = if mark == '.' && has_fractions { self.point } else { BarePoint::Unclear };
        let question = Question::DecimalSeparator(field.id);
        if let Some(separator) = number.proven_separator().or((point == BarePoint::Decimal).then_some('.')) {
            let shown = if separator == '.' { Convention::DecimalPoint } else { Convention::DecimalComma };
            self.conventions.show(question, shown, text)?;
            return Ok(Some(separator));
        }
        let likely = (point == BarePoint::LikelyDecimal).then_some(Convention::DecimalPoint);
        match self.conventions.ask(question, likely, text) {
            Answer::Known(Convention::DecimalComma) => Ok(Some(',')),
            Answer::Known(_) => Ok(Some('.')),
            Answer::NotYet => Ok(None),
            Answer::Unknown => Err(Error::invalid(format!(
                "'{}' may have three decimals or be in the thousands; use `ReadOptions::decimal_separator('.')` or \
                 `ReadOptions::decimal_separator(',')`",
                excerpt(text)
            ))),
        }
    }

    fn date_parser<'f>(&'f self, field: &'f Field) -> DateParser<'f> {
        DateParser { field, format: self.dates.as_ref(), conventions: self.conventions }
    }

    fn instant(&self, text: &str, field: &Field) -> Result<Value> {
        let (zone, notes) = (self.target.clock.zone, &self.target.notes);
        let read = |zone| self.date_parser(field).parse(text, zone);
        let (instant, must_be_one_instant) = (read(zone)?, self.target.is_keys() && zone != Zone::UTC);
        if (notes.used_zone() && !must_be_one_instant) || read(Zone::NOWHERE).is_ok_and(|other| other == instant) {
            return Ok(instant);
        }
        notes.note_zone();
        if must_be_one_instant && date::is_at_clock_change(&instant, &read(Zone::UTC)?, &field.ty, zone) {
            return Err(Error::invalid(format!(
                "the clocks of {zone} skip '{}' or show it twice; write it with its offset, or use a fixed zone, as \
                 in `Change::time_zone(\"+01:00\")`",
                excerpt(text)
            )));
        }
        Ok(instant)
    }

    fn check_exponent(&self, number: &Number<'_>, text: &str, ty: &Type) -> Result<()> {
        let is_doubtful = match ty {
            Type::Int64 | Type::UInt64 | Type::Decimal { scale: 0, .. } if number.may_be_a_long_float() => true,
            _ if self.target.is_keys() => number.omits_digits(),
            Type::Float32 | Type::Float64 => false,
            Type::Decimal { .. } => number.omits_digits() && number.is_long(),
            _ => number.omits_digits(),
        };
        if is_doubtful && !self.target.options.allow_exponent { Err(rounded(text)) } else { Ok(()) }
    }
}

/// Refuses the text of a nested value if a struct in it omits a field, which the parser has made NULL.
fn check_no_field_is_omitted(text: &str, value: &Value, ty: &Type) -> Result<()> {
    fn holds_null(value: &Value) -> bool {
        value.is_null() || matches!(value, Value::Nested(items) if items.iter().any(holds_null))
    }
    // The value's own text has the same names and strings, and spells out every field, so each omission adds a NULL.
    let nulls = |text: &str| text.as_bytes().windows(4).filter(|word| word.eq_ignore_ascii_case(b"null")).count();
    if holds_null(value) && nulls(&value.to_text(ty)?) > nulls(text) {
        return Err(Error::invalid(format!(
            "'{}' lacks a field of {ty}, so the rows that are replaced would lose values; add what is missing, or \
             use `ReadOptions::allow_missing_columns` to store NULL",
            excerpt(text)
        )));
    }
    Ok(())
}

pub(crate) fn is_dated(ty: &Type) -> bool {
    matches!(ty, Type::Date | Type::Timestamp(_) | Type::TimestampTz(_))
}

pub(crate) fn is_numeric(ty: &Type) -> bool {
    use Type::{Decimal, Float32, Float64, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64};
    matches!(ty, Int8 | Int16 | Int32 | Int64 | UInt8 | UInt16 | UInt32 | UInt64 | Float32 | Float64 | Decimal { .. })
}
