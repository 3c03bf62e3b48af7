//! Writing a change into a claimed snapshot.

use lakecull_core::{ChangeSet, Error, Expectations, Operation, Result};

use super::batch::{Batch, Description};
use super::claim::Claim;
use super::staging::Staging;
use super::statistics::TableStatistics;
use super::swap::Exchange;
use super::{added, removed};
use crate::db::Transaction;
use crate::history::Record;
use crate::ids::table_number;
use crate::load::definition_of;

pub(super) async fn stage(
    writer: &mut Transaction<'_>,
    claim: &Claim,
    expects: &Expectations,
    changes: &ChangeSet,
) -> Result<()> {
    let (settings, record) = (&claim.lake.settings, &changes.record);
    let entry = &definition_of(&expects.base)?.table;
    let required = settings.of_table("require_commit_message", entry.schema_id, entry.id) == Some("true");
    if required && record.message.as_deref().is_none_or(str::is_empty) {
        return Err(Error::invalid("this lake sets require_commit_message, so the change needs `Change::message`"));
    }
    let (table, dialect) = (table_number(&expects.base.id)?, writer.db.dialect);
    let statistics = if changes.added.is_empty() { None } else { Some(TableStatistics::read(writer, table).await?) };

    let mut snapshot = claim.snapshot;
    let mut staging = Staging {
        batch: Batch::new(writer),
        expects,
        settings,
        table,
        snapshot: snapshot.id,
        next_file_id: snapshot.next_file_id,
    };
    let (batch, next_file_id) = (&mut staging.batch, &mut staging.next_file_id);
    let exchange = Exchange { batch, settings, table, folder: &entry.folder, next_file_id };
    if let Some((reason, file)) = exchange.stage(&changes.swaps).await? {
        return Err(expects.conflict(reason, Some(&file)).into());
    }
    removed::stage_files(&mut staging, &changes.files).await?;
    removed::stage_inlined_rows(&mut staging, &changes.inlined).await?;
    let first_added = staging.next_file_id;
    if let Some(statistics) = statistics {
        added::stage(&mut staging, &changes.added, statistics).await?;
    }
    snapshot.next_file_id = staging.next_file_id;
    let description = Description {
        tokens: tokens(changes, expects).into_iter().map(|kind| format!("{kind}:{table}")).collect(),
        author: record.author.as_deref(),
        message: record.message.as_deref(),
        extra_info: Record::new(table, changes, first_added..snapshot.next_file_id)?.into_text(dialect)?,
    };
    staging.batch.finish(snapshot, description).await
}

/// DuckDB looks for conflicts by these tokens alone, so they name everything that it must not commit over.
fn tokens(changes: &ChangeSet, expects: &Expectations) -> Vec<&'static str> {
    match changes.record.operation {
        // The first aborts DuckDB's deletes by file, and the second its inlined ones. Inserts pass both.
        Operation::Compact => return vec!["merge_adjacent", "inline_flush"],
        // The new delete files are back-dated, which DuckDB's per-file test misses.
        Operation::Repair => return vec!["deleted_from_table", "inlined_delete", "inlined_insert"],
        _ => {}
    }
    let mut tokens = Vec::new();
    let replaces = changes.files.iter().filter_map(|change| change.written()).any(|file| !file.absorbs.is_empty());
    if !changes.added.is_empty() {
        tokens.push("inserted_into_table");
    } else if replaces {
        // A replacing delete file keeps its predecessor's `begin_snapshot`, so DuckDB's per-file test misses it. An
        // insert makes every open DuckDB delete on the table abort.
        tokens.push("inlined_insert");
    }
    let deletes = !changes.files.is_empty() || !changes.inlined.is_empty();
    // An overwrite that found nothing to replace still relies on its keys being absent. DuckDB lets inserts pass each
    // other, so only a delete token stops an open MERGE from adding the same keys.
    let relies_on_absent_rows = expects.sees_added_rows() && !expects.base.selection.predicate.is_never();
    // DuckDB does not check its two kinds of delete against each other, and cannot parse an empty list.
    if deletes || relies_on_absent_rows || tokens.is_empty() {
        tokens.splice(0..0, ["deleted_from_table", "inlined_delete"]);
    }
    tokens
}
