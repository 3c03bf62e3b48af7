//! Sending COMMIT, and learning what became of it when the reply is lost.

use std::time::Duration;

use lakecull_core::{Error, ErrorKind, Result};
use lakecull_sql::{Rows, Session};
use uuid::Uuid;

use super::claim::{claim, with_claim};
use crate::db::{Db, Transaction};
use crate::script::Script;

/// Pauses between tries to reach the catalog, long enough in all for a pooler or a proxy to come back.
const PAUSES_MILLIS: [u64; 5] = [0, 20, 100, 500, 2000];

/// Commits the snapshot if one was staged, and rolls back otherwise. Returns which it did.
pub(crate) async fn finish_if_staged(db: &Db, session: Session, snapshot: Option<i64>, tag: Uuid) -> Result<bool> {
    match snapshot {
        Some(snapshot) => finish(db, session, snapshot, tag).await?,
        None => session.rollback().await,
    }
    Ok(snapshot.is_some())
}

/// Commits a snapshot that carries this tag. Any error but `CommitUnknown` proves that it never will be visible.
pub(super) async fn finish(db: &Db, mut session: Session, snapshot: i64, tag: Uuid) -> Result<()> {
    let Err(error) = db.within_deadline(async { Ok(session.query("COMMIT").await?) }).await else { return Ok(()) };
    // A proxy may report an error for a COMMIT that the server carried out, so the catalog is asked in every case.
    session.rollback().await;
    db.pool.discard_idle();
    let mut obstacle = String::new();
    for pause in PAUSES_MILLIS {
        tokio::time::sleep(Duration::from_millis(pause)).await;
        let asked = std::time::Instant::now();
        match was_committed(db, snapshot, tag).await {
            Ok(Some(true)) => return Ok(()),
            Ok(Some(false)) => {
                return Err(Error::unavailable(format!("the commit failed, and nothing was committed: {error}")));
            }
            Ok(None) => {
                obstacle = "that snapshot has expired".to_owned();
                break;
            }
            Err(failure) => obstacle = failure.to_string(),
        }
        if asked.elapsed() >= db.options.lock_wait {
            break;
        }
    }
    Err(Error::new(
        ErrorKind::CommitUnknown,
        format!(
            "snapshot {snapshot} may or may not have been committed ({error}), and asking failed ({obstacle}); before \
             running again, see whether the table's history has it, with the tag {tag}"
        ),
    ))
}

/// Whether the commit happened; none if the snapshot has expired, so that the catalog no longer says.
async fn was_committed(db: &Db, snapshot: i64, tag: Uuid) -> Result<Option<bool>> {
    let query =
        &format!("SELECT commit_extra_info FROM {} WHERE snapshot_id = {snapshot}", db.table("snapshot_changes"));
    let is_ours =
        &move |rows: &Rows| rows.first().map(|row| row.text(0).is_ok_and(|info| info.contains(&tag.to_string())));
    let seen = db.read(|reader| {
        Box::pin(async move {
            let (results, slot) = reader.ask(query.clone()).await?;
            Ok(is_ours(&results[slot]))
        })
    });
    if let Some(committed) = seen.await? {
        return Ok(Some(committed));
    }
    // The old transaction may still be running on the server. Claiming waits for it, and its id is free only if it lost.
    let (writer, committed) = with_claim(db, |writer: &mut Transaction<'_>| {
        Box::pin(async move {
            let (claim, results, slot) = claim(writer, None, |script: &mut Script| Ok(script.add(query))).await?;
            Ok(is_ours(&results[slot]).or((claim.snapshot.id <= snapshot).then_some(false)))
        })
    })
    .await?;
    writer.session.rollback().await;
    Ok(committed)
}
