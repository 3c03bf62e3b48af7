//! Sending a swap, and learning what became of it when the answer does not say.

use std::sync::Arc;
use std::time::Duration;

use lakecull_core::{Error, TableName};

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
    name: &TableName,
    head: &Arc<Metadata>,
    proposal: &Proposal,
) -> Outcome {
    match registry.swap(name, head, proposal).await {
        Swap::Done => Outcome::Committed,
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
    for pause in PAUSES_MS.into_iter().map(Some).chain([None]) {
        match registry.load(name, Some(head)).await {
            Ok(Some(now)) if holds(&now, proposal.snapshot) => return Outcome::Committed,
            // The table was dropped or renamed, perhaps with our snapshot in it.
            Ok(None) => break,
            Ok(Some(now)) if now.id() != head.id() => break,
            Ok(Some(now)) if registry.has_moved(head, &now) => {
                // Where history has a gap, our snapshot may have been in it and expired.
                let is_rolled_back = || now.head.is_some_and(|id| head.snapshot(id).is_some());
                if now.since(head.head).is_none() && !(declined && is_rolled_back()) {
                    break;
                }
                return Outcome::Lost(Some(now));
            }
            Ok(Some(_)) if pause.is_some() => match registry.swap(name, head, proposal).await {
                Swap::Done => return Outcome::Committed,
                Swap::Unknown(_) => declined = false,
                Swap::Lost | Swap::Declined(_) | Swap::Refused(_) => {}
            },
            // A commit to another branch leaves ours where it was, and still uses up our sequence number.
            Ok(Some(now)) if declined => return Outcome::Lost(Some(now)),
            Ok(Some(_)) | Err(_) => {}
        }
        tokio::time::sleep(Duration::from_millis(pause.unwrap_or(0))).await;
    }
    Outcome::Unknown(cause.context(format!(
        "snapshot {} may or may not have been committed to {name}; look for it in the table's history before running \
         this again",
        proposal.snapshot
    )))
}

/// Whether the table has this snapshot. One that has expired already is still named as its child's parent.
pub(super) fn holds(table: &Metadata, snapshot: i64) -> bool {
    table.snapshot(snapshot).is_some() || table.ancestry().any(|later| later.parent == Some(snapshot))
}
