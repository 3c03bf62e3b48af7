//! DuckDB's part in a DuckLake, played with raw SQL and a Parquet library.
//!
//! lakecull never inlines, compacts or alters, and DuckDB does little of that on MySQL. This writes the catalog rows and
//! files that DuckDB would, on any database, and reads a table by DuckDB's rules with none of lakecull's readers.

mod actions;
mod files;
mod maintenance;
mod view;

use std::ops::Range;

use crate::Database;
use crate::database::Transaction;
use crate::events::Events;
use crate::rig::Rig;
use crate::rows::{Row, assert_same_rows};

/// One DuckDB commit. Rows are named by their `id` column.
#[derive(Clone, Debug)]
pub(crate) enum Action {
    /// A small INSERT, whose rows stay in the catalog.
    Insert(Range<i64>),
    /// A small DELETE: an inlined delete for a row of a file, or the end of an inlined row.
    Delete(i64),
    /// An UPDATE that sets `name` to [`UPDATED`]. The new version is inlined, and keeps the row id.
    Update(i64),
    /// `flush_inlined_data`, for inlined rows and inlined deletes alike.
    Flush,
    /// `merge_adjacent_files`.
    Merge,
    /// `rewrite_data_files`, for every file that has a delete file.
    Rewrite,
    /// Drops the column `score`, and adds another of that name and type.
    ReplaceScore,
    /// `SET PARTITIONED BY (day)`.
    PartitionByDay,
    RenameTo(&'static str),
    DropTable,
}

pub(crate) const UPDATED: &str = "updated";

/// DuckDB, attached to one table.
pub(crate) struct Duck {
    rig: Rig,
    table: i64,
    folder: String,
    /// What starts the names of the system columns of inlined rows.
    system_prefix: &'static str,
}

impl Duck {
    pub(crate) async fn attach(events: &Events) -> Self {
        let (rig, name) = (events.rig.clone(), events.name().name());
        let query = format!("SELECT table_id, path FROM ducklake_table WHERE table_name = '{name}' AND {LIVE}");
        let found = rig.database().query(query).await;
        let row = found.first().unwrap();
        let key = rig.database().dialect().name("key").unwrap();
        let version =
            rig.database().query(format!("SELECT value FROM ducklake_metadata WHERE {key} = 'version'")).await;
        Self {
            system_prefix: if version.first().unwrap().text(0).unwrap() == "1.1" { "_ducklake_" } else { "" },
            table: row.integer(0).unwrap(),
            folder: format!("{}main/{}", rig.data_path(), row.text(1).unwrap()),
            rig,
        }
    }

    pub(crate) async fn run(&self, action: Action) {
        self.start(action).await.commit().await;
    }

    /// Does all but commit.
    pub(crate) async fn start(&self, action: Action) -> Transaction {
        self.database().begin(actions::script(self, &self.view().await, action).await).await
    }

    /// Fails unless both lakecull and DuckDB's rules give these rows, and the table is sound for both.
    pub(crate) async fn expect(&self, events: &Events, expected: &[Row]) {
        events.expect(expected).await;
        let rows: Vec<Row> = self.view().await.live_rows().map(|version| version.row.clone()).collect();
        assert_same_rows(&rows, expected, "as DuckDB reads them");
    }

    /// Each live row's `id` and row id, sorted.
    pub(crate) async fn row_ids(&self) -> Vec<(i64, i64)> {
        let mut ids: Vec<_> = self.view().await.live_rows().map(|version| (version.row.id, version.row_id)).collect();
        ids.sort_unstable();
        ids
    }

    /// The table's rows in one of the catalog's tables that meet a condition.
    pub(crate) async fn count(&self, catalog_table: &str, condition: &str) -> i64 {
        let query = format!("SELECT count(*) FROM {catalog_table} WHERE table_id = {} AND {condition}", self.table);
        self.integer(query).await
    }

    /// How many inlined deletes the catalog holds for the table, on live files or not.
    pub(crate) async fn inlined_deletes(&self) -> i64 {
        self.integer(format!("SELECT count(*) FROM {}", self.inlined_delete_table())).await
    }

    /// What the newest snapshot announces, with `T` for the table's id, sorted.
    pub(crate) async fn newest_tokens(&self) -> Vec<String> {
        let query = "SELECT changes_made FROM ducklake_snapshot_changes ORDER BY snapshot_id DESC LIMIT 1";
        let found = self.database().query(query).await;
        let tokens = found.first().unwrap().text(0).unwrap().split(',');
        let mut tokens: Vec<String> = tokens.map(|token| token.replace(&format!(":{}", self.table), ":T")).collect();
        tokens.sort();
        tokens
    }

    async fn integer(&self, query: String) -> i64 {
        self.database().query(query).await.first().unwrap().integer(0).unwrap()
    }

    fn database(&self) -> &Database {
        self.rig.database()
    }
}

pub(crate) const LIVE: &str = "end_snapshot IS NULL";
