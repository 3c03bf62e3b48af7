//! Finds the common scale on which two columns compare exactly.

use super::literal::LiteralReader;
use super::operand::described;
use crate::predicate::bound::{AcceptedOrders, Coercion, ColumnComparison, ComparedColumn};
use crate::predicate::error::unsupported;
use crate::value::numeric::scale_of;
use crate::value::time_math::{self, TimeScale};
use crate::{Error, Field, Result, Type, Zone};

pub(super) fn column_comparison(
    left: &Field,
    right: &Field,
    accepted: AcceptedOrders,
    literals: &LiteralReader,
) -> Result<ColumnComparison> {
    let side = |own: &Field, other: &Field| {
        if own.ty.is_nested() {
            return Err(unsupported(&format!("comparing values of type {}", own.ty)));
        }
        let Some(coercion) = coercion(&own.ty, &other.ty, literals) else {
            return Err(Error::invalid(format!(
                "{} is {} and cannot be compared with {}, which is {}",
                described(own),
                own.ty,
                described(other),
                other.ty
            )));
        };
        Ok(ComparedColumn { field: own.id, ty: own.ty.clone(), coercion })
    };
    Ok(ColumnComparison { sides: [side(left, right)?, side(right, left)?], accepted })
}

/// How a column of type `own` is converted to meet one of type `other`. None if they cannot be compared.
fn coercion(own: &Type, other: &Type, literals: &LiteralReader) -> Option<Coercion> {
    use Type::{Blob, Decimal, Fixed, Json, Time, TimestampTz, Varchar};
    Some(match (own, other) {
        _ if own == other || (own.is_float() && other.is_float()) => Coercion::None,
        (Varchar | Json, Varchar | Json) | (Blob | Fixed(_), Blob | Fixed(_)) => Coercion::None,
        (Time(unit), Time(_)) => Coercion::Multiply(time_math::nanos_in(*unit)),
        (_, Decimal { .. }) if own.is_float() => Coercion::None,
        (&Decimal { scale, .. }, _) if other.is_float() => Coercion::ToFloat { scale, single: *other == Type::Float32 },
        _ if own.is_float() => scale_of(other).map(|_| Coercion::Halves)?,
        _ if other.is_float() => scale_of(own).map(|_| Coercion::Multiply(2))?,
        _ => match (TimeScale::of(own), TimeScale::of(other)) {
            (Some(ticks), Some(_)) if matches!(other, TimestampTz(_)) && !matches!(own, TimestampTz(_)) => {
                match literals.zone() {
                    zone if zone == Zone::UTC => Coercion::Nanos(ticks),
                    zone => Coercion::Instant(ticks, zone),
                }
            }
            (Some(ticks), Some(_)) => Coercion::Nanos(ticks),
            _ => match scale_of(other)?.saturating_sub(scale_of(own)?) {
                0 => Coercion::None,
                places => Coercion::Multiply(10_i128.checked_pow(places.into())?),
            },
        },
    })
}
