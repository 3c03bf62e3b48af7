//! IN and BETWEEN give all of their operands one type, where separate comparisons would each pick their own.

use std::borrow::Cow;

use arrow::datatypes::TimeUnit;

use super::Binder;
use super::operand::Operand;
use crate::predicate::constant::Constant;
use crate::{Error, Result, Type};

impl Binder<'_> {
    /// One DOUBLE widens every FLOAT column, and one instant makes every string an instant.
    pub(super) fn unify<'e>(&self, subject: &mut Operand<'e>, others: &mut [Operand<'e>]) -> Result<()> {
        let any = |test: fn(&Operand<'_>) -> bool| test(subject) || others.iter().any(test);
        let (has_double, has_instant) = (any(is_double), any(is_instant));
        let unit = if any(has_nanoseconds) { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
        if !has_instant && is_string(subject) && others.iter().any(is_string) && any(gives_strings_a_type) {
            return Err(Error::invalid(
                "the string before IN or BETWEEN has no one type here; cast it, as in '5'::INT",
            ));
        }
        for operand in std::iter::once(subject).chain(others) {
            match operand {
                Operand::Column(column) => column.widened |= has_double && *column.ty() == Type::Float32,
                Operand::Constant(constant) => {
                    if has_instant && let Constant::Text(text) = &**constant {
                        *constant = Cow::Owned(self.folder.read(text, &Type::TimestampTz(unit))?);
                    }
                }
            }
        }
        Ok(())
    }
}

fn is_double(operand: &Operand<'_>) -> bool {
    match operand {
        Operand::Constant(constant) => constant.is_double(),
        Operand::Column(column) => *column.ty() == Type::Float64,
    }
}

fn is_instant(operand: &Operand<'_>) -> bool {
    match operand {
        Operand::Constant(constant) => matches!(**constant, Constant::Instant(_)),
        Operand::Column(column) => matches!(column.ty(), Type::TimestampTz(_)),
    }
}

fn has_nanoseconds(operand: &Operand<'_>) -> bool {
    let Operand::Column(column) = operand else { return false };
    matches!(column.ty(), Type::Timestamp(TimeUnit::Nanosecond) | Type::TimestampTz(TimeUnit::Nanosecond))
}

fn is_string(operand: &Operand<'_>) -> bool {
    matches!(operand, Operand::Constant(constant) if matches!(**constant, Constant::Text(_)))
}

fn gives_strings_a_type(operand: &Operand<'_>) -> bool {
    match operand {
        Operand::Constant(constant) => !matches!(**constant, Constant::Null | Constant::Text(_) | Constant::Varchar(_)),
        Operand::Column(column) => !matches!(column.ty(), Type::Varchar | Type::Json),
    }
}
