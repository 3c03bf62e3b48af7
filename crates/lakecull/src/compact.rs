//! Maintenance that changes a table's files and none of its rows.

use lakecull_exec::ops::{Compaction, Repair};

use crate::{Change, IntoPredicate, Table};

impl Table {
    /// Takes deleted rows out of the live files, and merges small files of one partition up to the table's target size.
    ///
    /// Afterwards every snapshot, row id and change feed reads as before, a sorted table is still sorted, and a second run
    /// finds nothing to do. No space is freed until the old files are [cleaned up](crate::Lake::cleanup).
    ///
    /// Unlike other changes, a large compaction makes several snapshots, one for each group of files. After an error or a
    /// [cancellation](Change::cancel_with), the groups that were committed stay. With some [retries](Change::retries), rows
    /// that others delete meanwhile are deleted from the new files too, so that no work is lost. It takes no idempotency key.
    ///
    /// ```
    /// # async fn example(events: lakecull::Table) -> lakecull::Result<()> {
    /// let report = events.compact().retries(10).await?;
    /// println!("{} files became {}", report.files_rewritten, report.data_files_written);
    /// # Ok(()) }
    /// ```
    pub fn compact(&self) -> Change<Compaction> {
        let Self { engine, name } = self.clone();
        Change::new(move |options| async move { engine.compact(&name, None, options).await })
    }

    /// Like [`compact`](Self::compact), for the files whose statistics and partition allow a row that matches.
    ///
    /// ```
    /// # async fn example(events: lakecull::Table) -> lakecull::Result<()> {
    /// let report = events.compact_where("ts >= DATE '2026-03-01'").retries(10).await?;
    /// # Ok(()) }
    /// ```
    pub fn compact_where(&self, predicate: impl IntoPredicate) -> Change<Compaction> {
        let (Self { engine, name }, predicate) = (self.clone(), predicate.to_predicate());
        Change::new(move |options| async move { engine.compact(&name, Some(predicate?), options).await })
    }

    /// Mends the [findings](crate::FindingKind::is_repairable) that racing DuckDB deletes leave in a DuckLake.
    ///
    /// Afterwards each such data file has one delete file, in every snapshot, and a row is gone from the first snapshot that
    /// deleted it. If nothing needs mending, nothing is committed. A missing or corrupt file cannot be mended.
    ///
    /// ```
    /// # async fn example(events: lakecull::Table) -> lakecull::Result<()> {
    /// if events.check().await?.iter().any(|finding| finding.kind.is_repairable()) {
    ///     events.repair().retries(3).await?;
    /// }
    /// # Ok(()) }
    /// ```
    pub fn repair(&self) -> Change<Repair> {
        let Self { engine, name } = self.clone();
        Change::new(move |options| async move { engine.repair(&name, options).await })
    }
}
