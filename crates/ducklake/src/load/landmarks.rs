//! What must exist in storage if the data path leads this process to the lake's files.
//!
//! A writer that resolves the data path differently from the lake's readers would commit files that none of them
//! finds. The lake's own files show whether it does. A lake without files offers weaker signs.

use std::path::{Path, PathBuf};

use lakecull_core::{Landmark, Result};
use lakecull_sql::Dialect;

use crate::db::Db;
use crate::lake::{Lake, TableEntry};
use crate::paths::resolve_path;
use crate::script::{Results, Script, Slot};
use crate::settings::DataPathKind;

const OVERRIDE: &str = "`LakeBuilder::override_data_path`";

/// Asks for a few live data files whose location depends on the data path.
pub(super) struct LandmarkQuery {
    /// The table's oldest file and its newest, which a stale copy of the lake would lack.
    of_table: Vec<Slot>,
    newest_of_lake: Slot,
}

impl LandmarkQuery {
    pub(super) fn ask(db: &Db, script: &mut Script, lake: &Lake, table: &TableEntry) -> Self {
        let mut first_file = |condition: &str, order: &str| {
            script.add(format!(
                "SELECT table_id, path, path_is_relative FROM {} WHERE end_snapshot IS NULL AND path_is_relative\
                 {condition} ORDER BY data_file_id {order} LIMIT 1",
                db.table("data_file")
            ))
        };
        let mut of_table = Vec::new();
        if lake.settings.data_path_kind != DataPathKind::Absolute {
            let own = format!(" AND table_id = {}", table.id);
            of_table = vec![first_file(&own, "ASC"), first_file(&own, "DESC")];
        }
        Self { of_table, newest_of_lake: first_file("", "DESC") }
    }

    pub(super) fn read(self, db: &Db, lake: &Lake, table: &TableEntry, results: &Results) -> Result<Vec<Landmark>> {
        let (data_path, kind) = (&lake.settings.data_path, lake.settings.data_path_kind);
        // A schema or a table can have a full path of its own.
        if !table.folder.starts_with(data_path) {
            return Ok(Vec::new());
        }
        let mut rows: Vec<_> = self.of_table.iter().filter_map(|slot| results[*slot].first()).collect();
        if rows.is_empty() {
            rows.extend(results[self.newest_of_lake].first());
        }
        let mut landmarks = Vec::new();
        for row in rows {
            let owner = lake.table_with_id(row.integer(0)?).filter(|owner| owner.folder.starts_with(data_path));
            let Some(owner) = owner else { continue };
            // An absolute path is wrong only if the lake was moved or is not mounted, which a folder shows. Asking
            // for no particular file leaves a table that has lost one open to repair.
            let is_absolute = kind == DataPathKind::Absolute;
            let location = if is_absolute { owner.folder.clone() } else { resolve_path(&owner.folder, row, 1)? };
            let if_missing = format!("the lake needs {location}, which does not exist; {}", remedy(kind, data_path));
            landmarks.push(Landmark { location, only_on_disk: is_absolute, if_missing });
        }
        landmarks.dedup();
        if landmarks.is_empty() {
            landmarks.extend(without_files(db, kind, data_path, table));
        }
        Ok(landmarks)
    }
}

fn remedy(kind: DataPathKind, data_path: &str) -> String {
    match kind {
        DataPathKind::Absolute => format!("mount {data_path}, or if the files have moved, say where with {OVERRIDE}"),
        DataPathKind::Relative => format!(
            "its data path {data_path} is relative to the working folder, so run from the folder that its other \
             programs use, or give the full path with {OVERRIDE}"
        ),
        DataPathKind::InHome => format!(
            "its data path starts with ~, so run as the user who owns the lake, or give the full path with {OVERRIDE}"
        ),
        DataPathKind::Overridden => format!("check that {OVERRIDE} names the folder that holds the lake's files"),
    }
}

/// With no file to look for, a catalog file in the folder that the data path starts from is taken as proof.
/// Failing that, somebody must have made the folder.
fn without_files(db: &Db, kind: DataPathKind, data_path: &str, table: &TableEntry) -> Option<Landmark> {
    let catalog = Dialect::file_of(db.pool.address()).and_then(|file| Path::new(file).canonicalize().ok());
    let catalog_folder = catalog.as_deref().and_then(Path::parent);
    let real = |folder: Option<PathBuf>| folder?.canonicalize().ok();
    let folder = match (kind, catalog_folder) {
        (DataPathKind::Absolute, _) => return None,
        (DataPathKind::Relative, Some(folder)) if real(Some(".".into())).is_some_and(|here| folder == here) => {
            return None;
        }
        (DataPathKind::InHome, Some(folder))
            if real(std::env::home_dir()).is_some_and(|home| folder.starts_with(home)) =>
        {
            return None;
        }
        // Many working folders hold one called `data`, so only the table's own folder means anything.
        (DataPathKind::Relative, _) => &table.folder,
        (DataPathKind::InHome | DataPathKind::Overridden, _) => data_path,
    };
    let if_missing = format!(
        "the lake has no file to confirm its location by, and {folder} does not exist; create that folder if it is the \
         right one; otherwise, {}",
        remedy(kind, data_path)
    );
    Some(Landmark { location: folder.to_owned(), only_on_disk: false, if_missing })
}
