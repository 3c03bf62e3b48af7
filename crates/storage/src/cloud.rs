//! Builds S3, GCS and Azure clients from options and the environment.

use std::sync::Arc;

use lakecull_core::{Error, Result};
use object_store::ObjectStore;

use crate::aws::Logins;
use crate::location::{Bucket, is_azure};
use crate::remote::Store;
use crate::versions::Versioning;
use crate::{Access, AwsAccount, Delegate, redact};

pub(crate) type Options = [(String, String)];
pub(crate) type Clients = (Arc<dyn ObjectStore>, Option<Box<dyn Versioning>>);

/// Iceberg's REST catalogs hand out such tokens, and `object_store` has no key for one.
#[cfg(feature = "gcs")]
const GCS_BEARER_TOKEN: &str = "google_bearer_token";

#[derive(Clone, Copy)]
enum Cloud {
    S3,
    Gcs,
    Azure,
}

/// Makes no request: a wrong endpoint or key shows on first use.
pub(crate) fn connect(bucket: Bucket<'_>, access: &Access, logins: &Logins) -> Result<Store> {
    let cloud = Cloud::of(bucket.scheme)?;
    let mut settings = cloud.settings(variables(), &access.options);
    let delegate = match (cloud, access.delegate.clone(), logins) {
        #[cfg(feature = "s3")]
        (Cloud::S3, None, logins) => crate::aws::s3::discover(&mut settings, logins)?,
        (_, delegate, _) => delegate,
    };
    allow_plain_http(&mut settings);
    let secrets: Vec<_> = settings.iter().filter(|(key, _)| is_secret(key)).map(|(_, value)| value.clone()).collect();
    match cloud.build(bucket, &settings, delegate.as_ref()) {
        Ok((client, versioning)) => Ok(Store { client, versioning, secrets }),
        Err(error) => {
            let cause = redact::describe(&error, &secrets);
            Err(Error::invalid(format!("cannot set up {}://{}: {cause}", bucket.scheme, bucket.name)))
        }
    }
}

pub(crate) fn aws_account(options: &Options, logins: &Logins) -> Result<AwsAccount> {
    AwsAccount::new(&Cloud::S3.settings(variables(), options), logins)
}

fn variables() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os().filter_map(|(key, value)| key.into_string().ok().zip(value.into_string().ok()))
}

fn allow_plain_http(settings: &mut Vec<(String, String)>) {
    if settings.iter().any(|(key, value)| is_endpoint(key) && value.starts_with("http://")) {
        settings.insert(0, ("allow_http".to_owned(), "true".to_owned()));
    }
}

/// Refuses a scheme that this build cannot serve, and options that its client would ignore.
pub(crate) fn check(scheme: &str, options: &Options) -> Result<()> {
    let cloud = Cloud::of(scheme)?;
    match options.iter().find(|(key, _)| !cloud.knows(&key.to_ascii_lowercase())) {
        Some((key, _)) => Err(Error::invalid(format!("{key} is not an option of {scheme}:// storage"))),
        None => Ok(()),
    }
}

impl Cloud {
    fn of(scheme: &str) -> Result<Self> {
        let (cloud, feature, enabled) = match scheme.to_ascii_lowercase().as_str() {
            "s3" | "s3a" | "s3n" => (Self::S3, "s3", cfg!(feature = "s3")),
            "gs" | "gcs" => (Self::Gcs, "gcs", cfg!(feature = "gcs")),
            _ if is_azure(scheme) => (Self::Azure, "azure", cfg!(feature = "azure")),
            _ => {
                return Err(Error::unsupported(format!(
                    "{scheme}:// storage is not supported; use a local path, s3://, gs:// or az://, or register a store"
                )));
            }
        };
        enabled.then_some(cloud).ok_or_else(|| {
            Error::unsupported(format!("{scheme}:// storage needs a build of lakecull with the `{feature}` feature"))
        })
    }

