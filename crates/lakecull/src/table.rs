use lakecull_core::{Result, SnapshotId, TableName};
use lakecull_exec::ops::{Engine, Finding, Replace};
use lakecull_input::Input;

use crate::{Change, Commit, Scan};

/// A table of a [`Lake`](crate::Lake), by name. Cloning is cheap.
///
/// The methods that change it return a [`Change`], which takes options and does nothing until it is awaited.
#[derive(Clone, Debug)]
pub struct Table {
    pub(crate) engine: Engine,
    pub(crate) name: TableName,
}

impl Table {
    /// The name, as it was given.
    pub fn name(&self) -> &TableName {
        &self.name
    }

    /// Adds all of the rows, or none.
    ///
    /// Columns are matched by name, and one that the input lacks takes its default. A column that the table lacks, or a value
    /// that its column cannot hold exactly, is [`InvalidInput`](crate::ErrorKind::InvalidInput). Only a change of the table's
    /// columns or partitioning conflicts with an append.
    ///
    /// ```
    /// # async fn example(events: lakecull::Table) -> lakecull::Result<()> {
    /// use lakecull::{Input, ReadOptions};
    ///
    /// let rows = Input::files(["monday.parquet"], ReadOptions::default());
    /// let report = events.append(rows).idempotency_key("load-monday").await?;
    /// # Ok(()) }
    /// ```
    pub fn append(&self, rows: Input) -> Change {
        let Self { engine, name } = self.clone();
        Change::new(move |options| async move {
            engine.append(&name, Box::new(rows.or_storage(engine.storage())), options).await
        })
    }

    /// Deletes rows and adds their replacements in one snapshot, so that no reader sees the gap.
    ///
    /// It is always [`Serializable`](crate::Isolation::Serializable): runs that overlap cannot both add their rows. Input
    /// without rows is a [`Guard`](crate::ErrorKind::Guard) error. Input that lacks a column, or breaks the rule of its
    /// [`Replace`], is [`InvalidInput`](crate::ErrorKind::InvalidInput).
    ///
    /// ```
    /// # async fn example(events: lakecull::Table) -> lakecull::Result<()> {
    /// use lakecull::{Input, Predicate, ReadOptions, Replace};
    ///
    /// let rows = Input::files(["day.csv"], ReadOptions::default());
    /// let day = Predicate::parse("day = DATE '2026-03-01'")?;
    /// let report = events.overwrite(rows, Replace::Where(day)).retries(3).await?;
    /// # Ok(()) }
    /// ```
    pub fn overwrite(&self, rows: Input, replace: Replace) -> Change {
        let Self { engine, name } = self.clone();
        Change::new(move |options| async move {
            engine.overwrite(&name, Box::new(rows.or_storage(engine.storage())), replace, options).await
        })
    }

    /// Takes back one of lakecull's deletes, overwrites or appends, as a new snapshot. Later changes stay.
    ///
    /// If a later change may have replaced the same rows, or would have deleted them, it fails with
    /// [`Guard`](crate::ErrorKind::Guard) and names that snapshot; see [`Change::force`]. Once the history that it needs has
    /// expired or been compacted, it is [`Unsupported`](crate::ErrorKind::Unsupported). Undoing a snapshot again commits
    /// nothing and reports the first undo.
    ///
    /// ```
    /// # async fn example(events: lakecull::Table) -> lakecull::Result<()> {
    /// let deleted = events.delete("user_id = 42").await?;
    /// if let Some(snapshot) = deleted.snapshot {
    ///     assert_eq!(events.undo(snapshot).await?.rows_inserted, deleted.rows_deleted);
    /// }
    /// # Ok(()) }
    /// ```
    pub fn undo(&self, snapshot: SnapshotId) -> Change {
        let Self { engine, name } = self.clone();
        Change::new(move |options| async move { engine.undo(&name, snapshot, options).await })
    }

    /// Reads or counts the rows of one snapshot, whatever is committed meanwhile.
    ///
    /// ```
    /// # async fn example(events: lakecull::Table) -> lakecull::Result<()> {
    /// let purchases = events.scan().filter("kind = 'buy'").count().await?;
    /// # Ok(()) }
    /// ```
    pub fn scan(&self) -> Scan {
        Scan::new(self.clone())
    }

    /// The snapshots that changed the table and have not expired, oldest first, whoever made them.
    ///
    /// ```
    /// # async fn example(events: lakecull::Table) -> lakecull::Result<()> {
    /// for commit in events.history().await? {
    ///     println!("{}: {}", commit.snapshot(), commit.summary());
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn history(&self) -> Result<Vec<Commit>> {
        self.engine.catalog().confirm_branch(&self.name).await?;
        Ok(self.engine.catalog().history(&self.name).await?.into_iter().map(Commit).collect())
    }

    /// Looks for damage and for unreferenced files, and changes nothing.
    ///
    /// Damage is a [`Finding`], not an error. An error means that the catalog or the storage could not be read.
    ///
    /// ```
    /// # async fn example(events: lakecull::Table) -> lakecull::Result<()> {
    /// let findings = events.check().await?;
    /// assert!(findings.iter().all(|finding| !finding.kind.is_damage()));
    /// # Ok(()) }
    /// ```
    pub async fn check(&self) -> Result<Vec<Finding>> {
        self.engine.catalog().confirm_branch(&self.name).await?;
        self.engine.check(&self.name).await
    }
}
