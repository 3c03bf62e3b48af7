//! What a server's `/v1/config` says, and the URLs that follow from it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use lakecull_core::{Error, Result, TableName};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

use super::client::Client;
use crate::config::Config;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const UNIT_SEPARATOR: &str = "%1F";

#[derive(Debug)]
pub(super) struct Server {
    pub(super) client: Arc<Client>,
    /// All that comes before `/v1`, which the server may have overridden.
    pub(super) base: String,
    /// The URL up to `/namespaces`, prefix included.
    pub(super) namespaces: String,
    /// The server's defaults, under the user's options, under the server's overrides.
    pub(super) config: Config,
    /// Glue and S3 Tables have one level of namespaces, and sign no requests.
    pub(super) is_aws: bool,
    /// Whether it has been asked to sign requests for a table, and has offered nothing.
    pub(super) cannot_sign: AtomicBool,
    separator: String,
}

#[derive(Deserialize)]
struct ConfigReply {
    #[serde(default)]
    defaults: Config,
    #[serde(default)]
    overrides: Config,
}

impl Server {
    pub(super) async fn fetch(client: &Arc<Client>, warehouse: Option<&str>, given: &Config) -> Result<Self> {
        let query = warehouse.map(|name| format!("?warehouse={}", escape(name))).unwrap_or_default();
        let reply = client.get(&format!("{}/v1/config{query}", client.base)).await?;
        if !reply.is_success() {
            let hint = "cannot configure the catalog; check its URL (without /v1) and the warehouse option";
            return Err(reply.refusal().context(hint));
        }
        let ConfigReply { defaults, overrides } = reply.decode()?;
        let aws = client.signing.as_ref().filter(|signing| signing.is_aws_catalog());
        let mut config = Config::default();
        // The files of an AWS catalog are usually in its region, and those of S3 Tables always.
        aws.iter().for_each(|signing| config.set("client.region", &signing.region));
        let config = config.under(&defaults).under(given).under(&overrides);
        client.adopt(&config);

        let base = match overrides.get("uri").map(|url| client.follow(&client.base, url)) {
            None => client.base.clone(),
            Some(Ok(url)) => url.trim_end_matches('/').to_owned(),
            // A server behind a proxy that ends TLS often takes itself for a plain one.
            Some(Err(error)) => {
                tracing::debug!("staying at the given URL: {error}");
                client.base.clone()
            }
        };
        // The server gives the prefix and separator already escaped, and a prefix may have several segments.
        let prefix = config.get("prefix").map(|prefix| prefix.trim_matches('/')).filter(|text| !text.is_empty());
        let namespaces = format!("{base}/v1/{}namespaces", prefix.map(|text| format!("{text}/")).unwrap_or_default());
        let separator = config.get("namespace-separator").unwrap_or(UNIT_SEPARATOR).to_owned();
        let (is_aws, cannot_sign) = (aws.is_some(), AtomicBool::new(aws.is_some()));
        Ok(Self { client: Arc::clone(client), base, namespaces, config, is_aws, cannot_sign, separator })
    }

    pub(super) fn levels(&self, namespace: &[String]) -> String {
        namespace.iter().map(|level| escape(level)).collect::<Vec<_>>().join(&self.separator)
    }

    pub(super) fn namespace(&self, namespace: &[String]) -> Result<String> {
        Ok(format!("{}/{}", self.namespaces, segment(self.levels(namespace))?))
    }

    pub(super) fn table(&self, name: &TableName) -> Result<String> {
        Ok(format!("{}/tables/{}", self.namespace(name.namespace())?, segment(escape(name.name()))?))
    }
}

pub(super) fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// Refuses an empty or dotted path segment, which would lead to another resource even when escaped.
fn segment(text: String) -> Result<String> {
    if matches!(text.as_str(), "" | "." | "..") {
        return Err(Error::invalid(format!("'{text}' cannot name a namespace or table in a REST catalog")));
    }
    Ok(text)
}
