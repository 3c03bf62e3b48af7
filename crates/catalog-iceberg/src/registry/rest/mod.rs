//! The REST catalog protocol.

mod client;
mod listing;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use lakecull_core::{Error, Result, TableName};
use lakecull_storage::Storage;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::sync::OnceCell;

use self::client::{Client, Failure};
use super::{Proposal, Registry, Swap};
use crate::Options;
use crate::metadata::{Draft, Metadata, NewHistory, Removal, Snapshot, to_json};
use crate::vended::{Config, StorageCredential, Vended};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const UNIT_SEPARATOR: &str = "%1F";

#[derive(Debug)]
pub(crate) struct RestRegistry {
    client: Client,
    warehouse: Option<String>,
    server: OnceCell<ServerConfig>,
    storage: Storage,
}

/// What the server's configuration says.
struct ServerConfig {
    /// The path up to `/namespaces`, prefix included.
    namespaces: String,
    separator: String,
    /// These may hold storage secrets, so `Debug` leaves them out.
    properties: Config,
}

impl std::fmt::Debug for ServerConfig {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.namespaces)
    }
}

type Properties = Option<HashMap<String, Option<String>>>;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct LoadedTable {
    metadata_location: Option<String>,
    metadata: Box<RawValue>,
    config: Properties,
    storage_credentials: Option<Vec<StorageCredential>>,
}

impl RestRegistry {
    pub(crate) fn new(url: &str, storage: Storage, options: &Options) -> Result<Self> {
        Ok(Self {
            client: Client::new(url, options)?,
            warehouse: options.warehouse.clone(),
            server: OnceCell::new(),
            storage,
        })
    }

    async fn server_config(&self) -> Result<&ServerConfig> {
        #[derive(Deserialize)]
        struct ConfigReply {
            defaults: Properties,
            overrides: Properties,
        }
        let fetch = || async {
            let query =
                self.warehouse.as_deref().map(|name| format!("?warehouse={}", escape(name))).unwrap_or_default();
            let reply = self.client.get(&format!("v1/config{query}")).await?;
            if !reply.is_success() {
                let hint = "cannot configure the catalog; check its URL (without /v1) and the warehouse option";
                return Err(self.client.refusal(&reply).context(hint));
            }
            let config: ConfigReply = self.client.decode(&reply)?;
            let properties: Config = set(config.defaults).chain(set(config.overrides)).collect();
            // The server gives the prefix and separator already escaped, and a prefix may have several segments.
            let prefix =
                properties.get("prefix").map(|prefix| prefix.trim_matches('/')).filter(|text| !text.is_empty());
            let namespaces = prefix.map_or("v1/namespaces".to_owned(), |prefix| format!("v1/{prefix}/namespaces"));
            let separator = properties.get("namespace-separator").map_or(UNIT_SEPARATOR, String::as_str).to_owned();
            Ok(ServerConfig { namespaces, separator, properties })
        };
        self.server.get_or_try_init(fetch).await
    }

    /// None if the server has no such thing.
    async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        let reply = self.client.get(path).await?;
        match reply.status {
            404 => Ok(None),
            _ if reply.is_success() => self.client.decode(&reply).map(Some),
            _ => Err(self.client.refusal(&reply)),
        }
    }

    /// Creates something. `false` if it exists.
    async fn post_new(&self, path: &str, body: &serde_json::Value) -> Result<bool> {
        let reply = self.client.post(path, to_json(body)?.into()).await.map_err(Failure::into_error)?;
        match reply.status {
            409 => Ok(false),
            _ if reply.is_success() => Ok(true),
            _ => Err(self.client.refusal(&reply)),
        }
    }
}

impl ServerConfig {
    fn levels(&self, namespace: &[String]) -> String {
        namespace.iter().map(|level| escape(level)).collect::<Vec<_>>().join(&self.separator)
    }

    fn namespace(&self, namespace: &[String]) -> Result<String> {
        Ok(format!("{}/{}", self.namespaces, segment(self.levels(namespace))?))
    }

    fn table(&self, name: &TableName) -> Result<String> {
        Ok(format!("{}/tables/{}", self.namespace(name.namespace())?, segment(escape(name.name()))?))
    }
}

#[async_trait]
impl Registry for RestRegistry {
    async fn tables(&self) -> Result<Vec<TableName>> {
        listing::tables(&self.client, self.server_config().await?).await
    }

