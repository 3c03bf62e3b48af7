//! Iceberg's storage settings, under the names that `lakecull-storage` takes.

use std::time::Duration;

use lakecull_core::{Error, Result};

use crate::config::Config;

pub(crate) type StoreOptions = Vec<(String, String)>;

/// Each of our names, with Iceberg's in the order of their precedence.
type Names = [(&'static str, &'static [&'static str])];

const S3_NAMES: &Names = &[
    ("aws_endpoint", &["s3.endpoint"]),
    ("aws_region", &["s3.region", "client.region", "client.assume-role.region"]),
    ("aws_skip_signature", &["s3.anonymous"]),
    ("bucket_in_host", &["s3.force-virtual-addressing"]),
    ("proxy_url", &["s3.proxy-uri"]),
];
const GCS_NAMES: &Names = &[("google_bearer_token", &["gcs.oauth2.token"]), ("google_base_url", &["gcs.service.host"])];
const AZURE_PRINCIPAL: &Names = &[
    ("azure_storage_tenant_id", &["adls.tenant-id"]),
    ("azure_storage_client_id", &["adls.client-id"]),
    ("azure_storage_client_secret", &["adls.client-secret"]),
];
const GCS_ENCRYPTION: [&str; 3] = ["gcs.encryption-key", "gcs.decryption-key", "gcs.kms-key-name"];

/// The options for the store that has this scheme and authority.
pub(crate) fn translate(config: &Config, (scheme, authority): (&str, &str)) -> Result<StoreOptions> {
    match scheme {
        "s3" | "s3a" | "s3n" => s3(config),
        "gs" | "gcs" => gcs(config),
        "abfs" | "abfss" | "wasb" | "wasbs" => Ok(azure(authority, config)),
        _ => Ok(Vec::new()),
    }
}

/// Who the user is to AWS. The first of the `scopes`, such as `s3` and `client`, that names a key or a profile decides.
pub(crate) fn aws_identity(config: &Config, scopes: &[&str]) -> StoreOptions {
    let get = |scope: &str, name: &str| config.get(&format!("{scope}.{name}"));
    let in_any = |name: &str| scopes.iter().find_map(|scope| get(scope, name));
    let names_one = |scope: &&&str| {
        ["access-key-id", "secret-access-key", "profile-name"].iter().any(|name| get(scope, name).is_some())
    };
    let scope = scopes.iter().find(names_one);
    let own = |name: &str| get(scope?, name);
    present([
        ("aws_access_key_id", own("access-key-id")),
        ("aws_secret_access_key", own("secret-access-key")),
        ("aws_session_token", own("session-token")),
        ("profile", own("profile-name")),
        ("assume_role_arn", in_any("role-arn").or(in_any("assume-role.arn"))),
        ("assume_role_session_name", in_any("role-session-name").or(in_any("assume-role.session-name"))),
        ("assume_role_external_id", in_any("assume-role.external-id")),
    ])
}

/// A timeout, which pyiceberg gives as a number of seconds.
pub(crate) fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.parse().ok()?).ok()
}

fn present<'a>(options: impl IntoIterator<Item = (&'a str, Option<&'a str>)>) -> StoreOptions {
    options.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?.to_owned()))).collect()
}

fn renamed(config: &Config, names: &Names) -> StoreOptions {
    present(names.iter().map(|(ours, theirs)| (*ours, config.first(theirs))))
}

