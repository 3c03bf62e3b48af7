//! HTTP, authentication, and messages that give no secret away.

use std::error::Error as _;
use std::time::Duration;

use bytes::Bytes;
use lakecull_core::{Error, ErrorKind, Result};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder, redirect};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;
use url::Url;

use crate::Options;
use crate::options::Secret;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const READ_PAUSES: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(400)];
const LONGEST_EXCERPT: usize = 400;

#[derive(Debug)]
pub(super) struct Client {
    http: reqwest::Client,
    /// The catalog's URL, without a closing slash.
    base: String,
    options: Options,
    token: Mutex<Option<Secret>>,
}

pub(super) struct Reply {
    pub(super) status: u16,
    pub(super) body: Bytes,
    /// The token that the request carried, in case the server repeats it.
    token: Option<Secret>,
}

pub(super) enum Failure {
    NotSent(Error),
    NoReply(Error),
}

impl Reply {
    pub(super) fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }
}

impl Failure {
    pub(super) fn into_error(self) -> Error {
        let (Self::NotSent(error) | Self::NoReply(error)) = self;
        error
    }
}

impl Client {
    pub(super) fn new(url: &str, options: &Options) -> Result<Self> {
        let base = plain_url(url, "the REST catalog's URL")?;
        let oauth2_url = options.oauth2_url.as_deref().map(|url| plain_url(url, "oauth2-url")).transpose()?;
        let uses_tls = [Some(&base), oauth2_url.as_ref()].into_iter().flatten().any(|url| url.scheme() == "https");
        let http = reqwest::Client::builder()
            .user_agent(concat!("lakecull/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(REQUEST_TIMEOUT)
            // A redirected POST turns into a GET, whose success would pass for a commit's.
            .redirect(redirect::Policy::none())
            // Reading the system's certificates takes longer than a small delete.
            .tls_built_in_root_certs(uses_tls)
            .build()
            .map_err(|error| Error::unavailable(format!("cannot set up an HTTP client: {}", causes(error))))?;
        let base = base.as_str().trim_end_matches('/').to_owned();
        Ok(Self { http, base, options: options.clone(), token: Mutex::new(options.token.clone()) })
    }

    /// Reads, and tries again after a passing failure.
    pub(super) async fn get(&self, path: &str) -> Result<Reply> {
        for pause in READ_PAUSES {
            match self.send(Method::GET, path, None).await {
                Ok(reply) if reply.status != 429 && reply.status < 500 => return Ok(reply),
                Err(Failure::NotSent(error)) => return Err(error),
                _ => tokio::time::sleep(pause).await,
            }
        }
        self.send(Method::GET, path, None).await.map_err(Failure::into_error)
    }

    pub(super) async fn post(&self, path: &str, body: Bytes) -> Result<Reply, Failure> {
        self.send(Method::POST, path, Some(body)).await
    }

    pub(super) async fn delete(&self, path: &str) -> Result<Reply> {
        self.send(Method::DELETE, path, None).await.map_err(Failure::into_error)
    }

    async fn send(&self, method: Method, path: &str, body: Option<Bytes>) -> Result<Reply, Failure> {
        let mut renew = false;
        loop {
            let token = self.token(renew).await.map_err(Failure::NotSent)?;
            let mut request = self.http.request(method.clone(), format!("{}/{path}", self.base));
            request = request.header("X-Iceberg-Access-Delegation", "vended-credentials");
            if let Some(token) = &token {
                request = request.bearer_auth(&token.0);
            }
            if let Some(body) = &body {
                request = request.header(CONTENT_TYPE, "application/json").body(body.clone());
            }
            let reply = exchange(request, &self.base, token).await?;
            if renew || self.options.credential.is_none() || !matches!(reply.status, 401 | 419) {
                return Ok(reply);
            }
            renew = true;
        }
    }

    async fn token(&self, renew: bool) -> Result<Option<Secret>> {
        #[derive(Deserialize)]
        struct Grant {
            access_token: String,
        }
        let mut token = self.token.lock().await;
        if let Some((id, secret)) = self.options.credential.as_ref().filter(|_| renew || token.is_none()) {
            let url = self.options.oauth2_url.clone().unwrap_or_else(|| format!("{}/v1/oauth/tokens", self.base));
            let form = [
                ("grant_type", "client_credentials"),
                ("client_id", id),
                ("client_secret", &secret.0),
                ("scope", self.options.scope.as_deref().unwrap_or("catalog")),
            ];
            let reply = exchange(self.http.post(&url).form(&form), &url, None).await.map_err(Failure::into_error)?;
            if !reply.is_success() {
                return Err(Error::unavailable(format!(
                    "{url} gave no OAuth2 token ({}); check the credential, scope and oauth2-url options",
                    self.explain(&reply)
                )));
            }
            *token = Some(Secret(self.decode::<Grant>(&reply)?.access_token));
        }
        Ok(token.clone())
    }

    pub(super) fn decode<T: DeserializeOwned>(&self, reply: &Reply) -> Result<T> {
        // The parser's own message would quote the reply, which may hold keys.
        serde_json::from_slice(&reply.body).map_err(|error| {
            Error::unavailable(format!(
                "the reply of {} is not that of an Iceberg REST catalog (at line {}, column {}); check the URL",
                self.base,
                error.line(),
                error.column()
            ))
        })
    }

    pub(super) fn refusal(&self, reply: &Reply) -> Error {
        let (kind, remedy) = match reply.status {
            300..400 => (ErrorKind::InvalidInput, "; redirects are not followed, so give the catalog's final URL"),
            401 | 419 => {
                (ErrorKind::Unavailable, "; set LAKECULL_ICEBERG_TOKEN or LAKECULL_ICEBERG_CREDENTIAL to a valid one")
            }
            403 => (ErrorKind::Unavailable, "; ask for the right to do this"),
            404 => (ErrorKind::NotFound, ""),
            400 | 422 => (ErrorKind::InvalidInput, ""),
            405 | 406 => (ErrorKind::Unsupported, ""),
            _ => (ErrorKind::Unavailable, ""),
        };
        Error::new(kind, format!("the catalog at {} answered {}{remedy}", self.base, self.explain(reply)))
    }

    fn explain(&self, reply: &Reply) -> String {
        let body: serde_json::Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        let said = [&body["error"]["message"], &body["error_description"], &body["error"], &body["message"]];
        let Some(said) = said.into_iter().find_map(serde_json::Value::as_str) else {
            return format!("HTTP {}", reply.status);
        };
        let secrets = reply.token.iter().chain(self.options.credential.iter().map(|(_, secret)| secret));
        let hide = |text: String, secret: &Secret| text.replace(&secret.0, "***");
        let said = secrets.filter(|secret| !secret.0.is_empty()).fold(said.to_owned(), hide);
        let printable = said.chars().map(|letter| if letter.is_control() { ' ' } else { letter });
        format!("HTTP {}: {}", reply.status, printable.take(LONGEST_EXCERPT).collect::<String>())
    }
}

async fn exchange(request: RequestBuilder, peer: &str, token: Option<Secret>) -> Result<Reply, Failure> {
    let failed = |error: reqwest::Error| {
        if error.is_connect() || error.is_builder() {
            Failure::NotSent(Error::unavailable(format!("cannot reach {peer}: {}", causes(error))))
        } else {
            Failure::NoReply(Error::unavailable(format!("no reply from {peer}: {}", causes(error))))
        }
    };
    let response = request.send().await.map_err(failed)?;
    Ok(Reply { status: response.status().as_u16(), body: response.bytes().await.map_err(failed)?, token })
}

fn causes(error: reqwest::Error) -> String {
    let error = error.without_url();
    let deepest = std::iter::successors(error.source(), |&cause| cause.source()).last();
    deepest.map_or_else(|| error.to_string(), ToString::to_string)
}

/// A URL that is safe to show. A refused one is not repeated.
fn plain_url(text: &str, what: &str) -> Result<Url> {
    let url = Url::parse(text).map_err(|error| Error::invalid(format!("{what} is malformed: {error}")))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(Error::invalid(format!("{what} must start with http:// or https://")));
    }
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() || url.fragment().is_some() {
        return Err(Error::invalid(format!(
            "{what} takes no user, password or query; set LAKECULL_ICEBERG_TOKEN, LAKECULL_ICEBERG_CREDENTIAL or \
             LAKECULL_ICEBERG_WAREHOUSE instead"
        )));
    }
    Ok(url)
}
