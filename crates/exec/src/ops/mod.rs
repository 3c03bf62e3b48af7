//! What can be done to a table. Every change is a job that goes through the one loop in `commit`.

mod append;
mod cancel;
mod check;
mod commit;
mod delete;
mod evolve;
mod job;
mod key_hits;
mod options;
mod overwrite;
mod plan;
mod planned;
mod progress;
mod report;
mod runner;
mod settle;
mod settled;
mod undo;

use std::sync::Arc;

use lakecull_core::{Catalog, Filter, LoadRequest, Result, Schema, Selection, SnapshotId, TableName, TableState};
use lakecull_storage::{Storage, Usage};

pub use append::infer_schema;
pub use cancel::Cancel;
pub use check::{Finding, FindingKind};
pub use delete::KeyList;
pub use options::Options;
pub use overwrite::Replace;
pub use planned::{FoundRows, PlannedChange};
pub use progress::{Progress, ProgressCallback, Stage};
pub use report::{KeyCounts, Report};
pub use runner::{Answer, LocalRunner, ScanRunner};
pub use settle::{Orders, Settler};
pub use settled::Fate;

use crate::read::Reader;

/// A catalog and the storage that holds its files. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Engine {
    catalog: Arc<dyn Catalog>,
    storage: Storage,
}

impl Engine {
    /// An engine for the tables of this catalog.
    pub fn new(catalog: Arc<dyn Catalog>, storage: Storage) -> Self {
        Self { catalog, storage }
    }

    /// The same engine, with a [`usage`](Self::usage) that starts at zero.
    #[must_use]
    pub fn metered(&self) -> Self {
        Self { storage: self.storage.metered(), ..self.clone() }
    }

    /// What its readers have asked of storage. Each change counts its own, in its report.
    pub fn usage(&self) -> Usage {
        self.storage.usage()
    }

    /// The lake's metadata.
    pub fn catalog(&self) -> &Arc<dyn Catalog> {
        &self.catalog
    }

    /// Loads one snapshot of a table; the newest if none is given.
    #[tracing::instrument(skip_all)]
    pub async fn load(
        &self,
        table: &TableName,
        snapshot: Option<SnapshotId>,
        filter: &dyn Filter,
    ) -> Result<Arc<TableState>> {
        self.catalog.load(LoadRequest { table, snapshot, filter }).await.map(Arc::new)
    }

    /// The newest schema and layout of a table, without its files.
    pub async fn describe(&self, table: &TableName) -> Result<Arc<TableState>> {
        self.load(table, None, &|_: &Schema| Ok(Selection::nothing())).await
    }

    /// A reader of a loaded snapshot.
    pub fn reader(&self, table: &Arc<TableState>) -> Reader {
        Reader::new(self.storage.clone(), Arc::clone(table))
    }
}
