//! Plans the edit and commits it, again after a conflict.

use lakecull_core::erasure::{HistoryEdit, Place, Remnant, Secrets, Survey, TableEdit};
use lakecull_core::{CommitRecord, Conflict, ConflictReason, Error, ErrorKind, Operation, Result, SnapshotId};
use uuid::Uuid;

use super::edit::Editor;
use super::matched_texts;
use super::renumbering::Doubts;
use super::search::{Hits, Searcher};
use super::versions::{self, Tally};
use super::{Imported, Receipt, Run, key_deletes};
use crate::ops::limit::Limit;
use crate::ops::progress::Stage;
use crate::ops::report::Report;

/// How often an erasure starts again because another writer has cleaned up a file that it was about to read.
const MAX_RELOADS: u32 = 3;
/// After losing this often to new rows, it leaves them to the receipt, so that a steady stream cannot starve it.
const LOSSES_TO_NEW_ROWS: u32 = 3;

/// Edits the history, unless this is a dry run. Returns the survey that it went by, and the receipt so far.
pub(super) async fn commit(run: Run<'_>) -> Result<(Survey, Receipt)> {
    let options = &run.context.options;
    let mut attempts = Attempts { run, searcher: Searcher::default(), editor: Editor::default(), confirmed: 0 };
    let (mut losses, mut losses_to_new_rows, mut reloads) = (0, 0, 0);
    loop {
        let Prepared { survey, mut receipt, tables, secrets } =
            match options.cancel.unless_cancelled(attempts.prepare()).await {
                Err(error) if error.kind() == ErrorKind::NotFound && reloads < MAX_RELOADS => {
                    reloads += 1;
                    continue;
                }
                outcome => outcome?,
            };
        if options.dry_run {
            return Ok((survey, receipt));
        }
        let edit = HistoryEdit {
            tables,
            secrets: secrets.as_ref().unwrap_or(&run.target.secrets),
            removes_imported: options.erase.imported == Some(Imported::Remove),
            tolerates_new_rows: losses_to_new_rows >= LOSSES_TO_NEW_ROWS,
            record: record(&receipt),
        };
        options.tell(Stage::Committing, 0, None);
        // From here on a request to stop is ignored, and only proof of failure may remove the new files.
        let (uploads, files) = (&run.context.uploads, edit.written().map(|file| file.location.clone()));
        let files: Vec<String> = files.collect();
        uploads.disarm(&files);
        match run.catalog.commit(&survey, &edit).await {
            Ok(snapshot) => {
                (receipt.report.snapshot, receipt.report.attempts) = (snapshot, losses + 1);
                count_new_files(&edit.tables, files.len() as u64, &mut receipt.report);
                return Ok((survey, receipt));
            }
            Err(error) if error.kind() == ErrorKind::CommitUnknown => return Err(error.with_files_left(files)),
            Err(error) => {
                uploads.rearm(files);
                let Some(reason) = error.conflict().map(Conflict::reason).filter(|_| losses < options.retries) else {
                    return Err(error);
                };
                losses += 1;
                losses_to_new_rows += u32::from(reason == ConflictReason::RowsAdded);
                tracing::debug!(%error, "starting again");
            }
        }
    }
}

/// What one attempt leaves for the next.
struct Attempts<'a> {
    run: Run<'a>,
    searcher: Searcher,
    editor: Editor,
    /// How many rows the caller has agreed to.
    confirmed: u64,
}

struct Prepared {
    survey: Survey,
    receipt: Receipt,
    /// Empty in a dry run.
    tables: Vec<TableEdit>,
    /// The target's secrets, if the matching rows have added to them.
    secrets: Option<Secrets>,
}

