//! The test that compares one column with another.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use crate::predicate::function::to_float;
use crate::predicate::keys::{float_key, float_of_key};
use crate::value::time_math::{self, TimeScale};
use crate::{FieldId, Result, Type, Zone};

/// The rows that a comparison matches. Any operator, negated or not, can be written this way.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct AcceptedOrders {
    /// By the order of the left value to the right, as in [`Self::ORDERS`].
    pub(crate) orders: [bool; 3],
    pub(crate) one_null: bool,
    pub(crate) both_null: bool,
}

impl AcceptedOrders {
    pub(crate) const ORDERS: [Ordering; 3] = [Ordering::Less, Ordering::Equal, Ordering::Greater];
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ColumnComparison {
    pub(crate) sides: [ComparedColumn; 2],
    pub(crate) accepted: AcceptedOrders,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ComparedColumn {
    pub(crate) field: FieldId,
    pub(crate) ty: Type,
    pub(crate) coercion: Coercion,
}

/// Converts a column's keys to a scale that it shares with the other column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Coercion {
    None,
    Multiply(i128),
    /// From a date or timestamp to nanoseconds.
    Nanos(TimeScale),
    /// From a wall-clock time to the nanoseconds of its instant in this zone.
    Instant(TimeScale, Zone),
    /// A decimal takes the width of the float beside it.
    ToFloat {
        scale: u8,
        single: bool,
    },
    /// For a float beside an integer, which is doubled: twice the float's whole part, plus one if it has a fraction.
    /// The two then compare exactly.
    Halves,
}

impl ColumnComparison {
    pub(crate) fn fields(&self) -> [FieldId; 2] {
        self.sides.each_ref().map(|side| side.field)
    }
}

impl Coercion {
    pub(crate) fn apply(self, key: i128) -> Result<i128> {
        Ok(match self {
            Self::None => key,
            // Saturating keeps the order: only a DECIMAL can overflow, and the other column is then not multiplied.
            Self::Multiply(factor) => key.saturating_mul(factor),
            Self::Nanos(ticks) => ticks.to_nanos(key),
            Self::Instant(ticks, zone) => time_math::to_instant(ticks.to_nanos(key), zone)?,
            Self::ToFloat { scale, single } => float_key(to_float(key, scale, single)).into(),
            Self::Halves => halves(float_of_key(key)),
        })
    }
}

#[expect(clippy::cast_possible_truncation, reason = "the value is whole, and the cast saturates")]
fn halves(value: f64) -> i128 {
    let whole = value.floor();
    if value.is_nan() { i128::MAX } else { (whole as i128).saturating_mul(2).saturating_add((whole != value).into()) }
}
