//! Reading data and delete files, and encoding the latter.

mod bits;
mod columns;
mod deletes;
mod file;
mod reader;
mod scan;
#[cfg(test)]
mod tests;
mod workers;

pub(crate) use deletes::encode_delete;
pub(crate) use file::delta::make_plain;
pub use reader::{FileBatch, Reader, Rows};
pub(crate) use workers::compute;
pub use workers::panic_becomes_error;
