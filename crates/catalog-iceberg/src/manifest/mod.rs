//! Manifest lists and manifests.

pub(crate) mod bound;
mod entry;
mod list;
mod merge;
mod metrics;
mod partition;
mod revise;
mod schemas;
mod write;

pub(crate) use self::entry::{Content, Entry, Metrics, read_entries, unlisted};
pub(crate) use self::list::{Counts, FieldSummary, ManifestFile, read_list, write_list};
pub(crate) use self::merge::{Merged, merge};
pub(crate) use self::metrics::{ColumnMetrics, MetricsPlan};
pub(crate) use self::partition::{Partition, summarize};
pub(crate) use self::revise::{Revised, RevisedFile, Status, revise};
pub(crate) use self::write::{EntryFate, EntryFates, NewEntry, NewManifest, rewrite, write_added};

/// The field ids that the Iceberg specification gives to the parts of a manifest entry.
mod id {
    pub(super) const STATUS: i32 = 0;
    pub(super) const SNAPSHOT: i32 = 1;
    pub(super) const DATA_FILE: i32 = 2;
    pub(super) const SEQUENCE_NUMBER: i32 = 3;
    pub(super) const FILE_SEQUENCE_NUMBER: i32 = 4;
    pub(super) const PATH: i32 = 100;
    pub(super) const FORMAT: i32 = 101;
    pub(super) const PARTITION: i32 = 102;
    pub(super) const RECORD_COUNT: i32 = 103;
    pub(super) const SIZE: i32 = 104;
    pub(super) const BLOCK_SIZE: i32 = 105;
    pub(super) const COLUMN_SIZES: i32 = 108;
    pub(super) const VALUE_COUNTS: i32 = 109;
    pub(super) const NULL_COUNTS: i32 = 110;
    pub(super) const LOWER_BOUNDS: i32 = 125;
    pub(super) const UPPER_BOUNDS: i32 = 128;
    pub(super) const KEY_METADATA: i32 = 131;
    pub(super) const SPLIT_OFFSETS: i32 = 132;
    pub(super) const CONTENT: i32 = 134;
    pub(super) const EQUALITY_IDS: i32 = 135;
    pub(super) const NAN_COUNTS: i32 = 137;
    pub(super) const SORT_ORDER: i32 = 140;
    pub(super) const FIRST_ROW_ID: i32 = 142;
    pub(super) const REFERENCED_FILE: i32 = 143;
    pub(super) const CONTENT_OFFSET: i32 = 144;
    pub(super) const CONTENT_SIZE: i32 = 145;
}

/// An entry's status.
mod status {
    pub(super) const EXISTING: i64 = 0;
    pub(super) const ADDED: i64 = 1;
    pub(super) const DELETED: i64 = 2;
}

/// The column of a position delete file that names the data file.
pub(crate) const DELETED_PATH: lakecull_core::FieldId = lakecull_core::FieldId(2_147_483_546);

fn required<T>(value: Option<T>, name: &str) -> lakecull_core::Result<T> {
    value.ok_or_else(|| lakecull_core::Error::corrupt(format!("an entry has no {name}")))
}
