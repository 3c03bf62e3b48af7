use std::collections::HashSet;

use lakecull_core::{FileEntry, SnapshotId, TableName};

use super::bins::bytes_without;
use super::copies::Copies;

/// What a compaction did, or in a dry run would do. A dry run estimates the new files and their bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Compaction {
    /// The table's full name.
    pub table: TableName,
    /// The new snapshots, one for each group of files. There is none if nothing had to be done.
    pub snapshots: Vec<SnapshotId>,
    /// Live data files that were replaced.
    pub files_rewritten: u64,
    /// Live data files that took their place.
    pub data_files_written: u64,
    /// On a DuckLake, the files that keep the deleted rows for earlier snapshots, until those expire.
    pub history_files_written: u64,
    /// Deleted rows that the live files no longer hold.
    pub rows_purged: u64,
    /// The size of the data files that were replaced.
    pub bytes_before: u64,
    /// The size of the live data files that took their place.
    pub bytes_after: u64,
    /// Bytes of data and delete files fetched from storage.
    pub bytes_read: u64,
    /// Bytes of data and delete files stored.
    pub bytes_written: u64,
    /// Tries at a commit, over all groups.
    pub attempts: u32,
    /// Why some files were left as they are, and other trouble that did not stop the work.
    pub warnings: Vec<String>,
}

impl Compaction {
    pub(super) fn new(table: TableName) -> Self {
        Self {
            table,
            snapshots: Vec::new(),
            files_rewritten: 0,
            data_files_written: 0,
            history_files_written: 0,
            rows_purged: 0,
            bytes_before: 0,
            bytes_after: 0,
            bytes_read: 0,
            bytes_written: 0,
            attempts: 0,
            warnings: Vec::new(),
        }
    }

    /// Counts a committed bin. A source that an earlier pass has `written` counts as never having been.
    pub(super) fn count(&mut self, copies: &Copies, written: &HashSet<String>) {
        for (source, purged) in copies.sources() {
            let stored = &source.file.stored;
            if written.contains(&stored.location) {
                self.data_files_written = self.data_files_written.saturating_sub(1);
                self.bytes_after = self.bytes_after.saturating_sub(stored.size);
                self.rows_purged += purged;
            } else {
                self.count_source(source, purged);
            }
        }
        self.data_files_written += copies.live_files().len() as u64;
        self.bytes_after += copies.live_files().iter().map(|file| file.stored.size).sum::<u64>();
        self.history_files_written += copies.dead_files().len() as u64;
    }

    /// Counts a bin that is not written, given each source's deleted rows and the size at which a copy would be closed.
    pub(super) fn foresee(&mut self, sources: &[(&FileEntry, u64)], file_size: u64) {
        let (mut bytes, mut footer, mut has_live_rows) = (0_u64, 0, false);
        for (source, purged) in sources {
            self.count_source(source, *purged);
            bytes = bytes.saturating_add(bytes_without(&source.file, *purged));
            footer = footer.max(source.file.stored.footer_size.map_or(0, u64::from));
            has_live_rows |= *purged < source.file.record_count;
        }
        if has_live_rows {
            self.data_files_written += bytes.div_ceil(file_size.max(1)).max(1);
            self.bytes_after = self.bytes_after.saturating_add(bytes).saturating_add(footer);
        }
        let keeps_dead_rows = sources.iter().any(|(source, purged)| source.past.is_some() && *purged > 0);
        self.history_files_written += u64::from(keeps_dead_rows);
    }

    fn count_source(&mut self, source: &FileEntry, purged: u64) {
        self.files_rewritten += 1;
        self.rows_purged = self.rows_purged.saturating_add(purged);
        self.bytes_before = self.bytes_before.saturating_add(source.file.stored.size);
    }
}
