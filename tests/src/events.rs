//! A table under test, and what it has held at each snapshot.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::sync::Mutex;

use futures::TryStreamExt;
use lakecull::{Result, SnapshotId, Table, Zone};
use lakecull_core::predicate::BoundPredicate;
use lakecull_core::{LoadRequest, Schema, Selection, TableState};

use crate::rig::{Rig, Writer, files_below};
use crate::rows::{Row, assert_same_rows, from_batch, rows};

/// A table of [`Row`]s. It dereferences to a writer; what it asserts, it reads through the rig's observer.
pub(crate) struct Events {
    pub(crate) rig: Rig,
    writer: Writer,
    observed: Table,
    past: Mutex<BTreeMap<SnapshotId, Vec<Row>>>,
}

impl Deref for Events {
    type Target = Writer;

    fn deref(&self) -> &Writer {
        &self.writer
    }
}

impl Events {
    pub(crate) fn new(rig: Rig, writer: Writer, observed: Table) -> Self {
        Self { rig, writer, observed, past: Mutex::default() }
    }

    /// A fresh view of the table that now has this name.
    pub(crate) async fn named(rig: &Rig, name: &str) -> Self {
        Self::new(rig.clone(), rig.writer(name).await, rig.observer.table(name).unwrap())
    }

    /// Another writer, which shares nothing with this one.
    pub(crate) async fn rival(&self) -> Writer {
        self.rig.writer(&self.name().to_string()).await
    }

    /// Fails unless the table holds these rows, is sound, has no stray file, and reads as it did at every snapshot
    /// that was seen before.
    pub(crate) async fn expect(&self, expected: &[Row]) {
        self.expect_now(expected).await;
        self.expect_true_history().await;
        let strays = self.strays().await;
        assert!(strays.is_empty(), "no snapshot names {strays:?}");
    }

    pub(crate) async fn expect_ids(&self, ids: impl IntoIterator<Item = i64>) {
        self.expect(&rows(ids)).await;
    }

    /// Fails unless the newest snapshot holds these rows and is sound.
    pub(crate) async fn expect_now(&self, expected: &[Row]) {
        assert_same_rows(&self.read(None).await, expected, "at the newest snapshot");
        assert_eq!(self.observed.scan().count().await.unwrap(), expected.len() as u64, "the count is wrong");
        for file in &self.state().await.files {
            let delete_files = file.deletes.iter().filter(|delete| delete.source.file().is_some()).count();
            assert!(delete_files <= 1, "{} has {delete_files} live delete files", file.stored.location);
        }
        self.remember(expected).await;
    }

    pub(crate) async fn expect_true_history(&self) {
        let past = self.past.lock().unwrap().clone();
        for (snapshot, expected) in past {
            assert_same_rows(&self.read(Some(snapshot)).await, &expected, &format!("at snapshot {snapshot}"));
        }
    }

    /// Notes that the newest snapshot must hold these rows, for ever.
    pub(crate) async fn remember(&self, rows: &[Row]) {
        if let Some(snapshot) = self.state().await.snapshot {
            self.past.lock().unwrap().insert(snapshot, rows.to_vec());
        }
    }

    /// For after snapshots have expired.
    pub(crate) fn forget_history(&self) {
        self.past.lock().unwrap().clear();
    }

    pub(crate) async fn read(&self, snapshot: Option<SnapshotId>) -> Vec<Row> {
        let scan = snapshot.into_iter().fold(self.observed.scan(), |scan, snapshot| scan.snapshot(snapshot));
        let batches: Vec<_> = scan.stream().await.unwrap().try_collect().await.unwrap();
        batches.iter().flat_map(from_batch).collect()
    }

    /// The newest snapshot, with every live file.
    pub(crate) async fn state(&self) -> TableState {
        self.rig.catalog.load(LoadRequest { table: self.name(), snapshot: None, filter: &every_row }).await.unwrap()
    }

    /// How many snapshots have changed the table.
    pub(crate) async fn commits(&self) -> usize {
        self.observed.history().await.unwrap().len()
    }

    pub(crate) async fn newest_commit(&self) -> lakecull::Commit {
        self.observed.history().await.unwrap().pop().unwrap()
    }

    pub(crate) async fn live_data_files(&self) -> Vec<String> {
        self.state().await.files.iter().map(|file| path_of(&file.stored.location)).collect()
    }

    pub(crate) async fn live_delete_files(&self) -> Vec<String> {
        let state = self.state().await;
        let deletes = state.files.iter().flat_map(|file| &file.deletes);
        deletes.filter_map(|delete| Some(path_of(&delete.source.file()?.location))).collect()
    }

    /// Every file in the table's folder, the format's own metadata included.
    pub(crate) async fn stored_files(&self) -> BTreeSet<String> {
        let folder = path_of(&self.state().await.layout.folder);
        files_below(folder.strip_suffix("data/").unwrap_or(&folder))
    }

    /// The data and delete files in the table's folder that the catalog does not account for.
    pub(crate) async fn strays(&self) -> Vec<String> {
        let state = self.state().await;
        let known = self.rig.catalog.inventory(&state).await.unwrap().known;
        let known: BTreeSet<String> = known.iter().map(path_of).collect();
        files_below(path_of(&state.layout.folder)).into_iter().filter(|file| !known.contains(file)).collect()
    }
}

pub(crate) fn every_row(_: &Schema) -> Result<Selection> {
    Ok(Selection { predicate: BoundPredicate::always(), output: Vec::new(), zone: Zone::UTC })
}

/// Iceberg records a local file as a URL.
pub(crate) fn path_of(location: impl AsRef<str>) -> String {
    location.as_ref().trim_start_matches("file://").to_owned()
}
