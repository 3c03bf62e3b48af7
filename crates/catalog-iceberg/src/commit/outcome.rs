//! Sending a swap, and learning what became of it when the answer does not say.

use std::sync::Arc;
use std::time::Duration;

use lakecull_core::{Error, ErrorKind, TableName};
use lakecull_storage::Storage;

use crate::load::manifests_of;
use crate::metadata::Metadata;
use crate::registry::{Proposal, Registry, Swap};

/// The pauses between reloads of the table while a swap is in doubt.
pub(crate) const PAUSES_MS: [u64; 4] = [20, 100, 400, 1500];

pub(super) enum Outcome {
    Committed,
    /// Proved to have failed, because of another writer. The table is now at this version, or gone.
    Lost(Option<Arc<Metadata>>),
    /// Proved to have failed, for another reason.
    Failed(Error),
    Unknown(Error),
}

pub(super) async fn send(
    registry: &dyn Registry,
    storage: &Storage,
    name: &TableName,
    head: &Arc<Metadata>,
    proposal: &Proposal,
) -> Outcome {
    let outcome = ask_catalog(registry, name, head, proposal).await;
    // Nessie shows only its newest snapshot. If a proxy sent our request twice, our manifests may be among that one's.
    if let Outcome::Lost(Some(now)) = &outcome
        && !now.keeps_history
        && !has_successor(now, head)
        && let Some(newest) = now.ancestry().next()
    {
        match manifests_of(storage, now, newest).await {
            Ok(manifests) if manifests.iter().any(|one| one.added_by == proposal.snapshot) => {
                return Outcome::Committed;
            }
            Ok(_) => {}
            Err(cause) => return in_doubt(cause, name, proposal),
        }
    }
    outcome
}

async fn ask_catalog(registry: &dyn Registry, name: &TableName, head: &Arc<Metadata>, proposal: &Proposal) -> Outcome {
    match registry.swap(name, head, proposal).await {
        Swap::Done => Outcome::Committed,
        Swap::Refused(error) if registry.owns_history() || error.kind() == ErrorKind::InvalidInput => {
            let is_invalid = error.kind() == ErrorKind::InvalidInput;
            match registry.load(name, Some(head)).await {
                // A proxy may have sent the request twice.
                Ok(Some(now)) if holds(&now, proposal.snapshot) => Outcome::Committed,
                // A commit to another branch uses up our sequence number, which Java's server calls a bad request.
                Ok(Some(now)) if is_invalid && now.last_sequence_number > head.last_sequence_number => {
                    Outcome::Lost(Some(now))
                }
                _ => Outcome::Failed(error),
            }
        }
        Swap::Refused(error) => Outcome::Failed(error),
        Swap::Unknown(cause) => resolve_doubt(registry, name, head, proposal, cause, false).await,
        Swap::Declined(cause) => resolve_doubt(registry, name, head, proposal, cause, true).await,
        Swap::Lost => match registry.load(name, Some(head)).await {
            Ok(now) => Outcome::Lost(now),
            Err(error) => {
                Outcome::Failed(error.context("another writer committed first, and the table cannot be loaded again"))
            }
        },
    }
}

/// Reloads the table and resends the swap until the outcome is known.
///
/// Our snapshot in the table proves success. Its absence is not enough for failure, because the request may still be on
/// its way: the table must have moved on without it, or the catalog must have `declined` every request.
async fn resolve_doubt(
    registry: &dyn Registry,
    name: &TableName,
    head: &Arc<Metadata>,
    proposal: &Proposal,
    cause: Error,
    mut declined: bool,
) -> Outcome {
    let mut may_resend = true;
    for pause in PAUSES_MS.into_iter().map(Some).chain([None]) {
        match registry.load(name, Some(head)).await {
            Ok(Some(now)) if holds(&now, proposal.snapshot) => return Outcome::Committed,
            // The table was dropped or renamed, perhaps with our snapshot in it.
            Ok(None) => break,
            Ok(Some(now)) if now.id() != head.id() => break,
            Ok(Some(now)) if has_successor(&now, head) => return Outcome::Lost(Some(now)),
            Ok(Some(now)) if registry.has_moved(head, &now) => {
                // Where history has a gap, our snapshot may have been in it and expired.
                let is_rolled_back = || now.head.is_some_and(|id| head.snapshot(id).is_some());
                // Nessie shows no history at all, so there its refusal has to be believed.
                if now.since(head.head).is_none() && !(declined && (is_rolled_back() || !now.keeps_history)) {
                    break;
                }
                return Outcome::Lost(Some(now));
            }
            Ok(Some(_)) if may_resend && pause.is_some() => match registry.swap(name, head, proposal).await {
                Swap::Done => return Outcome::Committed,
                Swap::Unknown(_) => declined = false,
                Swap::Refused(_) => may_resend = false,
                Swap::Lost | Swap::Declined(_) => {}
            },
            // Nobody won, so a new snapshot or plan would get the same answer.
            Ok(Some(now)) if declined && now.is_same_as(head) => return Outcome::Failed(cause),
            Ok(Some(now)) if declined => return Outcome::Lost(Some(now)),
            Ok(Some(_)) | Err(_) => {}
        }
        tokio::time::sleep(Duration::from_millis(pause.unwrap_or(0))).await;
    }
    in_doubt(cause, name, proposal)
}

fn in_doubt(cause: Error, name: &TableName, proposal: &Proposal) -> Outcome {
    Outcome::Unknown(cause.context(format!(
        "snapshot {} may or may not have been committed to {name}; look for it in the table's history before running \
         this again",
        proposal.snapshot
    )))
}

/// Whether a snapshot, on any branch, has the sequence number that follows `head`, so that no child of `head` can have it.
/// Servers take a snapshot without a parent whatever its number.
fn has_successor(table: &Metadata, head: &Metadata) -> bool {
    let next = head.last_sequence_number.checked_add(1).filter(|_| head.version > 1 && head.head.is_some());
    next.is_some() && table.snapshots().any(|snapshot| snapshot.sequence_number == next)
}

/// Whether the table has this snapshot. One that has expired already is still named as its child's parent.
pub(super) fn holds(table: &Metadata, snapshot: i64) -> bool {
    table.snapshot(snapshot).is_some() || table.ancestry().any(|later| later.parent == Some(snapshot))
}
