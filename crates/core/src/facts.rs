//! What statistics and partition values prove about a set of rows.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use crate::partition::Bucket;
use crate::{FieldId, Value};

/// What is certain about one column over a set of rows: a file, a row group or a page.
///
/// Every part may err only towards ignorance. Values are in the column's current type.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ColumnFacts {
    /// No ordinary value is smaller. It need not occur, and is never NULL or NaN.
    pub min: Option<Value>,
    /// No ordinary value is greater. It need not occur, and is never NULL or NaN.
    pub max: Option<Value>,
    /// Some row may hold an ordinary value: neither NULL nor NaN.
    pub may_have_value: bool,
    /// Some row may be NULL.
    pub may_have_null: bool,
    /// Some row may be NaN. Ignored unless the column is a float.
    pub may_have_nan: bool,
    /// Every value that is not NULL hashes to this bucket.
    pub bucket: Option<BucketFact>,
}

/// The bucket that a file's values fall in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BucketFact {
    /// How values are hashed.
    pub function: Bucket,
    /// The result for every value.
    pub index: u32,
}

impl ColumnFacts {
    /// Nothing is known.
    pub const UNKNOWN: Self =
        Self { min: None, max: None, may_have_value: true, may_have_null: true, may_have_nan: true, bucket: None };

    /// Every row holds this value.
    pub fn constant(value: &Value) -> Self {
        let (may_have_null, may_have_nan) = (value.is_null(), value.is_nan());
        let may_have_value = !may_have_null && !may_have_nan;
        let bound = value.is_ordinary().then(|| value.clone());
        Self { min: bound.clone(), max: bound, may_have_value, may_have_null, may_have_nan, bucket: None }
    }

    /// What follows from two sets of facts about the same rows.
    #[must_use]
    pub(crate) fn intersect(self, other: Self) -> Self {
        let tighter = |left: Option<Value>, right: Option<Value>, wanted: Ordering| match (left, right) {
            (Some(left), Some(right)) => Some(if right.compare(&left) == Some(wanted) { right } else { left }),
            (left, right) => left.or(right),
        };
        Self {
            min: tighter(self.min, other.min, Ordering::Greater),
            max: tighter(self.max, other.max, Ordering::Less),
            may_have_value: self.may_have_value && other.may_have_value,
            may_have_null: self.may_have_null && other.may_have_null,
            may_have_nan: self.may_have_nan && other.may_have_nan,
            bucket: self.bucket.or(other.bucket),
        }
    }
}

/// The facts about each column of a set of rows. A column without an entry is unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Facts {
    /// Sorted by id.
    columns: Vec<(FieldId, ColumnFacts)>,
}

impl Facts {
    /// What is known about a column.
    pub fn column(&self, id: FieldId) -> &ColumnFacts {
        static UNKNOWN: ColumnFacts = ColumnFacts::UNKNOWN;
        match self.position(id) {
            Ok(position) => &self.columns[position].1,
            Err(_) => &UNKNOWN,
        }
    }

    /// Adds to what is known about a column.
    pub fn learn(&mut self, id: FieldId, facts: ColumnFacts) {
        match self.position(id) {
            Ok(position) => {
                let known = &mut self.columns[position].1;
                *known = std::mem::replace(known, ColumnFacts::UNKNOWN).intersect(facts);
            }
            Err(position) => {
                // Each file keeps its facts, usually for one or two columns, and `Vec` would make room for four.
                if self.columns.len() < 4 {
                    self.columns.reserve_exact(1);
                }
                self.columns.insert(position, (id, facts));
            }
        }
    }

    fn position(&self, id: FieldId) -> Result<usize, usize> {
        self.columns.binary_search_by_key(&id, |(field, _)| *field)
    }
}
