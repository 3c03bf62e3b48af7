//! The vocabulary and the decisions of lakecull.
//!
//! This crate does no I/O and knows no runtime, driver, store or query engine. A catalog describes a table as a
//! [`TableState`]; a [`predicate`] and [`decide()`] turn that into a [`ChangeSet`]; [`Expectations`] say whether the
//! change may still be committed.
//!
//! What a scan needs implements `serde`'s traits, so that it can run in another process. That form is for processes of
//! one release, never for storing.

mod catalog;
mod change;
mod conflict;
mod decide;
pub mod erasure;
mod error;
mod expectations;
mod facts;
mod file_key;
mod history;
mod id;
mod layout;
mod maintenance;
mod name;
pub mod partition;
mod positions;
pub mod predicate;
mod schema;
mod sort;
mod swap;
mod table;
mod types;
pub mod value;

pub use catalog::{
    Begun, Catalog, Filter, Inventory, LoadRequest, MetadataReader, MetadataWriter, NewTable, PendingCommit, Selection,
    TableSettings,
};
pub use change::{ChangeSet, Effect, FileChange, Lineage, NewDataFile, WrittenColumn, WrittenDelete};
pub use conflict::{Conflict, ConflictReason, Isolation};
pub use decide::{Decision, DeleteContent, Matches, OldDelete, count_without_reading, decide};
pub use error::{Error, ErrorKind, Result, add_counts};
pub use expectations::{Expectations, ReadSet};
pub use facts::{BucketFact, ColumnFacts, Facts};
pub use file_key::FileKey;
pub use history::{CommitRecord, Footprint, HistoryEntry, OnceKey, Operation};
pub use id::{DataFileId, DeleteId, FieldId, InlinedRowKey, RowId, SnapshotId, TableId};
pub use layout::{Codec, DeleteEncoding, Landmark, Layout, ModeSetting, ParquetFlavor, WriteMode, WriteModes};
pub use maintenance::{
    CleanupScope, Doubt, ExpireRequest, Expired, Ledger, ListedFile, Maintenance, ReleasedFile, TableFolder, file_name,
};
pub use name::{TableName, nearest};
pub use positions::{DatedPositions, Positions};
pub use schema::{ColumnDefault, Field, Schema};
pub use sort::{SortKey, SortOrder};
pub use swap::{FileEntry, FilePast, FileScope, Lifetime, Replacement, StoredPartition, Swap};
pub use table::{
    Carry, ColumnLookup, ConstantColumn, DataFile, DeleteSource, ExistingDelete, FileFormat, InlinedRows, NameMapping,
    OnRetire, Payload, StoredFile, TableState,
};
pub use types::{Carried, Type};
pub use value::{Value, Zone};
