//! From the paths that a catalog records to locations.
//!
//! A location is the data path, a schema's path, a table's path and a file's path joined as text. It starts afresh at
//! any of them that is not marked as relative.

use std::path::Path;

pub(crate) use lakecull_core::file_name;
use lakecull_core::{Error, Result};
use lakecull_sql::Row;

/// Resolves the path in this column of a row, whose next column says whether it is relative.
pub(crate) fn resolve_path(base: &str, row: Row<'_>, column: usize) -> Result<String> {
    match (row.optional_text(column)?, row.flag(column + 1)?) {
        (None, _) => Ok(base.to_owned()),
        (Some(path), Some(false)) => expand_home(path),
        (Some(path), _) => Ok([base, path].concat()),
    }
}

pub(crate) fn as_folder(path: &str) -> String {
    if path.is_empty() || path.ends_with(['/', '\\']) { path.to_owned() } else { format!("{path}/") }
}

/// DuckDB records a leading `~` as it was typed, and replaces it with the home folder on each use.
pub(crate) fn expand_home(path: &str) -> Result<String> {
    let Some(rest) = path.strip_prefix('~') else { return Ok(path.to_owned()) };
    let refuse = |why: &str| {
        Error::invalid(format!(
            "the path {path} {why}; write it in full, which for an existing lake takes \
             `LakeBuilder::override_data_path`"
        ))
    };
    if !rest.is_empty() && !rest.starts_with(['/', '\\']) {
        return Err(refuse("starts with ~ and a name, which shells and DuckDB expand differently"));
    }
    match std::env::home_dir().as_deref().and_then(Path::to_str) {
        Some(home) if !home.is_empty() => Ok(format!("{}{rest}", home.trim_end_matches('/'))),
        _ => Err(refuse("is in the home folder, and this user has none")),
    }
}

/// Whether the working folder decides where this path leads.
pub(crate) fn is_relative(path: &str) -> bool {
    !path.contains("://") && !path.starts_with("file:/") && Path::new(path).is_relative()
}

/// A folder's path in a form that leads to the same folder for every user and from every working folder.
pub(crate) fn absolute_folder(path: &str) -> Result<String> {
    let path = expand_home(path)?;
    if !is_relative(&path) {
        return Ok(as_folder(&path));
    }
    let absolute = std::path::absolute(Path::new(".").join(&path)).ok();
    match absolute.as_deref().and_then(Path::to_str) {
        Some(absolute) => Ok(as_folder(absolute)),
        None => Err(Error::invalid(format!("the path {path} cannot be resolved from here; write it in full"))),
    }
}

/// The last 32 bits of a UUID. Those of a table's are in the name of every file that lakecull writes for it.
pub(crate) fn mark_of_uuid(text: &str) -> Option<u32> {
    uuid::Uuid::try_parse(text).ok()?.as_bytes().last_chunk().copied().map(u32::from_be_bytes)
}
