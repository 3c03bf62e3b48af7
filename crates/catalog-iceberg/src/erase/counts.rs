//! How many of the erased rows each of lakecull's commits added and removed. Undo checks a commit against its counts.

use std::collections::HashMap;

use lakecull_core::erasure::{FileEdit, RowCounts, TableEdit};
use lakecull_core::{Positions, Result};

use super::past::{Mention, Past};
use super::plan::{index_of_data, index_of_delete};
use crate::manifest::{Content, Status};
use crate::metadata::Snapshot;

pub(super) struct ErasedRows<'a> {
    past: &'a Past,
    data: HashMap<usize, &'a FileEdit>,
    /// For each delete, the erased rows that it names in each data file.
    hidden: HashMap<usize, Vec<(usize, &'a Positions)>>,
    /// For each manifest, its live entries of those files and deletes.
    entries: Vec<Vec<Mention>>,
}

impl<'a> ErasedRows<'a> {
    pub(super) fn new(past: &'a Past, edit: &'a TableEdit) -> Result<Self> {
        let (mut data, mut hidden) = (HashMap::new(), HashMap::<usize, Vec<_>>::new());
        for file in edit.files.iter().filter(|file| !file.erased.is_empty()) {
            let index = index_of_data(past, &file.source.file.id)?;
            data.insert(index, file);
            for delete in &file.deletes {
                hidden.entry(index_of_delete(past, &delete.old.id)?).or_default().push((index, &delete.dropped));
            }
        }
        for keys in &edit.key_deletes {
            for (file, positions) in &keys.erased_rows {
                hidden.entry(index_of_data(past, &keys.id)?).or_default().push((index_of_data(past, file)?, positions));
            }
        }
        let matters = |entry: &&Mention| {
            entry.status != Status::Deleted && (data.contains_key(&entry.file) || hidden.contains_key(&entry.file))
        };
        let entries = past.manifests.iter().map(|manifest| manifest.entries.iter().filter(matters).copied().collect());
        Ok(Self { past, entries: entries.collect(), data, hidden })
    }

    /// If its parent has expired, the rows that it removed cannot be counted, and it can no longer be undone either.
    pub(super) fn counted_by(&self, snapshot: &Snapshot) -> RowCounts {
        let added =
            self.entries_of(snapshot.id).filter(|entry| entry.status == Status::Added && entry.snapshot == snapshot.id);
        let added = added.filter_map(|entry| self.data.get(&entry.file)).filter(|file| !file.holds_copied_rows);
        let inserted: u64 = added.map(|file| file.erased.len()).sum();
        let parent = snapshot.parent.filter(|parent| self.past.lists.contains_key(parent));
        let deleted = parent.map_or(0, |parent| (self.live(parent) + inserted).saturating_sub(self.live(snapshot.id)));
        RowCounts { inserted, deleted }
    }

    fn entries_of(&self, snapshot: i64) -> impl Iterator<Item = &Mention> {
        self.past.list(snapshot).flat_map(|(index, _)| &self.entries[index])
    }

    /// The erased rows that a snapshot sees.
    fn live(&self, snapshot: i64) -> u64 {
        let with_rows =
            |entry: &Mention| Some((entry.file, (entry.sequence_number, self.data.get(&entry.file)?.erased.clone())));
        let mut live: HashMap<usize, (i64, Positions)> = self.entries_of(snapshot).filter_map(with_rows).collect();
        for entry in self.entries_of(snapshot) {
            let delete = &self.past.files[entry.file];
            for (data, positions) in self.hidden.get(&entry.file).into_iter().flatten() {
                let Some((sequence_number, rows)) = live.get_mut(data) else { continue };
                let reaches = !self.past.is_partitioned(&delete.partition)
                    || delete.partition == self.past.files[*data].partition;
                if delete.content != Content::Equality || (reaches && *sequence_number < entry.sequence_number) {
                    *rows -= *positions;
                }
            }
        }
        live.values().map(|(_, rows)| rows.len()).sum()
    }
}
