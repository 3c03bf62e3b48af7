//! The files that only the metadata from before an erasure leads to.
//!
//! Nothing else notes them, so they are removed from the data files upwards: whatever an interrupted run leaves, the
//! next one can still find.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use bytes::Bytes;
use chrono::Utc;
use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::erasure::{Leftovers, Survey};
use lakecull_core::{Doubt, Error, ErrorKind, ListedFile, Maintenance, ReleasedFile, Result};
use lakecull_storage::Storage;

use super::is_within;
use super::past::{Held, Past};
use super::plan::Plan;
use super::survey::SurveyNotes;
use crate::load::notes;
use crate::maintenance::{file_name, is_icebergs, name_of_subject};
use crate::manifest::{Content, ManifestFile, read_entries, read_list, unlisted};
use crate::metadata::{ErasureMark, Metadata, Spec, is_metadata_file};
use crate::{CONCURRENT_REQUESTS, IcebergCatalog, blocking};

/// Each metadata file lists every snapshot, so few are held at once.
const METADATA_AT_ONCE: usize = 8;

pub(super) struct Sorted {
    pub(super) leftovers: Leftovers,
    /// The files of the metadata folder that this table does not need, and that are not about to go.
    pub(super) strays: Vec<ListedFile>,
}

/// What the old metadata leads to, as it spells it.
#[derive(Default)]
struct Old {
    /// Data, delete and statistics files that the table's writers made.
    files: BTreeSet<String>,
    /// Data files that were registered where they lay.
    imported: BTreeSet<String>,
    manifests: BTreeSet<String>,
    lists: BTreeSet<String>,
    metadata: BTreeSet<String>,
    /// Every folder that the table has had.
    folders: BTreeSet<String>,
    /// The lists of the history from which an erasure was told to remove imported files.
    lists_that_own_imports: HashSet<String>,
}

pub(super) async fn sort(catalog: &IcebergCatalog, survey: &Survey, listed: &[ListedFile]) -> Result<Sorted> {
    let (storage, notes) = (&catalog.storage, notes::<SurveyNotes>(&survey.payload)?);
    let (table, scope) = (&notes.past.metadata, catalog.cleanup_scope(Some(&survey.name)).await?);
    // A cleanup counts the files that no Iceberg writer made as needed. Here they must be searched, and still stay.
    let (mut icebergs, others): (Vec<_>, Vec<_>) = listed.iter().cloned().partition(|file| is_icebergs(&file.location));
    // An empty listing would get an empty ledger.
    icebergs.push(ListedFile { location: table.location.clone(), size: 0, modified: Utc::now() });
    let ledger = catalog.ledger(&scope, &icebergs).await?;
    let mut old = Old::default();
    if let Some(mark) = table.erasure_mark() {
        old.follow_logs(storage, table, &mark, listed).await?;
        old.imported.extend(mark.originals);
    }
    // A server goes on logging the files that it has written, but nothing reads them.
    let logged: HashSet<&str> = table.logged_files().map(file_name).collect();
    let mut outdated: HashSet<&str> =
        old.metadata.iter().map(|file| file_name(file)).filter(|name| logged.contains(name)).collect();
    if !outdated.is_empty() {
        // A table that was registered from one of them still points at it.
        for file in catalog.needed_by_others(&scope, &outdated).await? {
            outdated.remove(file_name(&file));
        }
    }
    let needed: Vec<String> =
        ledger.needed.into_iter().filter(|file| !outdated.contains(name_of_subject(file))).collect();
    let is_needed: HashSet<String> = storage.resolve_locations(needed.clone()).await?.into_iter().collect();
    let spelt_alike: HashSet<&str> = needed.iter().map(String::as_str).collect();
    old.follow_lists(storage, table, &spelt_alike).await?;

    let resolved = storage.resolve_locations(listed.iter().map(|file| file.location.clone()).collect()).await?;
    let is_listed: HashSet<&String> = resolved.iter().collect();
    let (mut stages, mut going) = (Vec::new(), HashSet::new());
    for files in [old.imported, old.files, old.manifests, old.lists, old.metadata] {
        let (files, mut stage) = (Vec::from_iter(files), Vec::new());
        for (at, location) in storage.resolve_locations(files.clone()).await?.into_iter().zip(files) {
            let may_be_stored = is_listed.contains(&at) || !is_within(&survey.folders, &location);
            if may_be_stored && !is_needed.contains(&at) && going.insert(at) {
                stage.push(location);
            }
        }
        stages.push(stage);
    }
    let foreign = stages.remove(0);

    let named = named_by(&notes.past)?;
    let is_own: HashSet<&str> = named.iter().map(|file| file_name(file)).collect();
    let is_lent = |(file, at): &(&ListedFile, &String)| {
        // A survey for no row reads no manifest, and so cannot tell.
        !notes.past.lists.is_empty() && is_needed.contains(*at) && !is_own.contains(name_of_subject(&file.location))
    };
    let lent = listed.iter().zip(&resolved).filter(is_lent).map(|(file, _)| file.clone());
    let folder = [table.metadata_folder()];
    let (lent_metadata, lent): (Vec<_>, Vec<_>) = lent.partition(|file| is_within(&folder, &file.location));

    let unknown = listed.iter().zip(&resolved).filter(|(_, at)| !is_needed.contains(*at) && !going.contains(*at));
    let (checksums, unknown): (Vec<_>, Vec<_>) = unknown.partition(|(file, _)| checksum_of(&file.location).is_some());
    let is_stale = |at: &str| checksum_of(at).is_some_and(|file| going.contains(&file) || !is_listed.contains(&file));
    stages[0].extend(checksums.iter().filter(|(_, at)| is_stale(at)).map(|(file, _)| file.location.clone()));

    let unknown = unknown.into_iter().map(|(file, _)| file).filter(|file| is_within(&folder, &file.location));
    let orphans = Orphans { storage, notes, needed: spelt_alike, going, grace: scope.default_grace };
    let (dead, strays) = match table.erasure_mark().filter(|_| ledger.doubts.is_empty()) {
        Some(_) => orphans.divide(unknown.cloned().collect()).await?,
        None => (Vec::new(), unknown.cloned().collect()),
    };
    stages[1].extend(dead);

    let released = |files: Vec<String>| {
        files.into_iter().map(|location| ReleasedFile { key: location.clone(), location, since: None }).collect()
    };
    drop(orphans);
    let not_ours = |file: ListedFile| Doubt::new(file.location, "no Iceberg writer made it");
    let leftovers = Leftovers {
        needed: needed.into_iter().chain(catalog.registry.own_files()).collect(),
        stages: stages.into_iter().map(released).collect(),
        foreign: released(foreign),
        lent,
        doubts: ledger.doubts.into_iter().chain(others.into_iter().map(not_ours)).collect(),
        file_prefix: scope.file_prefix,
        orphan_grace: scope.default_grace,
    };
    Ok(Sorted { leftovers, strays: [strays, lent_metadata].concat() })
}

