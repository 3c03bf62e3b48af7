//! What is particular to AWS: its credentials, its signatures, and the client for S3.

mod login;
mod remote_signing;
pub(crate) mod s3;
mod transport;

use std::sync::Arc;

use lakecull_core::{Error, Result};
use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::client::{HttpRequest, HttpRequestBody};

use self::login::Login;
pub(crate) use self::login::Logins;
use crate::Request;
use crate::cloud::Options;
use crate::lease::{Keys, Provider};

/// The user's AWS identity and configuration, for a service other than storage.
pub struct AwsAccount {
    login: Arc<Login>,
    region: Option<String>,
}

impl AwsAccount {
    pub(crate) fn new(settings: &Options, logins: &Logins) -> Result<Self> {
        let login = logins.get(settings)?;
        let region = region(settings).map(str::to_owned).or_else(|| login.profile_region.clone());
        Ok(Self { login, region })
    }

    /// The region of the options, the environment or the profile.
    pub fn region(&self) -> Option<&str> {
        self.region.as_deref()
    }

    /// The endpoint that the environment or the profile gives a service, such as `Glue`, in place of AWS's own.
    pub fn endpoint(&self, service_id: &str) -> Option<String> {
        self.login.endpoint(service_id)
    }

    /// Adds the headers of a Signature Version 4, which covers the body and every header.
    pub async fn sign(&self, request: &mut Request, service: &str, region: &str) -> Result<()> {
        let credential = Provider::new(&self.login.lease, credential).current().await?;
        let mut signed = HttpRequest::new(HttpRequestBody::from(request.body.clone()));
        copy_head(request, &mut signed)?;
        AwsAuthorizer::new(&credential, service, region).authorize(&mut signed, None);
        request.headers = headers_of(&signed);
        Ok(())
    }
}

/// None unless each part can go into a header, since the signer panics on one that cannot.
fn credential(keys: &Keys) -> Option<AwsCredential> {
    let (key_id, token) = (keys.get("aws_access_key_id")?, keys.get("aws_session_token"));
    let is_printable = token.iter().chain([&key_id]).all(|text| text.bytes().all(|byte| byte.is_ascii_graphic()));
    is_printable.then_some(AwsCredential { key_id, token, secret_key: keys.get("aws_secret_access_key")? })
}

/// The last value of a setting, which `object_store` takes with or without `aws_`.
fn setting<'a>(settings: &'a Options, name: &str) -> Option<&'a str> {
    settings.iter().rfind(|(key, _)| key.strip_prefix("aws_").unwrap_or(key) == name).map(|(_, value)| value.as_str())
}

fn region(settings: &Options) -> Option<&str> {
    setting(settings, "region").or_else(|| setting(settings, "default_region"))
}

fn headers_of(request: &HttpRequest) -> Vec<(String, String)> {
    let headers = request.headers().iter();
    headers.map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())).collect()
}

/// Gives `to` the method, URL and headers of `from`.
fn copy_head(from: &Request, to: &mut HttpRequest) -> Result<()> {
    let unfit = |part: &str| Error::invalid(format!("a request cannot be signed, because its {part} is malformed"));
    *to.method_mut() = from.method.parse().map_err(|_| unfit("method"))?;
    let url = url::Url::parse(&from.url).map_err(|_| unfit("URL"))?;
    *to.uri_mut() = url.as_str().parse().map_err(|_| unfit("URL"))?;
    to.headers_mut().clear();
    for (name, value) in &from.headers {
        let header = name.parse::<http::HeaderName>().ok().zip(value.parse::<http::HeaderValue>().ok());
        let (name, value) = header.ok_or_else(|| unfit(&format!("header {name}")))?;
        to.headers_mut().append(name, value);
    }
    Ok(())
}
