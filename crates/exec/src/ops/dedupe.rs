//! Deletes all but one row of each key.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::datatypes::UInt64Type;
use async_trait::async_trait;
use futures::TryStreamExt;
use lakecull_core::predicate::{KeyRows, Predicate, RowIndex};
use lakecull_core::{
    DataFile, Error, Field, FileScope, Filter, HistoryEntry, Lineage, Operation, Result, Schema, Selection, TableName,
    TableState, Type,
};

use super::attempt::Attempt;
use super::commit::commit;
use super::context::ChangeContext;
use super::engine::Engine;
use super::keyed::{Key, Spool, Spooled, confirm_orderable, reduce, unnamed};
use super::options::Options;
use super::plan::{Plan, PlanError, Planner};
use super::progress::Stage;
use super::removal::RowRemover;
use super::report::Report;
use super::stored::{MissingFiles, RowMarks, StoredRows, rows_in_files};
use crate::rewrite::provenance;
use crate::workers::compute;

/// A claim may block every other writer, so it is given up before more rows than this are grouped.
const MAX_ROWS_UNDER_CLAIM: u64 = 10_000_000;

/// Which rows are duplicates, and which of them stays.
#[derive(Clone, Debug)]
pub struct Duplicates {
    /// The columns in which duplicates are equal.
    pub on: Vec<String>,
    /// The row with the greatest value here stays. Otherwise, or among equals, the newest does.
    pub order_by: Option<String>,
    /// Only the rows for which this is TRUE are compared.
    pub filter: Option<Predicate>,
}

impl Engine {
    /// Deletes all but one row of each key.
    #[tracing::instrument(skip_all, fields(%table))]
    pub async fn dedupe(&self, table: &TableName, duplicates: Duplicates, options: Options) -> Result<Report> {
        let mut context = ChangeContext::new(self, table, Operation::Dedupe, options)?;
        let filter = duplicates.filter.as_ref().map(Predicate::to_string).unwrap_or_default();
        let rules = [filter, duplicates.order_by.clone().unwrap_or_default(), context.options.match_nulls.to_string()];
        let parts = rules.into_iter().chain(duplicates.on.clone()).map(String::into_bytes).collect();
        context.identify(async { Ok(parts) }).await?;
        let mut planner =
            DedupePlanner { duplicates, remover: RowRemover::for_delete(), missing: MissingFiles::default() };
        commit(&context, &mut planner).await
    }
}

struct DedupePlanner {
    duplicates: Duplicates,
    remover: RowRemover,
    missing: MissingFiles,
}

#[async_trait]
impl Planner for DedupePlanner {
    async fn plan(&mut self, attempt: &mut Attempt<'_>) -> Result<Plan, PlanError> {
        let (context, Duplicates { on, order_by, filter }) = (attempt.context, &self.duplicates);
        let matching = context.matching(filter.clone().unwrap_or_else(Predicate::always));
        let with_compared_columns = |schema: &Schema| {
            let output = schema.columns(on.iter().chain(order_by))?.iter().map(|field| field.id).collect();
            Ok(Selection { output, ..matching.select(schema)? })
        };
        let table = attempt.load_to_commit(&with_compared_columns).await?;
        if rows_in_files(&table) > MAX_ROWS_UNDER_CLAIM {
            attempt.release().await;
        }
        let contest = Contest::new(context, &table, &self.duplicates)?;
        let mut condition = format!("duplicate ({})", contest.key.names());
        condition.extend(filter.as_ref().map(|filter| format!(" AND ({})", filter.masked(&table.schema))));
        let Contest { losers, winners, .. } =
            contest.run(context, &table).await.map_err(|error| self.missing.judge(error))?;
        if table.layout.lineage == Lineage::Fresh && order_by.is_none() && losers.len() > 0 {
            // On SQLite, a question to the catalog would wait behind our own claim.
            attempt.release().await;
            let is_in_doubt = may_be_copies(context, &table, &winners.files_beyond(&losers)).await?
                && exact_duplicates(context, &table, &matching).await? != Some(losers.len());
            if is_in_doubt {
                return Err(Error::invalid(
                    "the duplicates may differ, and files have been rewritten or their snapshots have expired, after which \
                     Iceberg versions 1 and 2 cannot tell which row is the newest; say which stays with \
                     `Dedupe::order_by`",
                )
                .into());
            }
        }
        Ok(Plan {
            removal: Some(self.remover.remove_found(attempt, &table, &losers.into_found()).await?),
            read_set: context.options.isolation.into(),
            // Another writer that removes the row that we keep would otherwise leave the key with none.
            consulted: winners.consulted(),
            condition: Some(condition),
            ..Plan::new(table)
        })
    }
}

