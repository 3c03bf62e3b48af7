//! The refusals that every layer shares.

use crate::Error;

/// The error for text that is not a condition.
pub(super) fn malformed(reason: &str) -> Error {
    Error::invalid(format!("cannot read the condition: {reason}"))
}

/// The error for valid SQL that only a query engine can evaluate.
pub(super) fn unsupported(what: &str) -> Error {
    Error::unsupported(format!("{what} is not supported in a condition"))
}
