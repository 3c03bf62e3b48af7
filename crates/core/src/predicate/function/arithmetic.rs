//! `+`, `-`, `*`, `/`, `//` and `%` on numbers. Times are handed to `time_arithmetic`.

use arrow::array::{ArrayRef, Datum, Scalar};
use arrow::compute::kernels::numeric;
use arrow::datatypes::DataType;

use super::batch::{Batch, Vector};
use super::call::{Argument, Call, Signature};
use super::time_arithmetic;
use super::types::{HUGEINT, digits_of, is_integer, is_number, meet};
use crate::predicate::error::unsupported;
use crate::predicate::syntax::Number;
use crate::value::numeric::{integer_range, scale_of, to_f32};
use crate::{Error, Result, Type, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    IntegerDivide,
    Remainder,
}

pub(super) fn binary(call: &Call<'_>, operator: Operator) -> Result<Signature> {
    let (left, right) = (call.argument(0)?, call.argument(1)?);
    if [left, right].iter().any(|side| !side.is_untyped() && !is_number(&side.ty)) {
        return time_arithmetic::binary(call, operator);
    }
    let common = meet(left, right).filter(is_number).ok_or_else(|| call.mismatch())?;
    let both_constant = left.constant.is_some() && right.constant.is_some();
    let is_whole =
        |side: &Argument| side.is_untyped() || is_integer(&side.ty) || (side.ty == HUGEINT && side.constant.is_some());
    let signature = match operator {
        _ if common.is_float() => floats(operator, common, both_constant),
        Operator::Divide => floats(operator, Type::Float64, both_constant),
        _ if is_whole(left) && is_whole(right) => {
            let ty = integer_type(left, operator, right, common);
            exact(operator, [ty.clone(), ty.clone()], ty, both_constant)
        }
        // A HUGEINT divides without a fraction and a DECIMAL(38,0) with one, and the two are one type here.
        Operator::IntegerDivide if common == HUGEINT => return Err(unsupported("// on a number of 38 digits")),
        Operator::IntegerDivide => floats(operator, Type::Float64, both_constant),
        _ => {
            let [left, right] = [left, right].map(|side| if side.is_untyped() { &common } else { &side.ty });
            decimals(left, operator, right, both_constant).ok_or_else(|| {
                Error::invalid("the product would have over 38 decimal places; cast a factor to DOUBLE")
            })?
        }
    };
    // A number over a column jumps where the column crosses zero.
    let is_division = matches!(operator, Operator::Divide | Operator::IntegerDivide);
    Ok(signature.monotonic_if(operator != Operator::Remainder && (!is_division || right.constant.is_some())))
}

fn integer_type(left: &Argument, operator: Operator, right: &Argument, common: Type) -> Type {
    let ty = if common == left.ty || common == right.ty || common == HUGEINT { common } else { Type::Int64 };
    // Constants are exact, so that `30 * 24 * 3600 * 1000` needs no cast.
    let (Some(Value::Integer(left)), Some(Value::Integer(right))) = (&left.constant, &right.constant) else {
        return ty;
    };
    let result = apply_exactly(*left, operator, *right).unwrap_or_default();
    let fits = |ty: &Type| {
        integer_range(ty).is_some_and(|range| [left, right, &result].iter().all(|number| range.contains(number)))
    };
    [ty, Type::Int64].into_iter().find(fits).unwrap_or(HUGEINT)
}

fn decimals(left: &Type, operator: Operator, right: &Type, both_constant: bool) -> Option<Signature> {
    let ((left_digits, left_scale), (right_digits, right_scale)) = digits_of(left).zip(digits_of(right))?;
    let whole = (left_digits - left_scale).max(right_digits - right_scale);
    let common_scale = left_scale.max(right_scale);
    let (digits, scale) = match operator {
        Operator::Multiply => (left_digits + right_digits, left_scale + right_scale),
        Operator::Remainder => (whole + common_scale, common_scale),
        _ => (whole + common_scale + 1, common_scale),
    };
    // DuckDB keeps to 64 bits if both sides fit in them, and fails where the result does not.
    let stays_narrow =
        left_digits.max(right_digits) <= 18 && scale < 18 && operator != Operator::Remainder && !both_constant;
    let result = Type::Decimal { precision: digits.min(if stays_narrow { 18 } else { 38 }), scale };
    let sides =
        if operator == Operator::Multiply { [left.clone(), right.clone()] } else { [result.clone(), result.clone()] };
    (scale <= 38).then(|| exact(operator, sides, result, both_constant))
}

/// None if the result overflows or the divisor is zero.
#[inline]
fn apply_exactly(left: i128, operator: Operator, right: i128) -> Option<i128> {
    // Multiplying and dividing are several times quicker in 64 bits.
    let narrow =
        |apply: fn(i64, i64) -> Option<i64>| apply(left.try_into().ok()?, right.try_into().ok()?).map(i128::from);
    match operator {
        Operator::Add => left.checked_add(right),
        Operator::Subtract => left.checked_sub(right),
        Operator::Multiply => narrow(i64::checked_mul).or_else(|| left.checked_mul(right)),
        Operator::Divide | Operator::IntegerDivide => narrow(i64::checked_div).or_else(|| left.checked_div(right)),
        Operator::Remainder => narrow(i64::checked_rem).or_else(|| left.checked_rem(right)),
    }
}

