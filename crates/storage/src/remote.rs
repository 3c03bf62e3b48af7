//! An object store, and what its errors mean.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;
use lakecull_core::{Error, ListedFile};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};

use crate::redact;
use crate::versions::Versioning;

/// Fetching this much more costs less than another request.
pub(crate) const LARGEST_GAP: u64 = 256 << 10;

/// Has no `Debug`, because a client's can show its keys.
pub(crate) struct Store {
    pub(crate) client: Arc<dyn ObjectStore>,
    pub(crate) versioning: Option<Box<dyn Versioning>>,
    pub(crate) secrets: Vec<String>,
}

impl Store {
    /// As much of the span as the object holds.
    pub(crate) async fn read_span(&self, path: &Path, span: Range<u64>) -> object_store::Result<Bytes> {
        match self.client.get_range(path, span).await {
            Err(error) if starts_past_the_end(&error) => Ok(Bytes::new()),
            result => result,
        }
    }

    /// Every object below a folder, by its path within it.
    pub(crate) async fn list(&self, folder: &Path) -> object_store::Result<Vec<ListedFile>> {
        let listing = self.client.list(Some(folder)).try_filter_map(|object| async move {
            let name = object.location.as_ref().strip_prefix(folder.as_ref()).map(|name| name.trim_start_matches('/'));
            Ok(name.map(|name| ListedFile { location: name.into(), size: object.size, modified: object.last_modified }))
        });
        listing.try_collect().await
    }

    pub(crate) async fn remove(&self, path: &Path) -> object_store::Result<()> {
        match self.client.delete(path).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            result => result,
        }
    }

    /// The store's error is not kept as the source, since only its description has been cleared of secrets.
    pub(crate) fn failure(&self, verb: &str, location: &str, error: &object_store::Error) -> Error {
        let cause = redact::describe(error, &self.secrets);
        let no_bucket = cause.contains("NoSuchBucket") || cause.contains("ContainerNotFound");
        let remedy = match error {
            object_store::Error::NotFound { .. } if verb == "read" && !no_bucket => {
                return Error::not_found(format!("{location} does not exist"));
            }
            object_store::Error::PermissionDenied { .. } | object_store::Error::Unauthenticated { .. } => {
                "; check the credentials and what they allow"
            }
            _ => "",
        };
        Error::unavailable(format!("cannot {verb} {location}: {cause}{remedy}"))
    }
}

/// `object_store` has no variant for this, so it is known by the words of HTTP and of the stores that have no server.
fn starts_past_the_end(error: &object_store::Error) -> bool {
    let text = error.to_string();
    let phrases = ["416 Range Not Satisfiable", "Wanted range starting at", "Requested range was invalid"];
    phrases.iter().any(|phrase| text.contains(phrase))
}
