//! Storage settings that a REST catalog hands out with a table.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::{Mutex, PoisonError};

use lakecull_core::Result;
use lakecull_storage::Storage;
use serde::Deserialize;

type Config = BTreeMap<String, String>;
type Settings = Vec<(String, String)>;

const S3: [(&str, &str); 6] = [
    ("s3.access-key-id", "aws_access_key_id"),
    ("s3.secret-access-key", "aws_secret_access_key"),
    ("s3.session-token", "aws_session_token"),
    ("s3.endpoint", "aws_endpoint"),
    ("client.region", "aws_region"),
    ("s3.region", "aws_region"),
];

#[derive(Deserialize)]
pub(super) struct StorageCredential {
    prefix: String,
    config: Config,
}

/// Keeps a [`Storage`] configured as the catalog last said.
pub(super) struct Vended {
    storage: Storage,
    /// By prefix. Building a store costs its connections, so that is done only when the settings change.
    applied: Mutex<HashMap<String, Settings>>,
}

impl fmt::Debug for Vended {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Vended")
    }
}

impl Vended {
    pub(super) fn new(storage: Storage) -> Self {
        Self { storage, applied: Mutex::default() }
    }

    pub(super) fn apply(&self, folders: &[String], config: &Config, given: Vec<StorageCredential>) -> Result<()> {
        let mut applied = self.applied.lock().unwrap_or_else(PoisonError::into_inner);
        for (prefix, settings) in plan(folders, config, &given) {
            if applied.get(&prefix) != Some(&settings) {
                self.storage.configure(&prefix, &settings)?;
                applied.insert(prefix, settings);
            }
        }
        Ok(())
    }
}

/// Settings for the table's own folders, and for each credential that names a bucket.
fn plan(folders: &[String], config: &Config, given: &[StorageCredential]) -> BTreeMap<String, Settings> {
    let names_bucket = |prefix: &&String| prefix.split_once("://").is_some_and(|(_, rest)| !rest.is_empty());
    let prefixes = folders.iter().chain(given.iter().map(|credential| &credential.prefix)).filter(names_bucket);
    let planned = prefixes.map(|prefix| {
        let covering = given.iter().filter(|credential| prefix.starts_with(&credential.prefix));
        let mut config = config.clone();
        if let Some(closest) = covering.max_by_key(|credential| credential.prefix.len()) {
            // A session token belongs to the key that it came with.
            if closest.config.contains_key("s3.access-key-id") {
                config.remove("s3.session-token");
            }
            config.extend(closest.config.clone());
        }
        (prefix.clone(), settings(prefix, &config))
    });
    planned.filter(|(_, settings)| !settings.is_empty()).collect()
}

fn settings(prefix: &str, config: &Config) -> Settings {
    let (scheme, rest) = prefix.split_once("://").unwrap_or_default();
    let get = |key: &str| config.get(key).filter(|value| !value.is_empty()).cloned();
    let mut settings = BTreeMap::new();
    match scheme {
        "s3" | "s3a" | "s3n" => {
            settings.extend(S3.iter().filter_map(|(theirs, ours)| Some((*ours, get(theirs)?))));
            if get("s3.endpoint").is_some_and(|endpoint| endpoint.starts_with("http://")) {
                settings.insert("aws_allow_http", "true".to_owned());
            }
        }
        "gs" | "gcs" => settings.extend(get("gcs.oauth2.token").map(|token| ("google_bearer_token", token))),
        "abfs" | "abfss" | "wasb" | "wasbs" => {
            let authority = rest.split('/').next().unwrap_or_default();
            let host = authority.rsplit('@').next().unwrap_or_default();
            let account = host.split('.').next().unwrap_or_default();
            let keys = [format!("adls.sas-token.{host}"), format!("adls.sas-token.{account}"), "adls.sas-token".into()];
            settings.extend(keys.iter().find_map(|key| get(key)).map(|token| ("azure_storage_sas_key", token)));
        }
        _ => {}
    }
    settings.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(pairs: &[(&str, &str)]) -> Config {
        pairs.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect()
    }

    fn credential(prefix: &str, key: &str) -> StorageCredential {
        StorageCredential { prefix: prefix.to_owned(), config: config(&[("s3.access-key-id", key)]) }
    }

    #[test]
    fn the_closest_credential_wins_over_the_table_config() {
        let table = config(&[("s3.access-key-id", "old"), ("s3.session-token", "old"), ("client.region", "eu")]);
        let given = [credential("s3", "any"), credential("s3://b/t", "mine")];
        let plan = plan(&["s3://b/t/".into(), "s3://other/".into(), "file:///t/".into()], &table, &given);
        let with_key = |key| config(&[("aws_access_key_id", key), ("aws_region", "eu")]).into_iter().collect();
        let expected = [("s3://b/t", "mine"), ("s3://b/t/", "mine"), ("s3://other/", "any")];
        assert_eq!(plan, expected.map(|(prefix, key)| (prefix.to_owned(), with_key(key))).into());
    }

    #[test]
    fn an_azure_token_is_found_by_account() {
        let table = config(&[("adls.sas-token.acct.dfs.core.windows.net", "sig"), ("adls.sas-token.x", "other")]);
        let found = settings("abfss://box@acct.dfs.core.windows.net/t/", &table);
        assert_eq!(found, [("azure_storage_sas_key".to_owned(), "sig".to_owned())]);
    }
}
