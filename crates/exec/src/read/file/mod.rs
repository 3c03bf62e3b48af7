//! Parquet files as bytes, row groups and pages. Nothing here knows a table.

pub(super) mod delta;
mod footer;
mod source;

use std::fmt::Display;

pub(super) use footer::ParquetFile;
use lakecull_core::Error;
pub(super) use source::Source;

/// The error for a file whose bytes contradict its format or its catalog entry.
pub(crate) fn damaged(location: &str, cause: impl Display) -> Error {
    Error::corrupt(format!("{location} is damaged: {cause}; restore it from a backup"))
}
