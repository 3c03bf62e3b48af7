use std::time::Duration;

use chrono::Utc;
use lakecull_core::{ExpireRequest, Result, SnapshotId, TableName};

use crate::ops::{Engine, Options};

/// What an expiry did, or in a dry run would do.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ExpireReport {
    /// The snapshots that went, oldest first within each table.
    pub snapshots: Vec<SnapshotId>,
    /// How many snapshots remain.
    pub snapshots_kept: u64,
    /// The Iceberg tags and branches that went because of their own age limit.
    pub references: Vec<String>,
    /// How many files now await a cleanup because of it; none where only the cleanup can tell, as on Iceberg.
    pub files_released: Option<u64>,
    /// Dead rows and deletes that were removed from a DuckLake's catalog.
    pub inlined_rows_removed: u64,
    /// For people: why something old enough stayed, and what to beware of.
    pub warnings: Vec<String>,
}

impl Engine {
    /// Removes the old snapshots of one table or of all. It removes no file.
    #[tracing::instrument(skip_all)]
    pub async fn expire(
        &self,
        table: Option<TableName>,
        older_than: Option<Duration>,
        options: &Options,
    ) -> Result<ExpireReport> {
        let request = ExpireRequest { table, older_than, now: Utc::now(), dry_run: options.dry_run };
        let expired = self.catalog.maintenance()?.expire(&request).await?;
        Ok(ExpireReport {
            snapshots: expired.snapshots,
            snapshots_kept: expired.snapshots_kept,
            references: expired.references,
            files_released: expired.files_released,
            inlined_rows_removed: expired.inlined_rows,
            warnings: expired.notes,
        })
    }
}
