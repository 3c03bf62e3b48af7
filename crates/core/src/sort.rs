use serde::{Deserialize, Serialize};

use crate::FieldId;
use crate::partition::Transform;

/// The order of the rows within each of a table's data files.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SortOrder {
    /// The id that the catalog records with each file that obeys it, if it records one.
    pub id: Option<i64>,
    /// The keys, the most significant first. There are none if the table is not sorted.
    pub keys: Vec<SortKey>,
}

/// One key of a sort order. Text is ordered by its bytes, `-0.0` comes before `0.0`, and NaN after every number.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SortKey {
    /// The column that it is computed from.
    pub source: FieldId,
    /// How.
    pub transform: Transform,
    /// Whether the greatest value comes first.
    pub descending: bool,
    /// Whether NULL comes first, in either direction.
    pub nulls_first: bool,
}
