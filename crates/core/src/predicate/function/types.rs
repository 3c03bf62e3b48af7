//! Which type values of different types meet in, by DuckDB's rules.

use arrow::datatypes::TimeUnit;

use super::call::{Argument, Spelling};
use crate::value::numeric::{integer_range, scale_of};
use crate::value::time_math::TimeScale;
use crate::{Error, Field, FieldId, Result, Type, Value};

/// Stands in for DuckDB's 128-bit integer.
pub(crate) const HUGEINT: Type = Type::Decimal { precision: 38, scale: 0 };
pub(super) const TIMESTAMP: Type = Type::Timestamp(TimeUnit::Microsecond);
pub(super) const TIMESTAMPTZ: Type = Type::TimestampTz(TimeUnit::Microsecond);

pub(crate) fn is_text(ty: &Type) -> bool {
    matches!(ty, Type::Varchar | Type::Json)
}

pub(super) fn is_blob(ty: &Type) -> bool {
    matches!(ty, Type::Blob | Type::Fixed(_))
}

pub(super) fn is_integer(ty: &Type) -> bool {
    !matches!(ty, Type::Decimal { .. }) && scale_of(ty).is_some()
}

pub(super) fn is_number(ty: &Type) -> bool {
    ty.is_float() || scale_of(ty).is_some()
}

/// A date or a timestamp.
pub(super) fn is_point_in_time(ty: &Type) -> bool {
    TimeScale::of(ty).is_some()
}

pub(super) fn list_of(element: Type) -> Type {
    Type::List(Box::new(Field::new(FieldId(0), "element", element)))
}

/// Whether every number of the type `inner` is in the range of `outer`, scales aside.
pub(super) fn holds(outer: &Type, inner: &Type) -> bool {
    let ranges = integer_range(outer).zip(integer_range(inner));
    ranges.is_some_and(|(outer, inner)| outer.contains(inner.start()) && outer.contains(inner.end()))
}

/// The precision and the scale of the DECIMAL that holds an integer or decimal type.
pub(super) fn digits_of(ty: &Type) -> Option<(u8, u8)> {
    let digits = integer_range(ty)?.end().checked_ilog10()? + 1;
    Some((digits.try_into().ok()?, scale_of(ty)?))
}

/// Whether an argument becomes this type without a cast being written.
pub(super) fn converts(given: &Argument, wanted: &Type) -> bool {
    match (&given.ty, wanted) {
        _ if given.is_untyped() || given.ty == *wanted => true,
        (from, Type::Float32 | Type::Float64) => is_number(from),
        (from, Type::Decimal { .. }) => scale_of(from).is_some(),
        (from, to) if is_integer(to) => is_integer(from) || *from == HUGEINT,
        (Type::Time(_), Type::Time(_)) | (Type::List(_), Type::List(_)) => true,
        (from, to) => [is_text, is_blob, is_point_in_time].iter().any(|kind| kind(from) && kind(to)),
    }
}

/// The type of a value that may be any of these, as in CASE.
pub(crate) fn common_type<'a>(arguments: impl IntoIterator<Item = &'a Argument>) -> Result<Type> {
    let mut so_far = Argument { ty: Type::Int32, constant: None, spelling: Spelling::Null };
    for next in arguments {
        so_far = match (so_far.spelling, next.spelling) {
            (_, Spelling::Null) => so_far,
            (Spelling::Null, _) => next.clone(),
            (Spelling::Text, Spelling::Text) => so_far,
            _ => Argument::of_type(meet(&so_far, next).ok_or_else(|| {
                Error::invalid(format!("{} and {} have no common type; cast one of them", so_far.ty, next.ty))
            })?),
        };
    }
    Ok(so_far.ty)
}

pub(super) fn meet(left: &Argument, right: &Argument) -> Option<Type> {
    let adopts = |literal: &Argument, other: &Argument| match (literal.spelling, &literal.constant) {
        (Spelling::Integer, Some(Value::Integer(number))) if other.spelling == Spelling::Typed => {
            is_integer(&other.ty) && integer_range(&other.ty).is_some_and(|range| range.contains(number))
        }
        _ => literal.is_untyped(),
    };
    match (adopts(left, right), adopts(right, left)) {
        (true, _) => Some(right.ty.clone()),
        (_, true) => Some(left.ty.clone()),
        _ => wider(&left.ty, &right.ty),
    }
}

fn wider(left: &Type, right: &Type) -> Option<Type> {
    let either = |ty: &Type| left == ty || right == ty;
    let both = |kind: fn(&Type) -> bool| kind(left) && kind(right);
    Some(match (left, right) {
        _ if left == right => left.clone(),
        (Type::List(left), Type::List(right)) => list_of(wider(&left.ty, &right.ty)?),
        (Type::Time(left), Type::Time(right)) => Type::Time(*left.max(right)),
        _ if both(is_text) => Type::Varchar,
        _ if both(is_blob) => Type::Blob,
        _ if both(is_point_in_time) => {
            let unit =
                |ty: &Type| if let Type::Timestamp(unit) | Type::TimestampTz(unit) = ty { Some(*unit) } else { None };
            let unit = unit(left).max(unit(right))?;
            let is_instant = [left, right].iter().any(|ty| matches!(ty, Type::TimestampTz(_)));
            if is_instant { Type::TimestampTz(unit) } else { Type::Timestamp(unit) }
        }
        _ if !both(is_number) => return None,
        _ if either(&Type::Float64) => Type::Float64,
        _ if either(&Type::Float32) => Type::Float32,
        _ if both(is_integer) => {
            let candidates = [left, right, &Type::Int16, &Type::Int32, &Type::Int64, &HUGEINT];
            candidates.into_iter().find(|ty| holds(ty, left) && holds(ty, right))?.clone()
        }
        _ => {
            let ((left_digits, left_scale), (right_digits, right_scale)) = digits_of(left).zip(digits_of(right))?;
            let scale = left_scale.max(right_scale);
            let whole = (left_digits - left_scale).max(right_digits - right_scale);
            Type::Decimal { precision: (whole + scale).min(38), scale }
        }
    })
}
