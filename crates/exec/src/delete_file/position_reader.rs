//! Reading a Parquet file of paths and positions, perhaps with dates.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Int64Type};
use bytes::Bytes;
use lakecull_core::{DatedPositions, FileKey, Positions, Result, SnapshotId, Type, Zone};

use super::{DATE_NAME, ICEBERG_IDS};
use crate::bitmap::PositionCollector;
use crate::parquet_file::columns::{Batches, Column};
use crate::parquet_file::{FileBytes, ParquetFile};

/// The positions for each data file, by the path that the delete file calls it.
pub(crate) type ByPath = HashMap<Box<[u8]>, Positions>;

/// A position file whose columns have been found.
pub(crate) struct PositionFile {
    file: Arc<ParquetFile>,
    path: Arc<Column>,
    position: Arc<Column>,
    date: Option<Arc<Column>>,
}

impl PositionFile {
    pub(crate) fn new(location: &str, key: Option<&FileKey>, bytes: Bytes) -> Result<Self> {
        let file = Arc::new(ParquetFile::from_bytes(location, key, bytes)?);
        let columns = file.metadata.file_metadata().schema().get_fields();
        let column = |index: usize, ty: Type, stored: &[DataType]| {
            let found = (index < columns.len()).then(|| Column::at(&file, index, ty)).transpose()?;
            let found = found.filter(|column| column.leaf().is_some_and(|leaf| stored.contains(&leaf.stored)));
            found.map(Arc::new).ok_or_else(|| file.damaged("its columns are not a path and 64-bit positions"))
        };
        // Iceberg's files name these columns by field id. DuckLake's have other ids, and are read by column order.
        let [path, position] = [0, 1].map(|place| Column::index_of(&file, ICEBERG_IDS[place]).unwrap_or(place));
        let dated = columns.get(2).is_some_and(|column| column.name() == DATE_NAME);
        Ok(Self {
            path: column(path, Type::Varchar, &[DataType::Utf8])?,
            position: column(position, Type::Int64, &[DataType::Int64])?,
            date: dated.then(|| column(2, Type::Int64, &[DataType::Int64])).transpose()?,
            file,
        })
    }

    pub(crate) fn rows(&self) -> u64 {
        self.file.rows()
    }

    /// Whether it has a copy of each deleted row, as Iceberg allows.
    pub(crate) fn has_rows(&self) -> bool {
        self.file.metadata.file_metadata().schema().get_fields().iter().any(|column| column.name() == "row")
    }

    /// Every position, whatever its path. Those without a date of their own get `since`.
    pub(crate) fn positions(&self, since: Option<SnapshotId>) -> Result<DatedPositions> {
        let mut groups: BTreeMap<Option<SnapshotId>, PositionCollector> = BTreeMap::new();
        self.for_each_batch(self.date.as_ref(), |positions, dates| {
            let Some(dates) = dates else {
                let group = groups.entry(since).or_default();
                return positions.iter().for_each(|position| group.push(position.cast_unsigned()));
            };
            let mut rest = positions;
            for run in dates.as_primitive::<Int64Type>().values().chunk_by(i64::eq) {
                let group = groups.entry(Some(SnapshotId::new(run[0]))).or_default();
                rest[..run.len()].iter().for_each(|position| group.push(position.cast_unsigned()));
                rest = &rest[run.len()..];
            }
        })?;
        let mut dated = DatedPositions::default();
        groups.into_iter().for_each(|(date, group)| dated.add(date, group.finish()));
        Ok(dated)
    }

    pub(crate) fn by_path(&self) -> Result<ByPath> {
        let mut files = ByPath::new();
        self.for_each_batch(Some(&self.path), |positions, paths| {
            let Some(paths) = paths.map(|paths| paths.as_string::<i32>()) else { return };
            let mut start = 0;
            while start < positions.len() {
                let path = paths.value(start);
                let end = (start..positions.len()).find(|row| paths.value(*row) != path).unwrap_or(positions.len());
                let mut run = PositionCollector::default();
                positions[start..end].iter().for_each(|position| run.push(position.cast_unsigned()));
                *files.entry(path.as_bytes().into()).or_default() |= run.finish();
                start = end;
            }
        })?;
        Ok(files)
    }

    /// Visits the positions, none negative, beside another column without NULLs.
    fn for_each_batch(
        &self,
        beside: Option<&Arc<Column>>,
        mut visit: impl FnMut(&[i64], Option<&ArrayRef>),
    ) -> Result<()> {
        let source = FileBytes::direct(&self.file);
        for (index, group) in self.file.groups.iter().enumerate().filter(|(_, group)| group.rows > 0) {
            let columns = [&self.position].into_iter().chain(beside).cloned().collect();
            let mut batches = Batches::new(&source, index, columns, &BooleanBuffer::new_set(group.rows), Zone::UTC)?;
            while let Some((_, arrays)) = batches.next_batch()? {
                let positions = arrays[0].as_primitive::<Int64Type>().values();
                if arrays.iter().any(|array| array.null_count() > 0) {
                    return Err(self.file.damaged("it holds a NULL"));
                }
                if positions.iter().fold(0, |all, position| all | position) < 0 {
                    return Err(self.file.damaged("it holds a negative position"));
                }
                visit(positions, arrays.get(1));
            }
        }
        Ok(())
    }
}
