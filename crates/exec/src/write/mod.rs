//! Writing rows to data files.
#![allow(unused_variables, clippy::todo)]

use futures::stream::BoxStream;
use lakecull_core::{NewDataFile, Result, TableState, Zone};

use crate::Uploads;
use crate::read::FileBatch;

/// Writes rows to new data files, by the table's layout, in bounded memory.
///
/// Each batch holds all of the table's columns, as [`Schema::to_arrow`](lakecull_core::Schema::to_arrow) describes
/// them. If the batches have row ids, the files store them. A NULL in a NOT NULL column is refused. Without
/// `uploads`, for a dry run, the rows are checked and counted and nothing is written anywhere; the files returned
/// then have partition values and counts, but no location.
pub async fn write_rows(
    table: &TableState,
    zone: Zone,
    uploads: Option<&Uploads>,
    rows: BoxStream<'_, Result<FileBatch>>,
) -> Result<Vec<NewDataFile>> {
    todo!()
}
