//! A list of keys once it has been read: the other spellings that a table has of them, and which of them matched.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::predicate::{BoundPredicate, Columns, KeySet, LooseKeys, OpaqueTest, Spellings, Verdict};
use lakecull_core::{DataFile, Error, Filter, Positions, Result, Schema, Selection, TableState};
use lakecull_storage::Uploads;
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use super::attempt::Attempt;
use super::context::ChangeContext;
use super::engine::{Engine, rows_where};
use super::progress::Stage;
use super::removal::FILES_IN_FLIGHT;
use super::report::KeyCounts;
use super::swap::all_rows;
use super::work::{OnRows, Work, outputs_in_order, run_on, source_rows, without_predicate};
use crate::read::{Reader, Rows};
use crate::source::ReadKeys;
use crate::workers::compute;

/// How the text keys of a list are compared with a table's values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Spelling {
    /// Byte for byte. An erasure stops if the table has a key in another spelling.
    #[default]
    Unspecified,
    /// Byte for byte.
    Exact,
    /// Whatever their letter case, surrounding spaces and Unicode form.
    Any,
}

/// Where to list the keys that match no row, as CSV.
#[derive(Clone, Debug)]
pub struct UnmatchedFile {
    /// A local file, which is replaced.
    pub path: PathBuf,
    /// The name of each column of the key.
    pub header: Vec<String>,
}

/// The keys that select rows.
#[derive(Clone)]
pub(super) struct ListedKeys {
    /// The list's keys, followed by any other spellings of them that count too.
    pub(super) set: Arc<KeySet>,
    counts: KeyCounts,
    /// If spellings count, the same number for all keys of the set that are spellings of each other.
    groups: Option<Arc<Vec<u32>>>,
}

impl ListedKeys {
    pub(super) fn new(read: ReadKeys) -> Self {
        let distinct = read.set.len() as u64;
        let counts = KeyCounts { read: read.read, blank: read.blank, distinct, unmatched: distinct };
        Self { set: Arc::new(read.set), counts, groups: None }
    }

    /// The same list, with these spellings.
    pub(super) async fn with(self, spellings: Spellings) -> Result<Self> {
        let Self { set, counts, .. } = self;
        drop(set);
        let (set, groups) = compute(move || spellings.finish()).await?;
        Ok(Self { set, counts, groups: Some(Arc::new(groups)) })
    }

    /// What became of the list's keys, given the [numbers](KeySet::numbers) of those in the set that matched.
    pub(super) fn counts(&self, matched: &RoaringBitmap) -> KeyCounts {
        let unmatched = match self.groups {
            Some(_) => self.unmatched(matched).count() as u64,
            None => self.counts.distinct - matched.len(),
        };
        KeyCounts { unmatched, ..self.counts }
    }

    /// How many of the set's keys the list itself has.
    pub(super) fn listed(&self) -> usize {
        usize::try_from(self.counts.distinct).unwrap_or(usize::MAX)
    }

    /// The places in the list of the keys that did not match.
    fn unmatched(&self, matched: &RoaringBitmap) -> impl Iterator<Item = u32> {
        let group = |number: u32| self.groups.as_ref().map_or(number, |groups| groups[number as usize]);
        let matched: RoaringBitmap = matched.iter().map(group).collect();
        let listed = self.set.places().take(self.listed());
        listed.filter(move |place| !matched.contains(group(self.set.number_of(*place))))
    }

    /// Lists the keys that did not match, in their order. The file can be given as a list again.
    pub(super) async fn write_unmatched(&self, matched: RoaringBitmap, file: &UnmatchedFile) -> Result<()> {
        let (keys, UnmatchedFile { path, header }) = (self.clone(), file.clone());
        compute(move || {
            let failed =
                |error| Error::invalid(format!("cannot list the unmatched keys in {}: {error}", path.display()));
            let mut out = BufWriter::new(File::create(&path).map_err(failed)?);
            write_record(&mut out, &header).map_err(failed)?;
            for place in keys.unmatched(&matched) {
                write_record(&mut out, &keys.set.key_as_text(place)?).map_err(failed)?;
            }
            out.flush().map_err(failed)
        })
        .await
    }
}

