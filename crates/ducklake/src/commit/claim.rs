//! Taking the next snapshot id. Every DuckLake writer inserts that row, so holding it blocks them all.

use lakecull_core::Result;
use lakecull_sql::{Dialect, ErrorClass, SqlError};

use crate::db::{Db, Step, Transaction};
use crate::half_commits::HalfCommits;
use crate::lake::{Lake, LakeQuery, Snapshot};
use crate::script::{Results, Script};

/// A snapshot id that this transaction holds.
#[derive(Debug)]
pub(crate) struct Claim {
    /// The new snapshot, with its parent's counters until they are advanced.
    pub(crate) snapshot: Snapshot,
    /// The lake just before it.
    pub(crate) lake: Lake,
}

/// Runs `work`, which starts by calling [`claim`], in a new write transaction, and again if that was blocked.
pub(crate) async fn with_claim<'a, T>(
    db: &'a Db,
    work: impl for<'t> Fn(&'t mut Transaction<'a>) -> Step<'t, T>,
) -> Result<(Transaction<'a>, T)> {
    let mut backoff = db.backoff();
    loop {
        let mut writer = match db.pool.session().await {
            Ok(session) => db.writer(session, backoff.time_left())?,
            Err(error) => {
                backoff.after_connecting(error).await?;
                continue;
            }
        };
        match work(&mut writer).await {
            Ok(value) => return Ok((writer, value)),
            Err(error) => {
                writer.session.rollback().await;
                backoff.after(error).await?;
            }
        }
    }
}

/// Claims the id. What `ask` adds to the script is read in the same round trip, once the claim is held.
pub(crate) async fn claim<Q>(
    writer: &mut Transaction<'_>,
    only_table: Option<i64>,
    ask: impl FnOnce(&mut Script) -> Result<Q>,
) -> Result<(Claim, Results, Q)> {
    let db = writer.db;
    let mut script = Script::default();
    script.add(format!(
        "INSERT INTO {0} (snapshot_id, schema_version, next_catalog_id, next_file_id) \
         SELECT snapshot_id + 1, schema_version, next_catalog_id, next_file_id FROM {0} \
         ORDER BY snapshot_id DESC LIMIT 1",
        db.table("snapshot")
    ));
    script.extend(db.shorten_lock_wait());
    let unfinished = (db.dialect == Dialect::MySql)
        .then(|| script.add(HalfCommits::query(&db.table("snapshot"), &db.table("snapshot_changes"))));
    let lake = LakeQuery::ask(db, &mut script, None, only_table);
    let queries = ask(&mut script)?;
    let results = writer.run(script).await?;
    let mut lake = lake.read(db, &results)?;
    let snapshot = lake.newest;
    // The insert can land in a gap that expiry has just opened, behind newer snapshots.
    if !snapshot.is_claim {
        return Err(SqlError::new(ErrorClass::Busy, "another writer took a later snapshot id").into());
    }
    db.half_commits.wait_for(&results[unfinished], db.options.claim_limit)?;
    lake.newest.id = snapshot.id.saturating_sub(1);
    Ok((Claim { snapshot, lake }, results, queries))
}
