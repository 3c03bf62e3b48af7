//! Delete files that stay for one data file, and still tell of another that has expired.

use std::collections::{BTreeMap, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::erasure::PastTable;
use lakecull_core::{DeleteSource, Result};

use super::Run;
use super::stock::file_name;
use super::strays::names_rows_of;
use crate::delete_file::{PositionFile, puffin};
use crate::parquet_file::damaged;
use crate::workers::decode;

const READS_AT_ONCE: usize = 16;

/// The locations of those that give the path of a partition of the erased rows, or may hold copies of rows that no
/// snapshot has any more. No search of the data files leads to them.
pub(super) async fn telling_of_expired_rows<'t>(run: Run<'_>, table: &'t PastTable) -> Result<Vec<&'t str>> {
    let mut shared = BTreeMap::new();
    for delete in table.files.iter().filter(|file| file.dated.is_none()).flat_map(|file| file.all_deletes()) {
        match &delete.source {
            DeleteSource::Positions { file, shared: true } => shared.insert(file.location.as_str(), false),
            // lakecull writes one vector to a file.
            DeleteSource::Vector { file, .. }
                if !file_name(&file.location).starts_with(&table.state.layout.file_prefix) =>
            {
                shared.insert(file.location.as_str(), true)
            }
            _ => None,
        };
    }
    let held: HashSet<&str> = table.files.iter().map(|file| file.file.stored.location.as_str()).collect();
    let reads: Vec<_> = shared.into_iter().map(|(location, is_puffin)| read(run, location, is_puffin)).collect();
    let (mut reads, mut found) = (stream::iter(reads).buffered(READS_AT_ONCE), Vec::new());
    while let Some((location, paths, has_rows)) = reads.try_next().await? {
        if paths.iter().any(|path| !held.contains(path.as_str()) && (has_rows || names_rows_of(table, path))) {
            found.push(location);
        }
    }
    Ok(found)
}

/// The data files that a delete file names, and whether it has copies of their rows.
async fn read<'t>(run: Run<'_>, location: &'t str, is_puffin: bool) -> Result<(&'t str, Vec<String>, bool)> {
    let (bytes, name) = (run.context.engine.storage.read(location).await?, location.to_owned());
    let (paths, has_rows) = decode(location, move || {
        if is_puffin {
            return Ok((puffin::referenced_files(&bytes).map_err(|cause| damaged(&name, cause))?, false));
        }
        let file = PositionFile::new(&name, None, bytes)?;
        Ok((file.by_path()?.keys().map(|path| String::from_utf8_lossy(path).into_owned()).collect(), file.has_rows()))
    })
    .await?;
    Ok((location, paths, has_rows))
}
