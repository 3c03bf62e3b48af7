//! Sets of stored rows that a planner finds, reads and then removes.
//!
//! A row's place is one number that says where it is. The places of each data file, and then of each batch of inlined
//! rows, follow those of the one before.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, UInt64Array};
use arrow::compute::take;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::predicate::{Columns, Verdict};
use lakecull_core::{
    DataFile, Error, ErrorKind, FieldId, InlinedRows, Lineage, Matches, Positions, Result, TableState, add_counts,
};

use super::context::ChangeContext;
use super::plan::{Consulted, PlanError};
use super::progress::Stage;
use super::removal::FoundRows;
use crate::bitmap::PositionCollector;
use crate::read::{Reader, Rows};
use crate::workers::spawn;

/// A claim may block every other writer, so it is given up before more rows than this are written.
pub(super) const MAX_ROWS_WRITTEN_UNDER_CLAIM: u64 = 1_000_000;
/// Fewer places of one file than this are marked one by one.
const FEW_PLACES: usize = 128;
/// The files that are searched at once.
const FILES_AT_ONCE: usize = 64;

/// Some rows of one snapshot.
#[derive(Clone)]
pub(super) struct RowMarks {
    table: Arc<TableState>,
    /// The first place of each data file, and then of each inlined batch.
    starts: Arc<[u64]>,
    /// The marked positions in each of those.
    positions: Vec<Positions>,
}

/// Some marked rows of one data file or inlined batch.
pub(super) struct StoredRows {
    /// The columns that were asked for.
    pub(super) batch: RecordBatch,
    /// Where the table keeps row ids.
    pub(super) row_ids: Option<Int64Array>,
    /// Where the table keeps row versions, and they were asked for.
    pub(super) versions: Option<Int64Array>,
    pub(super) places: UInt64Array,
}

impl RowMarks {
    pub(super) fn none(table: &Arc<TableState>) -> Result<Self> {
        let inlined = table.inlined.iter().map(|rows| rows.keys.len() as u64);
        let (mut starts, mut next) = (Vec::new(), 0);
        for rows in table.files.iter().map(|file| file.record_count).chain(inlined) {
            starts.push(next);
            next = add_counts(next, rows)?;
        }
        Ok(Self { table: Arc::clone(table), positions: vec![Positions::new(); starts.len()], starts: starts.into() })
    }

    /// These positions of each data file, and then of each inlined batch.
    pub(super) fn at(table: &Arc<TableState>, positions: Vec<Positions>) -> Result<Self> {
        Ok(Self { positions, ..Self::none(table)? })
    }

    /// The live rows that the predicate of the table's selection picks.
    pub(super) async fn selected(context: &ChangeContext, reader: &Reader) -> Result<Self> {
        let table = reader.table();
        let (mut marks, predicate) = (Self::none(table)?, &table.selection.predicate);
        let search = |index: usize| {
            let (reader, file, predicate) = (reader.clone(), Arc::clone(&table.files[index]), predicate.clone());
            spawn(async move { Ok((index, reader.live(&file, &predicate).await?)) })
        };
        let mut searches = stream::iter(0..table.files.len()).map(search).buffer_unordered(FILES_AT_ONCE).boxed();
        let (mut done, total) = (0u64, rows_in_files(table));
        while let Some((index, positions)) = searches.try_next().await? {
            marks.positions[index] = positions;
            done = done.saturating_add(table.files[index].record_count);
            context.options.tell(Stage::Scanning, done, Some(total));
        }
        for (rows, positions) in table.inlined.iter().zip(&mut marks.positions[table.files.len()..]) {
            let matches = predicate.evaluate(&Columns::from_batch(&table.schema, &rows.batch, predicate.columns())?)?;
            positions.extend(matches.set_indices().map(|row| row as u64));
        }
        Ok(marks)
    }

    /// The rows of `found`, which must all be live.
    pub(super) fn of(table: &Arc<TableState>, found: &FoundRows) -> Result<Self> {
        let mut marks = Self::none(table)?;
        let (in_files, inlined) = marks.positions.split_at_mut(table.files.len());
        for (file, positions) in table.files.iter().zip(in_files) {
            match found.files.get(&file.id).map(Arc::as_ref) {
                Some(Matches::All) => drop(positions.insert_range(0..file.record_count)),
                Some(Matches::Some(some)) => positions.clone_from(some),
                None => {}
            }
        }
        let wanted: foldhash::HashSet<_> = found.inlined.iter().collect();
        for (rows, positions) in table.inlined.iter().zip(inlined) {
            positions.extend((0..).zip(&rows.keys).filter(|(_, key)| wanted.contains(key)).map(|(row, _)| row));
        }
        Ok(marks)
    }

