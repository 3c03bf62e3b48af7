//! The statements of DuckDB's commits.

use lakecull_sql::Dialect;

use super::files::{Deleted, Version, write_data, write_deletes};
use super::view::{LiveFile, View};
use super::{Action, Duck, LIVE, UPDATED};
use crate::rows::{Row, rows};

/// The columns that data files and delete files share.
const FILE_COLUMNS: &str =
    "table_id, begin_snapshot, path, path_is_relative, file_size_bytes, footer_size, partial_max";

/// Writes the action's files and creates the tables it needs. What is returned registers them.
pub(super) async fn script(duck: &Duck, view: &View, action: Action) -> Vec<String> {
    let mut commit = Commit {
        duck,
        view,
        table: duck.table,
        snapshot: view.snapshot + 1,
        schema_version: view.schema_version,
        next_catalog_id: view.next_catalog_id,
        next_file_id: view.next_file_id,
        tokens: Vec::new(),
        statements: Vec::new(),
    };
    match action {
        Action::Insert(ids) => commit.insert(rows(ids)).await,
        Action::Delete(id) => drop(commit.delete(id).await),
        Action::Update(id) => {
            let old = commit.delete(id).await;
            commit.inline([(old.row_id, Row { name: Some(UPDATED.to_owned()), ..old.row })]).await;
        }
        Action::Flush => commit.flush(),
        Action::Merge => commit.merge(),
        Action::Rewrite => commit.rewrite(),
        Action::ReplaceScore => commit.replace_score(),
        Action::PartitionByDay => commit.partition_by_day(),
        Action::RenameTo(name) => commit.rename(name),
        Action::DropTable => commit.drop_table(),
    }
    commit.finish()
}

struct Commit<'a> {
    duck: &'a Duck,
    view: &'a View,
    table: i64,
    snapshot: i64,
    schema_version: i64,
    next_catalog_id: i64,
    next_file_id: i64,
    tokens: Vec<String>,
    statements: Vec<String>,
}