    /// The environment's settings, then the options. Later settings win.
    fn settings(self, variables: impl Iterator<Item = (String, String)>, options: &Options) -> Vec<(String, String)> {
        let prefix = match self {
            Self::S3 => "AWS_",
            Self::Gcs => "GOOGLE_",
            Self::Azure => "AZURE_",
        };
        let options: Vec<_> = options.iter().map(|(key, value)| (key.to_ascii_lowercase(), value.clone())).collect();
        // Options replace the environment by groups, since its session token, say, would not fit the options' key.
        let groups: [fn(&str) -> bool; 3] = [|key| is_credential(key) || key == "profile", is_endpoint, is_encryption];
        let replaced = |key: &str| groups.iter().any(|group| group(key) && options.iter().any(|(key, _)| group(key)));
        let mut settings: Vec<_> = variables
            .filter(|(key, value)| (key.starts_with(prefix) || key == "IDENTITY_ENDPOINT") && !value.is_empty())
            .map(|(key, value)| (key.to_ascii_lowercase(), value))
            .filter(|(key, _)| !replaced(key))
            .collect();
        settings.extend(options);
        settings
    }

    fn knows(self, key: &str) -> bool {
        match (self, key) {
            #[cfg(feature = "s3")]
            (Self::S3, key) => crate::aws::s3::knows(key),
            #[cfg(feature = "gcs")]
            (Self::Gcs, key) => key == GCS_BEARER_TOKEN || key.parse::<object_store::gcp::GoogleConfigKey>().is_ok(),
            #[cfg(feature = "azure")]
            (Self::Azure, key) => key.parse::<object_store::azure::AzureConfigKey>().is_ok(),
            #[cfg(not(all(feature = "s3", feature = "gcs", feature = "azure")))]
            _ => false,
        }
    }

    fn build(
        self,
        bucket: Bucket<'_>,
        settings: &Options,
        delegate: Option<&Delegate>,
    ) -> object_store::Result<Clients> {
        match (self, bucket.name, settings, delegate) {
            #[cfg(feature = "s3")]
            (Self::S3, name, settings, delegate) => crate::aws::s3::build(name, settings, delegate),
            #[cfg(feature = "gcs")]
            (Self::Gcs, name, settings, delegate) => {
                let mut builder = configured!(object_store::gcp::GoogleCloudStorageBuilder, settings);
                if let Some((_, token)) = settings.iter().rfind(|(key, _)| key == GCS_BEARER_TOKEN) {
                    let credential = object_store::gcp::GcpCredential { bearer: token.clone() };
                    let provider = object_store::StaticCredentialProvider::new(credential);
                    builder = builder.with_credentials(Arc::new(provider));
                }
                if let Some(Delegate::Keys(lease)) = delegate {
                    builder = builder.with_credentials(crate::lease::Provider::new(lease, |keys| {
                        keys.get(GCS_BEARER_TOKEN).map(|bearer| object_store::gcp::GcpCredential { bearer })
                    }));
                }
                Ok((Arc::new(builder.with_bucket_name(name).build()?), None))
            }
            #[cfg(feature = "azure")]
            (Self::Azure, name, settings, delegate) => {
                let url = match name.split_once('/') {
                    Some((host, container)) => format!("az://{container}@{host}"),
                    None => format!("az://{name}"),
                };
                let mut builder = configured!(object_store::azure::MicrosoftAzureBuilder, settings);
                if let Some(Delegate::Keys(lease)) = delegate {
                    builder = builder.with_credentials(crate::lease::Provider::new(lease, azure_credential));
                }
                Ok((Arc::new(builder.with_url(url).build()?), None))
            }
            #[cfg(not(all(feature = "s3", feature = "gcs", feature = "azure")))]
            _ => Err(object_store::Error::NotSupported { source: "its feature is off".into() }),
        }
    }
}

