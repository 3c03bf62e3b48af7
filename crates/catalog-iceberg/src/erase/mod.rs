//! Erasure: one commit gives every snapshot new manifests, in which copies stand in for the files with erased rows.
//!
//! Snapshots keep their ids, times and sequence numbers, so tags, branches and time travel go on working.
//!
//! | Step | Module |
//! |---|---|
//! | Read every manifest of every snapshot, and describe the files to the engine | `past`, `survey` |
//! | Decide what becomes of each manifest entry | `plan` |
//! | Write manifests, lists and summaries, and a fence on each branch | `history`, `summary`, `counts`, `fence` |
//! | Move the catalog's pointer | `swap` |
//! | Find what only the old metadata reaches | `leftovers` |
//! | Search the metadata for the receipt | `audit` |

mod audit;
mod counts;
mod fence;
mod history;
mod leftovers;
mod past;
mod plan;
mod summary;
mod survey;
mod swap;

use std::borrow::Cow;
use std::time::Duration;

use async_trait::async_trait;
use lakecull_core::erasure::{Erasure, Findings, HistoryEdit, Leftovers, Remnant, Secrets, Survey, SurveyRequest};
use lakecull_core::{ListedFile, ReleasedFile, Result, SnapshotId};
use lakecull_storage::with_usual_scheme;

use crate::IcebergCatalog;

#[async_trait]
impl Erasure for IcebergCatalog {
    async fn survey(&self, request: SurveyRequest<'_>) -> Result<Survey> {
        survey::take(self, request).await
    }

    async fn commit(&self, survey: &Survey, edit: &HistoryEdit<'_>) -> Result<Option<SnapshotId>> {
        swap::commit(self, survey, edit).await
    }

    async fn await_readers(&self, _limit: Duration) -> Result<bool> {
        Ok(true)
    }

    async fn leftovers(&self, survey: &Survey, listed: &[ListedFile]) -> Result<Leftovers> {
        Ok(leftovers::sort(self, survey, listed).await?.leftovers)
    }

    async fn forget(&self, _survey: &Survey, _files: &[ReleasedFile]) -> Result<()> {
        // The old metadata files are the notes, and are themselves the last to be removed.
        Ok(())
    }

    async fn scrub(&self, _survey: &Survey) -> Result<Vec<Remnant>> {
        // The catalog's database holds only the location of a metadata file.
        Ok(Vec::new())
    }

    async fn audit(&self, survey: &Survey, listed: &[ListedFile], secrets: &Secrets) -> Result<Findings> {
        audit::search(self, survey, listed, secrets).await
    }
}

/// Whether a file lies below one of these folders. One table's writers may spell `file:/x`, `file:///x` and `/x`.
fn is_within(folders: &[String], location: &str) -> bool {
    fn plain(location: &str) -> Cow<'_, str> {
        let local = location.strip_prefix("file://").or_else(|| location.strip_prefix("file:"));
        local.map_or_else(|| with_usual_scheme(location), Cow::Borrowed)
    }
    let location = plain(location);
    !location.contains("/../") && folders.iter().any(|folder| location.starts_with(&*plain(folder)))
}
