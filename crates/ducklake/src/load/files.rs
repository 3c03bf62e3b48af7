//! The data files that a predicate leaves, in three round trips: a few numbers on every live file, then statistics,
//! then the full entries of the files that those do not rule out. Among many files, a [`Sieve`] adds one before the second.

use std::sync::Arc;

use lakecull_core::predicate::{BoundPredicate, Verdict};
use lakecull_core::{
    ColumnFacts, ColumnLookup, ConstantColumn, DataFile, DataFileId, Error, Facts, Payload, Result, RowId, TableState,
    Value,
};
use lakecull_sql::{Row, Rows};

use super::definition::Definition;
use super::deletes::{self, Deletes};
use super::entry::{Candidate, file_format, stored_file};
use super::facts::FactReader;
use super::inlined::{CountQuery, RowsQuery};
use super::mapping::Mappings;
use super::sieve::{Sieve, Sifted, ask_sizes, read_sizes};
use crate::db::{Transaction, live_at};
use crate::ids::Ids;
use crate::script::Script;

/// What [`read_candidates`] reads.
const CANDIDATE_COLUMNS: &str = "data_file_id, record_count, COALESCE(partial_max, begin_snapshot), mapping_id";

/// Fills in a state's files, inlined rows and counts.
pub(super) async fn load(reader: &mut Transaction<'_>, definition: &Definition, state: &mut TableState) -> Result<()> {
    let db = reader.db;
    let (data_files, table, live) =
        (db.table("data_file"), definition.table.id, definition.wanted(live_at(definition.past)));
    let selection = &state.selection;

    let mut script = Script::default();
    let all_live = format!("{data_files} WHERE table_id = {table} AND {live}");
    let sieve = Sieve::new(db.dialect, definition, &selection.predicate);
    let sizes = sieve.is_some().then(|| ask_sizes(db.dialect, &mut script, &all_live));
    let listed = sieve.is_none().then(|| script.add_bulk(db.dialect, CANDIDATE_COLUMNS, &all_live));
    let delete_counts = deletes::ask_counts(db, &mut script, definition);
    let inlined_deletes = deletes::ask_inlined(db, &mut script, definition);
    let mappings = script.add(Mappings::query(db, table));
    let inlined_counts = CountQuery::ask(db, &mut script, definition)?;
    let results = reader.run(script).await?;
    let mut candidates = read_candidates(&results[listed])?;
    let mut deletes = Deletes::inlined(&results[inlined_deletes])?;
    let mappings = Mappings::new(&results[mappings])?;
    let (inlined_tables, inlined_rows) = inlined_counts.read(&results)?;
    let (counts, past) = (&results[delete_counts], definition.past);
    let (in_files, live_ids) = if sieve.is_some() {
        let sizes = read_sizes(&results[sizes])?;
        let in_files = deletes.live_rows(counts, sizes.iter().map(|(id, rows)| (*id, Some(*rows))), past)?;
        (in_files, sizes.iter().map(|(id, _)| *id).collect::<Ids>())
    } else {
        let whole = |file: &Candidate| past.is_none_or(|at| file.latest <= at).then_some(file.record_count);
        let in_files = deletes.live_rows(counts, candidates.iter().map(|file| (file.id, whole(file))), past)?;
        (in_files, candidates.iter().map(|file| file.id).collect::<Ids>())
    };
    state.row_count = in_files.and_then(|rows| rows.checked_add(inlined_rows));
    let live_files = live_ids.len();
    drop(results);
    let Sifted { files: unjudged, places } = match sieve {
        Some(sieve) => sieve.sift(reader, &mappings, live_ids).await?,
        None => Sifted { files: live_ids, places: None },
    };

    let fact_reader = FactReader::new(definition, &mappings, selection)?;
    let mut script = Script::default();
    let listed_late = (listed.is_none() && !unjudged.is_empty()).then(|| {
        let from = format!("{all_live} AND {}", unjudged.covering("data_file_id"));
        script.add_bulk(db.dialect, CANDIDATE_COLUMNS, &from)
    });
    let statistics = fact_reader.ask_statistics(db, &mut script, &unjudged, places.as_ref());
    let columns = selection.top_level_columns(&definition.schema)?;
    let rows = RowsQuery::ask(db, &mut script, definition, &inlined_tables, &columns)?;
    let results = reader.run(script).await?;
    if listed_late.is_some() {
        candidates = read_candidates(&results[listed_late])?;
        candidates.retain(|file| unjudged.contains(file.id));
    }
    fact_reader.learn_statistics(&results[statistics], &mut candidates)?;
    state.inlined = rows.read(&results, db.dialect, selection.zone)?;
    drop(results);
    let undecided = rule_out(&mut candidates, &selection.predicate);

    let mut script = Script::default();
    let kept: Ids = candidates.iter().map(|file| file.id).collect();
    let entries = (!kept.is_empty()).then(|| {
        script.add_bulk(
            db.dialect,
            "data_file_id, path, path_is_relative, file_size_bytes, footer_size, row_id_start, file_format, \
             partition_id, partial_max, encryption_key",
            &format!("{data_files} WHERE table_id = {table} AND {}", kept.covering("data_file_id")),
        )
    });
    let delete_files = (!kept.is_empty()).then(|| deletes::ask_files(db, &mut script, definition, &kept));
    let partition_values = fact_reader.ask_partition_values(db, &mut script, &undecided);
    let results = reader.run_last(script).await?;
    deletes.add_files(&results[delete_files], definition, &kept)?;
    let partition_values = by_file(&results[partition_values])?;
    let entries = by_file(&results[entries])?;

    let null_typed: Vec<_> = definition.columns.null_typed().collect();
    let mut files = Vec::with_capacity(candidates.len());
    for mut candidate in candidates {
        let gone = || Error::corrupt(format!("data file {} left the catalog while it was being read", candidate.id));
        let (_, entry) = *rows_of(&entries, candidate.id).first().ok_or_else(gone)?;
        let stored = stored_file(&definition.table.folder, entry, 1, 9)?;
        let (lookup, mut constants) = match candidate.mapping {
            None => (ColumnLookup::IdsElsePosition, Vec::new()),
            Some(id) => mappings.get(id)?.apply(&stored.location, &definition.schema, selection)?,
        };
        // A file that is older than a column's first real type holds it in an arbitrary one, which may not convert.
        for field in null_typed.iter().filter(|field| definition.columns.is_always_null(**field, candidate.latest)) {
            constants.push(ConstantColumn { field: *field, value: Value::Null, overrides_file: true });
        }
        for constant in constants.iter().filter(|constant| selection.predicate.columns().contains(&constant.field)) {
            candidate.facts.learn(constant.field, ColumnFacts::constant(&constant.value));
        }
        let values = rows_of(&partition_values, candidate.id);
        fact_reader.learn_partition(entry.optional_integer(7)?, values.iter().map(|(_, row)| *row), &mut candidate)?;
        let learned_more = !constants.is_empty() || !values.is_empty();
        if learned_more && matches!(selection.predicate.verdict(&candidate.facts), Verdict::Skip) {
            continue;
        }
        files.push(Arc::new(DataFile {
            id: DataFileId::Number(candidate.id),
            stored,
            format: file_format(entry.optional_text(6)?),
            record_count: candidate.record_count,
            first_row_id: entry.optional_integer(5)?.map(RowId),
            version: None,
            has_later_rows: definition.past.is_some_and(|at| candidate.latest > at),
            dates_rows: entry.optional_integer(8)?.is_some(),
            sort_order: None,
            lookup,
            constants,
            facts: candidate.facts,
            deletes: deletes.take(candidate.id),
            payload: Payload::default(),
        }));
    }
    state.files_skipped = live_files.saturating_sub(files.len()) as u64;
    state.files = files;
    Ok(())
}

