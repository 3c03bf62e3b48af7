//! From an address, the environment and the option file to a way of connecting.

use std::path::PathBuf;
use std::time::Duration;

use lakecull_core::Result;
use lakecull_sql::Sources;
use lakecull_tls::{Roots, Trust, Versions};
use sqlx::ConnectOptions;
use sqlx::mysql::{MySqlConnectOptions, MySqlSslMode};

use crate::option_file::OptionFile;

const KNOWN: &str = "host, port, socket, database, user, password, connect_timeout, compress, compression, ssl_mode, \
                     ssl_ca, ssl_capath, ssl_crl, ssl_crlpath, ssl_cert, ssl_key and ssl_cipher";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// Everything that connecting needs. It has no `Debug`, which would print the password.
pub(crate) struct Options {
    pub(crate) driver: MySqlConnectOptions,
    pub(crate) password: String,
    pub(crate) trust: Trust,
    pub(crate) timeout: Duration,
}

pub(crate) fn resolve(mut sources: Sources<'_>) -> Result<Options> {
    // The driver never compresses. DuckDB, too, only offers it, whatever these say.
    sources.in_address(&["compress", "compression"]);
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
    // A metadata schema can stand in for it.
    if let Some(database) = sources.get(&["database", "db", "dbname"], "MYSQL_DATABASE")? {
        driver = driver.database(&database);
    }

    let given = sources.secret(&["password", "passwd"], "MYSQL_PWD");
    let file = match sources.in_home(".my.cnf").filter(|_| given.is_none()).map(std::fs::read_to_string) {
        Some(Ok(text)) => OptionFile::for_login(&text, &driver, &login_name)?,
        _ => OptionFile::default(),
    };
    let password = given.unwrap_or_else(|| file.get("password").unwrap_or_default().to_owned());
    if !password.is_empty() {
        driver = driver.password(&password);
    }
    let (driver, trust) = with_tls(driver, &mut sources, &file)?;
    let timeout = sources.timeout("MYSQL_CONNECT_TIMEOUT")?.unwrap_or(DEFAULT_TIMEOUT);
    sources.finish(KNOWN)?;
    Ok(Options { driver, password, trust, timeout })
}

/// Sets the driver's TLS options, and says the same and more for a connection that is made without the driver's TLS.
fn with_tls(
    mut driver: MySqlConnectOptions,
    sources: &mut Sources<'_>,
    file: &OptionFile,
) -> Result<(MySqlConnectOptions, Trust)> {
    let mut get = |name: &str| -> Result<Option<String>> {
        let keys = ["_", "-", ""].map(|separator| format!("ssl{separator}{name}"));
        let given = sources.get(&keys.each_ref().map(String::as_str), &format!("MYSQL_SSL_{}", name.to_uppercase()))?;
        Ok(given.or_else(|| file.get(&format!("ssl-{name}")).map(str::to_owned)))
    };
    let expected = "ssl_mode must be disabled, preferred, required, verify_ca or verify_identity";
    let mode = get("mode")?.map(|mode| mode.replace('-', "_").parse().map_err(|_| Sources::invalid(expected)));
    let mode: MySqlSslMode = mode.transpose()?.unwrap_or_default();
    let paths = |paths: [Option<String>; 2]| Vec::from_iter(paths.into_iter().flatten().map(PathBuf::from));
    let (named, revocations) = (paths([get("ca")?, get("capath")?]), paths([get("crl")?, get("crlpath")?]));
    let roots = match mode {
        MySqlSslMode::Disabled => Roots::Any,
        _ if !named.is_empty() => Roots::Named(named),
        MySqlSslMode::VerifyCa => {
            return Err(Sources::invalid(
                "ssl_mode=verify_ca needs ssl_ca, since anyone can get a certificate from the system's authorities; \
                 to trust those, use verify_identity",
            ));
        }
        _ if !revocations.is_empty() => {
            return Err(Sources::invalid("a revocation list needs ssl_ca to name the file of its authority"));
        }
        MySqlSslMode::VerifyIdentity => Roots::System,
        _ => Roots::Any,
    };
    let checks_host = matches!(mode, MySqlSslMode::VerifyIdentity);
    let [certificate, key] = [get("cert")?, get("key")?].map(|path| path.map(PathBuf::from));
    driver = driver.ssl_mode(mode);
    if let Some(certificate) = &certificate {
        driver = driver.ssl_client_cert(certificate).ssl_client_key(key.as_ref().unwrap_or(certificate));
    }
    let mut trust = Trust { roots, revocations, checks_host, certificate, key, ..Trust::default() };
    if let Some(ciphers) = get("cipher")? {
        // OpenSSL's language for ciphers governs only the versions before 1.3, so it is obeyed by not offering those.
        trust.versions = Versions::Only13;
        trust.suites = ciphers.split(':').filter(|name| name.starts_with("TLS_")).map(str::to_owned).collect();
    }
    Ok((driver, trust))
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
    fn what_cannot_be_obeyed_is_refused() {
        for address in
            ["mysql://db/lake?colour=red", "mysql://db/lake?ssl_crl=list.pem", "mysql://db/lake?ssl-mode=verify_ca"]
        {
            assert!(options(address, &[]).is_err(), "{address}");
        }
        assert!(options("mysql://db/lake", &[("MYSQL_SSL_CRL", "list.pem")]).is_err());
    }

    #[test]
    fn every_setting_of_duckdb_is_taken() {
        let address = "mysql:db=lake compress=0 compression=required connect_timeout=3 ssl_capath=cas ssl_crlpath=lists \
                       ssl_cipher=ECDHE-RSA-AES128-GCM-SHA256:TLS_AES_256_GCM_SHA384";
        let Options { trust, timeout, .. } = options(address, &[]).unwrap();
        assert_eq!((trust.roots, trust.revocations), (Roots::Named(vec!["cas".into()]), vec!["lists".into()]));
        assert_eq!((trust.versions, trust.suites), (Versions::Only13, vec!["TLS_AES_256_GCM_SHA384".to_owned()]));
        assert_eq!(timeout.as_secs(), 3);
    }

    #[test]
    fn the_option_files_password_comes_last_and_with_its_own_tls() {
        let home = tempfile::tempdir().unwrap();
        std::fs::write(home.path().join(".my.cnf"), "[client]\npassword=filed\nssl-ca=ca.pem").unwrap();
        let login = |address| {
            let found = options(address, &[("HOME", home.path().to_str().unwrap()), ("USER", "ana")]).unwrap();
            (found.password, found.trust.roots != Roots::Any)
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
