use std::fmt::Debug;

use async_trait::async_trait;

use crate::{Cell, Dialect, SqlError};

/// Knows how to reach one database. Neither its `Debug` output nor its errors hold a password.
#[async_trait]
pub trait Connector: Debug + Send + Sync {
    /// The kind of database.
    fn dialect(&self) -> Dialect;

    /// The text that the connector was made from, less any password. It parses back to the same database.
    fn address(&self) -> &str;

    /// Opens a connection.
    async fn connect(&self, if_missing: IfMissing) -> Result<Box<dyn Connection>, SqlError>;
}

/// What [`Connector::connect`] does about a database file that does not exist. A server's database is never created.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfMissing {
    /// Fails with [`ErrorClass::Missing`](crate::ErrorClass::Missing).
    Fail,
    /// Creates it.
    Create,
}

/// Takes each row of a script as it arrives, with the index of the statement that gave it.
pub type RowSink<'a> = dyn FnMut(usize, &[Cell<'_>]) + Send + 'a;

/// One open connection. Dropping it closes it, which rolls back its transaction.
#[async_trait]
pub trait Connection: Send {
    /// Runs the statements in order, in one round trip, and stops at the first that fails.
    ///
    /// Returns one number per statement: for an INSERT, UPDATE or DELETE, the rows that it matched.
    async fn run(&mut self, script: &[String], sink: &mut RowSink<'_>) -> Result<Vec<u64>, SqlError>;

    /// Closes the connection and waits until that is done.
    async fn close(self: Box<Self>);
}
