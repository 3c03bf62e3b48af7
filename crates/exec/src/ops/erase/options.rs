use std::fmt;
use std::sync::Arc;

use futures::future::BoxFuture;
use lakecull_core::erasure::HistoryChoice;

use super::Receipt;

/// The options that only an erasure has.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct EraseOptions {
    /// What becomes of imported files that hold the rows. Without a choice, such a file stops the erasure.
    pub imported: Option<Imported>,
    /// Leave the replaced files to a later run or cleanup, for the sake of running queries.
    pub grace: bool,
    /// Leave the catalog's database as it is after the commit.
    pub skip_vacuum: bool,
    /// Remove every old version of an object in the table's folders, and not only those of the replaced files.
    pub removes_old_versions: bool,
    /// What to do where a server owns the history.
    pub history: Option<HistoryChoice>,
    /// Asked once the rows are counted, before anything is written.
    pub confirmation: Option<Confirmation>,
}

/// What an erasure does with the original of an imported file, once the table has a copy without the rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Imported {
    /// Remove it from storage.
    Remove,
    /// Leave it, and report it as remaining.
    Keep,
}

/// A function that is shown an erasure's counts, and says whether to go on.
#[derive(Clone)]
pub struct Confirmation(pub Arc<dyn Fn(Receipt) -> BoxFuture<'static, bool> + Send + Sync>);

impl fmt::Debug for Confirmation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Confirmation")
    }
}