impl Commit<'_> {
    /// The snapshot's row comes first, since its primary key is what serialises commits.
    fn finish(mut self) -> Vec<String> {
        let Self { snapshot, schema_version, next_catalog_id, next_file_id, .. } = self;
        self.tokens.dedup();
        if self.tokens.is_empty() {
            return Vec::new();
        }
        let now = self.duck.now();
        let first = [
            format!(
                "INSERT INTO ducklake_snapshot VALUES ({snapshot}, {now}, {schema_version}, {next_catalog_id}, {next_file_id})"
            ),
            format!(
                "INSERT INTO ducklake_snapshot_changes VALUES ({snapshot}, '{}', NULL, NULL, NULL)",
                self.tokens.join(",")
            ),
        ];
        first.into_iter().chain(self.statements).collect()
    }

    async fn insert(&mut self, rows: Vec<Row>) {
        let (table, count) = (self.table, rows.len());
        let first =
            self.duck.integer(format!("SELECT next_row_id FROM ducklake_table_stats WHERE table_id = {table}")).await;
        self.statements.push(format!(
            "UPDATE ducklake_table_stats SET record_count = record_count + {count}, next_row_id = next_row_id + {count} \
             WHERE table_id = {table}"
        ));
        self.inline((first..).zip(rows)).await;
    }

    async fn inline(&mut self, rows: impl IntoIterator<Item = (i64, Row)>) {
        let Self { table, snapshot, schema_version, .. } = *self;
        let store =
            self.view.inlined_table.clone().unwrap_or(format!("ducklake_inlined_data_{table}_{schema_version}"));
        if self.view.inlined_table.is_none() {
            let (score, name) = match self.duck.database().dialect() {
                Dialect::Sqlite => ("VARCHAR", "VARCHAR"),
                Dialect::Postgres => ("DOUBLE PRECISION", "BYTEA"),
                Dialect::MySql | Dialect::DuckDb => ("DOUBLE", "TEXT"),
            };
            let columns = format!("id BIGINT, day INTEGER, score {score}, name {name}");
            let prefix = self.duck.system_prefix;
            let system = format!("{prefix}row_id BIGINT, {prefix}begin_snapshot BIGINT, {prefix}end_snapshot BIGINT");
            self.create(&store, &format!("{system}, {columns}")).await;
            self.statements.push(format!(
                "INSERT INTO ducklake_inlined_data_tables VALUES ({table}, '{store}', {schema_version})"
            ));
        }
        for (row_id, Row { id, day, score, name }) in rows {
            let (day, score, name) = (day.unwrap(), score.unwrap(), name.unwrap());
            self.statements.push(format!(
                "INSERT INTO {store} VALUES ({row_id}, {snapshot}, NULL, {id}, {day}, '{score:?}', '{name}')"
            ));
        }
        self.next_file_id += 1;
        self.announce("inlined_insert");
    }

    async fn delete(&mut self, id: i64) -> Version {
        let (view, snapshot) = (self.view, self.snapshot);
        self.announce("inlined_delete");
        for file in &view.files {
            let Some((position, version)) = file.live_rows().find(|(_, version)| version.row.id == id) else {
                continue;
            };
            let deletes = self.duck.inlined_delete_table();
            if !view.has_inlined_delete_table {
                self.create(&deletes, "file_id BIGINT, row_id BIGINT, begin_snapshot BIGINT").await;
            }
            self.statements.push(format!("INSERT INTO {deletes} VALUES ({}, {position}, {snapshot})", file.id));
            return version.clone();
        }
        let store = view.inlined_table.as_ref().unwrap();
        let end = format!("{}end_snapshot", self.duck.system_prefix);
        self.statements.push(format!("UPDATE {store} SET {end} = {snapshot} WHERE id = {id} AND {end} IS NULL"));
        view.live_rows().find(|version| version.row.id == id).unwrap().clone()
    }

    fn flush(&mut self) {
        let view = self.view;
        if let (Some(store), false) = (&view.inlined_table, view.inlined.is_empty()) {
            let versions: Vec<Version> = view.inlined.iter().map(|(version, _)| version.clone()).collect();
            let dead: Deleted = (0..).zip(&view.inlined).filter_map(|(at, (_, ended))| Some((at, (*ended)?))).collect();
            let (id, path) = self.add_data_file(&versions, true);
            if !dead.is_empty() {
                self.add_delete_file(id, &path, &dead, None);
            }
            self.statements.push(format!("DELETE FROM {store}"));
            self.announce("inline_flush");
        }
        for file in view.files.iter().filter(|file| !file.deleted_inline.is_empty()) {
            if let Some((id, path)) = &file.delete_file {
                self.statements.push(format!("DELETE FROM ducklake_delete_file WHERE delete_file_id = {id}"));
                self.statements.push(self.duck.schedule(*id, path));
            }
            let all: Deleted = file.deleted_by_file.clone().into_iter().chain(file.deleted_inline.clone()).collect();
            self.add_delete_file(file.id, &file.path, &all, all.values().max().copied());
            self.statements.push(format!(
                "DELETE FROM {} WHERE file_id = {}",
                self.duck.inlined_delete_table(),
                file.id
            ));
            self.announce("deleted_from_table");
        }
    }

    fn merge(&mut self) {
        let untouched = |file: &&LiveFile| !file.had_deletes && file.deleted_inline.is_empty();
        let files: Vec<&LiveFile> = self.view.files.iter().filter(untouched).collect();
        if files.len() < 2 {
            return;
        }
        self.add_data_file(&files.iter().flat_map(|file| file.rows.clone()).collect::<Vec<_>>(), true);
        for file in files {
            self.statements.extend(self.duck.remove_data_file(file.id, &file.path));
        }
        self.announce("merge_adjacent");
    }

    fn rewrite(&mut self) {
        for file in self.view.files.iter().filter(|file| file.delete_file.is_some()) {
            for table in ["ducklake_data_file", "ducklake_delete_file"] {
                self.end(table, &format!("data_file_id = {}", file.id));
            }
            let survivors: Vec<Version> = file.live_rows().map(|(_, version)| version.clone()).collect();
            if !survivors.is_empty() {
                self.add_data_file(&survivors, false);
            }
            self.announce("rewrite_delete");
        }
    }

    fn replace_score(&mut self) {
        let Self { table, snapshot, .. } = *self;
        self.end("ducklake_column", "column_name = 'score'");
        self.statements.push(format!(
            "INSERT INTO ducklake_column VALUES (5, {snapshot}, NULL, {table}, 5, 'score', 'float64', NULL, 'NULL', true, \
             NULL, 'literal', 'duckdb')"
        ));
        self.alter();
    }

    fn partition_by_day(&mut self) {
        let Self { table, snapshot, next_catalog_id: spec, .. } = *self;
        self.statements.push(format!("INSERT INTO ducklake_partition_info VALUES ({spec}, {table}, {snapshot}, NULL)"));
        self.statements
            .push(format!("INSERT INTO ducklake_partition_column VALUES ({spec}, {table}, 0, 2, 'identity')"));
        self.next_catalog_id += 1;
        self.alter();
    }

    fn rename(&mut self, name: &str) {
        let Self { table, snapshot, .. } = *self;
        self.end("ducklake_table", "true");
        self.statements.push(format!(
            "INSERT INTO ducklake_table SELECT table_id, table_uuid, {snapshot}, NULL, schema_id, '{name}', path, \
             path_is_relative FROM ducklake_table WHERE table_id = {table} AND end_snapshot = {snapshot}"
        ));
        self.schema_version += 1;
        self.tokens.push(format!("created_table:\"main\".\"{name}\""));
    }

    fn drop_table(&mut self) {
        for table in ["table", "column", "partition_info", "data_file", "delete_file"] {
            self.end(&format!("ducklake_{table}"), "true");
        }
        self.schema_version += 1;
        self.announce("dropped_table");
    }

    /// A dated file begins with its oldest row. It gets no statistics, which only means that it must be scanned.
    fn add_data_file(&mut self, versions: &[Version], dated: bool) -> (i64, String) {
        let (id, file) = (self.new_file_id(), write_data(&self.duck.folder, versions, dated));
        let dates = || versions.iter().map(|version| version.since);
        let (begin, partial_max) = if dated { (dates().min().unwrap(), dates().max()) } else { (self.snapshot, None) };
        self.statements.push(format!(
            "INSERT INTO ducklake_data_file (data_file_id, file_format, record_count, {FILE_COLUMNS}) \
             VALUES ({id}, 'parquet', {}, {}, {begin}, '{}', true, {}, {}, {})",
            versions.len(),
            self.table,
            file.name,
            file.size,
            file.footer_size,
            or_null(partial_max)
        ));
        (id, format!("{}{}", self.duck.folder, file.name))
    }

    fn add_delete_file(&mut self, data_file: i64, data_path: &str, deleted: &Deleted, partial_max: Option<i64>) {
        let (id, file) = (self.new_file_id(), write_deletes(&self.duck.folder, data_path, deleted));
        let begin = deleted.values().min().unwrap();
        self.statements.push(format!(
            "INSERT INTO ducklake_delete_file (delete_file_id, data_file_id, format, delete_count, {FILE_COLUMNS}) \
             VALUES ({id}, {data_file}, 'parquet', {}, {}, {begin}, '{}', true, {}, {}, {})",
            deleted.len(),
            self.table,
            file.name,
            file.size,
            file.footer_size,
            or_null(partial_max)
        ));
    }

    fn alter(&mut self) {
        self.schema_version += 1;
        let Self { table, snapshot, schema_version, .. } = *self;
        self.statements
            .push(format!("INSERT INTO ducklake_schema_versions VALUES ({snapshot}, {schema_version}, {table})"));
        self.announce("altered_table");
    }

    fn end(&mut self, catalog_table: &str, condition: &str) {
        let Self { table, snapshot, .. } = *self;
        self.statements.push(format!(
            "UPDATE {catalog_table} SET end_snapshot = {snapshot} WHERE table_id = {table} AND {condition} AND {LIVE}"
        ));
    }

    /// Outside the transaction, which on MySQL it would commit.
    async fn create(&self, name: &str, columns: &str) {
        self.duck.database().query(format!("CREATE TABLE {name} ({columns})")).await;
    }

    fn new_file_id(&mut self) -> i64 {
        self.next_file_id += 1;
        self.next_file_id - 1
    }

    fn announce(&mut self, kind: &str) {
        self.tokens.push(format!("{kind}:{}", self.table));
    }
}

fn or_null(number: Option<i64>) -> String {
    number.map_or("NULL".to_owned(), |number| number.to_string())
}
