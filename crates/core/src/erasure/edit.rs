//! What an erasure changes in a table's history.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{PastFile, Secrets};
use crate::{
    CommitRecord, DataFileId, DatedPositions, ExistingDelete, InlinedRowKey, NewDataFile, Positions, Schema,
    SnapshotId, StoredFile, Swap, WrittenDelete,
};

/// Everything that one erasure commits. Its files are already durable.
#[derive(Clone, Debug)]
pub struct HistoryEdit<'a> {
    /// One for each of the survey's tables, in order.
    pub tables: Vec<TableEdit>,
    /// The texts that no message or record may keep.
    pub secrets: &'a Secrets,
    /// Whether imported files are removed like the lake's own once they are replaced.
    pub removes_imported: bool,
    /// Whether rows that have arrived since the survey are no conflict. The receipt's search finds any that match.
    pub tolerates_new_rows: bool,
    /// What the history will say. Its condition names columns, and no value.
    pub record: CommitRecord,
}

/// What changes in one table id.
#[derive(Clone, Debug, Default)]
pub struct TableEdit {
    /// The [dated](PastFile::dated) files that lose rows, one swap each.
    pub swaps: Vec<Swap>,
    /// The other data files that lose rows, and those that only shared a delete file with one that does.
    pub files: Vec<FileEdit>,
    /// The equality delete files that hold a key or a value of an erased row.
    pub key_deletes: Vec<KeyDeleteEdit>,
    /// The inlined versions that go.
    pub inlined: Vec<InlinedRowKey>,
    /// How many of the erased versions each snapshot added and removed, where the catalog dates them.
    pub by_snapshot: BTreeMap<SnapshotId, RowCounts>,
}

/// Erased versions that one snapshot counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RowCounts {
    /// Those that it added.
    pub inserted: u64,
    /// Those that it removed.
    pub deleted: u64,
}

/// What becomes of one data file, in every snapshot that holds it.
#[derive(Clone, Debug)]
pub struct FileEdit {
    /// The file as it was surveyed.
    pub source: Arc<PastFile>,
    /// The positions that go. If there are none, the data file stays and only its deletes are exchanged.
    pub erased: Positions,
    /// The other rows in their order, with their lineage. None if no row is left, or if the file stays.
    ///
    /// It belongs to the source's partition, whatever its own `partition` says.
    pub copy: Option<NewDataFile>,
    /// Whether the commit that added the source only copied its rows from another file, and so did not count them.
    pub holds_copied_rows: bool,
    /// What stands in for each of the source's position deletes. If the file stays, only for those that change.
    pub deletes: Vec<DeleteEdit>,
}

/// What becomes of one delete on one data file.
///
/// A delete file that several data files share has an edit for each of them, so that it can go whole.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeleteEdit {
    /// The delete as it was surveyed.
    pub old: ExistingDelete,
    /// The erased positions that it listed, as the source numbers them.
    pub dropped: Positions,
    /// Its other positions, as the copy numbers them. None if it has no others.
    pub new: Option<NewDelete>,
}

/// A delete in the same form as the one that it stands in for, with the same dates.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum NewDelete {
    /// A delete file for this data file alone.
    File(WrittenDelete),
    /// Positions to keep in the catalog.
    Inlined(DatedPositions),
}

/// What becomes of one equality delete file.
#[derive(Clone, Debug)]
pub struct KeyDeleteEdit {
    /// The id of its [`PastKeyDelete::file`](super::PastKeyDelete::file).
    pub id: DataFileId,
    /// The erased rows that have one of its keys, whether or not it applies to them.
    pub erased_rows: Vec<(DataFileId, Positions)>,
    /// What stands in for it.
    pub fate: KeyDeleteFate,
}

/// What stands in for an equality delete file. A key stays for as long as a row that is not erased has it.
#[derive(Clone, Debug)]
pub enum KeyDeleteFate {
    /// The file itself.
    Stays,
    /// Nothing: it had no other keys.
    Dropped,
    /// A file with the keys that stay, and no other columns.
    Copied {
        /// The new file.
        file: NewDataFile,
        /// Its columns.
        columns: Arc<Schema>,
    },
}

impl HistoryEdit<'_> {
    /// Whether it changes no file and no row.
    pub fn is_empty(&self) -> bool {
        self.tables.iter().all(TableEdit::is_empty)
    }

    /// The data and delete files that it registers.
    pub fn written(&self) -> impl Iterator<Item = &StoredFile> {
        let swapped = self.tables.iter().flat_map(|table| &table.swaps).flat_map(Swap::written);
        let keys = self.tables.iter().flat_map(|table| &table.key_deletes).filter_map(|edit| match &edit.fate {
            KeyDeleteFate::Copied { file, .. } => Some(&file.stored),
            KeyDeleteFate::Stays | KeyDeleteFate::Dropped => None,
        });
        swapped.chain(self.tables.iter().flat_map(|table| &table.files).flat_map(FileEdit::written)).chain(keys)
    }
}

impl TableEdit {
    /// Whether it changes no file and no row.
    pub fn is_empty(&self) -> bool {
        self.swaps.is_empty() && self.files.is_empty() && self.key_deletes.is_empty() && self.inlined.is_empty()
    }
}

impl FileEdit {
    /// The data and delete files that it registers.
    pub fn written(&self) -> impl Iterator<Item = &StoredFile> {
        let deletes = self.deletes.iter().filter_map(DeleteEdit::written);
        self.copy.iter().map(|copy| &copy.stored).chain(deletes)
    }
}

impl DeleteEdit {
    /// The delete file that it registers.
    pub fn written(&self) -> Option<&StoredFile> {
        match self.new.as_ref()? {
            NewDelete::File(written) => Some(&written.stored),
            NewDelete::Inlined(_) => None,
        }
    }
}

/// Where these rows of a file are found once the `erased` ones have been left out.
pub fn close_gaps(positions: &Positions, erased: &Positions) -> Positions {
    let (mut gaps, mut before) = (erased.iter().peekable(), 0);
    let moved = positions.iter().filter_map(|position| {
        while gaps.next_if(|gap| *gap < position).is_some() {
            before += 1;
        }
        (gaps.peek() != Some(&position)).then(|| position - before)
    });
    moved.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_position_names_the_same_row_after_the_gaps_close() {
        for erased_bits in 0..64_u64 {
            let erased: Positions = (0..6).filter(|row| erased_bits >> row & 1 == 1).collect();
            let copy: Vec<u64> = (0..6).filter(|row| !erased.contains(*row)).collect();
            for deleted_bits in 0..64_u64 {
                let deleted: Positions = (0..6).filter(|row| deleted_bits >> row & 1 == 1).collect();
                let moved = close_gaps(&deleted, &erased);
                let rows: Positions = moved.iter().map(|position| copy[usize::try_from(position).unwrap()]).collect();
                assert_eq!(rows, &deleted - &erased);
            }
        }
    }
}
