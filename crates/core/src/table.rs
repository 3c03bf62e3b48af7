use std::any::Any;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use serde::{Deserialize, Serialize};

use crate::{
    DataFileId, DatedPositions, DeleteId, Facts, Field, FieldId, FileKey, InlinedRowKey, Layout, RowId, Schema,
    Selection, SnapshotId, TableId, TableName, Value,
};

/// One snapshot of one table, as far as a [`Selection`] needs it.
///
/// It serialises without its files, inlined rows and payload.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableState {
    /// The full name, spelt as the catalog has it.
    pub name: TableName,
    /// The table.
    pub id: TableId,
    /// The snapshot that was read; none for an Iceberg table that has never been written to.
    pub snapshot: Option<SnapshotId>,
    /// The id that the next commit will probably get, where ids can be foreseen.
    pub next_snapshot: Option<SnapshotId>,
    /// Set when this is not the newest snapshot: rows and deletes that files date later than this do not count.
    pub dated_through: Option<SnapshotId>,
    /// Whether the catalog keeps past snapshots with their records, which undo and idempotency keys need.
    pub keeps_history: bool,
    /// The columns.
    pub schema: Arc<Schema>,
    /// What the load was asked for.
    pub selection: Selection,
    /// The live data files, in a stable order, less any that the selection's predicate rules out.
    #[serde(skip)]
    pub files: Vec<Arc<DataFile>>,
    /// How many live data files were ruled out and left out of `files`.
    pub files_skipped: u64,
    /// The number of live rows in the whole table, where the catalog knows it.
    pub row_count: Option<u64>,
    /// The live rows that are kept in the catalog, matching or not.
    #[serde(skip)]
    pub inlined: Vec<InlinedRows>,
    /// How new files are written.
    pub layout: Layout,
    /// The catalog's own notes for its commit.
    #[serde(skip)]
    pub payload: Payload,
}

/// An immutable file in storage, as the catalog records it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredFile {
    /// Its resolved path or URL. The text is literal, and is what a delete file must call its data file.
    pub location: String,
    /// Its length in bytes.
    pub size: u64,
    /// The length of a Parquet footer, without the closing 8 bytes. Only a hint.
    pub footer_size: Option<u32>,
    /// What it is encrypted with, if it is.
    pub key: Option<FileKey>,
}

impl StoredFile {
    /// A file without a key, and with a footer of unknown size.
    pub fn plain(location: String, size: u64) -> Self {
        Self { location, size, footer_size: None, key: None }
    }
}

/// A live data file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DataFile {
    /// The file's identity in the catalog.
    pub id: DataFileId,
    /// Where it is.
    pub stored: StoredFile,
    /// How it is encoded.
    pub format: FileFormat,
    /// Its physical rows, deleted ones included.
    pub record_count: u64,
    /// The id of the row at position 0, unless the file stores each row's id.
    pub first_row_id: Option<RowId>,
    /// The version of each row that stores none of its own: on Iceberg, the file's data sequence number. A file
    /// of format version 1 has a negative number instead, which still orders it by age.
    pub version: Option<i64>,
    /// Some rows are dated after [`TableState::dated_through`], so a reader must look at their dates.
    pub has_later_rows: bool,
    /// Whether it stores the snapshot that added each row, as the files that a DuckLake has merged do.
    pub dates_rows: bool,
    /// The id of the [`SortOrder`](crate::SortOrder) that the catalog records for it.
    pub sort_order: Option<i64>,
    /// How the table's fields are found in it.
    pub lookup: ColumnLookup,
    /// Columns whose value comes from the catalog.
    pub constants: Vec<ConstantColumn>,
    /// What statistics and partition values say about the predicate's columns, over all physical rows.
    pub facts: Facts,
    /// The deletes that apply to it.
    pub deletes: Vec<ExistingDelete>,
    /// The catalog's own notes for its commit.
    #[serde(skip)]
    pub payload: Payload,
}

/// The encoding of a data file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileFormat {
    /// The one that can be read.
    Parquet,
    /// Any other, by name. Such a file can be skipped or dropped, but not opened.
    Other(Arc<str>),
}

