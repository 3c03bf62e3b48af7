//! The connection of a client or an executor to the scheduler.

use std::error::Error as StdError;
use std::io;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use lakecull_core::{Error, ErrorKind, Result};
use lakecull_tls::{Roots, Stream, Trust};
use serde::de::DeserializeOwned;
use tokio::net::TcpStream;
use tonic::body::Body;
use tonic::codegen::http::{HeaderMap, HeaderValue, Method, Request, StatusCode, Uri, header};
use tonic::transport::{Channel, Endpoint};
use tower::ServiceExt;

use crate::access::{ROOT_VARIABLE, SECRET_VARIABLE};
use crate::wire::{self, BUILD, BUILD_HEADER, CALL_PATH, Call, SAME_SOURCE};
use crate::{Access, Address};

const PING_EVERY: Duration = Duration::from_secs(5);
const SILENCE: Duration = Duration::from_secs(20);
/// A call may wait a minute for a client, and a large one takes longer to send.
const CALL_SECONDS: u64 = 90;
const SLOWEST_BYTES_PER_SECOND: u64 = 100_000;
/// How long a call is tried again after its first failure.
const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(250);

/// It connects on first use, and again after a failure. Cloning is cheap.
#[derive(Clone, Debug)]
pub(crate) struct Link {
    pub(crate) address: Address,
    pub(crate) channel: Channel,
    headers: HeaderMap,
}

impl Link {
    pub(crate) fn new(address: &Address, access: &Access) -> Result<Self> {
        let mut headers = HeaderMap::new();
        headers.insert(BUILD_HEADER, HeaderValue::from_static(BUILD));
        if let Some(Ok(mut value)) = access.authorization().map(HeaderValue::try_from) {
            if access.root_certificate.is_none() && !address.is_loopback() {
                return Err(Error::invalid(format!(
                    "the cluster's secret is not sent to {address} without TLS; set {ROOT_VARIABLE} to the scheduler's \
                     certificate"
                )));
            }
            value.set_sensitive(true);
            headers.insert(header::AUTHORIZATION, value);
        }
        let endpoint = Endpoint::from_shared(format!("http://{}", address.authority()))
            .map_err(|error| Error::invalid(format!("{address} is no address: {error}")))?
            .connect_timeout(SILENCE)
            .http2_keep_alive_interval(PING_EVERY)
            .keep_alive_timeout(SILENCE);
        let (to, access) = (address.clone(), access.clone());
        let connector = tower::service_fn(move |_: Uri| connect(to.clone(), access.clone()));
        Ok(Self { address: address.clone(), channel: endpoint.connect_with_connector_lazy(connector), headers })
    }

    /// Adds what the scheduler asks of every request.
    pub(crate) fn signed<B>(&self, mut request: Request<B>) -> Request<B> {
        request.headers_mut().extend(self.headers.clone());
        request
    }

    /// The first call, whose failure is more likely a mistake than an outage.
    pub(crate) async fn greet<T: DeserializeOwned>(&self, call: &Call) -> Result<T> {
        self.call_once(call).await.map_err(|error| match error.kind() {
            ErrorKind::Unavailable => Error::unavailable(format!(
                "cannot reach the scheduler at {}: {error}; check that lakecull-scheduler runs there, and that \
                 {ROOT_VARIABLE} names its certificate if it has one",
                self.address
            )),
            _ => error,
        })
    }

    /// Makes a call, and again for a while if the connection fails.
    pub(crate) async fn call<T: DeserializeOwned>(&self, call: &Call) -> Result<T> {
        let (body, mut first_failure) = (Bytes::from(wire::encode(call)?), None);
        loop {
            let error = match self.send(body.clone()).await {
                Err(error) if error.kind() == ErrorKind::Unavailable => error,
                outcome => return outcome,
            };
            if first_failure.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                return Err(self.lost(&error.to_string()));
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    pub(crate) async fn call_once<T: DeserializeOwned>(&self, call: &Call) -> Result<T> {
        self.send(wire::encode(call)?.into()).await
    }

    pub(crate) fn lost(&self, cause: &str) -> Error {
        Error::unavailable(format!("lost the scheduler at {} ({cause})", self.address))
    }

    async fn send<T: DeserializeOwned>(&self, body: Bytes) -> Result<T> {
        let limit = Duration::from_secs(CALL_SECONDS + body.len() as u64 / SLOWEST_BYTES_PER_SECOND);
        let mut request = self.signed(Request::new(Body::new(Full::new(body))));
        (*request.method_mut(), *request.uri_mut()) = (Method::POST, Uri::from_static(CALL_PATH));
        let response = tokio::time::timeout(limit, self.channel.clone().oneshot(request)).await;
        let response = response.map_err(|error| broken(&error))?.map_err(|error| broken(&error))?;
        let (head, body) = response.into_parts();
        let address = &self.address;
        match head.status {
            StatusCode::OK => wire::decode(body.collect().await.map_err(|error| broken(&error))?.to_bytes()),
            StatusCode::UNAUTHORIZED => Err(Error::invalid(format!(
                "the scheduler at {address} asks for {} secret; set {SECRET_VARIABLE} as it is set there",
                if self.headers.contains_key(header::AUTHORIZATION) { "another" } else { "a" }
            ))),
            status if status.is_server_error() => Err(Error::unavailable(format!("it answers {status}"))),
            _ => Err(Error::unsupported(format!(
                "the server at {address} is not the scheduler of lakecull {BUILD}; {SAME_SOURCE}"
            ))),
        }
    }
}

async fn connect(address: Address, access: Access) -> io::Result<TokioIo<Box<dyn Stream>>> {
    let socket = TcpStream::connect((address.host(), address.port())).await?;
    socket.set_nodelay(true)?;
    let Some(roots) = access.root_certificate else { return Ok(TokioIo::new(Box::new(socket))) };
    let trust = Trust { roots: Roots::Named(vec![roots]), checks_host: true, protocol: Some("h2"), ..Trust::default() };
    Ok(TokioIo::new(trust.handshake(Box::new(socket), address.host()).await?.stream))
}

fn broken(error: &(dyn StdError + 'static)) -> Error {
    let root_cause = std::iter::successors(Some(error), |error| (*error).source()).last();
    Error::unavailable(root_cause.unwrap_or(error).to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// No call is made, so nothing connects.
    #[tokio::test]
    async fn the_secret_leaves_this_machine_only_over_tls_and_is_never_shown() {
        let plain = Access { secret: Some(b"open sesame".to_vec()), root_certificate: None };
        let secured = Access { root_certificate: Some("root.pem".into()), ..plain.clone() };
        let link = |address: &str, access| Link::new(&address.parse().unwrap(), access);
        assert!(link("df://scheduler.invalid", &plain).unwrap_err().to_string().contains("without TLS"));
        for link in [link("df://scheduler.invalid", &secured), link("df://127.0.0.1", &plain)] {
            let shown = format!("{:?} {plain:?}", link.unwrap());
            assert!(!shown.contains("Bearer") && !shown.contains("secret"), "{shown}");
        }
    }
}
