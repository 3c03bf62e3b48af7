//! Durable, counted access to local and object storage.

mod access;
#[cfg_attr(not(feature = "s3"), path = "aws/absent.rs")]
mod aws;
mod batch_removal;
mod cloud;
mod disk;
mod download;
mod folders;
mod guard;
#[cfg_attr(not(feature = "s3"), allow(dead_code, reason = "only the clients of clouds use a lease"))]
mod lease;
mod local;
mod local_file;
mod location;
mod meter;
mod ranges;
mod redact;
mod remote;
mod routes;
mod storage;
#[cfg(test)]
mod tests;
mod upload;
mod versions;

pub use access::{Access, Delegate, RemoteSigner, Request};
pub use aws::AwsAccount;
pub use guard::{GuardedUpload, Guardian, Uploads};
pub use lease::{KeySource, Keys, Lease};
pub use local_file::LocalFile;
pub use meter::Usage;
pub use routes::with_usual_scheme;
pub use storage::{Storage, is_self_managed, joined};
pub use upload::Upload;
pub use versions::{OldVersion, OldVersions};
