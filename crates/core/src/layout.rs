use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::partition::{PartitionSpec, Transform};
use crate::{Lineage, Result, Schema, SortOrder, Type, Value};

/// How a table wants new files written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    /// The folder for new data and delete files, ending in `/`.
    pub folder: String,
    /// How new file names start.
    pub file_prefix: String,
    /// The last 32 bits of the UUID in each new file's name, by which a cleanup knows an orphan to be this table's.
    pub file_mark: Option<u32>,
    /// The current partition spec; without fields if the table is not partitioned.
    pub partitioning: PartitionSpec,
    /// Whether data files go into `key=value/` folders.
    pub partition_folders: bool,
    /// The order of the rows in each data file.
    pub sort_order: SortOrder,
    /// The size at which a data file is closed, in bytes.
    pub target_file_size: u64,
    /// The most rows in a row group.
    pub row_group_rows: usize,
    /// The compression of data files.
    pub codec: Codec,
    /// Whose Parquet conventions data files follow.
    pub flavor: ParquetFlavor,
    /// Whether each new file is encrypted under a key of its own, as DuckDB does it. Temporary files then are too.
    pub is_encrypted: bool,
    /// How rows are masked.
    pub deletes: DeleteEncoding,
    /// Whether rows are masked or their files rewritten; none for a format that always masks.
    pub modes: Option<WriteModes>,
    /// What rows keep when they are copied to another file.
    pub lineage: Lineage,
    /// What must exist in storage before anything is written. Empty if the folder cannot be mistaken.
    pub landmarks: Vec<Landmark>,
}

impl Layout {
    /// A name for a new file, without its ending.
    pub fn new_file_stem(&self) -> String {
        // The bits that stay are the time and a counter that starts at random, so names are still unique.
        let fresh = Uuid::now_v7().as_u128();
        let id = self.file_mark.map_or(fresh, |mark| (fresh >> 32 << 32) | u128::from(mark));
        format!("{}{}", self.file_prefix, Uuid::from_u128(id))
    }

    /// A file's partition values as the text that goes into folder names and a DuckLake's catalog; none for NULL.
    pub fn partition_texts(&self, schema: &Schema, values: &[Value]) -> Result<Vec<Option<String>>> {
        let mut texts = Vec::new();
        for (key, value) in self.partitioning.fields.iter().zip(values) {
            // A void key is always NULL, and its column may have been dropped.
            if value.is_null() {
                texts.push(None);
                continue;
            }
            let ty = match (&key.transform, self.flavor) {
                // DuckLake writes days since 1970 as a number, where Iceberg writes a date.
                (Transform::Epoch(_), ParquetFlavor::DuckDb) => Type::Int64,
                (transform, _) => transform.result_type(&schema.field(key.source)?.ty)?,
            };
            texts.push(Some(value.to_text(&ty)?));
        }
        Ok(texts)
    }
}

/// A file or folder that exists if [`Layout::folder`] leads this process to where the table's readers look.
///
/// A path can lead elsewhere when it is relative, starts with `~`, was overridden, or is not mounted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Landmark {
    /// Its location. A folder's ends in `/`.
    pub location: String,
    /// Whether the doubt is too slight to be worth a request to an object store.
    pub only_on_disk: bool,
    /// The cause and the remedy to report if it is missing.
    pub if_missing: String,
}

/// How rows are taken out of a data file that keeps some.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum WriteMode {
    /// A delete file hides them. This is fast, and leaves work for every reader.
    MergeOnRead,
    /// A copy without them replaces the file.
    CopyOnWrite,
}

/// A table's mode for each kind of change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WriteModes {
    /// For deletes, and for overwrites by condition or partition.
    pub delete: ModeSetting,
    /// For updates.
    pub update: ModeSetting,
    /// For merges, and for overwrites by key.
    pub merge: ModeSetting,
}

/// One of a table's [`WriteModes`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModeSetting {
    /// The mode.
    pub mode: WriteMode,
    /// The table property that would allow masking, if the mode is copy-on-write only because it is unset.
    pub unset_property: Option<String>,
}

impl From<WriteMode> for ModeSetting {
    fn from(mode: WriteMode) -> Self {
        Self { mode, unset_property: None }
    }
}

/// Where formats disagree on how a type is laid out in Parquet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ParquetFlavor {
    /// As DuckDB writes.
    DuckDb,
    /// As the Iceberg specification prescribes.
    Iceberg,
}

/// A Parquet compression codec.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names are Parquet's")]
pub enum Codec {
    Uncompressed,
    Snappy,
    Gzip,
    Brotli,
    Lz4,
    Zstd,
}

impl Codec {
    /// The codec of that name, in any letter case.
    pub fn from_name(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().as_str() {
            "uncompressed" | "none" => Self::Uncompressed,
            "snappy" => Self::Snappy,
            "gzip" => Self::Gzip,
            "brotli" => Self::Brotli,
            "lz4" | "lz4_raw" => Self::Lz4,
            "zstd" => Self::Zstd,
            _ => return None,
        })
    }
}

/// The kind of delete file that a table takes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DeleteEncoding {
    /// Parquet paths and positions. A file that carries older positions dates each one in a third column.
    DatedPositions,
    /// Parquet paths and positions under Iceberg's field ids.
    Positions(Codec),
    /// A Puffin file with one deletion vector.
    Vector,
    /// None: files can only be dropped or rewritten. The text says why, and what to change.
    Refused(String),
}