/// The imported files that the table has let go of or is about to, and that are still stored.
///
/// Once the old metadata has gone, only the erasure's mark can tell a later run where they are.
pub(super) async fn originals(storage: &Storage, plan: &Plan<'_>, mark: &ErasureMark) -> Result<Vec<String>> {
    let (table, mut old) = (&plan.past.metadata, Old::default());
    if table.has_registered_files() && !plan.past.lists.is_empty() {
        let named = named_by(plan.past)?;
        old.follow_logs(storage, table, mark, &[]).await?;
        old.follow_lists(storage, table, &named.iter().map(String::as_str).collect()).await?;
    }
    old.imported.extend(table.erasure_mark().into_iter().flat_map(|last| last.originals));
    // If these are to go, the mark says so, and they go before the old metadata does.
    old.imported.extend(plan.replaced_imports().filter(|_| !mark.removes_imported).map(str::to_owned));
    table.vended.apply_to_files(storage, old.imported.iter().map(String::as_str))?;
    let if_stored = |file: String| async move {
        let is_gone = storage.size(&file).await.is_err_and(|error| error.kind() == ErrorKind::NotFound);
        Vec::from_iter((!is_gone).then_some(file))
    };
    Ok(stream::iter(old.imported).map(if_stored).buffered(CONCURRENT_REQUESTS).boxed().concat().await)
}

/// Every file that the table's metadata needs or logs.
fn named_by(past: &Past) -> Result<Vec<String>> {
    let held = past.files.iter().filter_map(|file| match file.held.as_ref()? {
        Held::Data { file, .. } => Some(&file.stored),
        Held::Keys { file, .. } => Some(&file.stored),
        Held::Positions { delete, .. } => delete.source.file(),
    });
    let manifests = past.manifests.iter().map(|manifest| manifest.listed.path.to_string());
    Ok(held.map(|file| file.location.clone()).chain(manifests).chain(past.metadata.own_files()?).collect())
}

