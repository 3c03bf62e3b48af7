//! Builds S3, GCS and Azure clients from options and the environment.

use std::sync::Arc;

use lakecull_core::{Error, Result};
use object_store::ObjectStore;

use crate::location::{Bucket, is_azure};
use crate::redact;
use crate::remote::Store;
use crate::versions::Versioning;

pub(crate) type Options = [(String, String)];
type Clients = (Arc<dyn ObjectStore>, Option<Box<dyn Versioning>>);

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
pub(crate) fn connect(bucket: Bucket<'_>, options: &Options) -> Result<Store> {
    let cloud = Cloud::of(bucket.scheme)?;
    let variables = std::env::vars_os().filter_map(|(key, value)| key.into_string().ok().zip(value.into_string().ok()));
    let settings = cloud.settings(variables, options);
    let secrets: Vec<_> = settings.iter().filter(|(key, _)| is_secret(key)).map(|(_, value)| value.clone()).collect();
    match cloud.build(bucket, &settings) {
        Ok((client, versioning)) => Ok(Store { client, versioning, secrets }),
        Err(error) => {
            let cause = redact::describe(&error, &secrets);
            Err(Error::invalid(format!("cannot set up {}://{}: {cause}", bucket.scheme, bucket.name)))
        }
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
        let groups: [fn(&str) -> bool; 3] = [is_credential, is_endpoint, is_encryption];
        let replaced = |key: &str| groups.iter().any(|group| group(key) && options.iter().any(|(key, _)| group(key)));
        let mut settings: Vec<_> = variables
            .filter(|(key, value)| (key.starts_with(prefix) || key == "IDENTITY_ENDPOINT") && !value.is_empty())
            .map(|(key, value)| (key.to_ascii_lowercase(), value))
            .filter(|(key, _)| !replaced(key))
            .collect();
        settings.extend(options);
        if settings.iter().any(|(key, value)| is_endpoint(key) && value.starts_with("http://")) {
            settings.insert(0, ("allow_http".to_owned(), "true".to_owned()));
        }
        settings
    }

    fn knows(self, key: &str) -> bool {
        match (self, key) {
            #[cfg(feature = "s3")]
            (Self::S3, key) => key.parse::<object_store::aws::AmazonS3ConfigKey>().is_ok(),
            #[cfg(feature = "gcs")]
            (Self::Gcs, key) => key == GCS_BEARER_TOKEN || key.parse::<object_store::gcp::GoogleConfigKey>().is_ok(),
            #[cfg(feature = "azure")]
            (Self::Azure, key) => key.parse::<object_store::azure::AzureConfigKey>().is_ok(),
            #[cfg(not(all(feature = "s3", feature = "gcs", feature = "azure")))]
            _ => false,
        }
    }

    fn build(self, bucket: Bucket<'_>, settings: &Options) -> object_store::Result<Clients> {
        match (self, bucket.name, settings) {
            #[cfg(feature = "s3")]
            (Self::S3, name, settings) => {
                let builder = configured!(object_store::aws::AmazonS3Builder, settings);
                let client = builder.clone().with_bucket_name(name).build()?;
                let versions = crate::versions::s3::S3Versions::new(client.clone(), &builder, settings);
                Ok((Arc::new(client), Some(Box::new(versions))))
            }
            #[cfg(feature = "gcs")]
            (Self::Gcs, name, settings) => {
                let mut builder = configured!(object_store::gcp::GoogleCloudStorageBuilder, settings);
                if let Some((_, token)) = settings.iter().rfind(|(key, _)| key == GCS_BEARER_TOKEN) {
                    let credential = object_store::gcp::GcpCredential { bearer: token.clone() };
                    let provider = object_store::StaticCredentialProvider::new(credential);
                    builder = builder.with_credentials(Arc::new(provider));
                }
                Ok((Arc::new(builder.with_bucket_name(name).build()?), None))
            }
            #[cfg(feature = "azure")]
            (Self::Azure, name, settings) => {
                let url = match name.split_once('/') {
                    Some((host, container)) => format!("az://{container}@{host}"),
                    None => format!("az://{name}"),
                };
                let builder = configured!(object_store::azure::MicrosoftAzureBuilder, settings);
                Ok((Arc::new(builder.with_url(url).build()?), None))
            }
            #[cfg(not(all(feature = "s3", feature = "gcs", feature = "azure")))]
            _ => Err(object_store::Error::NotSupported { source: "its feature is off".into() }),
        }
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
use configured;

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

fn is_endpoint(key: &str) -> bool {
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
    }

    #[test]
    fn a_given_encryption_key_replaces_the_environments_and_leaves_its_credentials() {
        let key = "aws_sse_customer_key_base64=c";
        check("AWS_ACCESS_KEY_ID=k AWS_SSE_KMS_KEY_ID=e", key, &format!("aws_access_key_id=k {key}"));
        assert!(is_secret("aws_sse_customer_key_base64"));
    }

    #[test]
    fn a_plain_http_endpoint_needs_no_second_setting() {
        check("AWS_ENDPOINT_URL=http://a", "", "allow_http=true aws_endpoint_url=http://a");
    }
}
