//! Builds the client for one S3 bucket.

use std::sync::Arc;

use lakecull_core::Result;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};

use super::remote_signing::RemoteSigning;
use super::{Logins, credential, region, setting};
use crate::Delegate;
use crate::cloud::{Clients, Options, configured, is_endpoint};
use crate::lease::Provider;
use crate::storage::is_table_bucket;
use crate::versions::Versioning;
use crate::versions::s3::S3Versions;

/// The options that `object_store` has no key for.
const OWN_OPTIONS: [&str; 5] =
    ["profile", "assume_role_arn", "assume_role_session_name", "assume_role_external_id", "bucket_in_host"];

pub(crate) fn knows(key: &str) -> bool {
    OWN_OPTIONS.contains(&key) || key.parse::<AmazonS3ConfigKey>().is_ok()
}

/// If credentials have to be looked for, returns where from, and adds the region and endpoint of their profile.
pub(crate) fn discover(settings: &mut Vec<(String, String)>, logins: &Logins) -> Result<Option<Delegate>> {
    let has = |name| setting(settings, name).is_some();
    let has_key = has("access_key_id") || has("secret_access_key");
    // Only the client of `object_store` knows these two settings for the metadata service.
    let asks_own_client = (has("metadata_endpoint") || has("imdsv1_fallback"))
        && !has("profile")
        && !is_on(settings, "ec2_metadata_disabled");
    if is_on(settings, "skip_signature") || ((has_key || asks_own_client) && !has("assume_role_arn")) {
        return Ok(None);
    }
    let login = logins.get(settings)?;
    if region(settings).is_none() {
        settings.extend(login.profile_region.clone().map(|region| ("region".to_owned(), region)));
    }
    if endpoint(settings).is_none() {
        settings.extend(login.endpoint("S3").map(|url| ("endpoint".to_owned(), url)));
    }
    Ok(Some(Delegate::Keys(Arc::clone(&login.lease))))
}

pub(crate) fn build(bucket: &str, settings: &Options, delegate: Option<&Delegate>) -> object_store::Result<Clients> {
    let mut builder = configured!(AmazonS3Builder, settings).with_bucket_name(bucket);
    let endpoint = endpoint(settings);
    // AWS's own clients reach a table bucket by its host name.
    if is_on(settings, "bucket_in_host") || (endpoint.is_none() && is_table_bucket(bucket)) {
        builder = builder.with_virtual_hosted_style_request(true);
        if let Some(url) = endpoint {
            let url = url.trim_end_matches('/').replacen("://", &format!("://{bucket}."), 1);
            builder = builder.with_config(AmazonS3ConfigKey::S3Endpoint, url);
        }
    }
    builder = match delegate {
        None => builder,
        Some(Delegate::Keys(lease)) => builder.with_credentials(Provider::new(lease, credential)),
        Some(Delegate::Signer(signer)) => {
            let region = region(settings).unwrap_or("us-east-1").to_owned();
            builder.with_skip_signature(true).with_http_connector(RemoteSigning { signer: Arc::clone(signer), region })
        }
    };
    let client = builder.clone().build()?;
    // Requests for versions are signed here, which takes a key.
    let has_no_key = matches!(delegate, Some(Delegate::Signer(_))) || is_on(settings, "skip_signature");
    let versions = || Box::new(S3Versions::new(client.clone(), &builder, settings)) as Box<dyn Versioning>;
    let versions = (!has_no_key).then(versions);
    Ok((Arc::new(client), versions))
}

fn endpoint(settings: &Options) -> Option<&str> {
    let general = || settings.iter().rfind(|(key, _)| is_endpoint(key)).map(|(_, url)| url.as_str());
    setting(settings, "endpoint_url_s3").or_else(general)
}

/// The spellings of truth are those of `object_store`.
fn is_on(settings: &Options, name: &str) -> bool {
    let is_true = |value: &str| ["1", "true", "on", "yes", "y"].iter().any(|word| value.eq_ignore_ascii_case(word));
    setting(settings, name).is_some_and(is_true)
}
