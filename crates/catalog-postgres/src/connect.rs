//! Trying each server of the list, with TLS and without, in libpq's order.

use std::io;

use bytes::BytesMut;
use lakecull_sql::{Connection, ErrorClass, SqlError};
use lakecull_tls::{Roots, Stream};
use postgres_protocol::message::frontend;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::connection::PostgresConnection;
use crate::login::Failure;
use crate::options::{Options, Server};
use crate::tls::Mode;
use crate::wire::{Wire, not_postgres};

/// The SQLSTATE with which `pg_hba.conf` turns a connection down. A wrong password has another.
const NOT_AUTHORISED: &str = "28000";

pub(crate) async fn connect(options: &Options) -> Result<PostgresConnection, SqlError> {
    let mut servers: Vec<&Server> = options.servers.iter().collect();
    if options.shuffles {
        fastrand::shuffle(&mut servers);
    }
    let (mut class, mut reasons) = (ErrorClass::Lost, Vec::new());
    let pass = |target: &Option<&'static str>| servers.iter().map(|server| (*target, *server)).collect::<Vec<_>>();
    let candidates: Vec<_> = options.targets.iter().flat_map(pass).collect();
    for (target, server) in candidates {
        let outcome =
            tokio::time::timeout(options.timeout, reach(options, server, target)).await.unwrap_or_else(|_| {
                Err(SqlError::new(ErrorClass::Lost, format!("no answer within {} s", options.timeout.as_secs())))
            });
        // Only a server that is down or of the wrong kind is passed over. One that refuses the login has the last word.
        let (error, is_final) = match outcome {
            Ok(Some(connection)) => return Ok(connection),
            Ok(None) => {
                (SqlError::new(ErrorClass::Other, "the server is not what target_session_attrs asks for"), false)
            }
            Err(error) => (error.clone(), error.class() != ErrorClass::Lost),
        };
        class = error.class();
        reasons.push(if servers.len() > 1 { format!("{server}: {error}") } else { error.to_string() });
        if is_final {
            break;
        }
    }
    reasons.dedup();
    Err(SqlError::new(class, reasons.join("; ")))
}

/// None if `target`, an expression, is not true on this server.
async fn reach(
    options: &Options,
    server: &Server,
    target: Option<&str>,
) -> Result<Option<PostgresConnection>, SqlError> {
    let mut connection = PostgresConnection(negotiate(options, server).await?);
    let Some(target) = target else { return Ok(Some(connection)) };
    let mut fits = false;
    connection.run(&[format!("SELECT 1 WHERE {target}")], &mut |_, _| fits = true).await?;
    if fits {
        return Ok(Some(connection));
    }
    Box::new(connection).close().await;
    Ok(None)
}

async fn negotiate(options: &Options, server: &Server) -> Result<Wire, SqlError> {
    // PostgreSQL offers no TLS on its Unix socket, and libpq asks for none there.
    let mode = if server.is_socket() { Mode::Disable } else { options.tls.mode };
    let mut attempt = Attempt { options, server, began_tls: false, is_secured: false };
    let first = match attempt.run(mode).await {
        Ok(wire) => return Ok(wire),
        Err(failure) => failure,
    };
    let other_way = match (mode, &first) {
        (Mode::Allow, Failure::Refused(_)) => Mode::Require,
        // libpq also gives up TLS for a wrong password, and for a certificate that a named root rejects. That would
        // show the password to whoever is listening.
        (Mode::Prefer, Failure::Refused(refusal)) if attempt.is_secured && refusal.code == NOT_AUTHORISED => {
            Mode::Disable
        }
        (Mode::Prefer, Failure::Io(error))
            if attempt.began_tls
                && !attempt.is_secured
                && options.tls.trust.roots == Roots::Any
                && error.kind() != io::ErrorKind::InvalidInput =>
        {
            Mode::Disable
        }
        _ => return Err(first.error()),
    };
    attempt.run(other_way).await.map_err(|second| match (first.error(), second.error()) {
        (first, second) if first.to_string() == second.to_string() => first,
        (first, second) => {
            let (way, decisive) = if other_way == Mode::Disable { ("without", &second) } else { ("with", &first) };
            SqlError::new(decisive.class(), format!("{first}; and {way} TLS: {second}"))
        }
    })
}

/// One connection to one server, and how far its TLS got.
struct Attempt<'a> {
    options: &'a Options,
    server: &'a Server,
    began_tls: bool,
    is_secured: bool,
}

impl Attempt<'_> {
    async fn run(&mut self, mode: Mode) -> Result<Wire, Failure> {
        let Options { tls, login, tcp, .. } = self.options;
        let (mut stream, mut end_point) = (crate::socket::open(self.server, tcp).await?, None);
        if mode >= Mode::Prefer && (tls.is_direct || offers_tls(&mut stream).await?) {
            self.began_tls = true;
            let secured = tls.trust.handshake(stream, &self.server.host).await?;
            (stream, end_point, self.is_secured) = (secured.stream, secured.end_point, true);
        } else if mode > Mode::Prefer {
            return Err(Failure::Declined("the server does not support TLS".to_owned()));
        }
        let mut wire = Wire::new(stream);
        login.log_in(&mut wire, &self.server.password, end_point).await?;
        Ok(wire)
    }
}

/// Reads one byte and no more, so that nothing which was sent before TLS can pass for a message within it.
async fn offers_tls(stream: &mut Box<dyn Stream>) -> io::Result<bool> {
    let mut request = BytesMut::new();
    frontend::ssl_request(&mut request);
    stream.write_all(&request).await?;
    match stream.read_u8().await? {
        b'S' => Ok(true),
        b'N' => Ok(false),
        b'E' => Err(io::Error::other("the server could not start a session")),
        _ => Err(not_postgres()),
    }
}
