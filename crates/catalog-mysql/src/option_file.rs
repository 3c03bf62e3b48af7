//! The `[client]` group of `~/.my.cnf`, which is read for its password.

use std::collections::BTreeMap;

use lakecull_core::{Error, Result};
use sqlx::mysql::MySqlConnectOptions;

/// The TLS options of the file that are obeyed. Any other is refused.
const TLS_OPTIONS: [&str; 8] =
    ["ssl-mode", "ssl-ca", "ssl-capath", "ssl-crl", "ssl-crlpath", "ssl-cert", "ssl-key", "ssl-cipher"];

/// The group's options, by their names in lower case and with dashes.
#[derive(Default)]
pub(crate) struct OptionFile(BTreeMap<String, String>);

impl OptionFile {
    /// The file's options if it holds a password for the driver's user and server, and otherwise none.
    ///
    /// A file that names no user belongs to `login_name`, as whom the `mysql` program would connect.
    pub(crate) fn for_login(text: &str, driver: &MySqlConnectOptions, login_name: &str) -> Result<Self> {
        let (file, of_program) = (Self::parse(text, "client"), Self::parse(text, "mysql"));
        let named = |name| file.get(name).or_else(|| of_program.get(name));
        let host = driver.get_host();
        let is_local = |host: &str| matches!(host, "localhost" | "127.0.0.1" | "::1");
        let is_same_host = |own: &str| own.eq_ignore_ascii_case(host) || (is_local(own) && is_local(host));
        let applies = file.get("password").is_some()
            && named("user").unwrap_or(login_name) == driver.get_username()
            && named("host").is_none_or(is_same_host)
            && named("port").is_none_or(|own| own.parse() == Ok(driver.get_port()));
        if !applies {
            return Ok(Self::default());
        }
        let is_about_tls = |name: &&String| name.starts_with("ssl") || name.starts_with("tls");
        match file.0.keys().filter(is_about_tls).find(|name| !TLS_OPTIONS.contains(&name.as_str())) {
            Some(name) => Err(Error::unsupported(format!(
                "~/.my.cnf guards its password with {name}, which is not supported; give the password in MYSQL_PWD"
            ))),
            None => Ok(file),
        }
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    fn parse(text: &str, wanted: &str) -> Self {
        let (mut in_group, mut options) = (false, BTreeMap::new());
        for line in text.lines().map(str::trim) {
            if let Some(group) = line.strip_prefix('[') {
                in_group = group.split_once(']').is_some_and(|(name, _)| name.trim().eq_ignore_ascii_case(wanted));
            } else if in_group {
                let (name, value) = line.split_once('=').unwrap_or((line, ""));
                let name = name.split_whitespace().next().unwrap_or_default().to_ascii_lowercase().replace('_', "-");
                options.insert(name.trim_start_matches("loose-").to_owned(), unquoted(value.trim()));
            }
        }
        Self(options)
    }
}

/// A value without its quotes, or without the comment that follows it.
fn unquoted(value: &str) -> String {
    let quoted = ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.rsplit_once(quote));
    let value = match quoted {
        Some((inside, _)) => inside,
        None => value.split('#').next().unwrap_or(value).trim_end(),
    };
    value.replace("\\\\", "\\")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn as_ana(file: &str, login_name: &str) -> Result<OptionFile> {
        OptionFile::for_login(file, &MySqlConnectOptions::new().username("ana").host("127.0.0.1"), login_name)
    }

    fn password(file: &str) -> Option<String> {
        as_ana(file, "ana").unwrap().get("password").map(str::to_owned)
    }

    #[test]
    fn only_the_client_group_gives_a_password() {
        assert_eq!(password("[client]\npassword = \"a#b\"\n[mysqldump]\npassword=c").as_deref(), Some("a#b"));
        assert_eq!(password("[client]\npassword=a # old").as_deref(), Some("a"));
    }

    #[test]
    fn a_password_goes_only_to_its_own_user_and_host() {
        assert_eq!(password("[client]\npassword=a\nuser='ana'\nhost=localhost").as_deref(), Some("a"));
        assert_eq!(password("[client]\npassword=a\nuser=bo"), None);
        assert_eq!(password("[client]\npassword=a\nuser=ana\nhost=db"), None);
        assert_eq!(password("[client]\npassword=a\nport=3306").as_deref(), Some("a"));
        assert_eq!(password("[client]\npassword=a\nport=3307"), None);
        assert_eq!(password("[client]\npassword=a\n[mysql]\nuser=bo"), None);
    }

    #[test]
    fn a_file_that_names_no_user_belongs_to_the_login_name() {
        assert_eq!(as_ana("[client]\npassword=a", "bo").unwrap().get("password"), None);
        assert_eq!(as_ana("[client]\npassword=a\n[mysql]\nuser=ana", "bo").unwrap().get("password"), Some("a"));
    }

    #[test]
    fn a_safeguard_that_cannot_be_given_is_refused() {
        let error = as_ana("[client]\npassword=a\ntls_version=TLSv1.3", "ana").err().unwrap();
        assert!(error.to_string().contains("tls-version"));
    }
}
