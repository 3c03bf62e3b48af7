use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::client::{WebPkiServerVerifier, verify_server_name};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme, crypto,
};

use crate::Stream;

/// Which server to accept, and what to show it. The files are PEM, and are read at each handshake.
#[derive(Clone, Debug)]
pub struct Trust {
    /// The only authorities that may have signed the server's certificate.
    pub roots: PathBuf,
    /// Lists of the certificates that those authorities have revoked.
    pub revocations: Option<PathBuf>,
    /// The server's name.
    pub host: String,
    /// Whether the certificate must be for `host`.
    pub checks_host: bool,
    /// The client's own certificate chain.
    pub certificate: Option<PathBuf>,
    /// The key of `certificate`.
    pub key: Option<PathBuf>,
}

impl Trust {
    /// Starts TLS on a connection.
    ///
    /// A file that cannot be used, or a server that is not accepted, gives an error of the kind `InvalidData`.
    pub async fn handshake(&self, server: Box<dyn Stream>) -> io::Result<Box<dyn Stream>> {
        let name = ServerName::try_from(self.host.clone()).map_err(invalid)?;
        match TlsConnector::from(Arc::new(self.config().await?)).connect(name, server).await {
            Ok(secured) => Ok(Box::new(secured)),
            Err(error) => {
                let roots = self.roots.display();
                Err(io::Error::new(error.kind(), format!("TLS with the roots in {roots} failed: {error}")))
            }
        }
    }

    async fn config(&self) -> io::Result<ClientConfig> {
        #[allow(
            deprecated,
            reason = "the other clients in the binary use ring, so a second provider would only add weight"
        )]
        let provider = Arc::new(crypto::ring::default_provider());
        let mut roots = RootCertStore::empty();
        let mut self_signed: Vec<CertificateDer<'static>> = read_pem(&self.roots, "root certificate").await?;
        for root in &self_signed {
            roots.add(root.clone()).map_err(|error| unusable(&self.roots, "root certificate", error))?;
        }
        let mut chain = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), Arc::clone(&provider));
        if let Some(file) = &self.revocations {
            chain = chain.with_crls(read_pem(file, "revocation list").await?).enforce_revocation_expiration();
            // The list is consulted only for a chain, so a root that stands alone would escape it.
            self_signed.clear();
        }
        let verifier = Verifier { chain: chain.build().map_err(invalid)?, self_signed, checks_host: self.checks_host };
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(invalid)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        match (&self.certificate, &self.key) {
            (None, None) => Ok(config.with_no_client_auth()),
            (Some(certificate), Some(key)) => {
                let key: PrivateKeyDer<'_> = read_pem(key, "unencrypted private key").await?.swap_remove(0);
                config.with_client_auth_cert(read_pem(certificate, "certificate").await?, key).map_err(invalid)
            }
            _ => Err(invalid("a client certificate and its key must be given together")),
        }
    }
}

/// The items of one kind in a PEM file. There is at least one.
async fn read_pem<T: PemObject>(file: &Path, kind: &str) -> io::Result<Vec<T>> {
    let text = tokio::fs::read(file).await.map_err(|error| unusable(file, kind, error))?;
    // The parser's own errors quote the file, which may hold a key.
    match T::pem_slice_iter(&text).collect::<Result<Vec<T>, _>>() {
        Ok(items) if !items.is_empty() => Ok(items),
        _ => Err(unusable(file, kind, "it holds none in PEM format")),
    }
}

fn unusable(file: &Path, kind: &str, cause: impl std::fmt::Display) -> io::Error {
    invalid(format!("cannot read the {kind} in {}: {cause}", file.display()))
}

fn invalid(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, error)
}

/// The standard verifier, but as in libpq the host name need not be checked and a server may show a root itself.
#[derive(Debug)]
struct Verifier {
    chain: Arc<WebPkiServerVerifier>,
    /// The roots that a server may show as its own certificate.
    self_signed: Vec<CertificateDer<'static>>,
    checks_host: bool,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.chain.verify_server_cert(certificate, intermediates, host, ocsp_response, now) {
            // rustls checks the name last, so these errors mean that the chain is good.
            Err(Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            )) if !self.checks_host => Ok(ServerCertVerified::assertion()),
            // `openssl req -x509` marks a certificate as an authority's. rustls has no variant for this objection, and
            // raises it only once the dates have passed their check.
            Err(Error::InvalidCertificate(CertificateError::Other(objection)))
                if objection.to_string() == "CaUsedAsEndEntity" && self.self_signed.contains(certificate) =>
            {
                if self.checks_host {
                    verify_server_name(&ParsedCertificate::try_from(certificate)?, host)?;
                }
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chain.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chain.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chain.supported_verify_schemes()
    }
}
