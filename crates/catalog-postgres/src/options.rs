//! From an address and libpq's environment to a way of connecting.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use lakecull_core::{Error, Result};
use lakecull_sql::Sources;
use lakecull_tls::Trust;
use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};

use crate::{passfile, tls};

const KNOWN: &str = "host, hostaddr, port, dbname, user, password, passfile, sslmode, sslrootcert, sslcrl, sslcert, \
                     sslkey, target_session_attrs, options, application_name and connect_timeout";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// The settings with which libpq would connect elsewhere, more safely or not at all, and which the driver lacks. Each
/// has its variable, and the values that ask for nothing more than the driver does.
const UNSUPPORTED: [(&str, &str, &[&str]); 13] = [
    ("service", "PGSERVICE", &[]),
    ("require_auth", "PGREQUIREAUTH", &[]),
    ("requirepeer", "PGREQUIREPEER", &[]),
    ("requiressl", "PGREQUIRESSL", &["0"]),
    ("channel_binding", "PGCHANNELBINDING", &["disable", "prefer"]),
    ("gssencmode", "PGGSSENCMODE", &["disable", "prefer"]),
    ("sslcrldir", "PGSSLCRLDIR", &[]),
    ("sslcertmode", "PGSSLCERTMODE", &["allow"]),
    ("sslsni", "PGSSLSNI", &["1"]),
    ("sslnegotiation", "PGSSLNEGOTIATION", &["postgres"]),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION", &["TLSv1", "TLSv1.1", "TLSv1.2"]),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION", &["TLSv1.3"]),
    ("min_protocol_version", "PGMINPROTOCOLVERSION", &["3.0"]),
];

/// Everything that connecting needs. It has no `Debug`, because the driver's would print the password.
pub(crate) struct Options {
    pub(crate) driver: PgConnectOptions,
    pub(crate) hostaddr: Option<IpAddr>,
    /// Set if the server must be signed by a named root.
    pub(crate) trust: Option<Trust>,
    /// An expression that is true on the kind of server that `target_session_attrs` asks for.
    pub(crate) target: Option<&'static str>,
    pub(crate) timeout: Duration,
}

pub(crate) fn resolve(mut sources: Sources<'_>) -> Result<Options> {
    for (key, variable, harmless) in UNSUPPORTED {
        sources.refuse(key, variable, harmless)?;
    }
    // PgBouncer turns down `extra_float_digits` at start-up. Since version 12 floats are exact without it.
    let mut driver = PgConnectOptions::new_without_pgpass().extra_float_digits(None).disable_statement_logging();
    let mut host = sources.get(&["host"], "PGHOST")?;
    let hostaddr: Option<IpAddr> = sources.parse(&["hostaddr"], "PGHOSTADDR", "hostaddr must be an IP address")?;
    if let Some(address) = hostaddr {
        driver = driver.hostaddr(address);
        // The driver would prefer a socket, even its default one, and so reach another server than libpq does.
        host = host.filter(|host| !host.starts_with('/')).or(Some(address.to_string()));
    }
    if let Some(host) = &host {
        if host.contains(',') {
            return Err(Error::unsupported("a list of PostgreSQL hosts is not supported; name the primary"));
        }
        driver = driver.host(host);
    }
    if let Some(port) = sources.parse(&["port"], "PGPORT", "port must be a number up to 65535")? {
        driver = driver.port(port);
    }
    if let Some(user) = sources.get(&["user"], "PGUSER")? {
        driver = driver.username(&user);
    }
    let database = sources.get(&["dbname"], "PGDATABASE")?.unwrap_or_else(|| driver.get_username().to_owned());
    let application = sources.get(&["application_name"], "PGAPPNAME")?;
    driver = driver.database(&database).application_name(application.as_deref().unwrap_or("lakecull"));
    // The driver reads PGOPTIONS itself.
    if let Some(text) = sources.in_address(&["options"]) {
        driver = driver.options(server_settings(&text)?);
    }
    let password = password(&mut sources, &driver, &database)?;
    let (mut driver, mut trust) = tls::resolve(driver.password(&password), &mut sources)?;
    // The driver's default host can be a socket in /tmp, where anyone may listen and no certificate is checked.
    if host.is_none() && (trust.is_some() || matches!(driver.get_ssl_mode(), PgSslMode::VerifyFull)) {
        driver = driver.host("localhost");
        trust = trust.map(|trust| Trust { host: "localhost".to_owned(), ..trust });
    }

    let target = target(sources.get(&["target_session_attrs"], "PGTARGETSESSIONATTRS")?.as_deref())?;
    let expected = "connect_timeout must be a number of seconds";
    let timeout = match sources.parse::<u32>(&["connect_timeout"], "PGCONNECT_TIMEOUT", expected)? {
        None | Some(0) => DEFAULT_TIMEOUT,
        Some(seconds) => Duration::from_secs(seconds.into()),
    };
    sources.finish(KNOWN)?;
    Ok(Options { driver, hostaddr, trust, target, timeout })
}

/// As in libpq, an empty password in the address hides PGPASSWORD, but not the password file.
fn password(sources: &mut Sources<'_>, driver: &PgConnectOptions, database: &str) -> Result<String> {
    let file = sources.get(&["passfile"], "PGPASSFILE")?.map(PathBuf::from).or_else(|| sources.in_home(".pgpass"));
    let given = sources.password(&["password"], "PGPASSWORD").filter(|password| !password.is_empty());
    let host = Some(driver.get_host()).filter(|host| !host.starts_with('/')).unwrap_or("localhost");
    let from_file = || passfile::find(&file?, [host, &driver.get_port().to_string(), database, driver.get_username()]);
    Ok(given.or_else(from_file).unwrap_or_default())
}

