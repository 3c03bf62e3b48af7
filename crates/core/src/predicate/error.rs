//! The refusals that every layer shares.

use crate::Error;

/// The error for text that is not an expression.
pub(super) fn malformed(reason: &str) -> Error {
    Error::invalid(format!("cannot read the expression: {reason}"))
}

/// The error for valid SQL that lakecull does not evaluate.
pub(super) fn unsupported(what: &str) -> Error {
    Error::unsupported(format!("{what} is not supported in an expression"))
}

/// The error for a subquery of a form that only a query engine can run.
pub(super) fn needs_engine(what: &str) -> Error {
    Error::unsupported(format!("{what} is not supported in a condition; `lakecull sql` runs such a statement"))
}
