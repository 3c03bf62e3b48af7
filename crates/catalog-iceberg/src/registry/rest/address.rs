//! What a REST catalog's address means: a URL, or a short form for AWS Glue or S3 Tables.

use lakecull_core::{Error, Result};
use lakecull_storage::{AwsAccount, Storage};
use url::Url;

use crate::config::Config;
use crate::{Options, store_options};

const AWS_DOMAINS: [&str; 3] = [".amazonaws.com", ".amazonaws.com.cn", ".api.aws"];

/// Where a catalog is, and how AWS wants its requests signed.
pub(super) struct Address {
    /// All that comes before `/v1`, without a closing slash.
    pub(super) url: String,
    /// What `/v1/config` is sent.
    pub(super) warehouse: Option<String>,
    /// Where new tables go. Java and pyiceberg call it Glue's `warehouse`.
    pub(super) folder: Option<String>,
    pub(super) signing: Option<Signing>,
}

pub(super) struct Signing {
    pub(super) account: AwsAccount,
    pub(super) name: String,
    pub(super) region: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Service {
    Glue,
    S3Tables,
}

/// What the address says by itself.
#[derive(Debug, Default, PartialEq, Eq)]
struct Parsed {
    url: Option<String>,
    service: Option<Service>,
    region: Option<String>,
    warehouse: Option<String>,
}

/// Whether [`IcebergCatalog::rest`](crate::IcebergCatalog::rest) takes this address, rather than a database's driver.
pub fn is_rest_address(text: &str) -> bool {
    let first = text.split(':').next().unwrap_or_default().to_ascii_lowercase();
    first == "glue" || (text.contains(':') && matches!(first.as_str(), "http" | "https" | "arn" | "s3tables"))
}

impl Address {
    /// It may read the AWS configuration files, and makes no request.
    pub(super) fn resolve(text: &str, options: &Options, storage: &Storage) -> Result<Self> {
        let (parsed, config) = (parse(text)?, &options.config);
        let name = config.get("rest.signing-name").or(parsed.service.map(Service::signing_name));
        let is_glue = name == Some(Service::Glue.signing_name());
        let (folder, warehouse) = match options.warehouse.clone() {
            Some(folder) if is_glue && folder.contains("://") => (Some(folder), None),
            warehouse => (None, warehouse),
        };
        let glue_id = config.get("glue.id").filter(|_| is_glue).map(str::to_owned);
        let warehouse = parsed.warehouse.clone().or(warehouse).or(glue_id);

        let by_type = config.get("rest.auth.type").map(|kind| kind.eq_ignore_ascii_case("sigv4"));
        let is_signed = config.switch("rest.sigv4-enabled").or(by_type).unwrap_or(name.is_some());
        let signing = match (is_signed, &parsed.url) {
            (false, Some(url)) => return Ok(Self { url: url.clone(), warehouse, folder, signing: None }),
            _ => Signing::new(name.unwrap_or("execute-api"), parsed.region.as_deref(), config, storage)?,
        };
        let url = match (parsed.url, parsed.service) {
            (Some(url), _) => url,
            (None, service) => {
                let service = service.unwrap_or(Service::Glue);
                let given = config.get("glue.endpoint").filter(|_| is_glue).map(str::to_owned);
                let endpoint = given.or_else(|| signing.account.endpoint(service.id()));
                service.url(parsed.region.as_deref().unwrap_or(&signing.region), endpoint.as_deref())?
            }
        };
        Ok(Self { url, warehouse, folder, signing: Some(signing) })
    }
}

impl Signing {
    fn new(name: &str, region: Option<&str>, config: &Config, storage: &Storage) -> Result<Self> {
        let region = config.get("rest.signing-region").or(region);
        let region = region.or(config.first(&["glue.region", "client.region", "client.assume-role.region"]));
        let mut options = store_options::aws_identity(config, &["rest", "glue", "client"]);
        options.extend(region.map(|region| ("aws_region".to_owned(), region.to_owned())));
        let account = storage.aws_account(&options)?;
        let region = account.region().map(str::to_owned).ok_or_else(|| {
            Error::invalid(
                "the catalog's AWS region is unknown; set AWS_REGION, a region in the AWS profile, or the catalog option \
                 rest.signing-region",
            )
        })?;
        for (what, word) in [("region", region.as_str()), ("signing name", name)] {
            if word.is_empty() || !word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
                return Err(Error::invalid(format!("'{}' is not an AWS {what}", word.escape_debug())));
            }
        }
        Ok(Self { account, name: name.to_owned(), region })
    }

