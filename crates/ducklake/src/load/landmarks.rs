//! What must exist in storage if the data path leads this process to the lake's files.
//!
//! A writer that resolves the data path differently from the lake's readers would commit files that none of them
//! finds. The lake's own files show whether it does. A lake without files offers weaker signs.

use std::path::{Component, Path, PathBuf};

use lakecull_core::{Landmark, Result};

use crate::db::Db;
use crate::lake::{Lake, TableEntry};
use crate::paths::resolve_path;
use crate::script::{Results, Script, Slot};
use crate::settings::DataPathKind;

const OVERRIDE: &str = "`LakeBuilder::override_data_path`";

/// Asks for a few live data files whose location depends on the data path, and for tables that must have a folder.
pub(crate) struct LandmarkQuery {
    /// The table's oldest file and its newest, which a stale copy of the lake would lack.
    of_table: Vec<Slot>,
    newest_of_lake: Slot,
    /// The table that was last given a file, which may have ended since.
    last_written: Slot,
    /// The tables that have had rows other than imported ones. DuckDB makes their folder even if it inlines the rows.
    once_filled: Option<Slot>,
}

impl LandmarkQuery {
    pub(crate) fn ask(db: &Db, script: &mut Script, lake: &Lake, table: &TableEntry) -> Self {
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
        let newest_of_lake = first_file("", "DESC");
        let (files, tables, stats) = (db.table("data_file"), db.table("table"), db.table("table_stats"));
        let last_written = script.add(format!(
            "SELECT table_id FROM {files} WHERE path_is_relative \
             AND table_id IN (SELECT table_id FROM {tables} WHERE end_snapshot IS NULL) \
             ORDER BY data_file_id DESC LIMIT 1"
        ));
        let once_filled = (lake.settings.data_path_kind != DataPathKind::Absolute).then(|| {
            script.add(format!(
                "SELECT s.table_id FROM {stats} s LEFT JOIN (SELECT table_id, SUM(record_count) AS imported \
                 FROM {files} WHERE NOT path_is_relative GROUP BY table_id) f ON f.table_id = s.table_id \
                 WHERE s.next_row_id > COALESCE(f.imported, 0) ORDER BY s.table_id <> {}, s.table_id",
                table.id
            ))
        });
        Self { of_table, newest_of_lake, last_written, once_filled }
    }

    pub(crate) fn read(self, db: &Db, lake: &Lake, table: &TableEntry, results: &Results) -> Result<Vec<Landmark>> {
        let (data_path, kind) = (&lake.settings.data_path, lake.settings.data_path_kind);
        // A schema or a table can have a full path of its own.
        if !table.folder.starts_with(data_path) {
            return Ok(Vec::new());
        }
        let mut rows: Vec<_> = self.of_table.iter().filter_map(|slot| results[*slot].first()).collect();
        if rows.is_empty() {
            rows.extend(results[self.newest_of_lake].first());
        }
        let below_data_path = |id| lake.table_with_id(id).filter(|owner| owner.folder.starts_with(data_path));
        let mut landmarks = Vec::new();
        for row in rows {
            let Some(owner) = below_data_path(row.integer(0)?) else { continue };
            // An absolute path is wrong only if the lake was moved or is not mounted, which a folder shows. Asking
            // for no particular file leaves a table that has lost one open to repair.
            let is_absolute = kind == DataPathKind::Absolute;
            let location = if is_absolute { owner.folder.clone() } else { resolve_path(&owner.folder, row, 1)? };
            let if_missing = format!("the lake needs {location}, which does not exist; {}", remedy(kind, data_path));
            landmarks.push(Landmark { location, only_on_disk: is_absolute, if_missing });
        }
        landmarks.dedup();
        if !landmarks.is_empty() {
            return Ok(landmarks);
        }
        for row in results[self.last_written].iter().chain(results[self.once_filled].iter()) {
            if let Some(owner) = below_data_path(row.integer(0)?) {
                return Ok(vec![folder_landmark(&owner.folder, kind, data_path)]);
            }
        }
        Ok(Vec::from_iter(
            folder_of_empty_lake(db, kind, data_path, table).map(|at| folder_landmark(at, kind, data_path)),
        ))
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

fn folder_landmark(folder: &str, kind: DataPathKind, data_path: &str) -> Landmark {
    let if_missing = format!(
        "the lake has no live file to confirm its location by, and {folder} does not exist; create that folder if it \
         is the right one; otherwise, {}",
        remedy(kind, data_path)
    );
    Landmark { location: folder.to_owned(), only_on_disk: kind == DataPathKind::Absolute, if_missing }
}

/// The folder that somebody must have made for a lake that never had rows. None is needed if the catalog's file is in
/// the folder that the data path starts from.
fn folder_of_empty_lake<'a>(db: &Db, kind: DataPathKind, data_path: &'a str, table: &'a TableEntry) -> Option<&'a str> {
    let real = |path: Option<PathBuf>| path?.canonicalize().ok();
    let catalog = real(db.file().map(PathBuf::from));
    let catalog_folder = catalog.as_deref().and_then(Path::parent);
    match kind {
        DataPathKind::Absolute => None,
        DataPathKind::Relative => {
            let here = real(Some(".".into())).filter(|here| Some(here.as_path()) == catalog_folder);
            // Many working folders hold one called `data`, so only the table's own folder means anything.
            here.is_none_or(|here| leads_into(data_path, &here)).then_some(table.folder.as_str())
        }
        DataPathKind::InHome => {
            let folders = catalog_folder.zip(real(std::env::home_dir()));
            folders.is_none_or(|(folder, home)| !folder.starts_with(home)).then_some(data_path)
        }
        DataPathKind::Overridden => Some(data_path),
    }
}

/// Whether a relative path starts with the last parts of a folder, as `lake/data` does for `/project/lake`. Such a path
/// was probably written to be followed from further up.
fn leads_into(path: &str, folder: &Path) -> bool {
    let path: PathBuf = Path::new(path).components().filter(|part| *part != Component::CurDir).collect();
    path.ancestors().any(|start| start.file_name().is_some() && folder.ends_with(start))
}
