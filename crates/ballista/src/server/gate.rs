//! Who may talk to the scheduler: TLS for each connection, and the secret for each request.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::{StatusCode, Version, header};
use axum::middleware::Next;
use axum::response::Response;
use axum::serve::Listener;
use lakecull_tls::Stream;
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};

use super::Outcome;
use crate::wire::{BUILD, BUILD_HEADER};

const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(20);

/// Passes on a request that comes from this build and, if the scheduler has a secret, carries it.
pub(super) async fn admit(
    State(authorization): State<Option<Arc<str>>>,
    request: Request,
    next: Next,
) -> Result<Response, StatusCode> {
    let [given, build] = [header::AUTHORIZATION.as_str(), BUILD_HEADER]
        .map(|name| request.headers().get(name).map(|value| value.as_bytes().to_vec()).unwrap_or_default());
    // Digests are compared, so that the time taken says nothing of the secret.
    if authorization.is_some_and(|expected| Sha256::digest(expected.as_bytes()) != Sha256::digest(given)) {
        return Err(StatusCode::UNAUTHORIZED);
    }
    // No browser speaks HTTP/2 without TLS, so no web page can reach a scheduler on loopback.
    if build != BUILD.as_bytes() || request.version() != Version::HTTP_2 {
        return Err(StatusCode::PRECONDITION_FAILED);
    }
    Ok(next.run(request).await)
}

/// Reads a certificate chain and its key.
pub(super) fn acceptor(certificate: &Path, key: &Path) -> Outcome<TlsAcceptor> {
    let read = |file: &Path| std::fs::read(file).map_err(|error| format!("cannot read {}: {error}", file.display()));
    // The parser's own errors quote the file, which may hold a key.
    let lacks = |file: &Path, kind: &str| format!("{} holds no {kind} in PEM format", file.display());
    let chain = CertificateDer::pem_slice_iter(&read(certificate)?).collect::<Result<Vec<_>, _>>();
    let chain = chain.ok().filter(|chain| !chain.is_empty()).ok_or_else(|| lacks(certificate, "certificate"))?;
    let private = PrivateKeyDer::from_pem_slice(&read(key)?).map_err(|_| lacks(key, "unencrypted private key"))?;
    #[allow(deprecated, reason = "the storage clients use ring, so a second provider would only add weight")]
    let provider = Arc::new(crypto::ring::default_provider());
    let config = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let config = config.with_no_client_auth().with_single_cert(chain, private);
    let mut config =
        config.map_err(|error| format!("{} does not suit {}: {error}", key.display(), certificate.display()))?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(TlsAcceptor::from(Arc::new(config)))
}

/// Accepts connections, with TLS if it has an acceptor. A slow handshake holds up no other.
pub(super) struct Entrance {
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    handshakes: JoinSet<Option<(Box<dyn Stream>, SocketAddr)>>,
}

impl Entrance {
    pub(super) fn new(listener: TcpListener, tls: Option<TlsAcceptor>) -> Self {
        Self { listener, tls, handshakes: JoinSet::new() }
    }
}

impl Listener for Entrance {
    type Io = Box<dyn Stream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (socket, peer) = tokio::select! {
                accepted = Listener::accept(&mut self.listener) => accepted,
                Some(handshake) = self.handshakes.join_next() => match handshake {
                    Ok(Some(secured)) => return secured,
                    _ => continue,
                },
            };
            let _ = socket.set_nodelay(true);
            let Some(tls) = &self.tls else { return (Box::new(socket), peer) };
            let handshake = tokio::time::timeout(HANDSHAKE_PATIENCE, tls.accept(socket));
            self.handshakes.spawn(async move { Some((Box::new(handshake.await.ok()?.ok()?) as Self::Io, peer)) });
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }
}
