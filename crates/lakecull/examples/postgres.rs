//! Deletes rows from a DuckLake whose catalog is in PostgreSQL.
//!
//! It makes the lake in a new schema of the database that `LAKECULL_POSTGRES_URL` names, and leaves it there.

use std::sync::Arc;

use lakecull::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use lakecull::chrono::Utc;
use lakecull::{Input, Lake, TableDefinition};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let url = std::env::var("LAKECULL_POSTGRES_URL").map_err(|_| "set LAKECULL_POSTGRES_URL to a database's URL")?;
    let name = format!("lakecull_example_{}", Utc::now().timestamp_micros());
    let files = std::env::temp_dir().join(&name);
    let lake = Lake::builder(url).metadata_schema(&name).data_path(files.to_string_lossy()).create(true).open().await?;

    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..1000));
    let rows = RecordBatch::try_from_iter([("id", ids)])?;
    let events = lake.create_table("events", TableDefinition::new(&rows.schema())?).await?;
    events.append(Input::batches([rows])).await?;

    let report = events.delete("id BETWEEN 100 AND 199").max_rows(500).retries(3).await?;
    let left = events.scan().count().await?;
    assert_eq!((report.rows_deleted, left), (100, 900));
    println!("deleted {} rows, which leaves {left}; the catalog is in the schema {name}", report.rows_deleted);
    Ok(())
}
