//! After the commit: removes the files that the history no longer names, and has the catalog give up its old bytes.

use std::collections::HashSet;
use std::time::Duration;

use lakecull_core::erasure::{Place, Remnant, Survey};
use lakecull_core::{ListedFile, ReleasedFile, Result};

use super::stock::{Stock, still_stored};
use super::strays::Content;
use super::{Imported, Run, buckets, failed};
use crate::ops::progress::Stage;

/// How long open transactions get to finish reading the old files.
const READERS_WAIT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Finished {
    pub(super) files_removed: u64,
    /// The files that the table had let go of by the commit. Any that is still there may hold an earlier version.
    pub(super) released: HashSet<String>,
    /// What only these steps can know to remain.
    pub(super) remaining: Vec<Remnant>,
    pub(super) warnings: Vec<String>,
}

/// `unused` are the files of lost attempts and tasks. They have been removed, but a bucket may keep their versions.
pub(super) async fn finish(run: Run<'_>, survey: &Survey, unused: Vec<String>) -> Finished {
    let mut finished = Finished::default();
    if let Err(error) = remove_files(run, survey, unused, &mut finished).await {
        finished.remaining.push(failed(Place::ReleasedFile, "removing the old files", &error));
    }
    // The catalog's notes of the removed files hold their paths, so the scrub comes last.
    if run.context.options.erase.skip_vacuum {
        let reason =
            "deleted records may still be in the database's pages; erase again without `Change::vacuum(false)`";
        finished.remaining.push(Remnant::new(Place::CatalogPages, 1, reason));
    } else {
        run.context.options.tell(Stage::Vacuuming, 0, None);
        match run.catalog.scrub(survey).await {
            Ok(remaining) => finished.remaining.extend(remaining),
            Err(error) => finished.remaining.push(failed(Place::CatalogPages, "vacuuming the catalog", &error)),
        }
    }
    finished
}

async fn remove_files(run: Run<'_>, survey: &Survey, unused: Vec<String>, finished: &mut Finished) -> Result<()> {
    let options = &run.context.options.erase;
    let mut stock = Stock::take(run, &survey.folders).await?;
    // An object that went before its versions would leave the next run no sign that they belong to this erasure.
    if buckets::has_versions(run, &stock).await? {
        stock.remover.remove_versions_too();
    }
    let mut removed = unused;
    let mut stages = stock.leftovers.stages.clone();
    finished.released = stages.iter().flatten().map(|file| file.location.clone()).collect();
    if options.imported == Some(Imported::Remove) {
        stages.push(originals_with_rows(run, &stock).await?);
    }
    stages.retain(|stage| !stage.is_empty() && !options.grace);
    if !stages.is_empty() && !run.catalog.await_readers(READERS_WAIT).await? {
        finished.warnings.push(format!(
            "a transaction from before the erasure was still open after {READERS_WAIT:?}, and may fail on a missing file"
        ));
    }
    for stage in stages {
        let (gone, is_whole) = remove(run, &stock, stage.iter().map(|file| file.location.clone()), finished).await?;
        removed.extend(gone.iter().cloned());
        let gone: Vec<_> = stage.into_iter().filter(|file| gone.contains(&file.location)).collect();
        if !gone.is_empty() {
            run.catalog.forget(&stock.survey, &gone).await?;
        }
        if !is_whole {
            break;
        }
    }

    let orphans = stock.orphans.iter().filter(|file| may_remove(run, &stock, file)).cloned().collect();
    // A Parquet file that cannot be read is a writer's wreck. A file of an unknown kind may be somebody's, and stays.
    let goes =
        |(file, content): &(ListedFile, Content)| *content == Content::HoldsRows || file.location.ends_with(".parquet");
    let orphans = stock.suspects(run, orphans).await?.into_iter().filter(goes).map(|(file, _)| file.location);
    removed.extend(remove(run, &stock, orphans, finished).await?.0);
    buckets::remove_old_versions(run, &stock, removed).await?;

    // Other engines leave a partition's folder behind when they remove its last file, and its name is a value.
    let folders = stock.folders(run).await?.into_iter().rev();
    let is_partition = |folder: &str| folder.rsplit('/').nth(1).is_some_and(|name| name.contains('='));
    let empty = folders.filter(|(folder, is_filled)| !is_filled && is_partition(folder)).map(|(folder, _)| folder);
    run.context.engine.storage.remove_empty_folders(empty.collect()).await;
    Ok(())
}

/// Returns the files that need no note any more, and whether that is all of them.
async fn remove(
    run: Run<'_>,
    stock: &Stock,
    locations: impl Iterator<Item = String>,
    finished: &mut Finished,
) -> Result<(HashSet<String>, bool)> {
    let locations: Vec<String> = locations.collect::<HashSet<_>>().into_iter().collect();
    let total = locations.len() as u64;
    let progress = |done| run.context.options.tell(Stage::Removing, done, Some(total));
    let removal = stock.remover.remove(locations, &stock.table_folders(), &progress).await?;
    finished.files_removed += removal.removed.len() as u64;
    if let Some((_, error)) = removal.failed.first() {
        tracing::warn!("{} of the old files could not be removed: {error}", removal.failed.len());
    }
    // A file that another table still names is searched for the receipt, like any that is released later.
    finished.released.retain(|location| !removal.needed.contains(location));
    Ok((removal.removed.into_iter().collect(), removal.failed.is_empty()))
}

async fn originals_with_rows(run: Run<'_>, stock: &Stock) -> Result<Vec<ReleasedFile>> {
    let foreign = &stock.leftovers.foreign;
    let suspects = stock.suspects(run, still_stored(run, foreign.iter().collect()).await?).await?;
    let with_rows = suspects.into_iter().filter(|(_, content)| *content == Content::HoldsRows);
    let with_rows: HashSet<String> = with_rows.map(|(file, _)| file.location).collect();
    Ok(foreign.iter().filter(|file| with_rows.contains(&file.location)).cloned().collect())
}

/// Whether an orphan is the lake's, and no writer can still be about to commit it.
fn may_remove(run: Run<'_>, stock: &Stock, orphan: &ListedFile) -> bool {
    let age = (run.context.clock.now - orphan.modified).to_std().unwrap_or_default();
    stock.is_lakes_own(orphan) && (age >= stock.leftovers.orphan_grace || stock.is_abandoned_copy(orphan))
}
