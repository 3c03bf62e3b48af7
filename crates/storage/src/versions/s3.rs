//! S3's calls that list and remove versions and unfinished uploads, signed with the credentials of the bucket's client.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey, AwsAuthorizer};
use object_store::client::{HttpClient, HttpConnector, HttpRequest, HttpRequestBody, ReqwestConnector};
use object_store::path::Path;
use object_store::signer::Signer;
use object_store::{ClientOptions, Error, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Deserialize;
use tokio::sync::OnceCell;

use super::{Version, Versioning};
use crate::cloud::Options;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// The pauses between tries of a request that was throttled or got no answer.
const PAUSES_MS: [u64; 5] = [50, 200, 800, 2000, 4000];

pub(crate) struct S3Versions {
    bucket: AmazonS3,
    region: String,
    requester_pays: bool,
    options: ClientOptions,
    /// Made on first use, since loading the system's certificates takes longer than most commands do.
    client: OnceCell<HttpClient>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    /// Required, so that a proxy's page is not read as an empty listing.
    is_truncated: bool,
    /// Only a listing of objects has it: the answer of a server that ignores `versions`.
    contents: Option<Vec<serde::de::IgnoredAny>>,
    encoding_type: Option<String>,
    next_key_marker: Option<String>,
    next_version_id_marker: Option<String>,
    #[serde(default)]
    version: Vec<Item>,
    #[serde(default)]
    delete_marker: Vec<Item>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Item {
    key: String,
    version_id: Option<String>,
    is_latest: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct UploadsPage {
    #[serde(default)]
    upload: Vec<UnfinishedUpload>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct UnfinishedUpload {
    upload_id: String,
}

impl S3Versions {
    /// `bucket` was built by `builder`, from `settings`.
    pub(crate) fn new(bucket: AmazonS3, builder: &AmazonS3Builder, settings: &Options) -> Self {
        let options = settings.iter().fold(ClientOptions::new(), |options, (key, value)| match key.parse() {
            Ok(AmazonS3ConfigKey::Client(key)) => options.with_config(key, value),
            _ => options,
        });
        let pays = builder.get_config_value(&AmazonS3ConfigKey::RequestPayer);
        Self {
            bucket,
            region: builder.get_config_value(&AmazonS3ConfigKey::Region).unwrap_or_else(|| "us-east-1".to_owned()),
            requester_pays: pays.is_some_and(|pays| pays.eq_ignore_ascii_case("true")),
            options,
            client: OnceCell::new(),
        }
    }

    async fn send(&self, method: &str, path: &Path, query: &[(&str, &str)]) -> Result<Bytes> {
        let client =
            self.client.get_or_try_init(|| async { ReqwestConnector::default().connect(&self.options) }).await?;
        // A signed URL is the only way to learn the address that the client has worked out for the bucket.
        let mut url = self.bucket.signed_url(Default::default(), path, Duration::from_secs(1)).await?;
        let pairs = query.iter().map(|(key, value)| format!("{key}={}", utf8_percent_encode(value, ESCAPED)));
        url.set_query(Some(&pairs.collect::<Vec<_>>().join("&")));
        let mut pauses = PAUSES_MS.into_iter();
        loop {
            let mut request = HttpRequest::new(HttpRequestBody::empty());
            *request.method_mut() = method.parse().map_err(failed)?;
            *request.uri_mut() = url.as_str().parse().map_err(failed)?;
            let credential = self.bucket.credentials().get_credential().await?;
            let authorizer = AwsAuthorizer::new(&credential, "s3", &self.region);
            authorizer.with_request_payer(self.requester_pays).authorize(&mut request, None);
            let error = match client.execute(request).await {
                Ok(reply) => match (reply.status(), reply.status().as_u16()) {
                    (_, 200..300) => match reply.into_body().bytes().await {
                        Ok(body) => return Ok(body),
                        Err(error) => failed(error),
                    },
                    (_, 404) if method == "DELETE" => return Ok(Bytes::new()),
                    (status, 400 | 403 | 405 | 501) => return Err(forbidden(format!("the store answers {status}"))),
                    (status, 408 | 429 | 500..) => failed(format!("the store answers {status}")),
                    (status, _) => return Err(failed(format!("the store answers {status}"))),
                },
                Err(error) => failed(error),
            };
            tokio::time::sleep(Duration::from_millis(pauses.next().ok_or(error)?)).await;
        }
    }
}

#[async_trait]
impl Versioning for S3Versions {
    async fn list(&self, prefix: &str) -> Result<Vec<Version>> {
        let (mut versions, mut from) = (Vec::new(), None::<(String, String)>);
        loop {
            // Keys are asked for escaped, since XML would lose the spaces at their ends.
            let mut query = vec![("versions", ""), ("encoding-type", "url"), ("prefix", prefix)];
            query.extend(from.iter().flat_map(|(key, id)| [("key-marker", &**key), ("version-id-marker", &**id)]));
            let body = self.send("GET", &Path::default(), &query).await?;
            let page: Page = quick_xml::de::from_reader(&body[..]).map_err(failed)?;
            if page.contents.is_some() {
                return Err(forbidden("the store lists no versions".to_owned()));
            }
            let is_escaped = page.encoding_type.is_some();
            let literal = |key: String| match is_escaped {
                true => percent_decode_str(&key.replace('+', " ")).decode_utf8_lossy().into_owned(),
                false => key,
            };
            for (items, is_marker) in [(page.version, false), (page.delete_marker, true)] {
                versions.extend(items.into_iter().map(|Item { key, version_id, is_latest }| {
                    let id = version_id.filter(|id| !id.is_empty()).unwrap_or_else(|| "null".to_owned());
                    Version { key: literal(key), id, is_latest, is_marker }
                }));
            }
            if !page.is_truncated {
                return Ok(versions);
            }
            let next = page.next_key_marker.map(|key| (literal(key), page.next_version_id_marker.unwrap_or_default()));
            if next.is_none() || next == from {
                return Err(failed("the store cut the listing short, and does not say where it goes on"));
            }
            from = next;
        }
    }

    async fn remove(&self, path: &Path, id: &str) -> Result<()> {
        self.send("DELETE", path, &[("versionId", id)]).await.map(drop)
    }

    async fn abort_uploads(&self, path: &Path) -> Result<()> {
        let body = self.send("GET", &Path::default(), &[("uploads", ""), ("prefix", path.as_ref())]).await?;
        let page: UploadsPage = quick_xml::de::from_reader(&body[..]).map_err(failed)?;
        for UnfinishedUpload { upload_id } in page.upload {
            self.send("DELETE", path, &[("uploadId", &upload_id)]).await?;
        }
        Ok(())
    }
}

fn failed(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::Generic { store: "S3", source: cause.into() }
}

fn forbidden(reason: String) -> Error {
    Error::NotSupported { source: reason.into() }
}
