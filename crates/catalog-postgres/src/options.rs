use std::net::IpAddr;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use lakecull_core::{Error, Result};
use lakecull_sql::Settings;
use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};

use crate::passfile;

const KNOWN: &str = "host, hostaddr, port, dbname, user, password, passfile, sslmode, sslrootcert, sslcert, sslkey, \
                     options, application_name and connect_timeout";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// The driver's options and the time allowed for connecting. The address wins over the environment.
pub(crate) fn resolve(
    mut settings: Settings,
    environment: &dyn Fn(&str) -> Option<String>,
) -> Result<(PgConnectOptions, Duration)> {
    refuse_unknown_variables(environment)?;
    let in_home = |path: &str| environment("HOME").map(|home| PathBuf::from(home).join(path));
    let server_options = settings.take(&["options"]);
    let mut get = |key: &str, variable: &str| {
        settings.take(&[key]).or_else(|| environment(variable).filter(|value| !value.is_empty()))
    };
    // PgBouncer turns down `extra_float_digits` at start-up. Since version 12 floats are exact without it.
    let mut options = PgConnectOptions::new_without_pgpass().extra_float_digits(None).disable_statement_logging();
    let mut host = get("host", "PGHOST");
    if let Some(address) = get("hostaddr", "PGHOSTADDR") {
        options = options.hostaddr(parse::<IpAddr>(&address, "hostaddr must be an IP address")?);
        // The driver would prefer a socket, even its default one, and so reach another server than libpq does.
        host = host.filter(|host| !host.starts_with('/')).or(Some(address));
    }
    if let Some(host) = host {
        if host.contains(',') {
            return Err(Error::unsupported("a list of PostgreSQL hosts is not supported; name the primary"));
        }
        options = options.host(&host);
    }
    if let Some(port) = get("port", "PGPORT") {
        options = options.port(parse(&port, "port must be a number up to 65535")?);
    }
    if let Some(user) = get("user", "PGUSER") {
        options = options.username(&user);
    }
    let database = get("dbname", "PGDATABASE").unwrap_or_else(|| options.get_username().to_owned());
    options = options.database(&database);
    options = options.application_name(get("application_name", "PGAPPNAME").as_deref().unwrap_or("lakecull"));
    options = with_tls(options, in_home(".postgresql/root.crt").filter(|root| root.is_file()), &mut get)?;
    if let Some(text) = server_options {
        options = options.options(server_settings(&text)?);
    }

    let file = get("passfile", "PGPASSFILE").map(PathBuf::from);
    let file = file.or_else(|| in_home(".pgpass"));
    let password = get("password", "PGPASSWORD").or_else(|| {
        let host = Some(options.get_host()).filter(|host| !host.starts_with('/')).unwrap_or("localhost");
        passfile::find(&file?, [host, &options.get_port().to_string(), &database, options.get_username()])
    });
    if let Some(password) = password {
        options = options.password(&password);
    }
    let seconds = get("connect_timeout", "PGCONNECT_TIMEOUT");
    let seconds = seconds.map(|text| parse::<u32>(&text, "connect_timeout must be a number of seconds")).transpose()?;
    let timeout = seconds.filter(|seconds| *seconds > 0).map(|seconds| Duration::from_secs(seconds.into()));
    settings.finish(KNOWN)?;
    Ok((options, timeout.unwrap_or(DEFAULT_TIMEOUT)))
}

/// With one of these set, libpq would connect elsewhere, or not at all.
fn refuse_unknown_variables(environment: &dyn Fn(&str) -> Option<String>) -> Result<()> {
    let harmless: [(&str, &[&str]); 8] = [
        ("PGSERVICE", &[]),
        ("PGREQUIREAUTH", &[]),
        ("PGSSLCRL", &[]),
        ("PGSSLCRLDIR", &[]),
        ("PGREQUIRESSL", &["0"]),
        ("PGCHANNELBINDING", &["disable", "prefer"]),
        ("PGGSSENCMODE", &["disable", "prefer"]),
        // With one host, a server that cannot be written to fails the commit anyway.
        ("PGTARGETSESSIONATTRS", &["any", "read-write", "primary", "prefer-standby"]),
    ];
    let matters = |(name, values): &&(&str, &[&str])| {
        environment(name).is_some_and(|value| !value.is_empty() && !values.contains(&value.as_str()))
    };
    harmless.iter().find(matters).map_or(Ok(()), |(name, _)| {
        Err(Error::unsupported(format!("{name} is set, and is not supported; unset it, and use the settings {KNOWN}")))
    })
}

