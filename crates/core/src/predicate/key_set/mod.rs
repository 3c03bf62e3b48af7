//! Sets of keys: lists of rows to delete, the partitions of an input, equality deletes.

mod index;
mod judge;
mod part;

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use serde::{Deserialize, Serialize};

use self::index::Index;
use self::part::{Part, Stored};
use super::columns::Columns;
use super::kernel::{Cells, confirm, test_values, uniform};
use super::key::Key;
use crate::partition::Transform;
use crate::{Error, FieldId, Result, Type, Value, Zone};

/// One part of a key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
pub struct KeySetBuilder {
    columns: Vec<KeyColumn>,
    zone: Zone,
    stored: Vec<Stored>,
    index: Index,
    duplicate: Option<Vec<Value>>,
}

impl KeySetBuilder {
    /// For keys of these parts. `zone` is for the transforms.
    pub fn new(columns: Vec<KeyColumn>, zone: Zone) -> Result<Self> {
        if columns.is_empty() {
            return Err(Error::invalid("a key needs at least one column"));
        }
        let stored = columns.iter().map(|column| Stored::new(column.transform.result_type(&column.ty)?));
        Ok(Self { stored: stored.collect::<Result<_>>()?, columns, zone, index: Index::default(), duplicate: None })
    }

    /// Adds keys: one array per part, in the Arrow form of its transform's result type.
    pub fn push(&mut self, parts: &[ArrayRef]) -> Result<()> {
        let rows = parts.first().map_or(0, |part| part.len());
        if parts.len() != self.stored.len() || parts.iter().any(|part| part.len() != rows) {
            return Err(Error::invalid(format!("keys need {} arrays of one length", self.stored.len())));
        }
        let cells =
            parts.iter().zip(&self.stored).map(|(part, stored)| stored.cells_of(part)).collect::<Result<Vec<_>>>()?;
        for row in 0..rows {
            if !self.insert(cells.iter().map(|cells| cells.get(row)))? && self.duplicate.is_none() {
                self.duplicate = Some(parts.iter().map(|part| Value::from_array(part, row)).collect::<Result<_>>()?);
            }
        }
        Ok(())
    }

    /// Adds a key, and says whether it is new.
    pub(super) fn insert<'a>(&mut self, key: impl Iterator<Item = Key<'a>> + Clone) -> Result<bool> {
        let is_new = self.index.add(&self.stored, key.clone())?;
        if is_new {
            self.stored.iter_mut().zip(key).for_each(|(stored, part)| stored.push(&part));
        }
        Ok(is_new)
    }

    /// The set.
    pub fn finish(self) -> Result<KeySet> {
        let Self { columns, zone, stored, index, duplicate } = self;
        let parts = stored.into_iter().map(Part::new).collect();
        Ok(KeySet { columns, zone, parts, index, duplicate })
    }
}

/// A set of single or composite keys. Parts compare as in SQL, except that NULL equals NULL.
#[derive(Debug)]
pub struct KeySet {
    columns: Vec<KeyColumn>,
    zone: Zone,
    parts: Vec<Part>,
    index: Index,
    duplicate: Option<Vec<Value>>,
}

impl KeySet {
    /// The number of distinct keys.
    pub fn len(&self) -> usize {
        self.index.len()
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The parts of a key.
    pub fn columns(&self) -> &[KeyColumn] {
        &self.columns
    }

    /// Some key that was added more than once.
    pub fn duplicate(&self) -> Option<&[Value]> {
        self.duplicate.as_deref()
    }

    /// Numbers the keys that some of these rows hold, in the rows' order, leaving out most repeats.
    ///
    /// Only equal keys share a number, and a copy of the set in another process gives the same numbers.
    pub fn numbers(&self, columns: &Columns, rows: &BooleanBuffer, found: &mut Vec<u32>) -> Result<()> {
        let cells = self.cells(columns)?;
        let mut add = |number| {
            if found.last() != Some(&number) {
                found.push(number);
            }
        };
        match (self.parts.as_slice(), cells.as_slice()) {
            // This spares a lookup that would miss the cache.
            ([part], [cells]) if part.is_sifted_exactly() && !part.has_null() => {
                rows.set_indices().filter_map(|row| part.place_in_sieve(&cells.get(row))).for_each(&mut add);
            }
            _ => rows.set_indices().filter_map(|row| self.key_of(&cells, row)).for_each(&mut add),
        }
        Ok(())
    }

    pub(super) fn evaluate(&self, columns: &Columns) -> Result<BooleanBuffer> {
        match (self.columns.as_slice(), self.parts.as_slice()) {
            ([KeyColumn { field, ty, transform: Transform::Identity }], [part]) => {
                test_values(columns.get(*field)?, part.has_null(), &|values| {
                    let cells = [Cells::of_plain(values, ty)?];
                    Ok(if part.is_sifted_exactly() { part.sift(&cells[0]) } else { self.members(&cells, values.len()) })
                })
            }
            _ => Ok(self.members(&self.cells(columns)?, columns.rows())),
        }
    }

    pub(super) fn points(&self, limit: usize) -> Option<Vec<Value>> {
        match (self.columns.as_slice(), self.parts.as_slice()) {
            ([KeyColumn { ty, transform: Transform::Identity, .. }], [part]) if self.len() <= limit => {
                part.sorted.iter().map(|id| part.stored.get(*id).to_value(ty)).collect()
            }
            _ => None,
        }
    }

    pub(super) fn zone(&self) -> Zone {
        self.zone
    }

    /// Every part of the first key, then of the second, and so on.
    pub(super) fn keys(&self) -> impl Iterator<Item = Key<'_>> {
        (0..=u32::MAX).take(self.len()).flat_map(|id| self.parts.iter().map(move |part| part.stored.get(id)))
    }

    pub(super) fn uses_zone(&self) -> bool {
        self.columns
            .iter()
            .any(|column| matches!((&column.transform, &column.ty), (Transform::Calendar(_), Type::TimestampTz(_))))
    }

    fn cells(&self, columns: &Columns) -> Result<Vec<Cells>> {
        let cells = |(KeyColumn { field, ty, transform }, part): (&KeyColumn, &Part)| match transform {
            Transform::Identity => Cells::of(columns.get(*field)?, ty),
            _ => Cells::of(&transform.apply(&columns.get_as(*field, ty)?, ty, self.zone)?, &part.stored.ty),
        };
        self.columns.iter().zip(&self.parts).map(cells).collect()
    }

    fn members(&self, cells: &[Cells], rows: usize) -> BooleanBuffer {
        confirm(&self.sift(cells, rows), |row| self.key_of(cells, row).is_some())
    }

    /// The rows whose every part may be some key's.
    fn sift(&self, cells: &[Cells], rows: usize) -> BooleanBuffer {
        self.parts.iter().zip(cells).fold(uniform(rows, true), |passed, (part, cells)| &passed & &part.sift(cells))
    }

    fn key_of(&self, cells: &[Cells], row: usize) -> Option<u32> {
        self.lookup(cells.iter().map(|cells| cells.get(row)))
    }

    fn lookup<'a>(&self, key: impl Iterator<Item = Key<'a>> + Clone) -> Option<u32> {
        self.index.find(self.parts.iter().map(|part| &part.stored), key)
    }
}
