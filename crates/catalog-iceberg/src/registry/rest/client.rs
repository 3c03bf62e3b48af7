//! Requests to the catalog: authenticated, and repeated when that is safe.

use std::error::Error as _;
use std::fmt;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use lakecull_core::{Error, Result};
use lakecull_storage::Request;
use reqwest::redirect;
use serde::Deserialize;
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep};
use url::{Url, form_urlencoded};

use super::address::{Signing, plain_url};
use super::reply::{Reply, pause_of};
use crate::config::Config;
use crate::options::Secret;

pub(super) const DELEGATION_HEADER: &str = "x-iceberg-access-delegation";

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const READ_PAUSES: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(400)];
/// The pauses after each answer that the server is too busy, unless it names its own.
const BUSY_PAUSES_MS: [u64; 5] = [100, 200, 400, 800, 1600];
/// A server that asks for a longer pause is given up on.
const LONGEST_PAUSE: Duration = Duration::from_secs(120);
const NOTABLE_PAUSE: Duration = Duration::from_secs(5);
/// A shorter header value would match ordinary words.
const SHORTEST_SECRET: usize = 8;

pub(super) struct Client {
    /// The catalog's URL as the user gave it, without a closing slash.
    pub(super) base: String,
    pub(super) signing: Option<Signing>,
    /// The user's settings, until the server's have been layered with them.
    given: Config,
    layered: OnceLock<Config>,
    token: tokio::sync::Mutex<Option<Secret>>,
    /// The end of the pause that the server has asked for, which holds for every request.
    not_before: Mutex<Instant>,
    plain: OnceCell<reqwest::Client>,
    /// Apart from `plain`, because reading the system's certificates takes longer than a small delete.
    secure: OnceCell<reqwest::Client>,
}

#[derive(Clone)]
pub(super) struct Call {
    request: Request,
    /// A table's own token, in place of the catalog's.
    token: Option<Secret>,
    /// Whether it changes nothing, so that it may be repeated after any failure.
    is_safe: bool,
}

pub(super) enum Failure {
    NotSent(Error),
    NoReply(Error),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let (Failure::NotSent(error) | Failure::NoReply(error)) = failure;
        error
    }
}

impl Call {
    pub(super) fn new(method: &str, url: &str) -> Self {
        let request =
            Request { method: method.to_owned(), url: url.to_owned(), headers: Vec::new(), body: Bytes::new() };
        Self { request, token: None, is_safe: method == "GET" }
    }

    pub(super) fn post(url: &str, json: impl Into<Bytes>) -> Self {
        let mut call = Self::new("POST", url).header("content-type", "application/json");
        call.request.body = json.into();
        call
    }

    pub(super) fn header(mut self, name: &str, value: &str) -> Self {
        self.request.set_header(name, value);
        self
    }

    pub(super) fn token(self, token: Option<Secret>) -> Self {
        Self { token, ..self }
    }

    pub(super) fn safe(self) -> Self {
        Self { is_safe: true, ..self }
    }
}

impl Client {
    pub(super) fn new(base: String, signing: Option<Signing>, given: Config) -> Result<Self> {
        given.get("oauth2-server-uri").map(|url| plain_url(url, "oauth2-server-uri")).transpose()?;
        let token = given.get("token").map(|token| Secret(token.to_owned())).into();
        let (layered, plain, secure) = Default::default();
        Ok(Self { base, signing, given, layered, token, not_before: Mutex::new(Instant::now()), plain, secure })
    }

    /// Takes the `header.*` settings from here on.
    pub(super) fn adopt(&self, layered: &Config) {
        self.layered.get_or_init(|| layered.clone());
    }

    /// A URL that the server has named, in whole or relative to `base`.
    pub(super) fn follow(&self, base: &str, named: &str) -> Result<String> {
        let url =
            if named.contains("://") { named.to_owned() } else { format!("{base}/{}", named.trim_start_matches('/')) };
        match Url::parse(&url).as_ref().map(Url::scheme) {
            Ok("https") => Ok(url),
            Ok("http") if self.base.starts_with("http:") => Ok(url),
            _ => Err(Error::unavailable(format!(
                "the catalog at {} names an address that is malformed, or to which the token would go without TLS; set the \
                 server's public URL",
                self.base
            ))),
        }
    }

    pub(super) async fn get(&self, url: &str) -> Result<Reply> {
        Ok(self.send(&Call::new("GET", url)).await?)
    }

    /// A safe call is tried again after a passing failure.
    pub(super) async fn send(&self, call: &Call) -> Result<Reply, Failure> {
        for pause in READ_PAUSES.into_iter().filter(|_| call.is_safe) {
            match self.authenticated(call).await {
                Ok(Reply { status: 500.., retry_after: None, .. }) | Err(Failure::NoReply(_)) => sleep(pause).await,
                outcome => return outcome,
            }
        }
        self.authenticated(call).await
    }

