//! The scans, writes and commit loop of lakecull. This crate knows files, and no catalog.
//!
//! Start at [`ops`], where each operation is a planner for the one commit loop. Beneath it, [`read`] applies deletes to
//! data files, `write` makes new files, and `rewrite` copies rows from old files to new ones.

pub mod ops;
pub mod read;
mod rewrite;
pub mod source;
pub mod workers;
mod write;

pub use read::make_plain;
pub use workers::panic_becomes_error;
pub use write::{from_zero, row_bytes, spanned};