    pub(super) fn len(&self) -> u64 {
        self.positions.iter().map(Positions::len).sum()
    }

    /// All the rows of the data files that have a marked one.
    pub(super) fn rows_around(&self) -> u64 {
        let files = self.table.files.iter().zip(&self.positions).filter(|(_, positions)| !positions.is_empty());
        files.map(|(file, _)| file.record_count).sum()
    }

    /// The data files with a marked row that `other` does not mark.
    pub(super) fn files_beyond(&self, other: &Self) -> Vec<Arc<DataFile>> {
        let files = self.table.files.iter().zip(self.positions.iter().zip(&other.positions));
        files.filter(|(_, (own, others))| !own.is_subset(others)).map(|(file, _)| Arc::clone(file)).collect()
    }

    /// The index of the data file that holds a place. An inlined row's is past the last file.
    pub(super) fn file_of(&self, place: u64) -> usize {
        self.starts.partition_point(|start| *start <= place) - 1
    }

    pub(super) fn mark(&mut self, places: impl IntoIterator<Item = u64>) {
        for place in places {
            let index = self.file_of(place);
            self.positions[index].insert(place - self.starts[index]);
        }
    }

    /// As [`mark`](Self::mark), but quicker for many places.
    pub(super) fn mark_many(&mut self, mut places: Vec<u64>) {
        places.sort_unstable();
        let mut rest = places.as_slice();
        while let Some(first) = rest.first() {
            let index = self.file_of(*first);
            let (start, end) = (self.starts[index], self.starts.get(index + 1).copied());
            let in_file;
            (in_file, rest) = rest.split_at(rest.partition_point(|place| end.is_none_or(|end| *place < end)));
            if in_file.len() < FEW_PLACES {
                self.mark(in_file.iter().copied());
                continue;
            }
            let mut positions = PositionCollector::default();
            in_file.iter().for_each(|place| positions.push(place - start));
            self.positions[index] |= positions.finish();
        }
    }

    /// Its first rows.
    pub(super) fn first(&self, mut rows: usize) -> Self {
        let positions = self.positions.iter().map(|positions| {
            let first: Vec<u64> = positions.iter().take(rows).collect();
            rows -= first.len();
            first.into_iter().collect()
        });
        Self { table: Arc::clone(&self.table), starts: Arc::clone(&self.starts), positions: positions.collect() }
    }

    /// Streams these top-level columns of the rows, in the order of their places.
    pub(super) fn read(
        &self,
        reader: &Reader,
        columns: &[FieldId],
        lineage: Lineage,
    ) -> BoxStream<'static, Result<StoredRows>> {
        let (in_files, inlined) = self.positions.split_at(self.table.files.len());
        let files = self.table.files.iter().zip(in_files).filter(|(_, positions)| !positions.is_empty());
        let files: Vec<_> = files.map(|(file, positions)| (Arc::clone(file), Rows::At(positions.clone()))).collect();
        let mut places = Places { starts: Arc::clone(&self.starts), rest: in_files.to_vec(), index: 0, current: None };
        let from_files = reader.read_with_lineage(files.into_iter(), columns, lineage).map_ok(move |mut batch| {
            let mut last = || batch.remove_column(batch.num_columns() - 1).as_primitive().clone();
            let versions = (lineage == Lineage::KeepsIdsAndVersions).then(&mut last);
            let row_ids = (lineage != Lineage::Fresh).then(&mut last);
            StoredRows { places: places.next(batch.num_rows()), batch, row_ids, versions }
        });