    async fn authenticated(&self, call: &Call) -> Result<Reply, Failure> {
        if call.token.is_some() {
            return self.patiently(call, call.token.as_ref()).await;
        }
        let token = self.token(None).await.map_err(Failure::NotSent)?;
        let reply = self.patiently(call, token.as_ref()).await?;
        if !matches!(reply.status, 401 | 419) || self.given.get("credential").is_none() {
            return Ok(reply);
        }
        let token = self.token(token.as_ref()).await.map_err(Failure::NotSent)?;
        self.patiently(call, token.as_ref()).await
    }

    /// The catalog's token. The credential earns a new one if there is none, or only the one that was `refused`.
    async fn token(&self, refused: Option<&Secret>) -> Result<Option<Secret>> {
        #[derive(Deserialize)]
        struct Granted {
            access_token: String,
        }
        let mut token = self.token.lock().await;
        if let Some(credential) = self.given.get("credential").filter(|_| token.as_ref() == refused) {
            let (id, secret) = credential.split_once(':').unwrap_or(("", credential));
            let fields = [
                ("grant_type", Some("client_credentials")),
                ("client_id", Some(id).filter(|id| !id.is_empty())),
                ("client_secret", Some(secret)),
                ("scope", self.given.get("scope").or(Some("catalog"))),
                ("audience", self.given.get("audience")),
                ("resource", self.given.get("resource")),
            ];
            let fields = fields.into_iter().filter_map(|(name, value)| Some((name, value?)));
            let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
            let url =
                self.given.get("oauth2-server-uri").map_or(format!("{}/v1/oauth/tokens", self.base), str::to_owned);
            let call = Call::post(&url, form).header("content-type", "application/x-www-form-urlencoded").safe();
            let reply = self.patiently(&call, None).await?;
            if !reply.is_success() {
                return Err(Error::unavailable(format!(
                    "{url} gave no OAuth2 token ({}); check the credential, scope and oauth2-server-uri options",
                    reply.explain()
                )));
            }
            *token = Some(Secret(reply.decode::<Granted>()?.access_token));
        }
        Ok(token.clone())
    }

    /// Repeats a call while the server is too busy for it. After a 503, a change may have been made in part.
    async fn patiently(&self, call: &Call, token: Option<&Secret>) -> Result<Reply, Failure> {
        for pause in BUSY_PAUSES_MS {
            let reply = self.exchange(call, token).await?;
            let may_repeat = reply.status == 429 || (call.is_safe && reply.retry_after.is_some());
            if !may_repeat || reply.retry_after > Some(LONGEST_PAUSE) {
                return Ok(reply);
            }
            sleep(Duration::from_millis(fastrand::u64(pause / 2..=pause))).await;
        }
        self.exchange(call, token).await
    }

    async fn exchange(&self, call: &Call, token: Option<&Secret>) -> Result<Reply, Failure> {
        self.wait_as_asked().await.map_err(Failure::NotSent)?;
        let peer = self.peer(&call.request.url);
        let (request, secrets) = self.prepare(call, token).await.map_err(Failure::NotSent)?;
        let failed = |error: reqwest::Error| {
            if error.is_connect() || error.is_builder() {
                Failure::NotSent(Error::unavailable(format!("cannot reach {peer}: {}", causes(error))))
            } else {
                Failure::NoReply(Error::unavailable(format!("no reply from {peer}: {}", causes(error))))
            }
        };
        let http = self.http(request.url.starts_with("http:")).await.map_err(Failure::NotSent)?;
        let mut builder = http.request(request.method.parse().unwrap_or_default(), &request.url);
        builder = request.headers.iter().fold(builder, |builder, (name, value)| builder.header(name, value));
        if !request.body.is_empty() {
            builder = builder.body(request.body);
        }
        let response = builder.send().await.map_err(failed)?;
        let status = response.status().as_u16();
        let asked = response.headers().get("retry-after").filter(|_| status == 429 || status >= 500);
        let retry_after = asked.and_then(|header| pause_of(header.to_str().ok()?, chrono::Utc::now()));
        retry_after.into_iter().for_each(|pause| self.note_pause(pause));
        let body = response.bytes().await.map_err(failed)?;
        Ok(Reply { status, body, retry_after, peer, was_signed: self.signing.is_some(), secrets })
    }

