//! The REST catalog protocol.

mod address;
mod client;
mod create;
mod listing;
mod reply;
mod server;
mod session;

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use bytes::Bytes;
use lakecull_core::{Error, ErrorKind, Result, TableName};
use lakecull_storage::{Storage, is_self_managed};
use serde_json::json;
use tokio::sync::OnceCell;

use self::address::Address;
pub use self::address::is_rest_address;
use self::client::{Call, Client, Failure};
use self::server::Server;
use self::session::Session;
use super::{Proposal, Registry, Swap};
use crate::Options;
use crate::config::Config;
use crate::metadata::{Draft, Metadata, NewHistory, Removal, Snapshot, to_json};
use crate::vended::Vended;

pub(crate) struct RestRegistry {
    client: Arc<Client>,
    given: Config,
    warehouse: Option<String>,
    /// For new tables, unless the command names one.
    folder: Option<String>,
    server: OnceCell<Arc<Server>>,
    sessions: Mutex<HashMap<TableName, Arc<Session>>>,
    storage: Storage,
}

impl RestRegistry {
    pub(crate) fn new(address: &str, storage: Storage, options: &Options) -> Result<Self> {
        let Address { url, warehouse, folder, signing } = Address::resolve(address, options, &storage)?;
        let (given, (server, sessions)) = (options.config.clone(), Default::default());
        let client = Arc::new(Client::new(url, signing, given.clone())?);
        Ok(Self { client, given, warehouse, folder, server, sessions, storage })
    }

    async fn server(&self) -> Result<&Arc<Server>> {
        let fetch =
            || async { Server::fetch(&self.client, self.warehouse.as_deref(), &self.given).await.map(Arc::new) };
        self.server.get_or_try_init(fetch).await
    }

    async fn session(&self, name: &TableName) -> Result<Arc<Session>> {
        let server = self.server().await?;
        let url = server.table(name)?;
        let mut sessions = self.sessions.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(Arc::clone(sessions.entry(name.clone()).or_insert_with(|| Arc::new(Session::new(Arc::clone(server), url)))))
    }
}

impl fmt::Debug for RestRegistry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RestRegistry").field(&self.client).finish()
    }
}

#[async_trait]
impl Registry for RestRegistry {
    async fn tables(&self) -> Result<Vec<TableName>> {
        listing::tables(self.server().await?).await
    }

    async fn tables_near(&self, namespace: &[String]) -> Result<Vec<TableName>> {
        listing::tables_near(self.server().await?, namespace).await
    }

    async fn load(&self, name: &TableName, _known: Option<&Arc<Metadata>>) -> Result<Option<Arc<Metadata>>> {
        let session = self.session(name).await?;
        let loaded = session.load().await.map_err(|error| match error.kind() {
            ErrorKind::Unsupported => error.context(format!("cannot use {name}")),
            _ => error,
        });
        let Some(table) = loaded? else { return Ok(None) };
        let location = table.location.unwrap_or_else(|| name.to_string());
        let mut metadata = Metadata::parse(location, Bytes::copy_from_slice(table.metadata.get().as_bytes())).await?;
        let is_nessie = table.grant.config.switch("nessie.is-nessie-catalog") == Some(true);
        metadata.keeps_history = !is_nessie && !metadata.hides_earlier_commits();
        metadata.vended = Vended::new(&metadata.folders(), table.grant, session);
        metadata.vended.apply_to_folders(&self.storage)?;
        Ok(Some(Arc::new(metadata)))
    }

    async fn create(&self, name: &TableName, draft: &Draft, warehouse: Option<&str>) -> Result<bool> {
        create::table(self.server().await?, name, draft, warehouse.or(self.folder.as_deref())).await
    }

    async fn drop_table(&self, name: &TableName, head: &Metadata) -> Result<bool> {
        // The protocol has no conditional drop. Without a purge, a commit that lands just before keeps its files.
        if is_self_managed(&head.location) {
            return Err(Error::unsupported("S3 Tables drops a table only together with its files"));
        }
        let session = self.session(name).await?;
        let call = session.own(Call::new("DELETE", &format!("{}?purgeRequested=false", session.url)));
        match self.client.send(&call).await? {
            reply if reply.status == 404 || reply.is_success() => Ok(reply.is_success()),
            reply => Err(reply.refusal()),
        }
    }

