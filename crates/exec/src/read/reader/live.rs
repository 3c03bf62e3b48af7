//! Which rows of a data file are live and match.

use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Int64Type;
use lakecull_core::predicate::{BoundPredicate, Verdict};
use lakecull_core::{DataFile, Positions, Result, SnapshotId, Type};
use lakecull_storage::Storage;
use tokio::sync::OnceCell;

use super::Reader;
use crate::bitmap::insert_mask;
use crate::parquet_file::columns::{Batches, Column, ROW_VERSION, TableFile};
use crate::parquet_file::{FileBytes, FooterDetail};
use crate::read::scan::{Scanner, may_be_a_rows_fault};
use crate::workers::decode;

/// A data file whose footer is fetched once, and only if something needs it.
pub(super) struct LazyFile {
    pub(super) entry: Arc<DataFile>,
    pub(super) reader: Reader,
    opened: OnceCell<TableFile>,
}

impl LazyFile {
    pub(super) fn new(reader: Reader, entry: Arc<DataFile>) -> Self {
        Self { entry, reader, opened: OnceCell::new() }
    }

    pub(super) fn storage(&self) -> &Storage {
        &self.reader.0.storage
    }

    pub(super) fn scanner(&self) -> &Scanner {
        &self.reader.0.scanner
    }

    pub(super) async fn open(&self) -> Result<&TableFile> {
        let table = &self.reader.0.table;
        let open = || {
            TableFile::open(
                self.storage(),
                &self.entry,
                &table.schema,
                table.selection.zone,
                FooterDetail::ForReading,
                Ok,
            )
        };
        self.opened.get_or_try_init(open).await
    }

    pub(super) async fn live(&self, predicate: &BoundPredicate) -> Result<Positions> {
        let every_row = || {
            let mut rows = Positions::new();
            rows.insert_range(0..self.entry.record_count);
            rows
        };
        match predicate.verdict(&self.entry.facts) {
            Verdict::Skip => Ok(Positions::new()),
            Verdict::All => self.live_among(every_row()).await,
            Verdict::Scan(rest) => match self.scanner().search(self.open().await?, &rest).await {
                Err(error) if may_be_a_rows_fault(&rest, &error) => {
                    self.reader.matches_among(&self.entry, self.live_among(every_row()).await?, &rest).await
                }
                matches => self.live_among(matches?).await,
            },
        }
    }

    async fn live_among(&self, mut live: Positions) -> Result<Positions> {
        if live.is_empty() {
            return Ok(live);
        }
        let through = self.reader.0.table.dated_through;
        for delete in self.reader.0.deletes.all(self).await? {
            live -= delete.positions.through(through);
        }
        if let Some(snapshot) = through.filter(|_| self.entry.has_later_rows) {
            live -= later_rows(self.open().await?, snapshot).await?;
        }
        Ok(live)
    }

    pub(super) async fn added_in(&self, snapshot: SnapshotId) -> Result<Option<Positions>> {
        let file = self.open().await?;
        if Column::index_of(&file.parquet, ROW_VERSION.0).is_none() {
            return Ok(None);
        }
        let since = later_rows(file, SnapshotId::new(snapshot.get().saturating_sub(1))).await?;
        Ok(Some(since - later_rows(file, snapshot).await?))
    }
}

/// The rows that were inserted after a snapshot, in a file that DuckLake merged from files of several snapshots.
async fn later_rows(file: &TableFile, snapshot: SnapshotId) -> Result<Positions> {
    let parquet = &file.parquet;
    let undated = || parquet.damaged("the catalog says that it dates each row, but it does not");
    let column =
        Arc::new(Column::at(parquet, Column::index_of(parquet, ROW_VERSION.0).ok_or_else(undated)?, Type::Int64)?);
    let ranges = (0..parquet.groups.len()).map(|group| column.ranges(parquet, group)).collect::<Result<Vec<_>>>()?;
    let (source, zone) = (FileBytes::fetch(parquet, ranges.concat()).await?, file.zone);
    decode(&parquet.location, move || {
        let mut later = Positions::new();
        for (index, group) in source.file.groups.iter().enumerate().filter(|(_, group)| group.rows > 0) {
            let mut batches =
                Batches::new(&source, index, vec![Arc::clone(&column)], &BooleanBuffer::new_set(group.rows), zone)?;
            let mut first = group.first;
            while let Some((rows, arrays)) = batches.next_batch()? {
                let dates = arrays[0].as_primitive::<Int64Type>();
                if dates.null_count() > 0 {
                    return Err(source.file.damaged("one of its rows has no snapshot"));
                }
                insert_mask(
                    &mut later,
                    first,
                    &BooleanBuffer::collect_bool(rows, |row| dates.value(row) > snapshot.get()),
                );
                first += rows as u64;
            }
        }
        Ok(later)
    })
    .await
}