/// How a table's fields are matched to a file's columns. A field that is not found reads as its initial default.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ColumnLookup {
    /// By field id; if the file has no ids at all, top-level columns by position.
    IdsElsePosition,
    /// By these names, whatever ids the file has.
    Names(Arc<[NameMapping]>),
    /// By field id; if the file has no ids at all, by these names.
    IdsElseNames(Arc<[NameMapping]>),
}

/// The field that a named column of a file holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NameMapping {
    /// The name in the file.
    pub name: String,
    /// The table's field.
    pub field: FieldId,
    /// The same for what is nested in it: `element`, `key` and `value`, or a struct's fields.
    pub children: Vec<NameMapping>,
}

/// A column that holds one value throughout a file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ConstantColumn {
    /// The table's field.
    pub field: FieldId,
    /// The value, in the field's current type.
    pub value: Value,
    /// Whether it holds even if the file has such a column.
    pub overrides_file: bool,
}

/// Something that already hides rows of a data file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExistingDelete {
    /// Its identity in the catalog.
    pub id: DeleteId,
    /// Where its positions are.
    pub source: DeleteSource,
    /// The date of positions that carry none of their own; none where the format dates nothing.
    pub since: Option<SnapshotId>,
    /// How many positions it holds for this data file, if the catalog knows exactly.
    pub count: Option<u64>,
    /// What a new delete file does with it.
    pub carry: Carry,
    /// What becomes of it when its data file is dropped.
    pub on_retire: OnRetire,
}

/// Where the rows of an [`ExistingDelete`] are listed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum DeleteSource {
    /// A Parquet file of paths and positions, perhaps with dates.
    Positions {
        /// The delete file.
        file: StoredFile,
        /// Whether it may list other data files too, so that its rows must be filtered by path.
        shared: bool,
    },
    /// A deletion vector.
    Vector {
        /// The Puffin file, or bare blob.
        file: StoredFile,
        /// The blob's bytes; none if the whole file belongs to this data file.
        blob: Option<Range<u64>>,
    },
    /// Positions that are kept in the catalog.
    Inlined(DatedPositions),
    /// A Parquet file of keys: every row that equals one, NULL equalling NULL, is deleted.
    Equality {
        /// The delete file.
        file: StoredFile,
        /// The key columns, which the current schema may have lost.
        fields: Arc<[Field]>,
    },
    /// A delete file in an encoding that cannot be read.
    Unreadable {
        /// The delete file.
        file: StoredFile,
        /// The catalog's name for the encoding.
        format: Arc<str>,
    },
}

impl DeleteSource {
    /// The delete file, unless the positions are in the catalog.
    pub fn file(&self) -> Option<&StoredFile> {
        match self {
            Self::Positions { file, .. }
            | Self::Vector { file, .. }
            | Self::Equality { file, .. }
            | Self::Unreadable { file, .. } => Some(file),
            Self::Inlined(_) => None,
        }
    }
}

/// Whether a new delete file takes over an older delete's positions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Carry {
    /// It must: readers will look at the new file alone.
    Always,
    /// Only as a repair: the two may stand side by side, but must share no position.
    IfOverlapping,
    /// It must not.
    Never,
}

/// What becomes of a delete when its data file is dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OnRetire {
    /// It ends with the data file.
    Ends,
    /// It stays, since it may apply to other files.
    Stays,
    /// It cannot be ended where it is. All of the file's old positions move to one delete file, which then ends.
    Folds,
}

/// Rows that are kept in the catalog.
#[derive(Clone, Debug)]
pub struct InlinedRows {
    /// One key per row of `batch`.
    pub keys: Vec<InlinedRowKey>,
    /// The columns of [`Selection::top_level_columns`], under their current names and types.
    pub batch: RecordBatch,
}

/// A value that a catalog attaches for itself. No other crate looks inside.
#[derive(Clone, Default)]
pub struct Payload(Option<Arc<dyn Any + Send + Sync>>);

impl Payload {
    /// Wraps a value.
    pub fn new(value: impl Any + Send + Sync) -> Self {
        Self(Some(Arc::new(value)))
    }

    /// The value, if it has this type.
    pub fn get<T: Any>(&self) -> Option<&T> {
        self.0.as_deref()?.downcast_ref()
    }
}

impl fmt::Debug for Payload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Payload")
    }
}
