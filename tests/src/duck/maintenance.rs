//! The maintenance that makes no snapshot.

use lakecull_sql::Dialect;

use super::Duck;

impl Duck {
    /// `expire_snapshots`, for all but the newest, and then `cleanup_old_files`.
    pub(crate) async fn expire_and_clean_up(&self) {
        self.expire("true").await;
        self.clean_up().await;
    }

    /// `expire_snapshots`, for those that meet a condition on `snapshot_id`. The newest always stays.
    pub(crate) async fn expire(&self, condition: &str) {
        let database = self.database();
        let newest = self.integer("SELECT max(snapshot_id) FROM ducklake_snapshot".to_owned()).await;
        for table in ["ducklake_snapshot", "ducklake_snapshot_changes"] {
            database.query(format!("DELETE FROM {table} WHERE {condition} AND snapshot_id < {newest}")).await;
        }
        let unseen = format!(
            "f WHERE table_id = {} AND end_snapshot IS NOT NULL AND NOT EXISTS (SELECT 1 FROM ducklake_snapshot WHERE \
             snapshot_id >= f.begin_snapshot AND snapshot_id < f.end_snapshot)",
            self.table
        );
        let mut statements = Vec::new();
        for row in database.query(format!("SELECT data_file_id, path FROM ducklake_data_file {unseen}")).await.iter() {
            statements.extend(self.remove_data_file(row.integer(0).unwrap(), &self.path_of(row)));
        }
        for row in
            database.query(format!("SELECT delete_file_id, path FROM ducklake_delete_file {unseen}")).await.iter()
        {
            let id = row.integer(0).unwrap();
            statements.push(format!("DELETE FROM ducklake_delete_file WHERE delete_file_id = {id}"));
            statements.push(self.schedule(id, &self.path_of(row)));
        }
        database.begin(statements).await.commit().await;
    }

    /// `cleanup_old_files`, with no grace period.
    pub(crate) async fn clean_up(&self) {
        let scheduled = "FROM ducklake_files_scheduled_for_deletion";
        for row in self.database().query(format!("SELECT path, path_is_relative {scheduled}")).await.iter() {
            let base = if row.flag(1).unwrap().unwrap() { self.rig.data_path() } else { String::new() };
            let path = format!("{base}{}", row.text(0).unwrap());
            std::fs::remove_file(&path).unwrap_or_else(|error| panic!("{path} is scheduled for deletion: {error}"));
        }
        self.database().query(format!("DELETE {scheduled}")).await;
    }

    pub(super) fn remove_data_file(&self, id: i64, path: &str) -> Vec<String> {
        let tables = ["data_file", "file_column_stats", "file_partition_value"];
        let removals = tables.map(|table| format!("DELETE FROM ducklake_{table} WHERE data_file_id = {id}"));
        removals.into_iter().chain([self.schedule(id, path)]).collect()
    }

    /// Scheduled paths are relative to the lake's folder, not the table's.
    pub(super) fn schedule(&self, id: i64, path: &str) -> String {
        let path = path.strip_prefix(&self.rig.data_path()).unwrap();
        format!("INSERT INTO ducklake_files_scheduled_for_deletion VALUES ({id}, '{path}', true, {})", self.now())
    }

    pub(super) fn now(&self) -> &'static str {
        match self.database().dialect() {
            Dialect::Sqlite => "strftime('%Y-%m-%d %H:%M:%f+00', 'now')",
            Dialect::Postgres | Dialect::DuckDb => "now()",
            Dialect::MySql => "utc_timestamp()",
        }
    }

    fn path_of(&self, row: lakecull_sql::Row<'_>) -> String {
        format!("{}{}", self.folder, row.text(1).unwrap())
    }
}
