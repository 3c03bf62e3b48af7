use std::collections::BTreeMap;
use std::fmt;

use lakecull_core::{Error, Result, nearest};
use lakecull_storage::Storage;
use reqwest::header::{HeaderName, HeaderValue};

use crate::config::Config;
use crate::store_options;

/// Every option, other than those that start with `header.` or `property.`.
const NAMES: &str = "
    catalog warehouse format-version prefix token credential scope oauth2-url oauth2-server-uri audience resource
    rest.auth.type rest.sigv4-enabled rest.signing-name rest.signing-region
    rest.access-key-id rest.secret-access-key rest.session-token
    glue.id glue.region glue.endpoint glue.profile-name glue.access-key-id glue.secret-access-key glue.session-token
    client.region client.profile-name client.access-key-id client.secret-access-key client.session-token
    client.role-arn client.role-session-name
    client.assume-role.arn client.assume-role.session-name client.assume-role.external-id client.assume-role.region
    s3.region s3.endpoint s3.profile-name s3.access-key-id s3.secret-access-key s3.session-token
    s3.role-arn s3.role-session-name s3.anonymous s3.path-style-access s3.force-virtual-addressing
    s3.proxy-uri s3.connect-timeout s3.request-timeout
    s3.sse.type s3.sse.key s3.sse.md5 s3.server-side-encryption s3.sse-kms-key-id
    s3.remote-signing-enabled s3.signer s3.signer.uri s3.signer.endpoint
    gcs.oauth2.token gcs.service.host
    adls.account-name adls.account-key adls.sas-token adls.token adls.tenant-id adls.client-id adls.client-secret";
const SWITCHES: [&str; 5] = [
    "rest.sigv4-enabled",
    "s3.anonymous",
    "s3.path-style-access",
    "s3.force-virtual-addressing",
    "s3.remote-signing-enabled",
];
const VARIABLE_PREFIX: &str = "LAKECULL_ICEBERG_";

/// How to reach an Iceberg catalog and its storage, and how it makes new tables.
///
/// ```
/// let mut options = lakecull_catalog_iceberg::Options::default();
/// options.set("credential", "etl:hunter2")?;
/// assert!(!format!("{options:?}").contains("hunter2"));
/// # Ok::<(), lakecull_core::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// In a SQL catalog, the folder for new tables whose namespace has no location. A REST catalog is sent it as is.
    pub warehouse: Option<String>,
    pub(crate) catalog: Option<String>,
    pub(crate) format_version: Option<u8>,
    pub(crate) properties: BTreeMap<String, String>,
    /// The rest, which a REST server's own settings are layered with.
    pub(crate) config: Config,
}

/// Text that must not reach a log or a message.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Secret(pub(crate) String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("***")
    }
}

impl Options {
    /// The options that variables such as `LAKECULL_ICEBERG_TOKEN`, `LAKECULL_ICEBERG_S3_SECRET_ACCESS_KEY` and
    /// `LAKECULL_ICEBERG_HEADER_X_API_KEY` give.
    pub fn from_env() -> Result<Self> {
        let mut options = Self::default();
        for (variable, value) in std::env::vars_os().filter(|(_, value)| !value.is_empty()) {
            let Some((variable, name)) = variable.to_str().and_then(|text| Some((text, name_of(text)?))) else {
                continue;
            };
            let value = value.to_str().ok_or_else(|| Error::invalid(format!("{variable} is not valid UTF-8")))?;
            options.set(&name, value).map_err(|error| error.context(variable))?;
        }
        Ok(options)
    }

    /// Whether [`set`](Self::set) takes an option of this name.
    pub fn knows(name: &str) -> bool {
        name.starts_with("header.") || name.starts_with("property.") || names().any(|known| known == name)
    }