/// Whether the rows of some of these files may only seem new, because they were copied from another.
async fn may_be_copies(context: &ChangeContext, table: &TableState, files: &[Arc<DataFile>]) -> Result<bool> {
    // Only lakecull's copy-on-write leaves its mark in the file.
    let copies_unmarked = |entry: &HistoryEntry| match &entry.record {
        Some(record) => entry.moves_rows || record.operation == Operation::Undo,
        None => entry.moves_rows || (entry.adds_rows && entry.removes_rows != Some(false)),
    };
    let history = context.engine.catalog.history(&table.name).await?;
    if history.iter().any(copies_unmarked) {
        return Ok(true);
    }
    // Nothing says what an expired snapshot did.
    let known: HashSet<_> = history.iter().map(|entry| Some(entry.snapshot)).collect();
    let ids: HashSet<_> = files.iter().map(|file| &file.id).collect();
    let entries = context.engine.catalog.file_entries(table, FileScope::Loaded).await?;
    if entries.iter().any(|entry| ids.contains(&entry.file.id) && !known.contains(&entry.added_by)) {
        return Ok(true);
    }
    for file in files {
        if provenance(&context.engine.storage, &file.stored).await?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// How many of the `matching` rows repeat another in every column. None if some column cannot be compared.
async fn exact_duplicates(context: &ChangeContext, table: &TableState, matching: &dyn Filter) -> Result<Option<u64>> {
    let on = table.schema.fields.iter().map(|field| field.name.clone()).collect();
    let whole_rows = |schema: &Schema| Ok(Selection { output: schema.column_ids(), ..matching.select(schema)? });
    let table = context.engine.load(&table.name, table.snapshot, &whole_rows).await?;
    let Ok(contest) = Contest::new(context, &table, &Duplicates { on, order_by: None, filter: None }) else {
        return Ok(None);
    };
    Ok(Some(Contest { match_nulls: true, ..contest }.run(context, &table).await?.losers.len()))
}

/// Finds the row that stays for each key.
///
/// It works on batches that hold the key, then the rank, in which the greatest wins. The rank is the order column if
/// there is one, then what the table knows of a row's age, and last the row's place.
struct Contest {
    key: Key,
    order: Option<Field>,
    match_nulls: bool,
    losers: RowMarks,
    /// Every row that has beaten another.
    winners: RowMarks,
}

impl Contest {
    fn new(context: &ChangeContext, table: &Arc<TableState>, duplicates: &Duplicates) -> Result<Self> {
        let schema: &Schema = &table.schema;
        let order = duplicates.order_by.as_ref().map(|name| schema.column(name)).transpose()?.cloned();
        order.iter().try_for_each(confirm_orderable)?;
        let (key, none) = (Key::named(schema, &duplicates.on)?.leading(), RowMarks::none(table)?);
        Ok(Self { key, order, match_nulls: context.options.match_nulls, losers: none.clone(), winners: none })
    }

    async fn run(mut self, context: &ChangeContext, table: &Arc<TableState>) -> Result<Self> {
        let (reader, limit) = (context.engine.reader(table), context.options.spill_after);
        let rows = RowMarks::selected(context, &reader).await?;
        let columns: Vec<_> = self.key.fields.iter().chain(&self.order).map(|field| field.id).collect();
        let mut batches = rows.read(&reader, &columns, table.layout.lineage);
        let (mut spool, mut done, total) =
            (Spool::new(self.key.clone(), limit, table.layout.is_encrypted), 0, rows.len());
        while let Some(stored) = batches.try_next().await? {
            done += stored.places.len() as u64;
            context.options.tell(Stage::Scanning, done, Some(total));
            let batch = with_age(stored, table, &rows)?;
            spool = compute(move || spool.push(batch).map(|()| spool)).await?;
        }
        let cancel = context.options.cancel.clone();
        match compute(move || spool.finish(|_| cancel.check())).await? {
            Spooled::InMemory(batches) => compute(move || self.decide(batches.into_iter().map(Ok), limit)).await,
            Spooled::OnDisk(rounds) => {
                for round in 0..rounds.count() {
                    let batches = rounds.read(round);
                    self = compute(move || self.decide(batches, limit)).await?;
                }
                Ok(self)
            }
        }
    }

    fn decide(mut self, batches: impl Iterator<Item = Result<RecordBatch>>, limit: usize) -> Result<Self> {
        reduce(batches, limit, |batch| self.index(batch))?;
        Ok(self)
    }

    fn index(&mut self, batch: &RecordBatch) -> Result<RowIndex> {
        let (keys, ranks) = batch.columns().split_at(self.key.fields.len());
        // Every integer type compares alike, so one stands for the columns of a row's age.
        let types = self.order.iter().map(|order| order.ty.clone()).chain(std::iter::repeat(Type::Int64));
        let rank = KeyRows::new(ranks, &types.take(ranks.len()).collect::<Vec<_>>())?;
        let places = batch.column(batch.num_columns() - 1).as_primitive::<UInt64Type>().values();
        RowIndex::new(self.key.rows(keys)?, |held, row| {
            if !self.match_nulls && keys.iter().any(|part| part.is_null(row)) {
                return Err(Error::invalid(format!(
                    "more than one row has the key {}, and a missing value may not make them the same row; use \
                     `Change::match_nulls` if it does, or leave such rows out with `Dedupe::filter`",
                    self.key.describe(keys, row)?
                )));
            }
            let replaces = rank.compare(row, &rank, held).is_gt();
            let (winner, loser) = if replaces { (row, held) } else { (held, row) };
            self.winners.mark([places[winner]]);
            self.losers.mark([places[loser]]);
            Ok(replaces)
        })
    }
}

/// The rows' columns, then their age, then their places.
///
/// A DuckLake numbers its rows as they are inserted. Iceberg has a sequence number for each file, and from version 3 on
/// for each row.
fn with_age(stored: StoredRows, table: &TableState, marks: &RowMarks) -> Result<RecordBatch> {
    let StoredRows { batch, row_ids, versions, places } = stored;
    let mut columns = batch.columns().to_vec();
    if table.layout.lineage != Lineage::KeepsIds {
        let index = places.values().first().map_or(0, |place| marks.file_of(*place));
        let of_file = table.files.get(index).and_then(|file| file.version).unwrap_or(0);
        let version = |row| versions.as_ref().filter(|own| own.is_valid(row)).map_or(of_file, |own| own.value(row));
        columns.push(Arc::new(Int64Array::from_iter_values((0..places.len()).map(version))));
    }
    columns.extend(row_ids.map(|ids| Arc::new(ids) as ArrayRef));
    columns.push(Arc::new(places));
    unnamed(columns)
}