        let inlined = self.table.inlined.iter().zip(inlined).zip(&self.starts[in_files.len()..]);
        let from_catalog = inlined
            .filter(|((_, positions), _)| !positions.is_empty())
            .map(|((rows, positions), start)| self.inlined_rows(rows, &positions.iter().collect(), *start, columns));
        from_files.chain(stream::iter(from_catalog.collect::<Vec<_>>())).boxed()
    }

    fn inlined_rows(
        &self,
        rows: &InlinedRows,
        at: &UInt64Array,
        start: u64,
        columns: &[FieldId],
    ) -> Result<StoredRows> {
        let values = Columns::from_batch(&self.table.schema, &rows.batch, columns)?;
        let arrays =
            columns.iter().map(|id| Ok(take(values.get(*id)?, at, None)?)).collect::<Result<Vec<ArrayRef>>>()?;
        let options = arrow::array::RecordBatchOptions::new().with_row_count(Some(at.len()));
        let ids = Int64Array::from_iter_values(rows.keys.iter().map(|key| key.row.0));
        Ok(StoredRows {
            batch: RecordBatch::try_new_with_options(self.table.schema.to_arrow(columns)?, arrays, &options)?,
            row_ids: Some(take(&ids, at, None)?.as_primitive().clone()),
            versions: None,
            places: at.unary(|position| start + position),
        })
    }

    /// The rows for a `RowRemover`. Every file that statistics did not rule out counts as searched.
    pub(super) fn into_found(self) -> FoundRows {
        let (inlined, predicate) = (self.consulted().inlined, &self.table.selection.predicate);
        let files = self.table.files.iter().zip(self.positions);
        let files = files.filter(|(file, positions)| {
            !positions.is_empty() || !matches!(predicate.verdict(&file.facts), Verdict::Skip)
        });
        let files = files.map(|(file, positions)| (file.id.clone(), Arc::new(Matches::Some(positions))));
        FoundRows { files: files.collect(), inlined, scanned: true }
    }

    /// The files that hold its rows, and its inlined rows.
    pub(super) fn consulted(&self) -> Consulted {
        let (in_files, inlined) = self.positions.split_at(self.table.files.len());
        let files = self.table.files.iter().zip(in_files).filter(|(_, positions)| !positions.is_empty());
        let inlined = self.table.inlined.iter().zip(inlined).flat_map(|(rows, positions)| {
            (0..).zip(&rows.keys).filter(|(row, _)| positions.contains(*row)).map(|(_, key)| key.clone())
        });
        Consulted { files: files.map(|(file, _)| Arc::clone(file)).collect(), inlined: inlined.collect() }
    }

    /// Whether both mark the same rows under the same ids. A stored row never changes, so their values agree too.
    pub(super) fn same_rows(&self, other: &Self) -> bool {
        let in_files = |marks: &'_ Self| {
            let files = marks.table.files.iter().zip(&marks.positions).filter(|(_, positions)| !positions.is_empty());
            files.map(|(file, positions)| (file.id.clone(), file.first_row_id, positions.clone())).collect::<Vec<_>>()
        };
        in_files(self) == in_files(other) && self.consulted().inlined == other.consulted().inlined
    }
}

/// The places of the marked rows in files, in order.
struct Places {
    starts: Arc<[u64]>,
    rest: Vec<Positions>,
    /// How many files have been begun.
    index: usize,
    current: Option<roaring::treemap::IntoIter>,
}

impl Places {
    fn next(&mut self, rows: usize) -> UInt64Array {
        let mut places = Vec::with_capacity(rows);
        while places.len() < rows {
            if let Some(position) = self.current.as_mut().and_then(Iterator::next) {
                places.push(self.starts[self.index - 1] + position);
                continue;
            }
            let Some(positions) = self.rest.get_mut(self.index).map(std::mem::take) else { break };
            (self.current, self.index) = (Some(positions.into_iter()), self.index + 1);
        }
        places.into()
    }
}

/// A new version keeps its row's id where the table has ids, but never the version of the row's last change.
pub(super) fn lineage_of_new_versions(table: &TableState) -> Lineage {
    if table.layout.lineage == Lineage::Fresh { Lineage::Fresh } else { Lineage::KeepsIds }
}

/// The physical rows of the loaded files.
pub(super) fn rows_in_files(table: &TableState) -> u64 {
    table.files.iter().fold(0, |rows, file| file.record_count.saturating_add(rows))
}

/// Tells a file that another writer has just compacted and cleaned up from one that is lost.
#[derive(Default)]
pub(super) struct MissingFiles(Option<String>);

impl MissingFiles {
    /// A missing file asks for a new load, unless the last attempt missed the same one.
    pub(super) fn judge(&mut self, error: Error) -> PlanError {
        if error.kind() != ErrorKind::NotFound {
            return PlanError::Failed(error);
        }
        let cause = error.to_string();
        if self.0.replace(cause.clone()).is_some_and(|last| last == cause) {
            return Error::corrupt(format!("{cause}; the table still needs it, so restore it or repair the table"))
                .into();
        }
        PlanError::Stale(error)
    }
}
