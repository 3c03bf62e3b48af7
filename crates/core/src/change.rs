use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{CommitRecord, DataFile, DeleteId, FieldId, InlinedRowKey, SnapshotId, StoredFile, Swap, Value};

/// Everything that one commit does to one table. Its files are already durable.
#[derive(Clone, Debug)]
pub struct ChangeSet {
    /// What it means to readers.
    pub effect: Effect,
    /// Data files that lose rows.
    pub files: Vec<FileChange>,
    /// Inlined rows that end.
    pub inlined: Vec<InlinedRowKey>,
    /// Data files that begin: new rows, and the copies of rewritten files.
    pub added: Vec<NewDataFile>,
    /// Delete files for some of the added files, each with the location of its data file. They hide rows that were
    /// deleted while they were being moved. A catalog with swaps takes none.
    pub carried: Vec<(String, WrittenDelete)>,
    /// Files that are exchanged in every snapshot, where the catalog gives files a [past](crate::FilePast).
    pub swaps: Vec<Swap>,
    /// The snapshot id that its delete files hold, if any do. The commit skips to it from the id that was claimed.
    pub snapshot: Option<SnapshotId>,
    /// What the history will say.
    pub record: CommitRecord,
}

/// What a commit means to readers. Catalogs tell other engines accordingly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Rows come or go.
    ChangesRows,
    /// Rows only move between files. Copies count as no newer than the snapshot that they were made from.
    KeepsRows,
}

impl ChangeSet {
    /// A change that touches nothing yet, with the effect of the record's operation.
    pub fn new(record: CommitRecord) -> Self {
        let effect = if record.operation.keeps_rows() { Effect::KeepsRows } else { Effect::ChangesRows };
        Self {
            effect,
            files: Vec::new(),
            inlined: Vec::new(),
            added: Vec::new(),
            carried: Vec::new(),
            swaps: Vec::new(),
            snapshot: None,
            record,
        }
    }

    /// Whether it touches no file and no row, so that there is nothing to commit.
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.inlined.is_empty() && self.added.is_empty() && self.swaps.is_empty()
    }
}

/// What happens to one data file.
#[derive(Clone, Debug)]
pub enum FileChange {
    /// The file ends, and its deletes follow their [`OnRetire`](crate::OnRetire).
    Retire {
        /// The file as it was loaded.
        file: Arc<DataFile>,
        /// Its old positions, if they had to be folded. This delete file ends with the data file.
        folded: Option<WrittenDelete>,
    },
    /// The file stays, with more rows hidden.
    Mask {
        /// The file as it was loaded.
        file: Arc<DataFile>,
        /// Its new delete file.
        with: WrittenDelete,
    },
    /// The file ends like a retired one, and the rows that it keeps are among the added files.
    Rewrite {
        /// The file as it was loaded.
        file: Arc<DataFile>,
    },
}

impl FileChange {
    /// The data file.
    pub fn file(&self) -> &Arc<DataFile> {
        match self {
            Self::Retire { file, .. } | Self::Mask { file, .. } | Self::Rewrite { file } => file,
        }
    }

    /// The delete file that the change registers, if any.
    pub fn written(&self) -> Option<&WrittenDelete> {
        match self {
            Self::Retire { folded, .. } => folded.as_ref(),
            Self::Mask { with, .. } => Some(with),
            Self::Rewrite { .. } => None,
        }
    }
}

/// A new delete file for one data file, in the table's [`DeleteEncoding`](crate::DeleteEncoding).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WrittenDelete {
    /// Where it is, inside [`Layout::folder`](crate::Layout::folder).
    pub stored: StoredFile,
    /// How many positions it lists.
    pub count: u64,
    /// The bytes of the deletion vector within the file.
    pub blob: Option<Range<u64>>,
    /// The older deletes whose positions it holds.
    pub absorbs: Vec<DeleteId>,
    /// The earliest and latest date in it, if it dates its positions.
    pub dates: Option<RangeInclusive<SnapshotId>>,
}

/// A new data file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NewDataFile {
    /// Where it is, inside [`Layout::folder`](crate::Layout::folder).
    pub stored: StoredFile,
    /// Its rows.
    pub record_count: u64,
    /// One value per field of the table's partition spec, in that transform's result type.
    pub partition: Vec<Value>,
    /// One entry per leaf field.
    pub columns: Vec<WrittenColumn>,
    /// What it stores of its rows' past.
    pub lineage: Lineage,
    /// The id of the [`SortOrder`](crate::SortOrder) that all of its rows are in.
    pub sort_order: Option<i64>,
}

/// What rows keep when they are written to a new file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Lineage {
    /// Nothing: they count as new rows.
    Fresh,
    /// Their row ids, so that a change feed can follow them.
    KeepsIds,
    /// Their row ids and the version of their last change, so that they do not count as changed.
    KeepsIdsAndVersions,
}

/// Exact statistics of one leaf field in a new data file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WrittenColumn {
    /// The leaf.
    pub field: FieldId,
    /// Its compressed size in bytes.
    pub size: u64,
    /// Values that are not NULL, NaN included.
    pub values: u64,
    /// NULLs as Parquet counts them: a NULL parent and an empty list are one each.
    pub nulls: u64,
    /// NaNs.
    pub nans: u64,
    /// The smallest value other than NULL and NaN, untruncated; none if there is none or the type has no order.
    pub min: Option<Value>,
    /// The greatest, likewise.
    pub max: Option<Value>,
}
