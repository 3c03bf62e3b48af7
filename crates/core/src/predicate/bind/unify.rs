//! IN and BETWEEN give all of their operands one type, where separate comparisons would each pick their own.

use std::borrow::Cow;

use arrow::datatypes::TimeUnit;

use super::binder::Binder;
use super::operand::BoundOperand;
use crate::predicate::syntax::Constant;
use crate::{Error, Result, Type};

impl Binder<'_> {
    /// One DOUBLE widens every FLOAT column, and one instant makes every string an instant.
    pub(super) fn unify<'e>(&self, subject: &mut BoundOperand<'e>, others: &mut [BoundOperand<'e>]) -> Result<()> {
        let any = |test: fn(&BoundOperand<'_>) -> bool| test(subject) || others.iter().any(test);
        let (has_double, has_instant) = (any(is_double), any(is_instant));
        let unit = if any(has_nanoseconds) { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
        if !has_instant && is_string(subject) && others.iter().any(is_string) && any(gives_strings_a_type) {
            return Err(Error::invalid(
                "the string before IN or BETWEEN has no one type here; cast it, as in '5'::INT",
            ));
        }
        for operand in std::iter::once(subject).chain(others) {
            match operand {
                BoundOperand::Column(column) => column.widened |= has_double && *column.ty() == Type::Float32,
                BoundOperand::Constant(constant) => {
                    if has_instant && let Constant::Text(text) = &**constant {
                        *constant = Cow::Owned(self.literals.read(text, &Type::TimestampTz(unit))?);
                    }
                }
            }
        }
        Ok(())
    }
}

fn is_double(operand: &BoundOperand<'_>) -> bool {
    match operand {
        BoundOperand::Constant(constant) => constant.is_double(),
        BoundOperand::Column(column) => *column.ty() == Type::Float64,
    }
}

fn is_instant(operand: &BoundOperand<'_>) -> bool {
    match operand {
        BoundOperand::Constant(constant) => matches!(**constant, Constant::Instant(_)),
        BoundOperand::Column(column) => matches!(column.ty(), Type::TimestampTz(_)),
    }
}

fn has_nanoseconds(operand: &BoundOperand<'_>) -> bool {
    let BoundOperand::Column(column) = operand else { return false };
    matches!(column.ty(), Type::Timestamp(TimeUnit::Nanosecond) | Type::TimestampTz(TimeUnit::Nanosecond))
}

fn is_string(operand: &BoundOperand<'_>) -> bool {
    matches!(operand, BoundOperand::Constant(constant) if matches!(**constant, Constant::Text(_)))
}

fn gives_strings_a_type(operand: &BoundOperand<'_>) -> bool {
    match operand {
        BoundOperand::Constant(constant) => {
            !matches!(**constant, Constant::Null | Constant::Text(_) | Constant::Varchar(_))
        }
        BoundOperand::Column(column) => !matches!(column.ty(), Type::Varchar | Type::Json),
    }
}
