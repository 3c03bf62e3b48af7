use std::fmt;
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

    /// The name or number of the host, as in a URL.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The port.
    pub fn port(&self) -> u16 {
        self.port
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
        write!(f, "df://{}:{}", self.host, self.port)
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
    fn anything_else_is_refused_and_not_repeated() {
        for text in ["", "a:1", "http://a:1", "df://", "df://a:99999", "df://u:secret@a:1", "df://a/secret", "df://a?x"]
        {
            let message = text.parse::<Address>().unwrap_err().to_string();
            assert!(message.contains("df://HOST:PORT") && !message.contains("secret"), "{text}: {message}");
        }
    }
}
