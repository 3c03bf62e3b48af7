//! One statement sees one snapshot.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::catalog::Session;
use lakecull_core::{Error, ErrorKind, Result, Schema, Selection, SnapshotId, TableId, TableState};
use lakecull_exec::ops::Engine;
use tokio::sync::Mutex;

/// The snapshots that one statement has loaded, and the tables whose rows it reads.
#[derive(Debug, Default)]
pub(crate) struct Scope(Mutex<Seen>);

#[derive(Debug, Default)]
struct Seen {
    snapshots: HashMap<Timeline, Option<SnapshotId>>,
    read: HashSet<TableKey>,
}

/// A sequence of snapshots: a whole DuckLake has one, and each Iceberg table its own.
#[derive(Debug, PartialEq, Eq, Hash)]
enum Timeline {
    Lake { catalog_address: usize },
    Table(TableKey),
}

/// Identifies a table, even if its lake was opened twice.
#[derive(Debug, PartialEq, Eq, Hash)]
struct TableKey(TableId, String);

impl TableKey {
    fn of(table: &TableState) -> Self {
        Self(table.id.clone(), table.layout.folder.clone())
    }
}

impl Scope {
    /// The scope of the statement that is being planned; none if our planner is not installed.
    pub(crate) fn of(session: &dyn Session) -> Option<Arc<Self>> {
        session.config().get_extension()
    }

    /// Loads the table that `planned` describes, at the statement's snapshot.
    pub(crate) async fn load(
        &self,
        engine: &Engine,
        planned: &TableState,
        selection: Selection,
    ) -> Result<Arc<TableState>> {
        let changed = || {
            let message =
                format!("conflict on {}: it changed after the statement was planned; run it again", planned.name);
            Error::new(ErrorKind::Conflict, message)
        };
        let filter = |schema: &Schema| if *schema == *planned.schema { Ok(selection.clone()) } else { Err(changed()) };
        // Only a DuckLake knows its next snapshot's id, and it numbers the snapshots of all its tables in one sequence.
        let timeline = match planned.next_snapshot {
            Some(_) => Timeline::Lake { catalog_address: Arc::as_ptr(engine.catalog()).cast::<()>().addr() },
            None => Timeline::Table(TableKey::of(planned)),
        };

        let mut seen = self.0.lock().await;
        let mut table = engine.load(&planned.name, None, &filter).await?;
        let pinned = *seen.snapshots.entry(timeline).or_insert(table.snapshot);
        if table.snapshot != pinned {
            table = engine.load(&planned.name, Some(pinned.ok_or_else(changed)?), &filter).await?;
        }
        if table.id == planned.id { Ok(table) } else { Err(changed()) }
    }

    pub(crate) async fn note_read(&self, table: &TableState) {
        self.0.lock().await.read.insert(TableKey::of(table));
    }

    pub(crate) async fn has_read(&self, table: &TableState) -> bool {
        self.0.lock().await.read.contains(&TableKey::of(table))
    }
}
