//! Storage settings that a REST catalog hands out with a table: endpoints, credentials and the encryption key.

use std::collections::BTreeMap;

use lakecull_core::{Error, Result};
use lakecull_storage::{Storage, with_usual_scheme};
use serde::Deserialize;

/// Settings under Iceberg's names.
pub(crate) type Config = BTreeMap<String, String>;
/// Settings under the names of `object_store`.
type StoreOptions = Vec<(String, String)>;

const S3_NAMES: [(&str, &str); 6] = [
    ("s3.access-key-id", "aws_access_key_id"),
    ("s3.secret-access-key", "aws_secret_access_key"),
    ("s3.session-token", "aws_session_token"),
    ("s3.endpoint", "aws_endpoint"),
    ("client.region", "aws_region"),
    ("s3.region", "aws_region"),
];
const GCS_NAMES: [(&str, &str); 2] =
    [("gcs.oauth2.token", "google_bearer_token"), ("gcs.service.host", "google_base_url")];
const GCS_ENCRYPTION: [&str; 3] = ["gcs.encryption-key", "gcs.decryption-key", "gcs.kms-key-name"];

/// Settings for the locations that start with a prefix.
#[derive(Deserialize)]
pub(crate) struct StorageCredential {
    prefix: String,
    config: Config,
}

/// What a catalog vended for one table. It applies to every file of that table, wherever the file lies, and to no other
/// table's files. There is no `Debug`, because it holds keys.
#[derive(Default)]
pub(crate) struct Vended {
    folders: Vec<String>,
    config: Config,
    credentials: Vec<StorageCredential>,
}

impl Vended {
    pub(crate) fn new(folders: &[String], config: Config, mut credentials: Vec<StorageCredential>) -> Self {
        for credential in &mut credentials {
            credential.prefix = with_usual_scheme(&credential.prefix).into_owned();
        }
        let folders = folders.iter().map(|folder| with_usual_scheme(folder).into_owned()).collect();
        Self { folders, config, credentials }
    }

    /// Configures `storage` for the table's own folders, where all new files go.
    pub(crate) fn apply_to_folders(&self, storage: &Storage) -> Result<()> {
        let prefixes = self.credentials.iter().map(|credential| &credential.prefix);
        for prefix in self.folders.iter().chain(prefixes.filter(|prefix| self.is_in_folders(prefix))) {
            let options = self.options(store_of(prefix), self.credential_for(prefix))?;
            if !options.is_empty() {
                storage.configure(prefix, &options)?;
            }
        }
        Ok(())
    }

    /// Configures `storage` for those of the table's files that lie elsewhere, as after `add_files` or a move.
    pub(crate) fn apply_to_files<'a>(&self, storage: &Storage, files: impl IntoIterator<Item = &'a str>) -> Result<()> {
        if self.config.is_empty() && self.credentials.is_empty() {
            return Ok(());
        }
        let mut groups = BTreeMap::<_, Vec<&str>>::new();
        for file in files {
            let location = with_usual_scheme(file);
            if !self.is_in_folders(&location) {
                groups.entry((store_of(file), self.credential_for(&location))).or_default().push(file);
            }
        }
        for ((store, credential), files) in groups {
            let options = self.options(store, credential)?;
            if !options.is_empty() {
                storage.configure_files(&files, &options);
            }
        }
        Ok(())
    }

    fn is_in_folders(&self, location: &str) -> bool {
        self.folders.iter().any(|folder| location.starts_with(folder))
    }

    /// The index of the credential with the longest prefix of this location.
    fn credential_for(&self, location: &str) -> Option<usize> {
        let covering = self.credentials.iter().enumerate().filter(|(_, one)| location.starts_with(&one.prefix));
        covering.max_by_key(|(_, credential)| credential.prefix.len()).map(|(index, _)| index)
    }

    fn options(&self, (scheme, authority): (&str, &str), credential: Option<usize>) -> Result<StoreOptions> {
        let mut config = self.config.clone();
        if let Some(credential) = credential.map(|index| &self.credentials[index].config) {
            // A session token belongs to the key that it came with.
            if credential.contains_key("s3.access-key-id") {
                config.remove("s3.session-token");
            }
            config.extend(credential.clone());
        }
        config.retain(|_, value| !value.is_empty());
        let options = match scheme {
            "s3" | "s3a" | "s3n" => s3_options(&config)?,
            "gs" | "gcs" => gcs_options(&config)?,
            "abfs" | "abfss" | "wasb" | "wasbs" => azure_options(authority, &config),
            _ => BTreeMap::new(),
        };
        Ok(options.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
    }
}

