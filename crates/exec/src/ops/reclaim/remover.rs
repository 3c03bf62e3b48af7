//! The one place where committed files are removed.
//!
//! A file has many spellings: through a link, from the working folder, under `s3a://`. So nothing here compares
//! locations before it has resolved them.

use std::collections::{BTreeSet, HashSet};

use futures::future::join_all;
use lakecull_core::{Error, Result, TableFolder};
use lakecull_storage::Storage;

/// Requests in flight at once. Progress is told, and a stop is noticed, after each such round.
const BATCHES_PER_ROUND: usize = 4;

/// Removes files, and never one that the catalog needs.
pub(crate) struct FileRemover {
    storage: Storage,
    /// Resolved.
    needed: HashSet<String>,
    with_versions: bool,
}

/// What became of the files given to [`FileRemover::remove`], each spelled as it was given.
#[derive(Debug, Default)]
pub(crate) struct Removal {
    /// Gone, whether or not they were there.
    pub(crate) removed: Vec<String>,
    /// Left alone, because the catalog needs them.
    pub(crate) needed: Vec<String>,
    /// Possibly still there.
    pub(crate) failed: Vec<(String, Error)>,
}

impl FileRemover {
    /// `needed` is every file that the catalog names, read after the files to be removed were found.
    pub(crate) async fn new(storage: &Storage, needed: Vec<String>) -> Result<Self> {
        let needed = storage.resolve_locations(needed).await?.into_iter().collect();
        Ok(Self { storage: storage.clone(), needed, with_versions: false })
    }

    /// Has it remove every version of each object too, which takes requests of its own for each.
    pub(crate) fn remove_versions_too(&mut self) {
        self.with_versions = true;
    }

    async fn remove_batch(&self, locations: &[String]) -> Vec<Result<()>> {
        if self.with_versions {
            return join_all(locations.iter().map(|location| self.storage.remove_with_versions(location))).await;
        }
        self.storage.remove_batch(locations).await
    }

    /// Whether the catalog needs the file at this resolved location.
    pub(crate) fn needs(&self, resolved: &str) -> bool {
        self.needed.contains(resolved)
    }

    /// Removes the files, and then the partition folders below `folders` that this has emptied.
    ///
    /// `progress` is told how many files have been dealt with. An error means that none was removed.
    pub(crate) async fn remove(
        &self,
        locations: Vec<String>,
        folders: &[TableFolder],
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<Removal> {
        self.remove_while(locations, folders, &|done| {
            progress(done);
            true
        })
        .await
    }

    /// Like [`remove`](Self::remove), for as long as `go_on` says so. The files that were not tried are in no list.
    pub(super) async fn remove_while(
        &self,
        locations: Vec<String>,
        folders: &[TableFolder],
        go_on: &(dyn Fn(u64) -> bool + Sync),
    ) -> Result<Removal> {
        let (mut removal, mut unneeded) = (Removal::default(), Vec::new());
        let resolved = self.storage.resolve_locations(locations.clone()).await?;
        for (location, resolved) in locations.into_iter().zip(resolved) {
            if self.needs(&resolved) { &mut removal.needed } else { &mut unneeded }.push(location);
        }
        let done = |removal: &Removal| (removal.removed.len() + removal.needed.len() + removal.failed.len()) as u64;
        let mut rounds = unneeded.chunks(Storage::REMOVAL_BATCH * BATCHES_PER_ROUND);
        while go_on(done(&removal)) {
            let Some(round) = rounds.next() else { break };
            let batches = round.chunks(Storage::REMOVAL_BATCH).map(|batch| self.remove_batch(batch));
            for (location, outcome) in round.iter().cloned().zip(join_all(batches).await.into_iter().flatten()) {
                match outcome {
                    Ok(()) => removal.removed.push(location),
                    Err(error) => removal.failed.push((location, error)),
                }
            }
        }
        self.storage.remove_empty_folders(partition_folders(&removal.removed, folders)).await;
        Ok(removal)
    }
}

/// The `key=value` folders that these files lay in, below a table's folder, innermost first.
fn partition_folders(files: &[String], tables: &[TableFolder]) -> Vec<String> {
    let tables: HashSet<&str> = tables.iter().map(|table| table.location.as_str()).collect();
    let mut found = BTreeSet::new();
    for file in files {
        let Some(table) = folders_above(file).find(|folder| tables.contains(folder)) else { continue };
        let is_partition = |folder: &&str| folder.rsplit('/').nth(1).is_some_and(|name| name.contains('='));
        found.extend(folders_above(file).take_while(|folder| *folder != table).take_while(is_partition));
    }
    found.into_iter().rev().map(str::to_owned).collect()
}

/// Each start of a location that ends in `/`, longest first.
pub(super) fn folders_above(location: &str) -> impl Iterator<Item = &str> {
    location.rmatch_indices('/').map(|(at, _)| &location[..=at])
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;

    use super::*;

    #[cfg(unix)]
    #[tokio::test]
    async fn a_needed_file_stays_under_any_spelling_and_only_emptied_partition_folders_go() {
        let (temporary, storage) = (tempfile::tempdir().unwrap(), Storage::default());
        let at = |name: &str| format!("{}/{name}", temporary.path().display());
        for name in ["k=0/t/a=1/needed", "k=0/t/a=2/b=1/old", "k=0/u/old"] {
            storage.put(&at(name), Bytes::new()).await.unwrap();
        }
        std::os::unix::fs::symlink(at("k=0/t"), at("link")).unwrap();
        let table = |name| TableFolder { table: "t".parse().unwrap(), location: at(name) };

        let remover = FileRemover::new(&storage, vec![format!("file://{}", at("link/./a=1/needed"))]).await.unwrap();
        let files = ["k=0/t/a=1/needed", "k=0/t/a=2/b=1/old", "k=0/u/old"].map(at);
        let removal = remover.remove(files.to_vec(), &[table("k=0/t/"), table("k=0/u/")], &|_| ()).await.unwrap();
        assert_eq!((&*removal.needed, &*removal.removed), files.split_at(1));
        let exists = |name| std::fs::exists(at(name)).unwrap();
        assert_eq!(["k=0/t/a=1/needed", "k=0/t/a=2", "k=0/u"].map(exists), [true, false, true]);
    }
}