#[cfg(feature = "azure")]
fn azure_credential(keys: &crate::Keys) -> Option<object_store::azure::AzureCredential> {
    use object_store::azure::{AzureAccessKey, AzureCredential};

    if let Some(signature) = keys.get("azure_storage_sas_key") {
        let decode = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
        let pairs = signature.trim_start_matches('?').split('&').filter_map(|pair| pair.split_once('='));
        return Some(AzureCredential::SASToken(pairs.map(|(name, value)| (decode(name), decode(value))).collect()));
    }
    match keys.get("azure_storage_account_key") {
        Some(key) => AzureAccessKey::try_new(&key).ok().map(AzureCredential::AccessKey),
        None => keys.get("azure_storage_token").map(AzureCredential::BearerToken),
    }
}

/// A builder with every setting that it knows. The three builders share these methods, but no trait.
#[cfg(any(feature = "s3", feature = "gcs", feature = "azure"))]
macro_rules! configured {
    ($builder:ty, $settings:expr) => {{
        use std::time::Duration;

        let backoff = object_store::BackoffConfig {
            init_backoff: Duration::from_millis(50),
            max_backoff: Duration::from_secs(4),
            base: 2.0,
        };
        let retry = object_store::RetryConfig { backoff, max_retries: 10, retry_timeout: Duration::from_secs(120) };
        $settings.iter().fold(<$builder>::new().with_retry(retry), |builder, (key, value)| match key.parse() {
            Ok(key) => builder.with_config(key, value),
            Err(_) => builder,
        })
    }};
}
#[cfg(any(feature = "s3", feature = "gcs", feature = "azure"))]
pub(crate) use configured;

fn is_secret(key: &str) -> bool {
    is_credential(key) || key.contains("customer_key")
}

pub(crate) fn is_encryption(key: &str) -> bool {
    key.contains("server_side_encryption") || key.trim_start_matches("aws_").starts_with("sse_")
}

fn is_credential(key: &str) -> bool {
    ["access_key", "account_key", "service_account", "master_key", "secret", "token", "sas_"]
        .iter()
        .any(|word| key.contains(word))
}

pub(crate) fn is_endpoint(key: &str) -> bool {
    let name = ["aws_", "google_", "azure_storage_", "azure_"].iter().find_map(|prefix| key.strip_prefix(prefix));
    matches!(name.unwrap_or(key), "endpoint" | "endpoint_url" | "endpoint_url_s3" | "base_url")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs(text: &str) -> Vec<(String, String)> {
        text.split(' ').filter_map(|pair| pair.split_once('=')).map(|(key, value)| (key.into(), value.into())).collect()
    }

    #[track_caller]
    fn check(variables: &str, options: &str, expected: &str) {
        assert_eq!(Cloud::S3.settings(pairs(variables).into_iter(), &pairs(options)), pairs(expected));
    }

    #[test]
    fn options_come_after_the_clouds_own_variables() {
        check("AWS_REGION=a REGION=b AZURE_X=c AWS_TOKEN=", "Region=d", "aws_region=a region=d");
    }

    #[test]
    fn a_given_key_or_endpoint_is_not_mixed_with_the_environments() {
        check("AWS_SESSION_TOKEN=t AWS_REGION=r", "access_key_id=k", "aws_region=r access_key_id=k");
        check("AWS_ENDPOINT_URL_S3=https://a", "endpoint=https://b", "endpoint=https://b");
        check("AWS_ACCESS_KEY_ID=k AWS_SECRET_ACCESS_KEY=s", "profile=p", "profile=p");
    }

    #[test]
    fn a_given_encryption_key_replaces_the_environments_and_leaves_its_credentials() {
        let key = "aws_sse_customer_key_base64=c";
        check("AWS_ACCESS_KEY_ID=k AWS_SSE_KMS_KEY_ID=e", key, &format!("aws_access_key_id=k {key}"));
        assert!(is_secret("aws_sse_customer_key_base64"));
    }

    #[test]
    fn a_plain_http_endpoint_needs_no_second_setting() {
        let mut settings = pairs("aws_endpoint_url=http://a");
        allow_plain_http(&mut settings);
        assert_eq!(settings, pairs("allow_http=true aws_endpoint_url=http://a"));
    }
}