impl Old {
    /// Finds the metadata files from before the mark, and notes their lists.
    async fn follow_logs(
        &mut self,
        storage: &Storage,
        table: &Metadata,
        mark: &ErasureMark,
        listed: &[ListedFile],
    ) -> Result<()> {
        self.folders.extend(table.folders());
        let mut owning_imports: HashSet<String> =
            mark.removes_imported.then(|| mark.from.clone()).into_iter().collect();
        let mut pending: Vec<String> = table.logged_files().chain([&*mark.from]).map(str::to_owned).collect();
        let mut seen = HashSet::from([file_name(&table.location).to_owned()]);
        while !pending.is_empty() {
            pending.retain(|location| is_metadata_file(location) && seen.insert(file_name(location).to_owned()));
            table.vended.apply_to_files(storage, pending.iter().map(String::as_str))?;
            let reads = stream::iter(std::mem::take(&mut pending)).map(|location| read_metadata(storage, location));
            let mut reads = reads.buffered(METADATA_AT_ONCE).boxed();
            while let Some(found) = reads.try_next().await? {
                let Some(old) = found.filter(|old| old.id() == table.id() && old.predates(mark)) else { continue };
                let lists = || old.snapshots().filter_map(|snapshot| snapshot.manifest_list.clone());
                if owning_imports.contains(&old.location) {
                    self.lists_that_own_imports.extend(lists());
                }
                if let Some(earlier) = old.erasure_mark() {
                    owning_imports.extend(earlier.removes_imported.then(|| earlier.from.clone()));
                    pending.push(earlier.from);
                }
                pending.extend(old.logged_files().filter(|file| !seen.contains(file_name(file))).map(str::to_owned));
                self.lists.extend(lists());
                self.files.extend(old.statistics_files()?);
                self.folders.extend(old.folders());
                self.metadata.insert(old.location);
            }
        }

        // A file that no log names may be that of a lost race, whose writer is about to commit its data files again. So
        // only the file itself goes, which can no longer become current.
        let is_unlogged = |file: &&String| is_metadata_file(file) && !seen.contains(file_name(file));
        let unlogged: Vec<String> = listed.iter().map(|file| &file.location).filter(is_unlogged).cloned().collect();
        let mut reads =
            stream::iter(unlogged).map(|file| read_metadata(storage, file)).buffered(METADATA_AT_ONCE).boxed();
        while let Some(found) = reads.next().await {
            let found = unless_damaged(found)?.flatten();
            self.metadata
                .extend(found.filter(|old| old.id() == table.id() && old.predates(mark)).map(|old| old.location));
        }
        Ok(())
    }

    /// Finds the manifests of the lists, and the files of those. What is `needed` leads only to what is needed.
    async fn follow_lists(&mut self, storage: &Storage, table: &Metadata, needed: &HashSet<&str>) -> Result<()> {
        self.lists.retain(|list| !needed.contains(list.as_str()));
        let (mut manifests, mut owning_imports) = (Vec::new(), HashSet::new());
        let read = |list: String| async move {
            let bytes = read_if_stored(storage, table, &list).await?;
            Ok((list, blocking(move || bytes.map_or(Ok(Vec::new()), |bytes| read_list(&bytes))).await?))
        };
        let mut reads = stream::iter(self.lists.clone()).map(read).buffer_unordered(CONCURRENT_REQUESTS).boxed();
        while let Some((list, listed)) = reads.try_next().await.map_err(in_old_metadata)? {
            for manifest in listed.into_iter().filter(|manifest| !needed.contains(&*manifest.path)) {
                if self.lists_that_own_imports.contains(&list) {
                    owning_imports.insert(manifest.path.to_string());
                }
                if self.manifests.insert(manifest.path.to_string()) {
                    manifests.push(manifest);
                }
            }
        }

        let read = |manifest: ManifestFile| async move {
            let (bytes, path) = (read_if_stored(storage, table, &manifest.path).await?, manifest.path.to_string());
            Ok((path, blocking(move || bytes.map_or(Ok(Vec::new()), |bytes| live_files(&manifest, &bytes))).await?))
        };
        let folders = Vec::from_iter(self.folders.iter().cloned());
        let mut reads = stream::iter(manifests).map(read).buffer_unordered(CONCURRENT_REQUESTS).boxed();
        while let Some((manifest, files)) = reads.try_next().await.map_err(in_old_metadata)? {
            for (file, content) in files.into_iter().filter(|(file, _)| !needed.contains(file.as_str())) {
                let is_ours =
                    content != Content::Data || is_within(&folders, &file) || owning_imports.contains(&manifest);
                if is_ours { &mut self.files } else { &mut self.imported }.insert(file);
            }
        }
        self.imported.retain(|file| !self.files.contains(file));
        table.vended.apply_to_files(storage, self.files.iter().chain(&self.imported).map(String::as_str))
    }
}

/// Judges the files of the metadata folder that no metadata leads to.
struct Orphans<'a> {
    storage: &'a Storage,
    notes: &'a SurveyNotes,
    needed: HashSet<&'a str>,
    /// Resolved.
    going: HashSet<String>,
    grace: Duration,
}

