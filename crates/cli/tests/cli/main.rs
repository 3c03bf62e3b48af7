//! The binary, run as a user would run it.
#![cfg(feature = "sqlite")]
#![expect(clippy::unwrap_used, reason = "a failed step should fail the test")]

mod docs;
mod jobs;
mod looking;
mod output;
mod sandbox;
mod statuses;
