//! Takes a table's old snapshots out of its metadata.

use std::sync::Arc;
use std::time::Duration;

use lakecull_core::{Error, ErrorKind, ExpireRequest, Expired, Result, SnapshotId, TableName};
use lakecull_storage::Uploads;

use crate::IcebergCatalog;
use crate::metadata::{Expiry, Metadata, Removal};
use crate::registry::Swap;

/// A try costs little, so an expiry gets at least this many beside busy writers.
const LEAST_TRIES: u32 = 20;
/// The most tries whose answer is a failure, or says nothing.
const MOST_FAILURES: u32 = 3;
const MOST_NAMED: usize = 5;

/// Works out afresh what may go for each try, since another writer may have added a tag or rolled the table back.
pub(super) async fn table(
    catalog: &IcebergCatalog,
    name: &TableName,
    mut head: Arc<Metadata>,
    request: &ExpireRequest,
    report: &mut Expired,
) -> Result<()> {
    let most_tries = head.retry_budget().retries.saturating_add(1).max(LEAST_TRIES);
    let (mut tries, mut failures) = (0, 0);
    let expiry = loop {
        let expiry = head.expiry(request.older_than, request.now.timestamp_millis())?;
        if request.dry_run || expiry.removal.is_empty() {
            break expiry;
        }
        let Some(Setback { now, doubt }) = send(catalog, name, &head, &expiry.removal).await? else { break expiry };
        if let Some(error) = doubt.filter(|_| now.location == head.location && now.head == head.head) {
            failures += 1;
            if failures == MOST_FAILURES {
                return Err(error.context("the catalog did not confirm it, and running this again is safe"));
            }
        }
        tries += 1;
        if tries == most_tries {
            let message = format!("other writers committed first {tries} times in a row; run this again");
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        // The first retry is at once, on the version that the last one lost to.
        head = now;
        if tries > 1 {
            tokio::time::sleep(Duration::from_millis(fastrand::u64(..=10 * u64::from(tries.min(50))))).await;
            head = reload(catalog, name, &head).await?;
        }
        catalog.check_maintainable(name, &head).await?;
    };

    report.notes.extend(note(name, &expiry));
    let Removal { snapshots, refs } = expiry.removal;
    report.snapshots_kept += (head.snapshots().count() - snapshots.len()) as u64;
    report.snapshots.extend(snapshots.into_iter().map(SnapshotId::new));
    report.references.extend(refs);
    Ok(())
}

/// A try that has had no effect so far.
struct Setback {
    now: Arc<Metadata>,
    /// The catalog's answer, unless that was a plain lost race.
    doubt: Option<Error>,
}

/// None once the table is rid of the removal.
async fn send(
    catalog: &IcebergCatalog,
    name: &TableName,
    head: &Arc<Metadata>,
    removal: &Removal,
) -> Result<Option<Setback>> {
    let proposal = catalog.registry.propose_removal(head, removal)?;
    let written = Uploads::new(catalog.storage.clone());
    if let Some(location) = proposal.location.clone()
        && let Err(error) = written.put_durably(vec![(location, proposal.content.clone())]).await
    {
        return Err(error.with_files_left(written.discard().await));
    }
    let files = written.disarm_all();
    let doubt = match catalog.registry.swap(name, head, &proposal).await {
        Swap::Done => return Ok(None),
        Swap::Refused(error) => {
            written.rearm(files);
            return Err(error.with_files_left(written.discard().await));
        }
        Swap::Lost => None,
        Swap::Declined(error) | Swap::Unknown(error) => Some(error),
    };
    // A request that was sent twice loses to itself.
    let now = reload(catalog, name, head).await?;
    if removal.is_done_in(&now) {
        return Ok(None);
    }
    if doubt.is_none() {
        written.rearm(files);
        written.discard().await.iter().for_each(|file| tracing::warn!("could not remove the unused file {file}"));
    }
    Ok(Some(Setback { now, doubt }))
}

async fn reload(catalog: &IcebergCatalog, name: &TableName, known: &Arc<Metadata>) -> Result<Arc<Metadata>> {
    let now = catalog.registry.load(name, Some(known)).await?.filter(|now| now.id() == known.id());
    now.ok_or_else(|| Error::new(ErrorKind::Conflict, "the table has just been dropped or replaced"))
}

fn note(name: &TableName, Expiry { spared, spared_by, .. }: &Expiry) -> Option<String> {
    let snapshots = match spared.len() {
        0 => return None,
        1 => "1 old snapshot".to_owned(),
        count => format!("{count} old snapshots"),
    };
    let mut reasons: Vec<String> = spared_by.iter().take(MOST_NAMED).cloned().collect();
    reasons.extend((spared_by.len() > MOST_NAMED).then(|| format!("{} more", spared_by.len() - MOST_NAMED)));
    Some(format!("{name} keeps {snapshots} because of {}", reasons.join(", ")))
}
