//! Erases, deletes, updates and merges rows in DuckLake and Apache Iceberg tables, beside the engines that use them.
//!
//! A row goes only if the predicate is TRUE for it, a change is one snapshot or none, and no concurrent delete is
//! lost. A file whose statistics answer the predicate is skipped or dropped without being opened.
//!
//! ```
//! use std::sync::Arc;
//!
//! use lakecull::arrow::array::{ArrayRef, Int64Array, RecordBatch};
//! use lakecull::{Input, Lake, TableDefinition, col};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let address = format!("ducklake:sqlite:{}", folder.path().join("lake.sqlite").display());
//! let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..1000));
//! let rows = RecordBatch::try_from_iter([("id", ids)])?;
//!
//! let lake = Lake::builder(address).create(true).open().await?;
//! let events = lake.create_table("events", TableDefinition::new(&rows.schema())?).await?;
//! events.append(Input::batches([rows])).await?;
//!
//! let report = events.delete("id >= 900").max_rows(500).retries(3).await?;
//! assert_eq!(report.rows_deleted, 100);
//!
//! let preview = events.delete(col("id").lt(10)).dry_run(true).await?;
//! assert_eq!((preview.rows_deleted, preview.snapshot), (10, None));
//! assert_eq!(events.scan().count().await?, 900);
//! # Ok(())
//! # }
//! ```
//!
//! A list of keys goes in one snapshot, and so does the replacement of a partition. Either can be undone:
//!
//! ```
//! # use std::sync::Arc;
//! # use lakecull::arrow::array::{ArrayRef, Int64Array, RecordBatch};
//! use lakecull::{Input, Keys, Replace};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let address = format!("ducklake:sqlite:{}", folder.path().join("lake.sqlite").display());
//! # let longs = |values: &[i64]| Arc::new(Int64Array::from(values.to_vec())) as ArrayRef;
//! # let rows = RecordBatch::try_from_iter([("day", longs(&[1, 1, 2])), ("user_id", longs(&[7, 8, 7]))])?;
//! # let lake = lakecull::Lake::builder(address).create(true).open().await?;
//! # let definition = lakecull::TableDefinition::new(&rows.schema())?.partition_by("day")?;
//! # let visits = lake.create_table("visits", definition).await?;
//! # visits.append(Input::batches([rows])).await?;
//! let users = RecordBatch::try_from_iter([("user_id", longs(&[7, 99]))])?;
//! let erased = visits.delete_keys(Keys::new(Input::batches([users]), ["user_id"])).await?;
//! assert_eq!((erased.rows_deleted, erased.keys.map(|keys| keys.unmatched)), (2, Some(1)));
//!
//! visits.undo(erased.snapshot.ok_or("nothing matched")?).await?;
//!
//! let first_day = RecordBatch::try_from_iter([("day", longs(&[1])), ("user_id", longs(&[9]))])?;
//! let replaced = visits.overwrite(Input::batches([first_day]), Replace::Partitions).await?;
//! assert_eq!((replaced.rows_deleted, replaced.rows_inserted), (2, 1));
//! # Ok(())
//! # }
//! ```
//!
//! Everything runs on a Tokio runtime with I/O and time enabled, of either flavour. Each stage of a change has a
//! [`tracing`](https://docs.rs/tracing) span.
//!
//! # Compatibility
//!
//! What these pages show keeps working in later releases. The `lakecull-*` crates beneath it make no such promise. Build
//! values with the re-exported [`arrow`], [`chrono`], [`object_store`] and `datafusion`, so that their versions match.
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `sqlite` (default), `duckdb`, `postgres`, `mysql` | A database for the catalog |
//! | `iceberg` | Iceberg tables, in a REST catalog or a SQL catalog on one of the first two databases |
//! | `s3`, `gcs`, `azure` | An object store |
//! | `sql` | SQL statements through DataFusion. It triples the build |
//! | `cluster` | [Scans and rewrites on a Ballista cluster](Change::cluster) |

#[doc(hidden)]
pub mod age;
mod change;
mod compact;
mod convert;
mod create;
mod delete;
mod describe;
mod erase;
mod export;
mod history;
mod job;
mod keys;
mod lake;
mod limit;
mod merge;
mod open;
mod reclaim;
mod scan;
#[cfg(feature = "sql")]
mod sql;
mod table;
#[cfg(all(test, feature = "sqlite"))]
mod tests;
mod update;

pub use arrow;
pub use change::Change;
pub use chrono;
pub use convert::{IntoPredicate, IntoTableName};
pub use create::TableDefinition;
pub use describe::{ColumnDescription, Description};
pub use export::OutputFormat;
pub use history::Commit;
pub use job::{Job, JobReport, StepOutcome, StepResult};
pub use keys::Keys;
pub use lake::Lake;
pub use lakecull_core::erasure::{HistoryChoice, Place, Remnant};
pub use lakecull_core::predicate::{Assignment, Column, Expression, Literal, Operand, Predicate, col};
pub use lakecull_core::{
    Conflict, ConflictReason, Error, ErrorKind, Isolation, Operation, Result, SnapshotId, TableName, WriteMode, Zone,
};
#[cfg(feature = "sql")]
pub use lakecull_datafusion::datafusion;
pub use lakecull_exec::ops::{
    Cancel, CleanupReport, Compaction, ExpireReport, Finding, FindingKind, Imported, KeyCounts, MergeCounts, Progress,
    Receipt, RemovedFile, Repair, Replace, Report, Sample, Stage, TableSize,
};
pub use lakecull_input::{EpochUnit, Input, InputFormat, KeyName, ReadOptions};
pub use limit::RowLimit;
pub use merge::{Dedupe, Merge};
pub use object_store;
pub use open::LakeBuilder;
pub use reclaim::{Cleanup, Expire};
pub use scan::{Rows, Scan};
#[cfg(feature = "sql")]
pub use sql::SqlOutcome;
pub use table::Table;
pub use update::IntoAssignment;

/// Wraps the process's panic hook so that it prints nothing for a panic that lakecull reports as an error.
///
/// The Parquet decoder panics on some damaged pages. lakecull returns a [`Corrupt`](ErrorKind::Corrupt) error that names
/// the file either way; without this call, the panic's own message is printed first.
pub fn silence_decoder_panics() {
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !lakecull_exec::panic_becomes_error() {
            print(panic);
        }
    }));
}