    /// Whether the catalog is Glue or S3 Tables, and not some other server behind AWS's gateway.
    pub(super) fn is_aws_catalog(&self) -> bool {
        Service::named(&self.name).is_some()
    }
}

impl Service {
    fn named(name: &str) -> Option<Self> {
        [Self::Glue, Self::S3Tables].into_iter().find(|service| service.signing_name().eq_ignore_ascii_case(name))
    }

    fn signing_name(self) -> &'static str {
        match self {
            Self::Glue => "glue",
            Self::S3Tables => "s3tables",
        }
    }

    /// Its name in the AWS tools' settings, as in `AWS_ENDPOINT_URL_GLUE`.
    fn id(self) -> &'static str {
        match self {
            Self::Glue => "Glue",
            Self::S3Tables => "S3Tables",
        }
    }

    fn url(self, region: &str, endpoint: Option<&str>) -> Result<String> {
        let country = if region.starts_with("cn-") { ".cn" } else { "" };
        let public = format!("https://{}.{region}.amazonaws.com{country}", self.signing_name());
        let endpoint = plain_url(endpoint.unwrap_or(&public), "the AWS endpoint")?;
        Ok(format!("{}/iceberg", endpoint.as_str().trim_end_matches('/').trim_end_matches("/iceberg")))
    }
}

fn parse(text: &str) -> Result<Parsed> {
    let (first, rest) = text.split_once(':').unwrap_or((text, ""));
    let parsed = match (Service::named(first), first.eq_ignore_ascii_case("arn")) {
        (Some(_), _) if rest.starts_with("arn:") => parse_arn(rest),
        (Some(Service::Glue), _) => parse_glue(rest),
        (Some(Service::S3Tables), _) => None,
        (None, true) => parse_arn(text),
        (None, false) => return Ok(parse_url(&plain_url(text, "the REST catalog's URL")?)),
    };
    parsed.ok_or_else(|| {
        Error::invalid(
            "write an AWS catalog as iceberg:glue, iceberg:glue:ACCOUNT, iceberg:glue:ACCOUNT:CATALOG or \
             iceberg:arn:aws:s3tables:REGION:ACCOUNT:bucket/NAME",
        )
    })
}

fn parse_glue(catalog: &str) -> Option<Parsed> {
    let account = catalog.split(':').next().unwrap_or_default();
    let warehouse = (!catalog.is_empty()).then(|| catalog.to_owned());
    (catalog.is_empty() || is_account(account)).then(|| Parsed {
        service: Some(Service::Glue),
        warehouse,
        ..Parsed::default()
    })
}

fn parse_arn(arn: &str) -> Option<Parsed> {
    let [_, _partition, service, region, account, resource] = arn.splitn(6, ':').collect::<Vec<_>>()[..] else {
        return None;
    };
    let service = Service::named(service).filter(|_| is_account(account))?;
    let warehouse = match (service, resource.split_once('/').unwrap_or((resource, ""))) {
        (Service::Glue, ("catalog", "")) => account.to_owned(),
        (Service::Glue, ("catalog", path)) => format!("{account}:{path}"),
        (Service::S3Tables, ("bucket", name)) if !name.is_empty() && !name.contains('/') => arn.to_owned(),
        _ => return None,
    };
    Some(Parsed { url: None, service: Some(service), region: Some(region.to_owned()), warehouse: Some(warehouse) })
}

