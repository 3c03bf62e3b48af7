//! The column `encryption_key`, which holds a file's key in base64.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use lakecull_core::{Error, FileKey, Result, StoredFile};
use lakecull_sql::Cell;

/// The key of the file at `location`. An error never quotes the cell.
pub(crate) fn read_key(cell: Cell<'_>, location: &str) -> Result<Option<FileKey>> {
    let bytes = match cell {
        Cell::Null => return Ok(None),
        Cell::Bytes(text) => STANDARD.decode(text).ok().and_then(|bytes| bytes.try_into().ok()),
        Cell::Integer(_) => None,
    };
    let malformed = || Error::corrupt(format!("the catalog's key for {location} is not 16 bytes in base64"));
    bytes.map(|bytes| Some(FileKey::new(bytes))).ok_or_else(malformed)
}

/// A file's key as SQL. No letter of base64 needs escaping.
pub(crate) fn key_column(file: &StoredFile) -> String {
    file.key.as_ref().map_or_else(|| "NULL".to_owned(), |key| format!("'{}'", STANDARD.encode(key.expose())))
}
