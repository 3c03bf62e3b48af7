//! Finds the stored rows that match, whether or not any snapshot still sees them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use arrow::array::BooleanArray;
use arrow::compute::filter_record_batch;
use async_trait::async_trait;
use futures::TryStreamExt;
use lakecull_core::erasure::{PastFile, PastTable, Survey};
use lakecull_core::predicate::{Columns, KeySet, Verdict};
use lakecull_core::{DataFile, DataFileId, Positions, Result, Schema, TableId, TableState};
use lakecull_storage::Uploads;
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use super::Run;
use super::target::TableKeys;
use crate::ops::progress::Stage;
use crate::ops::removal::{FILES_IN_FLIGHT, key_hits};
use crate::ops::swap::all_rows;
use crate::ops::work::{OnRows, Work, source_rows};
use crate::read::{Found, Reader};

/// The rows that go, in each table of a survey.
#[derive(Default)]
pub(super) struct Hits {
    pub(super) tables: Vec<TableHits>,
    /// The keys that matched, by their number in the list.
    pub(super) keys: RoaringBitmap,
    pub(super) files_scanned: u64,
    pub(super) files_skipped: u64,
}

#[derive(Clone, Default)]
pub(super) struct TableHits {
    /// By index into [`PastTable::files`]. No entry is empty.
    pub(super) files: BTreeMap<usize, Positions>,
    /// Each is an index into [`PastTable::inlined`], and a row of that batch.
    pub(super) inlined: BTreeSet<(usize, usize)>,
}

impl Hits {
    pub(super) fn rows_in_files(&self) -> u64 {
        self.tables.iter().flat_map(|table| table.files.values()).map(Positions::len).sum()
    }

    pub(super) fn inlined_rows(&self) -> u64 {
        self.tables.iter().map(|table| table.inlined.len() as u64).sum()
    }
}

/// Remembers each file's matches, so that another attempt scans only the files that are new.
#[derive(Default)]
pub(super) struct Searcher {
    known: HashMap<TableId, (Arc<Schema>, HashMap<DataFileId, FileHits>)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(in crate::ops) struct FileHits {
    positions: Positions,
    keys: RoaringBitmap,
}

impl Searcher {
    pub(super) async fn search(&mut self, run: Run<'_>, survey: &Survey, stage: Stage) -> Result<Hits> {
        let mut hits = Hits::default();
        for table in &survey.tables {
            let keys = run.target.keys_for(&table.state.schema)?;
            let (mut found, mut numbers) = (TableHits::default(), RoaringBitmap::new());
            for (index, in_file) in self.search_files(run, table, keys.as_ref(), stage, &mut hits).await? {
                numbers |= in_file.keys;
                found.files.insert(index, in_file.positions);
            }
            numbers |= search_inlined(table, keys.as_ref(), &mut found)?;
            hits.keys |= keys.map(|keys| keys.as_read(numbers)).unwrap_or_default();
            hits.tables.push(found);
        }
        Ok(hits)
    }

    /// The files with a match, by index. It adds to the counts of files in `totals`.
    async fn search_files(
        &mut self,
        run: Run<'_>,
        table: &PastTable,
        keys: Option<&TableKeys>,
        stage: Stage,
        totals: &mut Hits,
    ) -> Result<Vec<(usize, FileHits)>> {
        let state = &table.state;
        let (schema, known) = self.known.entry(state.id.clone()).or_default();
        if *schema != state.schema {
            (*schema, *known) = (Arc::clone(&state.schema), HashMap::new());
        }
        let mut new = Vec::new();
        for file in &table.files {
            let verdict = (!file.is_ruled_out).then(|| state.selection.predicate.verdict(&file.file.facts));
            let Some(verdict @ (Verdict::All | Verdict::Scan(_))) = verdict else {
                totals.files_skipped += 1;
                continue;
            };
            totals.files_scanned += u64::from(matches!(verdict, Verdict::Scan(_)));
            if !known.contains_key(&file.file.id) {
                new.push(Arc::clone(&file.file));
            }
        }

        let is_counted = |set: &&Arc<KeySet>| keys.is_some_and(|keys| Arc::ptr_eq(&keys.set, set));
        let counted_keys = state.selection.predicate.key_sets().iter().position(is_counted);
        let on_rows = run.context.progress(stage, source_rows::<EraseSearch>(&new));
        let mut scans = run.context.run(EraseSearch { table: Arc::clone(state), counted_keys }, new.clone(), &on_rows);
        while let Some((index, found)) = scans.try_next().await? {
            known.insert(new[index].id.clone(), found?);
        }
        let with_match = |(index, file): (usize, &Arc<PastFile>)| {
            Some((index, known.get(&file.file.id).filter(|found| !found.positions.is_empty())?.clone()))
        };
        Ok(table.files.iter().enumerate().filter_map(with_match).collect())
    }
}

/// Finds the matching rows of each file, deleted ones included.
#[derive(Serialize, Deserialize)]
pub(in crate::ops) struct EraseSearch {
    table: Arc<TableState>,
    /// Which of the predicate's key sets has its matches counted.
    counted_keys: Option<usize>,
}

#[async_trait]
impl Work for EraseSearch {
    type Task = Arc<DataFile>;
    type Output = FileHits;
    type Worker = Reader;
    const AT_ONCE: usize = FILES_IN_FLIGHT;

    fn sources(file: &Self::Task) -> Vec<&DataFile> {
        vec![file]
    }

    fn worker(&self, uploads: Uploads) -> Reader {
        Reader::new(uploads.storage().clone(), Arc::clone(&self.table))
    }

    async fn run(&self, reader: &Reader, file: Self::Task, on_rows: OnRows<'_>) -> Result<FileHits> {
        let (schema, predicate) = (&self.table.schema, &self.table.selection.predicate);
        let keys = self.counted_keys.and_then(|index| predicate.key_sets().get(index).copied().cloned());
        let found = match predicate.verdict(&file.facts) {
            Verdict::Skip => Found::default(),
            Verdict::All => Found { positions: all_rows(&file), ..Found::default() },
            Verdict::Scan(rest) => reader.matches(&file, rest, keys.clone()).await?,
        };
        let keys = match keys.filter(|_| !found.positions.is_empty()) {
            Some(keys) => key_hits::in_file(&keys, schema, reader, &file, Some(&found.positions), found.keys).await?,
            None => RoaringBitmap::new(),
        };
        on_rows(file.record_count);
        Ok(FileHits { positions: found.positions, keys })
    }
}

/// Adds the matching inlined rows to `found`, and returns the numbers of their keys.
fn search_inlined(table: &PastTable, keys: Option<&TableKeys>, found: &mut TableHits) -> Result<RoaringBitmap> {
    let (schema, predicate) = (&table.state.schema, &table.state.selection.predicate);
    let mut numbers = RoaringBitmap::new();
    for (index, rows) in table.inlined.iter().enumerate() {
        let matches = predicate.evaluate(&Columns::from_batch(schema, &rows.batch, predicate.columns())?)?;
        found.inlined.extend(matches.set_indices().map(|row| (index, row)));
        if let Some(keys) = keys {
            let matching = filter_record_batch(&rows.batch, &BooleanArray::new(matches, None))?;
            numbers |= key_hits::in_batch(&keys.set, schema, &matching)?;
        }
    }
    Ok(numbers)
}
