//! TLS to a database server, which accepts the certificates that the databases' own clients accept.
//!
//! A driver crate makes the connection with [`Trust::handshake`]. sqlx always adds the system's roots to a named one,
//! and takes neither a verifier nor a stream from its caller, so it is pointed at a [`Relay`]: a private Unix socket
//! whose bytes are copied to and from that connection.

mod certificate;
mod relay;
mod trust;
mod verifier;

pub use relay::{Relay, Stream, connect_socket, forward};
pub use trust::{Roots, Secured, Trust, Versions};
