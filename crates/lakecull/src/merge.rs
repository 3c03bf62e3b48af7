//! Merges and dedupes: changes that bring rows with equal keys together.

use lakecull_core::Result;
use lakecull_core::predicate::Predicate;
use lakecull_exec::ops::Duplicates;
use lakecull_exec::source::MergeRules;
use lakecull_input::Input;

use crate::convert::narrowed;
use crate::{Change, IntoPredicate, Table};

/// How [`Table::merge`] matches an input's rows to stored ones, and what they do there.
#[derive(Debug)]
#[must_use]
pub struct Merge {
    on: Vec<String>,
    delete_when: Option<Result<Predicate>>,
    order_by: Option<String>,
}

impl Merge {
    /// Matches rows that are equal in these columns.
    pub fn on(columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { on: columns.into_iter().map(Into::into).collect(), delete_when: None, order_by: None }
    }

    /// An input row for which this is TRUE deletes the rows with its key. It may read columns that the table lacks.
    pub fn delete_when(self, condition: impl IntoPredicate) -> Self {
        Self { delete_when: Some(narrowed(self.delete_when, condition)), ..self }
    }

    /// Of the input's rows with one key, the one with the greatest value here wins; among equals, the later one.
    ///
    /// If the table has this column too, an input row with a smaller value than the stored row's is ignored.
    pub fn order_by(self, column: impl Into<String>) -> Self {
        Self { order_by: Some(column.into()), ..self }
    }
}

/// Which rows [`Table::dedupe`] takes for duplicates, and which of them it keeps.
#[derive(Debug)]
#[must_use]
pub struct Dedupe {
    on: Vec<String>,
    order_by: Option<String>,
    filter: Option<Result<Predicate>>,
}

impl Dedupe {
    /// Rows that are equal in these columns are duplicates.
    pub fn on(columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { on: columns.into_iter().map(Into::into).collect(), order_by: None, filter: None }
    }

    /// Keeps the row with the greatest value here; among equals, the newest. NULL is less than any value.
    pub fn order_by(self, column: impl Into<String>) -> Self {
        Self { order_by: Some(column.into()), ..self }
    }

    /// Compares only the rows for which this is TRUE. The others stay, and make no row a duplicate.
    pub fn filter(self, predicate: impl IntoPredicate) -> Self {
        Self { filter: Some(narrowed(self.filter, predicate)), ..self }
    }
}

impl Table {
    /// Applies an input by key, in one snapshot: each of its rows updates or deletes the stored rows with its key, or is
    /// inserted if there are none.
    ///
    /// A column that the input lacks keeps its stored value, and in a new row takes its default. A row that would not change
    /// is left alone, so running a merge again commits nothing. Merges that overlap cannot both insert one key.
    ///
    /// A key that the input has twice is [`InvalidInput`](crate::ErrorKind::InvalidInput) without [`Merge::order_by`], and so
    /// is a NULL in a key without [`Change::match_nulls`]. An input that does not fit in memory waits in temporary files.
    ///
    /// ```
    /// # async fn example(orders: lakecull::Table) -> lakecull::Result<()> {
    /// use lakecull::{Input, Merge, ReadOptions};
    ///
    /// let feed = Input::files(["changes.jsonl"], ReadOptions::default());
    /// let rules = Merge::on(["id"]).delete_when("op = 'D'").order_by("lsn");
    /// let report = orders.merge(feed, rules).retries(3).await?;
    /// println!("{} updated, {} inserted, {} deleted", report.rows_updated, report.rows_inserted, report.rows_deleted);
    /// # Ok(()) }
    /// ```
    pub fn merge(&self, rows: Input, merge: Merge) -> Change {
        let (Self { engine, name }, Merge { on, delete_when, order_by }) = (self.clone(), merge);
        Change::new(move |options| async move {
            let rules = MergeRules { on, delete_when: delete_when.transpose()?, order_by };
            engine.merge(&name, Box::new(rows.or_storage(engine.storage())), rules, options).await
        })
    }

    /// Deletes all but one row of each key. The newest stays, unless [`Dedupe::order_by`] says otherwise.
    ///
    /// It conflicts with a change that removes a row that it keeps, so no key loses all of its rows. Duplicates whose key has
    /// a NULL are [`InvalidInput`](crate::ErrorKind::InvalidInput) without [`Change::match_nulls`].
    ///
    /// ```
    /// # async fn example(orders: lakecull::Table) -> lakecull::Result<()> {
    /// use lakecull::Dedupe;
    ///
    /// let report = orders.dedupe(Dedupe::on(["id"]).order_by("updated_at")).await?;
    /// # Ok(()) }
    /// ```
    pub fn dedupe(&self, dedupe: Dedupe) -> Change {
        let (Self { engine, name }, Dedupe { on, order_by, filter }) = (self.clone(), dedupe);
        Change::new(move |options| async move {
            engine.dedupe(&name, Duplicates { on, order_by, filter: filter.transpose()? }, options).await
        })
    }
}
