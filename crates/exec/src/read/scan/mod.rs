//! Finding the rows of a file for which a predicate is TRUE.

mod group;
pub(super) mod hybrid;
mod indexes;
mod pages;
mod plain;
mod search;

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use lakecull_core::predicate::BoundPredicate;
use lakecull_core::{DataFile, Positions, Result, Schema, Zone};
use lakecull_storage::Storage;
use search::{Budget, Search};

use super::columns::TableFile;
use super::workers::decode;

/// One data file to search.
#[derive(Clone, Debug)]
pub struct ScanTask {
    /// The file. Its deletes play no part.
    pub file: Arc<DataFile>,
    /// The table's columns.
    pub schema: Arc<Schema>,
    /// What is left of the predicate after the file's statistics.
    pub predicate: BoundPredicate,
    /// The zone for columns that became instants after the file was written.
    pub zone: Zone,
}

/// Finds the rows of a file that match. It is called for many files at once, and bounds its own work and memory.
#[async_trait]
pub trait ScanRunner: Debug + Send + Sync {
    /// The positions for which the predicate is TRUE, deleted or not. A missing file is `NotFound`.
    async fn scan(&self, storage: &Storage, task: ScanTask) -> Result<Positions>;
}

/// Scans on this machine's cores.
///
/// Local files are read a page at a time by the thread that decodes them. Of remote files, all scans through one
/// scanner together hold at most 64 MiB, or one row group's columns if those are larger.
#[derive(Debug, Default)]
pub struct LocalScanner {
    budget: Budget,
}

#[async_trait]
impl ScanRunner for LocalScanner {
    async fn scan(&self, storage: &Storage, task: ScanTask) -> Result<Positions> {
        let ScanTask { file, schema, predicate, zone } = task;
        let search =
            TableFile::open(storage, &file, &schema, zone, move |file| Search::start(file, &predicate)).await?;
        search.finish(&self.budget).await
    }
}

impl LocalScanner {
    /// Scans a file that is already open.
    pub(super) async fn search(&self, file: &TableFile, predicate: &BoundPredicate) -> Result<Positions> {
        let (opened, predicate) = (file.clone(), predicate.clone());
        decode(&file.parquet.location, move || Search::start(opened, &predicate)).await?.finish(&self.budget).await
    }
}
