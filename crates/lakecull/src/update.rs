//! Updates.

use lakecull_core::Result;
use lakecull_core::predicate::Assignment;

use crate::{Change, IntoPredicate, Keys, Table};

/// An [`Assignment`], or its SQL text, such as `qty = qty + 1`.
pub trait IntoAssignment: sealed::ToAssignment {}

impl<T: sealed::ToAssignment> IntoAssignment for T {}

mod sealed {
    use super::{Assignment, Result};

    pub trait ToAssignment {
        fn to_assignment(&self) -> Result<Assignment>;
    }

    impl ToAssignment for Assignment {
        fn to_assignment(&self) -> Result<Assignment> {
            Ok(self.clone())
        }
    }

    impl ToAssignment for str {
        fn to_assignment(&self) -> Result<Assignment> {
            Assignment::parse(self)
        }
    }

    impl ToAssignment for String {
        fn to_assignment(&self) -> Result<Assignment> {
            Assignment::parse(self)
        }
    }

    impl<T: ToAssignment + ?Sized> ToAssignment for &T {
        fn to_assignment(&self) -> Result<Assignment> {
            T::to_assignment(self)
        }
    }
}

impl Table {
    /// Gives new values to the rows for which the predicate is TRUE, in one snapshot.
    ///
    /// Every assignment reads the old row, so two can swap columns. The rows keep their ids, so a change feed shows them as
    /// updated, and move to the partition of their new values. An overflow, a failed cast or a NULL in a NOT NULL column is
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput). A retry works the values out again if the rows have changed.
    ///
    /// ```
    /// # async fn example(stock: lakecull::Table) -> lakecull::Result<()> {
    /// let report = stock.update(["qty = qty - 1", "sold_at = now()"], "sku = 'A7'").retries(3).await?;
    /// println!("{} rows changed", report.rows_updated);
    /// # Ok(()) }
    /// ```
    pub fn update(&self, set: impl IntoIterator<Item = impl IntoAssignment>, predicate: impl IntoPredicate) -> Change {
        let (Self { engine, name }, set, predicate) = (self.clone(), assignments(set), predicate.to_predicate());
        Change::new(move |options| async move { engine.update(&name, set?, predicate?, options).await })
    }

    /// As [`update`](Self::update), for the rows whose key is in a list.
    ///
    /// ```
    /// # async fn example(users: lakecull::Table) -> lakecull::Result<()> {
    /// use lakecull::{Input, Keys, ReadOptions};
    ///
    /// let leavers = Keys::new(Input::files(["leavers.csv"], ReadOptions::default()), ["user_id"]);
    /// let report = users.update_keys(["email = NULL"], leavers).await?;
    /// # Ok(()) }
    /// ```
    pub fn update_keys(&self, set: impl IntoIterator<Item = impl IntoAssignment>, keys: Keys) -> Change {
        let (Self { engine, name }, set) = (self.clone(), assignments(set));
        Change::new(move |options| async move {
            engine.update_keys(&name, set?, keys.into_list(engine.storage())?, options).await
        })
    }
}

fn assignments(set: impl IntoIterator<Item = impl IntoAssignment>) -> Result<Vec<Assignment>> {
    set.into_iter().map(|assignment| assignment.to_assignment()).collect()
}
