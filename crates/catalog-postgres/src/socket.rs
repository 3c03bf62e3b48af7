//! The connection beneath TLS: a Unix socket, or TCP with libpq's settings for noticing a dead peer.

use std::io;
use std::path::Path;
use std::time::Duration;

use lakecull_core::Result;
use lakecull_sql::Sources;
use lakecull_tls::Stream;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;

use crate::options::Server;

pub(crate) struct Tcp {
    keepalive: Option<TcpKeepalive>,
    #[cfg_attr(
        not(target_os = "linux"),
        expect(dead_code, reason = "only Linux has it, and libpq ignores it elsewhere")
    )]
    user_timeout: Option<Duration>,
}

impl Tcp {
    pub(crate) fn resolve(sources: &mut Sources<'_>) -> Result<Self> {
        let mut number = |key: &str| {
            let parse =
                |text: String| text.parse::<i32>().map_err(|_| Sources::invalid(&format!("{key} must be a number")));
            sources.in_address(&[key]).map(parse).transpose()
        };
        let is_on = number("keepalives")? != Some(0);
        // Zero or less leaves the system's default.
        let mut positive = |key| number(key).map(|number| number.filter(|number| *number > 0).map(i32::unsigned_abs));
        let mut keepalive = TcpKeepalive::new();
        if let Some(seconds) = positive("keepalives_idle")? {
            keepalive = keepalive.with_time(Duration::from_secs(seconds.into()));
        }
        if let Some(seconds) = positive("keepalives_interval")? {
            keepalive = keepalive.with_interval(Duration::from_secs(seconds.into()));
        }
        if let Some(count) = positive("keepalives_count")? {
            keepalive = keepalive.with_retries(count);
        }
        let user_timeout = positive("tcp_user_timeout")?.map(|millis| Duration::from_millis(millis.into()));
        Ok(Self { keepalive: is_on.then_some(keepalive), user_timeout })
    }
}

pub(crate) async fn open(server: &Server, tcp: &Tcp) -> io::Result<Box<dyn Stream>> {
    if server.is_socket() {
        // Linux's abstract sockets start with a NUL, which libpq writes as `@`.
        let folder = server.host.strip_prefix('@').map_or_else(|| server.host.clone(), |name| format!("\0{name}"));
        return lakecull_tls::connect_socket(&Path::new(&folder).join(file_name(server.port))).await;
    }
    let stream = match server.address {
        Some(address) => TcpStream::connect((address, server.port)).await?,
        None => TcpStream::connect((server.host.as_str(), server.port)).await?,
    };
    stream.set_nodelay(true)?;
    if let Some(keepalive) = &tcp.keepalive {
        SockRef::from(&stream).set_tcp_keepalive(keepalive)?;
    }
    #[cfg(target_os = "linux")]
    if tcp.user_timeout.is_some() {
        SockRef::from(&stream).set_tcp_user_timeout(tcp.user_timeout)?;
    }
    Ok(Box::new(stream))
}

/// Where builds of libpq look for a socket by default.
pub(crate) const DEFAULT_FOLDERS: [&str; 3] = ["/var/run/postgresql", "/run/postgresql", "/tmp"];

/// The one of those that has a local server's socket.
pub(crate) fn default_folder(port: u16) -> Option<&'static str> {
    DEFAULT_FOLDERS.into_iter().find(|folder| Path::new(folder).join(file_name(port)).exists())
}

fn file_name(port: u16) -> String {
    format!(".s.PGSQL.{port}")
}
