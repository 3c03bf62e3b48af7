//! Storage settings that a REST catalog hands out with a table: endpoints, credentials and the encryption key.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use lakecull_core::Result;
use lakecull_storage::{Access, Delegate, KeySource, Keys, Lease, RemoteSigner, Storage, with_usual_scheme};
use serde::Deserialize;

use crate::config::Config;
use crate::store_options;

/// Settings for the locations that start with a prefix.
#[derive(Clone, Deserialize)]
pub(crate) struct StorageCredential {
    prefix: String,
    config: Config,
}

/// The settings of one answer of the catalog, layered over the user's.
#[derive(Clone, Default)]
pub(crate) struct Grant {
    pub(crate) config: Config,
    credentials: Vec<StorageCredential>,
}

/// The catalog, as far as one table's storage goes.
#[async_trait]
pub(crate) trait Issuer: RemoteSigner {
    /// A grant with fresh keys for this location.
    async fn renew(&self, location: &str) -> Result<Grant>;

    /// Whether the catalog has offered to sign requests.
    fn signs(&self) -> bool;
}

/// What a catalog vended for one table. It applies to every file of that table, wherever the file lies, and to no other
/// table's files.
#[derive(Default)]
pub(crate) struct Vended {
    folders: Vec<String>,
    grant: Grant,
    issuer: Option<Arc<dyn Issuer>>,
}

struct Renewal {
    issuer: Arc<dyn Issuer>,
    location: String,
}

impl Grant {
    pub(crate) fn new(config: Config, mut credentials: Vec<StorageCredential>) -> Self {
        for credential in &mut credentials {
            credential.prefix = with_usual_scheme(&credential.prefix).into_owned();
        }
        Self { config, credentials }
    }

    /// Whether there is an S3 key for any location.
    pub(crate) fn has_s3_key(&self) -> bool {
        !self.credentials.is_empty() || has_s3_key(&self.config)
    }

    /// The index of the credential with the longest prefix of this location.
    pub(crate) fn credential_for(&self, location: &str) -> Option<usize> {
        let location = with_usual_scheme(location);
        let covering = self.credentials.iter().enumerate().filter(|(_, one)| location.starts_with(&one.prefix));
        covering.max_by_key(|(_, credential)| credential.prefix.len()).map(|(index, _)| index)
    }

    fn config_for(&self, location: &str) -> Config {
        match self.credential_for(location) {
            Some(index) => self.config.clone().under(&self.credentials[index].config),
            None => self.config.clone(),
        }
    }

    fn keys_for(&self, location: &str) -> Result<Keys> {
        let (config, store) = (self.config_for(location), store_of(location));
        Ok(Keys { options: store_options::translate(&config, store)?, expires: expiry(&config, store) })
    }
}

impl Vended {
    pub(crate) fn new(folders: &[String], grant: Grant, issuer: Arc<dyn Issuer>) -> Self {
        let folders = folders.iter().map(|folder| with_usual_scheme(folder).into_owned()).collect();
        Self { folders, grant, issuer: Some(issuer) }
    }

    /// Configures `storage` for the table's own folders, where all new files go.
    pub(crate) fn apply_to_folders(&self, storage: &Storage) -> Result<()> {
        let prefixes = self.grant.credentials.iter().map(|credential| &credential.prefix);
        for prefix in self.folders.iter().chain(prefixes.filter(|prefix| self.is_in_folders(prefix))) {
            if let Some(access) = self.access(prefix)? {
                storage.grant(prefix, &access)?;
            }
        }
        Ok(())
    }

    /// Configures `storage` for those of the table's files that lie elsewhere, as after `add_files` or a move.
    pub(crate) fn apply_to_files<'a>(&self, storage: &Storage, files: impl IntoIterator<Item = &'a str>) -> Result<()> {
        if self.issuer.is_none() {
            return Ok(());
        }
        let mut groups = BTreeMap::<_, Vec<&str>>::new();
        for file in files.into_iter().filter(|file| !self.is_in_folders(&with_usual_scheme(file))) {
            groups.entry((store_of(file), self.grant.credential_for(file))).or_default().push(file);
        }
        for files in groups.into_values() {
            if let Some(access) = self.access(files[0])? {
                storage.grant_files(&files, &access);
            }
        }
        Ok(())
    }

    fn is_in_folders(&self, location: &str) -> bool {
        self.folders.iter().any(|folder| location.starts_with(folder))
    }

    /// None if nothing was said about this location's store.
    fn access(&self, location: &str) -> Result<Option<Access>> {
        let Some(issuer) = self.issuer.clone() else { return Ok(None) };
        let keys = self.grant.keys_for(location)?;
        let options = keys.options.clone();
        // A key saves a request to the catalog for each one to the store.
        let delegate = if issuer.signs() && is_s3(location) && !has_s3_key(&self.grant.config_for(location)) {
            Some(Delegate::Signer(issuer))
        } else if keys.expires.is_some() {
            Some(Delegate::Keys(Arc::new(Lease::new(Renewal { issuer, location: location.to_owned() }, Some(keys)))))
        } else {
            None
        };
        Ok((delegate.is_some() || !options.is_empty()).then_some(Access { options, delegate }))
    }
}

