//! Taking back the creation of a table that never got its first rows.

use lakecull_core::{Result, TableState};
use uuid::Uuid;

use crate::commit::{Batch, Description, claim, finish_if_staged, with_claim};
use crate::db::{Db, Transaction, advance};
use crate::history::Record;
use crate::ids::table_number;
use crate::script::Script;

/// The catalog tables in which DuckDB's DROP TABLE ends rows, less those for files, each with its column for the id.
const ENDED_WITH_A_TABLE: [(&str, &str); 6] = [
    ("table", "table_id"),
    ("column", "table_id"),
    ("column_tag", "table_id"),
    ("partition_info", "table_id"),
    ("sort_info", "table_id"),
    ("tag", "object_id"),
];

/// Drops the table. `false` if its name now leads to another table or to none, or if it has ever held a row.
pub(crate) async fn drop_empty_table(db: &Db, table: &TableState) -> Result<bool> {
    let tag = Uuid::new_v4();
    let (writer, staged) = with_claim(db, |writer| Box::pin(stage(writer, table, tag))).await?;
    finish_if_staged(db, writer.session, staged, tag).await
}

async fn stage(writer: &mut Transaction<'_>, table: &TableState, tag: Uuid) -> Result<Option<i64>> {
    let (db, id) = (writer.db, table_number(&table.id)?);
    // The first insert, inlined or not, gives a table its row of statistics, which no delete removes.
    let ask = |script: &mut Script| {
        let any_row = |from| format!("SELECT 1 FROM {} WHERE table_id = {id} LIMIT 1", db.table(from));
        Ok(["table_stats", "data_file"].map(|from| script.add(any_row(from))))
    };
    let (claim, results, traces) = claim(writer, Some(id), ask).await?;
    let has_held_rows = traces.iter().any(|slot| !results[*slot].is_empty());
    if has_held_rows || claim.lake.find(&table.name)?.is_none() {
        return Ok(None);
    }

    let mut snapshot = claim.snapshot;
    snapshot.schema_version = advance(snapshot.schema_version, 1)?;
    let mut batch = Batch::new(writer);
    for (from, column) in ENDED_WITH_A_TABLE {
        let (from, end) = (db.table(from), snapshot.id);
        batch.execute(format!("UPDATE {from} SET end_snapshot = {end} WHERE {column} = {id} AND end_snapshot IS NULL"));
    }
    let needs_message = claim.lake.settings.of_lake("require_commit_message") == Some("true");
    let description = Description {
        tokens: vec![format!("dropped_table:{id}")],
        author: None,
        message: needs_message.then_some("Drop the table, whose first load failed"),
        extra_info: Record::tag_only(tag),
    };
    batch.finish(snapshot, description).await?;
    Ok(Some(snapshot.id))
}
