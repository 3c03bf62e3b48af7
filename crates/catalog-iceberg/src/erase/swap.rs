//! Commits the new history. Any other commit since the survey is a conflict, because its snapshot lists old manifests.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use lakecull_core::erasure::{HistoryChoice, HistoryEdit, Survey};
use lakecull_core::{ConflictReason, Error, ErrorKind, Expectations, Result, SnapshotId, TableName};
use lakecull_storage::Uploads;

use super::history;
use super::plan::{Fate, Plan};
use super::survey::SurveyNotes;
use crate::IcebergCatalog;
use crate::commit::PAUSES_MS;
use crate::load::notes;
use crate::manifest::Status;
use crate::metadata::{ErasureMark, Metadata};
use crate::registry::{Proposal, Registry, Swap};

pub(super) async fn commit(
    catalog: &IcebergCatalog,
    survey: &Survey,
    edit: &HistoryEdit<'_>,
) -> Result<Option<SnapshotId>> {
    let uploads = Uploads::new(catalog.storage.clone());
    let outcome = try_commit(catalog, survey, edit, &uploads).await;
    let left = uploads.discard().await;
    outcome.map_err(|error| error.with_files_left(left))
}

/// Whatever `uploads` still guards afterwards is not in the table.
async fn try_commit(
    catalog: &IcebergCatalog,
    survey: &Survey,
    edit: &HistoryEdit<'_>,
    uploads: &Uploads,
) -> Result<Option<SnapshotId>> {
    let (registry, name, notes) = (&*catalog.registry, &survey.name, notes::<SurveyNotes>(&survey.payload)?);
    let ([table], [surveyed]) = (edit.tables.as_slice(), survey.tables.as_slice()) else {
        return Err(Error::invalid("an erasure on Iceberg edits exactly one table"));
    };
    let (head, plan) = (&notes.past.metadata, Plan::new(notes, table, edit.secrets)?);
    let history = history::write(&plan, (edit, table), registry.owns_history(), uploads).await?;
    let changes_snapshots = !(history.revised.is_empty() && history.removed.is_empty() && history.fences.is_empty());
    let is_cut_loose = head.erasure_mark().is_some_and(|last| last.originals == history.mark.originals)
        && head.logged_files().next().is_none();
    if !changes_snapshots && is_cut_loose && head.statistics_files()?.is_empty() {
        return Ok(None);
    }
    let proposal = registry.propose_erasure(head, &history)?;
    if let Some(location) = &proposal.location {
        uploads.put(location.clone(), proposal.content.clone()).await?;
    }
    uploads.sync().await?;

    let lost = || Expectations::new(Arc::clone(&surveyed.state)).conflict(ConflictReason::Outpaced, None).into();
    // A server checks only the references that it is told of, so a new tag or an expiry is looked for here.
    if registry.owns_history() && !registry.load(name, Some(head)).await?.is_some_and(|now| now.is_same_as(head)) {
        return Err(lost());
    }
    let files = uploads.disarm_all();
    match send(registry, name, head, &proposal, &history.mark).await {
        Ok(true) => {}
        Err(error) if error.kind() == ErrorKind::CommitUnknown => return Err(error.with_files_left(files)),
        failure => {
            uploads.rearm(files);
            return Err(failure.err().unwrap_or_else(lost));
        }
    }
    if plan.choice == HistoryChoice::Expire {
        let used = in_heads(&plan);
        uploads
            .rearm(edit.written().map(|file| file.location.clone()).filter(|file| !used.contains(&**file)).collect());
    }
    Ok(history.fences.first().map(|(_, fence)| SnapshotId::new(fence.id)))
}

/// The new files that the branches hold. The others were for snapshots that have now expired.
fn in_heads<'p>(plan: &'p Plan<'_>) -> HashSet<&'p str> {
    let manifests = plan.past.metadata.references().into_iter().flat_map(|(_, head, _)| plan.past.list(head));
    let live = manifests.flat_map(|(_, manifest)| &manifest.entries).filter(|entry| entry.status != Status::Deleted);
    let parts = live.flat_map(|entry| if let Fate::GivesWayTo(parts) = plan.fate(entry) { parts } else { &[] });
    parts.map(|new| new.path.as_str()).collect()
}

/// Whether the swap took place. `false` and any error but `CommitUnknown` are proof that it did not.
async fn send(
    registry: &dyn Registry,
    name: &TableName,
    head: &Arc<Metadata>,
    proposal: &Proposal,
    mark: &ErasureMark,
) -> Result<bool> {
    let (cause, is_declined) = match registry.swap(name, head, proposal).await {
        Swap::Done => return Ok(true),
        Swap::Lost => return Ok(false),
        Swap::Refused(error) => {
            // A proxy may have sent the request twice.
            return match registry.load(name, Some(head)).await {
                Ok(Some(now)) if now.erasure_mark().as_ref() == Some(mark) => Ok(true),
                _ => Err(error.context("the catalog refused the new history")),
            };
        }
        Swap::Declined(cause) => (cause, true),
        Swap::Unknown(cause) => (cause, false),
    };
    // The request may still be on its way, so only a table that has moved on without the mark proves its failure.
    for pause in PAUSES_MS.into_iter().chain([0]) {
        match registry.load(name, Some(head)).await {
            Ok(Some(now)) if now.erasure_mark().as_ref() == Some(mark) => return Ok(true),
            // Another erasure may have followed this one.
            Ok(Some(now)) if now.id() != head.id() || now.erasure_mark() != head.erasure_mark() => break,
            Ok(Some(now)) if is_declined || now.head != head.head => return Ok(false),
            Ok(Some(now)) if !registry.owns_history() && registry.has_moved(head, &now) => return Ok(false),
            // A pointer can move only once, but a server might take the request twice if no reference moves.
            Ok(Some(_)) if !registry.owns_history() => {
                if matches!(registry.swap(name, head, proposal).await, Swap::Done) {
                    return Ok(true);
                }
            }
            Ok(None) => break,
            Ok(Some(_)) | Err(_) => {}
        }
        tokio::time::sleep(Duration::from_millis(pause)).await;
    }
    let advice = format!("the erasure may or may not have been committed to {name}; run it again");
    Err(cause.context(advice).with_kind(ErrorKind::CommitUnknown))
}
