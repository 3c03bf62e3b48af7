//! The one merge-on-read reader, and the scanner that finds the rows for which a predicate is TRUE.

mod reader;
mod scan;
#[cfg(test)]
pub(crate) mod tests;

pub use reader::{FileBatch, Reader, Rows};
pub(crate) use scan::{Found, KeyTally, may_be_a_rows_fault};
