//! The search behind the receipt. It reads the history, the folders and the files afresh, and trusts nothing that the
//! erasure has worked out or believes it has done.

use std::collections::HashSet;

use lakecull_core::erasure::{Findings, PastFile, PastTable, Place, Remnant, Secrets, Survey};
use lakecull_core::predicate::Verdict;
use lakecull_core::{ColumnFacts, Facts, FieldId, ListedFile, Result, Value};

use super::search::Searcher;
use super::stock::{Stock, still_stored};
use super::strays::{Content, names_rows};
use super::{Run, buckets, key_deletes, shared_deletes, spellings};
use crate::ops::progress::Stage;

/// The files that are named in the log for each kind of remnant.
const FILES_NAMED: usize = 5;

/// What remains after an erasure. The `released` files count as long as they exist, whatever they seem to hold.
pub(super) async fn verify(run: Run<'_>, survey: &Survey, released: &HashSet<String>) -> Result<Findings> {
    run.context.options.tell(Stage::Verifying, 0, None);
    let stock = Stock::take(run, &survey.folders).await?;
    let hits = Searcher::default().search(run, &stock.survey, Stage::Verifying).await?;
    let mut findings = search_beside_rows(run, &stock, released).await?;
    const ARRIVED: &str = "rows that match are in the table, as when they are added during the erasure; erase again";
    findings.remaining.push(Remnant::new(
        Place::DataFile,
        hits.rows_in_files() + spellings::count_remaining(run).await?,
        ARRIVED,
    ));
    findings.remaining.push(Remnant::new(Place::InlinedRow, hits.inlined_rows(), ARRIVED));
    // With such rows in the table, a bound that matches is simply true.
    if hits.rows_in_files() == 0 {
        let secrets = &run.target.secrets;
        let stale = stock.survey.tables.iter().flat_map(|table| {
            table.files.iter().filter(move |file| !file.is_ruled_out && has_matching_bound(table, file, secrets))
        });
        let reason = "data files have a key as a bound, although no row holds it; compact the table, and erase again";
        findings.remaining.push(Remnant::new(Place::Statistics, stale.count() as u64, reason));
    }
    Ok(findings)
}

/// For a dry run: where the values are now, apart from the table's own rows.
pub(super) async fn preview(run: Run<'_>, survey: &Survey) -> Result<Findings> {
    let mut findings = search_beside_rows(run, &Stock::take(run, &survey.folders).await?, &HashSet::new()).await?;
    // What follows the semicolon is a remedy for after an erasure.
    for remnant in &mut findings.remaining {
        remnant.reason.truncate(remnant.reason.find(';').unwrap_or(remnant.reason.len()));
    }
    Ok(findings)
}

async fn search_beside_rows(run: Run<'_>, stock: &Stock, released: &HashSet<String>) -> Result<Findings> {
    let mut findings = run.catalog.audit(&stock.survey, &stock.listed, &run.target.secrets).await?;
    buckets::search(run, stock, &mut findings).await?;
    let remaining = &mut findings.remaining;
    for table in &stock.survey.tables {
        let count = key_deletes::count_with_matches(run, table).await?;
        remaining.push(Remnant::new(Place::DeleteFile, count, "equality delete files hold a key; erase again"));
        let count = shared_deletes::telling_of_expired_rows(run, table).await?.len() as u64;
        remaining.push(Remnant::new(
            Place::DeleteFile,
            count,
            "delete files tell of data files that have expired; erase again",
        ));
    }

    let stored = still_stored(run, stock.leftovers.stages.iter().flatten().collect()).await?;
    let (known, others): (Vec<_>, Vec<_>) = stored.into_iter().partition(|file| released.contains(&file.location));
    let reason = match run.context.options.erase.grace {
        true => "files that the table has let go of are still stored; erase again without `Change::grace`",
        false => "files that the table has let go of are still stored; erase again",
    };
    let count = known.len() + stock.suspects(run, others).await?.len();
    remaining.push(Remnant::new(Place::ReleasedFile, count as u64, reason));

    let originals = stock.suspects(run, still_stored(run, stock.leftovers.foreign.iter().collect()).await?).await?;
    remaining.push(remnant(
        Place::ImportedFile,
        originals.iter().filter(|(_, content)| *content == Content::HoldsRows).map(|(file, _)| file),
        "imported files that the lake has let go of hold the rows; erase again with `Change::imported(Imported::Remove)`",
    ));

    let lent = stock.suspects(run, stock.leftovers.lent.clone()).await?;
    let reason = "files in the table's folder that another table names may hold the rows; erase from that table too";
    remaining.push(remnant(Place::ReleasedFile, lent.iter().map(|(file, _)| file), reason));

    let orphans = stock.orphans.iter().filter(|file| !stock.is_copy_of_table_file(file)).cloned().collect();
    let orphans = stock.suspects(run, orphans).await?;
    for (content, what) in [(Content::HoldsRows, "hold the rows"), (Content::Unreadable, "cannot be searched")] {
        let of_kind = |is_own: bool| {
            let files =
                orphans.iter().filter(move |(file, found)| *found == content && stock.is_lakes_own(file) == is_own);
            files.map(|(file, _)| file)
        };
        let own = format!(
            "files that no snapshot names {what}; a writer may be about to commit them, so once none is running, clean \
             up with `Cleanup::older_than` and erase again"
        );
        remaining.push(remnant(Place::OrphanFile, of_kind(true), &own));
        let foreign = format!("files in the table's folder that may not be this lake's {what}; remove or move them");
        remaining.push(remnant(Place::OrphanFile, of_kind(false), &foreign));
    }

    let parent_of =
        |folder: &str| folder.trim_end_matches('/').rsplit_once('/').map_or(0, |(parent, _)| parent.len() + 1);
    let is_first_to_name_rows =
        |folder: &str| names_rows(&stock.survey, folder) && !names_rows(&stock.survey, &folder[..parent_of(folder)]);
    let folders = stock.folders(run).await?.into_iter().filter(|(folder, _)| is_first_to_name_rows(folder));
    let reason = "partition folders are named after the rows; each goes with its last file";
    remaining.push(Remnant::new(Place::Partition, folders.count() as u64, reason));
    Ok(findings)
}

/// A path can hold a partition value, so the files are named in the log and never in the receipt.
fn remnant<'f>(place: Place, files: impl Iterator<Item = &'f ListedFile>, reason: &str) -> Remnant {
    let files: Vec<_> = files.collect();
    for file in files.iter().take(FILES_NAMED) {
        tracing::warn!("{place}: {}", file.location);
    }
    Remnant::new(place, files.len() as u64, reason)
}

/// Whether a bound of the file is a key or a literal, and would alone make a row match.
fn has_matching_bound(table: &PastTable, past: &PastFile, secrets: &Secrets) -> bool {
    let (schema, predicate) = (&table.state.schema, &table.state.selection.predicate);
    let matches = |field: FieldId, bound: &Value| {
        let mut facts = Facts::default();
        facts.learn(field, ColumnFacts::constant(bound));
        let text = schema.field(field).and_then(|field| bound.to_text(&field.ty));
        text.is_ok_and(|text| secrets.occur_in(&text)) && matches!(predicate.verdict(&facts), Verdict::All)
    };
    predicate.columns().iter().any(|field| {
        let facts = past.file.facts.column(*field);
        facts.min.iter().chain(&facts.max).any(|bound| matches(*field, bound))
    })
}
