//! Writes the files that stand in for those with erased rows.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures::TryStreamExt;
use lakecull_core::erasure::{DeleteEdit, NewDelete, PastTable, TableEdit, close_gaps};
use lakecull_core::{
    DataFile, DataFileId, DatedPositions, DeleteSource, FileEntry, Layout, Lineage, OldDelete, Positions, Replacement,
    Result, StoredFile, Swap, TableState, Zone,
};
use lakecull_storage::Uploads;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Run;
use super::listed::{self, ListedEditor};
use super::search::TableHits;
use crate::ops::progress::Stage;
use crate::ops::swap::{Swapper, all_rows, columns_of, past_of};
use crate::ops::work::{OnRows, Work, source_rows, without_predicate};
use crate::parquet_file::columns::{Column, ROW_VERSION};
use crate::parquet_file::{FooterDetail, ParquetFile};
use crate::read::Reader;
use crate::rewrite::Part;

/// The files that are under way at once. The splicer bounds their memory.
pub(super) const COPIES_AT_ONCE: usize = 16;
const COPY_MARK: &str = "erase-";

/// Keeps what it has written, so that another attempt rewrites only the files that have changed.
#[derive(Default)]
pub(super) struct Editor {
    swaps: HashMap<DataFileId, (Positions, Swap)>,
    listed: ListedEditor,
}

impl Editor {
    pub(super) async fn edit(&mut self, run: Run<'_>, table: &PastTable, hits: &TableHits) -> Result<TableEdit> {
        Ok(TableEdit {
            swaps: self.swaps(run, table, hits).await?,
            files: self.listed.edit(run, table, hits).await?,
            inlined: hits.inlined.iter().map(|(batch, row)| table.inlined[*batch].keys[*row].clone()).collect(),
            ..TableEdit::default()
        })
    }

    async fn swaps(&mut self, run: Run<'_>, table: &PastTable, hits: &TableHits) -> Result<Vec<Swap>> {
        let dated: Vec<(&Arc<FileEntry>, &Positions)> = hits
            .files
            .iter()
            .filter_map(|(index, erased)| Some((table.files[*index].dated.as_ref()?, erased)))
            .collect();
        let is_written = |entry: &FileEntry, erased: &Positions| {
            self.swaps.get(&entry.file.id).is_some_and(|(left_out, swap)| {
                left_out == erased && swap.sources().iter().all(|source| source.conflict_with(Some(entry)).is_none())
            })
        };
        let new = dated.iter().filter(|(entry, erased)| !is_written(entry, erased));
        let new: Vec<_> = new.map(|(entry, erased)| (Arc::clone(entry), Positions::clone(erased))).collect();
        let on_rows = run.context.progress(Stage::Rewriting, source_rows::<SwapWork>(&new));
        let work = SwapWork { table: Arc::clone(&table.state), zone: run.context.clock.zone };
        let mut writes = run.context.run(work, new.clone(), &on_rows);
        while let Some((index, replacements)) = writes.try_next().await? {
            let (entry, erased) = &new[index];
            let swap = Swap::Files { sources: vec![Arc::clone(entry)], replacements: replacements? };
            self.swaps.insert(entry.file.id.clone(), (erased.clone(), swap));
        }
        Ok(dated.iter().map(|(entry, _)| self.swaps[&entry.file.id].1.clone()).collect())
    }
}

/// Takes some rows out of each dated file's whole past.
#[derive(Serialize, Deserialize)]
pub(in crate::ops) struct SwapWork {
    #[serde(serialize_with = "without_predicate")]
    table: Arc<TableState>,
    zone: Zone,
}

#[async_trait]
impl Work for SwapWork {
    type Task = (Arc<FileEntry>, Positions);
    type Output = Vec<Replacement>;
    type Worker = Swapper;
    const AT_ONCE: usize = COPIES_AT_ONCE;

    fn sources((entry, _): &Self::Task) -> Vec<&DataFile> {
        vec![&entry.file]
    }

    fn worker(&self, uploads: Uploads) -> Swapper {
        Swapper::new(&self.table, self.zone, uploads)
    }