/// AWS's own host names, private and FIPS ones too, give the service and then the region.
fn parse_url(url: &Url) -> Parsed {
    let host = url.host_str().unwrap_or_default();
    let labels: Vec<&str> =
        AWS_DOMAINS.iter().find_map(|domain| host.strip_suffix(domain)).unwrap_or("").split('.').collect();
    let named = |pair: &[&str]| Some((Service::named(pair[0].trim_end_matches("-fips"))?, pair[1].to_owned()));
    let (service, region) = labels.windows(2).find_map(named).unzip();
    Parsed { url: Some(url.as_str().trim_end_matches('/').to_owned()), service, region, warehouse: None }
}

fn is_account(text: &str) -> bool {
    text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// A URL that is safe to show. A refused one is not repeated.
pub(super) fn plain_url(text: &str, what: &str) -> Result<Url> {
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

#[cfg(test)]
mod tests {
    use super::*;

    const BUCKET: &str = "arn:aws:s3tables:eu-west-1:123456789012:bucket/sales";

    /// The URL, signing name and warehouse of an address, for a user whose own region is `us-east-2`.
    fn expand(text: &str) -> String {
        assert!(is_rest_address(text));
        let Parsed { url, service, region, warehouse } = parse(text).unwrap();
        let region = region.unwrap_or("us-east-2".into());
        let url = url.unwrap_or_else(|| service.unwrap().url(&region, None).unwrap());
        let signing = service.map(|service| format!("{}@{region}", service.signing_name()));
        [Some(url), signing, warehouse].into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn short_forms_expand_to_the_endpoints_of_aws() {
        let glue = "https://glue.us-east-2.amazonaws.com/iceberg glue@us-east-2";
        assert_eq!(expand("glue"), glue);
        assert_eq!(expand("glue:123456789012"), format!("{glue} 123456789012"));
        assert_eq!(expand("glue:123456789012:s3tablescatalog/b"), format!("{glue} 123456789012:s3tablescatalog/b"));
        assert_eq!(
            expand("arn:aws-cn:glue:cn-north-1:123456789012:catalog/a/b"),
            "https://glue.cn-north-1.amazonaws.com.cn/iceberg glue@cn-north-1 123456789012:a/b"
        );
        let tables = format!("https://s3tables.eu-west-1.amazonaws.com/iceberg s3tables@eu-west-1 {BUCKET}");
        assert_eq!(expand(BUCKET), tables);
        assert_eq!(expand(&format!("s3tables:{BUCKET}")), tables);
        assert_eq!(Service::Glue.url("x", Some("http://127.0.0.1:1/")).unwrap(), "http://127.0.0.1:1/iceberg");
    }

    #[test]
    fn only_a_host_of_aws_asks_for_a_signature() {
        for (host, signing) in [
            ("glue.eu-west-1.amazonaws.com", " glue@eu-west-1"),
            ("glue-fips.us-west-2.amazonaws.com", " glue@us-west-2"),
            ("vpce-1-a.s3tables.eu-west-1.vpce.amazonaws.com", " s3tables@eu-west-1"),
            ("glue.eu-west-1.amazonaws.com.example", ""),
            ("ec2-1-2-3-4.eu-west-1.compute.amazonaws.com", ""),
        ] {
            assert_eq!(expand(&format!("https://{host}/iceberg/")), format!("https://{host}/iceberg{signing}"));
        }
    }

    #[test]
    fn a_short_form_that_names_no_catalog_is_refused_with_those_that_do() {
        for text in ["glue:sales", "s3tables:sales", "arn:aws:s3:::sales", &format!("{BUCKET}/table/1")] {
            assert!(parse(text).unwrap_err().to_string().contains("iceberg:glue:ACCOUNT"), "{text}");
        }
        assert!(!["glue.db", "sqlite:glue", "postgres://glue", "arn"].into_iter().any(is_rest_address));
    }
}
