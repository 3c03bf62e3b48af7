//! The earlier versions that a bucket keeps of objects that were removed or overwritten.

#[cfg(feature = "s3")]
pub(crate) mod s3;

use async_trait::async_trait;
use futures::TryStreamExt;
use lakecull_core::Result;
use object_store::ObjectStoreExt;
use object_store::path::Path;

use crate::remote::Store;
use crate::routes::Target;
use crate::{Storage, with_usual_scheme};

/// The id that S3 gives an object that was written without versioning.
const NO_VERSION: &str = "null";

/// What a store keeps below a folder that no ordinary listing shows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OldVersions {
    /// Exactly these. There are none on local disk, or in a bucket that never had versioning.
    Listed(Vec<OldVersion>),
    /// The bucket has versioning, but its versions cannot be listed, for this reason.
    Hidden(String),
    /// The store does not say whether it keeps any.
    Unknown,
}

/// An earlier content of an object, or the marker that an object's removal left under its name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OldVersion {
    /// The listed folder, as it was spelled, and then the object's path within it.
    pub location: String,
    /// Whether it only marks a removal, and has no content.
    pub is_marker: bool,
    id: String,
}

/// One version of an object, as a store lists it.
pub(crate) struct Version {
    pub(crate) key: String,
    pub(crate) id: String,
    pub(crate) is_latest: bool,
    pub(crate) is_marker: bool,
}

/// The calls for versions and unfinished uploads, which `object_store` lacks.
#[async_trait]
pub(crate) trait Versioning: Send + Sync {
    /// Every version of each key that starts with `prefix`. `NotSupported` if the store or the caller's rights forbid it.
    async fn list(&self, prefix: &str) -> object_store::Result<Vec<Version>>;

    /// Removes one version for good. `NotSupported` if the store or the caller's rights forbid it.
    async fn remove(&self, path: &Path, id: &str) -> object_store::Result<()>;

    /// Aborts the unfinished uploads of one object. `NotSupported` if the store or the caller's rights forbid it.
    async fn abort_uploads(&self, path: &Path) -> object_store::Result<()>;
}

impl Storage {
    /// Like [`remove`](Self::remove), and removes every version of the object that the store lets go.
    ///
    /// A version that is locked, or that the credentials may not remove, stays and is no error: ask
    /// [`old_versions`](Self::old_versions) afterwards. The current version goes last, so an object that an interrupted
    /// call has left something of is still listed.
    pub async fn remove_with_versions(&self, location: &str) -> Result<()> {
        let Target::Remote(store, path) = self.target(location)? else { return self.remove(location).await };
        let Some(versioning) = &store.versioning else { return self.remove(location).await };
        let listing = unless_forbidden(versioning.list(path.as_ref()));
        let Ok(mut versions) = self.request(&store, "list the versions of", location, listing).await? else {
            return self.remove(location).await;
        };
        versions.retain(|version| version.key == path.as_ref());
        versions.sort_by_key(|version| version.is_latest);
        for version in versions {
            let removal = unless_forbidden(versioning.remove(&path, &version.id));
            if self.request(&store, "remove a version of", location, removal).await?.is_err() {
                // Without the current version, an older one that stays would become the object again.
                return self.remove(location).await;
            }
        }
        Ok(())
    }

    /// Removes the parts of a file whose writer has died, where the store allows that. No listing shows them.
    pub(crate) async fn abort_uploads(&self, location: &str) -> Result<()> {
        let Target::Remote(store, path) = self.target(location)? else { return Ok(()) };
        let Some(versioning) = &store.versioning else { return Ok(()) };
        let abort = unless_forbidden(versioning.abort_uploads(&path));
        self.request(&store, "abort the upload of", location, abort).await.map(drop)
    }

    /// Whether the store lists an object below this folder that was written under versioning.
    pub async fn has_versions(&self, folder: &str) -> Result<bool> {
        let Target::Remote(store, path) = self.target(folder)? else { return Ok(false) };
        let Some(versioning) = &store.versioning else { return Ok(false) };
        let prefix = prefix_of(&path);
        let versions = self.request(&store, "list the versions in", folder, unless_forbidden(versioning.list(&prefix)));
        Ok(versions.await?.is_ok_and(|versions| versions.iter().any(|version| version.id != NO_VERSION)))
    }

    /// The old versions of every object below a folder, contents before markers.
    pub async fn old_versions(&self, folder: &str) -> Result<OldVersions> {
        let base = format!("{}/", folder.trim_end_matches('/'));
        let Target::Remote(store, path) = self.target(&base)? else { return Ok(OldVersions::Listed(Vec::new())) };
        let Some(versioning) = &store.versioning else {
            let reason = "lakecull lists versions only through its own S3 client";
            return self.judge_by_an_object(&store, &path, &base, reason.to_owned()).await;
        };
        let prefix = prefix_of(&path);
        let listing = unless_forbidden(versioning.list(&prefix));
        let versions = match self.request(&store, "list the versions in", folder, listing).await? {
            Ok(versions) => versions,
            Err(reason) => return self.judge_by_an_object(&store, &path, &base, reason).await,
        };
        let old =
            versions.into_iter().filter(|version| version.is_marker || !version.is_latest).filter_map(|version| {
                let location = format!("{base}{}", version.key.strip_prefix(&prefix)?);
                Some(OldVersion { location, is_marker: version.is_marker, id: version.id })
            });
        let mut old: Vec<OldVersion> = old.collect();
        old.sort_by_key(|version| version.is_marker);
        Ok(OldVersions::Listed(old))
    }

    /// Removes an old version for good, and says whether the store allowed that.
    ///
    /// Remove an object's marker only after its contents, or the newest of them becomes the object again.
    pub async fn remove_old_version(&self, version: &OldVersion) -> Result<bool> {
        let Target::Remote(store, path) = self.target(&version.location)? else { return Ok(false) };
        let Some(versioning) = &store.versioning else { return Ok(false) };
        let removal = unless_forbidden(versioning.remove(&path, &version.id));
        Ok(self.request(&store, "remove a version of", &version.location, removal).await?.is_ok())
    }

    /// S3 and Azure give an object a version id only while versioning is on, so the newest object tells.
    async fn judge_by_an_object(&self, store: &Store, path: &Path, base: &str, reason: String) -> Result<OldVersions> {
        // Google numbers every object, with or without versioning.
        if with_usual_scheme(base).starts_with("gs://") {
            return Ok(OldVersions::Unknown);
        }
        let newest =
            store.client.list(Some(path)).try_fold(None, |newest: Option<object_store::ObjectMeta>, object| {
                let newer = newest.filter(|newest| newest.last_modified >= object.last_modified).unwrap_or(object);
                std::future::ready(Ok(Some(newer)))
            });
        let Some(newest) = self.request(store, "list", base, newest).await? else { return Ok(OldVersions::Unknown) };
        let version = self.request(store, "read", base, store.client.head(&newest.location)).await?.version;
        Ok(if version.is_some_and(|id| id != NO_VERSION) { OldVersions::Hidden(reason) } else { OldVersions::Unknown })
    }
}

fn prefix_of(folder: &Path) -> String {
    if folder.as_ref().is_empty() { String::new() } else { format!("{folder}/") }
}

/// Tells a refusal, which the receipt of an erasure reports, from a failure, which is worth another try.
async fn unless_forbidden<T>(
    request: impl Future<Output = object_store::Result<T>>,
) -> object_store::Result<Result<T, String>> {
    match request.await {
        Err(object_store::Error::NotSupported { source }) => Ok(Err(source.to_string())),
        other => other.map(Ok),
    }
}
