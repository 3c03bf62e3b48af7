//! Our errors pass through DataFusion whole, so that a conflict or a guard keeps its kind.

use datafusion::error::DataFusionError;
use lakecull_core::{Error, ErrorKind};

pub(crate) fn external(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

pub(crate) fn refusal(message: impl Into<String>) -> DataFusionError {
    external(Error::unsupported(message))
}

pub(crate) fn invalid(message: impl Into<String>) -> DataFusionError {
    external(Error::invalid(message))
}

pub(crate) fn from_datafusion(error: DataFusionError) -> Error {
    let error = match error {
        DataFusionError::Context(_, inner) | DataFusionError::Diagnostic(_, inner) => return from_datafusion(*inner),
        DataFusionError::External(inner) => match inner.downcast::<Error>() {
            Ok(ours) => return *ours,
            Err(other) => DataFusionError::External(other),
        },
        other => other,
    };
    let (kind, message) = match error.find_root() {
        DataFusionError::External(shared) if let Some(ours) = shared.downcast_ref::<Error>() => {
            (ours.kind(), ours.to_string())
        }
        root @ DataFusionError::NotImplemented(_) => (ErrorKind::Unsupported, root.strip_backtrace()),
        root @ DataFusionError::ResourcesExhausted(_) => (ErrorKind::Unavailable, root.strip_backtrace()),
        root => (ErrorKind::InvalidInput, root.strip_backtrace()),
    };
    Error::new(kind, message).with_source(error)
}
