//! Credentials as the AWS tools find them: keys, profiles, SSO, assumed roles, and the role of a container or machine.

use std::collections::HashMap;
use std::error::Error as _;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_types::os_shim_internal::{Env, Fs};
use aws_types::service_config::ServiceConfigKey;
use futures::FutureExt;
use lakecull_core::{Error, Result};

use super::transport::Transport;
use super::{region, setting};
use crate::cloud::Options;
use crate::{KeySource, Keys, Lease};

const DEFAULT_PROFILE: &str = "default";

/// One login for each identity, so that a catalog and all its buckets ask STS or SSO once.
#[derive(Default)]
pub(crate) struct Logins(Mutex<HashMap<Identity, Arc<Login>>>);

pub(super) struct Login {
    pub(super) lease: Arc<Lease>,
    pub(super) profile_region: Option<String>,
    config: SdkConfig,
}

/// What the settings say about who the user is. The environment and the profile files say the rest.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Identity {
    key: Option<(String, String)>,
    token: Option<String>,
    profile: String,
    /// Whether an option names the profile. It then comes before the environment's keys, as with `aws --profile`.
    is_profile_forced: bool,
    role: Option<Role>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Role {
    arn: String,
    session_name: Option<String>,
    external_id: Option<String>,
}

struct Chain {
    config: SdkConfig,
    role: Option<Role>,
}

impl Logins {
    /// Reads the profile files. No credential is looked for until a request needs one.
    pub(super) fn get(&self, settings: &Options) -> Result<Arc<Login>> {
        let identity = Identity::of(settings)?;
        let mut logins = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(login) = logins.get(&identity) {
            return Ok(Arc::clone(login));
        }
        // With a region given, loading only reads files, and never waits.
        let login = tokio::task::unconstrained(Login::load(identity.clone(), region(settings))).now_or_never();
        let login = Arc::new(login.ok_or_else(|| Error::unavailable("cannot read the AWS configuration files"))??);
        logins.insert(identity, Arc::clone(&login));
        Ok(login)
    }
}

impl Identity {
    fn of(settings: &Options) -> Result<Self> {
        let get = |name| setting(settings, name).map(str::to_owned);
        let key = match (get("access_key_id"), get("secret_access_key")) {
            (Some(id), Some(secret)) => Some((id, secret)),
            (None, None) => None,
            _ => return Err(Error::invalid("an AWS access key id and its secret access key must be given together")),
        };
        let role = get("assume_role_arn").map(|arn| Role {
            arn,
            session_name: get("assume_role_session_name"),
            external_id: get("assume_role_external_id"),
        });
        let (token, profile) = (get("session_token").or_else(|| get("token")), get("profile"));
        let is_profile_forced = settings.iter().any(|(key, _)| key == "profile");
        Ok(Self { key, token, profile: profile.unwrap_or_else(|| DEFAULT_PROFILE.to_owned()), is_profile_forced, role })
    }
}

impl Login {
    async fn load(identity: Identity, given_region: Option<&str>) -> Result<Self> {
        let (name, transport) = (&identity.profile, Transport::default());
        let profiles = aws_config::profile::load(&Fs::real(), &Env::real(), &Default::default(), None).await;
        let profile = profiles.as_ref().map(|profiles| profiles.get_profile(name));
        // The chain would go on to the machine's role, which is somebody else.
        if matches!(profile, Ok(None)) && name != DEFAULT_PROFILE && identity.key.is_none() {
            return Err(Error::invalid(format!(
                "there is no AWS profile '{name}' in ~/.aws/config or ~/.aws/credentials"
            )));
        }
        let profile_region = profile.ok().flatten().and_then(|profile| profile.get("region")).map(str::to_owned);
        let mut loader =
            aws_config::defaults(BehaviorVersion::latest()).http_client(transport.clone()).profile_name(name);
        // This is where STS is asked. Without one, the loader would ask the instance metadata service.
        let region = Region::new(given_region.or(profile_region.as_deref()).unwrap_or("us-east-1").to_owned());
        if let Some((id, secret)) = identity.key {
            loader = loader.credentials_provider(Credentials::new(id, secret, identity.token, None, "options"));
        } else if identity.is_profile_forced {
            let config = ProviderConfig::without_region().with_region(Some(region.clone())).with_http_client(transport);
            let profile = ProfileFileCredentialsProvider::builder().configure(&config).profile_name(name);
            loader = loader.credentials_provider(profile.build());
        }
        let config = loader.region(region).load().await;
        let lease = Arc::new(Lease::new(Chain { config: config.clone(), role: identity.role }, None));
        Ok(Self { lease, profile_region, config })
    }

    pub(super) fn endpoint(&self, service_id: &str) -> Option<String> {
        let key = ServiceConfigKey::builder().service_id(service_id).env("AWS_ENDPOINT_URL").profile("endpoint_url");
        self.config.service_config()?.load_config(key.build().ok()?).filter(|url| !url.is_empty())
    }
}

#[async_trait]
impl KeySource for Chain {
    async fn fetch(&self) -> Result<Keys> {
        let found = match (&self.role, self.config.credentials_provider()) {
            (Some(role), _) => role.provider(&self.config).await.provide_credentials().await,
            (None, Some(provider)) => provider.provide_credentials().await,
            (None, None) => Err(CredentialsError::not_loaded_no_source()),
        };
        let found = found.map_err(|error| explain(&error))?;
        let parts = [
            ("aws_access_key_id", Some(found.access_key_id())),
            ("aws_secret_access_key", Some(found.secret_access_key())),
            ("aws_session_token", found.session_token()),
        ];
        let options = parts.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?.to_owned())));
        Ok(Keys { options: options.collect(), expires: found.expiry() })
    }
}

impl Role {
    async fn provider(&self, config: &SdkConfig) -> AssumeRoleProvider {
        let session_name = self.session_name.as_deref().unwrap_or("lakecull");
        let mut builder = AssumeRoleProvider::builder(&self.arn).session_name(session_name).configure(config);
        if let Some(id) = &self.external_id {
            builder = builder.external_id(id);
        }
        builder.build().await
    }
}

fn explain(error: &CredentialsError) -> Error {
    if matches!(error, CredentialsError::CredentialsNotLoaded(_)) {
        return Error::unavailable(
            "no AWS credentials were found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or name a profile that has \
             some, as with AWS_PROFILE",
        );
    }
    // Only `Display` is used: `Debug` would show whole replies. Layers of the chain wrap each other in the same words.
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    let causes: Vec<String> = causes.filter(|cause| !cause.is::<CredentialsError>()).map(ToString::to_string).collect();
    let cause = if causes.is_empty() { error.to_string() } else { causes.join(": ") };
    let is_sso = cause.to_ascii_lowercase().contains("sso") || cause.contains("UnauthorizedException");
    let remedy = if is_sso { "run `aws sso login`" } else { "`aws sts get-caller-identity` tests the same settings" };
    Error::unavailable(format!("cannot get AWS credentials: {cause}; {remedy}"))
}
