//! Removes the files that nothing has needed for long enough.

use std::collections::HashSet;
use std::time::Duration;

use chrono::{DateTime, Utc};
use lakecull_core::{CleanupScope, Error, ErrorKind, ListedFile, ReleasedFile, Result, TableName};

use super::remover::Removal;
use super::survey::{Released, Survey};
use crate::ops::location::confirm_location;
use crate::ops::{Engine, Options, Stage};

/// Few writers take longer than this from their first file to their commit.
const LONGEST_LIKELY_WRITE: Duration = Duration::from_secs(24 * 60 * 60);

/// Which of the files that the catalog does not know a cleanup removes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Orphans {
    /// None of them.
    None,
    /// Those that cannot be another lake's live files.
    Own,
    /// Also those of which nothing says whose they are.
    All,
}

/// What a cleanup did, or in a dry run would do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CleanupReport {
    /// The files that went, sorted by location.
    pub files: Vec<RemovedFile>,
    /// Their total length.
    pub bytes_freed: u64,
    /// The grace that applied.
    pub older_than: Duration,
    /// Files that nothing needs, and that stay until the grace has passed.
    pub files_waiting: u64,
    /// Their total length.
    pub bytes_waiting: u64,
    /// Files that no snapshot names, and that stay because they may be somebody else's or orphans were not asked for.
    pub files_kept: u64,
    /// For people: why files stayed, and what to beware of.
    pub warnings: Vec<String>,
}

/// A file that a cleanup removed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RemovedFile {
    /// Where it was.
    pub location: String,
    /// Its length in bytes.
    pub size: u64,
    /// Whether the catalog had no note of it. Iceberg keeps no such notes.
    pub is_orphan: bool,
}

impl Engine {
    /// Removes the files of one table, or of all, that were released or orphaned longer ago than the grace.
    #[tracing::instrument(skip_all)]
    pub async fn cleanup(
        &self,
        table: Option<TableName>,
        older_than: Option<Duration>,
        orphans: Orphans,
        options: &Options,
    ) -> Result<CleanupReport> {
        let (catalog, started) = (self.catalog.maintenance()?, Utc::now());
        options.tell(Stage::Listing, 0, None);
        let survey = async {
            let scope = catalog.cleanup_scope(table.as_ref()).await?;
            self.confirm_scope(&scope).await?;
            Survey::take(&self.storage, catalog, scope, orphans == Orphans::All).await
        };
        let survey = options.cancel.unless_cancelled(survey).await?;
        let grace = Grace { length: older_than.unwrap_or(survey.scope.default_grace), started };
        let Plan { mut report, mut notes } = Plan::new(&survey, grace, orphans);
        options.cancel.unless_cancelled(self.spare_recently_needed(&survey.scope, grace, &mut report)).await?;
        if options.dry_run {
            return Ok(report);
        }

        let locations: Vec<String> = report.files.iter().map(|file| file.location.clone()).collect();
        let total = locations.len() as u64;
        let go_on = |done| {
            options.tell(Stage::Removing, done, Some(total));
            !options.cancel.is_cancelled()
        };
        let removal = survey.remover.remove_while(locations, &survey.scope.folders, &go_on).await?;
        // A note goes only after its file, so that a run which stops here leaves the next one all that it needs.
        let removed: HashSet<&String> = removal.removed.iter().collect();
        notes.retain(|(_, file)| file.as_ref().is_none_or(|location| removed.contains(location)));
        let notes: Vec<ReleasedFile> = notes.into_iter().map(|(note, _)| note).collect();
        let forgotten = if notes.is_empty() { Ok(()) } else { catalog.forget(&notes).await };
        confirm_finished(removal, total)?;
        forgotten.map_err(|error| {
            error.context("the files were removed, but the catalog still lists them for removal; run the cleanup again")
        })?;
        Ok(report)
    }

    /// An old file may have been live a moment ago. Its grace then runs from that moment.
    async fn spare_recently_needed(
        &self,
        scope: &CleanupScope,
        grace: Grace,
        report: &mut CleanupReport,
    ) -> Result<()> {
        let Some(start) = grace.start().filter(|_| !grace.length.is_zero() && !report.files.is_empty()) else {
            return Ok(());
        };
        let recent = self.catalog.maintenance()?.needed_since(scope, start).await?;
        if recent.is_empty() {
            return Ok(());
        }
        let recent: HashSet<String> = self.storage.resolve_locations(recent).await?.into_iter().collect();
        let locations = report.files.iter().map(|file| file.location.clone()).collect();
        let resolved = self.storage.resolve_locations(locations).await?;
        for (file, resolved) in std::mem::take(&mut report.files).into_iter().zip(resolved) {
            if recent.contains(&resolved) {
                report.files_waiting += 1;
                report.bytes_waiting = report.bytes_waiting.saturating_add(file.size);
                report.bytes_freed = report.bytes_freed.saturating_sub(file.size);
            } else {
                report.files.push(file);
            }
        }
        Ok(())
    }

