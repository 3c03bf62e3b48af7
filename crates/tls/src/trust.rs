use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::client::WebPkiServerVerifier;
use tokio_rustls::rustls::crypto::{self, CryptoProvider};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, SupportedCipherSuite, SupportedProtocolVersion, version};

use crate::Stream;
use crate::certificate::end_point_hash;
use crate::verifier::Verifier;

/// Which server to accept, and what to show it. The files are PEM, and are read at each handshake.
#[derive(Clone, Debug, Default)]
pub struct Trust {
    /// Who may have signed the server's certificate.
    pub roots: Roots,
    /// Files, or folders of files, that list the certificates which those authorities have revoked.
    pub revocations: Vec<PathBuf>,
    /// Whether the certificate must be for the host.
    pub checks_host: bool,
    /// The client's own certificate chain.
    pub certificate: Option<PathBuf>,
    /// The key of `certificate`.
    pub key: Option<PathBuf>,
    /// The versions of TLS to offer.
    pub versions: Versions,
    /// If not empty, the only cipher suites to offer, by names such as `TLS_AES_128_GCM_SHA256`.
    pub suites: Vec<String>,
    /// Keeps the host's name out of the handshake.
    pub hides_host: bool,
    /// The application protocol to announce.
    pub protocol: Option<&'static str>,
}

/// The authorities that are trusted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Roots {
    /// Any certificate will do.
    #[default]
    Any,
    /// The operating system's.
    System,
    /// Only those in these files, or folders of files.
    Named(Vec<PathBuf>),
}

/// Which of TLS 1.2 and 1.3 are offered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are the versions'")]
pub enum Versions {
    #[default]
    Both,
    Only12,
    Only13,
}

/// A connection on which TLS has started.
pub struct Secured {
    /// The connection.
    pub stream: Box<dyn Stream>,
    /// The `tls-server-end-point` channel binding, if the certificate's algorithm defines one.
    pub end_point: Option<Vec<u8>>,
}

impl Trust {
    /// Starts TLS on a connection to `host`.
    ///
    /// A file that cannot be used gives an error of the kind `InvalidInput`, and a server that is not accepted one of
    /// the kind `InvalidData`.
    pub async fn handshake(&self, server: Box<dyn Stream>, host: &str) -> io::Result<Secured> {
        let name = match ServerName::try_from(host.to_owned()) {
            Ok(name) => name,
            Err(error) if self.checks_host => return Err(invalid(error)),
            // A name that is not checked need not be one that TLS can carry, and an address is never sent.
            Err(_) => ServerName::from(std::net::Ipv4Addr::UNSPECIFIED),
        };
        let secured = TlsConnector::from(Arc::new(self.config()?)).connect(name, server).await.map_err(|error| {
            let roots = match &self.roots {
                Roots::Any => String::new(),
                Roots::System => " with the system's roots".to_owned(),
                Roots::Named(paths) => {
                    paths.iter().map(|path| format!(" with the roots in {}", path.display())).collect()
                }
            };
            io::Error::new(error.kind(), format!("TLS{roots} failed: {error}"))
        })?;
        let end_point = secured.get_ref().1.peer_certificates().and_then(|chain| end_point_hash(chain.first()?));
        Ok(Secured { stream: Box::new(secured), end_point })
    }