    fn note_pause(&self, pause: Duration) {
        let (now, mut not_before) = (Instant::now(), self.not_before.lock().unwrap_or_else(PoisonError::into_inner));
        if *not_before <= now && (NOTABLE_PAUSE..=LONGEST_PAUSE).contains(&pause) {
            tracing::warn!("waiting {} s, as the catalog at {} asks", pause.as_secs(), self.base);
        }
        *not_before = now.checked_add(pause).unwrap_or(now).max(*not_before);
    }

    async fn wait_as_asked(&self) -> Result<()> {
        let not_before = *self.not_before.lock().unwrap_or_else(PoisonError::into_inner);
        let pause = not_before.saturating_duration_since(Instant::now());
        if pause > LONGEST_PAUSE {
            let (base, seconds) = (&self.base, pause.as_secs());
            return Err(Error::unavailable(format!("the catalog at {base} asks for a pause of {seconds} s")));
        }
        if !pause.is_zero() {
            sleep(pause).await;
        }
        Ok(())
    }

    /// The request as it is sent, and the secrets in it.
    async fn prepare(&self, call: &Call, token: Option<&Secret>) -> Result<(Request, Vec<Secret>)> {
        let mut request = Request { headers: Vec::new(), ..call.request.clone() };
        let configured = self.layered.get().unwrap_or(&self.given).headers();
        let configured = configured.filter(|(name, value)| *name != DELEGATION_HEADER && !value.is_empty());
        let mut secrets: Vec<&str> = token.iter().map(|token| token.0.as_str()).collect();
        for (name, value) in configured {
            request.set_header(name, value);
            secrets.extend(value.rsplit(' ').next().filter(|word| word.len() >= SHORTEST_SECRET));
        }
        secrets
            .extend(self.given.get("credential").map(|both| both.split_once(':').map_or(both, |(_, secret)| secret)));
        let mut secrets: Vec<Secret> = secrets.into_iter().map(|secret| Secret(secret.to_owned())).collect();
        call.request.headers.iter().for_each(|(name, value)| request.set_header(name, value));
        if let Some(token) = token {
            request.set_header("authorization", format!("Bearer {}", token.0));
        }
        // An OAuth2 server of its own is not AWS's.
        let is_foreign =
            self.given.get("oauth2-server-uri") == Some(&request.url) && !request.url.starts_with(&self.base);
        if let Some(Signing { account, name, region }) = self.signing.as_ref().filter(|_| !is_foreign) {
            // The signature takes the place of a token, which Java and pyiceberg then send under this name.
            for (name, _) in request.headers.iter_mut().filter(|(name, _)| name == "authorization") {
                name.insert_str(0, "original-");
            }
            account.sign(&mut request, name, region).await?;
            // AWS repeats the signed headers when it refuses a signature.
            let tokens = request.headers.iter().filter(|(name, _)| name == "x-amz-security-token");
            secrets.extend(tokens.map(|(_, token)| Secret(token.clone())));
        }
        Ok((request, secrets))
    }

    /// The server of a URL, without what may be secret in its path or query.
    fn peer(&self, url: &str) -> String {
        match Url::parse(url) {
            Ok(parsed) if !url.starts_with(&format!("{}/", self.base)) => parsed.origin().ascii_serialization(),
            _ => self.base.clone(),
        }
    }

    async fn http(&self, is_plain: bool) -> Result<&reqwest::Client> {
        let build = || async {
            reqwest::Client::builder()
                .user_agent(concat!("lakecull/", env!("CARGO_PKG_VERSION")))
                .connect_timeout(CONNECT_TIMEOUT)
                .timeout(REQUEST_TIMEOUT)
                // A redirected POST turns into a GET, whose success would pass for a commit's.
                .redirect(redirect::Policy::none())
                .tls_built_in_root_certs(!is_plain)
                .build()
                .map_err(|error| Error::unavailable(format!("cannot set up an HTTP client: {}", causes(error))))
        };
        if is_plain { &self.plain } else { &self.secure }.get_or_try_init(build).await
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.base)
    }
}

fn causes(error: reqwest::Error) -> String {
    let error = error.without_url();
    let deepest = std::iter::successors(error.source(), |&cause| cause.source()).last();
    deepest.map_or_else(|| error.to_string(), ToString::to_string)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_cannot_move_the_token_from_tls_to_plain_http() {
        let follow =
            |base: &str, named| Client::new(base.into(), None, Config::default()).unwrap().follow(base, named).ok();
        assert_eq!(follow("https://a/x", "/v1/sign").as_deref(), Some("https://a/x/v1/sign"));
        assert_eq!(follow("http://a", "https://b").as_deref(), Some("https://b"));
        assert_eq!(follow("http://a", "http://b").as_deref(), Some("http://b"));
        assert_eq!(follow("https://a", "http://a"), None);
    }
}