    async fn run(&self, swapper: &Swapper, task: Self::Task, on_rows: OnRows<'_>) -> Result<Self::Output> {
        let (entry, erased) = task;
        replacements(swapper, swapper.reader(), &entry, &erased).await.inspect(|_| on_rows(entry.file.record_count))
    }
}

/// What stands in for a dated file that loses these rows.
///
/// The copy and its deletes keep the form of the originals, because DuckDB's change feed depends on it: the feed dates
/// a deletion differently if the data file or the delete file has a column of snapshots.
async fn replacements(
    swapper: &Swapper,
    reader: &Reader,
    entry: &FileEntry,
    erased: &Positions,
) -> Result<Vec<Replacement>> {
    let (table, file, mut replacements) = (reader.table(), &entry.file, Vec::new());
    // A file that keeps no row needs no copy, so it can go even if its columns cannot be written.
    if erased.len() < file.record_count {
        let dates_rows = has_dates(reader, &file.stored).await?;
        let lineage = if dates_rows { Lineage::KeepsIdsAndVersions } else { Lineage::KeepsIds };
        let part = Part { file: Arc::clone(file), keep: all_rows(file) - erased, aside: Positions::new() };
        let copy = listed::copy(swapper, table, part, columns_of(entry)?, lineage, None).await?;
        let swapper =
            swapper.with_layout(Layout { file_prefix: copy_prefix(&table.layout, &file.id), ..table.layout.clone() });
        let mut inherited = Vec::new();
        for old in swapper.deletes(entry).await? {
            inherited.push(inherit(&swapper, reader, &copy.stored, old, erased).await?);
        }
        replacements.push(Replacement { file: copy, lifetime: past_of(entry)?.lifetime, deletes: None, inherited });
    }
    Ok(replacements)
}

async fn inherit(
    swapper: &Swapper,
    reader: &Reader,
    copy: &StoredFile,
    old: OldDelete,
    erased: &Positions,
) -> Result<DeleteEdit> {
    let has_one_date = old.positions.groups().all(|(date, _)| date == old.entry.since);
    let is_dated = match &old.entry.source {
        DeleteSource::Positions { file, .. } if has_one_date => has_dates(reader, file).await?,
        _ => true,
    };
    let mut moved = DatedPositions::default();
    for (date, positions) in old.positions.groups() {
        moved.add(date.filter(|_| is_dated), close_gaps(positions, erased));
    }
    let new = match old.entry.source {
        DeleteSource::Inlined(_) => Some(NewDelete::Inlined(moved)),
        _ => swapper.write_deletes(copy, DatedPositions::merge([moved])).await?.map(NewDelete::File),
    };
    Ok(DeleteEdit { dropped: old.positions.all() & erased, old: old.entry, new })
}

/// Whether a data file or a delete file has a column of snapshots.
async fn has_dates(reader: &Reader, file: &StoredFile) -> Result<bool> {
    let has_column = |file: ParquetFile| Ok(Column::index_of(&file, ROW_VERSION.0).is_some());
    ParquetFile::open(reader.storage(), file, FooterDetail::ForReading, has_column).await
}

/// How the names of the files that stand in for this one begin.
///
/// A killed run leaves such files unfinished, so that nobody can search them. The name tells the next run that they hold
/// no other rows than their source, and that they can never be committed once that has gone.
pub(super) fn copy_prefix(layout: &Layout, source: &DataFileId) -> String {
    let source = match source {
        DataFileId::Number(id) => id.unsigned_abs().to_string(),
        DataFileId::Name(name) => {
            Sha256::digest(name.as_bytes())[..8].iter().map(|byte| format!("{byte:02x}")).collect()
        }
    };
    format!("{}{COPY_MARK}{source}-", layout.file_prefix)
}

/// Whether a file's name starts with some [`copy_prefix`].
pub(super) fn is_copy(name: &str) -> bool {
    name.split_once('-').is_some_and(|(_, rest)| rest.starts_with(COPY_MARK))
}
