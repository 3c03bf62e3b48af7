//! The scans, writes and commit loop of lakecull. This crate knows files, and no catalog.

pub mod input;
pub mod ops;
pub mod read;
mod workers;
mod write;

pub use workers::panic_becomes_error;
