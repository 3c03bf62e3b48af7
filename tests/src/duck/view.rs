//! The newest snapshot of a table, read by DuckDB's rules.

use super::files::{Deleted, Version, read_data, read_deletes};
use super::{Duck, LIVE};
use crate::rows::Row;

pub(super) struct View {
    pub(super) snapshot: i64,
    pub(super) schema_version: i64,
    pub(super) next_catalog_id: i64,
    pub(super) next_file_id: i64,
    pub(super) files: Vec<LiveFile>,
    /// The catalog table for inlined rows, if there is one yet.
    pub(super) inlined_table: Option<String>,
    /// Each with the snapshot that ended it, if one has.
    pub(super) inlined: Vec<(Version, Option<i64>)>,
    pub(super) has_inlined_delete_table: bool,
}

pub(super) struct LiveFile {
    pub(super) id: i64,
    pub(super) path: String,
    pub(super) rows: Vec<Version>,
    /// The id and path of its live delete file.
    pub(super) delete_file: Option<(i64, String)>,
    pub(super) deleted_by_file: Deleted,
    pub(super) deleted_inline: Deleted,
    /// Whether any delete file was ever registered for it.
    pub(super) had_deletes: bool,
}

impl LiveFile {
    pub(super) fn live_rows(&self) -> impl Iterator<Item = (i64, &Version)> {
        (0..)
            .zip(&self.rows)
            .filter(|(at, _)| !self.deleted_by_file.contains_key(at) && !self.deleted_inline.contains_key(at))
    }
}

impl View {
    pub(super) fn live_rows(&self) -> impl Iterator<Item = &Version> {
        let inlined = self.inlined.iter().filter(|(_, ended)| ended.is_none()).map(|(version, _)| version);
        self.files.iter().flat_map(|file| file.live_rows().map(|(_, version)| version)).chain(inlined)
    }
}

impl Duck {
    /// Fails on any state from which DuckDB would return wrong rows or counts.
    pub(super) async fn view(&self) -> View {
        let (database, table) = (self.database(), self.table);
        let counters = "SELECT snapshot_id, schema_version, next_catalog_id, next_file_id FROM ducklake_snapshot";
        let counters = database.query(format!("{counters} ORDER BY snapshot_id DESC LIMIT 1")).await;
        let [snapshot, schema_version, next_catalog_id, next_file_id] =
            [0, 1, 2, 3].map(|column| counters.first().unwrap().integer(column).unwrap());
        let highest = "SELECT coalesce(max(data_file_id), -1) FROM ducklake_data_file UNION ALL \
                       SELECT coalesce(max(delete_file_id), -1) FROM ducklake_delete_file";
        let highest = database.query(highest).await;
        assert!(highest.iter().all(|row| row.integer(0).unwrap() < next_file_id), "next_file_id is already taken");

        let has_inlined_delete_table = database.tables().await.contains(&self.inlined_delete_table());
        let mut files = self.live_files().await;
        if has_inlined_delete_table {
            let query = format!("SELECT file_id, row_id, begin_snapshot FROM {}", self.inlined_delete_table());
            for row in database.query(query).await.iter() {
                let [id, position, since] = [0, 1, 2].map(|column| row.integer(column).unwrap());
                let Some(file) = files.iter_mut().find(|file| file.id == id) else { continue };
                assert!(!file.deleted_by_file.contains_key(&position), "position {position} is deleted twice");
                file.deleted_inline.insert(position, since);
            }
        }
        let query = format!("SELECT table_name FROM ducklake_inlined_data_tables WHERE table_id = {table}");
        let inlined_table = database.query(query).await.first().map(|row| row.text(0).unwrap().to_owned());
        let inlined = match &inlined_table {
            Some(name) => self.inlined_rows(name).await,
            None => Vec::new(),
        };
        View {
            snapshot,
            schema_version,
            next_catalog_id,
            next_file_id,
            files,
            inlined_table,
            inlined,
            has_inlined_delete_table,
        }
    }

    pub(super) fn inlined_delete_table(&self) -> String {
        format!("ducklake_inlined_delete_{}", self.table)
    }

    async fn live_files(&self) -> Vec<LiveFile> {
        let ours = format!("WHERE table_id = {}", self.table);
        let data = "SELECT data_file_id, path, row_id_start, begin_snapshot, record_count FROM ducklake_data_file";
        let data = self.database().query(format!("{data} {ours} AND {LIVE} ORDER BY data_file_id")).await;
        let deletes = "SELECT data_file_id, delete_file_id, path, begin_snapshot, delete_count, end_snapshot";
        let deletes = self.database().query(format!("{deletes} FROM ducklake_delete_file {ours}")).await;

        let live_file = |row: lakecull_sql::Row<'_>| {
            let (id, path) = (row.integer(0).unwrap(), format!("{}{}", self.folder, row.text(1).unwrap()));
            let rows = read_data(&path, row.optional_integer(2).unwrap(), row.integer(3).unwrap());
            assert_eq!(row.count(4).unwrap(), rows.len() as u64, "the record_count of {path}");
            let own = || deletes.iter().filter(|delete| delete.integer(0).unwrap() == id);
            let live: Vec<_> = own().filter(|delete| delete.optional_integer(5).unwrap().is_none()).collect();
            assert!(live.len() <= 1, "{path} has {} live delete files", live.len());
            let (mut delete_file, mut deleted_by_file) = (None, Deleted::new());
            if let Some(delete) = live.first() {
                let path = format!("{}{}", self.folder, delete.text(2).unwrap());
                deleted_by_file = read_deletes(&path, delete.integer(3).unwrap());
                assert_eq!(delete.count(4).unwrap(), deleted_by_file.len() as u64, "the delete_count of {path}");
                delete_file = Some((delete.integer(1).unwrap(), path));
            }
            let (deleted_inline, had_deletes) = (Deleted::new(), own().next().is_some());
            LiveFile { id, path, rows, delete_file, deleted_by_file, deleted_inline, had_deletes }
        };
        data.iter().map(live_file).collect()
    }

    async fn inlined_rows(&self, table: &str) -> Vec<(Version, Option<i64>)> {
        let query = format!("SELECT * FROM {table} ORDER BY 1, 2");
        let version = |stored: lakecull_sql::Row<'_>| {
            let row = Row {
                id: stored.integer(3).unwrap(),
                day: stored.optional_integer(4).unwrap().map(|day| day.try_into().unwrap()),
                score: stored.optional_text(5).unwrap().map(|score| score.parse().unwrap()),
                name: stored.optional_text(6).unwrap().map(str::to_owned),
            };
            let version = Version { row, row_id: stored.integer(0).unwrap(), since: stored.integer(1).unwrap() };
            (version, stored.optional_integer(2).unwrap())
        };
        self.database().query(query).await.iter().map(version).collect()
    }
}
