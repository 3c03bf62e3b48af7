//! The catalog's other tables, which may keep files in the folders of a cleanup or have imported files from them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::error::Error as _;
use std::path::is_separator;
use std::sync::Arc;

use futures::{StreamExt, stream};
use lakecull_core::{CleanupScope, Error, Result, TableName};
use lakecull_storage::Storage;

use super::file_name;
use crate::metadata::Metadata;
use crate::registry::NotIceberg;
use crate::{IcebergCatalog, reach};

/// Each holds a table's whole metadata in memory.
const TABLES_AT_ONCE: usize = 8;

#[derive(Default)]
pub(super) struct Neighbours {
    pub(super) needed: Vec<String>,
    /// The folders of the scope that another table uses, each with a clause that says so.
    pub(super) shared: HashMap<String, String>,
    /// Why `needed` may be incomplete.
    pub(super) unknown: Option<String>,
}

/// Reads the metadata of every table outside the scope, and their manifests too if there are `candidates`: the names of
/// files that are about to go.
pub(super) async fn find(
    catalog: &IcebergCatalog,
    scope: &CleanupScope,
    candidates: &HashSet<&str>,
) -> Result<Neighbours> {
    let mut found = Neighbours::default();
    let mut others = match catalog.registry.tables().await {
        Ok(tables) => tables,
        Err(error) => {
            found.unknown = Some(format!("other tables may use them, and cannot be listed ({error})"));
            return Ok(found);
        }
    };
    let own: HashSet<&TableName> = scope.folders.iter().map(|folder| &folder.table).collect();
    others.retain(|name| !own.contains(name));
    let folders = Folders::new(&catalog.storage, scope).await?;

    let visits: Vec<_> = others.iter().map(|name| visit(catalog, &folders, candidates, name)).collect();
    let mut visits = stream::iter(visits).buffered(TABLES_AT_ONCE).zip(stream::iter(&others));
    while let Some((outcome, name)) = visits.next().await {
        match outcome {
            Ok((needed, shared)) => {
                found.needed.extend(needed);
                found.shared.extend(shared.into_iter().map(|folder| (folder, format!("{name} keeps files there too"))));
            }
            Err(error) if error.source().is_some_and(|cause| cause.is::<NotIceberg>()) => {}
            Err(error) => {
                found.unknown = Some(format!("{name} may use them, and cannot be read ({error})"));
                break;
            }
        }
    }
    Ok(found)
}

/// The files that a table needs, if any may be in the folders; and the folders that it writes to.
async fn visit(
    catalog: &IcebergCatalog,
    folders: &Folders,
    candidates: &HashSet<&str>,
    name: &TableName,
) -> Result<(Vec<String>, Vec<String>)> {
    let table: Option<Arc<Metadata>> = catalog.registry.load(name, None).await?;
    let table = table.ok_or_else(|| Error::not_found("it has just been dropped or renamed"))?;
    // A table that has been moved still has files where it was.
    let named = table.own_files()?;
    let earlier = named.iter().filter_map(|file| Some(file[..=file.rfind('/')?].to_owned()));
    let used: BTreeSet<String> = earlier.chain(table.written_folders()).collect();
    let used = catalog.storage.resolve_locations(used.into_iter().collect()).await?;
    let shared: Vec<String> = used.iter().flat_map(|folder| folders.overlapping(folder)).cloned().collect();
    // Spark and pyiceberg leave one of these marks on a table that they give existing files.
    let imports = table.has_registered_files() || !table.allows_removal();
    let is_suspect = imports || !shared.is_empty();
    if !is_suspect && candidates.is_empty() {
        return Ok((Vec::new(), shared));
    }
    // Only the manifests show a data path that has been unset since, or a file that was added without a mark.
    let mut needed = reach::all_files(&catalog.storage, &table).await?;
    needed.retain(|file| is_suspect || candidates.contains(file_name(file)));
    Ok((needed, shared))
}

/// The folders of a scope as they are spelt, by their resolved locations.
struct Folders(BTreeMap<String, Vec<String>>);

impl Folders {
    async fn new(storage: &Storage, scope: &CleanupScope) -> Result<Self> {
        let spelt: Vec<String> = scope.folders.iter().map(|folder| folder.location.clone()).collect();
        let mut folders = BTreeMap::<_, Vec<_>>::new();
        for (resolved, spelt) in storage.resolve_locations(spelt.clone()).await?.iter().zip(spelt) {
            folders.entry(as_prefix(resolved)).or_default().push(spelt);
        }
        Ok(Self(folders))
    }

    /// Those that hold a resolved folder, or lie within it.
    fn overlapping(&self, folder: &str) -> Vec<&String> {
        let folder = as_prefix(folder);
        let above = folder.match_indices('/').filter_map(|(at, _)| self.0.get(&folder[..=at]));
        let within = self.0.range(folder.clone()..).take_while(|(resolved, _)| resolved.starts_with(&folder));
        above.chain(within.map(|(_, spelt)| spelt)).flatten().collect()
    }
}

fn as_prefix(folder: &str) -> String {
    folder.trim_end_matches(is_separator).replace(is_separator, "/") + "/"
}
