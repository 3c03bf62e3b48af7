//! Committing as a later snapshot id than the one that was claimed.
//!
//! Ids may have gaps, but two must exist. An open DuckDB transaction looks for conflicts only if the id after its own
//! snapshot is taken, and whoever wants the table as it was before a change reads the id before that change's. So an empty
//! snapshot stands at each end of the gap.

use lakecull_core::{Error, Result};
use lakecull_sql::Dialect;

use super::batch::Batch;
use crate::db::{Db, Transaction};

const MESSAGE: &str = "placeholder: lakecull skips some snapshot ids here";
/// What starts the extra information of the placeholder after a gap. The number of ids and a brace follow.
const SKIPPED: &str = r#"{"skipped_ids":"#;

/// Turns the `claimed` snapshot into a placeholder, and claims `target`.
pub(super) async fn skip(writer: &mut Transaction<'_>, claimed: i64, target: i64) -> Result<()> {
    if target <= claimed {
        return Err(Error::invalid(format!("snapshot {target} cannot follow snapshot {claimed}")));
    }
    let (db, last) = (writer.db, target - 1);
    let snapshots = db.table("snapshot");
    // Time travel to an instant breaks ties at random, and MySQL keeps whole seconds. A tie with the parent, which reads
    // the same, is harmless; one with the change would hide it.
    let time = match db.dialect {
        Dialect::MySql => format!(
            "(SELECT time FROM (SELECT COALESCE(MAX(snapshot_time), {}) AS time FROM {snapshots} \
             WHERE snapshot_id = {}) AS parent)",
            db.now(),
            claimed.saturating_sub(1)
        ),
        _ => db.now(),
    };
    let copy = |id: i64, time: &str| {
        let counters = "schema_version, next_catalog_id, next_file_id";
        format!(
            "INSERT INTO {snapshots} (snapshot_id, snapshot_time, {counters}) \
             SELECT {id}, {time}, {counters} FROM {snapshots} WHERE snapshot_id = {claimed}"
        )
    };
    let mut batch = Batch::new(writer);
    batch.execute(format!("UPDATE {snapshots} SET snapshot_time = {time} WHERE snapshot_id = {claimed}"));
    batch.insert("snapshot_changes", &changes_row(db, claimed, None)?);
    if last > claimed {
        batch.execute(copy(last, "snapshot_time"));
        batch.insert("snapshot_changes", &changes_row(db, last, Some(&format!("{SKIPPED}{}}}", last - claimed - 1)))?);
    }
    batch.execute(copy(target, "NULL"));
    batch.transaction().await.map(drop)
}

/// DuckDB passes over a NULL list of changes, but cannot parse an empty one.
fn changes_row(db: &Db, id: i64, extra_info: Option<&str>) -> Result<String> {
    Ok(format!("{id},NULL,NULL,{},{}", db.dialect.text(MESSAGE)?, db.dialect.text_or_null(extra_info)?))
}

/// How many ids after this snapshot were skipped, as far as the placeholders that have not expired tell.
pub(crate) async fn skipped_after(reader: &mut Transaction<'_>, snapshot: i64) -> Result<u64> {
    let db = reader.db;
    let query = format!(
        "SELECT commit_extra_info FROM {} WHERE commit_message = {} \
         AND snapshot_id IN (SELECT snapshot_id FROM {} WHERE snapshot_id > {snapshot})",
        db.table("snapshot_changes"),
        db.dialect.text(MESSAGE)?,
        db.table("snapshot")
    );
    let (results, slot) = reader.ask(query).await?;
    let count = |info: &str| info.strip_prefix(SKIPPED)?.strip_suffix('}')?.parse::<u64>().ok();
    Ok(results[slot].iter().filter_map(|row| count(row.text(0).ok()?)).fold(0, u64::saturating_add))
}
