//! The files in a table's folders, sorted by what the catalog says of them now.

use std::collections::{BTreeSet, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::erasure::{Leftovers, Survey};
pub(super) use lakecull_core::file_name;
use lakecull_core::{ErrorKind, ListedFile, ReleasedFile, Result, TableFolder};

use super::Run;
use super::edit::{copy_prefix, is_copy};
use super::strays::{self, Content};
use crate::ops::reclaim::FileRemover;

/// The files that no snapshot holds which are searched at once.
const SEARCHES_AT_ONCE: usize = 16;

pub(super) struct Stock {
    pub(super) survey: Survey,
    pub(super) listed: Vec<ListedFile>,
    /// Without `needed`, which the remover has.
    pub(super) leftovers: Leftovers,
    pub(super) remover: FileRemover,
    /// The listed files that the catalog does not know.
    pub(super) orphans: Vec<ListedFile>,
    /// How the names of an erasure's copies begin, for each data file of the survey.
    copy_prefixes: HashSet<String>,
}

impl Stock {
    /// Lists storage first and reads the catalog second, so that a file committed in between counts as needed.
    pub(super) async fn take(run: Run<'_>, folders: &[String]) -> Result<Self> {
        let (storage, mut listed) = (&run.context.engine.storage, Vec::new());
        for folder in folders {
            listed.extend(storage.list_files(folder).await?);
        }
        listed.sort_unstable_by(|left, right| left.location.cmp(&right.location));
        listed.dedup_by(|left, right| left.location == right.location);
        let survey = run.survey().await?;
        let mut leftovers = run.catalog.leftovers(&survey, &listed).await?;
        let remover = FileRemover::new(storage, std::mem::take(&mut leftovers.needed)).await?;

        let released = leftovers.stages.iter().flatten().chain(&leftovers.foreign).map(|file| file.location.clone());
        let released: HashSet<String> = storage.resolve_locations(released.collect()).await?.into_iter().collect();
        let resolved = storage.resolve_locations(listed.iter().map(|file| file.location.clone()).collect()).await?;
        let unknown = listed.iter().zip(&resolved).filter(|(_, at)| !remover.needs(at) && !released.contains(*at));
        let orphans: Vec<_> = unknown.map(|(file, _)| file.clone()).collect();

        let mut copy_prefixes = HashSet::new();
        if orphans.iter().any(|file| is_copy(file_name(&file.location))) {
            for table in &survey.tables {
                copy_prefixes.extend(table.files.iter().map(|file| copy_prefix(&table.state.layout, &file.file.id)));
            }
        }
        Ok(Self { survey, listed, leftovers, remover, orphans, copy_prefixes })
    }

    pub(super) fn table_folders(&self) -> Vec<TableFolder> {
        let folder = |location: &String| TableFolder { table: self.survey.name.clone(), location: location.clone() };
        self.survey.folders.iter().map(folder).collect()
    }

    /// Whether an erasure copied this orphan from a file that the table still has. It then holds no other rows than
    /// that file, and may yet be committed.
    pub(super) fn is_copy_of_table_file(&self, orphan: &ListedFile) -> bool {
        let name = file_name(&orphan.location);
        name.match_indices('-').any(|(at, _)| self.copy_prefixes.contains(&name[..=at]))
    }

    /// Whether an erasure copied this orphan from a file that has gone since, so that it can never be committed.
    pub(super) fn is_abandoned_copy(&self, orphan: &ListedFile) -> bool {
        is_copy(file_name(&orphan.location)) && !self.is_copy_of_table_file(orphan)
    }

    /// Whether an orphan has the name and the place of a file that this lake's writers make.
    pub(super) fn is_lakes_own(&self, orphan: &ListedFile) -> bool {
        file_name(&orphan.location).starts_with(self.leftovers.file_prefix)
            && !self.leftovers.doubts.iter().any(|doubt| orphan.location.starts_with(&doubt.folder))
    }

    /// Those of these files that hold the rows or cannot be searched.
    pub(super) async fn suspects(&self, run: Run<'_>, files: Vec<ListedFile>) -> Result<Vec<(ListedFile, Content)>> {
        let search = |file: ListedFile| async move {
            let content = strays::search(run, &self.survey, &file).await?;
            Ok(Vec::from_iter((content != Content::Clean).then_some((file, content))))
        };
        let searches: Vec<_> = files.into_iter().map(search).collect();
        stream::iter(searches).buffered(SEARCHES_AT_ONCE).try_concat().await
    }

    /// Every folder below the table's, each ending in `/`, and whether it holds a file at any depth.
    pub(super) async fn folders(&self, run: Run<'_>) -> Result<Vec<(String, bool)>> {
        let (mut filled, mut all) = (BTreeSet::new(), BTreeSet::new());
        for root in &self.survey.folders {
            for file in self.listed.iter().filter(|file| file.location.starts_with(root)) {
                let ends = file.location.match_indices('/').filter(|(at, _)| *at >= root.len());
                filled.extend(ends.map(|(at, _)| &file.location[..=at]));
            }
            all.extend(run.context.engine.storage.list_folders(root).await?);
        }
        all.extend(filled.iter().map(|folder| (*folder).to_owned()));
        Ok(all.into_iter().map(|folder| (folder.clone(), filled.contains(folder.as_str()))).collect())
    }
}

/// Those of these released files that are still in storage.
pub(super) async fn still_stored(run: Run<'_>, files: Vec<&ReleasedFile>) -> Result<Vec<ListedFile>> {
    let look_up = |location: String| async move {
        match run.context.engine.storage.size(&location).await {
            Ok(size) => Ok(vec![ListedFile { location, size, modified: run.context.clock.now }]),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    };
    let locations: BTreeSet<String> = files.into_iter().map(|file| file.location.clone()).collect();
    let look_ups: Vec<_> = locations.into_iter().map(look_up).collect();
    stream::iter(look_ups).buffered(SEARCHES_AT_ONCE).try_concat().await
}
