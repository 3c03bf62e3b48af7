//! A table's fields as one Parquet file holds them: where each is, what its footer proves, and its values.

mod batches;
mod convert;
mod flat;
mod leaf;
mod lineage;
mod locate;
mod matching;
pub(crate) mod plain;

use std::sync::Arc;

pub(crate) use batches::Batches;
pub(crate) use convert::value_bytes;
use lakecull_core::{DataFile, Error, ErrorKind, FileFormat, Positions, Result, Schema, Zone};
use lakecull_storage::Storage;
pub(crate) use leaf::Leaf;
pub(crate) use leaf::big_endian;
pub(crate) use lineage::{ROW_ID, ROW_VERSION, lineage_fields};
pub(crate) use locate::Column;

use super::{FooterDetail, ParquetFile};

/// An open data file, seen through a schema.
#[derive(Clone, Debug)]
pub(crate) struct TableFile {
    pub(crate) parquet: Arc<ParquetFile>,
    pub(crate) entry: Arc<DataFile>,
    pub(crate) schema: Arc<Schema>,
    pub(crate) zone: Zone,
}

impl TableFile {
    /// Reads the footer and goes on with `then`, on a decoding thread.
    pub(crate) async fn open<T: Send + 'static>(
        storage: &Storage,
        entry: &Arc<DataFile>,
        schema: &Arc<Schema>,
        zone: Zone,
        detail: FooterDetail,
        then: impl FnOnce(Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        require_parquet(entry)?;
        let stored = &entry.stored;
        let (entry, schema) = (Arc::clone(entry), Arc::clone(schema));
        ParquetFile::open(storage, stored, detail, move |parquet| {
            let (found, recorded) = (parquet.rows(), entry.record_count);
            if found != recorded {
                return Err(parquet.damaged(format_args!("it holds {found} rows, but the catalog records {recorded}")));
            }
            then(Self { parquet: Arc::new(parquet), entry, schema, zone })
        })
        .await
    }
}

pub(crate) fn require_parquet(file: &DataFile) -> Result<()> {
    match &file.format {
        FileFormat::Parquet => Ok(()),
        FileFormat::Other(format) => Err(Error::unsupported(format!(
            "{} would have to be read, but it is {format} and only Parquet can be; rewrite it as Parquet",
            file.stored.location
        ))),
    }
}

/// Fails if a position lies past the end of the file.
pub(crate) fn require_rows_at(file: &DataFile, positions: &Positions) -> Result<()> {
    match positions.max().filter(|last| *last >= file.record_count) {
        Some(last) => Err(Error::corrupt(format!("{} has no row at position {last}", file.stored.location))),
        None => Ok(()),
    }
}

/// A stored value could not be converted to its column's type. That is the file's fault, not the request's.
pub(crate) fn misfit(error: Error, column: &str, location: &str) -> Error {
    let kind = if error.kind() == ErrorKind::InvalidInput { ErrorKind::Corrupt } else { error.kind() };
    error.with_kind(kind).context(format!("column \"{column}\" of {location}"))
}
