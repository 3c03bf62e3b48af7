//! The suite on a lake of format 1.1. lakecull creates 1.0, so the catalog is reshaped as the specification describes.

use std::sync::Arc;

use async_trait::async_trait;
use lakecull_core::{Catalog, Result};
use lakecull_sql::{IfMissing, Pool};
use lakecull_tests::{Backend, Database, DuckLakeOn, Wiring, conformance};

const RESHAPE: [&str; 9] = [
    "CREATE TABLE ducklake_view_column_tag (view_id BIGINT, begin_snapshot BIGINT, end_snapshot BIGINT)",
    "ALTER TABLE ducklake_schema ADD parent_schema_id BIGINT",
    "ALTER TABLE ducklake_data_file ADD row_group_count BIGINT",
    "ALTER TABLE ducklake_delete_file ADD row_group_count BIGINT",
    "ALTER TABLE ducklake_file_column_stats ADD min_is_exact BIGINT",
    "ALTER TABLE ducklake_file_column_stats ADD max_is_exact BIGINT",
    "ALTER TABLE ducklake_table_column_stats ADD min_is_exact BIGINT",
    "ALTER TABLE ducklake_table_column_stats ADD max_is_exact BIGINT",
    "UPDATE ducklake_metadata SET value = '1.1' WHERE key = 'version'",
];

struct Reshaped(DuckLakeOn);

#[async_trait]
impl Backend for Reshaped {
    fn database(&self) -> &Database {
        self.0.database()
    }

    async fn open(&self, wiring: Wiring) -> Result<Arc<dyn Catalog>> {
        let (is_new, connector) = (wiring.create, Arc::clone(&wiring.connector));
        let catalog = self.0.open(wiring).await?;
        if is_new {
            Pool::new(connector, IfMissing::Fail)?.session().await?.run(&RESHAPE.map(str::to_owned)).await?;
        }
        Ok(catalog)
    }
}

// The name makes these part of `cargo xtask conformance --backend sqlite`.
conformance!(sqlite, Reshaped(DuckLakeOn(Database::sqlite())), [every_format, ducklake]);
