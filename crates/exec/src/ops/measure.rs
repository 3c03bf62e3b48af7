//! How large a table is, and how much of its storage only its past needs.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use lakecull_core::{Result, SnapshotId, StoredFile, TableName, TableState, file_name};

use super::engine::{Engine, every_row};

/// The rows and files of a table's newest snapshot. Counts are exact.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TableSize {
    /// The table's full name.
    pub table: TableName,
    /// The snapshot that was measured; none for an Iceberg table that has never been written to.
    pub snapshot: Option<SnapshotId>,
    /// Live rows.
    pub rows: u64,
    /// Deleted rows that the live data files still hold, and that every reader must skip.
    pub rows_masked: u64,
    /// Live data files.
    pub data_files: u64,
    /// Their size.
    pub data_bytes: u64,
    /// The delete files that apply to them.
    pub delete_files: u64,
    /// Their size.
    pub delete_bytes: u64,
}

impl TableSize {
    /// The share of the stored rows that are masked, from 0 to 1.
    pub fn masked_share(&self) -> f64 {
        self.rows_masked as f64 / self.rows.saturating_add(self.rows_masked).max(1) as f64
    }
}

impl Engine {
    /// Measures the newest snapshot, and returns it too. Deletes are read only where the catalog cannot count them.
    pub async fn measure(&self, table: &TableName) -> Result<(TableSize, Arc<TableState>)> {
        let state = self.load(table, None, &every_row).await?;
        let rows = self.reader(&state).count().await?;
        let inlined = state.inlined.iter().map(|rows| rows.keys.len() as u64);
        let stored_rows = sum(state.files.iter().map(|file| file.record_count).chain(inlined));
        let deletes: HashMap<&str, u64> = delete_files(&state).map(|file| (&*file.location, file.size)).collect();
        let size = TableSize {
            table: state.name.clone(),
            snapshot: state.snapshot,
            rows,
            rows_masked: stored_rows.saturating_sub(rows),
            data_files: state.files.len() as u64,
            data_bytes: sum(state.files.iter().map(|file| file.stored.size)),
            delete_files: deletes.len() as u64,
            delete_bytes: sum(deletes.into_values()),
        };
        Ok((size, state))
    }

    /// How many files in a [measured](Self::measure) table's folder are known to the catalog and not in use by that
    /// snapshot, and their size. It is an estimate: files are told apart by their names alone.
    pub async fn past_files(&self, table: &TableState) -> Result<(u64, u64)> {
        let stored = self.storage.list(&table.layout.folder).await?;
        let known = self.catalog.inventory(table).await?.known;
        let mut past: HashSet<&str> = known.iter().map(|location| file_name(location)).collect();
        for live in table.files.iter().map(|file| &file.stored).chain(delete_files(table)) {
            past.remove(file_name(&live.location));
        }
        let sizes: Vec<u64> =
            stored.iter().filter(|file| past.contains(file_name(&file.0))).map(|file| file.1).collect();
        Ok((sizes.len() as u64, sum(sizes.into_iter())))
    }
}

fn delete_files(table: &TableState) -> impl Iterator<Item = &StoredFile> {
    table.files.iter().flat_map(|file| &file.deletes).filter_map(|delete| delete.source.file())
}

fn sum(counts: impl Iterator<Item = u64>) -> u64 {
    counts.fold(0, u64::saturating_add)
}
