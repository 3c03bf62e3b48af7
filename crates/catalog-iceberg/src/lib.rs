//! Apache Iceberg tables for lakecull, in a SQL or REST catalog.
//!
//! [`IcebergCatalog`] reads and writes table metadata, manifest lists and manifests. It opens no data or delete file:
//! it describes them in the terms of `lakecull-core`, like any other catalog.

mod avro;
mod catalog;
mod commit;
mod config;
mod erase;
mod history;
mod inventory;
mod load;
mod maintenance;
mod manifest;
mod metadata;
mod options;
mod pyiceberg;
mod reach;
mod registry;
mod store_options;
#[cfg(test)]
mod tests;
mod vended;

use lakecull_core::Result;

pub use self::catalog::IcebergCatalog;
pub use self::options::Options;
pub use self::registry::is_rest_address;
pub use crate::pyiceberg::{NamedCatalog, database_address};

const CONCURRENT_REQUESTS: usize = 32;

/// Runs decoding or encoding off the async threads.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    lakecull_storage::joined(tokio::task::spawn_blocking(work).await)?
}
