use std::sync::Arc;

use lakecull_core::predicate::BoundPredicate;
use lakecull_core::{Catalog, Filter, LoadRequest, Result, Schema, Selection, SnapshotId, TableName, TableState, Zone};
use lakecull_storage::{Storage, Usage};

use crate::read::Reader;

/// A catalog and the storage that holds its files. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Engine {
    pub(super) catalog: Arc<dyn Catalog>,
    pub(super) storage: Storage,
    hides_rows: bool,
}

impl Engine {
    /// An engine for the tables of this catalog.
    pub fn new(catalog: Arc<dyn Catalog>, storage: Storage) -> Self {
        Self { catalog, storage, hides_rows: false }
    }

    /// The same engine, to which every table looks empty. A dry run on it checks names, types and keys, and scans nothing.
    #[must_use]
    pub fn without_rows(&self) -> Self {
        Self { hides_rows: true, ..self.clone() }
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

    /// The lake's stores.
    pub fn storage(&self) -> &Storage {
        &self.storage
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
        let nothing = |schema: &Schema| Ok(Selection { predicate: BoundPredicate::never(), ..filter.select(schema)? });
        let filter: &dyn Filter = if self.hides_rows { &nothing } else { filter };
        self.catalog.load(LoadRequest { table, snapshot, filter }).await.map(Arc::new)
    }

    /// The newest schema and layout of a table, without its files.
    pub async fn describe(&self, table: &TableName) -> Result<Arc<TableState>> {
        self.load(table, None, &no_rows).await
    }

    /// A reader of a loaded snapshot.
    pub fn reader(&self, table: &Arc<TableState>) -> Reader {
        Reader::new(self.storage.clone(), Arc::clone(table))
    }
}

/// The filter that loads the schema and layout alone.
pub(super) fn no_rows(_: &Schema) -> Result<Selection> {
    Ok(Selection::nothing())
}

/// The filter that loads every file and inlined row, and no statistics.
pub(super) fn every_row(_: &Schema) -> Result<Selection> {
    Ok(rows_where(BoundPredicate::always(), Zone::UTC))
}

/// A selection that returns no columns.
pub(super) fn rows_where(predicate: BoundPredicate, zone: Zone) -> Selection {
    Selection { predicate, output: Vec::new(), zone }
}
