//! A function or cast whose types are settled, ready to run.

use std::cell::{Cell, RefCell};
use std::fmt;

use arrow::buffer::BooleanBuffer;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::batch::{Batch, Failures, Vector};
use super::call::{Call, Callee, Order, Request, Signature};
use super::cast;
use super::table::{Form, Function};
use super::types::converts;
use crate::{Result, Type};

pub(crate) struct Kernel {
    request: Request,
    signature: Signature,
    pub(crate) uses_zone: bool,
}

impl Kernel {
    pub(crate) fn new(request: Request) -> Result<Self> {
        let call = Call { request: &request, uses_zone: Cell::new(false) };
        let signature = match &request.callee {
            Callee::Cast(to, mode) => cast::signature(&call, &call.argument(0)?.ty, to, *mode)?,
            Callee::Function(name) => match Function::named(name)?.form {
                Form::Kernel(resolve) => resolve(&call)?,
                _ => return Err(call.mismatch()),
            },
        };
        let mut pairs = request.arguments.iter().zip(&signature.arguments);
        let fits = signature.casts_freely || pairs.all(|(given, wanted)| converts(given, wanted));
        if !fits || call.count() != signature.arguments.len() {
            return Err(call.mismatch());
        }
        let uses_zone = call.uses_zone.get();
        Ok(Self { request, signature, uses_zone })
    }

    /// The types that [`run`](Self::run) must be given.
    pub(crate) fn arguments(&self) -> &[Type] {
        &self.signature.arguments
    }

    pub(crate) fn result(&self) -> &Type {
        &self.signature.result
    }

    pub(crate) fn order(&self) -> Order {
        self.signature.order
    }

    pub(crate) fn is_volatile(&self) -> bool {
        self.signature.is_volatile
    }

    /// Computes these rows, and adds those that fail to `failures`.
    pub(crate) fn run(&self, arguments: &[Vector], rows: &BooleanBuffer, failures: &mut Failures) -> Result<Vector> {
        let Signature { arguments: types, result, run, takes_nulls, .. } = &self.signature;
        let rows = match takes_nulls {
            true => rows.clone(),
            false => arguments.iter().fold(rows.clone(), |rows, argument| argument.valid_among(&rows)),
        };
        let batch = Batch { arguments, types, result, rows, failures: RefCell::default() };
        let array = run(&batch)?;
        failures.extend(batch.failures.into_inner());
        Ok(Vector::of(array))
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.request.callee.fmt(f)
    }
}

impl Serialize for Kernel {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.request.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Kernel {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(Request::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}
