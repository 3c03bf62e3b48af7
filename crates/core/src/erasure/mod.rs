//! What a catalog does for an erasure: the one change that edits history, by leaving rows out of it.
//!
//! The engine [surveys](Erasure::survey) every snapshot, finds the rows, writes files without them, and has the catalog
//! [commit](Erasure::commit) the edit. It then removes the [leftovers](Erasure::leftovers), has the catalog
//! [scrub](Erasure::scrub) its own storage, and surveys again for the receipt. Each step may be repeated, so a second
//! run finishes an interrupted one.

mod edit;
mod findings;
mod secrets;
mod survey;

use std::time::Duration;

use async_trait::async_trait;

pub use self::edit::{
    DeleteEdit, FileEdit, HistoryEdit, KeyDeleteEdit, KeyDeleteFate, NewDelete, RowCounts, TableEdit, close_gaps,
};
pub use self::findings::{Findings, Place, Remnant};
pub use self::secrets::Secrets;
pub use self::survey::{HistoryChoice, PastFile, PastKeyDelete, PastRows, PastTable, Survey, SurveyRequest};
use crate::{Doubt, ListedFile, ReleasedFile, Result, SnapshotId};

/// Takes rows out of every snapshot of a table. No catalog reads a data file or removes any file.
#[async_trait]
pub trait Erasure: Send + Sync {
    /// Reads afresh every file and inlined row that any snapshot holds under this name.
    ///
    /// It fails if the table cannot be erased from, so that nothing is written in vain.
    async fn survey(&self, request: SurveyRequest<'_>) -> Result<Survey>;

    /// Applies the edit to every snapshot at once, and clears the secrets from messages and statistics.
    ///
    /// An [empty](HistoryEdit::is_empty) edit still clears, and adds no snapshot. The error is a conflict if an edited
    /// file has changed since the survey, or if rows that might match have arrived. Any error but `CommitUnknown` is
    /// proof that nothing was committed.
    async fn commit(&self, survey: &Survey, edit: &HistoryEdit<'_>) -> Result<Option<SnapshotId>>;

    /// Waits until the transactions that are open now have ended. `false` if some outlast the limit.
    ///
    /// A catalog that cannot see its readers answers `true` at once.
    async fn await_readers(&self, limit: Duration) -> Result<bool>;

    /// Reads afresh which files must stay and which must go. `listed` is every file in the survey's folders.
    ///
    /// It changes nothing, and fails rather than leave out a needed file.
    async fn leftovers(&self, survey: &Survey, listed: &[ListedFile]) -> Result<Leftovers>;

    /// Drops the catalog's notes of these files, which are gone from storage. It is called after each stage.
    async fn forget(&self, survey: &Survey, files: &[ReleasedFile]) -> Result<()>;

    /// Has the catalog's database give up the bytes of deleted records. Returns what it could not clear.
    async fn scrub(&self, survey: &Survey) -> Result<Vec<Remnant>>;

    /// Searches the metadata for the receipt, changing nothing. The engine itself searches rows and file statistics.
    async fn audit(&self, survey: &Survey, listed: &[ListedFile], secrets: &Secrets) -> Result<Findings>;
}

/// The files of a table's folders, sorted by what an erasure does with them. Locations may have any spelling.
///
/// A listed file that is in none of the lists is an orphan. The engine searches it if it is Parquet.
#[derive(Clone, Debug, Default)]
pub struct Leftovers {
    /// Every file that a snapshot or the metadata needs, of any table that might keep files in the folders.
    pub needed: Vec<String>,
    /// The files that the table once named, to be removed whatever their age. Some may be gone already.
    ///
    /// A stage begins only when the one before is wholly gone, so files by which others are found come last.
    pub stages: Vec<Vec<ReleasedFile>>,
    /// Released files that somebody else wrote, such as an imported one that maintenance has replaced. The engine
    /// searches them, and removes them only if the caller says so.
    pub foreign: Vec<ReleasedFile>,
    /// Listed files that the table does not name and another table does. The engine searches them, and they stay.
    pub lent: Vec<ListedFile>,
    /// The folders in which an orphan may be somebody else's, and so stays.
    pub doubts: Vec<Doubt>,
    /// How the name of every file that the format's writers make begins. No other orphan is removed.
    pub file_prefix: &'static str,
    /// How old an orphan must be before it is removed, since a younger one may be about to be committed.
    pub orphan_grace: Duration,
}