    fn propose(&self, head: &Metadata, snapshot: &Snapshot) -> Result<Proposal> {
        let mut requirements = vec![
            json!({ "type": "assert-ref-snapshot-id", "ref": head.branch, "snapshot-id": head.branch_head() }),
            json!({ "type": "assert-current-schema-id", "current-schema-id": head.schema_id }),
        ];
        requirements.extend(head.uuid.iter().map(|uuid| json!({ "type": "assert-table-uuid", "uuid": uuid })));
        let mut set_ref = head.branch_at(snapshot.id);
        set_ref.extend([("action".to_owned(), json!("set-snapshot-ref")), ("ref-name".to_owned(), json!(head.branch))]);
        let updates = json!([{ "action": "add-snapshot", "snapshot": snapshot }, set_ref]);
        let content = to_json(&json!({ "requirements": requirements, "updates": updates }))?.into();
        Ok(Proposal { snapshot: snapshot.id, location: None, content, outdated: Vec::new() })
    }

    fn propose_removal(&self, head: &Metadata, removal: &Removal) -> Result<Proposal> {
        let refs = removal.refs.iter().map(|name| json!({ "action": "remove-snapshot-ref", "ref-name": name }));
        // Older Java servers take only one id in each update.
        let snapshots =
            removal.snapshots.iter().map(|id| json!({ "action": "remove-snapshots", "snapshot-ids": [id] }));
        let updates: Vec<_> = refs.chain(snapshots).collect();
        on_every_reference(head, head.head.unwrap_or_default(), &updates)
    }

    fn propose_erasure(&self, head: &Metadata, history: &NewHistory) -> Result<Proposal> {
        on_every_reference(head, history.witness(head), &head.updates_to_erase(history)?)
    }

    fn owns_history(&self) -> bool {
        true
    }

    async fn swap(&self, name: &TableName, _head: &Metadata, proposal: &Proposal) -> Swap {
        let call = match self.session(name).await {
            Ok(session) => session.own(Call::post(&session.url, proposal.content.clone())),
            Err(error) => return Swap::Refused(error),
        };
        let reply = match self.client.send(&call).await {
            Ok(reply) => reply,
            Err(Failure::NotSent(error)) => return Swap::Refused(error),
            Err(Failure::NoReply(error)) => return Swap::Unknown(error),
        };
        let names_snapshot = || String::from_utf8_lossy(&reply.body).contains(&proposal.snapshot.to_string());
        match reply.status {
            // A 200 that lacks the new metadata may be a proxy's page, and not the catalog's answer.
            200..300 if names_snapshot() => Swap::Done,
            404 | 409 => Swap::Declined(reply.refusal()),
            // A proxy that gave up waiting may have passed the request on.
            408 | 499 => Swap::Unknown(reply.refusal()),
            // The client has already repeated a 429 for as long as that is worthwhile.
            300..500 => Swap::Refused(reply.refusal()),
            _ => Swap::Unknown(reply.refusal()),
        }
    }

    fn has_moved(&self, head: &Metadata, now: &Metadata) -> bool {
        now.branch_head() != head.branch_head() || now.schema_id != head.schema_id
    }

    fn check_safe(&self, _head: &Metadata) -> Result<()> {
        // The server writes the metadata files, so their names tell nothing.
        Ok(())
    }
}

/// A request that removes snapshots. A reference that has moved might now lead to one of them, so none may have. The
/// protocol cannot rule out a new one.
fn on_every_reference(head: &Metadata, snapshot: i64, updates: &[serde_json::Value]) -> Result<Proposal> {
    let unmoved = |name: &str, id| json!({ "type": "assert-ref-snapshot-id", "ref": name, "snapshot-id": id });
    let mut requirements: Vec<_> = head.refs.iter().map(|(name, at)| unmoved(name, at.get("snapshot-id"))).collect();
    requirements.extend(head.head.is_none().then(|| unmoved("main", None)));
    requirements.extend(head.uuid.iter().map(|uuid| json!({ "type": "assert-table-uuid", "uuid": uuid })));
    let content = to_json(&json!({ "requirements": requirements, "updates": updates }))?.into();
    Ok(Proposal { snapshot, location: None, content, outdated: Vec::new() })
}
