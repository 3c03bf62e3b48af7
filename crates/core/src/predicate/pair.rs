//! The comparison of one column with another.

use std::cmp::Ordering;

use arrow::buffer::{BooleanBuffer, NullBuffer};
use serde::{Deserialize, Serialize};

use super::calendar::{self, Ticks};
use super::columns::Columns;
use super::constant::scale_of;
use super::fold::Folder;
use super::kernel::{CellValues, Cells, Integers, pack_pairs, uniform, with_nulls};
use super::key::{Extent, Key, NAN_KEY, float_key, float_of_key};
use super::number::Number;
use super::parse::unsupported;
use super::verdict::Possible;
use crate::{ColumnFacts, Error, Facts, Field, FieldId, Result, Type, Zone};

/// The rows for which the test holds.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Accepted {
    /// By the order of the left value to the right, as in [`Self::ORDERS`].
    pub(super) orders: [bool; 3],
    pub(super) one_null: bool,
    pub(super) both_null: bool,
}

impl Accepted {
    pub(super) const ORDERS: [Ordering; 3] = [Ordering::Less, Ordering::Equal, Ordering::Greater];

    fn compare<T: Copy + Ord>(self, left: &[T], right: &[T]) -> BooleanBuffer {
        let [less, equal, greater] = self.orders;
        pack_pairs(left, right, |left, right| {
            (less & (left < right)) | (equal & (left == right)) | (greater & (left > right))
        })
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Pair {
    sides: [Side; 2],
    accepted: Accepted,
}

#[derive(Debug, Serialize, Deserialize)]
struct Side {
    field: FieldId,
    ty: Type,
    conversion: Conversion,
}

/// Takes a column's keys to a scale that it shares with the other column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Conversion {
    None,
    Multiply(i128),
    Nanos(Ticks),
    Instant(Ticks, Zone),
    /// A decimal takes the width of the float beside it.
    ToFloat {
        scale: u8,
        single: bool,
    },
    /// Twice a float's whole part, plus one if it has a fraction: it then compares exactly with doubled integers.
    Halves,
}

impl Pair {
    pub(super) fn new(left: &Field, right: &Field, accepted: Accepted, folder: &Folder) -> Result<Self> {
        let side = |own: &Field, other: &Field| {
            if own.ty.is_nested() {
                return Err(unsupported(&format!("comparing values of type {}", own.ty)));
            }
            let conversion = Conversion::between(&own.ty, &other.ty, folder).ok_or_else(|| {
                Error::invalid(format!(
                    "column \"{}\" is {} and cannot be compared with \"{}\", which is {}",
                    own.name, own.ty, other.name, other.ty
                ))
            })?;
            Ok(Side { field: own.id, ty: own.ty.clone(), conversion })
        };
        Ok(Self { sides: [side(left, right)?, side(right, left)?], accepted })
    }

    pub(super) fn fields(&self) -> [FieldId; 2] {
        self.sides.each_ref().map(|side| side.field)
    }

    pub(super) fn possible(&self, facts: &Facts) -> Possible {
        let [left, right] = self.sides.each_ref().map(|side| facts.column(side.field));
        let extents = [self.sides[0].extent(left), self.sides[1].extent(right)];
        let mut possible = Possible::default();
        possible.allow(left.may_have_null && right.may_have_null, self.accepted.both_null);
        possible.allow(left.may_have_null && extents[1].is_some(), self.accepted.one_null);
        possible.allow(right.may_have_null && extents[0].is_some(), self.accepted.one_null);
        if let [Some(left), Some(right)] = &extents {
            let reach = |from: &Extent<'_>, to: &Extent<'_>| {
                from.low.as_ref().zip(to.high.as_ref()).map_or(Ordering::Less, |(low, high)| low.cmp(high))
            };
            let (up, down) = (reach(left, right), reach(right, left));
            let may_occur = [up.is_lt(), up.is_le() && down.is_le(), down.is_lt()];
            may_occur
                .into_iter()
                .zip(self.accepted.orders)
                .for_each(|(may_occur, holds)| possible.allow(may_occur, holds));
        }
        possible
    }

    pub(super) fn evaluate(&self, columns: &Columns) -> Result<BooleanBuffer> {
        let cells = |side: &Side| Cells::of(columns.get(side.field)?, &side.ty);
        let (left, right) = (cells(&self.sides[0])?, cells(&self.sides[1])?);
        let valid = NullBuffer::union(left.nulls.as_ref(), right.nulls.as_ref());
        let matches = with_nulls(self.compare(&left, &right, columns.rows())?, valid.as_ref(), self.accepted.one_null);
        let either_valid =
            left.nulls.zip(right.nulls).map(|(left, right)| NullBuffer::new(left.inner() | right.inner()));
        Ok(with_nulls(matches, either_valid.as_ref(), self.accepted.both_null))
    }

