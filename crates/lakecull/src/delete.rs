use lakecull_core::predicate::Predicate;

use crate::{Change, IntoPredicate, Keys, Table};

impl Table {
    /// Deletes the rows for which the predicate is TRUE. A row for which it is NULL stays.
    ///
    /// Afterwards the newest snapshot lacks those rows, and earlier snapshots still hold them: their bytes are not erased. If no
    /// row matches, nothing is committed. A predicate that does not parse, or does not fit the columns, is
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput). So is a cast or a sum that fails in a live row.
    ///
    /// ```
    /// # async fn example(events: lakecull::Table) -> lakecull::Result<()> {
    /// let report = events.delete("ts < now() - INTERVAL 90 DAY").max_rows(1_000_000).retries(3).await?;
    /// println!("{} rows went, and {} files with them", report.rows_deleted, report.files_dropped);
    /// # Ok(()) }
    /// ```
    pub fn delete(&self, predicate: impl IntoPredicate) -> Change {
        let (Self { engine, name, .. }, predicate) = (self.clone(), predicate.to_predicate());
        Change::new(move |options| async move { engine.delete(&name, predicate?, options).await })
    }

    /// Deletes every row, without reading any data file. The table, its columns and its history stay.
    ///
    /// ```
    /// # async fn example(events: lakecull::Table) -> lakecull::Result<()> {
    /// let report = events.delete_all().message("reload").await?;
    /// assert_eq!(events.scan().count().await?, 0);
    /// # Ok(()) }
    /// ```
    pub fn delete_all(&self) -> Change {
        self.delete(Predicate::always())
    }

    /// Deletes the rows whose key is in a list. [`Report::keys`](crate::Report::keys) says how many keys matched nothing.
    ///
    /// The history records how many keys there were, and none of them. A list that could be read in two ways is
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput), and the message names the [option](crate::ReadOptions) that settles it.
    ///
    /// ```
    /// # async fn example(events: lakecull::Table) -> lakecull::Result<()> {
    /// use lakecull::{Input, Keys, ReadOptions};
    ///
    /// let users = Input::files(["closed_accounts.csv"], ReadOptions::default());
    /// let report = events.delete_keys(Keys::new(users, ["user_id"])).await?;
    /// # Ok(()) }
    /// ```
    pub fn delete_keys(&self, keys: Keys) -> Change {
        let Self { engine, name } = self.clone();
        Change::new(move |options| async move {
            engine.delete_keys(&name, keys.into_list(engine.storage())?, options).await
        })
    }
}