impl Attempts<'_> {
    async fn prepare(&mut self) -> Result<Prepared> {
        let (run, options) = (self.run, &self.run.context.options);
        let survey = run.survey().await?;
        let mut hits = self.searcher.search(run, &survey, Stage::Scanning).await?;
        let (mut tallies, mut doubts, mut secrets) = (Vec::new(), Doubts::new(), None);
        let oldest = survey.oldest.map(SnapshotId::get);
        for (table, hits) in survey.tables.iter().zip(&mut hits.tables) {
            let reader = run.context.engine.reader(&table.state);
            matched_texts::add(run, &reader, table, hits, &mut secrets).await?;
            for (at, count) in versions::add_earlier(&run.context.engine, &reader, table, oldest, hits).await? {
                *doubts.entry(at).or_default() += count;
            }
            tallies.push(Tally::of(&reader, table, hits).await?);
        }
        let mut receipt = draft(run, &survey, &hits, tallies.iter().map(|tally| tally.live).sum());
        for text in [&mut receipt.author, &mut receipt.message].into_iter().flatten() {
            *text = secrets.as_ref().and_then(|secrets| secrets.redact(text)).unwrap_or_else(|| text.clone());
        }
        settle_doubts(run, &doubts, &mut receipt)?;
        run.target.write_unmatched(&hits.keys).await?;
        enforce_row_limit(run.context.limit().await?, &receipt)?;
        settle_imported(run, &survey, &hits, &mut receipt)?;
        if options.dry_run {
            receipt.remaining.push(Remnant::new(Place::DataFile, hits.rows_in_files(), "stored rows that would go"));
            receipt.remaining.push(Remnant::new(Place::InlinedRow, hits.inlined_rows(), "stored rows that would go"));
            return Ok(Prepared { survey, receipt, tables: Vec::new(), secrets });
        }
        self.confirm(&receipt).await?;

        let mut tables = Vec::new();
        for ((table, hits), tally) in survey.tables.iter().zip(&hits.tables).zip(tallies) {
            let key_deletes = key_deletes::edit(run, table, hits).await?;
            tables.push(TableEdit {
                by_snapshot: tally.by_snapshot,
                key_deletes,
                ..self.editor.edit(run, table, hits).await?
            });
        }
        run.context.uploads.sync().await?;
        Ok(Prepared { survey, receipt, tables, secrets })
    }

    /// Asks the caller, and again if a later attempt finds more rows.
    async fn confirm(&mut self, receipt: &Receipt) -> Result<()> {
        let confirmation = self.run.context.options.erase.confirmation.as_ref();
        let Some(confirmation) = confirmation.filter(|_| receipt.rows_erased > self.confirmed) else { return Ok(()) };
        if !confirmation.0(Receipt { dry_run: true, ..receipt.clone() }).await {
            return Err(Error::new(ErrorKind::Guard, "the erasure was not confirmed; nothing was changed"));
        }
        self.confirmed = receipt.rows_erased;
        Ok(())
    }
}

fn draft(run: Run<'_>, survey: &Survey, hits: &Hits, live: u64) -> Receipt {
    let (options, target) = (&run.context.options, run.target);
    let mut report = Report::new(survey.name.clone(), Operation::Erase);
    (report.files_scanned, report.files_skipped) = (hits.files_scanned, hits.files_skipped);
    (report.rows_deleted, report.keys) = (live, target.key_counts(&hits.keys));
    let uses_zone = survey.tables.iter().any(|table| table.state.selection.predicate.uses_zone());
    report.time_zone = (uses_zone || target.keys_used_zone).then_some(run.context.clock.zone);
    report.warnings = [target.warnings.as_slice(), &survey.warnings].concat();
    for (table, hits) in survey.tables.iter().zip(&hits.tables) {
        for (index, positions) in &hits.files {
            let is_emptied = positions.len() == table.files[*index].file.record_count;
            *if is_emptied { &mut report.files_dropped } else { &mut report.files_rewritten } += 1;
        }
    }
    Receipt {
        time: run.context.clock.now,
        author: options.author.as_deref().map(|author| target.without_secrets(author)),
        message: options.message.as_deref().map(|message| target.without_secrets(message)),
        columns: target.columns.clone(),
        rows_erased: hits.rows_in_files() + hits.inlined_rows(),
        files_replaced: report.files_dropped + report.files_rewritten,
        files_removed: 0,
        remaining: Vec::new(),
        not_checked: Vec::new(),
        dry_run: options.dry_run,
        report,
    }
}