    async fn load(&self, name: &TableName, _known: Option<&Arc<Metadata>>) -> Result<Option<Arc<Metadata>>> {
        let server = self.server_config().await?;
        let Some(table) = self.get::<LoadedTable>(&server.table(name)?).await? else { return Ok(None) };
        let location = table.metadata_location.unwrap_or_else(|| name.to_string());
        let mut metadata = Metadata::parse(location, Bytes::copy_from_slice(table.metadata.get().as_bytes())).await?;
        let mut config = server.properties.clone();
        config.extend(set(table.config));
        let is_nessie = config.get("nessie.is-nessie-catalog").is_some_and(|value| value == "true");
        metadata.keeps_history = !is_nessie && !metadata.hides_earlier_commits();
        metadata.vended = Vended::new(&metadata.folders(), config, table.storage_credentials.unwrap_or_default());
        metadata.vended.apply_to_folders(&self.storage)?;
        Ok(Some(Arc::new(metadata)))
    }

    async fn create(&self, name: &TableName, draft: &Draft, warehouse: Option<&str>) -> Result<bool> {
        let server = self.server_config().await?;
        for depth in 1..=name.namespace().len() {
            let namespace = &name.namespace()[..depth];
            // Asking first needs no right to create namespaces.
            if self.get::<serde::de::IgnoredAny>(&server.namespace(namespace)?).await?.is_none() {
                self.post_new(&server.namespaces, &json!({ "namespace": namespace, "properties": {} })).await?;
            }
        }
        let mut properties = draft.properties.clone();
        properties.insert("format-version".to_owned(), draft.version.to_string());
        let mut request = json!({
            "name": name.name(),
            "schema": draft.schema,
            "partition-spec": { "spec-id": 0, "fields": draft.partition_fields },
            "stage-create": false,
            "properties": properties,
        });
        if let Some(warehouse) = warehouse {
            request["location"] = Draft::location(warehouse, name.namespace(), name.name())?.into();
        }
        self.post_new(&format!("{}/tables", server.namespace(name.namespace())?), &request).await
    }

    async fn drop_table(&self, name: &TableName, _head: &Metadata) -> Result<bool> {
        // The protocol has no conditional drop. Without a purge, a commit that lands just before keeps its files.
        let path = format!("{}?purgeRequested=false", self.server_config().await?.table(name)?);
        let reply = self.client.delete(&path).await?;
        match reply.status {
            404 => Ok(false),
            _ if reply.is_success() => Ok(true),
            _ => Err(self.client.refusal(&reply)),
        }
    }

    fn propose(&self, head: &Metadata, snapshot: &Snapshot) -> Result<Proposal> {
        let mut requirements = vec![
            json!({ "type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": head.head }),
            json!({ "type": "assert-current-schema-id", "current-schema-id": head.schema_id }),
        ];
        requirements.extend(head.uuid.iter().map(|uuid| json!({ "type": "assert-table-uuid", "uuid": uuid })));
        let mut set_ref = head.main_branch_at(snapshot.id);
        set_ref.extend([("action".to_owned(), json!("set-snapshot-ref")), ("ref-name".to_owned(), json!("main"))]);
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
        let path = match self.server_config().await.and_then(|server| server.table(name)) {
            Ok(path) => path,
            Err(error) => return Swap::Refused(error),
        };
        let reply = match self.client.post(&path, proposal.content.clone()).await {
            Ok(reply) => reply,
            Err(Failure::NotSent(error)) => return Swap::Refused(error),
            Err(Failure::NoReply(error)) => return Swap::Unknown(error),
        };
        let names_snapshot = || String::from_utf8_lossy(&reply.body).contains(&proposal.snapshot.to_string());
        match reply.status {
            // A 200 that lacks the new metadata may be a proxy's page, and not the catalog's answer.
            200..300 if names_snapshot() => Swap::Done,
            404 | 409 | 429 => Swap::Declined(self.client.refusal(&reply)),
            // A proxy that gave up waiting may have passed the request on.
            408 | 499 => Swap::Unknown(self.client.refusal(&reply)),
            300..500 => Swap::Refused(self.client.refusal(&reply)),
            _ => Swap::Unknown(self.client.refusal(&reply)),
        }
    }

    fn has_moved(&self, head: &Metadata, now: &Metadata) -> bool {
        now.head != head.head || now.schema_id != head.schema_id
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

fn set(properties: Properties) -> impl Iterator<Item = (String, String)> {
    properties.into_iter().flatten().filter_map(|(key, value)| Some((key, value?)))
}

fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// Refuses an empty or dotted path segment, which would lead to another resource even when escaped.
fn segment(text: String) -> Result<String> {
    if matches!(text.as_str(), "" | "." | "..") {
        return Err(Error::invalid(format!("'{text}' cannot name a namespace or table in a REST catalog")));
    }
    Ok(text)
}