    /// Sets one option. Those for REST catalogs and for storage have the names that Java and pyiceberg give them.
    ///
    /// | Name | Value |
    /// |---|---|
    /// | `catalog` | which catalog, when a database holds several |
    /// | `warehouse` | see [`warehouse`](Self::warehouse) |
    /// | `token` | a bearer token |
    /// | `credential` | OAuth2 client credentials, as `ID:SECRET` or a lone secret |
    /// | `scope`, `audience`, `resource` | sent with the credential; the scope is `catalog` by default |
    /// | `oauth2-server-uri` or `oauth2-url` | the token endpoint; the catalog's `/v1/oauth/tokens` by default |
    /// | `header.NAME` | a header for every request to the catalog |
    /// | `rest.*`, `glue.*` | Signature Version 4, for AWS |
    /// | `s3.*`, `client.*`, `gcs.*`, `adls.*` | storage; see [`configure`](Self::configure) |
    /// | `format-version` | of new tables: `2`, the default, or `3` |
    /// | `property.KEY` | a property of new tables |
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        match (name, name.split_once('.')) {
            ("catalog", _) => self.catalog = Some(value.to_owned()),
            ("warehouse", _) => self.warehouse = Some(value.to_owned()),
            ("format-version" | "property.format-version", _) => {
                let version = value.parse().ok().filter(|version| matches!(version, 2 | 3));
                let refusal =
                    || Error::invalid(format!("new Iceberg tables have format version 2 or 3, not '{value}'"));
                self.format_version = Some(version.ok_or_else(refusal)?);
            }
            (_, Some(("property", key))) => drop(self.properties.insert(key.to_owned(), value.to_owned())),
            ("oauth2-url", _) => self.config.set("oauth2-server-uri", value.trim()),
            _ => {
                check(name, value.trim())?;
                self.config.set(name, value.trim());
            }
        }
        Ok(())
    }

    /// Gives `storage` the options for S3, GCS and Azure. They override the environment's, and what a REST catalog vends
    /// for a table overrides them.
    pub fn configure(&self, storage: &Storage) -> Result<()> {
        for scheme in ["s3", "gs", "abfs", "abfss"] {
            let options = store_options::translate(&self.config, (scheme, ""))?;
            if !options.is_empty() {
                storage.configure(&format!("{scheme}://"), &options)?;
            }
        }
        Ok(())
    }
}

fn names() -> impl Iterator<Item = &'static str> {
    NAMES.split_ascii_whitespace()
}

/// The option that an environment variable sets, if any.
fn name_of(variable: &str) -> Option<String> {
    let rest = variable.strip_prefix(VARIABLE_PREFIX)?;
    match rest.strip_prefix("HEADER_") {
        Some(header) => Some(format!("header.{}", header.replace('_', "-"))),
        None => names().find(|name| name.to_uppercase().replace(['-', '.'], "_") == rest).map(str::to_owned),
    }
}

/// No message repeats the value, which may be a secret.
fn check(name: &str, value: &str) -> Result<()> {
    let is_among = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(value));
    let is_header = |header: &str| header.parse::<HeaderName>().is_ok() && HeaderValue::from_str(value).is_ok();
    let expected = match name {
        _ if !Options::knows(name) => return Err(unknown(name)),
        _ if SWITCHES.contains(&name) && !is_among(&["true", "false"]) => "true or false",
        _ if name.strip_prefix("header.").is_some_and(|header| !is_header(header)) => "a legal HTTP header",
        "rest.auth.type" if !is_among(&["none", "oauth2", "sigv4"]) => "none, oauth2 or sigv4",
        "s3.connect-timeout" | "s3.request-timeout" if store_options::seconds(value).is_none() => "a number of seconds",
        _ => return Ok(()),
    };
    Err(Error::invalid(format!("the Iceberg option '{}' must be {expected}", name_only(name))))
}

/// What follows a mistyped separator may be the secret.
fn name_only(text: &str) -> &str {
    text.split(|letter: char| !letter.is_ascii_alphanumeric() && !"._-".contains(letter)).next().unwrap_or("")
}

fn unknown(text: &str) -> Error {
    let name = name_only(text);
    Error::invalid(match nearest(name, names()) {
        Some(near) => format!("there is no Iceberg option '{name}'; did you mean '{near}'?"),
        None => format!(
            "there is no Iceberg option '{name}'; the options are catalog, warehouse, token, credential, scope, \
             oauth2-server-uri, format-version, property.KEY, header.NAME, and those of Java and pyiceberg that start \
             with rest., glue., client., s3., gcs. or adls."
        ),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_option_has_a_variable_of_its_own() {
        for name in names() {
            let variable = format!("{VARIABLE_PREFIX}{}", name.to_uppercase().replace(['-', '.'], "_"));
            assert_eq!(name_of(&variable).as_deref(), Some(name));
        }
        assert_eq!(name_of("LAKECULL_ICEBERG_HEADER_X_API_KEY").as_deref(), Some("header.X-API-KEY"));
    }

    #[test]
    fn a_bad_option_is_refused_without_its_value() {
        for (name, words) in [
            ("s3.secret-acces-key", "did you mean 's3.secret-access-key'"),
            ("rest.sigv4-enabled", "true or false"),
            ("s3.request-timeout", "seconds"),
            ("header.X-Key", "legal HTTP header"),
            ("header.X-Key:hunter2", "legal HTTP header"),
        ] {
            let message = Options::default().set(name, "hunter2\nx").unwrap_err().to_string();
            assert!(message.contains(words) && !message.contains("hunter2"), "{message}");
        }
    }
}
