//! Partition specs, their transforms, and what a partition value proves.
#![allow(unused_variables, clippy::todo)]

use arrow::array::ArrayRef;

use crate::{ColumnFacts, FieldId, Result, Type, Value, Zone};

/// How a table's rows are divided among files.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PartitionSpec {
    /// The catalog's id for the spec, if the table has one.
    pub id: Option<i64>,
    /// The keys, in order.
    pub fields: Vec<PartitionField>,
}

/// One key of a partition spec.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartitionField {
    /// The column that it is computed from.
    pub source: FieldId,
    /// How.
    pub transform: Transform,
    /// The key in `key=value/` folders.
    pub name: String,
}

/// A function from a column's value to a partition value. NULL gives NULL.
#[derive(Clone, Debug, PartialEq, Eq)]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Period {
    Year,
    Month,
    Day,
    Hour,
}

/// A hash into a number of buckets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bucket {
    /// How many.
    pub count: u32,
    /// Which bytes of a value are hashed.
    pub scheme: BucketScheme,
}

/// The formats hash the same way, but not the same bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are the formats'")]
pub enum BucketScheme {
    DuckLake,
    Iceberg,
}

impl Bucket {
    /// The bucket of a value that is not NULL.
    pub fn index(self, value: &Value, ty: &Type) -> Result<u32> {
        todo!()
    }
}

impl Transform {
    /// The type of the partition value. Fails if the transform does not apply to the source type.
    pub fn result_type(&self, source: &Type) -> Result<Type> {
        todo!()
    }

    /// The partition value of each row, from and to the types' [Arrow forms](Type::to_arrow).
    pub fn apply(&self, values: &ArrayRef, source: &Type, zone: Zone) -> Result<ArrayRef> {
        todo!()
    }

    /// What a file's partition value proves about its source column, whatever zone the writer was in.
    pub fn source_facts(&self, partition_value: &Value, source: &Type) -> ColumnFacts {
        todo!()
    }

    /// What facts about the source column prove about the result of [`apply`](Self::apply).
    pub fn result_facts(&self, facts: &ColumnFacts, source: &Type, zone: Zone) -> ColumnFacts {
        todo!()
    }
}

/// A partition key as a user asks for it. Each format gives the function its own meaning.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartitionRequest {
    /// The name of the top-level source column.
    pub column: String,
    /// The function of it.
    pub function: PartitionFunction,
}

/// The function in a [`PartitionRequest`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PartitionFunction {
    /// `region`
    Identity,
    /// `year(ts)`, `month(ts)`, `day(ts)`, `hour(ts)`
    Period(Period),
    /// `bucket(16, id)`
    Bucket(u32),
    /// `truncate(4, code)`
    Truncate(u32),
}

impl PartitionRequest {
    /// Reads a list such as `region, year(ts), bucket(16, "user id")`.
    pub fn parse_list(text: &str) -> Result<Vec<Self>> {
        todo!()
    }
}
