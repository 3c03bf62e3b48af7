//! Bounds and partition values that have outlived their rows.
//!
//! A table's bounds only ever widen, so they can quote a row long after it has gone. One that no remaining file has
//! may be such a value, in any column, and its row is deleted: DuckDB is safe without it.

use lakecull_core::Result;
use lakecull_core::erasure::{Place, Remnant, Secrets, Survey};
use lakecull_sql::Dialect;

use crate::commit::Batch;
use crate::db::{Db, Transaction};
use crate::ids::table_number;
use crate::script::{Script, Slot};

const FILE_STATISTICS: [&str; 2] = ["file_column_stats", "file_variant_stats"];
const PARTITION_VALUES: &str = "file_partition_value";

/// `lost_rows` says whether the table loses rows in this transaction.
pub(super) async fn clear(batch: &mut Batch<'_, '_>, table: i64, lost_rows: bool) -> Result<()> {
    let db = batch.db;
    // The replacements' rows must be there before anything is compared with them.
    batch.transaction().await?;
    for name in FILE_STATISTICS.into_iter().chain([PARTITION_VALUES]) {
        batch.execute(format!("DELETE FROM {}", without_file(db, name, table)));
    }
    batch.execute(format!("DELETE FROM {}", unbacked(db, table)));
    if lost_rows {
        // These hold the extents of geometries and the bounds inside variants.
        let statistics = db.table("table_column_stats");
        batch.execute(format!("DELETE FROM {statistics} WHERE table_id = {table} AND extra_stats IS NOT NULL"));
    }
    Ok(())
}

pub(super) async fn audit(reader: &mut Transaction<'_>, survey: &Survey, secrets: &Secrets) -> Result<Vec<Remnant>> {
    let (db, mut statistics, mut partitions) = (reader.db, 0, 0);
    for table in &survey.tables {
        let (id, mut script) = (table_number(&table.state.id)?, Script::default());
        let mut count = |name| script.add(format!("SELECT COUNT(*) FROM {}", without_file(db, name, id)));
        let (of_files, values) = (FILE_STATISTICS.map(&mut count), count(PARTITION_VALUES));
        let bounds = script.add(format!("SELECT min_value, max_value FROM {}", unbacked(db, id)));
        let results = reader.run(script).await?;
        let counted = |slot: Slot| results[slot].first().map_or(Ok(0), |row| row.count(0));
        statistics += counted(of_files[0])? + counted(of_files[1])?;
        partitions += counted(values)?;
        // An inlined row widens the bounds too, and has no statistics of its own to show for it.
        let is_secret = |text: &str| secrets.occur_in(text);
        let suspects = results[bounds]
            .iter()
            .filter(|row| table.inlined.is_empty() || (0..2).any(|column| row.text(column).is_ok_and(is_secret)));
        statistics += suspects.count() as u64;
    }
    Ok(vec![
        Remnant::new(Place::Statistics, statistics, "the catalog keeps bounds that no data file has; erase again"),
        Remnant::new(
            Place::Partition,
            partitions,
            "the catalog keeps partition values of files that have gone; erase again",
        ),
    ])
}

/// A table and a condition, for its rows about data files that the catalog no longer has.
fn without_file(db: &Db, name: &str, table: i64) -> String {
    let (rows, files) = (db.table(name), db.table("data_file"));
    format!(
        "{rows} WHERE table_id = {table} AND NOT EXISTS \
         (SELECT 1 FROM {files} f WHERE f.data_file_id = ducklake_{name}.data_file_id)"
    )
}

/// A table and a condition, for the rows of a table's statistics with a bound that none of its files has.
fn unbacked(db: &Db, table: i64) -> String {
    let files = db.table("file_column_stats");
    let is_unbacked = |bound: &str| {
        // MySQL's collations take different letter cases and accents for equal.
        let exact = if db.dialect == Dialect::MySql { format!("MD5({bound})") } else { bound.to_owned() };
        let own = exact.replace(bound, &format!("ducklake_table_column_stats.{bound}"));
        format!(
            "({bound} IS NOT NULL AND NOT EXISTS (SELECT 1 FROM {files} f WHERE f.table_id = {table} \
             AND f.column_id = ducklake_table_column_stats.column_id AND {} = {own}))",
            exact.replace(bound, &format!("f.{bound}"))
        )
    };
    let (min, max) = (is_unbacked("min_value"), is_unbacked("max_value"));
    format!("{} WHERE table_id = {table} AND ({min} OR {max})", db.table("table_column_stats"))
}
