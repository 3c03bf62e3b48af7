//! The parts of a file's catalog entry that several steps of a load share.

use lakecull_core::{Facts, FileFormat, Result, StoredFile};
use lakecull_sql::Row;

use crate::file_keys::read_key;
use crate::paths::resolve_path;

/// A live data file that the predicate has not ruled out yet.
#[derive(Debug)]
pub(super) struct Candidate {
    pub(super) id: i64,
    pub(super) record_count: u64,
    /// The snapshot of its newest row.
    pub(super) latest: i64,
    pub(super) mapping: Option<i64>,
    pub(super) facts: Facts,
}

/// The file in four columns of a row (path, whether that is relative, size and footer size), and its key in another.
pub(super) fn stored_file(folder: &str, row: Row<'_>, first: usize, key: usize) -> Result<StoredFile> {
    let footer_size = row.optional_integer(first + 3)?.and_then(|size| u32::try_from(size).ok());
    let location = resolve_path(folder, row, first)?;
    Ok(StoredFile {
        key: read_key(row.cell(key), &location)?,
        location,
        size: row.count(first + 2)?,
        footer_size: footer_size.filter(|size| *size > 0),
    })
}

pub(super) fn file_format(name: Option<&str>) -> FileFormat {
    match name {
        Some(other) if !other.eq_ignore_ascii_case("parquet") => FileFormat::Other(other.into()),
        _ => FileFormat::Parquet,
    }
}
