//! Which store serves a location.

use std::collections::HashMap;
use std::fmt;
use std::path::{Component, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lakecull_core::{Error, Result};
use object_store::path::Path;

use crate::cloud;
use crate::location::{Bucket, Location, split_scheme};
use crate::remote::Store;

#[derive(Default)]
pub(crate) struct Routes(Mutex<Table>);

#[derive(Default)]
struct Table {
    by_prefix: HashMap<String, Route>,
    from_environment: Clients,
}

pub(crate) enum Route {
    Given(Arc<Store>),
    Configured(Clients),
}

/// A client per bucket, each built on first use.
#[derive(Default)]
pub(crate) struct Clients {
    options: Vec<(String, String)>,
    by_bucket: HashMap<String, Arc<Store>>,
}

pub(crate) enum Target {
    Local(PathBuf),
    Remote(Arc<Store>, Path),
}

impl Routes {
    pub(crate) fn add(&self, prefix: &str, route: Route) {
        // `s3://logs` must not capture `s3://logs-old`.
        let bare_bucket = split_scheme(prefix).is_some_and(|(_, rest)| !rest.is_empty() && !rest.contains('/'));
        let prefix = if bare_bucket { format!("{prefix}/") } else { prefix.to_owned() };
        self.table().by_prefix.insert(prefix, route);
    }

    pub(crate) fn is_local(&self, location: &str) -> bool {
        matches!(Location::parse(location), Ok(Location::Local(_)))
            && !self.table().by_prefix.keys().any(|prefix| location.starts_with(prefix))
    }

    pub(crate) fn resolve(&self, location: &str) -> Result<Target> {
        let parsed = Location::parse(location)?;
        let mut table = self.table();
        let Table { by_prefix, from_environment } = &mut *table;
        let matching = by_prefix.iter_mut().filter(|(prefix, _)| location.starts_with(*prefix));
        let store = match (matching.max_by_key(|(prefix, _)| prefix.len()), parsed) {
            (Some((_, Route::Given(store))), _) => Arc::clone(store),
            (_, Location::Local(path)) => return Ok(Target::Local(path.into())),
            (Some((_, Route::Configured(clients))), Location::Remote(bucket, _)) => clients.get(bucket)?,
            (None, Location::Remote(bucket, _)) => from_environment.get(bucket).map_err(|e| e.context(location))?,
        };
        let path = match parsed {
            Location::Local(path) => Path::parse(from_root(path)),
            Location::Remote(_, path) => Path::parse(path),
        };
        let path = path.map_err(|error| Error::unsupported(format!("{location} cannot name an object: {error}")))?;
        Ok(Target::Remote(store, path))
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Only the prefixes: options and clients hold keys.
impl fmt::Debug for Routes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.table().by_prefix.keys().filter(|prefix| Location::parse(prefix).is_ok())).finish()
    }
}

impl Clients {
    pub(crate) fn new(options: &cloud::Options) -> Self {
        Self { options: options.to_vec(), by_bucket: HashMap::new() }
    }

    fn get(&mut self, bucket: Bucket<'_>) -> Result<Arc<Store>> {
        if bucket.name.is_empty() {
            return Err(Error::invalid(format!("no bucket follows {}://", bucket.scheme)));
        }
        let key = format!("{}://{}", bucket.scheme, bucket.name);
        if let Some(store) = self.by_bucket.get(&key) {
            return Ok(Arc::clone(store));
        }
        let store = Arc::new(cloud::connect(bucket, &self.options)?);
        self.by_bucket.insert(key, Arc::clone(&store));
        Ok(store)
    }
}

fn from_root(path: &str) -> String {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let names = absolute.components().filter(|part| *part != Component::RootDir);
    names.map(|part| part.as_os_str().to_string_lossy()).collect::<Vec<_>>().join("/")
}
