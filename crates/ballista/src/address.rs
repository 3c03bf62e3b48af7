use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use lakecull_core::{Error, Result};
use url::Url;

/// Where a scheduler listens. It parses from `df://HOST:PORT`; the port is 50050 unless given.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    host: String,
    port: u16,
}

impl Address {
    /// Ballista's usual port for a scheduler.
    pub const DEFAULT_PORT: u16 = 50050;

    /// The name or number of the host, without the brackets of a URL.
    pub fn host(&self) -> &str {
        self.host.trim_matches(['[', ']'])
    }

    /// The port.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Whether it is certain to be on this machine.
    pub fn is_loopback(&self) -> bool {
        self.host.eq_ignore_ascii_case("localhost") || self.host().parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }

    /// The host and the port, as in a URL.
    pub(crate) fn authority(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_bare = |url: &Url| {
            let has_more = url.password().is_some() || url.query().is_some() || url.fragment().is_some();
            url.scheme() == "df" && url.username().is_empty() && matches!(url.path(), "" | "/") && !has_more
        };
        let address = Url::parse(text).ok().filter(is_bare).and_then(|url| {
            Some(Self { host: url.host_str()?.to_owned(), port: url.port().unwrap_or(Self::DEFAULT_PORT) })
        });
        // The text is not repeated, since it may hold a password.
        address.ok_or_else(|| Error::invalid("write the cluster's address as df://HOST:PORT, with nothing more"))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "df://{}", self.authority())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_port_is_optional() {
        for (text, full) in [("df://a:1", "df://a:1"), ("df://a/", "df://a:50050"), ("df://[::1]:2", "df://[::1]:2")] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), full);
        }
    }

    #[test]
    fn only_a_certain_name_is_loopback() {
        let is_loopback = |host: &str| format!("df://{host}").parse::<Address>().unwrap().is_loopback();
        assert!(["127.0.0.1", "127.8.0.1", "[::1]", "LocalHost"].into_iter().all(is_loopback));
        assert!(
            !["0.0.0.0", "[::]", "192.0.2.1", "localhost.example", "127.0.0.1.example"].into_iter().any(is_loopback)
        );
    }

    #[test]
    fn anything_else_is_refused_and_not_repeated() {
        for text in ["", "a:1", "http://a:1", "df://", "df://a:99999", "df://u:secret@a:1", "df://a/secret", "df://a?x"]
        {
            let message = text.parse::<Address>().unwrap_err().to_string();
            assert!(message.contains("df://HOST:PORT") && !message.contains("secret"), "{text}: {message}");
        }
    }
}
