//! Which of the files in some tables' folders must stay.
//!
//! A file that no snapshot needs may go if its folder is the table's alone. Where others may keep files too, only those
//! go that an earlier version of the table's metadata leads to.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use lakecull_core::{CleanupScope, Doubt, Error, ErrorKind, Ledger, ListedFile, ReleasedFile, Result, TableName};

use super::file_name;
use super::neighbours::{self, Neighbours};
use super::strays::{self, Sharing};
use crate::metadata::{Metadata, is_metadata_file};
use crate::{IcebergCatalog, reach};

/// Those of data, delete, manifest and statistics files.
const EXTENSIONS: [&str; 5] = ["parquet", "avro", "orc", "puffin", "stats"];

pub(super) async fn read(catalog: &IcebergCatalog, scope: &CleanupScope, listed: &[ListedFile]) -> Result<Ledger> {
    let mut ledger = Ledger::default();
    if listed.is_empty() {
        return Ok(ledger);
    }
    let mut tables = Vec::new();
    for folders in scope.folders.chunk_by(|left, right| left.table == right.table) {
        let name = &folders[0].table;
        let folders: Vec<&str> = folders.iter().map(|folder| &*folder.location).collect();
        let table = reload(catalog, name, &folders).await?;
        let needed = reach::all_files(&catalog.storage, &table).await;
        ledger.needed.extend(needed.map_err(|error| error.context(format!("cannot tell which files {name} needs")))?);
        tables.push((name, folders, table));
    }
    let candidates = unneeded_names(&ledger.needed, listed);
    let Neighbours { needed, shared, unknown } = neighbours::find(catalog, scope, &candidates).await?;
    ledger.needed.extend(needed);
    let mut versions: Vec<&str> = listed.iter().map(|file| &*file.location).filter(|at| is_metadata_file(at)).collect();
    versions.sort_unstable();
    versions.dedup();

    let mut former = Vec::new();
    for (name, folders, table) in tables {
        let versions: Vec<&str> = folders.iter().flat_map(|folder| below(&versions, folder)).copied().collect();
        if !is_metadata_file(&table.location) {
            // The catalog has not said which file is current.
            ledger.needed.extend(versions.iter().map(|version| (*version).to_owned()));
        }
        let sharing = match &unknown {
            Some(reason) => Some(Sharing::Files(reason.clone())),
            None => strays::sharing(&catalog.storage, name, &table, &versions).await?,
        };
        let doubts_before = ledger.doubts.len();
        for folder in folders {
            let outside = || format!("it lies outside the location of {name}, where other tables may keep files too");
            let reason = sharing.as_ref().map(|sharing| sharing.reason().to_owned());
            let reason =
                reason.or_else(|| shared.get(folder).cloned()).or_else(|| (!table.holds(folder)).then(outside));
            ledger.doubts.extend(reason.map(|reason| Doubt::new(folder, reason)));
        }
        if ledger.doubts.len() > doubts_before && !matches!(sharing, Some(Sharing::Files(_))) {
            former.extend(strays::former_files(&catalog.storage, &table, &versions).await?);
        }
    }

    let also_needed = look_needed(&ledger.needed, listed);
    let kept: HashSet<&str> = also_needed.iter().map(|location| file_name(location)).collect();
    ledger.released = released(former, listed.iter().filter(|file| !kept.contains(file_name(&file.location))));
    ledger.needed.extend(also_needed);
    Ok(ledger)
}

/// The table as it is after the listing.
async fn reload(catalog: &IcebergCatalog, name: &TableName, folders: &[&str]) -> Result<Arc<Metadata>> {
    let table = catalog.registry.load(name, None).await?.filter(|table| table.written_folders() == folders);
    let table = table.ok_or_else(|| {
        Error::new(ErrorKind::Conflict, format!("{name} has just been dropped, renamed or moved; run this again"))
    })?;
    catalog.check_maintainable(name, &table).await?;
    Ok(table)
}

fn below<'a, 'b>(sorted: &'a [&'b str], folder: &str) -> &'a [&'b str] {
    let from_first = &sorted[sorted.partition_point(|location| *location < folder)..];
    &from_first[..from_first.partition_point(|location| location.starts_with(folder))]
}

/// The listed files that stay for their names: those that no Iceberg writer would have made, and those that are called
/// like a needed file. Writers make unique names, and the metadata may spell a folder in a way that only they resolve.
fn look_needed(needed: &[String], listed: &[ListedFile]) -> Vec<String> {
    let needed: HashSet<&str> = needed.iter().map(|location| file_name(location)).collect();
    let stays = |file: &&ListedFile| needed.contains(name_of_subject(&file.location)) || !is_icebergs(&file.location);
    listed.iter().filter(stays).map(|file| file.location.clone()).collect()
}

/// The names of the listed files that could go, other than table metadata.
fn unneeded_names<'l>(needed: &[String], listed: &'l [ListedFile]) -> HashSet<&'l str> {
    let needed: HashSet<&str> = needed.iter().map(|location| file_name(location)).collect();
    let names = listed.iter().map(|file| name_of_subject(&file.location));
    names.filter(|name| is_icebergs(name) && !is_metadata_file(name) && !needed.contains(name)).collect()
}

/// Whether an Iceberg writer could have made a file of this name.
pub(crate) fn is_icebergs(location: &str) -> bool {
    let name = name_of_subject(location);
    let has_extension = name.rsplit_once('.').is_some_and(|(_, extension)| EXTENSIONS.contains(&extension));
    !name.starts_with(['.', '_']) && (has_extension || is_metadata_file(name))
}

/// A file's name. Hadoop puts a checksum beside each local file, which shares that file's fate and so goes by its name.
pub(crate) fn name_of_subject(location: &str) -> &str {
    let name = file_name(location);
    name.strip_prefix('.').and_then(|name| name.strip_suffix(".crc")).unwrap_or(name)
}

/// The former files that are still in storage. Each counts as released when it was written, as in a folder of its own.
fn released<'a>(former: Vec<String>, unneeded: impl Iterator<Item = &'a ListedFile>) -> Vec<ReleasedFile> {
    if former.is_empty() {
        return Vec::new();
    }
    let mut written: HashMap<&str, DateTime<Utc>> = HashMap::new();
    for file in unneeded {
        let latest = written.entry(file_name(&file.location)).or_insert(file.modified);
        *latest = file.modified.max(*latest);
    }
    let release = |location: String| {
        let since = Some(*written.get(file_name(&location))?);
        Some(ReleasedFile { location, since, key: String::new() })
    };
    former.into_iter().filter_map(release).collect()
}
