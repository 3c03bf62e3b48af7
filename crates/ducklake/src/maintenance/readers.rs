//! What other open transactions still see.
//!
//! DuckDB looks for conflicts only if the id after its own snapshot is taken. Once that snapshot has expired, an open
//! transaction commits into the gap, unchecked. Only PostgreSQL both lets that happen and shows who is open.

use lakecull_core::Result;
use lakecull_sql::{Dialect, Rows};

use crate::db::Db;

/// A query for the oldest snapshot that a transaction on another connection may be reading, unless that is the newest.
///
/// `backend_xmin` is the oldest commit that a connection may not see, and every user can read it. Autovacuum's
/// connections have no user. The age of a row from before a wraparound is negative, and that of our own claim is zero.
pub(super) fn query(db: &Db) -> Option<String> {
    let snapshots = db.table("snapshot");
    (db.dialect == Dialect::Postgres).then(|| {
        format!(
            "SELECT min(snapshot_id) - 1 FROM {snapshots} WHERE age(xmin) BETWEEN 1 AND \
             (SELECT max(age(backend_xmin)) FROM pg_stat_activity \
             WHERE datname = current_database() AND pid <> pg_backend_pid() AND usesysid IS NOT NULL)"
        )
    })
}

pub(super) fn read(answer: &Rows) -> Result<Option<i64>> {
    Ok(answer.first().map(|row| row.optional_integer(0)).transpose()?.flatten())
}

/// The answer to [`query`]; none where the database cannot tell.
pub(crate) async fn oldest_in_view(db: &Db) -> Result<Option<i64>> {
    let Some(query) = &query(db) else { return Ok(None) };
    db.read(|reader| {
        Box::pin(async move {
            let (results, slot) = reader.ask(query.clone()).await?;
            read(&results[slot])
        })
    })
    .await
}
