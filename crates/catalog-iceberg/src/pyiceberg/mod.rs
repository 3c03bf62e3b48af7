//! The catalogs that pyiceberg's configuration names, and its spelling of a database's address.

mod address;
mod settings;

use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lakecull_core::{Error, Result};

pub use self::address::database_address;
use self::settings::Settings;
use crate::Options;

/// A catalog of pyiceberg's configuration, in lakecull's terms.
pub struct NamedCatalog {
    /// What follows `iceberg:` in a lake's address.
    pub address: String,
    /// Names and values for [`Options::set`].
    pub options: Vec<(String, String)>,
}

/// Shows nothing, since both fields can hold a secret.
impl fmt::Debug for NamedCatalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NamedCatalog").finish_non_exhaustive()
    }
}

impl NamedCatalog {
    /// The catalog that pyiceberg's `load_catalog(name)` would open, from `.pyiceberg.yaml` and `PYICEBERG_` variables.
    ///
    /// Settings that concern only pyiceberg, such as `py-io-impl`, are passed over.
    pub fn load(name: &str) -> Result<Self> {
        Self::new(name, settings::of_catalog(name)?).map_err(|error| error.context(format!("the catalog '{name}'")))
    }

    fn new(name: &str, mut settings: Settings) -> Result<Self> {
        let uri = settings.remove("uri");
        let kind = settings.remove("type").map(|kind| kind.to_lowercase());
        let kind = kind.as_deref().or_else(|| uri.as_deref().and_then(kind_of));
        let no_uri = || Error::invalid("it has no uri");
        let address = match kind {
            Some("rest") => {
                translate_auth(&mut settings)?;
                refuse_own_certificates(&settings)?;
                uri.filter(|uri| kind_of(uri) == kind).ok_or_else(|| Error::invalid("it needs an http or https uri"))?
            }
            Some("sql") => {
                // pyiceberg keeps each catalog's rows in the database under the name that it was loaded by.
                settings.insert("catalog".to_owned(), name.to_owned());
                address::from_sqlalchemy(&uri.ok_or_else(no_uri)?)
            }
            Some("glue") => "glue".to_owned(),
            Some(other) => {
                return Err(Error::unsupported(format!(
                    "it is of type {other}, and only rest, sql and glue catalogs can be opened"
                )));
            }
            None if uri.is_none() => return Err(no_uri()),
            None => return Err(Error::invalid("its uri does not tell its type; set type to rest, sql or glue")),
        };
        Ok(Self { address, options: settings.into_iter().filter(|(name, _)| Options::knows(name)).collect() })
    }
}

fn kind_of(uri: &str) -> Option<&'static str> {
    let kinds = [("http", "rest"), ("thrift", "hive"), ("sqlite", "sql"), ("postgresql", "sql")];
    kinds.into_iter().find(|(start, _)| uri.starts_with(start)).map(|(_, kind)| kind)
}

/// Rewrites the `auth` section as the older, flat settings.
fn translate_auth(settings: &mut Settings) -> Result<()> {
    let Some(kind) = settings.remove("auth.type") else { return Ok(()) };
    let own = |key: &str| settings.get(&format!("auth.{kind}.{key}")).cloned();
    let pair = |first: &str, second: &str| match (own(first), own(second)) {
        (Some(first), Some(second)) => Ok(Some(format!("{first}:{second}"))),
        _ => Err(Error::invalid(format!("its {kind} authentication needs {first} and {second}"))),
    };
    let flat = match kind.as_str() {
        "noop" => vec![],
        "basic" => {
            let header = pair("username", "password")?.map(|both| format!("Basic {}", BASE64_STANDARD.encode(both)));
            vec![("header.authorization", header)]
        }
        "oauth2" => vec![
            ("credential", pair("client-id", "client-secret")?),
            ("oauth2-server-uri", own("token-url")),
            ("scope", own("scope")),
        ],
        _ => {
            return Err(Error::unsupported(format!(
                "its authentication is of type {kind}, which only pyiceberg has; open it by its address, with a token in \
                 LAKECULL_ICEBERG_TOKEN"
            )));
        }
    };
    // As in pyiceberg, the section replaces these.
    settings.retain(|name, _| name != "token" && name != "credential");
    settings.extend(flat.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))));
    Ok(())
}

/// Passing over these would trust other servers than pyiceberg does, or fail with a message about something else.
fn refuse_own_certificates(settings: &Settings) -> Result<()> {
    if settings.keys().any(|name| name.starts_with("ssl.client")) {
        return Err(Error::unsupported(
            "it sets ssl.client, and lakecull cannot show a client certificate to a catalog",
        ));
    }
    if settings.contains_key("ssl.cabundle") && std::env::var_os("SSL_CERT_FILE").is_none() {
        return Err(Error::invalid("it sets ssl.cabundle; name that file in SSL_CERT_FILE as well"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(yaml: &str) -> Result<(String, Vec<String>)> {
        let settings = settings::parse(yaml)?.remove("prod").unwrap_or_default();
        let NamedCatalog { address, options } = NamedCatalog::new("Prod", settings)?;
        Ok((address, options.iter().map(|(name, value)| format!("{name}={value}")).collect()))
    }

    #[test]
    fn values_stay_text_and_what_only_pyiceberg_needs_is_passed_over() {
        let yaml = "\u{feff}max-workers: 4\r\ncatalog:\r\n  other:\r\n    token: no\r\n  PROD:\r\n    uri: https://c.example\r\n    \
                    Warehouse: 012345678901 # account\r\n    token: 'a: #b'\r\n    scope:\r\n    py-io-impl: x\r\n";
        let options = ["token=a: #b", "warehouse=012345678901"].map(str::to_owned).to_vec();
        assert_eq!(named(yaml).unwrap(), ("https://c.example".to_owned(), options));
    }

    #[test]
    fn the_auth_section_becomes_options() {
        let with = |auth: &str| named(&format!("catalog:\n prod:\n  uri: http://c\n  token: old\n  auth:\n{auth}"));
        let oauth2 =
            with("   type: oauth2\n   oauth2:\n    client_id: i\n    client_secret: s\n    token_url: http://t\n");
        assert_eq!(oauth2.unwrap().1, ["credential=i:s", "oauth2-server-uri=http://t"]);
        let basic = with("   type: basic\n   basic:\n    username: a\n    password: b\n");
        assert_eq!(basic.unwrap().1, ["header.authorization=Basic YTpi"]);
        assert!(with("   type: google\n").unwrap_err().to_string().contains("LAKECULL_ICEBERG_TOKEN"));
    }

    #[test]
    fn what_cannot_be_opened_is_refused_without_its_values() {
        for (body, cause) in [
            ("  uri: thrift://hunter2", "type hive"),
            ("  token: hunter2", "no uri"),
            ("  uri: hunter2", "does not tell its type"),
            ("  type: rest\n  uri: sqlite:///hunter2", "http"),
            ("  uri: http://c\n  ssl:\n   client:\n    key: hunter2", "client certificate"),
            ("  token: \"hunter2", "line"),
            ("  token: &a hunter2\n  scope: *a", "alias"),
            ("  uri: http://hunter2\n  uri: http://b", "twice"),
        ] {
            let message = named(&format!("catalog:\n prod:\n{body}\n")).unwrap_err().to_string();
            assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
        }
    }
}
