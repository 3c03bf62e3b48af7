//! Sorts the files in storage by what the catalog says of them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::{CleanupScope, Doubt, ListedFile, Maintenance, ReleasedFile, Result};
use lakecull_storage::Storage;

use super::remover::{FileRemover, folders_above};

const CONCURRENT_LISTINGS: usize = 16;

/// The files in a scope that no snapshot needs, whatever their age.
pub(crate) struct Survey {
    pub(crate) scope: CleanupScope,
    pub(crate) remover: FileRemover,
    pub(crate) released: Vec<Released>,
    /// Files that the catalog does not know, with a name and in a place that the format's writers use.
    pub(crate) orphans: Vec<ListedFile>,
    /// Files like those, which may be somebody else's.
    pub(crate) doubted: Vec<(Doubt, Vec<ListedFile>)>,
}

/// One of the catalog's notes of a file to remove.
pub(crate) struct Released {
    pub(crate) note: ReleasedFile,
    /// The file, if it is owned and there. Of several notes for one file, only the latest has it.
    pub(crate) stored: Option<ListedFile>,
    /// Whether it is the lake's to remove: its writers made it, and no snapshot needs it.
    pub(crate) is_owned: bool,
}

impl Survey {
    /// Lists storage first and reads the catalog second, so that a file committed in between counts as needed.
    pub(crate) async fn take(
        storage: &Storage,
        catalog: &dyn Maintenance,
        scope: CleanupScope,
        waives_doubts: bool,
    ) -> Result<Self> {
        let table_folders: Vec<String> = scope.folders.iter().map(|folder| folder.location.clone()).collect();
        let listed = list(storage, table_folders.iter().cloned().collect()).await?;
        let mut ledger = catalog.ledger(&scope, &listed).await?;
        ledger.doubts.retain(|doubt| !(waives_doubts && doubt.can_be_waived));
        let remover = FileRemover::new(storage, ledger.needed).await?;

        let mut unneeded = by_resolved_location(storage, listed).await?;
        unneeded.retain(|resolved, _| !remover.needs(resolved));
        let tables = ResolvedFolders::new(storage, table_folders).await?;
        let lake = ResolvedFolders::new(storage, Vec::from_iter(scope.lake_folder.clone())).await?;
        let has_own_name = |resolved: &str| file_name(resolved).starts_with(scope.file_prefix);

        let mut notes = resolved_with(storage, ledger.released, |note| &note.location).await?;
        if scope.table.is_some() {
            notes.retain(|(resolved, _)| tables.holding(resolved).is_some());
        }
        let is_owned = |resolved: &str| {
            let is_in_lake = tables.holding(resolved).or(lake.holding(resolved)).is_some();
            is_in_lake && has_own_name(resolved) && !remover.needs(resolved)
        };
        // A released file can lie where the listing did not reach, such as in the folder of a forgotten table.
        let unlisted = notes.iter().filter(|(resolved, _)| is_owned(resolved) && !unneeded.contains_key(resolved));
        let folders = unlisted.filter_map(|(_, note)| folders_above(&note.location).next()).map(str::to_owned);
        let mut elsewhere = by_resolved_location(storage, list(storage, folders.collect()).await?).await?;
        notes.sort_by_key(|(_, note)| (note.since.is_some(), std::cmp::Reverse(note.since)));
        let mut released = Vec::new();
        for (resolved, note) in notes {
            let (listed, found) = (unneeded.remove(&resolved), elsewhere.remove(&resolved));
            let is_owned = is_owned(&resolved);
            released.push(Released { note, stored: listed.or(found).filter(|_| is_owned), is_owned });
        }

        let doubts = ledger.doubts.iter().map(|doubt| doubt.folder.clone()).collect();
        let doubts = ResolvedFolders::new(storage, doubts).await?;
        let (mut orphans, mut doubted) = (Vec::new(), BTreeMap::<usize, Vec<ListedFile>>::new());
        for (resolved, file) in unneeded {
            if tables.holding(&resolved).is_some() && has_own_name(&resolved) && !is_folder_marker(&file) {
                doubts.holding(&resolved).map_or(&mut orphans, |doubt| doubted.entry(doubt).or_default()).push(file);
            }
        }
        let doubted = doubted.into_iter().map(|(doubt, files)| (ledger.doubts[doubt].clone(), files)).collect();
        Ok(Self { scope, remover, released, orphans, doubted })
    }
}

/// Every file below these folders. A file comes twice if two of them lie within each other.
async fn list(storage: &Storage, folders: BTreeSet<String>) -> Result<Vec<ListedFile>> {
    let listings = stream::iter(folders).map(|folder| async move { storage.list_files(&folder).await });
    listings.buffered(CONCURRENT_LISTINGS).boxed().try_concat().await
}

/// Leaves out links to a file of another name. No writer of a lake makes one, so it is not the lake's to remove.
async fn by_resolved_location(storage: &Storage, files: Vec<ListedFile>) -> Result<BTreeMap<String, ListedFile>> {
    let mut files = resolved_with(storage, files, |file| &file.location).await?;
    files.retain(|(resolved, file)| file_name(resolved) == file_name(&file.location));
    Ok(files.into_iter().collect())
}

async fn resolved_with<T>(
    storage: &Storage,
    items: Vec<T>,
    location: impl Fn(&T) -> &String,
) -> Result<Vec<(String, T)>> {
    let resolved = storage.resolve_locations(items.iter().map(|item| location(item).clone()).collect()).await?;
    Ok(resolved.into_iter().zip(items).collect())
}

fn file_name(location: &str) -> &str {
    location.rsplit(['/', std::path::MAIN_SEPARATOR]).next().unwrap_or(location)
}

/// Hadoop and some consoles store an empty object for each folder, which is listed without its closing slash.
fn is_folder_marker(file: &ListedFile) -> bool {
    let name = file_name(&file.location);
    file.size == 0 && (!name.contains('.') || name.contains('='))
}

/// Folders by their resolved location, each with its place in the list that it came from.
struct ResolvedFolders(HashMap<String, usize>);

impl ResolvedFolders {
    async fn new(storage: &Storage, folders: Vec<String>) -> Result<Self> {
        let resolved = storage.resolve_locations(folders).await?;
        let key = |folder: String| folder.trim_end_matches(std::path::is_separator).to_owned();
        // Reversed, so that the first of several equal folders is the one that stays.
        Ok(Self(resolved.into_iter().enumerate().rev().map(|(index, folder)| (key(folder), index)).collect()))
    }

    /// The innermost folder that holds a resolved location, at any depth.
    fn holding(&self, resolved: &str) -> Option<usize> {
        resolved.rmatch_indices(std::path::is_separator).find_map(|(at, _)| self.0.get(&resolved[..at]).copied())
    }
}