fn with_tls(
    mut options: PgConnectOptions,
    default_root: Option<PathBuf>,
    get: &mut impl FnMut(&str, &str) -> Option<String>,
) -> Result<PgConnectOptions> {
    let root = get("sslrootcert", "PGSSLROOTCERT").or_else(|| default_root?.into_os_string().into_string().ok());
    let expected = "sslmode must be disable, allow, prefer, require, verify-ca or verify-full";
    let mode = get("sslmode", "PGSSLMODE").map(|mode| parse(&mode, expected)).transpose()?;
    // As in libpq, naming a root certificate asks for it to be used.
    options = options.ssl_mode(match (mode, root.as_deref()) {
        (None, Some("system")) => PgSslMode::VerifyFull,
        (Some(PgSslMode::Require), Some(_)) => PgSslMode::VerifyCa,
        _ => mode.unwrap_or_default(),
    });
    options = match root {
        // The driver has read the variable too, and taken that word for a path.
        Some(root) if root == "system" => options.ssl_root_cert_from_pem(Vec::new()),
        Some(root) => options.ssl_root_cert(root),
        None => options,
    };
    if let Some(certificate) = get("sslcert", "PGSSLCERT") {
        options = options.ssl_client_cert(certificate);
    }
    if let Some(key) = get("sslkey", "PGSSLKEY") {
        options = options.ssl_client_key(key);
    }
    Ok(options)
}

/// The pairs in `-c name=value --name=value`.
fn server_settings(text: &str) -> Result<Vec<(&str, &str)>> {
    let words = text.split_whitespace().filter(|word| *word != "-c");
    words
        .map(|word| word.strip_prefix("--").or_else(|| word.strip_prefix("-c")).unwrap_or(word).split_once('='))
        .collect::<Option<_>>()
        .ok_or_else(|| Error::invalid("in the catalog's address, options must be a list of -c name=value"))
}

fn parse<T: FromStr>(text: &str, expected: &str) -> Result<T> {
    text.parse().map_err(|_| Error::invalid(format!("in the catalog's address or environment, {expected}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(address: &str, variables: &[(&str, &str)]) -> Result<PgConnectOptions> {
        let environment =
            |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).to_owned());
        resolve(Settings::parse(address)?, &environment).map(|(options, _)| options)
    }

    #[test]
    fn the_address_wins_over_the_environment() {
        let options = options("postgres:host=db user=ana", &[("PGHOST", "other"), ("PGPORT", "6432")]).unwrap();
        assert_eq!((options.get_host(), options.get_port(), options.get_database()), ("db", 6432, Some("ana")));
    }

    #[test]
    fn tls_is_never_weaker_than_was_asked() {
        let mode = |address| options(address, &[]).map(|options| options.get_ssl_mode());
        assert!(matches!(mode("postgres://db/lake?sslmode=verify-full"), Ok(PgSslMode::VerifyFull)));
        assert!(matches!(mode("postgres:sslmode=require sslrootcert=ca.pem"), Ok(PgSslMode::VerifyCa)));
        assert!(mode("postgres:sslmode=requre").is_err());
        assert!(mode("postgres:channel_binding=require").is_err());
        assert!(options("postgres:", &[("PGSSLMODE", "requre")]).is_err());
    }

    #[test]
    fn the_server_is_the_one_that_libpq_would_reach_or_none() {
        let by_number = options("postgres:hostaddr=127.0.0.1", &[("PGHOST", "/run/postgresql")]).unwrap();
        assert_eq!(by_number.get_host(), "127.0.0.1");
        for variable in [("PGSERVICE", "lake"), ("PGCHANNELBINDING", "require")] {
            assert!(options("postgres:host=db", &[variable]).unwrap_err().to_string().contains(variable.0));
        }
        assert!(options("postgres:host=db", &[("PGGSSENCMODE", "disable")]).is_ok());
    }

    #[test]
    fn a_root_certificate_in_the_home_folder_is_used() {
        let home = tempfile::tempdir().unwrap();
        std::fs::create_dir(home.path().join(".postgresql")).unwrap();
        std::fs::write(home.path().join(".postgresql/root.crt"), "").unwrap();
        let options = options("postgres:sslmode=require", &[("HOME", home.path().to_str().unwrap())]).unwrap();
        assert!(matches!(options.get_ssl_mode(), PgSslMode::VerifyCa));
    }

    #[test]
    fn the_password_file_is_matched_on_host_port_database_and_user() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "# lakes\ndb:5432:other:ana:no\ndb:*:lake:ana:ye\\:s\n").unwrap();
        let variables = [("PGPASSFILE", file.path().to_str().unwrap())];
        let password = |address| options(address, &variables).unwrap().to_url_lossy().password().map(str::to_owned);
        assert_eq!(password("postgres://ana@db/lake").as_deref(), Some("ye%3As"));
        assert_eq!(password("postgres://bo@db/lake"), None);
    }

    #[test]
    fn debug_output_holds_no_password() {
        assert!(!format!("{:?}", crate::connector("postgres://ana:hush@db/lake").unwrap()).contains("hush"));
    }
}