/// The limit counts every stored copy, since the past loses its rows for good too.
fn enforce_row_limit(limit: Option<Limit>, receipt: &Receipt) -> Result<()> {
    let Some(limit) = limit.filter(|limit| receipt.rows_erased > limit.rows) else { return Ok(()) };
    let Receipt { rows_erased, report: Report { table, rows_deleted, .. }, .. } = receipt;
    let message = format!(
        "this would erase {rows_erased} stored rows of {table} ({rows_deleted} of them live), more than {limit}; \
         nothing was changed. If that is intended, raise {}",
        limit.option()
    );
    Err(Error::new(ErrorKind::Guard, message))
}

/// Once the matches have gone, nothing leads to the versions in doubt, and a later run would call the erasure complete.
fn settle_doubts(run: Run<'_>, doubts: &Doubts, receipt: &mut Receipt) -> Result<()> {
    let Some(last) = doubts.keys().next_back() else { return Ok(()) };
    let doubt = format!(
        "rows that were updated or deleted in snapshot {last}{} may be earlier versions of the matching rows, or other \
         rows, since DuckDB's merge can change row ids",
        if doubts.len() > 1 { " and before" } else { "" }
    );
    let remedy = format!(
        "Erase by a column that never changes, or first expire the snapshots before {last}, after which those rows go \
         too. `Change::force` leaves them"
    );
    let reason = match (run.context.options.force, receipt.dry_run) {
        (true, _) => {
            format!("{doubt}; no later run will report them, so look at them and erase them by their own values")
        }
        (false, true) => format!("{doubt}, so the erasure would stop. {remedy}"),
        (false, false) => return Err(Error::new(ErrorKind::Guard, format!("{doubt}; nothing was changed. {remedy}"))),
    };
    receipt.remaining.push(Remnant::new(Place::DataFile, doubts.values().sum(), reason));
    Ok(())
}

/// An imported file is its user's, so only they can say whether it goes.
fn settle_imported(run: Run<'_>, survey: &Survey, hits: &Hits, receipt: &mut Receipt) -> Result<()> {
    let tables = survey.tables.iter().zip(&hits.tables);
    let files = tables.flat_map(|(table, hits)| hits.files.keys().map(|index| &table.files[*index]));
    let imported: Vec<_> = files.filter(|file| !file.is_owned).collect();
    let (Some(first), count) = (imported.first(), imported.len() as u64) else { return Ok(()) };
    const CHOOSE: &str = "say whether the originals go too, with `Change::imported(Imported::Remove)` or \
                          `Change::imported(Imported::Keep)`";
    let reason = match run.context.options.erase.imported {
        None if receipt.dry_run => format!("imported files hold the rows; {CHOOSE}"),
        None => {
            return Err(Error::invalid(format!(
                "the rows are in {count} imported file{}, such as {}. The table gets copies without them; {CHOOSE}",
                if count == 1 { "" } else { "s" },
                first.file.stored.location
            )));
        }
        Some(Imported::Remove) if receipt.dry_run => "originals that would be removed".to_owned(),
        Some(Imported::Remove) => return Ok(()),
        Some(Imported::Keep) => "originals kept on request; the table no longer names them".to_owned(),
    };
    receipt.remaining.push(Remnant::new(Place::ImportedFile, count, reason));
    Ok(())
}

/// The record names the columns and counts the rows. It never holds the condition.
fn record(receipt: &Receipt) -> CommitRecord {
    CommitRecord {
        author: receipt.author.clone(),
        message: receipt.message.clone(),
        condition: Some(format!("({}) is [erased]; stored rows: {}", receipt.columns.join(", "), receipt.rows_erased)),
        rows_deleted: receipt.report.rows_deleted,
        ..CommitRecord::new(Uuid::new_v4(), Operation::Erase)
    }
}

fn count_new_files(tables: &[TableEdit], written: u64, report: &mut Report) {
    let copies_of_others = tables.iter().flat_map(|table| &table.files).filter(|edit| edit.erased.is_empty());
    report.data_files_written =
        report.files_rewritten + copies_of_others.filter(|edit| edit.copy.is_some()).count() as u64;
    report.delete_files_written = written.saturating_sub(report.data_files_written);
}