    fn compare(&self, left: &Cells, right: &Cells, rows: usize) -> Result<BooleanBuffer> {
        use CellValues::{Integers as Numbers, Strings};
        let as_stored = self.sides.iter().all(|side| side.conversion == Conversion::None);
        Ok(match (&left.values, &right.values) {
            _ if self.accepted.orders == [self.accepted.orders[0]; 3] => uniform(rows, self.accepted.orders[0]),
            (Numbers(Integers::I32(left)), Numbers(Integers::I32(right))) if as_stored => {
                self.accepted.compare(left, right)
            }
            (Numbers(Integers::I64(left)), Numbers(Integers::I64(right))) if as_stored => {
                self.accepted.compare(left, right)
            }
            (Strings(left), Strings(right)) => {
                let [less, equal, greater] = self.accepted.orders;
                BooleanBuffer::collect_bool(rows, |row| match left.get(row).cmp(right.get(row)) {
                    Ordering::Less => less,
                    Ordering::Equal => equal,
                    Ordering::Greater => greater,
                })
            }
            _ => self.accepted.compare(&self.sides[0].converted(left, rows)?, &self.sides[1].converted(right, rows)?),
        })
    }
}

impl Side {
    /// Bounds on the converted keys, NaN included. None if every row is NULL.
    fn extent<'a>(&self, facts: &'a ColumnFacts) -> Option<Extent<'a>> {
        let Extent { low, high } = Extent::of(facts, &self.ty);
        let may_have_nan = facts.may_have_nan && self.ty.is_float();
        let high = if may_have_nan { Some(Key::Integer(NAN_KEY.into())) } else { high };
        let convert = |bound: Option<Key<'a>>| match (bound?, self.conversion) {
            // A change of the clocks puts wall-clock times out of order.
            (_, Conversion::Instant(..)) => None,
            (Key::Integer(key), conversion) => conversion.apply(key).ok().map(Key::Integer),
            (key, _) => Some(key),
        };
        (facts.may_have_value || may_have_nan).then(|| Extent { low: convert(low), high: convert(high) })
    }

    fn converted(&self, cells: &Cells, rows: usize) -> Result<Vec<i128>> {
        (0..rows).map(|row| cells.get(row).as_integer().map_or(Ok(0), |key| self.conversion.apply(key))).collect()
    }
}

impl Conversion {
    fn between(own: &Type, other: &Type, folder: &Folder) -> Option<Self> {
        use Type::{Blob, Decimal, Fixed, Json, Time, TimestampTz, Varchar};
        Some(match (own, other) {
            _ if own == other || (own.is_float() && other.is_float()) => Self::None,
            (Varchar | Json, Varchar | Json) | (Blob | Fixed(_), Blob | Fixed(_)) => Self::None,
            (Time(unit), Time(_)) => Self::Multiply(calendar::nanos_in(*unit)),
            (_, Decimal { .. }) if own.is_float() => Self::None,
            (&Decimal { scale, .. }, _) if other.is_float() => Self::ToFloat { scale, single: *other == Type::Float32 },
            _ if own.is_float() => scale_of(other).map(|_| Self::Halves)?,
            _ if other.is_float() => scale_of(own).map(|_| Self::Multiply(2))?,
            _ => match (Ticks::of(own), Ticks::of(other)) {
                (Some(ticks), Some(_)) if matches!(other, TimestampTz(_)) && !matches!(own, TimestampTz(_)) => {
                    match folder.zone() {
                        zone if zone == Zone::UTC => Self::Nanos(ticks),
                        zone => Self::Instant(ticks, zone),
                    }
                }
                (Some(ticks), Some(_)) => Self::Nanos(ticks),
                _ => match scale_of(other)?.saturating_sub(scale_of(own)?) {
                    0 => Self::None,
                    places => Self::Multiply(10_i128.checked_pow(places.into())?),
                },
            },
        })
    }

    fn apply(self, key: i128) -> Result<i128> {
        Ok(match self {
            Self::None => key,
            // Only one side grows, so a product that is too large is still on the right side of the other.
            Self::Multiply(factor) => key.saturating_mul(factor),
            Self::Nanos(ticks) => ticks.to_nanos(key),
            Self::Instant(ticks, zone) => calendar::to_instant(ticks.to_nanos(key), zone)?,
            Self::ToFloat { scale, single } => float_key(Number::decimal(key, scale).to_float(single)).into(),
            Self::Halves => halves(float_of_key(key)),
        })
    }
}

#[expect(clippy::cast_possible_truncation, reason = "the value is whole, and the cast saturates")]
fn halves(value: f64) -> i128 {
    let whole = value.floor();
    if value.is_nan() { i128::MAX } else { (whole as i128).saturating_mul(2).saturating_add((whole != value).into()) }
}
