use std::collections::BTreeMap;
use std::fmt;

use lakecull_core::{Error, Result, nearest};

const NAMES: [&str; 7] = ["catalog", "warehouse", "token", "credential", "scope", "oauth2-url", "format-version"];

/// How to reach an Iceberg catalog, and how it makes new tables.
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
    pub(crate) token: Option<Secret>,
    pub(crate) credential: Option<(String, Secret)>,
    pub(crate) scope: Option<String>,
    pub(crate) oauth2_url: Option<String>,
    pub(crate) format_version: Option<u8>,
    pub(crate) properties: BTreeMap<String, String>,
}

/// Text that must not reach a log or a message.
#[derive(Clone)]
pub(crate) struct Secret(pub(crate) String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("***")
    }
}

impl Options {
    /// The options that variables such as `LAKECULL_ICEBERG_TOKEN` and `LAKECULL_ICEBERG_OAUTH2_URL` give.
    pub fn from_env() -> Result<Self> {
        let mut options = Self::default();
        for name in NAMES {
            let variable = format!("LAKECULL_ICEBERG_{}", name.to_uppercase().replace('-', "_"));
            let Some(value) = std::env::var_os(&variable).filter(|value| !value.is_empty()) else { continue };
            let value = value.to_str().ok_or_else(|| Error::invalid(format!("{variable} is not valid UTF-8")))?;
            options.set(name, value).map_err(|error| error.context(&variable))?;
        }
        Ok(options)
    }

    /// Sets one option.
    ///
    /// | Name | Value |
    /// |---|---|
    /// | `catalog` | which catalog, when a database holds several |
    /// | `warehouse` | see [`warehouse`](Self::warehouse) |
    /// | `token` | a bearer token |
    /// | `credential` | OAuth2 client credentials, as `ID:SECRET` |
    /// | `scope` | the OAuth2 scope; `catalog` by default |
    /// | `oauth2-url` | the token endpoint; the catalog's `/v1/oauth/tokens` by default |
    /// | `format-version` | of new tables: `2`, the default, or `3` |
    /// | `property.KEY` | a property of new tables |
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let text = Some(value.to_owned());
        match name {
            "catalog" => self.catalog = text,
            "warehouse" => self.warehouse = text,
            "token" => self.token = Some(Secret(value.trim().to_owned())),
            "credential" => {
                let parts = value.trim().split_once(':');
                let (id, secret) = parts.ok_or_else(|| Error::invalid("write the credential as ID:SECRET"))?;
                self.credential = Some((id.to_owned(), Secret(secret.to_owned())));
            }
            "scope" => self.scope = text,
            "oauth2-url" => self.oauth2_url = text,
            "format-version" | "property.format-version" => {
                let version = value.parse().ok().filter(|version| matches!(version, 2 | 3));
                let refusal =
                    || Error::invalid(format!("new Iceberg tables have format version 2 or 3, not '{value}'"));
                self.format_version = Some(version.ok_or_else(refusal)?);
            }
            _ => {
                let key = name.strip_prefix("property.").ok_or_else(|| unknown(name))?;
                self.properties.insert(key.to_owned(), value.to_owned());
            }
        }
        Ok(())
    }
}

fn unknown(text: &str) -> Error {
    // What follows a mistyped separator may be the secret.
    let name =
        text.split(|letter: char| !letter.is_ascii_alphanumeric() && !"._-".contains(letter)).next().unwrap_or("");
    Error::invalid(match nearest(name, NAMES) {
        Some(near) => format!("there is no Iceberg option '{name}'; did you mean '{near}'?"),
        None => format!("there is no Iceberg option '{name}'; the options are {} and property.KEY", NAMES.join(", ")),
    })
}
