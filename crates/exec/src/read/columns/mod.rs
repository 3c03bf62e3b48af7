//! A table's fields as one Parquet file holds them: where each is, what its footer proves, and its values.

mod batches;
mod convert;
mod leaf;
mod locate;
mod matching;

use std::sync::Arc;

pub(super) use batches::Batches;
use lakecull_core::{DataFile, Error, ErrorKind, FileFormat, Result, Schema, Zone};
use lakecull_storage::Storage;
pub(super) use leaf::Leaf;
pub(crate) use leaf::big_endian;
pub(super) use locate::Column;

use super::file::ParquetFile;

/// An open data file, seen through a schema.
#[derive(Clone, Debug)]
pub(super) struct TableFile {
    pub(super) parquet: Arc<ParquetFile>,
    pub(super) entry: Arc<DataFile>,
    pub(super) schema: Arc<Schema>,
    pub(super) zone: Zone,
}

impl TableFile {
    /// Reads the footer and goes on with `then`, on a decoding thread.
    pub(super) async fn open<T: Send + 'static>(
        storage: &Storage,
        entry: &Arc<DataFile>,
        schema: &Arc<Schema>,
        zone: Zone,
        then: impl FnOnce(Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        require_parquet(entry)?;
        let stored = &entry.stored;
        let (entry, schema) = (Arc::clone(entry), Arc::clone(schema));
        ParquetFile::open(storage, stored, move |parquet| {
            let (found, recorded) = (parquet.rows(), entry.record_count);
            if found != recorded {
                return Err(parquet.damaged(format_args!("it holds {found} rows, but the catalog records {recorded}")));
            }
            then(Self { parquet: Arc::new(parquet), entry, schema, zone })
        })
        .await
    }
}

pub(super) fn require_parquet(file: &DataFile) -> Result<()> {
    match &file.format {
        FileFormat::Parquet => Ok(()),
        FileFormat::Other(format) => Err(Error::unsupported(format!(
            "{} would have to be read, but it is {format} and only Parquet can be; rewrite it as Parquet",
            file.stored.location
        ))),
    }
}

/// A stored value could not be converted to its column's type. That is the file's fault, not the request's.
pub(super) fn misfit(error: Error, column: &str, location: &str) -> Error {
    let kind = if error.kind() == ErrorKind::InvalidInput { ErrorKind::Corrupt } else { error.kind() };
    error.with_kind(kind).context(format!("column \"{column}\" of {location}"))
}
