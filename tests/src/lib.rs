//! The conformance suite that every lakecull backend must pass.
//!
//! The checks are written once. [`conformance!`] makes each of them a test of its own for one [`Backend`]:
//!
//! ```
//! use lakecull_tests::{Database, DuckLakeOn, conformance};
//!
//! conformance!(sqlite, DuckLakeOn(Database::sqlite()), [every_format, ducklake]);
//! # fn main() {}
//! ```
//!
//! A new database needs only its [`Connector`](lakecull_sql::Connector), handed to [`Database::new`]. A new table
//! format implements [`Backend`] and runs the `every_format` group.
//!
//! Faults and races enter through the seams that the product has anyway: its object store, its SQL connection and its
//! catalog. Nothing sleeps to stage a race.
#![expect(clippy::unwrap_used, clippy::panic, reason = "a check fails by panicking")]

mod backend;
mod catalogue;
mod checks;
mod database;
mod duck;
mod events;
mod rig;
mod rows;
mod seams;

pub use backend::{Backend, DuckLakeOn, IcebergOn, Wiring};
pub use catalogue::run;
pub use database::Database;
