//! What a catalog grants for one table: a token of its own, storage keys, or a service that signs requests to S3.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use lakecull_core::{Error, Result};
use lakecull_storage::{RemoteSigner, Request};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::client::{Call, DELEGATION_HEADER};
use super::reply::Reply;
use super::server::Server;
use crate::config::Config;
use crate::metadata::to_json;
use crate::options::Secret;
use crate::registry::NotIceberg;
use crate::vended::{Grant, Issuer, StorageCredential, is_s3};

const VENDED: &str = "vended-credentials";
const SIGNED: &str = "remote-signing";
const RENEWAL_ENDPOINTS: [&str; 3] = [
    "client.refresh-credentials-endpoint",
    "gcs.oauth2.refresh-credentials-endpoint",
    "adls.refresh-credentials-endpoint",
];

pub(super) struct Session {
    server: Arc<Server>,
    pub(super) url: String,
    state: Mutex<State>,
}

/// What the latest load has said.
#[derive(Clone, Default)]
struct State {
    /// The access to ask for, once that is known. It may be empty.
    delegation: Option<String>,
    token: Option<Secret>,
    renewal_endpoint: Option<String>,
    signer: Option<Signer>,
}

#[derive(Clone)]
struct Signer {
    base: String,
    endpoint: String,
    extras: SigningConfig,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct SigningConfig {
    properties: BTreeMap<String, String>,
    headers: BTreeMap<String, Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct LoadReply {
    metadata_location: Option<String>,
    metadata: Box<RawValue>,
    #[serde(default)]
    config: Config,
    storage_credentials: Option<Vec<StorageCredential>>,
    remote_signing_config: Option<SigningConfig>,
}

pub(super) struct Loaded {
    pub(super) location: Option<String>,
    pub(super) metadata: Box<RawValue>,
    pub(super) grant: Grant,
    state: State,
}

impl Session {
    pub(super) fn new(server: Arc<Server>, url: String) -> Self {
        let given = server.config.headers().find(|(name, _)| *name == DELEGATION_HEADER);
        let state = State { delegation: given.map(|(_, value)| value.to_owned()), ..State::default() };
        Self { server, url, state: Mutex::new(state) }
    }

    /// None if there is no such table.
    pub(super) async fn load(&self) -> Result<Option<Loaded>> {
        let known = self.state().delegation.clone();
        let loaded = match known {
            Some(delegation) => self.read(&self.ask(&delegation).await?, &delegation)?,
            None => self.negotiate().await?,
        };
        if let Some(loaded) = &loaded {
            *self.state() = loaded.state.clone();
        }
        Ok(loaded)
    }

    /// A call that is about this table.
    pub(super) fn own(&self, call: Call) -> Call {
        call.token(self.state().token.clone())
    }

    /// Asks for keys, then for signatures, then for nothing. Some servers take no list of these, and Polaris refuses the
    /// whole request if it cannot grant what is asked for.
    async fn negotiate(&self) -> Result<Option<Loaded>> {
        let is_refused = |reply: &Reply| matches!(reply.status, 400 | 406 | 422);
        let reply = self.ask(VENDED).await?;
        let mut plain = None;
        if !is_refused(&reply) {
            match self.read(&reply, VENDED)? {
                Some(loaded) if loaded.lacks_access() => plain = Some(loaded),
                settled => return Ok(settled),
            }
        }
        if !self.server.cannot_sign.load(Ordering::Relaxed) {
            let reply = self.ask(SIGNED).await?;
            match self.read(&reply, SIGNED) {
                Ok(Some(loaded)) if loaded.state.signer.is_some() => return Ok(Some(loaded)),
                _ => self.server.cannot_sign.store(reply.is_success() || is_refused(&reply), Ordering::Relaxed),
            }
        }
        match plain {
            Some(loaded) => Ok(Some(loaded)),
            None => self.read(&self.ask("").await?, ""),
        }
    }

    async fn ask(&self, delegation: &str) -> Result<Reply> {
        let call = Call::new("GET", &self.url);
        let call = if delegation.is_empty() { call } else { call.header(DELEGATION_HEADER, delegation) };
        Ok(self.server.client.send(&call).await?)
    }

    fn read(&self, reply: &Reply, delegation: &str) -> Result<Option<Loaded>> {
        match reply.status {
            // Glue lists its Hive tables and views too.
            400 | 404 if reply.mentions("not an iceberg table") => return Err(NotIceberg.into()),
            404 => return Ok(None),
            _ => {}
        }
        let table: LoadReply = reply.decode()?;
        let config = self.server.config.clone().under(&table.config);
        let state = State {
            delegation: Some(delegation.to_owned()),
            token: table.config.get("token").map(|token| Secret(token.to_owned())),
            renewal_endpoint: config.first(&RENEWAL_ENDPOINTS).map(str::to_owned),
            signer: self.signer(&config, table.remote_signing_config),
        };
        let grant = Grant::new(config, table.storage_credentials.unwrap_or_default());
        Ok(Some(Loaded { location: table.metadata_location, metadata: table.metadata, grant, state }))
    }

    /// Java, pyiceberg and newer versions of the protocol each have their way to say that requests are to be signed.
    fn signer(&self, config: &Config, extras: Option<SigningConfig>) -> Option<Signer> {
        let is_implied = extras.is_some() || config.get("s3.signer") == Some("S3V4RestSigner");
        if !config.switch("s3.remote-signing-enabled").unwrap_or(is_implied) {
            return None;
        }
        let standard = if extras.is_some() { format!("{}/sign", self.url) } else { "v1/aws/s3/sign".to_owned() };
        let base = config.first(&["s3.signer.uri", "signer.uri"]).unwrap_or(&self.server.base);
        Some(Signer {
            base: base.trim_end_matches('/').to_owned(),
            endpoint: config.first(&["s3.signer.endpoint", "signer.endpoint"]).map_or(standard, str::to_owned),
            extras: extras.unwrap_or_default(),
        })
    }

    async fn reload(&self) -> Result<Loaded> {
        self.load().await?.ok_or_else(|| Error::unavailable("the table has just been dropped or renamed"))
    }

    async fn fetch_keys(&self, endpoint: &str) -> Result<Grant> {
        #[derive(Deserialize)]
        #[serde(rename_all = "kebab-case")]
        struct Renewed {
            storage_credentials: Vec<StorageCredential>,
        }
        let client = &self.server.client;
        let call = self.own(Call::new("GET", &client.follow(&self.server.base, endpoint)?));
        let renewed: Renewed = client.send(&call.header(DELEGATION_HEADER, VENDED)).await?.decode()?;
        Ok(Grant::new(Config::default(), renewed.storage_credentials))
    }

    async fn ask_to_sign(&self, request: &Request, region: &str) -> Result<Reply> {
        let signer = self.state().signer.clone().ok_or_else(|| Error::unavailable("it no longer offers to"))?;
        // Signers written in Java look for this header under its usual spelling.
        let spelt = |name: &str| if name == "host" { "Host".to_owned() } else { name.to_owned() };
        let headers: BTreeMap<_, _> = request.headers.iter().map(|(name, value)| (spelt(name), [value])).collect();
        let mut body = json!({ "method": request.method, "region": region, "uri": request.url, "headers": headers });
        if !request.body.is_empty() {
            body["body"] = String::from_utf8_lossy(&request.body).into();
        }
        if !signer.extras.properties.is_empty() {
            body["properties"] = json!(signer.extras.properties);
        }
        let client = &self.server.client;
        let call = self.own(Call::post(&client.follow(&signer.base, &signer.endpoint)?, to_json(&body)?).safe());
        let call =
            signer.extras.headers.iter().fold(call, |call, (name, values)| call.header(name, &values.join(", ")));
        Ok(client.send(&call).await?)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Loaded {
    /// Whether the table is on S3, and neither the catalog nor the options have given a way in.
    fn lacks_access(&self) -> bool {
        self.location.as_deref().is_some_and(is_s3) && !self.grant.has_s3_key() && self.state.signer.is_none()
    }
}

#[async_trait]
impl Issuer for Session {
    async fn renew(&self, location: &str) -> Result<Grant> {
        let endpoint = self.state().renewal_endpoint.clone();
        if let Some(endpoint) = endpoint {
            match self.fetch_keys(&endpoint).await {
                Ok(grant) if grant.credential_for(location).is_some() => return Ok(grant),
                Ok(_) => {}
                Err(error) => tracing::debug!("loading the table again for its keys: {error}"),
            }
        }
        Ok(self.reload().await?.grant)
    }

    fn signs(&self) -> bool {
        self.state().signer.is_some()
    }
}

#[async_trait]
impl RemoteSigner for Session {
    fn id(&self) -> &str {
        &self.url
    }

    async fn sign(&self, request: &mut Request, region: &str) -> Result<()> {
        #[derive(Deserialize)]
        struct Signed {
            uri: String,
            headers: BTreeMap<String, Vec<String>>,
        }
        let signed = async {
            let mut reply = self.ask_to_sign(request, region).await?;
            // The table's token expires, and so does the address of Nessie's signer.
            if matches!(reply.status, 401 | 403 | 419) {
                self.reload().await?;
                reply = self.ask_to_sign(request, region).await?;
            }
            reply.decode::<Signed>()
        };
        let Signed { uri, headers } = signed.await.map_err(|error| error.context("the catalog did not sign it"))?;
        request.url = uri;
        // That one is about the signer's own reply.
        for (name, values) in headers.iter().filter(|(name, _)| !name.eq_ignore_ascii_case("cache-control")) {
            request.set_header(name, values.join(","));
        }
        Ok(())
    }
}
