//! libpq's TLS settings.

use std::path::PathBuf;

use lakecull_core::Result;
use lakecull_sql::Sources;
use lakecull_tls::{Roots, Trust, Versions};

/// `sslmode`, from the weakest to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

pub(crate) struct Tls {
    pub(crate) mode: Mode,
    pub(crate) trust: Trust,
    /// Whether to start the handshake without asking first.
    pub(crate) is_direct: bool,
}

impl Tls {
    pub(crate) fn resolve(sources: &mut Sources<'_>) -> Result<Self> {
        let mut path = |key, variable| sources.get(&[key], variable).map(|path| path.map(PathBuf::from));
        let roots = path("sslrootcert", "PGSSLROOTCERT")?;
        let mut revocations =
            Vec::from_iter(path("sslcrl", "PGSSLCRL")?.into_iter().chain(path("sslcrldir", "PGSSLCRLDIR")?));
        let (certificate, key) = (path("sslcert", "PGSSLCERT")?, path("sslkey", "PGSSLKEY")?);

        let names_system = roots.as_ref().is_some_and(|roots| roots.as_os_str() == "system");
        let mode = mode(sources)?.unwrap_or(if names_system { Mode::VerifyFull } else { Mode::Prefer });
        let is_direct = match sources.get(&["sslnegotiation"], "PGSSLNEGOTIATION")?.as_deref() {
            None | Some("postgres") => false,
            Some("direct") if mode >= Mode::Require => true,
            Some(_) => {
                return Err(Sources::invalid(
                    "sslnegotiation must be postgres, or with sslmode=require or above, direct",
                ));
            }
        };
        let shows_certificate = sources.only("sslcertmode", "PGSSLCERTMODE", &["allow", "disable"])? != Some("disable");
        let hides_host = sources.get(&["sslsni"], "PGSSLSNI")?.is_some_and(|sni| sni != "1");
        let versions = versions(sources)?;

        let in_home =
            |name: &str| sources.in_home(".postgresql").map(|home| home.join(name)).filter(|file| file.exists());
        // libpq falls back to plain text when the default root rejects a server, so below `require` it protects nothing.
        let roots = match (mode, roots.or_else(|| in_home("root.crt").filter(|_| mode >= Mode::Require))) {
            (Mode::VerifyFull, _) if names_system => Roots::System,
            _ if names_system => return Err(Sources::invalid("sslrootcert=system needs sslmode=verify-full")),
            (_, Some(file)) => Roots::Named(vec![file]),
            (Mode::VerifyFull, None) => Roots::System,
            (Mode::VerifyCa, None) => {
                return Err(Sources::invalid(
                    "sslmode=verify-ca needs sslrootcert, since anyone can get a certificate from the system's \
                     authorities; to trust those, use verify-full",
                ));
            }
            (_, None) => Roots::Any,
        };
        match roots {
            Roots::Named(_) if revocations.is_empty() => revocations.extend(in_home("root.crl")),
            Roots::Any | Roots::System if !revocations.is_empty() && mode != Mode::Disable => {
                return Err(Sources::invalid("a revocation list needs sslrootcert to name the file of its authority"));
            }
            _ => {}
        }
        let trust = Trust {
            roots,
            revocations,
            checks_host: mode == Mode::VerifyFull,
            certificate: certificate.or_else(|| in_home("postgresql.crt")).filter(|_| shows_certificate),
            key: key.or_else(|| in_home("postgresql.key")),
            versions,
            suites: Vec::new(),
            hides_host,
            protocol: Some("postgresql"),
        };
        Ok(Self { mode, trust, is_direct })
    }
}

fn mode(sources: &mut Sources<'_>) -> Result<Option<Mode>> {
    // Two older ways to say `require`. The second is JDBC's.
    let in_address = sources.in_address(&["requiressl", "ssl"]).map(|value| match value.as_str() {
        "1" | "true" => "require".to_owned(),
        "0" | "false" => "prefer".to_owned(),
        _ => value,
    });
    let in_environment = sources.variable("PGREQUIRESSL")?.filter(|value| value != "0").map(|_| "require".to_owned());
    let name = sources.in_address(&["sslmode"]).or(in_address).or(sources.variable("PGSSLMODE")?).or(in_environment);
    let Some(name) = name else { return Ok(None) };
    Ok(Some(match name.to_ascii_lowercase().as_str() {
        "disable" => Mode::Disable,
        "allow" => Mode::Allow,
        "prefer" => Mode::Prefer,
        "require" => Mode::Require,
        "verify-ca" => Mode::VerifyCa,
        "verify-full" => Mode::VerifyFull,
        _ => return Err(Sources::invalid("sslmode must be disable, allow, prefer, require, verify-ca or verify-full")),
    }))
}

fn versions(sources: &mut Sources<'_>) -> Result<Versions> {
    const KNOWN: [&str; 4] = ["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"];
    let oldest = sources.only("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION", &KNOWN)?;
    let newest = sources.only("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION", &KNOWN[2..])?;
    match (oldest, newest) {
        (Some("TLSv1.3"), Some("TLSv1.2")) => Err(Sources::invalid("the oldest version of TLS is after the newest")),
        (Some("TLSv1.3"), _) => Ok(Versions::Only13),
        (_, Some("TLSv1.2")) => Ok(Versions::Only12),
        _ => Ok(Versions::Both),
    }
}
