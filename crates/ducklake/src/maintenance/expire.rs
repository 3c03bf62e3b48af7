//! Removing a lake's oldest snapshots.

use std::time::Duration;

use lakecull_core::{Error, ErrorKind, ExpireRequest, Expired, Result, SnapshotId};
use lakecull_sql::{Dialect, Rows};

use super::folders::FoldersQuery;
use super::sweep::Sweep;
use super::{age_setting, readers};
use crate::commit::{claim, with_claim};
use crate::db::{Db, Transaction};
use crate::history::instant;
use crate::lake::{Lake, LakeQuery};
use crate::script::{Results, Script, Slot};

/// Where open transactions cannot be seen, few stay open for longer than this.
const LONGEST_LIKELY_TRANSACTION: Duration = Duration::from_secs(60 * 60);

pub(super) async fn expire(db: &Db, request: &ExpireRequest) -> Result<Expired> {
    if let Some(table) = &request.table {
        return Err(Error::invalid(format!(
            "a DuckLake's snapshots belong to the whole lake, so those of {table} cannot expire alone; name no table"
        )));
    }
    if request.dry_run {
        return db.read(|reader| Box::pin(preview(reader, request))).await;
    }
    let (mut writer, (mut expired, emptied)) = with_claim(db, |writer| Box::pin(stage(writer, request))).await?;
    if let Err(error) = writer.ask("COMMIT".to_owned()).await {
        writer.session.rollback().await;
        let message = format!("the snapshots may or may not have expired ({error}); running the expiry again is safe");
        return Err(Error::new(ErrorKind::CommitUnknown, message));
    }
    // Dropping a table would commit a MySQL transaction half way, and on PostgreSQL takes its owner.
    for table in emptied {
        if let Err(error) = writer.ask(format!("DROP TABLE IF EXISTS {table}")).await {
            expired.notes.push(format!("the catalog table {table} is empty and unused, but was not dropped: {error}"));
        }
    }
    Ok(expired)
}

async fn preview(reader: &mut Transaction<'_>, request: &ExpireRequest) -> Result<Expired> {
    let (db, mut script) = (reader.db, Script::default());
    let (lake, query) = (LakeQuery::ask(db, &mut script, None, None), ExpiryQuery::ask(db, &mut script));
    let results = reader.run(script).await?;
    Ok(query.plan(reader, &lake.read(db, &results)?, &results, request).await?.0)
}

/// The claim keeps every other writer out, and is then given back. Returns the catalog tables to drop.
async fn stage(writer: &mut Transaction<'_>, request: &ExpireRequest) -> Result<(Expired, Vec<String>)> {
    let db = writer.db;
    let (claim, results, query) = claim(writer, None, |script| Ok(ExpiryQuery::ask(db, script))).await?;
    let (expired, sweep) = query.plan(writer, &claim.lake, &results, request).await?;
    let emptied = sweep.write(writer, &claim.lake.settings.data_path).await?;
    writer.ask(format!("DELETE FROM {} WHERE snapshot_id = {}", db.table("snapshot"), claim.snapshot.id)).await?;
    Ok((expired, emptied))
}

struct ExpiryQuery {
    snapshots: Slot,
    oldest_in_view: Option<Slot>,
    folders: FoldersQuery,
}

impl ExpiryQuery {
    fn ask(db: &Db, script: &mut Script) -> Self {
        Self {
            snapshots: script.add_bulk(db.dialect, "snapshot_id, snapshot_time", &db.table("snapshot")),
            oldest_in_view: readers::query(db).map(|query| script.add(query)),
            folders: FoldersQuery::ask(script, |name| db.table(name)),
        }
    }

    async fn plan(
        self,
        reader: &mut Transaction<'_>,
        lake: &Lake,
        results: &Results,
        request: &ExpireRequest,
    ) -> Result<(Expired, Sweep)> {
        let age = age(lake, request)?;
        let (ids, old) = count_old(&results[self.snapshots], lake.newest.id, age, request)?;
        let in_view = readers::read(&results[self.oldest_in_view])?.unwrap_or(i64::MAX);
        // A reader's own snapshot may be missing already, and then the one before it stands in.
        let count = old.min(ids.partition_point(|id| *id <= in_view).saturating_sub(1));
        let mut notes = Vec::new();
        if count < old {
            notes.push(format!(
                "snapshots from {} on were kept, because another connection has a transaction open that may need them \
                 to notice a conflict; run again once it has ended",
                ids[count]
            ));
        }
        if reader.db.dialect == Dialect::MySql && count > 0 && age < LONGEST_LIKELY_TRANSACTION {
            notes.push(
                "MySQL does not show open transactions, and one that began before an expired snapshot can commit \
                 without noticing a conflict; use an age below an hour only while nothing else writes"
                    .to_owned(),
            );
        }
        let folders = self.folders.read(&lake.settings.data_path, results)?;
        let oldest_kept = ids.get(count).copied().unwrap_or(lake.newest.id);
        let sweep = Sweep::find(reader, lake.settings.format, &folders, oldest_kept).await?;
        let expired = Expired {
            snapshots: ids[..count].iter().copied().map(SnapshotId::new).collect(),
            snapshots_kept: (ids.len() - count) as u64,
            references: Vec::new(),
            files_released: Some(sweep.files_released()),
            inlined_rows: sweep.inlined_rows,
            notes,
        };
        Ok((expired, sweep))
    }
}

fn age(lake: &Lake, request: &ExpireRequest) -> Result<Duration> {
    let remedy = "say how old a snapshot must be with `Expire::older_than`";
    match request.older_than {
        Some(age) => Ok(age),
        None => age_setting(&lake.settings, "expire_older_than")
            .map_err(|error| Error::invalid(format!("{error}; {remedy}")))?
            .ok_or_else(|| Error::invalid(format!("the lake has no option expire_older_than, so {remedy}"))),
    }
}

/// The ids of the snapshots in order, and how many of the first are old enough to go.
///
/// Times need not rise with ids, so the first young snapshot keeps all later ones: a gap would hide a conflict.
fn count_old(rows: &Rows, newest: i64, age: Duration, request: &ExpireRequest) -> Result<(Vec<i64>, usize)> {
    let mut snapshots = Vec::new();
    for row in rows.iter() {
        let elapsed = row.text(1).ok().and_then(instant).and_then(|time| (request.now - time).to_std().ok());
        // With no age to measure, the writers' clocks do not matter.
        snapshots.push((row.integer(0)?, age.is_zero() || elapsed.is_some_and(|elapsed| elapsed > age)));
    }
    snapshots.retain(|(id, _)| *id <= newest);
    snapshots.sort_unstable();
    let old = snapshots.iter().take_while(|(id, is_old)| *is_old && *id < newest).count();
    Ok((snapshots.into_iter().map(|(id, _)| id).collect(), old))
}
