//! Erasure, and the options that only it has.

use std::sync::Arc;

use lakecull_core::erasure::HistoryChoice;
use lakecull_exec::ops::{Confirmation, Imported, Receipt};

use crate::{Change, IntoPredicate, Keys, Table};

impl Table {
    /// Erases the rows for which the predicate is TRUE, and their earlier versions, from every snapshot and every
    /// stored byte. **This cannot be undone.**
    ///
    /// Afterwards each snapshot, tag, row id and change feed reads as before, less those rows. The [`Receipt`] comes from
    /// a second search of the history, the table's folders and the catalog. `Ok` does not mean that nothing remains:
    /// see [`Receipt::is_complete`]. Running it again finishes whatever was left, also after a crash.
    ///
    /// After an error the history is unchanged, except for [`CommitUnknown`](crate::ErrorKind::CommitUnknown).
    /// [`Change::max_rows`] counts every stored copy. Rows in an imported file are
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) without [`Change::imported`].
    ///
    /// ```
    /// # async fn example(users: lakecull::Table) -> lakecull::Result<()> {
    /// let receipt = users.erase("email = 'ada@example.org'").max_rows(100).retries(3).message("request 2291").await?;
    /// for remnant in &receipt.remaining {
    ///     eprintln!("still in {}: {}", remnant.place, remnant.reason);
    /// }
    /// # Ok(()) }
    /// ```
    pub fn erase(&self, predicate: impl IntoPredicate) -> Change<Receipt> {
        let (Self { engine, name }, predicate) = (self.clone(), predicate.to_predicate());
        Change::new(move |options| async move { engine.erase(&name, predicate?, options).await })
    }

    /// Like [`erase`](Self::erase), for the rows whose key is in a list.
    ///
    /// ```
    /// # async fn example(users: lakecull::Table) -> lakecull::Result<()> {
    /// use lakecull::{Input, Keys, ReadOptions};
    ///
    /// let requests = Input::files(["requests.csv"], ReadOptions::default());
    /// let receipt = users.erase_keys(Keys::new(requests, ["email"])).await?;
    /// assert!(receipt.is_complete());
    /// # Ok(()) }
    /// ```
    pub fn erase_keys(&self, keys: Keys) -> Change<Receipt> {
        let Self { engine, name } = self.clone();
        Change::new(
            move |options| async move { engine.erase_keys(&name, keys.into_list(engine.storage())?, options).await },
        )
    }
}

impl Change<Receipt> {
    /// What becomes of the original of an imported file that holds the rows. The table gets a copy either way.
    pub fn imported(mut self, imported: Imported) -> Self {
        self.options.erase.imported = Some(imported);
        self
    }

    /// Leaves the replaced files in storage, so that running queries can finish. The receipt reports them, and the next
    /// erasure or cleanup removes them.
    pub fn grace(mut self, grace: bool) -> Self {
        self.options.erase.grace = grace;
        self
    }

    /// Whether the catalog's database is made to give up its deleted records, which briefly blocks its readers. The
    /// default is `true`; otherwise the receipt reports them.
    pub fn vacuum(mut self, vacuum: bool) -> Self {
        self.options.erase.skip_vacuum = !vacuum;
        self
    }

    /// In a bucket with versioning, removes for good every old version of an object in the table's folder. Otherwise
    /// only those of the files that the erasure removes go, and the receipt reports the others.
    pub fn remove_old_versions(mut self, remove: bool) -> Self {
        self.options.erase.removes_old_versions = remove;
        self
    }

    /// How to treat history that an Iceberg REST catalog owns. Such a catalog is refused without it.
    pub fn history(mut self, history: HistoryChoice) -> Self {
        self.options.erase.history = Some(history);
        self
    }

    /// Shows the counts to this function before anything is written, if any row matches, and again if a retry finds
    /// more. If it answers `false`, the erasure fails with [`Guard`](crate::ErrorKind::Guard).
    pub fn confirm_with<F>(mut self, ask: impl Fn(Receipt) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = bool> + Send + 'static,
    {
        self.options.erase.confirmation = Some(Confirmation(Arc::new(move |counts| Box::pin(ask(counts)))));
        self
    }
}
