use std::path::Path;

use lakecull_core::{Error, Result};
use lakecull_sql::Settings;
use sqlx::ConnectOptions;
use sqlx::mysql::{MySqlConnectOptions, MySqlSslMode};

const KNOWN: &str = "host, port, socket, database, user, password, ssl_mode, ssl_ca, ssl_cert and ssl_key";

/// The driver's options. The address wins over the environment.
pub(crate) fn resolve(
    mut settings: Settings,
    environment: &dyn Fn(&str) -> Option<String>,
) -> Result<MySqlConnectOptions> {
    // A socket from the environment must not redirect an address that names its own host.
    let host = settings.take(&["host"]);
    let socket = settings.take(&["socket", "unix_socket"]);
    let socket = socket.or_else(|| environment("MYSQL_UNIX_PORT").filter(|path| host.is_none() && !path.is_empty()));
    let mut get = |keys: &[&str], variable: &str| {
        settings.take(keys).or_else(|| environment(variable).filter(|value| !value.is_empty()))
    };
    let mut options = MySqlConnectOptions::new().disable_statement_logging();
    if let Some(host) = host.or_else(|| get(&[], "MYSQL_HOST")) {
        options = options.host(&host);
    }
    if let Some(socket) = socket {
        options = options.socket(socket);
    }
    if let Some(port) = get(&["port"], "MYSQL_TCP_PORT").filter(|port| port != "0") {
        options = options.port(port.parse().map_err(|_| invalid("port must be a number up to 65535"))?);
    }
    if let Some(user) = get(&["user"], "MYSQL_USER").or_else(|| environment("USER")) {
        options = options.username(&user);
    }
    let database = get(&["database", "db", "dbname"], "MYSQL_DATABASE");
    options = options.database(&database.ok_or_else(|| invalid("a database must be named, as in db=lake"))?);
    let from_file =
        || client_password(&std::fs::read_to_string(Path::new(&environment("HOME")?).join(".my.cnf")).ok()?);
    if let Some(password) = get(&["password", "passwd"], "MYSQL_PWD").or_else(from_file) {
        options = options.password(&password);
    }

    if let Some(mode) = get(&["ssl_mode", "ssl-mode", "sslmode"], "MYSQL_SSL_MODE") {
        let expected = "ssl_mode must be disabled, preferred, required, verify_ca or verify_identity";
        options = options.ssl_mode(mode.replace('-', "_").parse::<MySqlSslMode>().map_err(|_| invalid(expected))?);
    }
    if let Some(authority) = get(&["ssl_ca", "ssl-ca", "sslca"], "MYSQL_SSL_CA") {
        options = options.ssl_ca(authority);
    }
    if let Some(certificate) = get(&["ssl_cert", "ssl-cert", "sslcert"], "MYSQL_SSL_CERT") {
        options = options.ssl_client_cert(certificate);
    }
    if let Some(key) = get(&["ssl_key", "ssl-key", "sslkey"], "MYSQL_SSL_KEY") {
        options = options.ssl_client_key(key);
    }
    settings.finish(KNOWN)?;
    Ok(options)
}

/// The last password in the `[client]` group of an option file.
fn client_password(file: &str) -> Option<String> {
    let (mut in_client, mut password) = (false, None);
    for line in file.lines().map(str::trim) {
        if line.starts_with('[') {
            in_client = line.eq_ignore_ascii_case("[client]");
        } else if let Some((_, value)) = line.split_once('=').filter(|(key, _)| in_client && key.trim() == "password") {
            let value = value.trim();
            let quoted = ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.rsplit_once(quote));
            let bare = || value.split_once('#').map_or(value, |(before, _)| before.trim_end());
            password = Some(quoted.map_or_else(bare, |(inside, _)| inside).replace("\\\\", "\\"));
        }
    }
    password
}

fn invalid(expected: &str) -> Error {
    Error::invalid(format!("in the catalog's address or environment, {expected}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(address: &str, variables: &[(&str, &str)]) -> Result<MySqlConnectOptions> {
        let environment =
            |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).to_owned());
        resolve(Settings::parse(address)?, &environment)
    }

    #[test]
    fn the_address_wins_over_the_environment() {
        let variables = [("MYSQL_UNIX_PORT", "/run/other.sock"), ("MYSQL_USER", "ana"), ("MYSQL_DATABASE", "other")];
        let options = options("mysql:host=db db=lake ssl_mode=verify_identity", &variables).unwrap();
        assert_eq!((options.get_host(), options.get_username(), options.get_database()), ("db", "ana", Some("lake")));
        assert!(options.get_socket().is_none() && matches!(options.get_ssl_mode(), MySqlSslMode::VerifyIdentity));
    }

    #[test]
    fn a_missing_database_and_an_unknown_setting_are_refused() {
        assert!(options("mysql://db", &[]).is_err());
        assert!(options("mysql://db/lake?ssl_crl=list.pem", &[]).is_err());
    }

    #[test]
    fn only_the_client_group_gives_a_password() {
        assert_eq!(client_password("[client]\npassword = \"a#b\"\n[mysqldump]\npassword=c").as_deref(), Some("a#b"));
        assert_eq!(client_password("[client]\npassword=a # old").as_deref(), Some("a"));
    }

    #[test]
    fn debug_output_holds_no_password() {
        assert!(!format!("{:?}", crate::connector("mysql:db=lake passwd=hush").unwrap()).contains("hush"));
    }
}
