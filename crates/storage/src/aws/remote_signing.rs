//! Has each request to S3 signed by a catalog, just before it is sent.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use lakecull_core::Result;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};

use super::{copy_head, headers_of};
use crate::{RemoteSigner, Request};

#[derive(Clone)]
pub(super) struct RemoteSigning {
    pub(super) signer: Arc<dyn RemoteSigner>,
    pub(super) region: String,
}

#[derive(Debug)]
struct SigningClient {
    signing: RemoteSigning,
    client: HttpClient,
}

impl RemoteSigning {
    async fn sign(&self, request: &mut HttpRequest) -> Result<()> {
        // The keys that a batch removes are in its body, and the signer checks each. No other body is sent to it.
        let is_batch_removal = request.uri().query().is_some_and(|query| query.trim_end_matches('=') == "delete");
        let mut head = Request {
            method: request.method().to_string(),
            url: request.uri().to_string(),
            headers: headers_of(request),
            body: request.body().as_bytes().filter(|_| is_batch_removal).cloned().unwrap_or_default(),
        };
        head.set_header("host", request.uri().authority().map(ToString::to_string).unwrap_or_default());
        head.set_header("x-amz-content-sha256", "UNSIGNED-PAYLOAD");
        self.signer.sign(&mut head, &self.region).await?;
        // The client sets it from the URL, which the signer may have changed.
        head.headers.retain(|(name, _)| name != "host");
        copy_head(&head, request)
    }
}

impl HttpConnector for RemoteSigning {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let client = ReqwestConnector::default().connect(options)?;
        Ok(HttpClient::new(SigningClient { signing: self.clone(), client }))
    }
}

#[async_trait]
impl HttpService for SigningClient {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        // This kind is not retried: the signer has tried again by itself.
        self.signing.sign(&mut request).await.map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
        self.client.execute(request).await
    }
}

impl fmt::Debug for RemoteSigning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("RemoteSigning")
    }
}
