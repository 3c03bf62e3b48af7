//! Sets of row keys: lists of rows to delete, the partitions of an input, equality deletes.

use std::sync::OnceLock;

use arrow::array::ArrayRef;
use serde::{Deserialize, Serialize};

use super::computed::computed_id;
use super::term::BoundExpression;
use crate::partition::Transform;
use crate::predicate::keys::{BitmapFilter, HashIndex, IndexedColumn, Packing, RowIndex, SortKey, StoredColumn};
use crate::{Error, FieldId, Result, Type, Value, Zone};

/// One column of a key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyColumn {
    /// The table's field, or an id that no table has if the value is computed. See [`KeySet::fields`].
    pub field: FieldId,
    /// The field's type.
    pub ty: Type,
    /// What is applied to a row's value before it is compared with the key.
    pub transform: Transform,
}

/// Collects the keys of a [`KeySet`], and drops repeats.
#[derive(Debug)]
pub struct KeySetBuilder {
    columns: Vec<KeyColumn>,
    pub(super) inputs: Vec<(FieldId, BoundExpression)>,
    zone: Zone,
    stored: Vec<StoredColumn>,
    index: HashIndex,
    duplicate: Option<Vec<Value>>,
}

impl KeySetBuilder {
    /// For keys of these columns. `zone` is for the transforms.
    pub fn new(columns: Vec<KeyColumn>, zone: Zone) -> Result<Self> {
        if columns.is_empty() {
            return Err(Error::invalid("a key needs at least one column"));
        }
        let stored = columns.iter().map(|column| StoredColumn::new(column.transform.result_type(&column.ty)?));
        let stored = stored.collect::<Result<_>>()?;
        Ok(Self { stored, columns, inputs: Vec::new(), zone, index: HashIndex::default(), duplicate: None })
    }

    /// For keys that are compared with the values of these expressions, such as `lower(email)`.
    pub fn of_expressions(expressions: Vec<BoundExpression>, zone: Zone) -> Result<Self> {
        let (mut columns, mut inputs) = (Vec::new(), Vec::new());
        for (index, expression) in expressions.into_iter().enumerate() {
            let field = expression.as_column().unwrap_or_else(|| computed_id(index));
            columns.push(KeyColumn { field, ty: expression.ty().clone(), transform: Transform::Identity });
            if expression.as_column().is_none() {
                expression.confirm_repeatable()?;
                inputs.push((field, expression));
            }
        }
        Ok(Self { inputs, ..Self::new(columns, zone)? })
    }

    /// Adds keys: one array per column, in the Arrow form of its transform's result type.
    pub fn push(&mut self, arrays: &[ArrayRef]) -> Result<()> {
        let rows = arrays.first().map_or(0, |array| array.len());
        if arrays.len() != self.stored.len() || arrays.iter().any(|array| array.len() != rows) {
            return Err(Error::invalid(format!("keys need {} arrays of one length", self.stored.len())));
        }
        let columns = arrays.iter().zip(&self.stored).map(|(array, stored)| stored.keys_of(array));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        for row in 0..rows {
            if !self.insert(columns.iter().map(|column| column.get(row)))? && self.duplicate.is_none() {
                self.duplicate = Some(arrays.iter().map(|array| Value::from_array(array, row)).collect::<Result<_>>()?);
            }
        }
        Ok(())
    }

    /// Adds a key, and says whether it is new.
    pub(crate) fn insert<'a>(&mut self, key: impl Iterator<Item = SortKey<'a>> + Clone) -> Result<bool> {
        let is_new = self.index.add(&self.stored, key.clone())?;
        if is_new {
            for (stored, value) in self.stored.iter_mut().zip(key) {
                stored.push(&value);
            }
        }
        Ok(is_new)
    }

    /// Sorts and indexes the keys.
    pub fn finish(self) -> Result<KeySet> {
        let Self { columns, inputs, zone, stored, index, duplicate } = self;
        let values = stored.into_iter().map(IndexedColumn::new).collect();
        Ok(KeySet { columns, inputs, zone, values, index: OnceLock::from(index), packed: OnceLock::new(), duplicate })
    }
}

/// A bit for each combination of the columns' values, if the key has several and they lie close enough together.
fn packed(columns: &[IndexedColumn], keys: usize) -> Option<(Packing, BitmapFilter)> {
    const STEP: usize = 4096;
    let packing = Packing::new(columns.iter().map(IndexedColumn::integer_bounds)).filter(|_| columns.len() > 1)?;
    let numbers = (0..keys).step_by(STEP).flat_map(|start| {
        let arrays: Vec<_> = columns.iter().filter_map(|column| column.integers_from(start, STEP)).collect();
        packing.pack(&arrays, STEP.min(keys - start))
    });
    let members = numbers.map(|number| (number.into(), number.into()));
    let filter = BitmapFilter::exact(0, i128::from(packing.size) - 1, keys, members)?;
    Some((packing, filter))
}

