//! Embeds lakecull in a DataFusion application: a DELETE on a lake table, driven by a table that only DataFusion knows.

use std::error::Error;
use std::sync::Arc;

use lakecull::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use lakecull::datafusion::prelude::SessionContext;
use lakecull::{Input, Lake, TableDefinition};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let address = format!("ducklake:sqlite:{}", folder.path().join("lake.sqlite").display());
    let lake = Lake::builder(address).create(true).open().await?;
    let events = user_ids((0..1000).map(|event| event % 100))?;
    let table = lake.create_table("events", TableDefinition::new(&events.schema())?).await?;
    table.append(Input::batches([events])).await?;

    let context = SessionContext::new();
    context.register_batch("closed_accounts", user_ids([3, 14, 15])?)?;
    lake.register(&context, "lake").max_rows(100).retries(3).await?;

    for statement in [
        "EXPLAIN DELETE FROM lake.main.events WHERE user_id > 95",
        "DELETE FROM lake.main.events WHERE user_id IN (SELECT user_id FROM closed_accounts)",
        "SELECT count(*) AS rows_left FROM lake.main.events",
    ] {
        println!("{statement}");
        context.sql(statement).await?.show().await?;
    }
    Ok(())
}

fn user_ids(ids: impl IntoIterator<Item = i64>) -> Result<RecordBatch, Box<dyn Error>> {
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(ids));
    Ok(RecordBatch::try_from_iter([("user_id", ids)])?)
}