/// The scheme and authority of a URL. Both are empty for a plain path.
fn store_of(location: &str) -> (&str, &str) {
    let (scheme, rest) = location.split_once("://").unwrap_or_default();
    (scheme, rest.split('/').next().unwrap_or_default())
}

fn renamed<'a>(config: &'a Config, names: &[(&str, &'a str)]) -> BTreeMap<&'a str, &'a str> {
    names.iter().filter_map(|(theirs, ours)| Some((*ours, config.get(*theirs)?.as_str()))).collect()
}

fn s3_options(config: &Config) -> Result<BTreeMap<&str, &str>> {
    let mut options = renamed(config, &S3_NAMES);
    let (algorithm, key_option) = match config.get("s3.sse.type").map(|kind| kind.to_ascii_lowercase()).as_deref() {
        None | Some("none") => return Ok(options),
        Some("s3") => ("AES256", None),
        Some("kms") => ("aws:kms", Some("aws_sse_kms_key_id")),
        Some("dsse-kms") => ("aws:kms:dsse", Some("aws_sse_kms_key_id")),
        Some("custom") => ("sse-c", Some("aws_sse_customer_key_base64")),
        Some(_) => {
            return Err(Error::unsupported(
                "the catalog asks for an encryption that lakecull cannot apply; s3.sse.type must be none, s3, kms, \
                 dsse-kms or custom",
            ));
        }
    };
    options.insert("aws_server_side_encryption", algorithm);
    options.extend(key_option.zip(config.get("s3.sse.key").map(String::as_str)));
    Ok(options)
}

fn gcs_options(config: &Config) -> Result<BTreeMap<&str, &str>> {
    if let Some(name) = GCS_ENCRYPTION.into_iter().find(|name| config.contains_key(*name)) {
        return Err(Error::unsupported(format!(
            "the catalog sets {name}, which lakecull cannot apply; make the key the bucket's default instead"
        )));
    }
    Ok(renamed(config, &GCS_NAMES))
}

fn azure_options<'a>(authority: &str, config: &'a Config) -> BTreeMap<&'a str, &'a str> {
    let host = authority.rsplit('@').next().unwrap_or_default();
    let account = host.split('.').next().unwrap_or_default();
    let names = [format!("adls.sas-token.{host}"), format!("adls.sas-token.{account}"), "adls.sas-token".to_owned()];
    if let Some(token) = names.iter().find_map(|name| config.get(name)) {
        return [("azure_storage_sas_key", token.as_str())].into();
    }
    if config.get("adls.auth.shared-key.account.name").is_some_and(|name| name == account) {
        return renamed(config, &[("adls.auth.shared-key.account.key", "azure_storage_account_key")]);
    }
    renamed(config, &[("adls.token", "azure_storage_token")])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(pairs: &[(&str, &str)]) -> Config {
        pairs.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect()
    }

    fn options(vended: &Vended, location: &str) -> Result<Config> {
        let credential = vended.credential_for(&with_usual_scheme(location));
        Ok(vended.options(store_of(location), credential)?.into_iter().collect())
    }

    #[test]
    fn the_closest_credential_wins_over_the_table_config_in_any_spelling() {
        let table = config(&[("s3.access-key-id", "old"), ("s3.session-token", "old"), ("client.region", "eu")]);
        let credential = |prefix: &str, key| StorageCredential {
            prefix: prefix.into(),
            config: config(&[("s3.access-key-id", key)]),
        };
        let vended = Vended::new(&[], table, vec![credential("s3", "any"), credential("s3a://b/t", "mine")]);
        for (location, key) in [("s3://b/t/f", "mine"), ("s3n://b/t/f", "mine"), ("s3://other/f", "any")] {
            let expected = config(&[("aws_access_key_id", key), ("aws_region", "eu")]);
            assert_eq!(options(&vended, location).unwrap(), expected);
        }
        assert_eq!(options(&vended, "file:///t/f").unwrap(), Config::new());
    }

    #[test]
    fn an_azure_token_is_found_by_account() {
        let table = config(&[("adls.sas-token.acct.dfs.core.windows.net", "sig"), ("adls.sas-token.x", "other")]);
        let found = options(&Vended::new(&[], table, Vec::new()), "abfss://box@acct.dfs.core.windows.net/t/");
        assert_eq!(found.unwrap(), config(&[("azure_storage_sas_key", "sig")]));
    }

    #[test]
    fn an_encryption_that_cannot_be_applied_is_refused() {
        for (name, location) in [("s3.sse.type", "s3://b/f"), ("gcs.encryption-key", "gs://b/f")] {
            let vended = Vended::new(&[], config(&[(name, "hunter2")]), Vec::new());
            let message = options(&vended, location).unwrap_err().to_string();
            assert!(message.contains(name) && !message.contains("hunter2"), "{message}");
        }
    }
}
