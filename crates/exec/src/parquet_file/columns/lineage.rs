//! Row lineage: the id and the version of each row, which a file either stores or leaves to its catalog entry.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::datatypes::Int64Type;
use lakecull_core::{Error, Field, FieldId, Lineage, ParquetFlavor, Result, RowId, Type};

use super::{Column, TableFile};

pub(crate) const ROW_ID: FieldId = FieldId::ROW_ID;
/// Iceberg's `_last_updated_sequence_number`. DuckLake dates rows and deletes under the same id.
pub(crate) const ROW_VERSION: FieldId = FieldId(2_147_483_539);

/// The columns that follow a table's own in a file that keeps this lineage.
pub(crate) fn lineage_fields(lineage: Lineage, flavor: ParquetFlavor) -> Vec<Field> {
    let (id, version) = match flavor {
        ParquetFlavor::DuckDb => ("_ducklake_internal_row_id", "_ducklake_internal_snapshot_id"),
        ParquetFlavor::Iceberg => ("_row_id", "_last_updated_sequence_number"),
    };
    let (id, version) = (Field::new(ROW_ID, id, Type::Int64), Field::new(ROW_VERSION, version, Type::Int64));
    match lineage {
        Lineage::Fresh => Vec::new(),
        Lineage::KeepsIds => vec![id],
        Lineage::KeepsIdsAndVersions => vec![id, version],
    }
}

/// The value of a lineage column in a row that stores none.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Inherited {
    /// This id plus the row's position.
    RowId(RowId),
    Version(i64),
    /// NULL. The files of an Iceberg table have no row ids until its first commit at version 3.
    Unassigned,
    /// There must be no such row: in a DuckLake every row has an id.
    Nothing,
}

impl TableFile {
    /// The column `rowid` of a condition. A NULL there would quietly match nothing, so rows without ids are refused.
    pub(super) fn row_ids(&self) -> Result<Column> {
        match self.lineage_columns(Lineage::KeepsIds, ParquetFlavor::DuckDb)?.pop() {
            Some(Column::Lineage(None, Inherited::Nothing)) | None => Err(Error::unsupported(format!(
                "the rows of {} have no rowid; an Iceberg table has them from its first commit at version 3",
                self.parquet.location
            ))),
            Some(column) => Ok(column),
        }
    }

    /// The columns of [`lineage_fields`].
    pub(crate) fn lineage_columns(&self, lineage: Lineage, flavor: ParquetFlavor) -> Result<Vec<Column>> {
        let column = |field: Field| {
            let inherited = match (self.entry.first_row_id, self.entry.version) {
                (Some(first), _) if field.id == ROW_ID => Inherited::RowId(first),
                (Some(_), Some(version)) => Inherited::Version(version),
                (None, Some(version)) if field.id == ROW_VERSION && flavor == ParquetFlavor::DuckDb => {
                    Inherited::Version(version)
                }
                _ if flavor == ParquetFlavor::Iceberg => Inherited::Unassigned,
                _ => Inherited::Nothing,
            };
            let index = Column::index_of(&self.parquet, field.id.0);
            let stored = match index.map(|index| Column::at(&self.parquet, index, Type::Int64)).transpose()? {
                Some(Column::Stored(stored)) => Some(stored),
                _ => None,
            };
            Ok(Column::Lineage(stored, inherited))
        };
        lineage_fields(lineage, flavor).into_iter().map(column).collect()
    }
}

impl Inherited {
    /// The values of the rows at these positions: those that are stored, and otherwise the inherited ones.
    pub(super) fn fill(self, stored: Option<ArrayRef>, positions: &[u64], location: &str) -> Result<ArrayRef> {
        if let Some(complete) = stored.as_ref().filter(|stored| stored.null_count() == 0) {
            return Ok(Arc::clone(complete));
        }
        let unknown = || Error::corrupt(format!("neither the catalog nor {location} gives the ids of its rows"));
        match (self, &stored, positions.last()) {
            (Self::Version(version), None, _) => return Ok(Arc::new(Int64Array::from_value(version, positions.len()))),
            (Self::RowId(first), None, Some(last)) if first.0.checked_add_unsigned(*last).is_some() => {
                let ids = positions.iter().map(|position| first.0.wrapping_add_unsigned(*position));
                return Ok(Arc::new(Int64Array::from_iter_values(ids)));
            }
            _ => {}
        }
        let mut stored = stored.iter().flat_map(|stored| stored.as_primitive::<Int64Type>());
        let values = positions.iter().map(|position| match (stored.next().flatten(), self) {
            (Some(value), _) | (None, Self::Version(value)) => Ok(Some(value)),
            (None, Self::RowId(first)) => first.0.checked_add_unsigned(*position).map(Some).ok_or_else(unknown),
            (None, Self::Unassigned) => Ok(None),
            (None, Self::Nothing) => Err(unknown()),
        });
        Ok(Arc::new(values.collect::<Result<Int64Array>>()?))
    }
}
