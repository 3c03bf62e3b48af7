//! Runs the scan of a lakecull delete on an Apache DataFusion Ballista cluster.
//!
//! Executors scan data files and write delete files. The client plans and commits, so a task that Ballista runs twice
//! does no harm, and executors need no access to the catalog.
//!
//! Use it through the `cluster` feature of `lakecull`. This package also holds the `lakecull-scheduler` and
//! `lakecull-executor` programs; servers of your own need [`codec`].

mod address;
mod client;
mod cluster;
mod plan;
mod shares;
mod wire;
mod worker;

pub use address::Address;
pub use cluster::Cluster;
pub use plan::codec;
