//! The scans, writes and commit loop of lakecull. This crate knows files, and no catalog.
//!
//! Start at [`ops`], where each operation is a planner for the one commit loop. Beneath it, [`read`] applies deletes to
//! data files, `write` makes new files, and `rewrite` copies rows from old files to new ones. They stand on
//! `delete_file`, which encodes and decodes delete files, and on `parquet_file`, which decodes Parquet.
//! `encryption` lies between those and the bytes of an encrypted file.

mod bitmap;
mod delete_file;
mod encryption;
pub mod in_turn;
pub mod ops;
mod parquet_file;
pub mod read;
mod rewrite;
pub mod source;
pub mod workers;
mod write;

pub use delete_file::{EncodedDelete, encode_delete};
pub use encryption::{Cipher, fresh_key};
pub use parquet_file::{BatchReader, decode_footer};
pub use rewrite::{Provenance, provenance};
pub use workers::panic_becomes_error;
pub use write::{ParquetExport, confirm_writable, from_zero, row_bytes, spanned};
