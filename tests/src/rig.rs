//! The lake of one check, and clients of it.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use lakecull::{Change, Error, Lake, Report, Result, Table, TableDefinition};
use lakecull_core::Catalog;
use lakecull_storage::Storage;
use tempfile::TempDir;
use tokio::task::JoinHandle;

use crate::events::Events;
use crate::rows::{input, rows, to_batch};
use crate::seams::{Call, Gate, Probe, Rule, WatchedCatalog, WatchedConnector, WatchedStore};
use crate::{Backend, Database, Wiring};

/// A backend, a folder for its files, and a client that no fault touches.
#[derive(Clone)]
pub(crate) struct Rig {
    backend: Arc<dyn Backend>,
    folder: Arc<TempDir>,
    tables_made: Arc<AtomicU32>,
    blind_to: Option<Rule>,
    /// It reads and writes the disk directly, as the command line does.
    pub(crate) observer: Lake,
    pub(crate) catalog: Arc<dyn Catalog>,
}

impl Rig {
    pub(crate) async fn new(backend: Arc<dyn Backend>) -> Self {
        let (folder, storage) = (Arc::new(tempfile::tempdir().unwrap()), Storage::default());
        let (connector, data_path) = (backend.database().connector(), data_path(&folder));
        let catalog =
            backend.open(Wiring { connector, storage: storage.clone(), data_path, create: true }).await.unwrap();
        let observer = Lake::from_parts(Arc::clone(&catalog), storage);
        Self { backend, folder, tables_made: Arc::default(), blind_to: None, observer, catalog }
    }

    /// The same lake, whose new clients skip one check at their commits.
    pub(crate) fn blind_to(&self, rule: Rule) -> Self {
        Self { blind_to: Some(rule), ..self.clone() }
    }

    pub(crate) fn database(&self) -> &Database {
        self.backend.database()
    }

    pub(crate) fn data_path(&self) -> String {
        data_path(&self.folder)
    }

    /// An Iceberg erasure reads every other table, so a sweep of its calls would never end while tables pile up.
    pub(crate) async fn unregister_iceberg_tables(&self) {
        if self.database().tables().await.iter().any(|table| table == "iceberg_tables") {
            self.database().query("DELETE FROM iceberg_tables").await;
        }
    }

    /// Writes a file outside the lake.
    pub(crate) fn file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder.path().join(name);
        std::fs::write(&path, content).unwrap();
        path
    }

    /// A client of its own, whose calls pass this probe. Without `watch_files` it uses the disk directly.
    pub(crate) async fn open(&self, probe: &Probe, watch_files: bool) -> Result<Lake> {
        let (storage, data_path) = (Storage::default(), self.data_path());
        if watch_files {
            for scheme in ["", "file://"] {
                storage.register(&format!("{scheme}{data_path}"), Arc::new(WatchedStore::new(probe.clone())));
            }
        }
        let connector = Arc::new(WatchedConnector { inner: self.database().connector(), probe: probe.clone() });
        let inner = self.backend.open(Wiring { connector, storage: storage.clone(), data_path, create: false }).await?;
        Ok(Lake::from_parts(Arc::new(WatchedCatalog { inner, probe: probe.clone(), blind_to: self.blind_to }), storage))
    }

    pub(crate) async fn writer(&self, table: &str) -> Writer {
        let probe = Probe::default();
        let table = self.open(&probe, true).await.unwrap().table(table).unwrap();
        probe.reset();
        Writer { table, probe }
    }

    /// A new table with one data file for each range of ids.
    pub(crate) async fn events(&self, files: impl IntoIterator<Item = Range<i64>>) -> Events {
        self.table(None, files).await
    }

    /// A new table with one data file.
    pub(crate) async fn one_file(&self, ids: Range<i64>) -> Events {
        self.table(None, [ids]).await
    }

    /// A new table that is partitioned by day, with one data file for each hundred of the ids.
    pub(crate) async fn events_by_day(&self, ids: Range<i64>) -> Events {
        self.table(Some("day"), [ids]).await
    }

    pub(crate) async fn table(
        &self,
        partition_by: Option<&str>,
        appends: impl IntoIterator<Item = Range<i64>>,
    ) -> Events {
        let name = format!("main.events{}", self.tables_made.fetch_add(1, Ordering::Relaxed));
        let table = self.create_table(&name, partition_by).await;
        let mut all = Vec::new();
        for rows in appends.into_iter().map(rows).collect::<Vec<_>>() {
            table.append(input(&rows)).await.unwrap();
            all.extend(rows);
        }
        let events = Events::new(self.clone(), self.writer(&name).await, table);
        events.remember(&all).await;
        events
    }

    pub(crate) async fn create_table(&self, name: &str, partition_by: Option<&str>) -> Table {
        let mut definition = TableDefinition::new(&to_batch(&[]).schema()).unwrap();
        if let Some(keys) = partition_by {
            definition = definition.partition_by(keys).unwrap();
        }
        self.observer.create_table(name, definition).await.unwrap()
    }

    /// Everything that the lake consists of.
    pub(crate) async fn contents(&self) -> Contents {
        Contents { catalog: self.database().dump().await, files: files_below(self.data_path()) }
    }

    /// Fails unless the change fails and leaves every catalog row and file as it was.
    pub(crate) async fn refusal(&self, change: Change) -> Error {
        self.without_a_trace(change).await.unwrap_err()
    }

    /// Fails unless the work leaves every catalog row and file as it was.
    pub(crate) async fn without_a_trace<T>(&self, work: impl IntoFuture<Output = T>) -> T {
        let before = self.contents().await;
        let outcome = work.await;
        let after = self.contents().await;
        assert_eq!(after.files, before.files, "the lake's files changed");
        assert!(after.catalog == before.catalog, "the catalog changed");
        outcome
    }
}