impl Orphans<'_> {
    /// The manifests, lists and statistics that may record the rows and can never be committed; and the others.
    async fn divide(&self, files: Vec<ListedFile>) -> Result<(Vec<String>, Vec<ListedFile>)> {
        let judgements: Vec<_> = files.iter().map(|file| self.is_dead(file)).collect();
        let is_dead: Vec<bool> = stream::iter(judgements).buffered(CONCURRENT_REQUESTS).try_collect().await?;
        let (dead, others): (Vec<_>, Vec<_>) = files.into_iter().zip(is_dead).partition(|(_, is_dead)| *is_dead);
        Ok((
            dead.into_iter().map(|(file, _)| file.location).collect(),
            others.into_iter().map(|(file, _)| file).collect(),
        ))
    }

    async fn is_dead(&self, file: &ListedFile) -> Result<bool> {
        let extension = file.location.rsplit('.').next().unwrap_or_default();
        if (Utc::now() - file.modified).to_std().is_ok_and(|age| age >= self.grace) {
            return Ok(["avro", "stats", "puffin"].contains(&extension)
                || file_name(&file.location).starts_with("partition-stats-"));
        }
        let table = &self.notes.past.metadata;
        let bytes = if extension == "avro" { read_if_stored(self.storage, table, &file.location).await? } else { None };
        let Some(bytes) = bytes else { return Ok(false) };
        // A young one may belong to a commit that is under way, unless it names a file that has gone.
        let mut named = unless_damaged(suspects_in(self.notes, &bytes))?.unwrap_or_default();
        named.retain(|suspect| !self.needed.contains(suspect.path.as_str()));
        for at in self.storage.resolve_locations(named.into_iter().map(|suspect| suspect.path).collect()).await? {
            if self.going.contains(&at)
                || self.storage.size(&at).await.is_err_and(|error| error.kind() == ErrorKind::NotFound)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// A file that an orphan names, with values that may be those of the rows.
pub(super) struct Suspect {
    pub(super) path: String,
    pub(super) shows_match: bool,
}

/// The manifests of a list, or those files of a manifest whose recorded values leave room for a match.
pub(super) fn suspects_in(notes: &SurveyNotes, bytes: &[u8]) -> Result<Vec<Suspect>> {
    if let Ok(manifests) = read_list(bytes) {
        let suspect = |manifest: ManifestFile| Suspect { path: manifest.path.to_string(), shows_match: false };
        return Ok(manifests.into_iter().map(suspect).collect());
    }
    let (manifest, mut suspects) = (unlisted(bytes)?, Vec::new());
    let spec = notes.past.metadata.spec(manifest.spec_id)?;
    read_entries(bytes, &manifest, spec, |mut entry| {
        // A fence names files that have gone, without their bounds.
        if (entry.is_live || entry.has_bounds()?) && notes.describer.may_match(spec, &mut entry)? {
            suspects
                .push(Suspect { path: entry.path.to_owned(), shows_match: notes.describer.shows_match(spec, &entry)? });
        }
        Ok(())
    })?;
    Ok(suspects)
}

/// Only the paths are read, since the table may no longer have the manifest's partition spec.
fn live_files(manifest: &ManifestFile, bytes: &[u8]) -> Result<Vec<(String, Content)>> {
    let mut files = Vec::new();
    read_entries(bytes, manifest, &Spec { id: manifest.spec_id, fields: Vec::new() }, |entry| {
        files.extend(entry.is_live.then(|| (entry.path.to_owned(), entry.content)));
        Ok(())
    })?;
    Ok(files)
}

async fn read_metadata(storage: &Storage, location: String) -> Result<Option<Metadata>> {
    match storage.read(&location).await {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => Metadata::parse(location, bytes?).await.map(Some),
    }
}

pub(super) async fn read_if_stored(storage: &Storage, table: &Metadata, location: &str) -> Result<Option<Bytes>> {
    table.vended.apply_to_files(storage, [location])?;
    match storage.read(location).await {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => bytes.map(Some),
    }
}

/// An orphan may be half written.
pub(super) fn unless_damaged<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Unsupported) => Ok(None),
        other => other.map(Some),
    }
}

fn in_old_metadata(error: Error) -> Error {
    error.context("cannot follow the metadata from before the erasure")
}

/// The file that Hadoop keeps this checksum for. Left behind, it would keep a partition's folder in place.
fn checksum_of(location: &str) -> Option<String> {
    let (folder, name) = location.rsplit_once('/')?;
    Some(format!("{folder}/{}", name.strip_prefix('.')?.strip_suffix(".crc")?))
}
