//! Keys that are replaced before they expire.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use lakecull_core::{Error, ErrorKind, Result};
use tokio::sync::Mutex;

/// How long before their expiry keys are replaced, as in Iceberg's Java library. Short-lived ones get half their life.
const MARGIN: Duration = Duration::from_secs(300);
/// The source is not asked again sooner, whatever it answered, so that the requests in flight share one answer.
const REST: Duration = Duration::from_secs(1);

/// Credentials for a store. They have no `Debug`.
pub struct Keys {
    /// Under the names of [`Access::options`](crate::Access::options).
    pub options: Vec<(String, String)>,
    /// None if they last.
    pub expires: Option<SystemTime>,
}

/// Where fresh keys come from.
#[async_trait]
pub trait KeySource: Send + Sync {
    /// Asks for them.
    async fn fetch(&self) -> Result<Keys>;
}

/// The current keys of a source.
pub struct Lease {
    source: Box<dyn KeySource>,
    held: Mutex<Option<Held>>,
}

struct Held {
    outcome: Result<Arc<Keys>, (ErrorKind, String)>,
    /// By the wall clock, which goes on while a laptop sleeps.
    renew_at: Option<SystemTime>,
}

impl Keys {
    pub(crate) fn get(&self, name: &str) -> Option<String> {
        self.options.iter().rfind(|(key, _)| key == name).map(|(_, value)| value.clone())
    }
}

impl Lease {
    /// Starts with `first`, or else asks the source on first use.
    pub fn new(source: impl KeySource + 'static, first: Option<Keys>) -> Self {
        Self { source: Box::new(source), held: Mutex::new(first.map(|keys| Held::new(Arc::new(keys), Duration::ZERO))) }
    }

    pub(crate) async fn keys(&self) -> Result<Arc<Keys>> {
        let mut slot = self.held.lock().await;
        let held = match &mut *slot {
            Some(held) if held.renew_at.is_none_or(|time| SystemTime::now() < time) => held,
            stale => {
                let fetched = self.source.fetch().await;
                let now = SystemTime::now();
                let old = stale.take().and_then(|held| held.outcome.ok()).filter(|keys| keys.expires > Some(now));
                stale.insert(match (fetched, old) {
                    (Ok(keys), _) => Held::new(Arc::new(keys), REST),
                    (Err(error), Some(old)) => {
                        tracing::debug!("keeping storage keys that are about to expire: {error}");
                        Held::new(old, REST)
                    }
                    (Err(error), None) => {
                        Held { outcome: Err((error.kind(), error.to_string())), renew_at: Some(now + REST) }
                    }
                })
            }
        };
        held.outcome.clone().map_err(|(kind, message)| Error::new(kind, message))
    }
}

impl Held {
    fn new(keys: Arc<Keys>, at_least: Duration) -> Self {
        let now = SystemTime::now();
        let renew_at = keys.expires.map(|expires| {
            let life = expires.duration_since(now).unwrap_or_default();
            now + (life - MARGIN.min(life / 2)).max(at_least)
        });
        Self { outcome: Ok(keys), renew_at }
    }
}

/// A lease as one cloud's client takes it.
pub(crate) struct Provider<T> {
    lease: Arc<Lease>,
    pick: fn(&Keys) -> Option<T>,
}

impl<T> Provider<T> {
    pub(crate) fn new(lease: &Arc<Lease>, pick: fn(&Keys) -> Option<T>) -> Arc<Self> {
        Arc::new(Self { lease: Arc::clone(lease), pick })
    }

    pub(crate) async fn current(&self) -> Result<T> {
        let keys = self.lease.keys().await?;
        (self.pick)(&keys).ok_or_else(|| {
            Error::unavailable("the credentials are incomplete, or hold a character that is not printable ASCII")
        })
    }
}

impl<T> std::fmt::Debug for Provider<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Provider")
    }
}

#[cfg(any(feature = "s3", feature = "gcs", feature = "azure"))]
#[async_trait]
impl<T: Send + Sync> object_store::CredentialProvider for Provider<T> {
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        let failed = |error: Error| object_store::Error::Generic { store: "credentials", source: error.into() };
        self.current().await.map(Arc::new).map_err(failed)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    struct Counted(Arc<AtomicUsize>, bool);

    #[async_trait]
    impl KeySource for Counted {
        async fn fetch(&self) -> Result<Keys> {
            self.0.fetch_add(1, Ordering::Relaxed);
            self.1.then(|| keys("new", SystemTime::now() + HOUR)).ok_or_else(|| Error::unavailable("down"))
        }
    }

    fn keys(name: &str, expires: SystemTime) -> Keys {
        Keys { options: vec![("key".into(), name.into())], expires: Some(expires) }
    }

    /// What three requests get from a lease whose renewal is due, and how often its source is asked.
    async fn when_due(expires: SystemTime, source_works: bool) -> (String, usize) {
        let asked = Arc::new(AtomicUsize::new(0));
        let lease = Lease::new(Counted(Arc::clone(&asked), source_works), Some(keys("old", expires)));
        lease.held.lock().await.as_mut().unwrap().renew_at = Some(SystemTime::UNIX_EPOCH);
        let (.., last) = tokio::join!(lease.keys(), lease.keys(), lease.keys());
        (last.map_or_else(|error| error.to_string(), |keys| keys.get("key").unwrap()), asked.load(Ordering::Relaxed))
    }

    #[tokio::test]
    async fn requests_share_one_renewal_and_outlast_a_failed_one() {
        let now = SystemTime::now();
        assert_eq!(when_due(now + HOUR, true).await, ("new".into(), 1));
        assert_eq!(when_due(now + HOUR, false).await, ("old".into(), 1));
        assert_eq!(when_due(now - HOUR, false).await, ("down".into(), 1));
    }

    #[test]
    fn keys_are_renewed_five_minutes_early_or_at_half_their_life() {
        for (life, early) in [(3600, 299..=300), (120, 50..=60)] {
            let expires = SystemTime::now() + Duration::from_secs(life);
            let renew_at = Held::new(Arc::new(keys("", expires)), REST).renew_at.unwrap();
            assert!(early.contains(&expires.duration_since(renew_at).unwrap().as_secs()));
        }
    }
}
