//! Makes a database give up the bytes of deleted rows, which every one of them keeps in its files for a while.

mod postgres;

use std::time::{Duration, Instant};

use lakecull_core::Result;
use lakecull_core::erasure::{Place, Remnant};

use crate::{Dialect, ErrorClass, Pool, Rows, SqlError};

/// How long other connections may stand in the way.
const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(25);
const HELD_BACK: &str = "another program's open transaction keeps deleted records in the database's files; end it, and \
                         erase again";

/// Has a DuckDB connection replace its file by a copy of the live rows. DuckDB itself has no statement for that.
pub const DUCKDB_VACUUM: &str = "VACUUM FULL";

/// Rewrites these tables, whose names are quoted, or all of a catalog file. Returns what could not be cleared.
pub async fn vacuum(pool: &Pool, tables: &[String]) -> Result<Vec<Remnant>> {
    let deadline = Deadline(Instant::now() + PATIENCE);
    match pool.dialect() {
        Dialect::Sqlite => sqlite(pool, deadline).await,
        Dialect::Postgres => postgres::vacuum(pool, tables, deadline).await,
        Dialect::MySql => mysql(pool, tables).await,
        Dialect::DuckDb => duckdb(pool, deadline).await,
    }
}

async fn duckdb(pool: &Pool, deadline: Deadline) -> Result<Vec<Remnant>> {
    while unless_busy(pool, &[DUCKDB_VACUUM.to_owned()]).await?.is_none() {
        if !deadline.pause().await {
            let reason = "another program has the catalog's file open, so deleted records are still in it; close it \
                          there, and erase again";
            return Ok(vec![Remnant::new(Place::CatalogPages, 1, reason)]);
        }
    }
    Ok(Vec::new())
}

/// `secure_delete` would not do: it leaves the copies that earlier writes made.
async fn sqlite(pool: &Pool, deadline: Deadline) -> Result<Vec<Remnant>> {
    for statement in ["VACUUM", "PRAGMA wal_checkpoint(TRUNCATE)"] {
        // A checkpoint that a reader blocks is no error, but answers 1.
        let is_done = |rows: &Rows| rows.first().is_none_or(|row| row.integer(0).is_ok_and(|busy| busy == 0));
        while !unless_busy(pool, &[statement.to_owned()]).await?.is_some_and(|results| results.iter().all(is_done)) {
            if !deadline.pause().await {
                return Ok(vec![Remnant::new(Place::CatalogPages, 1, HELD_BACK)]);
            }
        }
    }
    Ok(Vec::new())
}

async fn mysql(pool: &Pool, tables: &[String]) -> Result<Vec<Remnant>> {
    // New queries queue behind a statement that waits for a table, so the wait is short.
    let script = ["SET SESSION lock_wait_timeout = 2".to_owned(), format!("OPTIMIZE TABLE {}", tables.join(", "))];
    let results = unless_busy(pool, &script).await?.unwrap_or_default();
    let says_ok = |row: &crate::Row<'_>| matches!((row.text(2), row.text(3)), (Ok("status"), Ok("OK")));
    let rebuilt = results.last().map_or(0, |rows| rows.iter().filter(says_ok).count());
    Ok(Vec::from_iter((rebuilt < tables.len()).then(|| {
        let reason = "OPTIMIZE TABLE did not rebuild these tables; end other open transactions, and erase again";
        Remnant::new(Place::CatalogPages, (tables.len() - rebuilt) as u64, reason)
    })))
}

/// What a script gave; none if a lock stood in its way.
async fn unless_busy(pool: &Pool, script: &[String]) -> Result<Option<Vec<Rows>>, SqlError> {
    let run = async {
        let mut session = pool.session().await?;
        let outcome = session.run(script).await;
        session.rollback().await;
        outcome
    };
    match run.await {
        Err(error) if error.class() == ErrorClass::Busy => Ok(None),
        outcome => outcome.map(Some),
    }
}

#[derive(Clone, Copy)]
struct Deadline(Instant);

impl Deadline {
    /// Waits a moment before another try. `false` if there is no time for one.
    async fn pause(self) -> bool {
        let has_time = Instant::now() < self.0;
        if has_time {
            tokio::time::sleep(PAUSE).await;
        }
        has_time
    }
}
