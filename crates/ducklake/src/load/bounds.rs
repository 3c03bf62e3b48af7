//! The text of a file's smallest and greatest value, read so that it can err only outwards.

use std::cmp::Ordering;

use lakecull_core::{Type, Value, Zone};

use crate::columns::needs_zone;

/// Reads the bounds of one column.
#[derive(Debug)]
pub(crate) struct BoundReader {
    current: Type,
    /// The types that a file may hold the column in. A file's snapshot does not tell which: compaction back-dates
    /// files, and one transaction can both insert and alter.
    written: Vec<Type>,
}

impl BoundReader {
    pub(crate) fn new(current: Type, written: Vec<Type>) -> Self {
        Self { current, written }
    }

    /// `imported` says that the bounds come from the footer of a file that another program wrote.
    pub(crate) fn read(&self, min: Option<&str>, max: Option<&str>, imported: bool) -> (Option<Value>, Option<Value>) {
        let min = min.and_then(|text| self.outermost(text, Ordering::Less, imported));
        let max = max.and_then(|text| self.outermost(text, Ordering::Greater, imported));
        match (&min, &max) {
            (Some(low), Some(high)) if low.compare(high).is_none_or(Ordering::is_gt) => (None, None),
            _ => (min, max),
        }
    }

    /// Of all that the text may mean, the value furthest in this direction.
    fn outermost(&self, text: &str, outwards: Ordering, imported: bool) -> Option<Value> {
        let is_text = |ty: &Type| matches!(ty, Type::Varchar | Type::Json);
        match self.current {
            // Any type can become JSON, and its order is not that of its text.
            Type::Varchar | Type::Json if !self.written.iter().all(is_text) => return None,
            // DuckDB combines an imported file's row groups as text, which misorders BC dates and five-digit years.
            Type::Date | Type::Timestamp(_) | Type::TimestampTz(_) | Type::Blob if imported => return None,
            // A foreign bound that was cut inside a character is stored with escapes.
            Type::Varchar | Type::Json if imported && text.contains("\\x") => return None,
            Type::Varchar | Type::Json => return Some(Value::Bytes(text.as_bytes().into())),
            Type::Blob => return from_hex(text),
            Type::TimeTz | Type::Interval => return None,
            _ if needs_zone(text, &self.current) => return None,
            _ => {}
        }
        let is_instant = |ty: &Type| matches!(ty, Type::TimestampTz(_));
        let mut outermost: Option<Value> = None;
        let mut consider = |value: Value| {
            if outermost.as_ref().is_none_or(|so_far| value.compare(so_far) == Some(outwards)) {
                outermost = Some(value);
            }
        };
        for ty in self.written.iter().filter(|ty| is_instant(ty) == is_instant(&self.current)) {
            if matches!(ty, Type::Opaque(_)) {
                return None;
            }
            let Ok(value) = Value::parse(text, ty, Zone::UTC) else { continue };
            let value = if *ty == self.current { Ok(value) } else { value.evolve(ty, &self.current, Zone::UTC) };
            consider(value.ok().filter(Value::is_ordinary)?);
        }
        // A FLOAT file can sit in a DOUBLE column with no trace in the catalog, and its `0.1` is not the double 0.1.
        if self.current == Type::Float64
            && let Ok(narrow) = text.parse::<f32>()
            && narrow.is_finite()
            && (imported || significant_digits(text) <= MAX_FLOAT_DIGITS)
        {
            consider(Value::Float(narrow.into()));
        }
        outermost
    }
}

/// The most digits that the shortest text of a FLOAT has.
const MAX_FLOAT_DIGITS: usize = 9;

fn significant_digits(text: &str) -> usize {
    let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
    mantissa.trim_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count()
}

fn from_hex(text: &str) -> Option<Value> {
    let digit =
        |letter: u8| b"0123456789ABCDEF".iter().zip(0_u8..).find(|(known, _)| **known == letter).map(|(_, n)| n);
    let (pairs, []) = text.as_bytes().as_chunks() else { return None };
    pairs.iter().map(|[high, low]| Some(digit(*high)? << 4 | digit(*low)?)).collect::<Option<_>>().map(Value::Bytes)
}
