use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The AES key of one encrypted file.
///
/// `Debug` shows nothing of it. It does serialise, so a serialised file entry must never be stored unencrypted.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileKey(Arc<[u8; 16]>);

impl FileKey {
    /// The key with these bytes.
    pub fn new(bytes: [u8; 16]) -> Self {
        Self(Arc::new(bytes))
    }

    /// Its bytes, for a cipher or the catalog.
    pub fn expose(&self) -> &[u8; 16] {
        &self.0
    }
}

impl fmt::Debug for FileKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("FileKey(..)")
    }
}
