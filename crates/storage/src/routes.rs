//! Which store serves a location.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::path::{Component, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lakecull_core::{Error, Result};
use object_store::path::Path;

use crate::aws::Logins;
use crate::location::{Bucket, Location, split_scheme};
use crate::remote::Store;
use crate::{Access, AwsAccount, cloud};

#[derive(Default)]
pub(crate) struct Routes(Mutex<RoutingTable>);

/// Prefixes and locations are kept [with the usual scheme](with_usual_scheme).
#[derive(Default)]
struct RoutingTable {
    by_prefix: HashMap<String, Route>,
    by_file: HashMap<String, Arc<Clients>>,
    /// Every access that a route uses. Routes with the same access share their connections.
    configured: Vec<Arc<Clients>>,
    from_environment: Clients,
    logins: Logins,
}

enum Route {
    Given(Arc<Store>),
    Configured(Arc<Clients>),
}

/// A client per bucket, each built on first use.
#[derive(Default)]
struct Clients {
    access: Access,
    by_bucket: Mutex<HashMap<String, Arc<Store>>>,
}

pub(crate) enum Target {
    Local(PathBuf),
    Remote(Arc<Store>, Path),
}

/// The location with `s3://` for Hadoop's `s3a://` and `s3n://`, and `gs://` for `gcs://`. They name the same objects.
pub fn with_usual_scheme(location: &str) -> Cow<'_, str> {
    match location.split_once("://") {
        Some(("s3a" | "s3n", rest)) => format!("s3://{rest}").into(),
        Some(("gcs", rest)) => format!("gs://{rest}").into(),
        _ => location.into(),
    }
}

impl Routes {
    pub(crate) fn register(&self, prefix: &str, store: Store) {
        self.table().insert(prefix, Route::Given(Arc::new(store)));
    }

    pub(crate) fn configure(&self, prefix: &str, access: &Access) {
        let mut table = self.table();
        // A default region is no reason to pass over the user's own store.
        let is_only_a_region = access.delegate.is_none() && access.options.iter().all(|(key, _)| key == "aws_region");
        if is_only_a_region && matches!(table.route(&with_usual_scheme(prefix)), Some(Route::Given(_))) {
            return;
        }
        let clients = table.clients(access);
        table.insert(prefix, Route::Configured(clients));
    }

    pub(crate) fn configure_files(&self, locations: &[&str], access: &Access) {
        let mut table = self.table();
        let clients = table.clients(access);
        table.by_file.extend(locations.iter().map(|file| (with_usual_scheme(file).into_owned(), Arc::clone(&clients))));
    }

    pub(crate) fn aws_account(&self, options: &cloud::Options) -> Result<AwsAccount> {
        cloud::aws_account(options, &self.table().logins)
    }

    pub(crate) fn is_local(&self, location: &str) -> bool {
        matches!(Location::parse(location), Ok(Location::Local(_))) && self.table().route(location).is_none()
    }

    pub(crate) fn has_encryption_options(&self, location: &str) -> bool {
        match self.table().route(&with_usual_scheme(location)) {
            Some(Route::Configured(clients)) => clients.access.options.iter().any(|(key, _)| cloud::is_encryption(key)),
            Some(Route::Given(_)) | None => false,
        }
    }

    pub(crate) fn resolve(&self, location: &str) -> Result<Target> {
        let (parsed, key) = (Location::parse(location)?, with_usual_scheme(location));
        let table = self.table();
        let store = match (table.route(&key), table.by_file.get(&*key), parsed) {
            (Some(Route::Given(store)), ..) => Arc::clone(store),
            (.., Location::Local(path)) => return Ok(Target::Local(path.into())),
            (_, Some(clients), Location::Remote(bucket, _))
            | (Some(Route::Configured(clients)), None, Location::Remote(bucket, _)) => {
                clients.get(bucket, &table.logins)?
            }
            (None, None, Location::Remote(bucket, _)) => {
                table.from_environment.get(bucket, &table.logins).map_err(|error| error.context(location))?
            }
        };
        let path = match parsed {
            Location::Local(path) => Path::parse(from_root(path)),
            Location::Remote(_, path) => Path::parse(path),
        };
        let path = path.map_err(|error| Error::unsupported(format!("{location} cannot name an object: {error}")))?;
        Ok(Target::Remote(store, path))
    }

    fn table(&self) -> MutexGuard<'_, RoutingTable> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Shows only the prefixes, because options and clients hold keys.
impl fmt::Debug for Routes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.table().by_prefix.keys().filter(|prefix| Location::parse(prefix).is_ok())).finish()
    }
}

impl RoutingTable {
    fn insert(&mut self, prefix: &str, route: Route) {
        let mut prefix = with_usual_scheme(prefix).into_owned();
        // `s3://logs` must not capture `s3://logs-old`.
        if split_scheme(&prefix).is_some_and(|(_, rest)| !rest.is_empty() && !rest.contains('/')) {
            prefix.push('/');
        }
        self.by_prefix.insert(prefix, route);
    }

    /// The route with the longest prefix of this location.
    fn route(&self, location: &str) -> Option<&Route> {
        let matching = self.by_prefix.iter().filter(|(prefix, _)| location.starts_with(*prefix));
        matching.max_by_key(|(prefix, _)| prefix.len()).map(|(_, route)| route)
    }

    fn clients(&mut self, access: &Access) -> Arc<Clients> {
        self.configured.retain(|clients| Arc::strong_count(clients) > 1);
        if let Some(clients) = self.configured.iter().find(|clients| clients.access.is_same_as(access)) {
            return Arc::clone(clients);
        }
        let clients = Arc::new(Clients { access: access.clone(), by_bucket: Mutex::default() });
        self.configured.push(Arc::clone(&clients));
        clients
    }
}

impl Clients {
    fn get(&self, bucket: Bucket<'_>, logins: &Logins) -> Result<Arc<Store>> {
        if bucket.name.is_empty() {
            return Err(Error::invalid(format!("no bucket follows {}://", bucket.scheme)));
        }
        let key = format!("{}://{}", bucket.scheme, bucket.name);
        let mut by_bucket = self.by_bucket.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(store) = by_bucket.get(&key) {
            return Ok(Arc::clone(store));
        }
        let store = Arc::new(cloud::connect(bucket, &self.access, logins)?);
        by_bucket.insert(key, Arc::clone(&store));
        Ok(store)
    }
}

fn from_root(path: &str) -> String {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let names = absolute.components().filter(|part| *part != Component::RootDir);
    names.map(|part| part.as_os_str().to_string_lossy()).collect::<Vec<_>>().join("/")
}