#[async_trait]
impl KeySource for Renewal {
    async fn fetch(&self) -> Result<Keys> {
        let grant = self.issuer.renew(&self.location).await;
        grant.map_err(|error| error.context("cannot renew the table's storage keys"))?.keys_for(&self.location)
    }
}

pub(crate) fn is_s3(location: &str) -> bool {
    with_usual_scheme(location).starts_with("s3://")
}

/// One that was vended, or that the user's options name.
fn has_s3_key(config: &Config) -> bool {
    !store_options::aws_identity(config, &["s3", "client"]).is_empty()
}

/// When the vended keys of a store expire, if the catalog says. Polaris and Unity each have a name of their own for it.
fn expiry(config: &Config, (scheme, _): (&str, &str)) -> Option<SystemTime> {
    let (key, time) = match scheme {
        "s3" | "s3a" | "s3n" => ("s3.access-key-id", "s3.session-token-expires-at-ms"),
        "gs" | "gcs" => ("gcs.oauth2.token", "gcs.oauth2.token-expires-at"),
        "abfs" | "abfss" => ("adls.sas-token", "adls.sas-token-expires-at-ms"),
        _ => return None,
    };
    config.iter().find(|(name, value)| name.starts_with(key) && !value.is_empty())?;
    let says_when = |name: &str| name.starts_with(time) || matches!(name, "expiration-time" | "expires-at-ms");
    let earliest = config.iter().filter(|(name, _)| says_when(name)).filter_map(|(_, time)| time.parse().ok()).min()?;
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(earliest))
}

/// The scheme and authority of a URL. Both are empty for a plain path.
fn store_of(location: &str) -> (&str, &str) {
    let (scheme, rest) = location.split_once("://").unwrap_or_default();
    (scheme, rest.split('/').next().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_closest_credential_wins_over_the_table_config_in_any_spelling() {
        let table = "s3.access-key-id=old s3.session-token=old s3.session-token-expires-at-ms=1 client.role-arn=old";
        let credential = |prefix: &str, key| StorageCredential {
            prefix: prefix.into(),
            config: Config::of(&format!("s3.access-key-id={key} client.region=eu")),
        };
        let grant = Grant::new(Config::of(table), vec![credential("s3", "any"), credential("s3a://b/t", "mine")]);
        for (location, key) in [("s3://b/t/f", "mine"), ("s3n://b/t/f", "mine"), ("s3://other/f", "any")] {
            let Keys { options, expires } = grant.keys_for(location).unwrap();
            assert_eq!(options, [("aws_access_key_id".into(), key.into()), ("aws_region".into(), "eu".into())]);
            assert_eq!(expires, None);
        }
        assert_eq!(grant.keys_for("file:///t/f").unwrap().options, []);
    }

    #[test]
    fn each_cloud_has_its_own_name_for_the_expiry() {
        for (scheme, settings, expected) in [
            ("s3", "s3.access-key-id=k s3.session-token-expires-at-ms=7 gcs.oauth2.token-expires-at=1", Some(7)),
            ("s3", "s3.access-key-id=k expiration-time=7", Some(7)),
            ("s3", "expiration-time=7", None),
            ("gs", "gcs.oauth2.token=t gcs.oauth2.token-expires-at=7", Some(7)),
            ("abfss", "adls.sas-token.acct=t adls.sas-token-expires-at-ms.acct=7", Some(7)),
        ] {
            let expected = expected.map(|time| SystemTime::UNIX_EPOCH + Duration::from_millis(time));
            assert_eq!(expiry(&Config::of(settings), (scheme, "b")), expected, "{settings}");
        }
    }
}
