//! Literals: the type that each has by itself, and reading a quoted one as the type beside it.

use std::cell::Cell;

use arrow::datatypes::TimeUnit;
use chrono::{DateTime, Utc};

use crate::predicate::bound::{BoundExpression, Formula};
use crate::predicate::function::{HUGEINT, Spelling};
use crate::predicate::syntax::Constant;
use crate::value::excerpt;
use crate::{Error, Result, Type, Value, Zone};

/// What gives meaning to times in a predicate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Clock {
    /// The value of `now()`, fixed for the whole operation.
    pub now: DateTime<Utc>,
    /// The zone of a time without an offset.
    pub zone: Zone,
}

/// Reads literals by a clock, and notes whether anything depended on its time zone.
pub(super) struct LiteralReader {
    pub(super) clock: Clock,
    pub(super) uses_zone: Cell<bool>,
}

impl LiteralReader {
    pub(super) fn new(clock: Clock) -> Self {
        Self { clock, uses_zone: Cell::new(false) }
    }

    /// The clock's zone. Asking for it marks the predicate as depending on it.
    pub(super) fn zone(&self) -> Zone {
        self.uses_zone.set(true);
        self.clock.zone
    }

    /// Reads text as a constant of this type, which must hold it exactly.
    pub(super) fn read(&self, text: &str, ty: &Type) -> Result<Constant> {
        Constant::from_value(&self.read_value(text, ty)?, ty)
    }

    pub(super) fn read_value(&self, text: &str, ty: &Type) -> Result<Value> {
        let value = Value::parse(text, ty, self.clock.zone)?;
        if *ty == Type::TimeTz {
            self.confirm_utc(text)?;
        }
        if (matches!(ty, Type::TimestampTz(_)) || ty.is_nested()) && !self.uses_zone.get() {
            // Text with an offset of its own reads the same in any zone.
            let elsewhere = Value::parse(text, ty, Zone::NOWHERE);
            self.uses_zone.set(elsewhere.ok().as_ref() != Some(&value));
        }
        Ok(value)
    }

    /// Refuses a TIMETZ that is not in UTC. A table keeps these values in UTC, and to DuckDB `11:00+01` differs from
    /// `10:00+00`, so converting it would match other rows.
    fn confirm_utc(&self, time: &str) -> Result<()> {
        let has_offset = time.contains(['+', '-', 'Z', 'z']);
        let is_at_zero = Value::parse(time, &Type::Time(TimeUnit::Microsecond), Zone::UTC).is_ok();
        if is_at_zero && (has_offset || self.zone() == Zone::UTC) {
            return Ok(());
        }
        Err(Error::invalid(format!("'{}' is not in UTC; write a TIMETZ as in '10:00:00+00'", excerpt(time))))
    }
}

/// A literal with the type that DuckDB gives it.
pub(super) fn typed(constant: &Constant) -> Result<BoundExpression> {
    let (ty, value) = constant.to_value()?;
    let (ty, spelling) = match (constant, &ty, &value) {
        (Constant::Null, ..) => (Type::Int32, Spelling::Null),
        (Constant::Text(_), ..) => (ty, Spelling::Text),
        (Constant::Number(_), Type::Decimal { scale: 0, .. }, Value::Integer(number)) => match number.unsigned_abs() {
            size if i32::try_from(size).is_ok() => (Type::Int32, Spelling::Integer),
            _ if i64::try_from(*number).is_ok() => (Type::Int64, Spelling::Integer),
            _ => (HUGEINT, Spelling::Integer),
        },
        (Constant::Number(_), &Type::Decimal { scale, .. }, Value::Integer(digits)) => {
            let digits = digits.unsigned_abs().checked_ilog10().and_then(|log| u8::try_from(log).ok()).unwrap_or(0);
            (Type::Decimal { precision: (digits.max(scale) + 1).min(38), scale }, Spelling::Typed)
        }
        _ => (ty, Spelling::Typed),
    };
    Ok(BoundExpression::new(Formula::Constant(value, spelling), ty))
}