fn exact(operator: Operator, sides: [Type; 2], result: Type, both_constant: bool) -> Signature {
    let range = integer_range(&result).unwrap_or(0..=0);
    Signature::new(sides, result, move |batch| {
        if let Some(array) = whole_arrays(batch, operator) {
            return Ok(array);
        }
        let (left, right) = (batch.integers(0)?, batch.integers(1)?);
        batch.make_integers(|row| {
            let sides = [left.get(row), right.get(row)];
            match apply_exactly(sides[0], operator, sides[1]) {
                Some(number) if range.contains(&number) => Ok(Some(number)),
                None if sides[1] == 0 && !both_constant => Ok(None),
                _ => {
                    let shown = |side: usize| Number::decimal(sides[side], scale_of(&batch.types[side]).unwrap_or(0));
                    Err(no_result(shown(0), operator, shown(1), batch.result))
                }
            }
        })
    })
}

/// Arrow's checked kernel for every row at once. None if it does not apply, or if some row overflows.
fn whole_arrays(batch: &Batch<'_>, operator: Operator) -> Option<ArrayRef> {
    let kernel = match operator {
        Operator::Add => numeric::add,
        Operator::Subtract => numeric::sub,
        Operator::Multiply => numeric::mul,
        _ => return None,
    };
    let layout = batch.result.to_arrow().ok().filter(DataType::is_integer)?;
    let datum = |side: &Vector| -> Option<Box<dyn Datum>> {
        let array = Some(side.array.clone()).filter(|array| *array.data_type() == layout)?;
        Some(if side.is_constant { Box::new(Scalar::new(array)) } else { Box::new(array) })
    };
    let array = kernel(&*datum(&batch.arguments[0])?, &*datum(&batch.arguments[1])?).ok()?;
    (array.len() == batch.rows.len()).then_some(array)
}

fn floats(operator: Operator, ty: Type, both_constant: bool) -> Signature {
    let single = ty == Type::Float32;
    Signature::new([ty.clone(), ty.clone()], ty, move |batch| {
        let (left, right) = (batch.floats(0)?, batch.floats(1)?);
        batch.make_floats(|row| {
            let (left, right) = (left.get(row), right.get(row));
            let result = match operator {
                Operator::Add => left + right,
                Operator::Subtract => left - right,
                Operator::Multiply => left * right,
                Operator::IntegerDivide if right == 0.0 && !both_constant => return Ok(None),
                Operator::Divide | Operator::IntegerDivide => left / right,
                Operator::Remainder => left % right,
            };
            // An infinite constant is refused, since `x < 1 / 0` would otherwise match every row.
            if both_constant && !(result.is_finite() && (!single || to_f32(result).is_finite())) {
                return Err(no_result(left, operator, right, batch.result));
            }
            Ok(Some(result))
        })
    })
}

#[cold]
pub(super) fn no_result(left: impl ToString, operator: Operator, right: impl ToString, ty: &Type) -> Error {
    let symbol = match operator {
        Operator::Add => "+",
        Operator::Subtract => "-",
        Operator::Multiply => "*",
        Operator::Divide => "/",
        Operator::IntegerDivide => "//",
        Operator::Remainder => "%",
    };
    let (left, right) = (left.to_string(), right.to_string());
    let remedy = if scale_of(ty).is_some() && right != "0" { "; cast a side to a wider type" } else { "" };
    Error::invalid(format!("{left} {symbol} {right} has no exact result in the range of {ty}{remedy}"))
}

/// `-`, with one operand or two.
pub(super) fn minus(call: &Call<'_>) -> Result<Signature> {
    if call.count() != 1 {
        return binary(call, Operator::Subtract);
    }
    let ty = call.argument(0)?.ty.clone();
    let signature = match &ty {
        Type::Interval => Signature::new([ty.clone()], ty, |batch| {
            let intervals = batch.intervals(0)?;
            batch.make_intervals(|row| intervals.get(row).times(-1).ok_or_else(|| batch.overflow()))
        }),
        Type::Float32 | Type::Float64 => Signature::new([ty.clone()], ty, |batch| {
            let numbers = batch.floats(0)?;
            batch.make_floats(|row| Ok(-numbers.get(row)))
        }),
        _ if is_number(&ty) && integer_range(&ty).is_some_and(|range| *range.start() < 0) => {
            Signature::new([ty.clone()], ty, |batch| {
                let numbers = batch.integers(0)?;
                batch.make_integers(|row| Ok(numbers.get(row).saturating_neg()))
            })
        }
        _ => return Err(Error::invalid(format!("{ty} cannot take a sign"))),
    };
    Ok(signature.monotonic_if(true))
}

/// `&` and `|`.
pub(super) fn bitwise(call: &Call<'_>, apply: fn(i128, i128) -> i128) -> Result<Signature> {
    let common = meet(call.argument(0)?, call.argument(1)?);
    let ty = common.filter(|ty| is_integer(ty) || *ty == HUGEINT).ok_or_else(|| call.mismatch())?;
    Ok(Signature::new([ty.clone(), ty.clone()], ty, move |batch| {
        let (left, right) = (batch.integers(0)?, batch.integers(1)?);
        batch.make_integers(|row| Ok(apply(left.get(row), right.get(row))))
    }))
}
