//! Writing a change into a claimed snapshot.

use lakecull_core::{ChangeSet, Error, Expectations, Result};

use super::statistics::TableStatistics;
use super::{Batch, Claim, Description, added, removed};
use crate::db::{Transaction, advance};
use crate::history::Record;
use crate::ids::table_number;
use crate::load::definition_of;

/// What the parts of one change share.
pub(super) struct Staging<'s, 't, 'a> {
    pub(super) batch: Batch<'t, 'a>,
    pub(super) expects: &'s Expectations,
    pub(super) data_path: &'s str,
    pub(super) table: i64,
    pub(super) snapshot: i64,
    next_file_id: i64,
}

impl Staging<'_, '_, '_> {
    /// Data files and delete files draw on one counter.
    pub(super) fn new_file_id(&mut self) -> Result<i64> {
        let id = self.next_file_id;
        self.next_file_id = advance(id, 1)?;
        Ok(id)
    }
}

pub(super) async fn stage(
    writer: &mut Transaction<'_>,
    claim: &Claim,
    expects: &Expectations,
    changes: &ChangeSet,
) -> Result<()> {
    let (settings, record) = (&claim.lake.settings, &changes.record);
    let required = settings.of_table("require_commit_message", &definition_of(&expects.base)?.table) == Some("true");
    if required && record.message.as_deref().is_none_or(str::is_empty) {
        return Err(Error::invalid("this lake sets require_commit_message, so the change needs a message (--message)"));
    }
    let (table, dialect) = (table_number(&expects.base.id)?, writer.db.dialect);
    let statistics = if changes.added.is_empty() { None } else { Some(TableStatistics::read(writer, table).await?) };

    let mut snapshot = claim.snapshot;
    let mut staging = Staging {
        batch: Batch::new(writer),
        expects,
        data_path: &settings.data_path,
        table,
        snapshot: snapshot.id,
        next_file_id: snapshot.next_file_id,
    };
    removed::stage_files(&mut staging, &changes.files).await?;
    removed::stage_inlined_rows(&mut staging, &changes.inlined).await?;
    let first_added = staging.next_file_id;
    if let Some(statistics) = statistics {
        added::stage(&mut staging, &changes.added, statistics).await?;
    }
    snapshot.next_file_id = staging.next_file_id;
    let description = Description {
        tokens: tokens(changes).into_iter().map(|kind| format!("{kind}:{table}")).collect(),
        author: record.author.as_deref(),
        message: record.message.as_deref(),
        extra_info: Record::new(table, changes, first_added..snapshot.next_file_id)?.into_text(dialect)?,
    };
    staging.batch.finish(snapshot, description).await
}

/// DuckDB looks for conflicts by these tokens alone, so they name everything that it must not commit over.
fn tokens(changes: &ChangeSet) -> Vec<&'static str> {
    let mut tokens = Vec::new();
    let replaces = changes.files.iter().filter_map(|change| change.written()).any(|file| !file.absorbs.is_empty());
    if !changes.added.is_empty() {
        tokens.push("inserted_into_table");
    } else if replaces {
        // A replacement keeps its predecessor's snapshot, which DuckDB's per-file test would take for old news.
        tokens.push("inlined_insert");
    }
    // DuckDB does not check its two kinds of delete against each other, and cannot parse an empty list.
    if !changes.files.is_empty() || !changes.inlined.is_empty() || tokens.is_empty() {
        tokens.splice(0..0, ["deleted_from_table", "inlined_delete"]);
    }
    tokens
}
