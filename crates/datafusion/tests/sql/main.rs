//! SQL on real lakes, through the public API.
#![expect(clippy::unwrap_used, clippy::panic, reason = "a failed step should fail the test")]

mod embedding;
mod fixture;
mod logic;
mod property;
mod races;
mod statements;
