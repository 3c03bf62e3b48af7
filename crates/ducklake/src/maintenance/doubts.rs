//! Signs that a file which the catalog does not know is another lake's, and no orphan.
//!
//! Nothing in a DuckLake's folders says whose they are, so the lack of such signs proves nothing.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use lakecull_core::{Doubt, ListedFile};

use super::FILE_PREFIX;
use super::folders::{file_name, time_of_uuid};
use super::ledger::KnownFiles;
use crate::settings::DataPathKind;

const UUID_LENGTH: usize = 36;

/// The folders in which the `unknown` ones of the listed files must stay.
pub(super) fn about(known: &KnownFiles, listed: &[ListedFile], unknown: &[&str]) -> Vec<Doubt> {
    let tables = TableFolders::new(known);
    let listed: HashSet<&str> = listed.iter().map(|file| file.location.as_str()).collect();
    let expected: HashSet<&str> = known.needed.iter().filter_map(|file| tables.holding(file)).collect();
    let found = known.locations().filter(|file| listed.contains(file));
    let confirmed: HashSet<&str> = found.filter_map(|file| tables.holding(file)).collect();
    let may_be_elsewhere = known.settings.data_path_kind != DataPathKind::Absolute && confirmed.is_empty();

    let mut doubts = BTreeMap::new();
    for file in unknown {
        let Some(table) = tables.holding(file) else { continue };
        let (folder, name) = file.split_at(file.len() - file_name(file).len());
        let written = name[FILE_PREFIX.len()..].get(..UUID_LENGTH).and_then(time_of_uuid);
        let (folder, reason) = if !folder[table.len()..].split_terminator('/').all(|part| part.contains('=')) {
            (folder, format!("{folder} is neither a table's folder nor a partition's"))
        } else if !confirmed.contains(table) && (may_be_elsewhere || expected.contains(table)) {
            (table, format!("{table} holds none of this lake's files, and may be another lake's"))
        } else if written.zip(tables.0[table]).is_some_and(|(written, created)| written < created) {
            (table, format!("{name} is older than its folder's table, so another lake may keep files there"))
        } else {
            continue;
        };
        doubts.entry(folder).or_insert(reason);
    }
    doubts.into_iter().map(|(folder, reason)| Doubt { folder: folder.to_owned(), reason }).collect()
}

/// Each folder, with the time at which its first table was created.
struct TableFolders<'a>(HashMap<&'a str, Option<Duration>>);

impl<'a> TableFolders<'a> {
    fn new(known: &'a KnownFiles) -> Self {
        let mut folders = HashMap::new();
        for folder in known.folders.tables.values() {
            let first = folders.entry(folder.location.as_str()).or_insert(folder.created);
            *first = folder.created.min(*first);
        }
        Self(folders)
    }

    /// The innermost of them that a location starts with. A listing spells its files as the catalog does its folders.
    fn holding<'l>(&self, location: &'l str) -> Option<&'l str> {
        location.rmatch_indices(['/', '\\']).map(|(at, _)| &location[..=at]).find(|start| self.0.contains_key(start))
    }
}
