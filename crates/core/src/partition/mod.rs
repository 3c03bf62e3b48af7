//! Partition specs, their transforms, and what a partition value proves.
//!
//! Start at [`Transform`]. `apply` computes partition values from rows, `bucket` is the hash behind one transform, and
//! `facts` turns a partition value into bounds on its column and back. `request` parses the keys that a user asks for.

mod apply;
mod bucket;
mod facts;
mod request;
#[cfg(test)]
mod tests;

pub use request::{PartitionFunction, PartitionRequest};

use serde::{Deserialize, Serialize};

use crate::FieldId;

/// How a table's rows are divided among files.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartitionSpec {
    /// The catalog's id for the spec, if the table has one.
    pub id: Option<i64>,
    /// The keys, in order.
    pub fields: Vec<PartitionField>,
}

/// One key of a partition spec.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartitionField {
    /// The column that it is computed from.
    pub source: FieldId,
    /// How.
    pub transform: Transform,
    /// The key in `key=value/` folders.
    pub name: String,
}

/// A function from a column's value to a partition value. NULL gives NULL.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Transform {
    /// The value itself.
    Identity,
    /// A field of the calendar: 2025, 1 to 12, 1 to 31, 0 to 23. Instants are read in the writer's zone.
    Calendar(Period),
    /// Whole periods since 1970, in UTC.
    Epoch(Period),
    /// A number rounded down to a multiple of this width, or a prefix of this length.
    Truncate(u32),
    /// A hash.
    Bucket(Bucket),
    /// Always NULL.
    Void,
    /// One that lakecull does not know, by name. It proves nothing, and rows cannot be written under it.
    Unknown(String),
}

/// A unit of time to partition by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Period {
    Year,
    Month,
    Day,
    Hour,
}

/// A hash into a number of buckets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bucket {
    /// How many.
    pub count: u32,
    /// Which bytes of a value are hashed.
    pub scheme: BucketScheme,
}

/// The formats hash the same way, but not the same bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names are the formats'")]
pub enum BucketScheme {
    DuckLake,
    Iceberg,
}
