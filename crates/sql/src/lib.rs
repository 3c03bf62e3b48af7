//! The little that lakecull needs of a SQL database, with no driver in it.
//!
//! A driver crate implements [`Connector`] and [`Connection`]. A catalog takes [`Session`]s from a [`Pool`] and sends
//! *scripts*: lists of statements that travel together, in one round trip and over the text protocol. Nothing is
//! prepared on the server, so scripts also work behind a pooler that moves a client between connections. Names and
//! values enter a statement only through the quoting of [`Dialect`].

mod connection;
mod dialect;
mod error;
mod file_kind;
mod pool;
mod rows;
mod settings;
mod sources;
mod vacuum;

pub use connection::{Connection, Connector, IfMissing, RowSink};
pub use dialect::Dialect;
pub use error::{ErrorClass, SqlError};
pub use file_kind::is_duckdb_file;
pub use pool::{Pool, Session};
pub use rows::{Cell, Row, Rows};
pub use settings::Settings;
pub use sources::Sources;
pub use vacuum::{DUCKDB_VACUUM, vacuum};
