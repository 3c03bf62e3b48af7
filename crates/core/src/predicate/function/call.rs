//! What an entry of the table is shown, and what it answers.

use std::cell::Cell;
use std::sync::Arc;

use arrow::array::ArrayRef;
use serde::{Deserialize, Serialize};

use super::batch::Batch;
use super::cast::CastMode;
use crate::value::message::utf8;
use crate::{Error, Result, Type, Value, Zone};

/// All that decides a kernel, so that another process can make the same one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Request {
    pub(crate) callee: Callee,
    pub(crate) arguments: Vec<Argument>,
    /// The value of `now()`, in microseconds.
    pub(crate) now: i64,
    pub(crate) zone: Zone,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Callee {
    Function(String),
    Cast(Type, CastMode),
}

/// What is known of an argument before any row is read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Argument {
    pub(crate) ty: Type,
    pub(crate) constant: Option<Value>,
    pub(crate) spelling: Spelling,
}

/// The literals that take their type from what is beside them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Spelling {
    /// Anything else.
    Typed,
    Null,
    Text,
    Integer,
}

impl Argument {
    pub(crate) fn of_type(ty: Type) -> Self {
        Self { ty, constant: None, spelling: Spelling::Typed }
    }

    /// Whether it can take any type.
    pub(super) fn is_untyped(&self) -> bool {
        matches!(self.spelling, Spelling::Null | Spelling::Text)
    }
}

pub(crate) struct Call<'a> {
    pub(super) request: &'a Request,
    pub(super) uses_zone: Cell<bool>,
}

impl Call<'_> {
    pub(super) fn count(&self) -> usize {
        self.request.arguments.len()
    }

    pub(super) fn argument(&self, index: usize) -> Result<&Argument> {
        self.request.arguments.get(index).ok_or_else(|| self.mismatch())
    }

    /// An argument's type, or `untyped` for a NULL or a quoted literal.
    pub(super) fn type_or(&self, index: usize, untyped: Type) -> Result<Type> {
        let argument = self.argument(index)?;
        Ok(if argument.is_untyped() { untyped } else { argument.ty.clone() })
    }

    pub(super) fn constant(&self, index: usize) -> Option<&Value> {
        self.request.arguments.get(index)?.constant.as_ref()
    }

    /// An argument that must be the same text in every row. `what` names it for the error.
    pub(super) fn constant_text(&self, index: usize, what: &str) -> Result<&str> {
        match &self.argument(index)?.constant {
            Some(Value::Bytes(text)) => utf8(text),
            _ => Err(Error::invalid(format!("{} needs {what} in single quotes", self.name()))),
        }
    }

    /// The first `required` of these types, and as many of the others as there are arguments for.
    pub(super) fn optional(&self, required: usize, types: &[Type]) -> Vec<Type> {
        types.iter().take(self.count().max(required)).cloned().collect()
    }

    /// The clock's zone. Asking for it marks the expression as depending on it.
    pub(super) fn zone(&self) -> Zone {
        self.uses_zone.set(true);
        self.request.zone
    }

    /// The zone whose calendar counts for a value of this type.
    pub(super) fn zone_of(&self, ty: &Type) -> Zone {
        if matches!(ty, Type::TimestampTz(_)) { self.zone() } else { Zone::UTC }
    }

    pub(super) fn name(&self) -> String {
        match &self.request.callee {
            Callee::Function(name) if name.starts_with(char::is_alphabetic) => format!("{name}()"),
            Callee::Function(symbol) => format!("the operator {symbol}"),
            Callee::Cast(ty, _) => format!("the cast to {ty}"),
        }
    }

    /// The error for arguments of the wrong number or types.
    pub(super) fn mismatch(&self) -> Error {
        let types: Vec<String> =
            self.request.arguments.iter().take(8).map(|argument| argument.ty.to_string()).collect();
        Error::invalid(format!(
            "{} does not take ({}); check the arguments, or cast them",
            self.name(),
            types.join(", ")
        ))
    }
}

pub(super) type Run = Arc<dyn Fn(&Batch<'_>) -> Result<ArrayRef> + Send + Sync>;

/// One way to call a function.
#[derive(Clone)]
pub(crate) struct Signature {
    /// What the arguments are converted to.
    pub(super) arguments: Vec<Type>,
    pub(super) result: Type,
    pub(super) run: Run,
    pub(super) order: Order,
    /// Whether it is computed for rows with a NULL argument too. Otherwise those are NULL.
    pub(super) takes_nulls: bool,
    /// Whether an argument may be of any type that has a cast to the wanted one.
    pub(super) casts_freely: bool,
    /// Whether equal arguments can give different results.
    pub(super) is_volatile: bool,
}

/// What bounds on the one argument that varies say about the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    Unknown,
    /// The result only rises or only falls, among arguments that are at least this many days apart.
    ///
    /// The days allow for changes of the clocks, and for the 30th and the 31st of a month moving to the same day.
    Monotonic {
        slack_days: u8,
    },
}

impl Signature {
    pub(super) fn new(
        arguments: impl Into<Vec<Type>>,
        result: Type,
        run: impl Fn(&Batch<'_>) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        Self {
            arguments: arguments.into(),
            result,
            run: Arc::new(run),
            order: Order::Unknown,
            takes_nulls: false,
            casts_freely: false,
            is_volatile: false,
        }
    }

    pub(super) fn monotonic_if(self, is_monotonic: bool) -> Self {
        if is_monotonic { self.monotonic_in(Zone::UTC) } else { self }
    }

    /// For a function that is monotonic but for this zone's changes of the clocks.
    pub(super) fn monotonic_in(self, zone: Zone) -> Self {
        Self { order: Order::Monotonic { slack_days: if zone == Zone::UTC { 0 } else { 2 } }, ..self }
    }

    pub(super) fn taking_nulls(self) -> Self {
        Self { takes_nulls: true, ..self }
    }

    pub(super) fn casting_freely(self) -> Self {
        Self { casts_freely: true, ..self }
    }
}