    /// Fails if the data path leads this process somewhere else than it leads the lake's writers.
    async fn confirm_scope(&self, scope: &CleanupScope) -> Result<()> {
        for folder in scope.folders.iter().filter(|_| scope.lake_folder.is_some()) {
            match self.describe(&folder.table).await {
                Ok(table) => return confirm_location(self, &table).await,
                // The table has been dropped, or has a column that cannot be read. Another may do.
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Unsupported) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

fn confirm_finished(removal: Removal, total: u64) -> Result<()> {
    let done = format!("removed {} of {total} files, and the table is unharmed", removal.removed.len());
    let was_stopped = ((removal.removed.len() + removal.needed.len()) as u64) < total;
    let (left, errors): (Vec<String>, Vec<Error>) = removal.failed.into_iter().unzip();
    match errors.into_iter().next() {
        Some(error) => Err(error.context(format_args!("{done}; run the cleanup again")).with_files_left(left)),
        None if was_stopped => Err(Error::new(ErrorKind::Cancelled, format!("stopped on request; {done}"))),
        None => Ok(()),
    }
}

/// How long a file stays, counted back from the start of the cleanup.
#[derive(Clone, Copy)]
struct Grace {
    length: Duration,
    started: DateTime<Utc>,
}

impl Grace {
    /// None if that is before any time.
    fn start(self) -> Option<DateTime<Utc>> {
        self.started.checked_sub_signed(chrono::TimeDelta::from_std(self.length).ok()?)
    }

    fn has_passed(self, since: DateTime<Utc>) -> bool {
        (self.started - since).to_std().is_ok_and(|age| age >= self.length)
    }

    /// A note's time comes from another clock, which on MySQL may be in another zone. Without a grace it does not matter.
    fn has_passed_for(self, note: &ReleasedFile) -> bool {
        self.length.is_zero() || note.since.is_some_and(|since| self.has_passed(since))
    }
}

/// What a cleanup is about to do.
struct Plan {
    report: CleanupReport,
    /// The notes to drop, each with the file that must be gone first.
    notes: Vec<(ReleasedFile, Option<String>)>,
}

impl Plan {
    fn new(survey: &Survey, grace: Grace, orphans: Orphans) -> Self {
        let report =
            CleanupReport { older_than: grace.length, warnings: survey.scope.notes.clone(), ..Default::default() };
        let mut plan = Self { report, notes: Vec::new() };
        plan.add_released(&survey.released, grace);
        match orphans {
            Orphans::None => plan.report.files_kept += survey.orphans.len() as u64,
            Orphans::Own | Orphans::All => plan.add_orphans(survey, grace),
        }
        plan.report.files_kept += survey.doubted.iter().map(|(_, files)| files.len() as u64).sum::<u64>();
        plan.report.files.sort_unstable_by(|left, right| left.location.cmp(&right.location));
        plan
    }

    fn add_released(&mut self, released: &[Released], grace: Grace) {
        for Released { note, stored, .. } in released {
            let is_due = grace.has_passed_for(note);
            if let Some(file) = stored {
                self.add(file, is_due, false);
            }
            if is_due {
                self.notes.push((note.clone(), stored.as_ref().map(|file| file.location.clone())));
            }
        }
        let mut spared = released.iter().filter(|file| !file.is_owned && grace.has_passed_for(&file.note));
        if let Some(first) = spared.next() {
            let count = 1 + spared.count() as u64;
            self.report.files_kept += count;
            self.report.warnings.push(format!(
                "kept {}, which the catalog listed for removal: such a file was imported, or a snapshot still needs it",
                some_of(&first.note.location, count)
            ));
        }
    }

    fn add_orphans(&mut self, survey: &Survey, grace: Grace) {
        let mut takes_recent = false;
        for file in &survey.orphans {
            let is_due = grace.has_passed(file.modified);
            takes_recent |= is_due && !Grace { length: LONGEST_LIKELY_WRITE, ..grace }.has_passed(file.modified);
            self.add(file, is_due, true);
        }
        if takes_recent {
            self.report.warnings.push(
                "so short a grace also takes the files of a writer that has not committed yet; use it only while \
                 nothing else writes"
                    .to_owned(),
            );
        }
        for (doubt, files) in &survey.doubted {
            let files = files.first().map(|first| some_of(&first.location, files.len() as u64));
            let warning = files.map(|files| format!("kept {files}, which no snapshot names, because {}", doubt.reason));
            self.report.warnings.extend(warning);
        }
    }

    fn add(&mut self, file: &ListedFile, is_due: bool, is_orphan: bool) {
        let report = &mut self.report;
        if is_due {
            report.files.push(RemovedFile { location: file.location.clone(), size: file.size, is_orphan });
            report.bytes_freed = report.bytes_freed.saturating_add(file.size);
        } else {
            report.files_waiting += 1;
            report.bytes_waiting = report.bytes_waiting.saturating_add(file.size);
        }
    }
}

fn some_of(first: &str, count: u64) -> String {
    if count == 1 { first.to_owned() } else { format!("{first} and {} more", count - 1) }
}
