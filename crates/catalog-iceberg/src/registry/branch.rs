//! A catalog as seen from one branch of its tables.

use std::sync::Arc;

use async_trait::async_trait;
use lakecull_core::{Error, Result, TableName};

use super::{Proposal, Registry, Swap};
use crate::metadata::{Draft, Metadata, NewHistory, Removal, Snapshot};

/// Every load gives metadata whose head is the branch's, so loads, validation and commits need not know of branches.
#[derive(Debug)]
pub(crate) struct BranchRegistry {
    pub(crate) inner: Arc<dyn Registry>,
    pub(crate) branch: String,
}

#[async_trait]
impl Registry for BranchRegistry {
    async fn load(&self, name: &TableName, known: Option<&Arc<Metadata>>) -> Result<Option<Arc<Metadata>>> {
        let Some(mut metadata) = self.inner.load(name, known).await? else { return Ok(None) };
        // Metadata that is shared was loaded through here before.
        if metadata.branch != self.branch {
            let own = Arc::get_mut(&mut metadata).ok_or_else(|| Error::invalid("it was loaded for another branch"));
            own.and_then(|own| own.switch_to(&self.branch))
                .map_err(|error| error.context(format!("cannot use {name}")))?;
        }
        Ok(Some(metadata))
    }

    async fn tables(&self) -> Result<Vec<TableName>> {
        self.inner.tables().await
    }

    async fn tables_near(&self, namespace: &[String]) -> Result<Vec<TableName>> {
        self.inner.tables_near(namespace).await
    }

    async fn create(&self, name: &TableName, draft: &Draft, warehouse: Option<&str>) -> Result<bool> {
        self.inner.create(name, draft, warehouse).await
    }

    async fn drop_table(&self, name: &TableName, head: &Metadata) -> Result<bool> {
        self.inner.drop_table(name, head).await
    }

    fn propose(&self, head: &Metadata, snapshot: &Snapshot) -> Result<Proposal> {
        self.inner.propose(head, snapshot)
    }

    fn propose_removal(&self, head: &Metadata, removal: &Removal) -> Result<Proposal> {
        self.inner.propose_removal(head, removal)
    }

    fn propose_erasure(&self, head: &Metadata, history: &NewHistory) -> Result<Proposal> {
        self.inner.propose_erasure(head, history)
    }

    fn own_files(&self) -> Vec<String> {
        self.inner.own_files()
    }

    fn owns_history(&self) -> bool {
        self.inner.owns_history()
    }

    async fn swap(&self, name: &TableName, head: &Metadata, proposal: &Proposal) -> Swap {
        self.inner.swap(name, head, proposal).await
    }

    fn has_moved(&self, head: &Metadata, now: &Metadata) -> bool {
        self.inner.has_moved(head, now)
    }

    fn check_safe(&self, head: &Metadata) -> Result<()> {
        self.inner.check_safe(head)
    }
}
