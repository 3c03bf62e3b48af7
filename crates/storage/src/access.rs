//! How a store is reached when options alone do not say: a catalog may renew its keys, or sign each request.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use lakecull_core::Result;

use crate::Lease;

/// What opens a store. It has no `Debug`, because it holds keys.
#[derive(Clone, Default)]
pub struct Access {
    /// Configuration keys of `object_store`, which override the environment's.
    ///
    /// S3 also takes `profile`, `assume_role_arn`, `assume_role_session_name`, `assume_role_external_id` and
    /// `bucket_in_host`, and GCS takes `google_bearer_token`.
    pub options: Vec<(String, String)>,
    /// Who vouches for each request, instead of a fixed key.
    pub delegate: Option<Delegate>,
}

/// A service that grants access to a store.
#[derive(Clone)]
pub enum Delegate {
    /// It replaces the keys among the options before they expire.
    Keys(Arc<Lease>),
    /// It signs each request to S3, and gives out no key.
    Signer(Arc<dyn RemoteSigner>),
}

/// Signs requests to S3 with keys that this process never sees.
#[async_trait]
pub trait RemoteSigner: Send + Sync {
    /// Signers with the same id sign the same requests.
    fn id(&self) -> &str;

    /// Adds the signature's headers, and may change the URL. The body is there only if a signer has to read it.
    async fn sign(&self, request: &mut Request, region: &str) -> Result<()>;
}

/// An HTTP request that is about to be signed. It has no `Debug`, because headers hold tokens.
#[derive(Clone)]
pub struct Request {
    /// In upper case.
    pub method: String,
    /// Escaped, as it is sent.
    pub url: String,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    /// Empty if there is none.
    pub body: Bytes,
}

impl Access {
    /// Whether the two can share their clients.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        let same_delegate = match (&self.delegate, &other.delegate) {
            (None, None) | (Some(Delegate::Keys(_)), Some(Delegate::Keys(_))) => true,
            (Some(Delegate::Signer(one)), Some(Delegate::Signer(other))) => one.id() == other.id(),
            _ => false,
        };
        same_delegate && self.options == other.options
    }
}

impl Request {
    /// Replaces the header, or adds it.
    pub fn set_header(&mut self, name: &str, value: impl Into<String>) {
        let name = name.to_ascii_lowercase();
        self.headers.retain(|(other, _)| *other != name);
        self.headers.push((name, value.into()));
    }
}