    fn config(&self) -> io::Result<ClientConfig> {
        #[allow(
            deprecated,
            reason = "the other clients in the binary use ring, so a second provider would only add weight"
        )]
        let mut provider = crypto::ring::default_provider();
        let name = |suite: &SupportedCipherSuite| suite.suite().as_str().unwrap_or_default().replace("TLS13_", "TLS_");
        provider.cipher_suites.retain(|suite| self.suites.is_empty() || self.suites.contains(&name(suite)));
        let provider = Arc::new(provider);
        let versions: &[&SupportedProtocolVersion] = match self.versions {
            Versions::Both => &[&version::TLS13, &version::TLS12],
            Versions::Only12 => &[&version::TLS12],
            Versions::Only13 => &[&version::TLS13],
        };
        let config = ClientConfig::builder_with_provider(Arc::clone(&provider))
            .with_protocol_versions(versions)
            .map_err(invalid)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(self.verifier(&provider)?));
        let mut config = match (&self.certificate, &self.key) {
            (None, _) => config.with_no_client_auth(),
            (Some(certificate), key) => {
                let chain = read_pem(certificate, "certificate")?;
                // One file may hold both.
                let file = key.as_ref().unwrap_or(certificate);
                let key: PrivateKeyDer<'_> = read_pem(file, "private key")
                    .map_err(|error| {
                        invalid(format!("{error}; an encrypted key must first go through `openssl pkey`"))
                    })?
                    .swap_remove(0);
                let key = provider.key_provider.load_private_key(key).map_err(invalid)?;
                // `with_client_auth_cert` would turn down a certificate of version 1.
                let identity = CertifiedKey::new(chain, key);
                config.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))
            }
        };
        config.enable_sni = !self.hides_host;
        config.alpn_protocols.extend(self.protocol.map(Vec::from));
        Ok(config)
    }

    fn verifier(&self, provider: &Arc<CryptoProvider>) -> io::Result<Verifier> {
        let (mut roots, mut named) = (RootCertStore::empty(), Vec::<CertificateDer<'static>>::new());
        match &self.roots {
            Roots::Any => {}
            Roots::System => {
                roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            }
            Roots::Named(paths) => {
                for path in paths {
                    for root in read_pem::<CertificateDer<'static>>(path, "root certificate")? {
                        roots.add(root.clone()).map_err(|error| unusable(path, "root certificate", error))?;
                        named.push(root);
                    }
                }
            }
        }
        let mut chain = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), Arc::clone(provider));
        for path in &self.revocations {
            chain = chain.with_crls(read_pem(path, "revocation list")?).enforce_revocation_expiration();
        }
        Ok(Verifier {
            chain: (self.roots != Roots::Any).then(|| chain.build()).transpose().map_err(invalid)?,
            named,
            checks_revocation: !self.revocations.is_empty(),
            checks_host: self.checks_host,
            algorithms: provider.signature_verification_algorithms,
        })
    }
}

/// The items of one kind in a PEM file, or in a folder of them. There is at least one.
fn read_pem<T: PemObject>(path: &Path, kind: &str) -> io::Result<Vec<T>> {
    let files = match path.is_dir() {
        true => hashed_files(path).map_err(|error| unusable(path, kind, error))?,
        false => vec![path.to_owned()],
    };
    let mut items = Vec::new();
    for file in files {
        let text = std::fs::read(&file).map_err(|error| unusable(&file, kind, error))?;
        for item in T::pem_slice_iter(&text) {
            // The parser's own errors quote the file, which may hold a key.
            items.push(item.map_err(|_| unusable(&file, kind, "it is not in PEM format"))?);
        }
    }
    let remedy = if path.is_dir() { " under a name that `openssl rehash` gives" } else { "" };
    match items.is_empty() {
        true => Err(unusable(path, kind, format!("it holds none in PEM format{remedy}"))),
        false => Ok(items),
    }
}

/// OpenSSL uses only the files with names like `1a2b3c4d.0`, so another one in the folder is not meant to be trusted.
fn hashed_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let is_hashed = |path: &PathBuf| {
        let parts = path.file_name().and_then(|name| name.to_str()?.split_once('.'));
        parts.is_some_and(|(hash, number)| {
            hash.len() == 8
                && u32::from_str_radix(hash, 16).is_ok()
                && number.trim_start_matches('r').parse::<u32>().is_ok()
        })
    };
    let paths = folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    Ok(paths.into_iter().filter(is_hashed).collect())
}

fn unusable(file: &Path, kind: &str, cause: impl std::fmt::Display) -> io::Error {
    invalid(format!("cannot read the {kind} in {}: {cause}", file.display()))
}

fn invalid(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, error)
}
