use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A snapshot of a table. Ids compare as numbers, which rise with time in DuckLake and are random in Iceberg.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SnapshotId(i64);

impl SnapshotId {
    /// The snapshot with this number.
    pub const fn new(id: i64) -> Self {
        Self(id)
    }

    /// The number that the catalog stores.
    pub const fn get(self) -> i64 {
        self.0
    }
}

impl fmt::Display for SnapshotId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A column or nested field. It survives renames and is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FieldId(pub i32);

impl FieldId {
    /// Both formats reserve this for a row's id.
    pub const ROW_ID: Self = Self(2_147_483_540);
}

/// The identity of a row, which follows it from file to file. Never a position in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RowId(pub i64);

macro_rules! catalog_key {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum $name {
            /// The catalog numbers it.
            Number(i64),
            /// The catalog knows it by a name, such as a path or a UUID.
            Name(Arc<str>),
        }
    };
}

catalog_key! {
    /// A table. It survives renames; a table created again has another.
    TableId
}
catalog_key! {
    /// A data file. Equal ids in two loads of one table mean the same rows at the same positions.
    DataFileId
}
catalog_key! {
    /// One of the deletes on a data file.
    DeleteId
}

/// One version of a row that is kept in the catalog. An update reuses the row id, so the id alone is not enough.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct InlinedRowKey {
    /// The catalog table that holds the row.
    pub store: Arc<str>,
    /// The row.
    pub row: RowId,
    /// The snapshot that wrote this version.
    pub since: SnapshotId,
}
