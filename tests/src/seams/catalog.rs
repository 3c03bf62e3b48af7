use std::sync::Arc;

use async_trait::async_trait;
use lakecull::chrono::{DateTime, Utc};
use lakecull_core::erasure::Erasure;
use lakecull_core::{
    Begun, Catalog, ChangeSet, Error, Expectations, FileEntry, FileScope, Footprint, HistoryEntry, Inventory,
    LoadRequest, Maintenance, MetadataReader, MetadataWriter, NewTable, OnceKey, PendingCommit, ReadSet, Result,
    SnapshotId, TableName, TableSettings, TableState, Zone,
};

use super::{Call, Probe};
use crate::events::every_row;

/// A catalog that can be held before its claim and before its commit, and made blind to one conflict rule.
#[derive(Debug)]
pub(crate) struct WatchedCatalog {
    pub(crate) inner: Arc<dyn Catalog>,
    pub(crate) probe: Probe,
    pub(crate) blind_to: Option<Rule>,
}

/// One of the things that a commit must check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rule {
    SameTable,
    SameSchema,
    SamePartitioning,
    FilesLive,
    SameDeletes,
    InlinedRowsLive,
    NoRowsAdded,
    KeyUnused,
    /// Nothing is committed between the checks and the commit.
    ClaimHeld,
}

impl WatchedCatalog {
    /// Expectations that the table as it is now meets, as far as this one rule goes.
    async fn blinded(&self, expects: &Expectations, rule: Rule) -> Result<Expectations> {
        let filter = every_row;
        let now = self.inner.load(LoadRequest { table: &expects.base.name, snapshot: None, filter: &filter }).await?;
        let file_now = |id| now.files.iter().find(|file| file.id == id).cloned();
        let (mut expects, mut base) = (expects.clone(), TableState::clone(&expects.base));
        match rule {
            Rule::SameTable => (base.id, base.payload, base.snapshot) = (now.id, now.payload, now.snapshot),
            Rule::SameSchema => (base.schema, base.payload, base.snapshot) = (now.schema, now.payload, now.snapshot),
            Rule::SamePartitioning => expects.adds_rows = false,
            Rule::FilesLive => expects.files.retain(|file| file_now(file.id.clone()).is_some()),
            Rule::SameDeletes => {
                expects.files =
                    expects.files.into_iter().map(|file| file_now(file.id.clone()).unwrap_or(file)).collect();
            }
            Rule::InlinedRowsLive => {
                expects.inlined.retain(|key| now.inlined.iter().any(|rows| rows.keys.contains(key)))
            }
            Rule::ClaimHeld => {}
            Rule::NoRowsAdded => expects.read_set = ReadSet::TouchedFiles,
            Rule::KeyUnused => expects.once.clear(),
        }
        Ok(Expectations { base: Arc::new(base), ..expects })
    }
}

#[async_trait]
impl MetadataReader for WatchedCatalog {
    async fn tables(&self) -> Result<Vec<TableName>> {
        self.inner.tables().await
    }

    async fn load(&self, request: LoadRequest<'_>) -> Result<TableState> {
        self.inner.load(request).await
    }

    async fn history(&self, table: &TableName) -> Result<Vec<HistoryEntry>> {
        self.inner.history(table).await
    }

    async fn snapshot_at(&self, table: &TableName, time: DateTime<Utc>) -> Result<SnapshotId> {
        self.inner.snapshot_at(table, time).await
    }

    async fn confirm_branch(&self, table: &TableName) -> Result<()> {
        self.inner.confirm_branch(table).await
    }

    async fn settings(&self, table: &TableState) -> Result<TableSettings> {
        self.inner.settings(table).await
    }

    async fn find_commit(&self, table: &TableState, keys: &[OnceKey]) -> Result<Option<HistoryEntry>> {
        self.inner.find_commit(table, keys).await
    }

    async fn footprint(&self, table: &TableState, snapshot: SnapshotId) -> Result<Footprint> {
        self.inner.footprint(table, snapshot).await
    }

    async fn file_entries(&self, table: &TableState, scope: FileScope) -> Result<Vec<FileEntry>> {
        self.inner.file_entries(table, scope).await
    }

