//! TLS to a database server that trusts only the root certificates that the user named.
//!
//! sqlx always adds the system's roots to a named one, and takes neither a verifier nor a stream from its caller. So a
//! driver crate makes the TLS connection itself, with [`Trust::handshake`], and points sqlx at a [`Relay`]: a private
//! Unix socket whose bytes are copied to and from that connection.

mod relay;
mod trust;

pub use relay::{Relay, Stream, connect_socket, forward};
pub use trust::Trust;
