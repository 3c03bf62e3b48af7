//! The catalog on its own, over SQLite. No file is written: only what the catalog records and proves is tested.
#![expect(clippy::unwrap_used, clippy::panic, reason = "a failed step is a failed test")]

mod committing;
mod dropping;
mod fixture;
mod history;
mod opening;
mod proving;
mod sifting;