fn write_record(out: &mut impl Write, cells: &[String]) -> io::Result<()> {
    // Readers of key lists also guess other separators, skip comments, and trim a cell that has no quotes.
    let is_plain = |cell: &str| {
        cell.trim() == cell && !cell.is_empty() && !cell.contains([',', ';', '|', '\t', '"', '#', '\r', '\n'])
    };
    let quoted =
        |cell: &String| if is_plain(cell) { cell.clone() } else { format!("\"{}\"", cell.replace('"', "\"\"")) };
    writeln!(out, "{}", cells.iter().map(quoted).collect::<Vec<_>>().join(","))
}

/// Finds the rows of each file that meet a condition and hold another spelling of a key.
#[derive(Serialize, Deserialize)]
pub(super) struct SpellingWork {
    #[serde(serialize_with = "without_predicate")]
    table: Arc<TableState>,
    condition: BoundPredicate,
    loose: Arc<LooseKeys>,
}

#[async_trait]
impl Work for SpellingWork {
    type Task = Arc<DataFile>;
    type Output = Positions;
    type Worker = (Reader, BoundPredicate);
    const AT_ONCE: usize = FILES_IN_FLIGHT;

    fn sources(file: &Self::Task) -> Vec<&DataFile> {
        vec![file]
    }

    fn worker(&self, uploads: Uploads) -> Self::Worker {
        let reader = Reader::new(uploads.storage().clone(), Arc::clone(&self.table));
        (reader, SpellingSearch::predicate(self.condition.clone(), &self.loose))
    }

    async fn run(&self, worker: &Self::Worker, file: Self::Task, on_rows: OnRows<'_>) -> Result<Positions> {
        let (reader, predicate) = worker;
        let positions = match predicate.verdict(&file.facts) {
            Verdict::Skip => Positions::new(),
            Verdict::All => all_rows(&file),
            Verdict::Scan(rest) => reader.matches(&file, rest, None).await?.positions,
        };
        on_rows(file.record_count);
        Ok(positions)
    }
}

/// Searches one table for other spellings of a list's keys.
pub(super) struct SpellingSearch<'a> {
    /// The change that it is for, if any, which says where the files are searched.
    pub(super) context: Option<&'a ChangeContext>,
    /// What the rows must meet as well.
    pub(super) condition: BoundPredicate,
    /// Its selection is [`SpellingSearch::predicate`].
    pub(super) reader: &'a Reader,
    pub(super) loose: &'a Arc<LooseKeys>,
    /// See [`Spellings::add`].
    pub(super) origins: Option<Arc<[u32]>>,
    pub(super) found: &'a Arc<Mutex<Spellings>>,
}

