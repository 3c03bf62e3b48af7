//! Conditions on rows: parsed or built, bound to a schema, then judged on statistics and on values.
#![allow(unused_variables, clippy::todo)]

use std::fmt::{self, Debug};
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use chrono::{DateTime, Utc};

use crate::partition::Transform;
use crate::{Facts, FieldId, Result, Schema, Type, Value, Zone};

/// A condition on rows, not yet tied to a table. Cloning is cheap. It displays as SQL.
#[derive(Clone, Debug)]
pub struct Predicate(());

/// What gives meaning to times in a predicate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Clock {
    /// The value of `now()`, fixed for the whole operation.
    pub now: DateTime<Utc>,
    /// The zone of a time without an offset.
    pub zone: Zone,
}

impl Predicate {
    /// Parses the text after SQL's `WHERE`.
    pub fn parse(sql: &str) -> Result<Self> {
        todo!()
    }

    /// TRUE for every row.
    pub fn always() -> Self {
        todo!()
    }

    /// Resolves names and folds constants. `table` is the name that may qualify a column.
    pub fn bind(&self, table: &crate::TableName, schema: &Schema, clock: Clock) -> Result<BoundPredicate> {
        todo!()
    }
}

impl fmt::Display for Predicate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        todo!()
    }
}

/// A predicate whose columns and constants are resolved against one schema. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct BoundPredicate(bool);

/// What facts settle about a set of rows.
#[derive(Clone, Debug)]
pub enum Verdict {
    /// The predicate is TRUE for none.
    Skip,
    /// It is TRUE for all.
    All,
    /// It is TRUE for exactly those rows for which this residual predicate is.
    Scan(BoundPredicate),
}

/// How the rows for which a predicate is TRUE follow from its parts, for a scanner that works column by column.
#[derive(Clone, Copy, Debug)]
pub enum Shape<'a> {
    /// Those for which every part is TRUE. Parts with an opaque test come last.
    All(&'a [BoundPredicate]),
    /// Those for which any part is TRUE.
    Any(&'a [BoundPredicate]),
    /// A pure function of this one column's value, so it may be evaluated on a dictionary.
    Column(FieldId),
    /// Anything else: it must be evaluated on whole rows, once each.
    Rows,
}

impl BoundPredicate {
    /// TRUE for every row.
    pub fn always() -> Self {
        Self(true)
    }

    /// TRUE for no row.
    pub fn never() -> Self {
        Self(false)
    }

    /// TRUE for rows whose key is in the set.
    pub fn keys(keys: Arc<KeySet>) -> Self {
        todo!()
    }

    /// A test that a query engine supplies. It proves nothing on statistics.
    pub fn opaque(test: Arc<dyn OpaqueTest>) -> Self {
        todo!()
    }

    /// TRUE where both are.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        todo!()
    }

    /// Whether it is TRUE for no row, whatever the rows.
    pub fn is_never(&self) -> bool {
        !self.0
    }

    /// Whether the result depends on the clock's zone.
    pub fn uses_zone(&self) -> bool {
        todo!()
    }

    /// The fields that it reads, sorted: top-level columns, or fields nested in structs.
    pub fn columns(&self) -> &[FieldId] {
        &[]
    }

    /// Its outermost structure.
    pub fn shape(&self) -> Shape<'_> {
        todo!()
    }

    /// Judges a non-empty set of rows by what is known of it.
    pub fn verdict(&self, facts: &Facts) -> Verdict {
        todo!()
    }

    /// For a [`Shape::Column`] that is TRUE for at most `limit` values and not for NULL: those values.
    pub fn points(&self, limit: usize) -> Option<Vec<Value>> {
        todo!()
    }

    /// The rows for which it is TRUE.
    pub fn evaluate(&self, columns: &Columns) -> Result<BooleanBuffer> {
        todo!()
    }
}

/// The values of some fields over a run of rows.
///
/// An array has its type's [Arrow form](Type::to_arrow), or a cheaper layout of the same values: a dictionary, any
/// string or binary layout for either, or a narrower integer array (decimals unscaled) for an integer-like type.
/// A nested field is NULL wherever a struct above it is.
#[derive(Clone, Debug)]
pub struct Columns {
    rows: usize,
    arrays: Vec<(FieldId, ArrayRef)>,
}

impl Columns {
    /// Arrays of `rows` values each.
    pub fn new(rows: usize, arrays: Vec<(FieldId, ArrayRef)>) -> Self {
        Self { rows, arrays }
    }

    /// Takes these fields out of a batch of top-level columns, which are found by name.
    pub fn from_batch(schema: &Schema, batch: &RecordBatch, fields: &[FieldId]) -> Result<Self> {
        todo!()
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The values of one field.
    pub fn get(&self, field: FieldId) -> Result<&ArrayRef> {
        let found = self.arrays.iter().find(|(id, _)| *id == field).map(|(_, array)| array);
        found.ok_or_else(|| crate::Error::invalid(format!("field {} was not read", field.0)))
    }
}

/// A condition that only its supplier can evaluate.
pub trait OpaqueTest: Debug + Send + Sync {
    /// The fields that it reads. It is given them in their types' [Arrow forms](Type::to_arrow).
    fn columns(&self) -> &[FieldId];

    /// TRUE, FALSE or NULL for each row.
    fn evaluate(&self, columns: &Columns) -> Result<BooleanArray>;
}

/// One part of a key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyColumn {
    /// The table's field.
    pub field: FieldId,
    /// The field's type.
    pub ty: Type,
    /// What is applied to a row's value before it is compared with the key.
    pub transform: Transform,
}

/// Collects keys.
#[derive(Debug)]
pub struct KeySetBuilder(());

impl KeySetBuilder {
    /// For keys of these parts. `zone` is for the transforms.
    pub fn new(columns: Vec<KeyColumn>, zone: Zone) -> Result<Self> {
        todo!()
    }

    /// Adds keys: one array per part, in the Arrow form of its transform's result type.
    pub fn push(&mut self, parts: &[ArrayRef]) -> Result<()> {
        todo!()
    }

    /// The set.
    pub fn finish(self) -> Result<KeySet> {
        todo!()
    }
}

/// A set of single or composite keys. Parts compare as in SQL, except that NULL equals NULL.
#[derive(Debug)]
pub struct KeySet(());

impl KeySet {
    /// The number of distinct keys.
    pub fn len(&self) -> usize {
        todo!()
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The parts of a key.
    pub fn columns(&self) -> &[KeyColumn] {
        todo!()
    }

    /// Some key that was added more than once.
    pub fn duplicate(&self) -> Option<&[Value]> {
        todo!()
    }

    /// Calls `found` with the index, below [`len`](Self::len), of the key of each row that has one in the set.
    pub fn find(&self, columns: &Columns, found: &mut dyn FnMut(usize)) -> Result<()> {
        todo!()
    }
}
