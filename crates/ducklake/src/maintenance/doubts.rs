//! Signs that a file which the catalog does not know is another lake's, and no orphan.
//!
//! Nothing in a DuckLake's folders says whose they are, and DuckDB's files do not either. Only the name of a file that
//! lakecull wrote says which table it was for.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use lakecull_core::{Doubt, ListedFile};

use super::FILE_PREFIX;
use super::folders::{file_name, time_of_uuid};
use super::ledger::KnownFiles;
use crate::paths::mark_of_uuid;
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

    let marks: HashSet<u32> = known.folders.tables.values().filter_map(|folder| folder.file_mark).collect();

    let (mut doubts, mut unmarked) = (BTreeMap::new(), BTreeMap::new());
    for file in unknown {
        let Some(table) = tables.holding(file) else { continue };
        let (folder, name) = file.split_at(file.len() - file_name(file).len());
        let uuid = name[FILE_PREFIX.len()..].get(..UUID_LENGTH);
        let written = uuid.and_then(time_of_uuid);
        let (folder, reason) = if !folder[table.len()..].split_terminator('/').all(|part| part.contains('=')) {
            (folder, format!("{folder} is neither a table's folder nor a partition's"))
        } else if !confirmed.contains(table) && (may_be_elsewhere || expected.contains(table)) {
            (table, format!("{table} holds none of this lake's files, and may be another lake's"))
        } else if written.zip(tables.0[table]).is_some_and(|(written, created)| written < created) {
            (table, format!("{name} is older than its folder's table, so another lake may keep files there"))
        } else {
            // Every lake's writers name their files by a time-ordered UUID.
            if written.is_some() && !uuid.and_then(mark_of_uuid).is_some_and(|mark| marks.contains(&mark)) {
                unmarked.entry(table).or_insert(name);
            }
            continue;
        };
        doubts.entry(folder).or_insert(reason);
    }
    let unmarked = unmarked.into_iter().map(|(folder, name)| {
        let reason = format!(
            "{name} may be a crashed writer's or another lake's; if no other lake has a table in {folder}, clean up \
             with `Cleanup::all_orphans`"
        );
        Doubt { can_be_waived: true, ..Doubt::new(folder, reason) }
    });
    doubts.into_iter().map(|(folder, reason)| Doubt::new(folder, reason)).chain(unmarked).collect()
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