impl SpellingSearch<'_> {
    /// TRUE for the rows that meet the condition and hold another spelling.
    pub(super) fn predicate(condition: BoundPredicate, loose: &Arc<LooseKeys>) -> BoundPredicate {
        condition.and(BoundPredicate::opaque(Arc::clone(loose) as Arc<dyn OpaqueTest>))
    }

    /// Searches every row of these files, deleted or not, and some inlined rows.
    pub(super) async fn run(&self, files: Vec<&Arc<DataFile>>, inlined: Vec<&RecordBatch>, stage: Stage) -> Result<()> {
        let table = self.reader.table();
        for batch in inlined {
            let predicate = &table.selection.predicate;
            let matches = predicate.evaluate(&Columns::from_batch(&table.schema, batch, predicate.columns())?)?;
            self.add(filter_record_batch(batch, &BooleanArray::new(matches, None))?).await?;
        }
        let open: Vec<_> = files.into_iter().filter(|file| self.loose.may_be_in(&file.facts)).cloned().collect();
        let progress = self.context.map(|context| context.progress(stage, source_rows::<SpellingWork>(&open)));
        let on_rows = |rows: u64| progress.iter().for_each(|tell| tell(rows));
        let (table, condition, loose) = (Arc::clone(table), self.condition.clone(), Arc::clone(self.loose));
        let runner = self.context.and_then(|context| context.options.runner.as_deref());
        let (work, unused) = (SpellingWork { table, condition, loose }, Uploads::new(self.reader.storage().clone()));
        let found = outputs_in_order(run_on(runner, work, open.clone(), &unused, &on_rows)).await?;
        let found = open.iter().zip(found).filter(|(_, positions)| !positions.is_empty());
        let reads: Vec<_> = found.map(|(file, positions)| self.read(file, positions)).collect();
        stream::iter(reads).buffer_unordered(FILES_IN_FLIGHT).try_collect().await
    }

    async fn read(&self, file: &Arc<DataFile>, positions: Positions) -> Result<()> {
        let table = self.reader.table();
        let keys_only = rows_where(Self::predicate(BoundPredicate::always(), self.loose), table.selection.zone);
        let columns = keys_only.top_level_columns(&table.schema)?;
        let mut batches = self.reader.read(Arc::clone(file), Rows::At(positions), &columns, false);
        while let Some(rows) = batches.try_next().await? {
            self.add(rows.batch).await?;
        }
        Ok(())
    }

    async fn add(&self, batch: RecordBatch) -> Result<()> {
        let (loose, origins, found) = (Arc::clone(self.loose), self.origins.clone(), Arc::clone(self.found));
        let schema: Arc<Schema> = Arc::clone(&self.reader.table().schema);
        compute(move || {
            let columns = Columns::from_batch(&schema, &batch, loose.columns())?;
            found.lock().unwrap_or_else(PoisonError::into_inner).add(&loose, origins.as_deref(), &columns)
        })
        .await
    }
}

/// The list with the other spellings that the table's newest snapshot has, in rows that meet the condition.
pub(super) async fn with_spellings(
    attempt: &mut Attempt<'_>,
    keys: ListedKeys,
    condition: &dyn Filter,
) -> Result<ListedKeys> {
    let Some(respelling) = Respelling::of(&keys).await? else { return Ok(keys) };
    let table = attempt.load(&respelling.filter(condition)).await?;
    respelling.finish(&attempt.context.engine, Some(attempt.context), table, condition, keys).await
}

/// The two halves of [`with_spellings`], between which the caller loads the table.
pub(super) struct Respelling(Arc<LooseKeys>);

impl Respelling {
    /// None if the keys hold no text.
    pub(super) async fn of(keys: &ListedKeys) -> Result<Option<Self>> {
        let set = Arc::clone(&keys.set);
        compute(move || Ok(LooseKeys::new(&set).map(|loose| Self(Arc::new(loose))))).await
    }

    pub(super) fn filter<'a>(&'a self, condition: &'a dyn Filter) -> impl Filter + 'a {
        move |schema: &Schema| {
            let Selection { predicate, zone, .. } = condition.select(schema)?;
            Ok(rows_where(SpellingSearch::predicate(predicate, &self.0), zone))
        }
    }

    pub(super) async fn finish(
        self,
        engine: &Engine,
        context: Option<&ChangeContext>,
        table: Arc<TableState>,
        condition: &dyn Filter,
        keys: ListedKeys,
    ) -> Result<ListedKeys> {
        let Self(loose) = self;
        let spellings = Arc::new(Mutex::new(Spellings::new(&loose, true)));
        let reader = engine.reader(&table);
        let condition = condition.select(&table.schema)?.predicate;
        let search =
            SpellingSearch { context, condition, reader: &reader, loose: &loose, origins: None, found: &spellings };
        let inlined = table.inlined.iter().map(|rows| &rows.batch).collect();
        search.run(table.files.iter().collect(), inlined, Stage::Scanning).await?;
        drop(search);
        drop((reader, table, loose));
        keys.with(found(spellings)?).await
    }
}

/// What the searches have found, once they have all ended.
pub(super) fn found(spellings: Arc<Mutex<Spellings>>) -> Result<Spellings> {
    let only = Arc::into_inner(spellings).ok_or_else(|| Error::invalid("a search for spellings is still running"))?;
    Ok(only.into_inner().unwrap_or_else(PoisonError::into_inner))
}
