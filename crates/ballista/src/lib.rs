//! Runs the scans and rewrites of lakecull on an Apache DataFusion Ballista cluster.
//!
//! The client plans and commits. It leaves its tasks with the scheduler, which has Ballista deal them to executors, and
//! collects their results there. So only the scheduler listens, executors need no catalog, and no task or result is
//! ever stored.
//!
//! Use it through the `cluster` feature of `lakecull`. The `servers` feature adds Ballista itself, for the
//! `lakecull-scheduler` and `lakecull-executor` programs.

mod access;
mod address;
mod cluster;
mod link;
#[cfg(feature = "servers")]
pub mod server;
mod shares;
mod wire;

pub use access::Access;
pub use address::Address;
pub use cluster::Cluster;
