//! Decimal numbers, kept exactly as they were written.

use std::fmt;

use crate::value::numeric::to_f32;

/// `digits` times ten to the power `exponent`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Number {
    pub(crate) digits: i128,
    pub(crate) exponent: i32,
}

impl Number {
    pub(crate) fn integer(digits: i128) -> Self {
        Self { digits, exponent: 0 }
    }

    pub(crate) fn decimal(digits: i128, scale: u8) -> Self {
        Self { digits, exponent: -i32::from(scale) }
    }

    /// Reads digits with an optional sign, point and exponent. None if it is malformed or the digits do not fit.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let exponent = i32::from(exponent.parse::<i16>().ok()?);
        let read = |fraction: &str| {
            let digits = if fraction.is_empty() { whole.parse() } else { format!("{whole}{fraction}").parse() };
            let scale = i16::try_from(fraction.len()).ok()?;
            Some(Self { digits: digits.ok()?, exponent: exponent - i32::from(scale) })
        };
        if !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        // Trailing zeros are part of a decimal's type, so they are dropped only if the digits would not fit.
        read(fraction).or_else(|| read(fraction.trim_end_matches('0')))
    }

    /// A whole float's exact value, and for any other the shortest digits that identify it. None unless finite.
    pub(crate) fn from_float(value: f64, single: bool) -> Option<Self> {
        Self::parse(&if value.fract() == 0.0 && value.abs() < 1e38 {
            format!("{value:.0}")
        } else if single {
            format!("{:e}", to_f32(value))
        } else {
            format!("{value:e}")
        })
    }

    /// The nearest FLOAT or DOUBLE.
    pub(crate) fn to_float(self, single: bool) -> f64 {
        let text = format!("{}e{}", self.digits, self.exponent);
        let nearest = if single { text.parse::<f32>().map(f64::from) } else { text.parse() };
        nearest.unwrap_or(f64::NAN)
    }

    pub(crate) fn negated(self) -> Self {
        Self { digits: self.digits.saturating_neg(), ..self }
    }

    /// The number in units of that many decimal places, rounded down, and whether nothing was lost.
    pub(crate) fn floor_at(self, scale: u8) -> (i128, bool) {
        let shift = self.exponent.saturating_add(scale.into());
        let power = 10_i128.checked_pow(shift.unsigned_abs());
        match power {
            _ if self.digits == 0 => (0, true),
            Some(power) if shift < 0 => (self.digits.div_euclid(power), self.digits % power == 0),
            None if shift < 0 => (if self.digits < 0 { -1 } else { 0 }, false),
            _ => match power.and_then(|power| self.digits.checked_mul(power)) {
                Some(scaled) => (scaled, true),
                // This stand-in lies beyond every DECIMAL, and leaves room for a caller to take the next key.
                None => (self.digits.signum() * (i128::MAX - 2), false),
            },
        }
    }

    /// The number in units of that many decimal places, if it is a whole count of them.
    pub(crate) fn exactly_at(self, scale: u8) -> Option<i128> {
        let (scaled, exact) = self.floor_at(scale);
        exact.then_some(scaled)
    }

    /// The decimal places, if a DECIMAL can have so many.
    pub(crate) fn scale(self) -> Option<u8> {
        u8::try_from(-self.exponent.min(0)).ok().filter(|scale| *scale <= 38)
    }

    pub(crate) fn checked_mul(self, other: Self) -> Option<Self> {
        let exponent = self.exponent.checked_add(other.exponent)?;
        let product = Self { digits: self.digits.checked_mul(other.digits)?, exponent };
        product.scale().is_some().then_some(product)
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.scale().map(usize::from) {
            _ if self.exponent == 0 => self.digits.fmt(f),
            Some(scale @ 1..) => {
                let digits = format!("{:0width$}", self.digits.unsigned_abs(), width = scale + 1);
                let (whole, fraction) = digits.split_at(digits.len() - scale);
                write!(f, "{}{whole}.{fraction}", if self.digits < 0 { "-" } else { "" })
            }
            _ => write!(f, "{}e{}", self.digits, self.exponent),
        }
    }
}
