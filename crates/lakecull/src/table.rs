use lakecull_core::predicate::Predicate;
use lakecull_core::{Result, SnapshotId, TableName};
use lakecull_exec::ops::{Engine, Finding, Replace};
use lakecull_input::Input;

use crate::{Change, Commit, IntoPredicate, Keys, Scan};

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

    /// Deletes the rows for which the predicate is TRUE. A row for which it is NULL stays.
    ///
    /// With the `sql` feature, text that holds functions or subqueries is evaluated by DataFusion.
    ///
    /// Earlier snapshots still hold the rows: this hides them, and does not erase their bytes.
    pub fn delete(&self, predicate: impl IntoPredicate) -> Change {
        let (table, text, predicate) = (self.clone(), predicate.sql().map(str::to_owned), predicate.to_predicate());
        Change::new(move |options| crate::delete::delete(table, predicate, text, options))
    }

    /// Deletes every row.
    pub fn delete_all(&self) -> Change {
        self.delete(Predicate::always())
    }

    /// Deletes the rows whose key is in a list.
    pub fn delete_keys(&self, keys: Keys) -> Change {
        let Self { engine, name } = self.clone();
        Change::new(move |options| async move { engine.delete_keys(&name, keys.into_list()?, options).await })
    }

    /// Adds rows. They are matched to the table's columns by name, and a conversion that would lose anything is refused.
    pub fn append(&self, rows: Input) -> Change {
        let Self { engine, name } = self.clone();
        Change::new(move |options| async move { engine.append(&name, Box::new(rows), options).await })
    }

    /// Deletes rows and adds their replacements in one snapshot, so that no reader sees the gap.
    ///
    /// It is always [`Serializable`](crate::Isolation::Serializable): runs that overlap cannot both add their rows.
    pub fn overwrite(&self, rows: Input, replace: Replace) -> Change {
        let Self { engine, name } = self.clone();
        Change::new(move |options| async move { engine.overwrite(&name, Box::new(rows), replace, options).await })
    }

    /// Takes back one of lakecull's deletes or overwrites, as a new snapshot. Later changes stay.
    ///
    /// Undoing a snapshot again commits nothing and reports the first undo.
    pub fn undo(&self, snapshot: SnapshotId) -> Change {
        let Self { engine, name } = self.clone();
        Change::new(move |options| async move { engine.undo(&name, snapshot, options).await })
    }

    /// Reads or counts rows.
    pub fn scan(&self) -> Scan {
        Scan::new(self.clone())
    }

    /// The snapshots that changed the table and have not expired, oldest first.
    pub async fn history(&self) -> Result<Vec<Commit>> {
        Ok(self.engine.catalog().history(&self.name).await?.into_iter().map(Commit).collect())
    }

    /// Looks for damage and for unreferenced files, and changes nothing.
    pub async fn check(&self) -> Result<Vec<Finding>> {
        self.engine.check(&self.name).await
    }
}