    async fn inventory(&self, table: &TableState) -> Result<Inventory> {
        self.inner.inventory(table).await
    }

    async fn confirm_partition_zone(&self, table: &TableState, zone: Zone) -> Result<()> {
        self.inner.confirm_partition_zone(table, zone).await
    }
}

#[async_trait]
impl MetadataWriter for WatchedCatalog {
    async fn create_table(&self, table: &NewTable) -> Result<bool> {
        self.inner.create_table(table).await
    }

    async fn drop_empty_table(&self, table: &TableState) -> Result<bool> {
        self.inner.drop_empty_table(table).await
    }

    fn maintenance(&self) -> Result<&dyn Maintenance> {
        self.inner.maintenance()
    }

    fn erasure(&self) -> Result<&dyn Erasure> {
        self.inner.erasure()
    }

    async fn begin(&self, expects: &Expectations) -> Result<Begun> {
        let begin = async {
            let blinded = match self.blind_to {
                Some(rule) => Some(self.blinded(expects, rule).await?),
                None => None,
            };
            Ok(match self.inner.begin(blinded.as_ref().unwrap_or(expects)).await? {
                Begun::Claimed(inner) if self.blind_to == Some(Rule::ClaimHeld) => {
                    let (snapshot, catalog) = (inner.snapshot(), Arc::clone(&self.inner));
                    inner.abort().await;
                    let inner = Box::new(Unclaimed { catalog, snapshot, staged: None });
                    Begun::Claimed(Box::new(WatchedCommit { inner, probe: self.probe.clone(), blinded }))
                }
                Begun::Claimed(inner) => {
                    Begun::Claimed(Box::new(WatchedCommit { inner, probe: self.probe.clone(), blinded }))
                }
                earlier => earlier,
            })
        };
        self.probe.intercept(Call::Begin, begin, only_held()).await
    }
}

struct WatchedCommit {
    inner: Box<dyn PendingCommit>,
    probe: Probe,
    blinded: Option<Expectations>,
}

#[async_trait]
impl PendingCommit for WatchedCommit {
    fn snapshot(&self) -> SnapshotId {
        self.inner.snapshot()
    }

    async fn reload(&mut self, request: LoadRequest<'_>) -> Result<TableState> {
        self.blinded = None;
        self.inner.reload(request).await
    }

    async fn stage(&mut self, expects: &Expectations, changes: &ChangeSet) -> Result<()> {
        let Some(blinded) = &self.blinded else { return self.inner.stage(expects, changes).await };
        // A backend also counts the rows that its statements change, which would catch what has gone after all.
        let mut changes = changes.clone();
        changes.files.retain(|change| blinded.files.iter().any(|file| file.id == change.file().id));
        changes.inlined.retain(|key| blinded.inlined.contains(key));
        self.inner.stage(blinded, &changes).await
    }

    async fn commit(self: Box<Self>) -> Result<()> {
        self.probe.intercept(Call::Commit, self.inner.commit(), only_held()).await
    }

    async fn abort(self: Box<Self>) {
        self.inner.abort().await;
    }
}

/// A commit that has passed its checks and holds nothing.
struct Unclaimed {
    catalog: Arc<dyn Catalog>,
    snapshot: SnapshotId,
    staged: Option<(Expectations, ChangeSet)>,
}

#[async_trait]
impl PendingCommit for Unclaimed {
    fn snapshot(&self) -> SnapshotId {
        self.snapshot
    }

    async fn reload(&mut self, request: LoadRequest<'_>) -> Result<TableState> {
        self.catalog.load(request).await
    }

    async fn stage(&mut self, expects: &Expectations, changes: &ChangeSet) -> Result<()> {
        self.staged = Some((Expectations::new(Arc::clone(&expects.base)), changes.clone()));
        Ok(())
    }

    async fn commit(self: Box<Self>) -> Result<()> {
        let (expects, changes) = self.staged.unwrap();
        let Begun::Claimed(mut claim) = self.catalog.begin(&expects).await? else { panic!("no key was given") };
        claim.stage(&expects, &changes).await?;
        claim.commit().await
    }

    async fn abort(self: Box<Self>) {}
}

fn only_held() -> Error {
    Error::unsupported("a catalog call can be held; a fault belongs in its statements")
}
