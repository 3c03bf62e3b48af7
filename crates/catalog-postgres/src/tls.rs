//! The TLS settings, and the connection that is made when they name a root certificate.

use std::net::IpAddr;
use std::path::PathBuf;

use lakecull_core::Result;
use lakecull_sql::Sources;
use lakecull_tls::{Relay, Trust};
use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgConnection, PgSslMode};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

/// The protocol's request for TLS: its length, and the code 80877103.
const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 4, 210, 22, 47];

/// Sets the driver's TLS options. If a root certificate applies, also returns what [`connect`] must trust.
pub(crate) fn resolve(
    mut options: PgConnectOptions,
    sources: &mut Sources<'_>,
) -> Result<(PgConnectOptions, Option<Trust>)> {
    use PgSslMode::{Allow, Disable, Prefer, Require, VerifyCa, VerifyFull};

    let expected = "sslmode must be disable, allow, prefer, require, verify-ca or verify-full";
    let mode: Option<PgSslMode> = sources.parse(&["sslmode"], "PGSSLMODE", expected)?;
    let roots = sources.get(&["sslrootcert"], "PGSSLROOTCERT")?.map(PathBuf::from);
    let revocations = sources.get(&["sslcrl"], "PGSSLCRL")?.map(PathBuf::from);
    let certificate = sources.get(&["sslcert"], "PGSSLCERT")?.map(PathBuf::from);
    let key = sources.get(&["sslkey"], "PGSSLKEY")?.map(PathBuf::from);
    let in_home = |name: &str| sources.in_home(".postgresql").map(|home| home.join(name)).filter(|file| file.exists());

    let names_system = roots.as_ref().is_some_and(|roots| roots.as_os_str() == "system");
    let mode = mode.unwrap_or(if names_system { VerifyFull } else { Prefer });
    let roots = match mode {
        VerifyFull if names_system => None,
        _ if names_system => return Err(Sources::invalid("sslrootcert=system needs sslmode=verify-full")),
        Disable | Allow => None,
        // libpq falls back to plain text when the default root rejects a server, so that root protects nothing here.
        Prefer => roots,
        Require | VerifyCa | VerifyFull => roots.or_else(|| in_home("root.crt")),
    };
    options = options.ssl_mode(mode);
    if let Some(roots) = roots {
        let revocations = revocations.or_else(|| in_home("root.crl"));
        let (host, checks_host) = (options.get_host().to_owned(), matches!(mode, VerifyFull));
        return Ok((options, Some(Trust { roots, revocations, host, checks_host, certificate, key })));
    }

    if matches!(mode, VerifyCa) {
        return Err(Sources::invalid(
            "sslmode=verify-ca needs sslrootcert, since anyone can get a certificate from the system's authorities; \
             to trust those, use verify-full",
        ));
    }
    if revocations.is_some() && !matches!(mode, Disable | Allow) {
        return Err(Sources::invalid("sslcrl needs sslrootcert to name the file of the list's authority"));
    }
    // The driver has read PGSSLROOTCERT too, and would take the word `system` for a path.
    options = options.ssl_root_cert_from_pem(Vec::new());
    if let Some(certificate) = certificate {
        options = options.ssl_client_cert(certificate);
    }
    if let Some(key) = key {
        options = options.ssl_client_key(key);
    }
    Ok((options, None))
}

/// Logs in, but only once the server has shown a certificate that `trust` accepts.
pub(crate) async fn connect(
    options: &PgConnectOptions,
    hostaddr: Option<IpAddr>,
    trust: &Trust,
) -> Result<PgConnection, sqlx::Error> {
    let (port, plain) = (options.get_port(), options.clone().ssl_mode(PgSslMode::Disable));
    // PostgreSQL offers no TLS on its Unix socket, and libpq asks for none there.
    if options.get_host().starts_with('/') {
        return plain.connect().await;
    }
    let mut server = match hostaddr {
        Some(address) => TcpStream::connect((address, port)).await?,
        None => TcpStream::connect((options.get_host(), port)).await?,
    };
    server.set_nodelay(true)?;
    server.write_all(&SSL_REQUEST).await?;
    match server.read_u8().await? {
        b'S' => {}
        b'N' if matches!(options.get_ssl_mode(), PgSslMode::Prefer) => return plain.connect().await,
        _ => return Err(sqlx::Error::Tls("server does not support TLS".into())),
    }
    let server = trust.handshake(Box::new(server)).await?;

    let relay = Relay::new(&format!(".s.PGSQL.{port}"))?;
    let relayed = plain.socket(relay.folder());
    let forwarding = async {
        lakecull_tls::forward(relay.accept().await?, server);
        Ok(())
    };
    let (connection, ()) = tokio::try_join!(relayed.connect(), forwarding)?;
    Ok(connection)
}