fn s3(config: &Config) -> Result<StoreOptions> {
    let mut options = aws_identity(config, &["s3", "client"]);
    options.extend(renamed(config, S3_NAMES));
    for (ours, theirs) in [("connect_timeout", "s3.connect-timeout"), ("timeout", "s3.request-timeout")] {
        let timeout = config.get(theirs).and_then(seconds);
        options.extend(timeout.map(|timeout| (ours.to_owned(), format!("{}ms", timeout.as_millis()))));
    }
    let kind = config.first(&["s3.sse.type", "s3.server-side-encryption"]).map(str::to_ascii_lowercase);
    let (algorithm, key_option) = match kind.as_deref() {
        None | Some("none") => return Ok(options),
        Some("s3" | "aes256") => ("AES256", None),
        Some("kms" | "aws:kms") => ("aws:kms", Some("aws_sse_kms_key_id")),
        Some("dsse-kms" | "aws:kms:dsse") => ("aws:kms:dsse", Some("aws_sse_kms_key_id")),
        Some("custom") => ("sse-c", Some("aws_sse_customer_key_base64")),
        Some(_) => {
            return Err(Error::unsupported(
                "lakecull cannot apply the encryption that is asked for; s3.sse.type must be none, s3, kms, dsse-kms or \
                 custom",
            ));
        }
    };
    options.extend(present([("aws_server_side_encryption", Some(algorithm))]));
    options.extend(present(key_option.map(|name| (name, config.first(&["s3.sse.key", "s3.sse-kms-key-id"])))));
    Ok(options)
}

fn gcs(config: &Config) -> Result<StoreOptions> {
    if let Some(name) = GCS_ENCRYPTION.into_iter().find(|name| config.get(name).is_some()) {
        return Err(Error::unsupported(format!(
            "the catalog sets {name}, which lakecull cannot apply; make the key the bucket's default instead"
        )));
    }
    Ok(renamed(config, GCS_NAMES))
}

/// At most one credential, the most specific.
fn azure(authority: &str, config: &Config) -> StoreOptions {
    let host = authority.rsplit('@').next().unwrap_or_default();
    let account = host.split('.').next().unwrap_or_default();
    let signature =
        config.first(&[&format!("adls.sas-token.{host}"), &format!("adls.sas-token.{account}"), "adls.sas-token"]);
    let is_own_key = config.get("adls.auth.shared-key.account.name") == Some(account);
    let key = config.get("adls.auth.shared-key.account.key").filter(|_| is_own_key);
    let mut options = present([
        ("azure_storage_sas_key", signature),
        ("azure_storage_account_key", key),
        ("azure_storage_token", config.get("adls.token")),
        ("azure_storage_account_key", config.get("adls.account-key")),
    ]);
    options.truncate(1);
    if options.is_empty() {
        options = renamed(config, AZURE_PRINCIPAL);
    }
    options.extend(present([("azure_storage_account_name", config.get("adls.account-name"))]));
    options
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(store: (&str, &str), settings: &str, expected: &str) {
        let options = translate(&Config::of(settings), store).unwrap();
        assert_eq!(
            options.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" "),
            expected
        );
    }

    #[test]
    fn the_parts_of_two_identities_are_never_mixed() {
        check(("s3", "b"), "s3.access-key-id=a client.access-key-id=b client.session-token=t", "aws_access_key_id=a");
        check(("s3", "b"), "s3.profile-name=p client.access-key-id=b", "profile=p");
        check(("s3", "b"), "glue.access-key-id=g client.assume-role.arn=r", "assume_role_arn=r");
    }

    #[test]
    fn pyicebergs_spellings_are_taken_too() {
        let settings = "s3.request-timeout=1.5 s3.server-side-encryption=aws:kms s3.sse-kms-key-id=k";
        check(("s3", "b"), settings, "timeout=1500ms aws_server_side_encryption=aws:kms aws_sse_kms_key_id=k");
    }

    #[test]
    fn an_azure_token_is_found_by_account() {
        let settings = "adls.sas-token.acct.dfs.core.windows.net=sig adls.sas-token.x=other adls.account-key=k";
        check(("abfss", "box@acct.dfs.core.windows.net"), settings, "azure_storage_sas_key=sig");
    }

    #[test]
    fn an_encryption_that_cannot_be_applied_is_refused() {
        for (name, scheme) in [("s3.sse.type", "s3"), ("gcs.encryption-key", "gs")] {
            let message = translate(&Config::of(&format!("{name}=hunter2")), (scheme, "b")).unwrap_err().to_string();
            assert!(message.contains(name) && !message.contains("hunter2"), "{message}");
        }
    }
}