/// A set of single or composite keys. Values compare as in SQL, except that NULL equals NULL.
#[derive(Debug)]
pub struct KeySet {
    columns: Vec<KeyColumn>,
    /// The expression behind each computed column.
    inputs: Vec<(FieldId, BoundExpression)>,
    zone: Zone,
    values: Vec<IndexedColumn>,
    /// This and `packed` are built on first use, since a set that only meets statistics needs neither.
    index: OnceLock<HashIndex>,
    packed: OnceLock<Option<(Packing, BitmapFilter)>>,
    duplicate: Option<Vec<Value>>,
}

impl KeySet {
    /// The keys of an index whose columns have these fields and types, and no transform. They are known to be distinct,
    /// so none is hashed.
    pub fn of_index(columns: Vec<KeyColumn>, index: &RowIndex) -> Result<Self> {
        let arrays = &index.keys.columns;
        if columns.len() != arrays.len() || columns.iter().any(|column| column.transform != Transform::Identity) {
            return Err(Error::invalid(format!("these keys need {} columns without a transform", arrays.len())));
        }
        let (mut builder, rows) = (KeySetBuilder::new(columns, Zone::UTC)?, index.ordered_rows());
        builder.stored.iter_mut().zip(arrays).for_each(|(stored, array)| stored.extend(array, &rows));
        Ok(Self { index: OnceLock::new(), ..builder.finish()? })
    }

    /// The number of distinct keys.
    pub fn len(&self) -> usize {
        self.values.first().map_or(0, |column| column.stored.len())
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The columns of a key.
    pub fn columns(&self) -> &[KeyColumn] {
        &self.columns
    }

    /// The table's fields from which a row's key is made.
    pub fn fields(&self) -> Vec<FieldId> {
        let fields = self.columns.iter().map(|column| column.field);
        super::computed::fields_read(fields, &self.inputs)
    }

    /// Whether some part of a key is compared with an expression rather than a field.
    pub fn is_computed(&self) -> bool {
        !self.inputs.is_empty()
    }

    pub(crate) fn inputs(&self) -> &[(FieldId, BoundExpression)] {
        &self.inputs
    }

    /// Some key that was added more than once.
    pub fn duplicate(&self) -> Option<&[Value]> {
        self.duplicate.as_deref()
    }

    /// For a set of at most `limit` keys of one untransformed column: their values, if each has just one stored form.
    pub(crate) fn points(&self, limit: usize) -> Option<Vec<Value>> {
        let (KeyColumn { ty, .. }, column) = self.only_plain_column()?;
        if self.len() > limit {
            return None;
        }
        column.sorted.iter().map(|number| column.stored.get(*number).to_value(ty)).collect()
    }

    /// The key's column, if there is just one and it has no transform.
    pub(crate) fn only_plain_column(&self) -> Option<(&KeyColumn, &IndexedColumn)> {
        match (self.columns.as_slice(), self.values.as_slice()) {
            ([column], [values]) if column.transform == Transform::Identity => Some((column, values)),
            _ => None,
        }
    }

    /// The keys' values in each of the [`columns`](Self::columns).
    pub(crate) fn values(&self) -> &[IndexedColumn] {
        &self.values
    }

    /// Every value of the first key, then of the second, and so on.
    pub(crate) fn flattened(&self) -> impl Iterator<Item = SortKey<'_>> {
        let numbers = (0..=u32::MAX).take(self.len());
        numbers.flat_map(|number| self.values.iter().map(move |column| column.stored.get(number)))
    }

    /// The number of the key with these values, if it is in the set.
    pub(crate) fn find<'a>(&self, key: impl Iterator<Item = SortKey<'a>> + Clone) -> Option<u32> {
        let stored = self.values.iter().map(|column| &column.stored);
        self.index.get_or_init(|| HashIndex::of_distinct(stored.clone(), self.len())).find(stored, key)
    }

    /// How its keys are packed, and a bit for each, if they can be.
    pub(crate) fn packed(&self) -> Option<&(Packing, BitmapFilter)> {
        self.packed.get_or_init(|| packed(&self.values, self.len())).as_ref()
    }

    pub(crate) fn zone(&self) -> Zone {
        self.zone
    }

    /// Whether a row's key depends on the time zone.
    pub(crate) fn uses_zone(&self) -> bool {
        let takes_calendar_field_of_instant = |column: &KeyColumn| {
            matches!((&column.transform, &column.ty), (Transform::Calendar(_), Type::TimestampTz(_)))
        };
        self.columns.iter().any(takes_calendar_field_of_instant)
            || self.inputs.iter().any(|(_, input)| input.uses_zone())
    }
}
