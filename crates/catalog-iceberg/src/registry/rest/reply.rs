//! A server's answer, and messages about it that give no secret away.

use std::time::Duration;

use bytes::Bytes;
use chrono::{DateTime, Utc};
use lakecull_core::{Error, ErrorKind, Result};
use serde::de::DeserializeOwned;

use crate::options::Secret;

const LONGEST_EXCERPT: usize = 400;

pub(super) struct Reply {
    pub(super) status: u16,
    pub(super) body: Bytes,
    pub(super) retry_after: Option<Duration>,
    /// The server, as messages name it.
    pub(super) peer: String,
    pub(super) was_signed: bool,
    /// What the request carried, in case the server repeats it.
    pub(super) secrets: Vec<Secret>,
}

impl Reply {
    pub(super) fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub(super) fn mentions(&self, words: &str) -> bool {
        String::from_utf8_lossy(&self.body).to_lowercase().contains(&words.to_lowercase())
    }

    /// The body of a success.
    pub(super) fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        if !self.is_success() {
            return Err(self.refusal());
        }
        // The parser's own message would quote the reply, which may hold keys.
        serde_json::from_slice(&self.body).map_err(|error| {
            Error::unavailable(format!(
                "the reply of {} is not that of an Iceberg REST catalog (at line {}, column {}); check the URL",
                self.peer,
                error.line(),
                error.column()
            ))
        })
    }

    pub(super) fn refusal(&self) -> Error {
        let (kind, remedy) = match self.status {
            300..400 => (ErrorKind::InvalidInput, "; redirects are not followed, so give the catalog's final URL"),
            401 | 403 if self.was_signed => {
                (ErrorKind::Unavailable, "; check the AWS credentials, what they allow, and the region")
            }
            403 if self.mentions("Missing Authentication Token") => {
                (ErrorKind::Unavailable, "; set the catalog options rest.sigv4-enabled=true and rest.signing-name")
            }
            401 | 419 => (
                ErrorKind::Unavailable,
                "; set LAKECULL_ICEBERG_TOKEN or LAKECULL_ICEBERG_CREDENTIAL to a valid one, or for a named catalog its \
                 own token or credential",
            ),
            403 => (ErrorKind::Unavailable, "; ask for the right to do this"),
            404 => (ErrorKind::NotFound, ""),
            400 | 422 => (ErrorKind::InvalidInput, ""),
            405 | 406 => (ErrorKind::Unsupported, ""),
            _ => (ErrorKind::Unavailable, ""),
        };
        let pause = self.retry_after.map(|pause| format!("; it asks for a pause of {} s", pause.as_secs()));
        let (peer, said, pause) = (&self.peer, self.explain(), pause.unwrap_or_default());
        Error::new(kind, format!("the catalog at {peer} answered {said}{remedy}{pause}"))
    }

    pub(super) fn explain(&self) -> String {
        let body: serde_json::Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let said =
            [&body["error"]["message"], &body["error_description"], &body["error"], &body["message"], &body["Message"]];
        let Some(said) = said.into_iter().find_map(serde_json::Value::as_str) else {
            return format!("HTTP {}", self.status);
        };
        let hide = |text: String, secret: &Secret| text.replace(&secret.0, "***");
        let said = self.secrets.iter().filter(|secret| !secret.0.is_empty()).fold(said.to_owned(), hide);
        let printable = said.chars().map(|letter| if letter.is_control() { ' ' } else { letter });
        format!("HTTP {}: {}", self.status, printable.take(LONGEST_EXCERPT).collect::<String>())
    }
}

/// The value of `Retry-After`: a number of seconds, or a date.
pub(super) fn pause_of(header: &str, now: DateTime<Utc>) -> Option<Duration> {
    match header.trim().parse::<u32>() {
        Ok(seconds) => Some(Duration::from_secs(seconds.into())),
        Err(_) => Some((DateTime::parse_from_rfc2822(header).ok()?.to_utc() - now).to_std().unwrap_or_default()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_seconds_or_a_date() {
        let seconds = |header| pause_of(header, DateTime::UNIX_EPOCH).map(|pause| pause.as_secs());
        let headers = ["7", "Thu, 01 Jan 1970 00:01:00 GMT", "Wed, 31 Dec 1969 00:00:00 GMT", "-1", "soon"];
        assert_eq!(headers.map(seconds), [Some(7), Some(60), Some(0), None, None]);
    }
}
