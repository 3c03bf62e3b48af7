//! Which certificates are accepted.

use std::sync::Arc;

use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::client::{WebPkiServerVerifier, verify_server_name};
use tokio_rustls::rustls::crypto::{self, WebPkiSupportedAlgorithms};
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{CertificateError, DigitallySignedStruct, Error, SignatureScheme};

use crate::certificate::{ALTERNATIVE_NAMES, Certificate, NAME_CONSTRAINTS};

/// The standard verifier, with what libpq and MySQL's client allow besides: no check of the host name or none at all,
/// and under a named root a server that shows the root itself, a certificate of version 1, or only a common name.
#[derive(Debug)]
pub(crate) struct Verifier {
    /// None accepts any certificate.
    pub(crate) chain: Option<Arc<WebPkiServerVerifier>>,
    /// The roots, if the user named them.
    pub(crate) named: Vec<CertificateDer<'static>>,
    /// The lists are consulted only by `chain`, so nothing may be accepted without it.
    pub(crate) checks_revocation: bool,
    pub(crate) checks_host: bool,
    pub(crate) algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    fn verify_version_1(&self, certificate: &Certificate<'_>, now: UnixTime) -> Result<(), Error> {
        let [from, until] = certificate.validity.map(|time| time.as_secs());
        let mut roots = self.named.iter().filter_map(|root| Certificate::parse(root));
        if now.as_secs() < from {
            Err(CertificateError::NotValidYet.into())
        } else if now.as_secs() > until {
            Err(CertificateError::Expired.into())
        } else if !self.checks_revocation && roots.any(|root| certificate.is_issued_by(&root, self.algorithms.all)) {
            Ok(())
        } else {
            Err(Error::General(
                "the server's certificate is of version 1, which is accepted only if its own issuer is among the named \
                 roots and there is no revocation list; name the issuer, or give the server one of version 3"
                    .to_owned(),
            ))
        }
    }

    fn verify_host(
        &self,
        shown: &CertificateDer<'_>,
        others: &[CertificateDer<'_>],
        host: &ServerName<'_>,
    ) -> Result<(), Error> {
        let is_constrained =
            |der: &CertificateDer<'_>| Certificate::parse(der).is_none_or(|one| one.has_extension(NAME_CONSTRAINTS));
        // rustls holds only the alternative names to an authority's constraints.
        let reads_common_name =
            !self.named.is_empty() && !self.named.iter().any(is_constrained) && !others.iter().any(is_constrained);
        match Certificate::parse(shown).filter(|one| reads_common_name && !one.has_extension(ALTERNATIVE_NAMES)) {
            Some(one) if one.common_name().is_some_and(|name| covers(name, &host.to_str())) => Ok(()),
            Some(_) => Err(CertificateError::NotValidForName.into()),
            None => verify_server_name(&ParsedCertificate::try_from(shown)?, host),
        }
    }

    /// Checks a handshake's signature if the certificate is of version 1.
    fn verify_by_version_1(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Option<Result<HandshakeSignatureValid, Error>> {
        let certificate = Certificate::parse(shown).filter(|certificate| certificate.is_version_1)?;
        let of_scheme = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let algorithms = of_scheme.flat_map(|(_, algorithms)| algorithms.iter().copied());
        Some(match certificate.has_signed(message, signed.signature(), algorithms) {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        })
    }
}

/// Whether a certificate's name is the host's. A leading `*` stands for one label.
fn covers(name: &str, host: &str) -> bool {
    match name.strip_prefix("*.") {
        Some(domain) => host.split_once('.').is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(domain)),
        None => name.eq_ignore_ascii_case(host),
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(chain) = &self.chain else { return Ok(ServerCertVerified::assertion()) };
        match Certificate::parse(shown).filter(|certificate| certificate.is_version_1) {
            Some(certificate) => self.verify_version_1(&certificate, now)?,
            None => match chain.verify_server_cert(shown, intermediates, host, ocsp_response, now) {
                // rustls checks the name last, so these errors mean that the chain is good.
                Err(Error::InvalidCertificate(
                    CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
                )) => {}
                // `openssl req -x509` marks a certificate as an authority's. rustls has no variant for this objection,
                // and raises it only once the dates have passed their check.
                Err(Error::InvalidCertificate(CertificateError::Other(objection)))
                    if objection.to_string() == "CaUsedAsEndEntity"
                        && !self.checks_revocation
                        && self.named.contains(shown) => {}
                verdict => return verdict,
            },
        }
        if self.checks_host {
            self.verify_host(shown, intermediates, host)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.verify_by_version_1(message, shown, signed)
            .unwrap_or_else(|| crypto::verify_tls12_signature(message, shown, signed, &self.algorithms))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.verify_by_version_1(message, shown, signed)
            .unwrap_or_else(|| crypto::verify_tls13_signature(message, shown, signed, &self.algorithms))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_one_label() {
        assert!(covers("*.example.com", "DB.Example.com") && covers("db", "DB"));
        assert!(!covers("*.example.com", "a.db.example.com") && !covers("*.example.com", "example.com"));
        assert!(!covers("*", "db") && !covers("db\0.other", "db"));
    }
}
