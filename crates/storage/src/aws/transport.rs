//! Carries the requests of `aws-config` over the HTTP client of `object_store`, so that there is one TLS library.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use aws_smithy_runtime_api::client::http::{
    HttpClient, HttpConnector, HttpConnectorFuture, HttpConnectorSettings, SharedHttpConnector,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::body::SdkBody;
use object_store::ClientOptions;
use object_store::client::{HttpConnector as _, ReqwestConnector};
use tokio::sync::OnceCell;

/// For connecting and for reading. The metadata service gets short ones, because most machines have none.
type Timeouts = (Option<Duration>, Option<Duration>);

#[derive(Clone, Debug, Default)]
pub(super) struct Transport(Arc<Mutex<HashMap<Timeouts, Connector>>>);

#[derive(Clone, Debug)]
struct Connector {
    timeouts: Timeouts,
    /// Made on first use, since loading the system's certificates takes longer than most commands do.
    client: Arc<OnceCell<object_store::client::HttpClient>>,
}

impl HttpClient for Transport {
    fn http_connector(&self, settings: &HttpConnectorSettings, _: &RuntimeComponents) -> SharedHttpConnector {
        let timeouts = (settings.connect_timeout(), settings.read_timeout());
        let mut connectors = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let connector = connectors.entry(timeouts).or_insert_with(|| Connector { timeouts, client: Arc::default() });
        SharedHttpConnector::new(connector.clone())
    }
}

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        HttpConnectorFuture::new(self.clone().exchange(request))
    }
}

impl Connector {
    async fn exchange(self, request: HttpRequest) -> Result<HttpResponse, ConnectorError> {
        let connect = || async {
            let mut options = ClientOptions::new().with_allow_http(true);
            if let Some(timeout) = self.timeouts.0 {
                options = options.with_connect_timeout(timeout);
            }
            if let Some(timeout) = self.timeouts.1 {
                options = options.with_timeout(timeout + self.timeouts.0.unwrap_or_default());
            }
            ReqwestConnector::default().connect(&options)
        };
        let client = self.client.get_or_try_init(connect).await.map_err(|error| ConnectorError::user(error.into()))?;
        let request = request.try_into_http1x().map_err(|error| ConnectorError::user(error.into()))?;
        // No request for credentials has a streaming body.
        let request = request.map(|body| body.bytes().unwrap_or_default().to_vec().into());
        let (head, body) =
            client.execute(request).await.map_err(|error| ConnectorError::io(error.into()))?.into_parts();
        let body = body.bytes().await.map_err(|error| ConnectorError::io(error.into()))?;
        let response = http::Response::from_parts(head, SdkBody::from(body));
        response.try_into().map_err(|error| ConnectorError::other(Box::new(error), None))
    }
}
