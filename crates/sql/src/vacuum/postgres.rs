//! `VACUUM FULL`, with proof that it worked, and the planner's samples.
//!
//! A plain `VACUUM` leaves the bytes in place. `VACUUM FULL` copies a deleted row too as long as any older transaction
//! is open, and succeeds all the same. But it records the oldest transaction that it spared as the table's
//! `relfrozenxid`, which therefore shows whether the rows are gone.

use lakecull_core::Result;
use lakecull_core::erasure::{Place, Remnant};

use super::{Deadline, HELD_BACK, unless_busy};
use crate::{Dialect, Pool, Rows};

const SAMPLES: &str = "pg_catalog.pg_statistic";

pub(super) async fn vacuum(pool: &Pool, tables: &[String], deadline: Deadline) -> Result<Vec<Remnant>> {
    let mut remaining = rewrite(pool, tables, deadline).await?;
    let sampled = sampled_columns(pool, tables).await?;
    if remaining.is_empty() && !sampled.is_empty() {
        remaining = match resample(pool, &sampled).await? {
            // The old samples are now deleted rows of a system table.
            true => rewrite(pool, &[SAMPLES.to_owned()], deadline).await?,
            false => vec![Remnant::new(Place::CatalogPages, 1, HELD_BACK)],
        };
    }
    Ok(remaining)
}

/// Rewrites the tables without any row that has been deleted by now.
async fn rewrite(pool: &Pool, tables: &[String], deadline: Deadline) -> Result<Vec<Remnant>> {
    let next = ask(pool, "SELECT txid_snapshot_xmax(txid_current_snapshot()) % 4294967296".to_owned()).await?;
    let horizon = format!("age('{}'::xid)", next.first().map_or(Ok(0), |row| row.integer(0))?);
    let status = format!(
        "SELECT c.oid::regclass::text, pg_has_role(c.relowner, 'USAGE') OR pg_has_role(d.datdba, 'USAGE') \
         FROM pg_class c, pg_database d WHERE d.datname = current_database() AND c.oid IN ({}) \
         AND age(c.relfrozenxid) > {horizon}",
        oids(tables)?
    );
    let held_back = format!(
        "SELECT 1 FROM pg_stat_activity WHERE pid <> pg_backend_pid() AND backend_type <> 'autovacuum worker' \
         AND (age(backend_xid) > {horizon} OR (datname = current_database() AND age(backend_xmin) > {horizon}))"
    );
    let (mut waiting, mut tries) = (tables.to_vec(), 0);
    loop {
        if ask(pool, held_back.clone()).await?.is_empty() {
            // It never waits for a lock, since every later query of the table would queue behind it.
            unless_busy(pool, &[format!("VACUUM (FULL, SKIP_LOCKED) {}", waiting.join(", "))]).await?;
            let left = ask(pool, status.clone()).await?;
            if left.is_empty() {
                return Ok(Vec::new());
            }
            if left.iter().any(|row| row.flag(1).is_ok_and(|is_owner| is_owner != Some(true))) {
                let reason = "only their owner may vacuum tables that hold deleted records or the planner's samples of \
                              them; erase again as the database's owner";
                return Ok(vec![Remnant::new(Place::CatalogPages, left.len() as u64, reason)]);
            }
            waiting = left.iter().map(|row| row.text(0).map(str::to_owned)).collect::<Result<_>>()?;
            tries += 1;
        }
        // What holds the rows back may not show, as a replication slot does not, so the tries get rarer.
        for _ in 0..1 << tries.min(6) {
            if !deadline.pause().await {
                return Ok(vec![Remnant::new(Place::CatalogPages, waiting.len() as u64, HELD_BACK)]);
            }
        }
    }
}

/// A column of which the planner keeps sample values.
struct Sampled {
    table: String,
    column: String,
    type_name: String,
}

async fn sampled_columns(pool: &Pool, tables: &[String]) -> Result<Vec<Sampled>> {
    let query = format!(
        "SELECT c.oid::regclass::text, quote_ident(a.attname), format_type(a.atttypid, a.atttypmod) \
         FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace JOIN pg_attribute a ON a.attrelid = c.oid \
         JOIN pg_stats s ON (s.schemaname, s.tablename, s.attname) = (n.nspname, c.relname, a.attname) \
         WHERE c.oid IN ({}) ORDER BY 1",
        oids(tables)?
    );
    let sampled = |row: crate::Row<'_>| {
        Ok(Sampled {
            table: row.text(0)?.to_owned(),
            column: row.text(1)?.to_owned(),
            type_name: row.text(2)?.to_owned(),
        })
    };
    ask(pool, query).await?.iter().map(sampled).collect()
}

/// Replaces the samples. `false` if a lock stood in the way.
async fn resample(pool: &Pool, sampled: &[Sampled]) -> Result<bool> {
    for columns in sampled.chunk_by(|left, right| left.table == right.table) {
        let table = &columns[0].table;
        // ANALYZE leaves the samples of an empty table as they are. Giving a column its own type again drops them.
        let statement = if ask(pool, format!("SELECT 1 FROM {table} LIMIT 1")).await?.is_empty() {
            let retyped = columns.iter().map(|one| format!("ALTER COLUMN {} TYPE {}", one.column, one.type_name));
            format!("ALTER TABLE {table} {}", retyped.collect::<Vec<_>>().join(", "))
        } else {
            format!("ANALYZE {table}")
        };
        let script = ["BEGIN", "SET LOCAL lock_timeout = '2s'", &statement, "COMMIT"].map(str::to_owned);
        if unless_busy(pool, &script).await?.is_none() {
            return Ok(false);
        }
    }
    Ok(true)
}

fn oids(tables: &[String]) -> Result<String> {
    let oid = |table: &String| Ok(format!("to_regclass({})", Dialect::Postgres.text(table)?));
    Ok(tables.iter().map(oid).collect::<Result<Vec<_>>>()?.join(", "))
}

async fn ask(pool: &Pool, query: String) -> Result<Rows> {
    Ok(pool.session().await?.query(query).await?)
}
