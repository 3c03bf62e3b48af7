//! Expiry, and what a cleanup must know. An Iceberg table keeps no notes of the files that it lets go.

mod expire;
mod ledger;
mod neighbours;
mod recent;
mod strays;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
pub(crate) use lakecull_core::file_name;
use lakecull_core::{
    CleanupScope, Error, ErrorKind, ExpireRequest, Expired, Ledger, ListedFile, Maintenance, MetadataReader,
    ReleasedFile, Result, TableFolder, TableName,
};
use lakecull_storage::is_self_managed;

pub(crate) use self::ledger::{is_icebergs, name_of_subject};
use crate::IcebergCatalog;
use crate::commit::check_folders;
use crate::metadata::Metadata;

/// That of Spark's `remove_orphan_files`.
const DEFAULT_GRACE: Duration = Duration::from_secs(3 * 24 * 3600);

#[async_trait]
impl Maintenance for IcebergCatalog {
    async fn expire(&self, request: &ExpireRequest) -> Result<Expired> {
        let mut expired = Expired::default();
        for name in self.chosen(request.table.as_ref()).await? {
            if let Some((name, head)) = self.open(&name, request.table.is_some(), &mut expired.notes).await? {
                let done = expire::table(self, &name, head, request, &mut expired).await;
                done.map_err(|error| error.context(format!("cannot expire the snapshots of {name}")))?;
            }
        }
        Ok(expired)
    }

    async fn cleanup_scope(&self, table: Option<&TableName>) -> Result<CleanupScope> {
        let mut scope = CleanupScope { table: table.cloned(), default_grace: DEFAULT_GRACE, ..CleanupScope::default() };
        for name in self.chosen(table).await? {
            if let Some((name, head)) = self.open(&name, table.is_some(), &mut scope.notes).await? {
                match check_removable(&name, &head) {
                    Err(error) if table.is_none() => {
                        scope.notes.push(format!("{name} was passed over: {error}"));
                        continue;
                    }
                    checked => checked?,
                }
                let folders = head.written_folders().into_iter();
                scope.folders.extend(folders.map(|location| TableFolder { table: name.clone(), location }));
                scope.table = table.map(|_| name);
            }
        }
        Ok(scope)
    }

    async fn ledger(&self, scope: &CleanupScope, listed: &[ListedFile]) -> Result<Ledger> {
        ledger::read(self, scope, listed).await
    }

    async fn needed_since(&self, scope: &CleanupScope, time: DateTime<Utc>) -> Result<Vec<String>> {
        let mut files = Vec::new();
        for folders in scope.folders.chunk_by(|left, right| left.table == right.table) {
            if let Some(table) = self.registry.load(&folders[0].table, None).await? {
                files.extend(recent::files(&self.storage, &table, time.timestamp_millis()).await?);
            }
        }
        Ok(files)
    }

    async fn forget(&self, _files: &[ReleasedFile]) -> Result<()> {
        Ok(())
    }
}

impl IcebergCatalog {
    async fn chosen(&self, table: Option<&TableName>) -> Result<Vec<TableName>> {
        match table {
            Some(table) => Ok(vec![table.clone()]),
            None => self.tables().await,
        }
    }

    /// A table to maintain. One that does not allow it is an error if it was asked for by name, and otherwise a note.
    async fn open(
        &self,
        name: &TableName,
        is_named: bool,
        notes: &mut Vec<String>,
    ) -> Result<Option<(TableName, Arc<Metadata>)>> {
        let opened = async {
            let (name, head) = self.find(name).await?;
            self.check_maintainable(&name, &head).await?;
            Ok::<_, Error>((name, head))
        };
        match opened.await {
            Err(error) if !is_named && matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::NotFound) => {
                notes.push(format!("{name} was passed over: {error}"));
                Ok(None)
            }
            opened => opened.map(Some),
        }
    }

    /// The files that tables outside the scope need. Any that has one of these names is among them.
    pub(crate) async fn needed_by_others(&self, scope: &CleanupScope, names: &HashSet<&str>) -> Result<Vec<String>> {
        Ok(neighbours::find(self, scope, names).await?.needed)
    }

    /// Refuses a table that may lose neither snapshots nor files.
    pub(crate) async fn check_maintainable(&self, name: &TableName, head: &Metadata) -> Result<()> {
        self.registry.check_usable(name, head)?;
        if !head.allows_removal() {
            return Err(Error::unsupported(format!(
                "{name} has gc.enabled=false, which says that other tables may use its files; if none does, set that \
                 property to true"
            )));
        }
        if !head.keeps_history {
            return Err(Error::unsupported(format!(
                "the catalog keeps the history of {name} itself, and does not show it; use the catalog's own maintenance"
            )));
        }
        check_folders(&self.storage, name, head).await
    }
}

/// Refuses a table whose files no client can remove.
pub(crate) fn check_removable(name: &TableName, head: &Metadata) -> Result<()> {
    if head.folders().iter().any(|folder| is_self_managed(folder)) {
        return Err(Error::unsupported(format!(
            "{name} is in S3 Tables, which lets no client list or remove files; after `lakecull delete`, `compact` and \
             `expire`, the table bucket's own unreferenced file removal takes the old files"
        )));
    }
    Ok(())
}
