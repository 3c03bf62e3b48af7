//! Finding the rows of a file for which a predicate is TRUE.

mod found;
mod group;
mod indexes;
mod pages;
mod search;

use std::sync::Arc;

pub(crate) use found::{Found, KeyTally};
use lakecull_core::predicate::{BoundPredicate, KeySet};
use lakecull_core::{DataFile, Error, ErrorKind, Positions, Result, Schema, Zone};
use lakecull_storage::Storage;
use search::{Budget, Search};

use crate::parquet_file::FooterDetail;
use crate::parquet_file::columns::TableFile;
use crate::workers::decode;

/// Whether an error may come from a value that the predicate could not compute, rather than from the file or storage.
pub(crate) fn may_be_a_rows_fault(predicate: &BoundPredicate, error: &Error) -> bool {
    predicate.can_fail() && matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported)
}

/// Scans on this machine's cores.
///
/// Local files are read a page at a time by the thread that decodes them. Of remote files, all scans through one
/// scanner together hold at most 64 MiB, or one row group's columns if those are larger.
#[derive(Debug, Default)]
pub(super) struct Scanner {
    budget: Budget,
}

impl Scanner {
    /// The positions for which the predicate is TRUE, deleted or not. A missing file is `NotFound`.
    ///
    /// Where the scan decodes the `counted` keys anyway, it also says which of them the matches hold.
    pub(super) async fn scan(
        &self,
        storage: &Storage,
        file: &Arc<DataFile>,
        schema: &Arc<Schema>,
        zone: Zone,
        predicate: BoundPredicate,
        counted: Option<Arc<KeySet>>,
    ) -> Result<Found> {
        let start = move |file| Search::start(file, &predicate, counted);
        TableFile::open(storage, file, schema, zone, FooterDetail::ForReading, start).await?.finish(&self.budget).await
    }

    /// Scans a file that is already open.
    pub(super) async fn search(&self, file: &TableFile, predicate: &BoundPredicate) -> Result<Positions> {
        let (opened, predicate) = (file.clone(), predicate.clone());
        let search = decode(&file.parquet.location, move || Search::start(opened, &predicate, None)).await?;
        Ok(search.finish(&self.budget).await?.positions)
    }
}
