//! From an address, the environment and the option file to a way of connecting.

use std::path::PathBuf;

use lakecull_core::Result;
use lakecull_sql::Sources;
use lakecull_tls::Trust;
use sqlx::ConnectOptions;
use sqlx::mysql::{MySqlConnectOptions, MySqlSslMode};

use crate::option_file::OptionFile;

const KNOWN: &str = "host, port, socket, database, user, password, ssl_mode, ssl_ca, ssl_cert and ssl_key";

/// The settings with which DuckDB would connect more safely, and which the driver lacks.
const UNSUPPORTED: [(&str, &str); 4] = [
    ("ssl_capath", "MYSQL_SSL_CAPATH"),
    ("ssl_cipher", "MYSQL_SSL_CIPHER"),
    ("ssl_crl", "MYSQL_SSL_CRL"),
    ("ssl_crlpath", "MYSQL_SSL_CRLPATH"),
];

/// Everything that connecting needs. It has no `Debug`, which would print the password.
pub(crate) struct Options {
    pub(crate) driver: MySqlConnectOptions,
    pub(crate) password: String,
    /// Set if the server must be signed by a named root.
    pub(crate) trust: Option<Trust>,
}

pub(crate) fn resolve(mut sources: Sources<'_>) -> Result<Options> {
    for (key, variable) in UNSUPPORTED {
        sources.refuse(key, variable, &[])?;
    }
    let mut driver = MySqlConnectOptions::new().disable_statement_logging();
    let (host, socket) = match sources.in_address(&["host"]) {
        // A socket from the environment must not redirect an address that names its own host.
        Some(host) => (Some(host), sources.in_address(&["socket", "unix_socket"])),
        None => (sources.variable("MYSQL_HOST")?, sources.get(&["socket", "unix_socket"], "MYSQL_UNIX_PORT")?),
    };
    if let Some(host) = host {
        driver = driver.host(&host);
    }
    if let Some(socket) = socket {
        driver = driver.socket(socket);
    }
    if let Some(port @ 1..) = sources.parse::<u16>(&["port"], "MYSQL_TCP_PORT", "port must be a number up to 65535")? {
        driver = driver.port(port);
    }
    let login_name = sources.variable("USER")?.or(sources.variable("LOGNAME")?);
    let login_name = login_name.unwrap_or_else(|| driver.get_username().to_owned());
    driver = driver.username(sources.get(&["user"], "MYSQL_USER")?.as_deref().unwrap_or(&login_name));
    let database = sources.get(&["database", "db", "dbname"], "MYSQL_DATABASE")?;
    driver = driver.database(&database.ok_or_else(|| Sources::invalid("a database must be named, as in db=lake"))?);

    let given = sources.password(&["password", "passwd"], "MYSQL_PWD");
    let file = match sources.in_home(".my.cnf").filter(|_| given.is_none()).map(std::fs::read_to_string) {
        Some(Ok(text)) => OptionFile::for_login(&text, &driver, &login_name)?,
        _ => OptionFile::default(),
    };
    let password = given.unwrap_or_else(|| file.get("password").unwrap_or_default().to_owned());
    if !password.is_empty() {
        driver = driver.password(&password);
    }
    let (driver, trust) = with_tls(driver, &mut sources, &file)?;
    sources.finish(KNOWN)?;
    Ok(Options { driver, password, trust })
}

/// Sets the driver's TLS options. If they name a root certificate, also returns what the connection must trust.
fn with_tls(
    mut driver: MySqlConnectOptions,
    sources: &mut Sources<'_>,
    file: &OptionFile,
) -> Result<(MySqlConnectOptions, Option<Trust>)> {
    let mut get = |name: &str| -> Result<Option<String>> {
        let keys = ["_", "-", ""].map(|separator| format!("ssl{separator}{name}"));
        let given = sources.get(&keys.each_ref().map(String::as_str), &format!("MYSQL_SSL_{}", name.to_uppercase()))?;
        Ok(given.or_else(|| file.get(&format!("ssl-{name}")).map(str::to_owned)))
    };
    let expected = "ssl_mode must be disabled, preferred, required, verify_ca or verify_identity";
    let mode = get("mode")?.map(|mode| mode.replace('-', "_").parse().map_err(|_| Sources::invalid(expected)));
    let mode: MySqlSslMode = mode.transpose()?.unwrap_or_default();
    let [roots, certificate, key] = [get("ca")?, get("cert")?, get("key")?].map(|path| path.map(PathBuf::from));
    driver = driver.ssl_mode(mode);
    match (mode, roots) {
        (MySqlSslMode::Disabled, _) => {}
        (_, Some(roots)) => {
            let (host, checks_host) = (driver.get_host().to_owned(), matches!(mode, MySqlSslMode::VerifyIdentity));
            return Ok((driver, Some(Trust { roots, revocations: None, host, checks_host, certificate, key })));
        }
        (MySqlSslMode::VerifyCa, None) => {
            return Err(Sources::invalid(
                "ssl_mode=verify_ca needs ssl_ca, since anyone can get a certificate from the system's authorities; \
                 to trust those, use verify_identity",
            ));
        }
        (_, None) => {}
    }
    if let Some(certificate) = certificate {
        driver = driver.ssl_client_cert(certificate);
    }
    if let Some(key) = key {
        driver = driver.ssl_client_key(key);
    }
    Ok((driver, None))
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

    #[test]
    fn the_address_wins_over_the_environment() {
        let variables = [("MYSQL_UNIX_PORT", "/run/other.sock"), ("MYSQL_USER", "ana"), ("MYSQL_DATABASE", "other")];
        let found = options("mysql:host=db db=lake ssl_mode=verify_identity", &variables).unwrap().driver;
        assert_eq!((found.get_host(), found.get_username(), found.get_database()), ("db", "ana", Some("lake")));
        assert!(found.get_socket().is_none() && matches!(found.get_ssl_mode(), MySqlSslMode::VerifyIdentity));
    }

    #[test]
    fn what_is_missing_or_cannot_be_obeyed_is_refused() {
        for address in ["mysql://db", "mysql://db/lake?ssl_crl=list.pem", "mysql://db/lake?ssl-mode=verify_ca"] {
            assert!(options(address, &[]).is_err(), "{address}");
        }
        assert!(options("mysql://db/lake", &[("MYSQL_SSL_CRL", "list.pem")]).is_err());
    }

    #[test]
    fn the_option_files_password_comes_last_and_with_its_own_tls() {
        let home = tempfile::tempdir().unwrap();
        std::fs::write(home.path().join(".my.cnf"), "[client]\npassword=filed\nssl-ca=ca.pem").unwrap();
        let login = |address| {
            let found = options(address, &[("HOME", home.path().to_str().unwrap()), ("USER", "ana")]).unwrap();
            (found.password, found.trust.is_some())
        };
        assert_eq!(login("mysql://ana@db/lake"), ("filed".to_owned(), true));
        assert_eq!(login("mysql://bo@db/lake"), (String::new(), false));
        assert_eq!(login("mysql://ana:@db/lake"), (String::new(), false));
        assert_eq!(login("mysql:db=lake password=''"), (String::new(), false));
        assert_eq!(options("mysql:db=lake passwd=''", &[("MYSQL_PWD", "other")]).unwrap().password, "");
    }

    #[test]
    fn debug_output_holds_no_password() {
        assert!(!format!("{:?}", crate::connector("mysql:db=lake passwd=hush").unwrap()).contains("hush"));
    }
}