/// In id order.
fn read_candidates(rows: &Rows) -> Result<Vec<Candidate>> {
    let mut candidates = Vec::with_capacity(rows.len());
    for row in rows.iter() {
        candidates.push(Candidate {
            id: row.integer(0)?,
            record_count: row.count(1)?,
            latest: row.integer(2)?,
            mapping: row.optional_integer(3)?,
            facts: Facts::default(),
        });
    }
    candidates.sort_unstable_by_key(|file| file.id);
    Ok(candidates)
}

/// Removes the files in which no row matches, and returns those that the facts so far leave undecided.
fn rule_out(candidates: &mut Vec<Candidate>, predicate: &BoundPredicate) -> Ids {
    let mut undecided = Vec::new();
    candidates.retain(|file| match predicate.verdict(&file.facts) {
        Verdict::Skip => false,
        Verdict::All => true,
        Verdict::Scan(_) => {
            undecided.push(file.id);
            true
        }
    });
    candidates.shrink_to_fit();
    undecided.into_iter().collect()
}

/// Rows sorted by the file id in their first column.
fn by_file(rows: &Rows) -> Result<Vec<(i64, Row<'_>)>> {
    let mut rows = rows.iter().map(|row| Ok((row.integer(0)?, row))).collect::<Result<Vec<_>>>()?;
    rows.sort_unstable_by_key(|(id, _)| *id);
    Ok(rows)
}

fn rows_of<'s, 'r>(sorted: &'s [(i64, Row<'r>)], file: i64) -> &'s [(i64, Row<'r>)] {
    let from_first = &sorted[sorted.partition_point(|(id, _)| *id < file)..];
    &from_first[..from_first.iter().take_while(|(id, _)| *id == file).count()]
}
