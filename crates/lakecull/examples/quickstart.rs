//! Builds a small SQLite DuckLake, deletes from it, and shows which files were dropped, masked and skipped.

use std::error::Error;
use std::sync::Arc;

use lakecull::arrow::array::{ArrayRef, Date32Array, Int32Array, RecordBatch, StringArray};
use lakecull::{Input, Lake, Report, TableDefinition, col};

const FIRST_OF_JANUARY_2026: i32 = 20_454;
const EVENTS_PER_DAY: i32 = 100;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let address = format!("ducklake:sqlite:{}", folder.path().join("lake.sqlite").display());
    let lake = Lake::builder(address).create(true).open().await?;

    let rows = a_year_of_events()?;
    let definition = TableDefinition::new(&rows.schema())?.partition_by("year(day), month(day)")?;
    let events = lake.create_table("events", definition).await?;
    let loaded = events.append(Input::batches([rows])).await?;
    println!("appended {} rows, in {} files of one month each", loaded.rows_inserted, loaded.data_files_written);

    let retention = "day < DATE '2026-04-16'";
    show(retention, &events.delete(retention).await?);

    let one_user = col("user").eq("user-7").and(col("id").gt(33_000));
    show(&one_user.to_string(), &events.delete(one_user).await?);

    println!("\n{} rows are left", events.scan().count().await?);
    if let Some(snapshot) = loaded.snapshot {
        println!("snapshot {snapshot} still reads {} rows", events.scan().snapshot(snapshot).count().await?);
    }
    Ok(())
}

fn show(predicate: &str, report: &Report) {
    println!("\nDELETE WHERE {predicate}");
    println!("  {} rows deleted, {} bytes read", report.rows_deleted, report.bytes_read);
    println!("  {} files dropped, {} of them unread", report.files_dropped, report.files_dropped_unread);
    println!("  {} masked by a delete file", report.files_masked);
    println!("  {} skipped by their statistics", report.files_skipped);
}

fn a_year_of_events() -> Result<RecordBatch, Box<dyn Error>> {
    let ids = 0..365 * EVENTS_PER_DAY;
    let days = ids.clone().map(|id| FIRST_OF_JANUARY_2026 + id / EVENTS_PER_DAY);
    let users = ids.clone().map(|id| format!("user-{}", id % 50));
    let columns: [(&str, ArrayRef); 3] = [
        ("id", Arc::new(Int32Array::from_iter_values(ids))),
        ("day", Arc::new(Date32Array::from_iter_values(days))),
        ("user", Arc::new(StringArray::from_iter_values(users))),
    ];
    Ok(RecordBatch::try_from_iter(columns)?)
}
