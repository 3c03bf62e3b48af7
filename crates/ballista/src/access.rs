//! What lets a client or an executor into a scheduler, and makes sure that it is the right one.

use std::fmt::{self, Write};
use std::path::PathBuf;

use sha2::{Digest, Sha256};

pub(crate) const SECRET_VARIABLE: &str = "LAKECULL_CLUSTER_SECRET";
pub(crate) const ROOT_VARIABLE: &str = "LAKECULL_CLUSTER_CA";

/// The cluster's shared secret, and the certificate that its scheduler must have.
#[derive(Clone, Default)]
pub struct Access {
    /// It is sent only over TLS, or to this machine.
    pub secret: Option<Vec<u8>>,
    /// A PEM file with the scheduler's certificate, or that of its authority. Without one there is no TLS.
    pub root_certificate: Option<PathBuf>,
}

impl Access {
    /// What `LAKECULL_CLUSTER_SECRET` and `LAKECULL_CLUSTER_CA` say. An empty one counts as unset.
    pub fn from_environment() -> Self {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        Self {
            secret: variable(SECRET_VARIABLE).map(|secret| secret.into_encoded_bytes()),
            root_certificate: variable(ROOT_VARIABLE).map(PathBuf::from),
        }
    }

    /// The `authorization` header. It holds a digest, so that a secret may have any characters.
    pub(crate) fn authorization(&self) -> Option<String> {
        let mut header = "Bearer ".to_owned();
        for byte in Sha256::digest(self.secret.as_ref()?) {
            let _ = write!(header, "{byte:02x}");
        }
        Some(header)
    }
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Access").field("root_certificate", &self.root_certificate).finish_non_exhaustive()
    }
}
