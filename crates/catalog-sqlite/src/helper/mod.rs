//! Connections that live in child processes, for a host such as Python, which may hold other copies of SQLite.
//!
//! On Unix, SQLite's file locks belong to the process. Two copies in one process do not see each other's locks, and
//! either drops them all when it closes the file (<https://sqlite.org/howtocorrupt.html>, section 2). Windows' locks
//! belong to the open file, so it needs none of this.
//!
//! A helper serves one connection at a time, over a socket that is its standard input.

mod process;
mod remote;
mod serve;
mod wire;

pub(crate) use process::helper_command;
pub use process::use_helpers;
pub(crate) use remote::open;
pub use serve::serve;
