//! Names the catalog tables whose deleted rows may hold an erased value.

use lakecull_core::Result;
use lakecull_core::erasure::{Remnant, Survey};

use crate::db::Db;
use crate::load::definition_of;

/// Each holds bounds, partition values, paths that spell those, or messages.
const WITH_VALUES: [&str; 8] = [
    "data_file",
    "delete_file",
    "file_column_stats",
    "file_variant_stats",
    "file_partition_value",
    "table_column_stats",
    "files_scheduled_for_deletion",
    "snapshot_changes",
];

pub(super) async fn vacuum(db: &Db, survey: &Survey) -> Result<Vec<Remnant>> {
    let mut tables: Vec<String> = WITH_VALUES.iter().map(|name| db.table(name)).collect();
    for table in &survey.tables {
        for inlined in &definition_of(&table.state)?.inlined_tables {
            tables.push(db.named_table(&inlined.name)?);
        }
    }
    lakecull_sql::vacuum(&db.pool, &tables).await
}