fn target(attributes: Option<&str>) -> Result<Option<&'static str>> {
    Ok(Some(match attributes {
        None | Some("any" | "prefer-standby") => return Ok(None),
        Some("read-write") => "current_setting('transaction_read_only') = 'off'",
        Some("read-only") => "current_setting('transaction_read_only') = 'on'",
        Some("primary") => "NOT pg_catalog.pg_is_in_recovery()",
        Some("standby") => "pg_catalog.pg_is_in_recovery()",
        Some(_) => {
            return Err(Sources::invalid(
                "target_session_attrs must be any, read-write, read-only, primary, standby or prefer-standby",
            ));
        }
    }))
}

/// The pairs in `-c name=value --name=value`.
fn server_settings(text: &str) -> Result<Vec<(&str, &str)>> {
    let words = text.split_whitespace().filter(|word| *word != "-c");
    words
        .map(|word| word.strip_prefix("--").or_else(|| word.strip_prefix("-c")).unwrap_or(word).split_once('='))
        .collect::<Option<_>>()
        .ok_or_else(|| Error::invalid("in the catalog's address, options must be a list of -c name=value"))
}

#[cfg(test)]
mod tests {
    use lakecull_sql::Settings;

    use super::*;

    fn options(address: &str, variables: &[(&str, &str)]) -> Result<Options> {
        let environment =
            |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).to_owned());
        resolve(Sources::with_environment(Settings::parse(address)?, &environment))
    }

    #[track_caller]
    fn refusal(address: &str, variables: &[(&str, &str)]) -> String {
        options(address, variables).err().unwrap().to_string()
    }

    #[test]
    fn the_address_wins_over_the_environment() {
        let found = options("postgres:host=db user=ana", &[("PGHOST", "other"), ("PGPORT", "6432")]).unwrap().driver;
        assert_eq!((found.get_host(), found.get_port(), found.get_database()), ("db", 6432, Some("ana")));
    }

    #[test]
    fn tls_is_never_weaker_than_was_asked() {
        let system = options("postgres://db/lake?sslrootcert=system", &[]).unwrap();
        assert!(matches!(system.driver.get_ssl_mode(), PgSslMode::VerifyFull) && system.trust.is_none());
        for mode in ["prefer", "require", "verify-ca", "verify-full"] {
            let trust = options("postgres:sslrootcert=ca.pem", &[("PGSSLMODE", mode)]).unwrap().trust.unwrap();
            assert_eq!((trust.host.as_str(), trust.checks_host), ("localhost", mode == "verify-full"));
        }
        assert!(refusal("postgres:sslmode=verify-ca", &[]).contains("needs sslrootcert"));
        assert!(refusal("postgres:sslmode=require sslrootcert=system", &[]).contains("verify-full"));
        assert!(refusal("postgres:sslmode=verify-full", &[("PGSSLCRL", "list.pem")]).contains("needs sslrootcert"));
        assert!(refusal("postgres:", &[("PGSSLMODE", "requre")]).contains("sslmode must be"));
    }

    #[test]
    fn a_safeguard_that_cannot_be_given_is_refused_by_name() {
        for (key, variable, harmless) in UNSUPPORTED {
            assert!(refusal("postgres:host=db", &[(variable, "require")]).contains(variable));
            assert!(refusal(&format!("postgres:{key}=require"), &[]).contains(key));
            for value in harmless {
                assert!(options("postgres:host=db", &[(variable, value)]).is_ok());
            }
        }
        assert!(refusal("postgres:", &[("PGSSLMINPROTOCOLVERSION", "TLSv1.3")]).contains("TLSv1.2"));
    }

    #[test]
    fn an_ip_address_wins_over_a_socket() {
        let by_number = options("postgres:hostaddr=127.0.0.1", &[("PGHOST", "/run/postgresql")]).unwrap();
        assert_eq!(by_number.driver.get_host(), "127.0.0.1");
    }

    #[test]
    fn the_root_and_the_revocation_list_in_the_home_folder_are_used() {
        let home = tempfile::tempdir().unwrap();
        let [roots, list] = ["root.crt", "root.crl"].map(|name| home.path().join(".postgresql").join(name));
        std::fs::create_dir(home.path().join(".postgresql")).unwrap();
        [&roots, &list].iter().for_each(|file| std::fs::write(file, "").unwrap());
        let found = options("postgres:sslmode=require", &[("HOME", home.path().to_str().unwrap())]).unwrap();
        assert_eq!(found.trust.map(|trust| (trust.roots, trust.revocations)), Some((roots, Some(list))));
    }

    #[test]
    fn the_password_file_is_matched_on_host_port_database_and_user() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "# lakes\ndb:5432:other:ana:no\ndb:*:lake:ana:ye\\:s\n").unwrap();
        let variables = [("PGPASSFILE", file.path().to_str().unwrap())];
        let url = |address| options(address, &variables).unwrap().driver.to_url_lossy();
        assert_eq!(url("postgres://ana@db/lake").password(), Some("ye%3As"));
        assert_eq!(url("postgres://bo@db/lake").password(), None);
    }

    #[test]
    fn no_message_holds_a_password() {
        assert!(!format!("{:?}", crate::connector("postgres://ana:hush@db/lake").unwrap()).contains("hush"));
        assert!(!refusal("postgres:", &[("PGDATABASE", "dbname=lake password=hush")]).contains("hush"));
    }
}
