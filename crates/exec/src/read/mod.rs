//! The one merge-on-read reader, with the scanner and the delete-file codecs beneath it.

mod bits;
mod columns;
mod deletes;
mod file;
mod reader;
mod scan;
#[cfg(test)]
mod tests;

pub(crate) use columns::big_endian;
pub(crate) use deletes::encode_delete;
pub(crate) use file::damaged;
pub use file::delta::make_plain;
pub use reader::{FileBatch, Reader, Rows};
pub(crate) use scan::{Found, KeyTally};
