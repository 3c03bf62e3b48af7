//! The fixed tables of a DuckLake 1.0 catalog, whose columns every supported format has.
//!
//! DuckDB inserts without column lists, so the order of the columns is part of the format.

use lakecull_core::{Error, Result};
use lakecull_sql::Dialect;

use crate::db::Db;

/// Each table's columns. A column is a 64-bit integer unless a kind follows its name.
const TABLES: [(&str, &str); 28] = [
    ("metadata", "key:required value:required scope:text scope_id"),
    ("snapshot", "snapshot_id:key snapshot_time:time schema_version next_catalog_id next_file_id"),
    ("snapshot_changes", "snapshot_id:key changes_made:text author:text commit_message:text commit_extra_info:text"),
    ("schema", "schema_id:key schema_uuid:uuid LIFETIME schema_name:text PATH"),
    ("table", "table_id table_uuid:uuid LIFETIME schema_id table_name:text PATH"),
    ("view", "view_id view_uuid:uuid LIFETIME schema_id view_name:text dialect:text sql:text column_aliases:text"),
    ("tag", "object_id LIFETIME key:text value:text"),
    ("column_tag", "table_id column_id LIFETIME key:text value:text"),
    (
        "data_file",
        "data_file_id:key table_id LIFETIME file_order PATH file_format:text record_count file_size_bytes footer_size \
         row_id_start partition_id encryption_key:text mapping_id partial_max",
    ),
    ("file_column_stats", "data_file_id table_id column_id STATISTICS"),
    ("file_variant_stats", "data_file_id table_id column_id variant_path:text shredded_type:text STATISTICS"),
    (
        "delete_file",
        "delete_file_id:key table_id LIFETIME data_file_id PATH format:text delete_count file_size_bytes footer_size \
         encryption_key:text partial_max",
    ),
    (
        "column",
        "column_id LIFETIME table_id column_order column_name:text column_type:text initial_default:text \
         default_value:text nulls_allowed:flag parent_column default_value_type:text default_value_dialect:text",
    ),
    ("table_stats", "table_id record_count next_row_id file_size_bytes"),
    (
        "table_column_stats",
        "table_id column_id contains_null:flag contains_nan:flag min_value:text max_value:text extra_stats:text",
    ),
    ("partition_info", "partition_id table_id LIFETIME"),
    ("partition_column", "partition_id table_id partition_key_index column_id transform:text"),
    ("file_partition_value", "data_file_id table_id partition_key_index partition_value:text"),
    ("files_scheduled_for_deletion", "data_file_id PATH schedule_start:time"),
    ("inlined_data_tables", "table_id table_name:text schema_version"),
    ("column_mapping", "mapping_id table_id type:text"),
    ("name_mapping", "mapping_id column_id source_name:text target_field_id parent_column is_partition:flag"),
    ("schema_versions", "begin_snapshot schema_version table_id"),
    ("macro", "schema_id macro_id macro_name:text LIFETIME"),
    ("macro_impl", "macro_id impl_id dialect:text sql:text type:text"),
    (
        "macro_parameters",
        "macro_id impl_id column_id parameter_name:text parameter_type:text default_value:text default_value_type:text",
    ),
    ("sort_info", "sort_id table_id LIFETIME"),
    (
        "sort_expression",
        "sort_id table_id sort_key_index expression:text dialect:text sort_direction:text null_order:text",
    ),
];

/// Runs of columns that several tables share.
const RUNS: [(&str, &str); 3] = [
    ("LIFETIME", "begin_snapshot end_snapshot"),
    ("PATH", "path:text path_is_relative:flag"),
    (
        "STATISTICS",
        "column_size_bytes value_count null_count min_value:text max_value:text contains_nan:flag extra_stats:text",
    ),
];

/// `INSERT INTO table (columns) VALUES `, for rows that list their values in the order above. The columns are named
/// because format 1.1 appends more.
pub(crate) fn insert_into(db: &Db, table: &str) -> Result<String> {
    let (_, columns) = TABLES
        .into_iter()
        .find(|(name, _)| *name == table)
        .ok_or_else(|| Error::invalid(format!("a DuckLake catalog has no table {table}")))?;
    let names = columns_in(columns).map(|(name, _)| db.dialect.name(name)).collect::<Result<Vec<_>>>()?;
    Ok(format!("INSERT INTO {} ({}) VALUES ", db.table(table), names.join(",")))
}

/// The name and kind of each column in one entry of [`TABLES`].
fn columns_in(list: &str) -> impl Iterator<Item = (&str, &str)> {
    let spelt_out = |word| RUNS.iter().find(|(run, _)| *run == word).map_or(word, |(_, columns)| *columns);
    let columns = list.split(' ').flat_map(move |word| spelt_out(word).split(' '));
    columns.map(|column| column.split_once(':').unwrap_or((column, "")))
}

/// Statements that create whichever tables are missing, with the types that DuckDB gives them.
pub(crate) fn create_statements(db: &Db) -> Result<Vec<String>> {
    let (text, flag, uuid, time, suffix) = match db.dialect {
        Dialect::Sqlite => ("VARCHAR", "BIGINT", "VARCHAR", "VARCHAR", ""),
        Dialect::Postgres | Dialect::DuckDb => ("VARCHAR", "BOOLEAN", "UUID", "TIMESTAMPTZ", ""),
        Dialect::MySql => ("TEXT", "BOOLEAN", "TEXT", "DATETIME", " ENGINE = InnoDB CHARACTER SET utf8mb4"),
    };
    let column = |(name, kind): (&str, &str)| {
        let (ty, constraint) = match kind {
            "key" => ("BIGINT", " PRIMARY KEY"),
            "required" => (text, " NOT NULL"),
            "text" => (text, ""),
            "flag" => (flag, ""),
            "uuid" => (uuid, ""),
            "time" => (time, ""),
            _ => ("BIGINT", ""),
        };
        Ok(format!("{} {ty}{constraint}", db.dialect.name(name)?))
    };
    let table = |(name, columns): (&str, &str)| {
        let columns = columns_in(columns).map(column).collect::<Result<Vec<_>>>()?;
        Ok(format!("CREATE TABLE IF NOT EXISTS {} ({}){suffix}", db.table(name), columns.join(", ")))
    };
    TABLES.into_iter().map(table).collect()
}