pub(crate) struct Contents {
    catalog: Vec<String>,
    files: BTreeSet<String>,
}

fn data_path(folder: &TempDir) -> String {
    format!("{}/lake/", folder.path().canonicalize().unwrap().display())
}

pub(crate) fn files_below(folder: impl AsRef<Path>) -> BTreeSet<String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().map(Result::unwrap);
    entries
        .flat_map(|entry| match entry.file_type().unwrap().is_dir() {
            true => files_below(entry.path()),
            false => BTreeSet::from([entry.path().display().to_string()]),
        })
        .collect()
}

/// One table, through a client that has connections and a probe of its own.
pub(crate) struct Writer {
    table: Table,
    pub(crate) probe: Probe,
}

impl Deref for Writer {
    type Target = Table;

    fn deref(&self) -> &Table {
        &self.table
    }
}

impl Writer {
    /// Runs a change until it is planned and its files are written, short of the claim.
    pub(crate) async fn plan<T: Debug + Send + 'static>(&self, change: Change<T>) -> Held<T> {
        self.run_until(|call| *call == Call::Begin, change).await
    }

    /// Runs a change until it is staged under its claim, short of the commit.
    pub(crate) async fn stage<T: Debug + Send + 'static>(&self, change: Change<T>) -> Held<T> {
        self.run_until(|call| *call == Call::Commit, change).await
    }

    pub(crate) async fn run_until<T: Debug + Send + 'static>(
        &self,
        call: impl FnMut(&Call) -> bool + Send + 'static,
        change: Change<T>,
    ) -> Held<T> {
        let gate = self.probe.hold_before(call);
        Held { task: tokio::spawn(change.into_future()), gate }.arrived().await
    }
}

/// A change that waits at a gate.
pub(crate) struct Held<T = Report> {
    task: JoinHandle<Result<T>>,
    gate: Gate,
}

impl<T: Debug> Held<T> {
    /// Lets it go on, until it reaches another gate.
    pub(crate) async fn go_on_to(self, gate: Gate) -> Self {
        self.gate.open();
        Self { gate, ..self }.arrived().await
    }

    /// Lets it go on, without waiting for it.
    pub(crate) fn release(&self) {
        self.gate.open();
    }

    /// Fails if the change ends before `blocked` does.
    pub(crate) async fn waits_until(&mut self, blocked: impl Future<Output = ()>) {
        tokio::select! {
            () = blocked => {}
            outcome = &mut self.task => panic!("{}, without waiting for it: {outcome:?}", crate::checks::WENT_THROUGH),
        }
    }

    pub(crate) async fn finish(self) -> Result<T> {
        self.gate.open();
        self.task.await.unwrap()
    }

    async fn arrived(mut self) -> Self {
        tokio::select! {
            biased;
            () = self.gate.reached() => self,
            outcome = &mut self.task => panic!("the change ended before it reached its gate: {outcome:?}"),
        }
    }
}
