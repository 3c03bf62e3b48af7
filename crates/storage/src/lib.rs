//! Durable, counted access to local and object storage.

mod batch_removal;
mod cloud;
mod folders;
mod guard;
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

pub use guard::{GuardedUpload, Uploads};
pub use local_file::LocalFile;
pub use meter::Usage;
pub use routes::with_usual_scheme;
pub use storage::{Storage, joined};
pub use upload::Upload;
pub use versions::{OldVersion, OldVersions};
